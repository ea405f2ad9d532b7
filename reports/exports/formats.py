"""The export formats, and writing one."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from gtefuzz.corpora.files import replacing, writing_to
from gtefuzz.reports.exports import data, psexe, source
from gtefuzz.reports.exports.vectors import Vector, refuse_cpu_steps


@dataclass(frozen=True)
class Format:
    render: Callable[[Iterable[Vector]], Iterator[str] | Iterator[bytes]]
    # Raises Inexpressible for a case that the format cannot state.
    admit: Callable[[Vector], object] = lambda _: None
    is_split: bool = False  # whether each piece that it renders is a file: OUT, OUT-2 and so on

    def write(self, vectors: Iterable[Vector], out: Path) -> list[Path]:
        """No file takes its place before all are whole."""
        pieces = (e.encode() if isinstance(e, str) else e for e in self.render(vectors))
        paths = []
        with writing_to(out), ExitStack() as scratches:
            for number, some in enumerate(([e] for e in pieces) if self.is_split else [pieces], 1):
                paths.append(out.with_stem(f"{out.stem}-{number}") if number > 1 else out)
                with scratches.enter_context(replacing(paths[-1])).open("wb") as file:
                    file.writelines(some)
        return paths


FORMATS = {
    "psexe": Format(psexe.as_exes, psexe.size_in_exe, is_split=True),
    "c": Format(source.as_c, refuse_cpu_steps),
    "rust": Format(source.as_rust, refuse_cpu_steps),
    "json": Format(data.as_json),
    "log": Format(data.as_log, data.logged_form),
    "gte": Format(data.as_gte),
    "gtb": Format(data.as_binary, data.refuse_all_but_plain_steps),
}
