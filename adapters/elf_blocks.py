"""Find a program's calls to the coverage hook, and the source of the code that follows each."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from elftools.common.exceptions import DWARFError, ELFError
from elftools.elf.elffile import ELFFile

from gtefuzz.adapters import dwarf
from gtefuzz.adapters.feedback import Block, Line

_HOOK = "__sanitizer_cov_trace_pc"
_DIAMOND, _DIAMOND_BLOCKS = "gtefuzz_diamond", 4  # in gtefuzz.h: a test, two arms and their join
_OURS = re.compile(r"gtefuzz_.*|main|sancov\..*|asan\..*|_GLOBAL__.*|_sub_[ID]_.*")
_MOST_DEBUG_BYTES = 4 << 20  # up to 25 s of reading, and a run may overrun its --time by 30


def blocks_in(program: Path) -> dict[int, Block]:
    """A block's place is where its call to the hook returns, counted from the hook."""
    try:
        with program.open("rb") as file:
            elf: Any = ELFFile(file)
            symbols = [
                (each.name, range(each["st_value"], each["st_value"] + each["st_size"]))
                for table in elf.iter_sections("SHT_SYMTAB")
                for each in table.iter_symbols()
                if each["st_info"]["type"] == "STT_FUNC" and each["st_size"]
            ]
            if not (hook := dict(symbols).get(_HOOK)):
                return {}
            code = _Code(symbols, dict(_branches_to(hook.start, elf)))
            if elf.get_section_by_name(".debug_info"):
                code.describe(elf.get_dwarf_info())
    except (OSError, ELFError, DWARFError):
        return {}
    return {(end - hook.start) % (1 << 32): block for end, block in code.blocks().items()}


def _branches_to(hook: int, elf: Any) -> Iterator[tuple[range, bool]]:
    """The bytes of each, and whether it is a call. A function may end with a jump there."""
    for section in elf.iter_sections("SHT_PROGBITS"):
        if not section.name.startswith(".text") or len(data := section.data()) < 5:
            continue
        start = section["sh_addr"]
        if elf["e_machine"] in ("EM_X86_64", "EM_386"):
            octets = np.frombuffer(data, np.uint8)
            at = np.flatnonzero(octets[:-4] | 1 == 0xE9)  # CALL is E8, and JMP is E9
            distances = octets[at[:, None] + np.arange(1, 5)].view("<i4")[:, 0]
            for each in at[start + at + 5 + distances == hook].tolist():
                first = each - (data[each - 1] == 0x67)  # a linker pads a call under -fno-plt
                yield range(start + first, start + each + 5), data[each] == 0xE8
        elif elf["e_machine"] == "EM_AARCH64":
            words = np.frombuffer(data, "<i4", len(data) // 4)
            at = np.flatnonzero(words >> 26 & 31 == 5)  # B, or with the top bit BL
            for each in at[start + 4 * at + (words[at] << 6 >> 4) == hook].tolist():
                yield range(start + 4 * each, start + 4 * each + 4), bool(words[each] < 0)


class _Code:
    """The program in stretches, each from one call to the hook up to the next."""

    def __init__(self, symbols: list[tuple[str, range]], branches: dict[range, bool]) -> None:
        # A call goes by its last byte.
        self._blocks = {each[-1]: Block() for each, is_call in branches.items() if is_call}
        self._calls, self._symbols = sorted(self._blocks), symbols
        self._entries: set[int] = set()
        self._unseen = Block()  # code of which the target never tells whether it ran
        self._stretches = dict.fromkeys([0, *(span.stop for _, span in symbols)], self._unseen)
        self._stretches |= {e.start: self._blocks.get(e[-1], self._unseen) for e in branches}
        for name, span in symbols:
            calls = self._calls_in(span)
            self._stretches[span.start] = self._blocks[calls[0]] if calls else self._unseen
            for each in calls if _OURS.fullmatch(name) else ():
                self._blocks[each].owner = name
        self._starts = sorted(self._stretches)

    def _calls_in(self, span: range) -> list[int]:
        first, end = (bisect_left(self._calls, each) for each in (span.start, span.stop))
        return self._calls[first:end]

    def _blocks_over(self, span: range) -> list[Block]:
        first = bisect_right(self._starts, span.start)
        end = bisect_left(self._starts, span.stop, first)
        return [self._stretches[each] for each in self._starts[first - 1 : end]]

    def describe(self, info: Any) -> None:
        unread = _MOST_DEBUG_BYTES
        diamond = self._calls_in(dict(self._symbols).get(_DIAMOND, range(0)))
        for unit in info.iter_CUs():
            top = unit.get_top_DIE()
            spans, table = dwarf.spans_of(top), info.line_program_for_CU(unit)
            if not table or not any(map(self._calls_in, spans)):
                continue
            if (unread := unread - unit.size) < 0:
                raise DWARFError("too much to read")
            files = [PurePath(each).name for each in dwarf.files_in(table, top)]
            for entry in dwarf.functions_in(top):
                self._add_function(entry, files)
            for span, line in dwarf.lines_in(table, files):
                self._add_line(span, line)
            if (
                "clang" in dwarf.text(dwarf.attribute(top, "producer"))
                and len(diamond) < _DIAMOND_BLOCKS
            ):
                self._blur(spans)

    def _add_function(self, entry: Any, files: list[str]) -> None:
        """A block goes by the outermost function that starts with it, or else the innermost."""
        name, line, spans = (
            dwarf.name_of(entry),
            dwarf.attribute(entry, "call_line"),
            dwarf.spans_of(entry),
        )
        first = self._blocks_over(min(spans, key=lambda each: each.start))[0]
        for span in spans:
            for block in self._blocks_over(span):
                block.functions.add(name)
                block.lines |= (
                    {(files[dwarf.attribute(entry, "call_file") or 0], line)} if line else set()
                )
            for each in set(self._calls_in(span)) - self._entries:
                self._blocks[each].owner = name
                self._entries |= {each} if self._blocks[each] is first else set()

    def _add_line(self, span: range, line: Line) -> None:
        for block in self._blocks_over(span):
            block.lines.add(line)
        for each in self._calls_in(span):
            self._blocks[each].start = line

    def _blur(self, spans: list[range]) -> None:
        """Without no-prune, clang leaves blocks with no call, anywhere but at a function's entry.

        And its optimiser merges like code, and forgets whose it was. So if any of a function ran,
        all that is in it may have, and no line is sure to be idle.
        """
        for _, span in self._symbols:
            if any(span.start in each for each in spans):
                blocks = self._blocks_over(span)
                functions = {name for each in blocks for name in each.functions}
                for each in self._calls_in(span):
                    self._blocks[each].functions, self._blocks[each].start = functions, None

    def blocks(self) -> dict[int, Block]:
        """By the address after the call. None is named after code that may have run unseen."""
        ours = {at: each for at, each in self._blocks.items() if _OURS.fullmatch(each.owner)}
        functions = self._unseen.functions.union(*(each.functions for each in ours.values()))
        lines = self._unseen.lines.union(*(each.lines for each in ours.values()))
        theirs = {at + 1: each for at, each in self._blocks.items() if at not in ours}
        for block in theirs.values():
            block.start = block.start if block.owner and block.start not in lines else None
            block.owner = "" if block.owner in functions else block.owner
            block.functions.add("")
        return theirs
