import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import hypothesis
import psutil
import pytest
from forked import GTEFUZZ, Forked  # noqa: F401

from gtefuzz.adapters.installed import EMULATORS
from gtefuzz.corpora import edge_corpus
from gtefuzz.corpora.reading import read_stretches

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
SDK = Path(str(files("gtefuzz.adapters.sdk").joinpath("gtefuzz.h"))).parent
C_FLAGS = ("-O2", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror")
# A run of this length is the whole edge corpus, and saves the second that generating takes to load.
CORPUS_CASES = len(edge_corpus.load().cases)

# Or each Python that a test starts would compile the package anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["XDG_CACHE_HOME"] = str(ROOT / ".pytest_cache")  # for compiled kernels
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as in the command line

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def need(present, what):
    """Skip for want of something, unless everything is meant to be there."""
    if not present:
        (pytest.fail if os.getenv("GTEFUZZ_REQUIRE_ALL") else pytest.skip)(f"needs {what}")
    return present


def need_program(name):
    return need(shutil.which(name), f"the program {name}")


def need_emulator(name):
    emulator = EMULATORS[name]
    if "xvfb" in emulator.packages:
        need_program("Xvfb")
    return need(sys.platform == "linux" and emulator.installed(), f"the emulator {name}")


def shared(name):
    path = Path(os.getenv("GTEFUZZ_SHARED", ROOT.parent / "shared")) / name
    need(path.exists(), f"{name} in the folder that GTEFUZZ_SHARED names")
    return path.resolve()


@pytest.fixture(scope="session")
def console_log():
    return shared("console/gte_valid_0xc0ffee_50.log")


@pytest.fixture(scope="session")
def console_stretches(console_log):
    return tuple(read_stretches(console_log))


@pytest.fixture
def console_cases(console_stretches):
    return [each.case() for each in console_stretches]


@dataclass
class Finished:
    status: int
    out: str
    err: str
    folder: Path | None = None

    @property
    def report(self):
        return json.loads((self.folder / "report.json").read_text())

    @property
    def findings(self):
        return {finding["id"]: finding for finding in self.report["findings"]}

    def refused(self, status, *words):
        """Whether it ended with one clear line that has these words."""
        one_line = len(self.err.splitlines()) == 1 and self.err.startswith("gtefuzz: ")
        return self.status == status and one_line and all(word in self.err for word in words)


class Cli:
    """The command line, run in a folder of its own."""

    def __init__(self, folder):
        self.folder, self.runs, self.started = folder, 0, []
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("GITHUB_")}

    def __call__(self, *arguments):
        return self.finish(self.start(*arguments))

    def hurry(self, speed=10):
        """Speed up the clock of later runs: their --time, its graces, and saving the report."""
        self.env["CLOCK_SPEED"] = str(speed)

    def start(self, *arguments):
        self.started.append(Forked(list(map(str, arguments)), self.folder, self.env))
        return self.started[-1]

    def finish(self, process, folder=None):
        out, err = process.communicate(timeout=240)
        return Finished(process.returncode, out, err, folder)

    def start_run(self, target, *arguments):
        self.runs += 1
        folder = self.folder / f"run{self.runs}"
        return self.start("run", "--target", target, "--out", folder, *arguments), folder

    def fuzz(self, target, *arguments, cases=CORPUS_CASES, seed=1, workers=1):
        options = ("--cases", cases, "--seed", seed, "--workers", workers)
        return self.finish(*self.start_run(target, *options, *arguments))


@pytest.fixture
def cli(tmp_path):
    runner = Cli(tmp_path)
    yield runner
    for process in runner.started:
        process.kill()
        process.communicate()


def compile_c(source, program, *flags):
    subprocess.run(
        [need_program("cc"), *C_FLAGS, f"-I{SDK}", *flags, source, "-o", program], check=True
    )
    return program


