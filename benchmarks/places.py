"""Plant one-token slips in a C GTE, fuzz it as a `source:` target, and score the places.

A finding is a slip's if its case fails on a build with that slip alone. A dropped statement has no
line, so those beside it count. Each run's folder gets a bugs.json, from which fit_places.py learns.
"""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

import black_box
import slipping
from common import print_table

from gtefuzz.adapters.target import TargetDied
from gtefuzz.corpora.bulk_text import parse_cases
from gtefuzz.models.batch import Batch


def is_shown_by(finding: black_box.Finding, target: str) -> bool:
    case = [Batch.of(parse_cases(finding["case"]))]
    try:
        ours, theirs = (next(slipping.answers_of(e, case)) for e in ("model:reference", target))
    except TargetDied:
        return True
    return bool((ours ^ theirs).any().any())


def trial(options: argparse.Namespace, number: int, folder: Path) -> list[tuple[str, int | None]]:
    """Each slip's kind, and the best rank that a finding of its gives its line."""
    slips, program = slipping.target(options.source, options.seed, number, options.bugs, folder)
    file = Path(program.removeprefix("exec:")).with_suffix(".c")
    out = file.with_name(f"{file.stem}-run")
    ran = black_box.run(f"source:{file} -fwrapv", out, cases=50_000, seed=1, workers=1)
    bugs, ranks = [], []
    for slip in slips:
        beside = (-1, 0, 1) if slip.kind == "dropped statement" else (0,)
        lines = [f"{file.name}:{slip.line + each}" for each in beside]
        alone = len(slips) > 1 and slipping.sound_c(options.source, folder, slip)
        findings = [each for each in ran.findings if not alone or is_shown_by(each, alone)]
        bugs += [{"id": each["id"], "bug": str(slip), "lines": lines} for each in findings]
        hits = [
            rank
            for finding in findings
            for rank, place in enumerate(finding["places"], 1)
            if f"{Path(place['file']).name}:{place['line']}" in lines
        ]
        ranks.append((slip.kind, min(hits, default=None)))
        if options.verbose:
            print(out.name, ranks[-1][1], slip, flush=True)
    (out / "bugs.json").write_text(json.dumps(bugs, indent=1))
    return ranks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, default=Path(__file__).with_name("slips_gte.c"))
    parser.add_argument("--bugs", type=int, default=1, help="in each target")
    parser.add_argument("--targets", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for the targets and their runs")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        slipping.check_source(options.source, folder)
        ranks = [each for n in range(options.targets) for each in trial(options, n, folder)]
    rows: list[list[object]] = []
    for kind in (*Counter(kind for kind, _ in ranks), "all"):
        some = [rank for each, rank in ranks if kind in (each, "all")]
        shares = (some.count(1) / len(some), 1 - some.count(None) / len(some))
        rows.append([kind, len(some), *(f"{each:.0%}" for each in shares)])
    print_table(["Kind", "Slips", "First", "Among three"], rows)


if __name__ == "__main__":
    main()
