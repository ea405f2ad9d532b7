"""The tests that `--check` turns on, by name."""

from gtefuzz.fuzzer.cpu_checks import blocks, cycles, interrupts, undefined
from gtefuzz.fuzzer.cpu_checks.check import CpuCheck

CPU_CHECKS = {
    "cycles": CpuCheck(examine=cycles.examine),
    "cpu": CpuCheck(generate=blocks.blocks, runs_a_case=8),
    "interrupts": CpuCheck(
        generate=interrupts.interrupted, examine=interrupts.examine, runs_a_case=64, required=512
    ),
    "undefined": CpuCheck(examine=undefined.examine, needs_cpu=False),
}
