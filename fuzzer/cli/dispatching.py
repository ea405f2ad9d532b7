"""Run a command, and exit. Status 1 means a bug in the target, and nothing else may cause it."""

import gc
import os
import signal
import sys
from importlib import import_module

import click

from gtefuzz.adapters.target import TargetError
from gtefuzz.corpora.files import InputError
from gtefuzz.fuzzer.cli import INTERRUPTED
from gtefuzz.reports.console import say

BAD_INPUT, NOT_COMPLETED = 2, 3

# Each with its module, which is loaded only when it is asked for, and its line of help.
COMMANDS = {
    "run": ("fuzzing", "Fuzz a target and report each bug once."),
    "sweep": ("fuzzing", "Try every value. The same --out resumes on the same build."),
    "repro": ("repro", "Replay findings, traces or the console log."),
    "explain": ("explain", "Work a case step by step, and mark where the target goes wrong."),
    "export": ("export", "Write cases as a self-checking EXE, unit tests or vectors."),
    "record": ("tracing", "Record the GTE traffic of a disc or a PS-X EXE in MAME."),
    "corpus": ("tracing", "Keep a folder of cases for `run --corpus`."),
    "accept": ("fuzzing", "Add a run's new findings to a baseline, and drop its fixed ones."),
    "serve": ("fuzzing", "Fuzz targets on a schedule, with a history and a dashboard."),
    "scoreboard": (
        "comparing",
        "Compare targets on every check. Default: those installed.",
    ),
    "console-test": ("comparing", "Write an EXE that asks a console what no document says."),
    "targets": ("listing", "List the targets, and whether each is installed."),
    "quirks": ("listing", "List the catalogue of mistakes that emulators have shipped."),
    "sdk": ("listing", "Write the files that make your GTE a target."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, summary = COMMANDS[cmd_name]
        members = vars(import_module(f"{__package__}.{module}"))
        command: click.Command = members[cmd_name.replace("-", "_")]
        command.help = summary
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="gtefuzz")
def gtefuzz() -> None:
    """Find the bugs in an emulator's GTE."""
    # The command is loaded by now.
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, _interrupt)


def dispatch() -> None:
    status = _status_of(sys.argv[1:])
    gc.freeze()  # or Python would search all that is loaded for garbage as it exits
    sys.exit(status)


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
        sys.excepthook(type(problem), problem, problem.__traceback__)
        return NOT_COMPLETED


def _fail(problem: object, status: int) -> int:
    why, _, compiler_said = str(problem).partition("\n\n")
    for line in [f"gtefuzz: {' '.join(why.split())}", *compiler_said.splitlines()]:
        say(line, err=True)
    return status
