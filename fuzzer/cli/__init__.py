"""The command line. A spawned worker loads this file too, so it leaves the loading to `main`."""

import gc
import os
import signal

INTERRUPTED = 130


def main() -> None:
    # While modules load there is nothing to clean up, and some would turn Ctrl-C into an error.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(INTERRUPTED))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's threads, which nothing here uses
    gc.disable()  # loading makes no garbage, and the search for some takes a quarter of its time
    from gtefuzz.fuzzer.cli.dispatching import dispatch

    dispatch()
