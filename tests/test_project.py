import shutil
import subprocess
import sys
import zipfile

from conftest import ROOT

LAYERS = ["models", "corpora", "adapters", "reports", "fuzzer"]


def test_the_wheel_holds_every_file_of_the_source(tmp_path):
    for layer in LAYERS:
        shutil.copytree(
            ROOT / layer, tmp_path / layer, ignore=shutil.ignore_patterns("__pycache__")
        )
    source = {
        f"gtefuzz/{p.relative_to(tmp_path).as_posix()}" for p in tmp_path.rglob("*") if p.is_file()
    }
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    with zipfile.ZipFile(next((tmp_path / "dist").iterdir())) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == source
