import subprocess

from conftest import ROOT


def test_every_mistake_applies_to_the_c_gte_and_compiles(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from bug_pool import SOURCE, mistakes, source_with
    from workshop import STUB_HEADER

    bugs = mistakes(held_out=False) + mistakes(held_out=True)
    sources = {f"{number}.c": source_with([bug]) for number, bug in enumerate(bugs)}
    assert len({SOURCE, *sources.values()}) == 1 + len(bugs)
    for name, text in {"gtefuzz.h": STUB_HEADER, **sources}.items():
        (tmp_path / name).write_text(text)
    subprocess.run(["cc", "-fsyntax-only", "-Werror", *sources], cwd=tmp_path, check=True)
