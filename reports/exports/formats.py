"""The export formats, and writing one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gtefuzz.corpora.files import write_atomically, writing_to
from gtefuzz.reports.exports import data, psexe, source
from gtefuzz.reports.exports.vectors import Vector, refuse_cpu_steps


@dataclass(frozen=True)
class Format:
    render: Callable[[Sequence[Vector]], str | Iterable[bytes]]
    # Raises Inexpressible for a case that the format cannot state.
    admit: Callable[[Vector], object] = lambda _: None

    def write(self, vectors: Sequence[Vector], out: Path) -> list[Path]:
        """What does not fit in one file goes on in OUT-2, OUT-3 and so on."""
        rendered, paths = self.render(vectors), []
        parts: Iterable[str | bytes] = [rendered] if isinstance(rendered, str) else rendered
        for number, content in enumerate(parts, 1):
            paths.append(out.with_stem(f"{out.stem}-{number}") if number > 1 else out)
            with writing_to(out):
                write_atomically(paths[-1], content)
        return paths


FORMATS = {
    "psexe": Format(psexe.as_exes, psexe.size_in_exe),
    "c": Format(source.as_c, refuse_cpu_steps),
    "rust": Format(source.as_rust, refuse_cpu_steps),
    "json": Format(data.as_json),
    "log": Format(data.as_log, data.logged_form),
    "gte": Format(data.as_gte),
}
