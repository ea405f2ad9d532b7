"""A finding's places, in words."""

from collections.abc import Iterator, Sequence

from gtefuzz.corpora.records import Place
from gtefuzz.models.registers import NAMES
from gtefuzz.reports.console import printable

_SURENESS = ((0.8, "very likely"), (0.5, "likely"), (0.0, "possible"))


def heading(place: Place) -> str:
    function = f" in {place.function}" if place.function else ""
    return printable(f"{place}{function}{f', from {place.via}' if place.via else ''}")


def sureness(place: Place) -> str:
    if place.remark:
        return "seen"
    word = next(word for least, word in _SURENESS if place.chance >= least)
    return f"{word}, {min(place.chance, 0.99):.0%}"


def evidence(place: Place) -> str:
    if not (value := place.value):
        return place.remark
    gave, right = (
        f"{each & 0xFFFFFFFF:#010x}" if value.name in NAMES else f"{each:#x}"
        for each in (value.actual, value.expected)
    )
    return f"{value.name} comes out as {gave}, and on a console as {right}."


def excerpt(place: Place) -> Iterator[tuple[int, str]]:
    """Numbered, and without the indent that all its lines have."""
    indent = min((len(e) - len(e.lstrip()) for e in place.excerpt if e), default=0)
    return enumerate((printable(each[indent:]) for each in place.excerpt), place.first_line)


def as_lines(places: Sequence[Place]) -> Iterator[str]:
    """The likeliest has its neighbours too."""
    for place in places:
        yield f"{heading(place)} ({sureness(place)})"
        for number, text in excerpt(place):
            if number == place.line or place is places[0]:
                yield f"{'>' if number == place.line else ' '} {number:4} | {text}".rstrip()
        if place is places[0] or place.value != places[0].value:
            yield f"  {evidence(place)}"
