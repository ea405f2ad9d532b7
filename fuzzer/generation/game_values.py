"""The very values that games use. Fast emulators take shortcuts on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from numpy.random import Generator

from gtefuzz.models import registers as reg
from gtefuzz.models.lanes import Lanes, Words

ONE = 0x1000  # in 4.12 fixed point
_OF_A_KIND = 1024  # values of each kind, drawn once, since rotations are dear to make
# Copying a stretch is quicker than picks. Half the table leaves as many places to start.
_TABLE, _STRETCH = 1 << 14, 1 << 13
_SHARE = 1 / 3  # of the cases, for a group that is not the focus

# Gives a group's fields in order. None leaves a field as it was drawn.
Kind = Callable[[Generator], Sequence[Lanes | None]]


def _fixed(*values: int | None) -> Kind:
    return lambda rng: values


def _one_of(*options: Sequence[int]) -> Kind:
    return lambda rng: list(rng.choice(options, _OF_A_KIND).T)


def _level(rng: Generator, top: int) -> Lanes:
    """Nothing, all, a half, a quarter or the like; or any level."""
    usual = rng.choice([0, top, top // 2, top // 4, top - 1, top - top // 256], _OF_A_KIND)
    return np.where(rng.random(_OF_A_KIND) < 0.6, usual, rng.integers(top, size=_OF_A_KIND))


def _grey(rng: Generator) -> list[Lanes]:
    return [_level(rng, ONE)] * 3


def _grey_colour(rng: Generator) -> list[Lanes]:
    return [*[np.minimum(_level(rng, 0x100), 0xFF)] * 3, None]


def _unit(rng: Generator) -> list[Lanes]:
    direction = rng.normal(size=(3, _OF_A_KIND))
    return list(np.rint(ONE * direction / np.linalg.norm(direction, axis=0)).astype(int))


def _small(rng: Generator) -> list[Lanes]:
    bound = 1 << rng.integers(6, 13, _OF_A_KIND)
    return list(rng.integers(-bound, bound, (3, _OF_A_KIND)))


def _distant(rng: Generator) -> list[Lanes]:
    """As a first term, it leaves little room in 32 bits, which is all that a shortcut may use."""
    room = rng.integers(1 << rng.integers(8, 15, _OF_A_KIND))
    return list(((1 << 19) - room) * np.sign(np.array(_AXES(rng))))


def _turn(rng: Generator, axis: int) -> Lanes:
    """About one axis, by any of a game's 4,096 angles, or by right angles."""
    steps = rng.integers(ONE, size=_OF_A_KIND) & rng.choice([0xFFF, 0xFFF, 0xC00], _OF_A_KIND)
    cos, sin = np.cos(steps * np.pi / 0x800), np.sin(steps * np.pi / 0x800)
    matrix = np.zeros((_OF_A_KIND, 3, 3))
    matrix[:, 0, 0], matrix[:, 1:, 1:] = 1, np.moveaxis(np.array([[cos, -sin], [sin, cos]]), 2, 0)
    return np.roll(matrix, axis, axis=(1, 2))


def _rotation(*axes: int) -> Kind:
    def kind(rng: Generator) -> list[Lanes]:
        matrix = np.eye(3)
        for axis in axes:
            matrix = matrix @ _turn(rng, axis)
        return list(np.rint(ONE * matrix).astype(int).reshape(-1, 9).T)

    return kind


def _diagonal(*values: Lanes) -> list[Lanes]:
    return [values[0], 0, 0, 0, values[1], 0, 0, 0, values[2]]


_MATRICES: tuple[Kind, ...] = (
    *[_fixed(*_diagonal(ONE, ONE, ONE))] * 2,
    _fixed(*_diagonal(None, None, None)),
    lambda rng: _diagonal(*[_level(rng, 2 * ONE)] * 3),
    *map(_rotation, range(3)),
    _rotation(0, 1, 2),
    _fixed(*[0] * 9),
    lambda rng: [*_unit(rng), *[0] * 6],  # one light
    _fixed(*[None] * 6, 0, 0, 0),  # two lights
    lambda rng: [_level(rng, ONE), 0, 0] * 3,  # one white light
    lambda rng: [_level(rng, ONE) for _ in range(3)] * 3,  # three
)
_AXES = _one_of(
    *([sign * ONE * (i == axis) for i in range(3)] for sign, axis in product((1, -1), range(3)))
)
_VECTORS: tuple[Kind, ...] = (
    *[_fixed(0, 0, 0)] * 2,
    _unit,
    _AXES,
    _fixed(None, None, 0),
    _fixed(None, 0, None),
    _fixed(0, 0, None),
    *[_small] * 2,
)
_LEVELS: tuple[Kind, ...] = (_fixed(0, 0, 0), _grey, _grey)
_COLOURS: tuple[Kind, ...] = (
    *[_grey_colour] * 3,
    lambda rng: [*rng.choice([0, 0x80, 0xFF], (3, _OF_A_KIND)), None],
)
_SCREENS = [
    (0, 0),
    *[(320, 240)] * 4,
    *product((256, 320, 368, 384, 512, 640), (224, 240, 256, 480)),
]
# Values of H: screen sizes, their halves and round numbers, which a shortcut may single out.
_DISTANCES = (128, 160, 192, 200, 240, 256, 300, 320, 341, 350, 384, 400, 500, 512, 640, 1000, 1024)


