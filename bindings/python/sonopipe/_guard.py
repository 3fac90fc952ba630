"""One call at a time on something that can be closed, and waits that Ctrl-C can end."""

import math
import os
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from ._errors import Error, InputError, TimedOutError

T = TypeVar("T")

MOMENT_S = 0.05


class Guard:
    def __init__(self, what: str, release: Callable[[], None]) -> None:
        self.what = what
        self.release = release
        self.pid = os.getpid()
        self.lock = threading.RLock()
        self.is_busy = False
        self.is_closed = False

    def run(self, action: Callable[..., T], *arguments: object) -> T:
        if os.getpid() != self.pid:
            raise Error(f"the {self.what} did not survive the fork; open another in this process")
        with self.lock:
            if self.is_closed:
                raise InputError(f"the {self.what} is closed")
            if self.is_busy:
                raise Error(
                    f"the {self.what} is in the middle of a call; a signal handler should raise "
                    "an exception instead of using it"
                )
            try:
                self.is_busy = True
                return action(*arguments)
            finally:
                self.is_busy = False

    def close(self, first: Callable[[], None] = lambda: None) -> None:
        def release() -> None:
            self.is_closed = True
            self.release()

        if os.getpid() != self.pid:  # the threads that it would wait for are in the parent
            return
        with self.lock:
            if self.is_closed:
                return
            try:
                first()
            finally:
                self.run(release)


def wait_for(attempt: Callable[[float], T | None], timeout_s: float | None) -> T:
    """Gives `attempt` a moment at a time, until it gives something."""
    if timeout_s is not None and not timeout_s >= 0:
        raise InputError(f"timeout_s: need 0 or more, or None, got {timeout_s}")
    deadline_s = math.inf if timeout_s is None else time.monotonic() + timeout_s
    while (result := attempt(min(max(deadline_s - time.monotonic(), 0), MOMENT_S))) is None:
        if time.monotonic() >= deadline_s:
            raise TimedOutError(f"no frame came in {timeout_s:g} s")
        time.sleep(1e-4)  # locks are not fair: without this, no other thread gets a turn
    return result
