"""Ultrasound beamforming on a GPU or the CPU: arrays in, images out."""

from ._analysis import focus, measure, verify
from ._errors import (
    DeviceError,
    Error,
    FileError,
    InputError,
    OutOfMemoryError,
    PipelineWarning,
    QueueFullError,
    StageError,
    TimedOutError,
)
from ._frame import Frame
from ._jobs import Recording, beamform, read
from ._library import load_plugin, version
from ._pipeline import Pipeline
from ._tap import Message, Subscription, subscribe

__all__ = [
    "DeviceError",
    "Error",
    "FileError",
    "Frame",
    "InputError",
    "Message",
    "OutOfMemoryError",
    "Pipeline",
    "PipelineWarning",
    "QueueFullError",
    "Recording",
    "StageError",
    "Subscription",
    "TimedOutError",
    "beamform",
    "focus",
    "load_plugin",
    "measure",
    "read",
    "subscribe",
    "verify",
    "version",
]
