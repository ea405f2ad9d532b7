"""Is the GTE to blame for what a traced program shows? In words, and as pictures."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gtefuzz.adapters.command_lines import for_shell
from gtefuzz.corpora.records import Finding, RunResult
from gtefuzz.corpora.trace_records import PART_STEPS, Effect, Replay, Scene, Sight, TraceSummary
from gtefuzz.reports.wording import counted

NOTHING_VISIBLE = "Nothing visible changes"
_SIGHTS: dict[Sight, tuple[str, str]] = {  # of one read, and of several
    "vertex": ("1 vertex moves by {pixels}", "{count} vertices move by up to {pixels}"),
    "face": ("1 face flips", "{count} faces flip"),
    "depth": ("1 depth changes its order", "{count} depths change their order"),
    "colour": (
        "1 colour changes by {most} of 255",
        "{count} colours change by up to {most} of 255",
    ),
    "flag": ("1 read of FLAG differs", "{count} reads of FLAG differ"),
    "other": ("1 other read differs", "{count} other reads differ"),
}
_MARGIN = 0.06  # round a picture


def answer(result: RunResult, trace: TraceSummary) -> str:
    if not (replay := trace.replay):
        return ""
    sentences, effect = [], replay.effect
    reads, frames = counted(replay.reads, "read"), _frames(trace, replay.frames)
    is_whole = replay.operations == trace.operations
    if effect.reads:
        sentences.append(f"The GTE changes {effect.reads:,} of {reads}: {_seen(trace, effect)}")
        sentences.append(_accounting(trace))
    elif not replay.reads:
        sentences.append("No read was compared.")
    elif is_whole and not replay.misrecorded and not result.ignored:
        sentences.append(f"The GTE is not the cause: all {reads} in {frames} match.")
    else:
        but = f", but for those of {', '.join(result.ignored)}" * bool(result.ignored)
        sentences.append(f"The target gives all {reads} in {frames} as a console would{but}.")
    if not is_whole:
        sentences.append(
            f"That covers the first {replay.operations:,} of {trace.operations:,} operations: "
            f"{replay.death or '--time ran out'}."
        )
    if replay.misrecorded and not effect.reads:
        sentences.append(
            f"But the emulator that recorded the trace gave {counted(replay.misrecorded, 'read')} "
            f"otherwise: see `{for_shell(['gtefuzz', 'repro', trace.file])}`."
        )
    return " ".join(filter(None, sentences))


def _accounting(trace: TraceSummary) -> str:
    if trace.is_explained:
        return "The causes that were found account for every one."
    return "The causes that were found do not account for all of them." * bool(trace.effects)


def _frames(trace: TraceSummary, count: int) -> str:
    return counted(count, "frame") if trace.has_frames else counted(trace.operations, "operation")


def frame_name(trace: TraceSummary, number: int) -> str:
    last = min((number + 1) * PART_STEPS, trace.operations)
    return (
        f"frame {number:,}"
        if trace.has_frames
        else f"steps {number * PART_STEPS + 1:,} to {last:,}"
    )


def _seen(trace: TraceSummary, effect: Effect) -> str:
    sights = ", ".join(
        _SIGHTS[sight][seen.reads > 1].format(
            count=f"{seen.reads:,}", most=seen.most, pixels=counted(seen.most, "pixel")
        )
        for sight in _SIGHTS
        if (seen := effect.sights.get(sight))
    )
    place = f"line {effect.first_line}" if effect.first_line else f"step {effect.first_step}"
    if not trace.has_frames:
        return f"{sights}, from {place} on."
    frames = counted(effect.frames, "frame")
    return f"{sights}, in {frames} from frame {effect.first_frame:,} ({place}) on."


def culprits(trace: TraceSummary) -> list[tuple[str, str]]:
    """Each finding that has a cause, with what it does alone. The first to strike comes first."""
    ordered = sorted(trace.effects.items(), key=lambda e: (not e[1].reads, e[1].first_step))
    unseen = f"{NOTHING_VISIBLE}, since the program reads nothing that this spoils."
    return [(name, _seen(trace, effect) if effect.reads else unseen) for name, effect in ordered]


def changes(result: RunResult, finding: Finding) -> str:
    if not (counts := finding.changes):
        return "Its share of the trace's operations was not counted"
    first = "first " * (counts.of < sum(each.operations for each in result.traces))
    share = f"{'about ' * counts.is_estimate}{counts.operations:,}"
    if not counts.operations:
        share = "none in a sample" if counts.is_estimate else "none"
    reads = f", of which {counts.reads or 0:,} are reads" * (
        counts.operations > 0 and counts.reads is not None
    )
    return f"Changes {share} of the trace's {first}{counts.of:,} operations{reads}"


class Face(NamedTuple):
    corners: str
    colour: str
    is_flipped: bool


def view_box(scene: Scene) -> str:
    """Round most of the geometry, since a vertex off the screen is clamped far away."""
    points = np.array(scene.vertices)[:, :2]
    ends = np.percentile(points, (3, 97), axis=0)
    if moves := moved(scene):  # and round the nearest of these, or the picture shows no fault
        nearest = min(moves, key=lambda each: np.abs(each[:2] - ends.mean(axis=0)).max())
        ends = np.vstack([ends, nearest[:2]])
    (left, top), (right, bottom) = ends.min(axis=0), ends.max(axis=0)
    width = max(right - left, (bottom - top) * 4 / 3, 32) * (1 + 2 * _MARGIN)
    height = width * 3 / 4
    box = (left + right - width) / 2, (top + bottom - height) / 2, width, height
    return " ".join(f"{each:.0f}" for each in box)


def faces(scene: Scene, on_target: bool) -> Iterator[Face]:
    points = [each[2:] if on_target else each[:2] for each in scene.vertices]
    flipped = set(scene.flipped if on_target else ())
    for number, (*corners, right, wrong) in enumerate(scene.faces):
        colour = wrong if on_target else right
        outline = " ".join("{},{}".format(*points[each]) for each in corners)
        yield Face(outline, "none" if colour < 0 else f"#{colour:06x}", number in flipped)


def dots(scene: Scene, on_target: bool) -> str:
    """As a path."""
    return "".join("M{} {}h0".format(*(e[2:] if on_target else e[:2])) for e in scene.vertices)


def moved(scene: Scene) -> list[tuple[int, int, int, int]]:
    return [each for each in scene.vertices if each[:2] != each[2:]]


def strip(replay: Replay) -> str:
    """As a path, a unit wide for each share and 100 high. A lone wrong read still shows."""
    most = max(replay.strip)
    heights = ((at, 8 + 92 * reads / most) for at, reads in enumerate(replay.strip) if reads)
    return "".join(f"M{at} 100v{-height:.0f}h1V100z" for at, height in heights)
