"""Start gtefuzz as a fork of a process that has loaded it, which spares most of a second.

It is a real process, with its own folder, environment, output, signals and exit status.
"""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

GTEFUZZ = str(Path(sys.executable).with_name("gtefuzz"))
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["warm"])
# Before Python 3.13, the server looks for that module without its parent's path.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")])
)


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, folder, env):
        pipes = [_FORKS.Pipe(duplex=False) for _ in range(2)]
        theirs = [writer for _, writer in pipes]
        self._process = _FORKS.Process(target=_run, args=(arguments, folder, env, *theirs))
        self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill
        self.terminate = self._process.terminate
        self.stdout, self.stderr = (os.fdopen(os.dup(reader.fileno())) for reader, _ in pipes)
        for end in (end for pipe in pipes for end in pipe):
            end.close()

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            self.kill()
            raise TimeoutError("gtefuzz did not end")
        return self.poll()

    def communicate(self, timeout=None):
        with ThreadPoolExecutor() as readers:
            texts = readers.map(_drain, (self.stdout, self.stderr))
            self.wait(timeout)
            return tuple(texts)


def _drain(stream):
    if stream.closed:
        return ""
    with stream:
        return stream.read()


def _run(arguments, folder, env, out, err):
    from gtefuzz.fuzzer import clock
    from gtefuzz.fuzzer.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for number, pipe in enumerate((out, err), 1):
        os.dup2(pipe.fileno(), number)
        pipe.close()
    if speed := int(env.get("CLOCK_SPEED", 0)):
        clock.now = lambda: speed * time.monotonic()
    sys.argv = ["gtefuzz", *arguments]
    # A spawned worker loads its parent's script, which must be ours and not pytest.
    script = sys.modules["__main__"] = ModuleType("__main__")
    script.__file__ = GTEFUZZ
    main()
