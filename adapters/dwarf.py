"""Read functions, files and lines from a program's debug information."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from elftools.dwarf.ranges import BaseAddressEntry

from gtefuzz.adapters.feedback import Line

_SCOPES = ("DW_TAG_namespace", "DW_TAG_class_type", "DW_TAG_structure_type")


def attribute(entry: Any, name: str) -> Any:
    found = entry.attributes.get(f"DW_AT_{name}")
    return found and found.value


def text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")


def spans_of(entry: Any) -> list[range]:
    """Code that the linker dropped is left at address 0 or 1."""
    spans, low = [], attribute(entry, "low_pc")
    if high := entry.attributes.get("DW_AT_high_pc"):
        spans.append(range(low, high.value + low * (not high.form.startswith("DW_FORM_addr"))))
    elif (offset := attribute(entry, "ranges")) is not None:
        base = attribute(entry.cu.get_top_DIE(), "low_pc") or 0
        for each in entry.dwarfinfo.range_lists().get_range_list_at_offset(offset, entry.cu):
            if isinstance(each, BaseAddressEntry):
                base = each.base_address
            else:
                start = 0 if each.is_absolute else base
                spans.append(range(start + each.begin_offset, start + each.end_offset))
    return [each for each in spans if each and each.start > 1]


def functions_in(parent: Any) -> Iterator[Any]:
    """Each that has code, before those that were inlined into it."""
    for entry in parent.iter_children():
        if entry.tag in ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine") and spans_of(entry):
            yield entry
        yield from functions_in(entry)


def name_of(entry: Any) -> str:
    """With its namespaces and classes, which only its declaration has."""
    for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
        if link in entry.attributes:
            return name_of(entry.get_DIE_from_attribute(link))
    name, scope = text(attribute(entry, "name")), entry.get_parent()
    return "::".join(filter(None, [name_of(scope) if scope.tag in _SCOPES else "", name]))


def files_in(table: Any, unit: Any) -> list[str]:
    """By their numbers, which start from 1 before DWARF 5."""
    before = [""] * (table["version"] < 5)
    folders = [*before, *map(text, table["include_directory"])]
    home = PurePath(text(attribute(unit, "comp_dir")))
    return before + [str(home / folders[e.dir_index] / text(e.name)) for e in table["file_entry"]]


def lines_in(table: Any, files: list[str]) -> Iterator[tuple[range, Line]]:
    """A line whose code was optimised away has an empty span, and runs with what follows it."""
    sequence = []
    for row in (each.state for each in table.get_entries() if each.state):
        sequence.append(row)
        if row.end_sequence:
            for this, after in pairwise(sequence if sequence[0].address > 1 else ()):
                if this.line:
                    yield range(this.address, after.address), (files[this.file], this.line)
            sequence = []
