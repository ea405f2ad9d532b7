"""A wrong register, taken apart into the fields or FLAG bits that differ."""

from typing import NamedTuple

from gtefuzz.corpora.records import Difference
from gtefuzz.models import registers as reg


class Part(NamedTuple):
    name: str
    expected: str
    actual: str


def parts(difference: Difference) -> list[Part]:
    expected, actual = difference.expected, difference.actual
    if difference.name == "FLAG":
        return [
            Part(f"bit {bit}, {meaning}", str(expected >> bit & 1), str(actual >> bit & 1))
            for bit, meaning in reg.FLAG_BITS.items()
            if (expected ^ actual) >> bit & 1
        ]
    if difference.name not in reg.NAMES:
        return []
    return [
        Part(field.name, str(field.extract(expected)), str(field.extract(actual)))
        for field in reg.FIELDS[reg.NAMES.index(difference.name)]
        if (expected ^ actual) & field.mask
    ]


def shown(difference: Difference, value: int) -> str:
    return str(value) if difference.name == "cycles" else f"{value:#010x}"


def one_line(difference: Difference) -> str:
    expected, actual = (
        shown(difference, each) for each in (difference.expected, difference.actual)
    )
    details = "; ".join(
        f"{part.name}: {part.actual} for {part.expected}" for part in parts(difference)
    )
    line = f"{difference.name} is {actual}, expected {expected}"
    line += f" under the mask {difference.mask:#010x}" if difference.mask else ""
    return f"{line} ({details})" if details else line