@dataclass(frozen=True)
class Group:
    """Registers that a game sets together."""

    first: int
    size: int
    kinds: tuple[Kind, ...]

    @property
    def registers(self) -> slice:
        return slice(self.first, self.first + self.size)


GROUPS = (
    *(Group(first, 5, _MATRICES) for first in (reg.ROTATION, reg.LIGHT, reg.LIGHT_COLOUR)),
    *(Group(first, 2, _VECTORS) for first in (reg.VXY0, reg.VXY1, reg.VXY2)),
    Group(reg.TRANSLATION, 3, (_fixed(0, 0, 0), _fixed(0, 0, None), _distant)),
    *(
        Group(first, 3, (*_LEVELS, _distant))
        for first in (reg.BACKGROUND, reg.FAR_COLOUR, reg.MAC1)
    ),
    *(Group(first, 1, _COLOURS) for first in (reg.RGBC, *range(reg.RGB0, reg.RES1))),
    Group(reg.IR0, 1, (lambda rng: [_level(rng, ONE)],)),
    Group(reg.IR1, 3, (*_LEVELS, _unit, _AXES)),
    Group(reg.OFX, 2, (_one_of(*((width << 15, height << 15) for width, height in _SCREENS)),)),
    Group(reg.H, 1, (_one_of(*([each] for each in _DISTANCES)),)),
    # No fog, and the fog that Sony's library starts with.
    Group(reg.DQA, 2, (_fixed(0, 0), _fixed(0, None), _fixed(-0x1062, 0x1400000))),
    # An average, scaled to an ordering table whose length is a power of two.
    Group(reg.ZSF3, 1, (_one_of(*([(ONE >> each) // 3] for each in range(5))),)),
    Group(reg.ZSF4, 1, (_one_of(*([(ONE >> each) // 4] for each in range(5))),)),
)


def groups_among(registers: Sequence[int]) -> list[Group]:
    return [group for group in GROUPS if group.first in registers]


def overlay(
    state: Words, groups: Sequence[Group], focus: Group, rng: Generator, learnt: Words | None
) -> None:
    """Give the focus such values in every case, and each other group in some.

    `learnt` holds a traced program's states, whose values then take the place of ours.
    """
    for group in groups:
        rows, share = state[group.registers], 1 if group is focus else _SHARE
        if learnt is not None:
            cases = np.flatnonzero(rng.random(rows.shape[1]) < share)
            rows[:, cases] = learnt[group.registers, rng.integers(learnt.shape[1], size=len(cases))]
            continue
        kept, given = _table(group, share)
        for start in range(0, rows.shape[1], _STRETCH):
            part, first = rows[:, start : start + _STRETCH], rng.integers(_TABLE - _STRETCH)
            part &= kept[:, first : first + part.shape[1]]
            part |= given[:, first : first + part.shape[1]]


@cache
def _table(group: Group, share: float) -> Words:
    """The bits of each register to keep, and those to set."""
    rng = np.random.default_rng(group.first)
    fields = [field for each in range(64)[group.registers] for field in reg.FIELDS[each]]
    table = np.zeros((2, group.size, len(group.kinds), _OF_A_KIND), np.int64)
    for number, kind in enumerate(group.kinds):
        for field, value in zip(fields, kind(rng), strict=True):
            if value is not None:
                taken, given = table[:, field.register - group.first, number]
                taken |= field.mask
                given[:] = field.insert(given, value)
    picks = rng.integers(len(group.kinds) * _OF_A_KIND, size=_TABLE)
    mixed = table.reshape(2, group.size, -1).take(picks, axis=2).astype(np.uint32)
    mixed[:, :, rng.random(_TABLE) >= share] = 0
    mixed[0] = ~mixed[0]
    return mixed
