"""Ultrasound beamforming on a GPU or the CPU: arrays in, images out."""

from ._analysis import focus, measure, verify
from ._cache import clear_cache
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
from ._jobs import beamform, read
from ._keys import BeamformKeys
from ._library import load_plugin, version
from ._operator import Operator
from ._pipeline import Pipeline
from ._recording import Recording
from ._tap import Message, Subscription, subscribe

__all__ = [
    "BeamformKeys",
    "DeviceError",
    "Error",
    "FileError",
    "Frame",
    "InputError",
    "Message",
    "Operator",
    "OutOfMemoryError",
    "Pipeline",
    "PipelineWarning",
    "QueueFullError",
    "Recording",
    "StageError",
    "Subscription",
    "TimedOutError",
    "beamform",
    "clear_cache",
    "focus",
    "load_plugin",
    "measure",
    "read",
    "subscribe",
    "verify",
    "version",
]
