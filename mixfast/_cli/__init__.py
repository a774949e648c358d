"""The `mixfast` command: flags in, calls of the public library, and reports out.

`main` picks a subcommand from commands/, runs it, and turns its errors and warnings into single
lines. The commands share these modules:

- experiment.py lists the options of a problem, a learner and their runs, with the help of
  config.py. Flags fill them in, and so does study_file.py. options.py has the other shared flags.
- specs.py and functions.py turn text such as "frank(5)" or "sin(2*x)" into the library's objects.
- report.py prepares the theory, plots.py draws, and output.py writes it all out.

To add a command, add a module to commands/ and a line to `COMMANDS`.
"""

import argparse
import contextlib
import importlib
import io
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import NoReturn

import mixfast as mf

# The summaries are here, so that `mixfast --help` imports no command, and a command only itself.
COMMANDS = {
    "demo": "compare learning from independent and from dependent inputs",
    "simulate": "run a learner on simulated data, and report its errors against t",
    "sweep": "simulate a grid of problems and learners from a TOML file",
    "plan": "predict a learner's errors, without a simulation",
    "bound": "bound a learner's errors with high probability",
    "mixing": "compute or estimate the mixing coefficients of a chain",
    "forecast": "forecast a column of a table, with intervals",
    "fit": "learn a column of a table, row by row",
    "predict": "apply a saved model to a table",
}

_time_limit_lock = threading.Lock()


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"mixfast: error: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default that of the process, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # If standard error is closed, `print` would send the messages into the data.
    with _clean_exit(), contextlib.redirect_stderr(sys.stderr or io.StringIO()):
        return _run(_parse(sys.argv[1:] if argv is None else argv))


def _parse(words: Sequence[str]) -> argparse.Namespace:
    """Parse the command line. The result has the chosen command's `run`."""
    parser = _Parser(
        prog="mixfast",
        description="Online kernel learning on dependent data.",
        epilog="Start with mixfast demo. For a command's flags, run mixfast COMMAND --help.",
    )
    parser.add_argument("--version", action="version", version=f"mixfast {mf.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        if name in words:
            module = importlib.import_module(f"{__name__}.commands.{name}")
            module.add_arguments(command)
            command.description = module.__doc__
            command.set_defaults(run=module.run)
    return parser.parse_args(_with_markers_as_values(words))


def _with_markers_as_values(words: Sequence[str]) -> list[str]:
    """Put a space before each marker of a missing value, such as -- or -99,9.

    argparse would otherwise take it for a flag.
    """
    flags, spaced, is_marker = ("--missing", "--not-missing"), [], False
    for word in words:
        flag, _, value = word.partition("=")
        is_marker &= not re.match("--[a-z]|-[a-z]$", word)
        if flag in flags and value:
            spaced.append(f"{flag}= {value}")
        else:
            spaced.append(f" {word}" if is_marker and word.startswith("-") else word)
        is_marker |= word in flags
    return spaced


def _run(arguments: argparse.Namespace) -> int:
    with _time_limit(getattr(arguments, "max_hours", None)), warnings.catch_warnings():
        warnings.simplefilter("default", RuntimeWarning)
        warnings.showwarning = lambda message, *_: _say("warning:", message)
        try:
            arguments.run(arguments)
        except BrokenPipeError:
            # The program that reads our output, such as `head`, has exited.
            return 128 + signal.SIGPIPE
        except (ValueError, TypeError, MemoryError, ImportError, OSError) as error:
            _say("error:", error)
            return 1
        except KeyboardInterrupt:
            _say("interrupted")
            return 128 + signal.SIGINT
    return 0


def _say(*parts: object) -> None:
    """Print one line to standard error. If nobody reads it, the work goes on."""
    with contextlib.suppress(BrokenPipeError):
        print("mixfast:", *" ".join(map(str, parts)).split(), file=sys.stderr)


@contextlib.contextmanager
def _time_limit(hours: float | None) -> Iterator[None]:
    """Apply --max-hours to `mixfast.limits`, and restore it afterwards.

    The limits belong to the process, so the command's worker threads see the value too. Dask's
    workers need not, because a simulation is checked here before it is sent to them. Commands that
    set the limit from several threads take turns, or one would restore the other's value.
    """
    if hours is None:
        yield
        return
    with _time_limit_lock:
        before, mf.limits.direct_hours = mf.limits.direct_hours, hours
        try:
            yield
        finally:
            mf.limits.direct_hours = before


@contextlib.contextmanager
def _clean_exit() -> Iterator[None]:
    """Unwind on SIGTERM or SIGHUP as on Ctrl-C, and then die of that signal.

    Unwinding removes temporary files and saves checkpoints. A second signal kills at once.
    """
    received = []

    def unwind(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        received.append(number)
        raise KeyboardInterrupt

    # A signal that is ignored, as under nohup, or that the caller handles, is left alone.
    handled = [
        number
        for number in (signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) == signal.SIG_DFL
        and threading.current_thread() is threading.main_thread()
    ]
    for number in handled:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
        _drop_unwritable_output()


def _drop_unwritable_output() -> None:
    """Point a standard stream that cannot be flushed at the null device.

    Otherwise Python tries again at exit, prints a traceback and changes the exit status.
    """
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())
