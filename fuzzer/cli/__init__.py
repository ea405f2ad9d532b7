"""The command line. A spawned worker loads this file too, so it leaves the loading to `main`."""

import gc
import os


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's threads, which nothing here uses
    gc.disable()  # loading makes no garbage, and the search for some takes a quarter of its time
    from gtefuzz.fuzzer.cli.dispatching import dispatch

    gc.freeze()
    gc.enable()
    dispatch()
