"""How many bugs that need a read or a history a run finds and explains, beside libFuzzer."""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import black_box
from common import SDK, print_table

HERE = Path(__file__).parent
_MOST_FINDINGS = 2


def built(name: str, folder: Path, *compiler: str) -> Path:
    program = folder / f"{name}-{compiler[0]}"
    options = ["-O2", f"-DHISTORY={name}", f"-I{SDK}", HERE / "histories.c", "-o", program]
    subprocess.run([*compiler, *options], check=True)
    return program


def by_gtefuzz(name: str, folder: Path, options: argparse.Namespace) -> tuple[bool, bool]:
    """Whether it is found, and whether as so few mismatches, each of which reproduces."""
    target, out = f"exec:{built(name, folder, 'cc')}", folder / f"{name}-run"
    findings = black_box.run(
        target, out, cases=options.cases, seed=options.seed, workers=1
    ).findings
    again = (("repro", out / each["file"], "--target", target) for each in findings)
    is_neat = 0 < len(findings) <= _MOST_FINDINGS and all(e["kind"] == "mismatch" for e in findings)
    is_neat = is_neat and all(black_box.gtefuzz(folder / "repro.log", *e) == 1 for e in again)
    if options.verbose:
        print(name, is_neat, *map(black_box.described, findings), sep="\n    ", flush=True)
    return bool(findings), is_neat


def by_libfuzzer(name: str, folder: Path, options: argparse.Namespace) -> bool:
    program = built(name, folder, "clang", "-DLIBFUZZER", "-fsanitize=fuzzer")
    words = f"-seed={options.seed} -max_total_time={options.libfuzzer} -use_value_profile=1"
    command = [program, *words.split(), "-len_control=0", "-max_len=296"]
    return b"deadly signal" in subprocess.run(command, cwd=folder, capture_output=True).stderr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these bugs")
    parser.add_argument("--cases", type=int, default=5_000_000, help="a default run has more")
    parser.add_argument("--libfuzzer", type=int, default=10, help="seconds; 0 leaves it out")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory() as scratch:
        for part in ("tuning", "held_out"):
            names = re.findall(r"(?m)^WRONG\((\w+)", (HERE / f"histories_{part}.c").read_text())
            names = [each for each in names if each in (options.names or names)]
            ours = [by_gtefuzz(each, Path(scratch), options) for each in names]
            theirs = [by_libfuzzer(e, Path(scratch), options) for e in names if options.libfuzzer]
            found, neat = (sum(each[at] for each in ours) for at in range(2))
            rows.append([part.replace("_", " "), len(names), found, neat, sum(theirs)])
    print_table(["Bugs", "Number", "Found", "As one or two that reproduce", "libFuzzer"], rows)


if __name__ == "__main__":
    main()
