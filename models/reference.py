"""The reference model: each command as a short path through the shared stages."""

from collections import defaultdict
from collections.abc import Iterator

from gtefuzz.models import checks
from gtefuzz.models import registers as reg
from gtefuzz.models.commands import Command, option
from gtefuzz.models.datapath import ROWS, ZERO, Datapath, Matrix, Vector
from gtefuzz.models.lanes import Lanes, choose, only_if, select

_METHODS = {int(command): command.name.lower() for command in Command}
_FAR_COLOUR_CV = 2  # the translation that the hardware gets wrong


class Gte(Datapath):
    number: int
    word: Lanes

    def execute(self, number: int, word: Lanes) -> None:
        """Run words that share a command number. An undefined one does nothing."""
        if number not in _METHODS:
            return
        self.number, self.word = number, word
        self.stage, self.vertex = "", None
        self.decode()
        self.raised = defaultdict(bool)
        self.run(number)
        flags = self.named("flags", self.kept_flags() | self.collect_flags())
        self.r[reg.FLAG] = flags | self.error_bit(flags)

    def option(self, name: str) -> Lanes:
        return option(self.word, name)

    def decode(self) -> None:
        self.shift = only_if(self.option("sf"), 12)
        self.ir_low = only_if(self.option("lm") == 0, -0x8000)

    def run(self, number: int) -> None:
        getattr(self, _METHODS[number])()

    def kept_flags(self) -> Lanes:
        return 0

    def each_vertex(self) -> Iterator[int]:
        for vertex in ROWS:
            self.vertex = vertex
            yield vertex

    # Geometry

    def rtps(self) -> None:
        self.depth_factor(self.perspective(0))

    def rtpt(self) -> None:
        quotients = [self.perspective(vertex) for vertex in self.each_vertex()]
        self.depth_factor(quotients[-1])

    def nclip(self) -> None:
        self.store_mac0(self.doubled_area())

    def doubled_area(self) -> Lanes:
        (x0, y0), (x1, y1), (x2, y2) = map(self.halves, (reg.SXY0, reg.SXY1, reg.SXY2))
        return x0 * y1 + x1 * y2 + x2 * y0 - x0 * y2 - x1 * y0 - x2 * y1

    def avsz3(self) -> None:
        self.average_depths(reg.ZSF3, reg.SZ1)

    def avsz4(self) -> None:
        self.average_depths(reg.ZSF4, reg.SZ0)

    # General purpose

    def mvmva(self) -> None:
        mx, v, cv = map(self.option, ("mx", "v", "cv"))
        matrices = [
            *map(self.matrix, (reg.ROTATION, reg.LIGHT, reg.LIGHT_COLOUR)),
            self.odd_matrix(),
        ]
        vectors = [*map(self.input_vector, ROWS), self.vector(reg.IR1)]
        translations = [*map(self.vector, (reg.TRANSLATION, reg.BACKGROUND, reg.FAR_COLOUR)), ZERO]
        matrix = [_pick(mx, [each[row] for each in matrices]) for row in ROWS]
        vector, translation = _pick(v, vectors), _pick(cv, translations)
        self.store(self.mvmva_sums(matrix, vector, translation, cv == _FAR_COLOUR_CV))

    def odd_matrix(self) -> Matrix:
        """What mx=3 selects: no matrix, but whatever lies on the hardware's buses."""
        red = self.colour(reg.RGBC)[0]
        rt13, rt22 = self.halves(reg.ROTATION + 1)[0], self.halves(reg.ROTATION + 2)[0]
        minus, plus = self.named("minus-red", -(red << 4)), self.named("red", red << 4)
        return (minus, plus, self.r[reg.IR0]), (rt13, rt13, rt13), (rt22, rt22, rt22)

    def mvmva_sums(self, matrix: Matrix, vector: Vector, translation: Vector, far: Lanes) -> Vector:
        """With the far colour, that and the first product only set flags and are then dropped."""
        self.stage = "dropped far colour"
        self.flag_far_colour(matrix, vector, translation, far)
        self.stage = ""
        x, y, z = vector
        return self.multiply(
            matrix, (select(far, 0, x), y, z), [select(far, 0, each) for each in translation]
        )

    def flag_far_colour(self, matrix: Matrix, vector: Vector, colour: Vector, far: Lanes) -> None:
        for row in ROWS:
            total = select(far, (colour[row] << 12) + matrix[row][0] * vector[0], 0)
            self.check(checks.IR[row], self.narrow(row, self.check(checks.SUM[row], total)))

    def op(self) -> None:
        (d1, _, _), (_, d2, _), (_, _, d3) = self.matrix(reg.ROTATION)
        x, y, z = self.vector(reg.IR1)
        self.store((z * d2 - y * d3, x * d3 - z * d1, y * d1 - x * d2))

    def sqr(self) -> None:
        self.store([ir * ir for ir in self.vector(reg.IR1)])

    def gpf(self) -> None:
        ir0 = self.r[reg.IR0]
        self.store([ir0 * ir for ir in self.vector(reg.IR1)])
        self.push_colour()

    def gpl(self) -> None:
        ir0 = self.r[reg.IR0]
        self.store([self.add_to_mac(row, ir0 * self.r[reg.IR1 + row]) for row in ROWS])
        self.push_colour()

    def add_to_mac(self, row: int, product: Lanes) -> Lanes:
        return self.check(checks.SUM[row], (self.r[reg.MAC1 + row] << self.shift) + product)

    # Lighting

    def ncs(self, vertex: int = 0) -> None:
        self.light(vertex)
        self.light_colour()
        self.push_colour()

    def nct(self) -> None:
        for vertex in self.each_vertex():
            self.ncs(vertex)

    def cc(self) -> None:
        self.light_colour()
        self.store(self.tinted())
        self.push_colour()

    def nccs(self, vertex: int = 0) -> None:
        self.light(vertex)
        self.cc()

    def ncct(self) -> None:
        for vertex in self.each_vertex():
            self.nccs(vertex)

    # Depth cueing

    def dcpl(self) -> None:
        self.depth_cue(self.tinted())
        self.push_colour()

    def cdp(self) -> None:
        self.light_colour()
        self.dcpl()

    def ncds(self, vertex: int = 0) -> None:
        self.light(vertex)
        self.cdp()

    def ncdt(self) -> None:
        for vertex in self.each_vertex():
            self.ncds(vertex)

    def dpcs(self, source: int = reg.RGBC) -> None:
        self.stage = "source colour"
        self.depth_cue([channel << 16 for channel in self.colour(source)])
        self.push_colour()

    def dpct(self) -> None:
        for _ in self.each_vertex():
            self.dpcs(reg.RGB0)

    def intpl(self) -> None:
        self.stage = "source colour"
        self.depth_cue([ir << 12 for ir in self.vector(reg.IR1)])
        self.push_colour()


def _pick(index: Lanes, vectors: list[Vector]) -> Vector:
    return [choose(index, options) for options in zip(*vectors, strict=True)]
