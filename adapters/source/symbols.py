"""From an address in a tracing build to the lines of the user's source that it stands for."""

import os
from bisect import bisect_right
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

from gtefuzz.adapters import dwarf
from gtefuzz.adapters.feedback import Line

_ORIGIN = "gtefuzz_trace_step"  # from which tracer.c counts addresses


class Frame(NamedTuple):
    file: str
    line: int
    function: str


class _Unit:
    """A compilation unit, read when an address first falls in it."""

    def __init__(self, info: Any, unit: Any, sources: set[str]) -> None:
        top, table = unit.get_top_DIE(), info.line_program_for_CU(unit)
        files = [os.path.realpath(each) for each in dwarf.files_in(table, top)] if table else []
        self._lines: list[tuple[range, Line]] = []
        self._functions: list[tuple[range, str, Line | None]] = []  # with the call, if inlined
        if sources.isdisjoint(files):
            return
        self._lines = sorted((e for e in dwarf.lines_in(table, files) if e[0]), key=_start)
        for entry in dwarf.functions_in(top):
            line = dwarf.attribute(entry, "call_line")
            call = (files[dwarf.attribute(entry, "call_file") or 0], line) if line else None
            self._functions += [(e, dwarf.name_of(entry), call) for e in dwarf.spans_of(entry)]

    def frames_at(self, address: int) -> list[Frame]:
        if not (after := bisect_right(self._lines, address, key=_start)):
            return []
        frames, line = [], self._lines[after - 1][1]
        for _, name, call in reversed([each for each in self._functions if address in each[0]]):
            frames.append(Frame(*line, name))
            if not call:
                break
            line = call
        return frames


def _start(entry: tuple[range, object]) -> int:
    return entry[0].start


class Symbols:
    def __init__(self, program: Path, sources: set[str]) -> None:
        elf: Any = ELFFile(BytesIO(program.read_bytes()))
        info = elf.get_dwarf_info()
        self._origin = elf.get_section_by_name(".symtab").get_symbol_by_name(_ORIGIN)[0]["st_value"]
        self._spans = sorted(
            (
                (span, unit)
                for unit in info.iter_CUs()
                for span in dwarf.spans_of(unit.get_top_DIE())
            ),
            key=_start,
        )
        self._unit = cache(lambda unit: _Unit(info, unit, sources))
        self.frames_before = cache(self._frames_before)

    def _frames_before(self, offset: int) -> list[Frame]:
        """Of the call that returns there, from the innermost. Inlining makes several."""
        address = self._origin + offset - 1
        span, unit = self._spans[bisect_right(self._spans, address, key=_start) - 1]
        return self._unit(unit).frames_at(address) if address in span else []
