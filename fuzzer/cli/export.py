"""`gtefuzz export`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from gtefuzz.corpora.files import InputError
from gtefuzz.corpora.reading import case_files
from gtefuzz.fuzzer.cli import options
from gtefuzz.reports.console import say
from gtefuzz.reports.exports.formats import FORMATS
from gtefuzz.reports.exports.vectors import Inexpressible, Vector, vectors
from gtefuzz.reports.wording import counted


@click.command(epilog="@edges stands for the edge corpus.")
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="FILE_OR_DIR...")
@click.option(
    "--format", "form", required=True, type=click.Choice(list(FORMATS), case_sensitive=False)
)
@click.option("--out", required=True, type=options.PATH, metavar="PATH")
@click.option("--partial", is_flag=True, help="Leave out the cases that the format cannot express.")
def export(paths: tuple[Path, ...], form: str, out: Path, partial: bool) -> None:
    files, counts = case_files(paths), Counter[str]()  # by why they were left out, or ""
    if out.resolve() in map(Path.resolve, files):
        raise InputError(f"{out} is one of the files to export; give --out another name")

    def admitted() -> Iterator[Vector]:
        for vector in vectors(files):
            try:
                FORMATS[form].admit(vector)
            except Inexpressible as reason:
                if not partial:
                    raise InputError(
                        f"cannot export {vector.name} as {form}: {reason}; see --partial"
                    ) from None
                counts[str(reason)] += 1
            else:
                counts[""] += 1
                yield vector
        for why in filter(None, counts):
            say(f"Left out {counted(counts[why], 'case')}: {why}")
        if not counts[""]:
            raise InputError(f"none of these cases can be exported as {form}")

    written = FORMATS[form].write(admitted(), out)
    say(f"Wrote {counted(counts[''], 'case')} to {', '.join(map(str, written))}")
