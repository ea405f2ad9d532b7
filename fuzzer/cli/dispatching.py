"""Run a command, and exit. Status 1 means a bug in the target, and nothing else may cause it."""

import os
import signal
import sys
import traceback

import click
from platformdirs import user_cache_path

from gtefuzz.adapters.target import TargetError
from gtefuzz.corpora.files import InputError
from gtefuzz.fuzzer.cli import comparing, fuzzing, listing, replaying, tracing
from gtefuzz.reports.wording import printable

BAD_INPUT, NOT_COMPLETED, INTERRUPTED = 2, 3, 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="gtefuzz")
def gtefuzz() -> None:
    """Find the bugs in an emulator's GTE."""


for module in (fuzzing, replaying, tracing, comparing, listing):
    for name, command in vars(module).items():
        if isinstance(command, click.Command) and not name.startswith("_"):
            gtefuzz.add_command(command)


def dispatch() -> None:
    # Hypothesis would leave its caches in the user's folder.
    os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(user_cache_path("gtefuzz")))
    signal.signal(signal.SIGTERM, _interrupt)
    sys.exit(_status_of(sys.argv[1:]))


def _interrupt(*_: object) -> None:
    """Unwind as on Ctrl-C. timeout(1) signals twice, and the second must not cut that short."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt


def _status_of(arguments: list[str]) -> int:
    # Not click's own `main`, which exits with 1 on Ctrl-C, on a closed pipe and on its errors.
    try:
        with gtefuzz.make_context("gtefuzz", arguments) as context:
            return int(gtefuzz.invoke(context) or 0)
    except click.exceptions.Exit as early:
        return early.exit_code
    except click.exceptions.NoArgsIsHelpError as usage:
        click.echo(usage.format_message(), err=True)
        return BAD_INPUT
    except click.ClickException as problem:
        return _fail(problem.format_message(), BAD_INPUT)
    except InputError as problem:
        return _fail(problem, BAD_INPUT)
    except TargetError as problem:
        return _fail(problem, NOT_COMPLETED)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return NOT_COMPLETED
    except OSError as problem:
        return _fail(problem, NOT_COMPLETED)
    except Exception as problem:
        # Python keeps the bytes of an argument or a file's name that is not UTF-8 as surrogates.
        if isinstance(problem, UnicodeEncodeError) and problem.encoding == "utf-8":
            near = problem.object[max(problem.start - 30, 0) : problem.end + 30]
            return _fail(f"an argument or a file's name is not UTF-8: {near}", BAD_INPUT)
        traceback.print_exc()
        return NOT_COMPLETED


def _fail(problem: object, status: int) -> int:
    click.echo(f"gtefuzz: {printable(' '.join(str(problem).split()))}", err=True)
    return status
