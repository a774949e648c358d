"""How the process ends when it is terminated, or when its output is no longer read."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def clean_exit() -> Iterator[None]:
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
    """Otherwise Python tries again at exit, prints a traceback and changes the exit status."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())
