"""What the benchmarks share."""

import subprocess
from importlib.resources import files
from pathlib import Path

SDK = Path(str(files("gtefuzz.adapters.sdk").joinpath("gtefuzz.h"))).parent


def compile_c(source: Path, folder: Path) -> Path:
    program = folder / source.stem
    subprocess.run(["cc", "-O2", f"-I{SDK}", f"-I{folder}", source, "-o", program], check=True)
    return program


def print_table(heading: list[str], rows: list[list[object]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print(
            "|",
            " | ".join(f"{each:,}" if isinstance(each, int) else str(each) for each in row),
            "|",
        )
    print(flush=True)
