"""What sonopipe raises and warns of."""

import inspect
import warnings


class Error(Exception):
    """Any failure that sonopipe reports."""


class InputError(Error, ValueError):
    """A config, file or argument is wrong."""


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


class PipelineWarning(UserWarning):
    """The run goes on, but its result may not be what was meant."""


def warn(message: str) -> None:
    """Blames the nearest caller outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, PipelineWarning, stacklevel=level)
