"""Progress on standard error, as bars in a terminal or a line now and then in a log; and what Ctrl-C does."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from pipeline.base.messages import Progress

_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 10.0
_WORTH_A_LINE_SECONDS = 1.0


def clock(seconds: float) -> str:
    """Write a duration as `02:05` or `1:02:05`."""
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")


class _Wait:
    """A spinner for work that has no bar, such as importing or compiling. It shows once the wait is long."""

    def __init__(self, task: str = "Working") -> None:
        self._spinner, self._began = Spinner("line", Text(task)), time.monotonic()

    def __rich__(self) -> RenderableType:
        return self._spinner if time.monotonic() - self._began > _WORTH_A_LINE_SECONDS else ""


class _Terminal(Progress):
    def __init__(self, live: Live) -> None:
        self._live = live
        self._task: str | None = None
        self._began = self._shown = self._first_done = 0.0

    def advance(self, task: str, done: float, total: float, detail: str = "") -> None:
        now = time.monotonic()
        if task != self._task:
            self._task, self._began, self._shown, self._first_done = task, now, now, done
            self._live.update(_Wait(task))
        elapsed = now - self._began
        if done >= total:
            self._live.update(_Wait(), refresh=True)
            if elapsed > _WORTH_A_LINE_SECONDS:
                self.note(f"{task}: done in {clock(elapsed)}  {detail}".rstrip())
            self._task = None
            return
        is_terminal = self._live.console.is_terminal
        if now - self._shown < (_REDRAW_SECONDS if is_terminal else _LOG_SECONDS) or done == self._first_done:
            return
        self._shown = now
        left = elapsed * (total - done) / (done - self._first_done)
        status = f"{done / total:.0%}, {clock(left)} left  {detail}".rstrip()
        if is_terminal:
            row = Table.grid(padding=(0, 1))
            row.add_row(Text(task), ProgressBar(total, done, width=20), Text(status))
            self._live.update(row, refresh=True)
        else:
            self.note(f"{task}: {status}")

    def note(self, message: str) -> None:
        self._live.console.print(Text(message), soft_wrap=True)


@contextmanager
def shown(*, resumable: bool = False) -> Iterator[Progress]:
    """Show progress within the block, and say on Ctrl-C whether the command can be resumed."""
    console = Console(stderr=True)
    try:
        with Live(
            _Wait(), console=console, auto_refresh=console.is_terminal, transient=True, redirect_stdout=False
        ) as live:
            yield _Terminal(live)
    except KeyboardInterrupt:
        console.print("Interrupted." + (" The same command carries on." if resumable else ""))
        raise


@contextmanager
def ending_input_on_ctrl_c() -> Iterator[None]:
    """Let the first Ctrl-C end standard input, so that the block finishes what it has read, and raise it afterwards."""

    def end_input(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        with Path(os.devnull).open("rb") as empty:
            os.dup2(empty.fileno(), sys.stdin.fileno())

    usual = signal.signal(signal.SIGINT, end_input)
    try:
        yield
    finally:
        was_pressed = signal.signal(signal.SIGINT, usual) is not end_input
    if was_pressed:
        raise KeyboardInterrupt
