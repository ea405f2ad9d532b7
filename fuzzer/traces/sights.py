"""What a player could see of a wrong read."""

import zlib
from collections.abc import Iterator

import numpy as np

from gtefuzz.corpora.trace_records import Effect, Seen, Sight
from gtefuzz.fuzzer.traces.frames import Frame
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, READ, REGISTER_MASK
from gtefuzz.models.commands import NUMBER_MASK, Command
from gtefuzz.models.lanes import Mask, Rows, Words
from gtefuzz.models.stretches import Stretch

POINTS, COLOURS = range(reg.SXY0, reg.SXYP + 1), range(reg.RGB0, reg.RGB2 + 1)
_DEPTHS = ([reg.OTZ], range(reg.SZ0, reg.SZ3 + 1))  # each on a scale of its own


class Watcher:
    """Adds up the effect of one GTE on a trace."""

    def __init__(self) -> None:
        self.effect, self._last_frame = Effect(), -1

    def take(self, frame: Frame, right: Words, wrong: Words) -> Rows:
        """Returns the steps at which the answers differ."""
        if not len(at := np.flatnonzero(right != wrong)):
            return at
        so_far, sights = self.effect, dict(self.effect.sights)
        for sight, sizes in _sights(frame.steps, right, wrong, at):
            if len(sizes):
                seen = sights.get(sight, Seen())
                sights[sight] = Seen(seen.reads + len(sizes), max(seen.most, int(sizes.max())))
        own = frame.number, frame.before + int(at[0]) + 1, int(frame.steps.lines[at[0]])
        first = (so_far.first_frame, so_far.first_step, so_far.first_line) if so_far.frames else own
        digest = zlib.crc32(np.stack([at + frame.before, wrong[at]]).tobytes(), so_far.digest)
        frames = so_far.frames + (frame.number != self._last_frame)
        self.effect, self._last_frame = Effect(frames, *first, sights, digest), frame.number
        return at


def reads_of(steps: Stretch, registers: range | list[int]) -> Mask:
    chosen: Mask = (steps.ops >= READ | registers[0]) & (steps.ops <= READ | registers[-1])
    return chosen


def last_commands(steps: Stretch, at: Rows) -> Rows:
    """The step of the command before each of these, or -1."""
    commands = np.append(np.flatnonzero(steps.are(COMMAND)), -1)
    found: Rows = commands[np.searchsorted(commands[:-1], at) - 1]
    return found


def flips(steps: Stretch, right: Words, wrong: Words, at: Rows) -> Mask:
    """Which of these reads give an area of NCLIP's with another sign."""
    commands = last_commands(steps, at)
    is_area = (commands >= 0) & (steps.values[commands] & NUMBER_MASK == Command.NCLIP)
    signs = (np.sign(each[at].view(np.int32)) for each in (right, wrong))
    flipped: Mask = is_area & (steps.ops[at] == READ | reg.MAC0) & np.not_equal(*signs)
    return flipped


def _sights(steps: Stretch, right: Words, wrong: Words, at: Rows) -> Iterator[tuple[Sight, Rows]]:
    """Each with the size of every such read, or zeros where it has none."""
    registers, nothing = steps.ops[at] & REGISTER_MASK, np.zeros(len(at), np.intp)

    def apart(field: type[np.integer], count: int) -> Rows:
        fields = [e[at].view(field).reshape(len(at), -1)[:, :count] for e in (right, wrong)]
        distances: Rows = np.abs(fields[0].astype(np.intp) - fields[1]).max(axis=1)
        return distances

    packed = [e[at, np.newaxis].astype(np.intp) >> (0, 5, 10) & 0x1F for e in (right, wrong)]
    levels = np.isin(registers, COLOURS) * apart(np.uint8, 3)
    levels += (
        np.isin(registers, (reg.IRGB, reg.ORGB)) * 8 * np.abs(np.subtract(*packed)).max(axis=1)
    )
    kinds: dict[Sight, tuple[Mask, Rows]] = {
        "vertex": (np.isin(registers, POINTS), apart(np.int16, 2)),
        "face": (flips(steps, right, wrong, at), nothing),
        "depth": (_reordered(steps, right, wrong)[at], nothing),
        "colour": (levels > 0, levels),
        "flag": (registers == reg.FLAG, nothing),
    }
    yield from ((sight, sizes[chosen]) for sight, (chosen, sizes) in kinds.items())
    yield "other", nothing[~np.any([chosen for chosen, _ in kinds.values()], axis=0)]


def _reordered(steps: Stretch, right: Words, wrong: Words) -> Mask:
    """The depths that have another place among those of their frame."""
    moved = np.zeros(len(steps), bool)
    for at in (np.flatnonzero(reads_of(steps, each)) for each in _DEPTHS):
        if (right[at] != wrong[at]).any():
            for side in ("left", "right"):
                places = (np.searchsorted(np.sort(e[at]), e[at], side) for e in (right, wrong))
                moved[at] |= np.not_equal(*places)
    return moved
