"""What a run learns of a trace, as report.json holds it."""

from typing import Literal

from msgspec import Struct, field

PART_STEPS = 10_000  # which stand for a frame in a trace that marks none
# What a wrong read may do to the picture, the plainest first.
Sight = Literal["vertex", "face", "depth", "colour", "flag", "other"]


class Seen(Struct, frozen=True):
    reads: int = 0
    most: int = 0  # pixels for a vertex, and levels of 255 for a colour


class Effect(Struct, frozen=True):
    """The reads to which a GTE gives another value than the reference."""

    frames: int = 0
    first_frame: int = 0
    first_step: int = 0  # from 1
    first_line: int = 0  # 0 in a file that has none
    sights: dict[Sight, Seen] = field(default_factory=dict)
    digest: int = 0  # of their places and values

    @property
    def reads(self) -> int:
        return sum(each.reads for each in self.sights.values())


class Scene(Struct, frozen=True):
    """One frame's geometry."""

    frame: int
    vertices: list[tuple[int, int, int, int]]  # x and y on a console, and on the target
    # Three vertices, and a colour (0xRRGGBB, or -1 if none was read) on each of the two.
    faces: list[tuple[int, int, int, int, int]]
    flipped: list[int]  # of the faces
    is_whole: bool = True


class Replay(Struct, frozen=True):
    """Of a trace on the target, beside the reference."""

    operations: int  # from the start
    reads: int
    frames: int
    effect: Effect
    misrecorded: int = 0  # reads whose value in the file is not the reference's
    death: str = ""  # how and where the target died
    span: tuple[int, int] = (0, 0)  # the first frame and the last
    strip: tuple[int, ...] = ()  # the wrong reads in equal shares of that
    scenes: tuple[Scene, ...] = ()


class TraceSummary(Struct, frozen=True):
    file: str
    operations: int
    commands: dict[str, int]
    states: int  # distinct ones, as kept
    edges: int
    has_frames: bool = False
    replay: Replay | None = None
    effects: dict[str, Effect] = field(default_factory=dict)  # of each finding's cause alone
    is_explained: bool = False  # the causes together give exactly the target's reads
