"""The tests that `--check` turns on, by name."""

from gtefuzz.fuzzer.cpu_checks import blocks, cycles, undefined
from gtefuzz.fuzzer.cpu_checks.check import CpuCheck

CPU_CHECKS = {
    "cycles": CpuCheck(examine=cycles.examine),
    "cpu": CpuCheck(generate=blocks.blocks),
    "undefined": CpuCheck(examine=undefined.examine, needs_cpu=False),
}
