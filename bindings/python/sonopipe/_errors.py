"""What sonopipe raises and warns of."""

import contextlib
import inspect
import traceback
import warnings
from typing import Any


class Error(Exception):
    """Any failure that sonopipe reports.

    A refused array or option leaves the pipeline usable, while a stage that fails ends its run. An
    argument of a class or dtype that sonopipe never takes raises `TypeError` instead.
    """


class InputError(Error, ValueError):
    """A config, file or argument is wrong, a GPU is absent, or the pipeline is closed."""


class FileError(Error, OSError):
    """A file or socket failed."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the GPU has too little memory."""


class DeviceError(Error):
    """A call to the GPU failed."""


class QueueFullError(Error):
    """A queue was full and was not allowed to wait or drop."""


class TimedOutError(Error, TimeoutError):
    """Nothing came in the time given."""


class StageError(Error):
    """The function of a `python` stage raised an exception, which is the `__cause__`.

    It is also of that exception's built-in class.
    """

    __str__ = Exception.__str__

    def __reduce__(self) -> tuple[Any, ...]:
        return StageError, self.args


def stage_error(message: str, cause: BaseException) -> StageError:
    """It is also of the cause's built-in class, unless that one would end a loop or the program."""
    calls = traceback.walk_tb(cause.__traceback__)
    theirs = [call for call in calls if call[0].f_globals.get("__package__") != __package__]
    message += "\n" + "".join(traceback.StackSummary.extract(iter(theirs)).format()).rstrip()
    built_in = next(kind for kind in type(cause).__mro__ if kind.__module__ == "builtins")
    error = StageError(message)
    if issubclass(built_in, Exception) and built_in not in (EOFError, StopIteration):
        with contextlib.suppress(TypeError):  # a few need further arguments
            error = type("StageError", (StageError, built_in), {"__module__": __package__})(message)
    error.__cause__ = cause
    return error


class PipelineWarning(UserWarning):
    """The run goes on, but its result may not be what was meant."""


def warn(message: str) -> None:
    """Blames the nearest caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, PipelineWarning, stacklevel=level)
