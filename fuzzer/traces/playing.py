"""Play a whole trace on the target, beside the reference."""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np

from gtefuzz.adapters.sequential import Sequential
from gtefuzz.corpora.trace_records import Replay, TraceSummary
from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.replay import fatal_step, send_stretch
from gtefuzz.fuzzer.execution.runner import Death, Runner
from gtefuzz.fuzzer.traces.frames import Frame, compared_bits, frames_of, tell_progress
from gtefuzz.fuzzer.traces.scenes import Shot, scene_of
from gtefuzz.fuzzer.traces.sights import COLOURS, POINTS, Watcher, flips, last_commands
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import REGISTER_MASK
from gtefuzz.models.commands import NUMBER_MASK
from gtefuzz.models.lanes import Rows, Words
from gtefuzz.models.stretches import STRETCH_STEPS, Stretch, batch_of

_SCENES = 3  # each is drawn twice, in a report that must stay one small file
_STRIP_SHARES = 300  # about a phone's width in pixels
_LEAD_UP = 32  # steps, as the longest sequence that is generated
_MOST_LEADS = 64  # one of each kind is enough for triage, which may look into them all


def play(
    oracle: Oracle, path: Path, trace: TraceSummary, deadline: Deadline
) -> tuple[Replay, Batch]:
    """Returns too the steps that lead up to each kind of wrong read, or to a death."""
    runner, watcher, gte = oracle.runner, Watcher(), Sequential()
    counts, by_frame = Counter[str](), dict[int, int]()
    shots, leads = list[tuple[int, int, Shot]](), dict[int, Batch]()
    death = ""
    runner.restart()
    for frame in takewhile(lambda _: not deadline.passed, frames_of(path, trace)):
        steps = frame.steps
        gte = gte if steps.continues else Sequential()
        state = np.array(gte.machine.slots[:64]).astype(np.uint32)
        right, wrong = gte.run(steps.ops, steps.values), _answers(runner, steps)
        if isinstance(wrong, Death):
            at = fatal_step(runner, partial(_ahead_of, frame, path, trace), steps)
            death = _obituary(wrong, frame, at, trace)
            leads |= {} if at is None else {-1: _lead_up(state, steps, at)}
            break
        compared = compared_bits(steps, oracle.ignored)
        wrong = right ^ (right ^ wrong) & compared
        differing = watcher.take(frame, right, wrong)
        by_frame[frame.number] = by_frame.get(frame.number, 0) + len(differing)
        counts.update(
            operations=len(steps),
            reads=int(np.count_nonzero(compared)),
            misrecorded=int(np.count_nonzero((steps.values ^ right) & compared)),
        )
        if len(differing):
            for kind, at in _first_of_each_kind(steps, differing):
                if kind not in leads and len(leads) < _MOST_LEADS:
                    leads[kind] = _lead_up(state, steps, at)
            shot = Shot(frame, state, right, wrong)
            shots = heapq.nlargest(
                _SCENES, [*shots, (_plainness(shot, differing), -frame.before, shot)]
            )
        tell_progress(oracle, "replaying", frame, trace)
    runner.restart()
    span = min(by_frame, default=0), max(by_frame, default=0)
    shares = min(_STRIP_SHARES, span[1] + 1 - span[0])
    strip = np.histogram([*by_frame], shares, (span[0], span[1] + 1), weights=[*by_frame.values()])[
        0
    ]
    scenes = (scene_of(shot) for plainness, _, shot in shots if plainness)
    replay = Replay(
        counts["operations"],
        counts["reads"],
        len(by_frame),
        watcher.effect,
        counts["misrecorded"],
        death,
        span,
        tuple(map(int, strip)),
        tuple(scene for scene in scenes if scene.vertices),
    )
    return replay, Batch.join([Batch.none(), *leads.values()])


def _messages(steps: Stretch) -> Iterator[Stretch]:
    return (steps.part(at, at + STRETCH_STEPS) for at in range(0, len(steps), STRETCH_STEPS))


def _answers(runner: Runner, steps: Stretch) -> Words | Death:
    parts = []
    for message in _messages(steps):
        if isinstance(answers := send_stretch(runner, message), Death):
            return answers
        parts.append(answers.steps[:, 0])
    return np.concatenate(parts)


def _ahead_of(frame: Frame, path: Path, trace: TraceSummary) -> Iterator[Stretch]:
    for each in takewhile(lambda e: e.before < frame.before, frames_of(path, trace)):
        yield from _messages(each.steps)


def _obituary(death: Death, frame: Frame, at: int | None, trace: TraceSummary) -> str:
    in_frame = f" in frame {frame.number:,}" * trace.has_frames
    if at is None:
        return (
            f"the target {death.how} after step {frame.before:,}{in_frame}, but not a second time"
        )
    line = f" (line {frame.steps.lines[at]})" * bool(frame.steps.lines[at])
    return f"the target {death.how} at step {frame.before + at + 1:,}{line}{in_frame}"


def _first_of_each_kind(steps: Stretch, differing: Rows) -> Iterator[tuple[int, int]]:
    """A kind is a register, and the command before its read."""
    commands = last_commands(steps, differing)
    numbers = np.where(commands < 0, 0, steps.values[commands] & NUMBER_MASK)
    kinds, firsts = np.unique(
        numbers << 6 | steps.ops[differing] & REGISTER_MASK, return_index=True
    )
    return zip(kinds.tolist(), differing[firsts].tolist(), strict=True)


def _lead_up(state: Words, steps: Stretch, last: int) -> Batch:
    start, gte = max(0, last + 1 - _LEAD_UP), Sequential(state=state)
    gte.run(steps.ops[:start], steps.values[:start])
    loaded = np.array([gte.machine.registers()], np.uint32).T
    return replace(batch_of([steps.part(start, last + 1)]), state=loaded, continues=False)


def _plainness(shot: Shot, differing: Rows) -> int:
    """How much of it a picture can show. Moved vertices and flipped faces count before colours."""
    steps = shot.frame.steps
    registers = steps.ops[differing] & REGISTER_MASK
    shapes = np.isin(registers, POINTS) | flips(steps, shot.right, shot.wrong, differing)
    return (int(shapes.sum()) << 32) + int(np.isin(registers, COLOURS).sum())