def example_source(*bugs):
    """The example GTE, with each (right, wrong) piece of it replaced."""
    source = (SDK / "example.c").read_text()
    for right, wrong in bugs:
        assert source.count(right) == 1, right
        source = source.replace(right, wrong)
    return source


_BUILT = {}


def build_example(folder, *bugs, name="gte", optimise="-Og"):
    """For all but the longest runs, optimising it takes more time than it saves."""
    source, program = example_source(*bugs), folder / name
    (folder / f"{name}.c").write_text(source)
    if built := _BUILT.get((source, optimise)):
        program.unlink(missing_ok=True)  # as a linker does, since it may be running
        program.write_bytes(built)
        program.chmod(0o755)
    else:
        _BUILT[source, optimise] = compile_c(folder / f"{name}.c", program, optimise).read_bytes()
    return f"exec:{program}"


OTZ_BUG = (
    "r[OTZ] = saturate(sum >> 12, 0, 0xffff, 18)",
    "r[OTZ] = saturate(sum >> 12, 0, 0xfffe, 18)",
)
OTZ_ID, OTZ_CAUSE = "avsz-otz-max-0xfffe", "depth-limit:high=0xfffe@AVSZ3,AVSZ4"
NCLIP_BUG = ("r[MAC0] = (int32_t)sum32(area)", "r[MAC0] = (int32_t)sum32(area) | 1")
# No edit to the datapath makes a hash, so this has no cause and goes by its symptom.
HASH_BUG = (NCLIP_BUG[0], f"{NCLIP_BUG[0]} ^ (int32_t)((uint32_t)area * 0x9e3779b1u >> 8 | 4)")
# Lies on no edge, so only generated cases find it, and which of them depends on the seed.
RARE_BUG = (
    "r[MAC0] = (int32_t)sum32(area)",
    "r[MAC0] = (int32_t)sum32(area) + (area % 997 == 77)",
)


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    return build_example(tmp_path_factory.mktemp("example"), optimise="-O2")


@pytest.fixture(scope="session")
def fake(tmp_path_factory):
    """`fake("crash")` is a target that misbehaves in that way."""
    program = compile_c(ROOT / "tests" / "fake_target.c", tmp_path_factory.mktemp("fake") / "fake")
    return lambda *behaviour: " ".join([f"exec:{program}", *behaviour])


def before_commands(code):
    return "r[FLAG] = 0;", f"r[FLAG] = 0; {code}"


def after_commands(code):
    return "        break;\n    }\n}", f"        break;\n    }}\n    {code}\n}}"


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def descendants(process, name=""):
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        try:
            if name in " ".join(child.cmdline()):
                found.append(child)
        except psutil.NoSuchProcess:
            continue
    return found


def all_ended(processes):
    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return wait_until(lambda: not any(map(alive, processes)), 20)


def cases_so_far(folder):
    path = folder / "report.json"
    return json.loads(path.read_text())["cases"] if path.exists() else 0


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need_program("chromium"), args=quiet)


@pytest.fixture
def page(browser):
    """A page of a real browser, which fails the test on any error in a script."""
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        opened, errors = context.new_page(), []
        opened.on("pageerror", lambda error: errors.append(error))
        yield opened
        assert not errors


@pytest.fixture(scope="session")
def firefox(tmp_path_factory):
    from firefox import started

    profile = tmp_path_factory.mktemp("firefox")
    with started(need_program("firefox-esr"), profile, wait_until) as window:
        yield window


def pytest_terminal_summary(terminalreporter):
    wants = Counter(each.longrepr[2] for each in terminalreporter.stats.get("skipped", ()))
    for want, tests in sorted(wants.items()):
        terminalreporter.line(f"{want} ({tests} not run)", yellow=True)
    if any("GTEFUZZ_SHARED" not in want for want in wants):
        terminalreporter.line("`make tools` installs those programs, on Debian or Ubuntu.")
    if any("GTEFUZZ_SHARED" in want for want in wants):
        terminalreporter.line("docs/architecture.md says where to get those files.")
