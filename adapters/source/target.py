"""The fast build, as a target."""

from collections.abc import Sequence
from pathlib import Path

from gtefuzz.adapters.pipe import PipeTarget
from gtefuzz.adapters.source.builds import Build, built
from gtefuzz.adapters.source.recipe import Recipe
from gtefuzz.adapters.target import TargetError


class SourceTarget(PipeTarget):
    """It is built when it first starts, and stays that build whatever becomes of its source."""

    def __init__(self, recipe: Recipe, timeout: float | None) -> None:
        super().__init__((), timeout)
        self.recipe = recipe
        self.build: Build | None = None

    def start(self) -> None:
        if not self.build:
            build = built(self.recipe, "fast")
            if build.error:
                raise TargetError(build.error)
            self.build, self.advice = build, build.advice
            self._command, self.files = [build.program], [Path(build.program)]
        super().start()

    def watched(self) -> Sequence[Path]:
        build = built(self.recipe, "fast", tries_again=False)
        return [Path(each) for each in (build.inputs if build.error else [build.program])]
