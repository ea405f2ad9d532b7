"""Rebuild a frame's points and triangles from what RTPS, RTPT and NCLIP saw."""

from bisect import bisect
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gtefuzz.adapters.sequential import Sequential
from gtefuzz.corpora.trace_records import Scene
from gtefuzz.fuzzer.traces.frames import Frame
from gtefuzz.fuzzer.traces.sights import COLOURS, POINTS, flips, last_commands, reads_of
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, WRITE, action_of
from gtefuzz.models.commands import NUMBER_MASK, Command
from gtefuzz.models.lanes import Words, signed

_MOST_FACES, _MOST_VERTICES = 4000, 8000  # more than a console draws in a frame
_PROJECTIONS = (COMMAND | Command.RTPS, COMMAND | Command.RTPT, WRITE | reg.SXY2, WRITE | reg.SXYP)


class Shot(NamedTuple):
    """What it takes to draw a frame."""

    frame: Frame
    state: Words  # the reference's, ahead of it
    right: Words
    wrong: Words


def scene_of(shot: Shot) -> Scene:
    """A program draws with what it reads, so a corner lies where its nearest read puts it."""
    steps, right, wrong = shot.frame.steps, shot.right, shot.wrong
    reads, vertices = defaultdict[int, list[int]](list), dict[tuple[int, int], int]()
    for at in np.flatnonzero(reads_of(steps, POINTS)).tolist():
        if len(vertices) < _MOST_VERTICES:
            vertices.setdefault((int(right[at]), int(wrong[at])), len(vertices))
            reads[int(right[at])].append(at)
    differing = np.flatnonzero(right != wrong)
    flipping = set(last_commands(steps, differing[flips(steps, right, wrong, differing)]).tolist())
    colours = np.flatnonzero(reads_of(steps, COLOURS))
    projects = np.isin(action_of(steps.ops, steps.values), _PROJECTIONS)
    projections = np.flatnonzero(projects | (np.arange(len(steps)) == 0))

    def vertex(point: int, near: int) -> int:
        places = reads.get(point, [])
        around = places[max(0, (after := bisect(places, near)) - 1) : after + 1]
        placed = int(wrong[min(around, key=lambda at: abs(at - near))]) if around else point
        return vertices.setdefault((point, placed), len(vertices))

    faces, flipped = list[tuple[int, int, int, int, int]](), []
    triangles = _triangles(shot)
    for (at, corners), (following, _) in pairwise([*triangles, (len(steps), ())]):
        # A culled triangle's corners are never read.
        if len(faces) < _MOST_FACES and (at in flipping or all(e in reads for e in corners)):
            # Its colour is the first that is read once its last corner has been projected.
            since = projections[np.searchsorted(projections, at, "right") - 1]
            tint = colours[np.searchsorted(colours, since) : np.searchsorted(colours, following)][
                :1
            ]
            tints = [_as_rgb(int(each[tint[0]])) if len(tint) else -1 for each in (right, wrong)]
            first, second, third = (vertex(corner, at) for corner in corners)
            flipped += [len(faces)] * (at in flipping)
            faces.append((first, second, third, tints[0], tints[1]))
    placed = [(*_as_point(one), *_as_point(other)) for one, other in vertices]
    is_whole = len(faces) < _MOST_FACES and len(vertices) < _MOST_VERTICES
    return Scene(shot.frame.number, placed, faces, flipped, is_whole)


def _triangles(shot: Shot) -> list[tuple[int, list[int]]]:
    """The step and the corners of each NCLIP; or, in a frame with none, of each RTPT."""
    steps = shot.frame.steps
    states = Sequential(state=shot.state).watch(steps.ops, steps.values)[1]
    commands = np.flatnonzero(steps.are(COMMAND))
    numbers = steps.values[commands] & NUMBER_MASK
    chosen = numbers == (Command.NCLIP if Command.NCLIP in numbers else Command.RTPT)
    corners = states[chosen, reg.SXY0 : reg.SXY2 + 1]
    return list(zip(commands[chosen].tolist(), corners.tolist(), strict=True))


def _as_point(word: int) -> tuple[int, int]:
    return signed(word, 16), signed(word >> 16, 16)


def _as_rgb(word: int) -> int:
    return int.from_bytes(word.to_bytes(4, "little")[:3], "big")
