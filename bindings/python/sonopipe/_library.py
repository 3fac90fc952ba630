"""sonopipe.h through ctypes, which lets go of the GIL for each call."""

import ctypes as c
import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from . import _errors

OK, END, NOT_YET = 0, 7, 8
ERRORS = {
    1: _errors.InputError,
    2: _errors.FileError,
    3: _errors.OutOfMemoryError,
    4: _errors.DeviceError,
    5: _errors.QueueFullError,
    6: _errors.TimedOutError,
    END: _errors.InputError,
}
MAX_AXES = 5
UNKNOWN_COUNT = c.c_size_t(-1).value

PathLike = str | os.PathLike[str]


class Failure(c.Structure):
    _fields_ = [("status", c.c_int), ("message", c.c_char * 1024)]

    def check(self, status: int) -> None:
        if status != OK:
            raise ERRORS.get(status, _errors.Error)(self.message.decode(errors="replace"))


class Array(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("dtype", c.c_int),
        ("rank", c.c_size_t),
        ("shape", c.c_size_t * MAX_AXES),
        ("has_strides", c.c_bool),
        ("strides", c.c_ssize_t * MAX_AXES),
        ("imaginary", c.c_void_p),
        ("on_device", c.c_bool),
        ("card", c.c_int),
        ("stream", c.c_void_p),
    ]


class Lent(c.Structure):
    """sono_frame"""

    _fields_ = [
        ("array", Array),
        ("sequence", c.c_uint64),
        ("timestamp_s", c.c_double),
        ("level", c.c_double),
    ]


class NamedArray(c.Structure):
    _fields_ = [
        ("name", c.c_char_p),
        ("dtype", c.c_char_p),
        ("unit", c.c_char_p),
        ("rank", c.c_size_t),
        ("shape", c.c_size_t * 3),
        ("data", c.c_void_p),
    ]


class Info(c.Structure):
    """sono_frame_info"""

    _fields_ = [
        ("n_fields", c.c_size_t),
        ("fields", c.POINTER(NamedArray)),
        ("n_columns", c.c_size_t),
        ("columns", c.POINTER(NamedArray)),
        ("n_rows", c.c_size_t),
        ("row_bytes", c.c_size_t),
        ("n_overflowed", c.c_uint64),
    ]


class Options(c.Structure):
    _fields_ = [
        ("device", c.c_char_p),
        ("output", c.c_char_p),
        ("folder", c.c_char_p),
        ("n_threads", c.c_size_t),
        ("max_frames", c.c_size_t),
        ("overwrite", c.c_bool),
    ]


def declare(library: c.CDLL) -> None:
    pipeline, text, array, lent = c.c_void_p, c.c_char_p, c.POINTER(Array), c.POINTER(Lent)
    opening = [c.POINTER(pipeline), text, c.POINTER(Options)]
    giving_json = [pipeline, c.POINTER(text)]
    fallible: dict[str, Sequence[object]] = {
        "array_copy": [array, array],
        "plugin_load": [text],
        "pipeline_open": opening,
        "pipeline_open_file": opening,
        "pipeline_add_imaging": [pipeline, text, array],
        "pipeline_prepare": [pipeline, array, array],
        "pipeline_process": [pipeline, array, array],
        "pipeline_set_fields": [pipeline, c.POINTER(NamedArray), c.c_size_t, array],
        "pipeline_push_batch": [pipeline, array, c.POINTER(c.c_size_t)],
        "pipeline_flush": [pipeline],
        "pipeline_pull": [pipeline, lent, c.c_double],
        "pipeline_peek": [pipeline, lent, text, c.c_double],
        "pipeline_set": [pipeline, text],
        "pipeline_get": [*giving_json, text],
        "pipeline_describe": [*giving_json, text],
        "pipeline_report": giving_json,
        "pipeline_view": [*giving_json, text, text],
        "pipeline_verify": [*giving_json, array],
        "pipeline_focus": [*giving_json, array, text],
        "measure": [c.POINTER(text), array, text, text],
        "measure_file": [c.POINTER(text), text, text],
        "pipeline_finish": [pipeline],
    }
    for name, arguments in fallible.items():
        getattr(library, f"sono_{name}").argtypes = [*arguments, c.POINTER(Failure)]
    library.sono_version.restype = text
    library.sono_pipeline_frame_info.argtypes = [pipeline, lent]
    library.sono_pipeline_frame_info.restype = c.POINTER(Info)
    library.sono_text_free.argtypes = [text]
    library.sono_text_free.restype = None
    library.sono_pipeline_warning.argtypes = [pipeline]
    library.sono_pipeline_warning.restype = text
    library.sono_pipeline_memory_share.argtypes = [pipeline]
    library.sono_pipeline_memory_share.restype = c.c_double
    library.sono_pipeline_forgo_peeks.argtypes = [pipeline]
    library.sono_pipeline_forgo_peeks.restype = None
    library.sono_pipeline_close.argtypes = [c.POINTER(pipeline)]
    library.sono_pipeline_close.restype = None


@functools.cache
def library() -> c.CDLL:
    """Its symbols stay local, so h5py and pyzmq keep their own HDF5 and ZeroMQ."""
    name = "sonopipe.dll" if os.name == "nt" else "libsonopipe.so.0"
    path = os.environ.get("SONOPIPE_LIBRARY") or Path(__file__).with_name(name)
    try:
        loaded = c.CDLL(os.fspath(path), mode=c.RTLD_LOCAL)
    except OSError as error:
        raise ImportError(
            f"cannot load sonopipe's library: {error}. Install sonopipe with pip on this machine, "
            "or set SONOPIPE_LIBRARY to the path of libsonopipe.so"
        ) from None
    declare(loaded)
    return loaded


def c_text(value: object, key: str, encoding: str = "utf-8") -> bytes:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{key}: need text, got {type(value).__name__}")
    encoded = os.fsdecode(value).encode(encoding, "surrogateescape")
    if b"\0" in encoded:
        raise _errors.InputError(f"{key}: holds a NUL character")
    return encoded


def c_path(value: object, key: str) -> bytes:
    return c_text(value, key, sys.getfilesystemencoding())


def version() -> str:
    """The library's version, such as "0.1.0"."""
    return str(library().sono_version().decode())


def load_plugin(path: PathLike) -> None:
    """Loads a stage type of your own, for the pipelines that are opened afterwards."""
    failure = Failure()
    failure.check(library().sono_plugin_load(c_path(path, "path"), failure))
