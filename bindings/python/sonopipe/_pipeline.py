"""A graph that stays open between calls."""

import contextlib
import ctypes as c
import json
import math
import operator
import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _config, _fields
from ._errors import Error, InputError, warn
from ._frame import Frame
from ._guard import Guard, wait_for
from ._library import (
    END,
    NOT_YET,
    OK,
    UNKNOWN_COUNT,
    Array,
    Failure,
    Lent,
    Options,
    PathLike,
    c_path,
    c_text,
    library,
)

T = TypeVar("T")


def optional_text(value: object, key: str) -> bytes | None:
    return None if value is None else c_text(value, key)


def optional_count(value: int | None, key: str) -> int:
    if value is not None and not 1 <= operator.index(value) < 2**63:
        raise InputError(f"{key}: need a count from 1 up, or None, got {value}")
    return int(value or 0)


class Pipeline:
    """A graph with one source: `push` for `process`, or any other to iterate over.

    `config` is a dict, JSON text or a file's path. `output` names the stage whose frames are
    given; by default the last that is not a sink. Paths in the config start at `folder`; by
    default the config file's, or the current one. Threads may share a pipeline, and take turns.
    """

    def __init__(
        self,
        config: Mapping[str, Any] | PathLike,
        *,
        device: str | None = None,
        output: str | None = None,
        folder: PathLike | None = None,
        n_threads: int | None = None,
        max_frames: int | None = None,
        overwrite: bool = False,
    ) -> None:
        options = Options(
            optional_text(device, "device"),
            optional_text(output, "output"),
            None if folder is None else c_path(folder, "folder"),
            optional_count(n_threads, "n_threads"),
            optional_count(max_frames, "max_frames"),
            overwrite,
        )
        self._library = lib = library()
        if isinstance(config, Mapping):
            opener, text = lib.sono_pipeline_open, _config.encode(config)
        elif isinstance(config, str) and _config.is_json(config):
            opener, text = lib.sono_pipeline_open, c_text(config, "config")
        elif isinstance(config, str | os.PathLike):
            opener, text = lib.sono_pipeline_open_file, c_path(config, "config")
        else:
            raise TypeError(f"config: need a dict, JSON text or path, got {type(config).__name__}")
        self._pointer = pointer = c.c_void_p()
        self._failure = Failure()
        self._is_pushed = self._has_finished = False
        self._guard = Guard("pipeline", lambda: lib.sono_pipeline_close(pointer))
        weakref.finalize(self, self._guard.close)
        try:
            self._run(lambda: self._failure.check(opener(pointer, text, options, self._failure)))
        except BaseException:
            self._guard.close()
            raise

    def _run(self, action: Callable[[], T]) -> T:
        """Warnings are shown after the turn, because showing one runs the user's code."""
        messages = []

        def turn() -> T:
            try:
                return action()
            finally:
                while self._pointer and (m := self._library.sono_pipeline_warning(self._pointer)):
                    messages.append(m.decode(errors="replace"))

        try:
            return self._guard.run(turn)
        finally:
            for message in messages:
                warn(message)

    def _call(self, function: Any, *arguments: object) -> None:
        self._failure.check(function(self._pointer, *arguments, self._failure))

    def _json(self, function: Any, *arguments: object) -> Any:
        def ask() -> bytes:
            text = c.c_char_p()
            self._call(function, text, *arguments)
            return text.value or b""

        return json.loads(self._run(ask).decode(errors="surrogateescape"))

    def _take(self, function: Any, *arguments: object) -> Frame | None:
        lent = Lent()
        status = function(self._pointer, lent, *arguments, self._failure)
        if status == NOT_YET:
            return None
        if status == END:
            raise EOFError("the stream has ended")
        self._failure.check(status)
        info = self._library.sono_pipeline_frame_info(self._pointer, lent)
        return _fields.copy_frame(lent, info.contents)

    def _await(self, timeout_s: float | None, function: Any, *arguments: object) -> Frame:
        return wait_for(
            lambda moment_s: self._run(lambda: self._take(function, *arguments, moment_s)),
            timeout_s,
        )

    def add_imaging(self, frames: Any = None, /, **keys: Any) -> None:
        """Appends the stages that `beamform` and `replay` use to make an image of each frame.

        A push source needs `frames`, for their dtype and shape. The keys are the beamform stage's.
        """
        view = None if frames is None else _arrays.input_view(frames, "frames")
        text = _config.encode(_config.given(**keys))
        self._run(lambda: self._call(self._library.sono_pipeline_add_imaging, text, view))

    def _set_fields(self, source: Array, fields: Mapping[str, Any]) -> None:
        if given := _config.given(**fields):
            packed = _fields.pack(given)
            self._call(self._library.sono_pipeline_set_fields, packed, len(packed), source)

    def _pull_all(self) -> list[Frame]:
        frames = []
        with contextlib.suppress(EOFError):
            while frame := self._take(self._library.sono_pipeline_pull, math.inf):
                frames.append(frame)
        return frames

    def _push_all(self, source: Array, fields: Mapping[str, Any]) -> list[Frame]:
        """After a refusal it still takes what is on its way, so the next call starts clean."""
        self._set_fields(source, fields)
        frames, first, failure = [], c.c_size_t(), Failure()
        push = self._library.sono_pipeline_push_batch
        while (status := push(self._pointer, source, first, failure)) == OK:
            self._is_pushed = True
            frames += self._pull_all()
        if status != END:
            if first.value:
                with contextlib.suppress(Error):
                    self._pull_all()
            failure.check(status)
        return frames

    def _output(self) -> dict[str, Any]:
        text = c.c_char_p()
        self._call(self._library.sono_pipeline_describe, text, None)
        return dict(json.loads((text.value or b"").decode(errors="surrogateescape")))

    def _gather(self, frames: list[Frame], about: Mapping[str, Any]) -> Any:
        """The frames' data along a first axis; tables differ in length, so they are a list."""
        if n_overflowed := sum(frame.n_overflowed for frame in frames):
            warn(f"{n_overflowed} rows did not fit their table, which holds {about['shape'][0]}")
        arrays = [frame.data for frame in frames]
        if "columns" in about:
            return arrays
        return np.stack(arrays) if arrays else np.empty((0, *about["shape"]), about["dtype"])

    @overload
    def process(self, frames: Any, *, out: None = None, **fields: Any) -> Any: ...
    @overload
    def process(self, frames: Any, *, out: T, **fields: Any) -> T: ...
    def process(self, frames: Any, *, out: Any = None, **fields: Any) -> Any:
        """The output for [transmit, channel, sample], or for each of [frame, ...].

        It is a new array of the input's kind and on its device, unless `out` is given. Below an
        `ensemble`, or a stage that emits as it chooses, its first axis counts the outputs that
        these frames complete, perhaps none. A table is a structured array, and several are a list.

        The other keywords are `timestamp_s` and fields such as `pose`: each has one value for all
        the frames, or one for each.
        """
        source = _arrays.input_view(frames, "frames")
        want, about = Array(), dict[str, Any]()

        def work() -> Any:
            self._call(self._library.sono_pipeline_prepare, want, source)
            self._is_pushed = True
            is_irregular = want.shape[0] == UNKNOWN_COUNT
            if is_irregular or want.dtype == _arrays.CODES["float64"]:  # as a table's memory is
                about.update(self._output())
            if is_irregular or "columns" in about:
                if out is not None:
                    raise InputError("out: the size of this output is not known beforehand")
                return self._push_all(source, fields)
            about.clear()
            if out is None:
                result, target = _arrays.new_output(frames, want)
            else:
                result, target = out, _arrays.given_output_view(out, want)
            self._set_fields(source, fields)
            self._call(self._library.sono_pipeline_process, target, source)
            return result

        result = self._run(work)
        if not about:
            return result
        gathered = self._gather(result, about)
        return gathered[0] if "columns" in about and want.rank == 1 else gathered

    def push(self, frames: Any, **fields: Any) -> list[Frame]:
        """As `process`, but each output is a `Frame` on the host, with its stamp and fields."""
        source = _arrays.input_view(frames, "frames")
        return self._run(lambda: self._push_all(source, fields))

    def flush(self) -> Any:
        """Ends the stream, and gives what the stages have held back, as `process` gives outputs."""

        def work() -> tuple[list[Frame], dict[str, Any]]:
            about = self._output()
            self._call(self._library.sono_pipeline_flush)
            return self._pull_all(), about

        return self._gather(*self._run(work))

    def pull(self, timeout_s: float | None = None) -> Frame:
        """The next frame of a file, simulation or live source. After the last, EOFError."""
        if self._is_pushed:
            raise InputError("the source is push, so frames come from process")
        try:
            return self._await(timeout_s, self._library.sono_pipeline_pull)
        except EOFError:
            self.finish()
            raise

    def __iter__(self) -> Iterator[Frame]:
        """Every frame that is still to come. At their end the files are closed."""
        with contextlib.suppress(EOFError):
            while True:
                yield self.pull()

    def peek(self, stage: str, timeout_s: float | None = None) -> NDArray[Any]:
        """Any stage's output for the last frame given; from a live source, for the newest."""
        return self.peek_frame(stage, timeout_s).data

    def peek_frame(self, stage: str, timeout_s: float | None = None) -> Frame:
        """As `peek`, with the frame's stamp and fields."""
        return self._await(timeout_s, self._library.sono_pipeline_peek, c_text(stage, "stage"))

    @overload
    def set(self, key: Mapping[str, Any], /) -> None: ...
    @overload
    def set(self, key: str, value: Any, /) -> None: ...
    def set(self, key: str | Mapping[str, Any], /, *value: Any) -> None:
        """set("das.f_number", 1.5), or a dict of such: all of it or none.

        Until frames flow any key can be set; later, the live ones.
        """
        if isinstance(key, str) and len(value) == 1:
            key = {key: value[0]}
        elif not isinstance(key, Mapping) or value:
            raise TypeError("set: need a key and its value, or one dict of them")
        changes = _config.encode(key)
        self._run(lambda: self._call(self._library.sono_pipeline_set, changes))

    def get(self, key: str) -> Any:
        """The value in force of a key such as "das.f_number"."""
        return self._json(self._library.sono_pipeline_get, c_text(key, "key"))

    def describe(self, stage: str | None = None) -> dict[str, Any]:
        """The dtype, shape, axes, and grid or acquisition, of a stage's frames or the output's."""
        return dict(self._json(self._library.sono_pipeline_describe, optional_text(stage, "stage")))

    def report(self) -> dict[str, Any]:
        """Counts and times so far, as --report writes them."""
        return dict(self._json(self._library.sono_pipeline_report))

    def verify(self, frame: Any = None) -> dict[str, Any]:
        """Every edge against the float64 reference; see its "ok". A push source needs `frame`."""
        view = None if frame is None else _arrays.input_view(frame, "frame")
        return dict(self._json(self._library.sono_pipeline_verify, view))

    def focus(
        self,
        frames: Any = None,
        *,
        key: str | None = None,
        range: Sequence[float] | None = None,
        frame: int = 0,
        fixed_waves: bool = False,
        print_config: bool = False,
    ) -> dict[str, Any]:
        """`sonopipe.focus` for this graph, which is left as it is. A push source needs `frames`."""
        view = None if frames is None else _arrays.input_view(frames, "frames")
        options = _config.given(
            key=key, range=range, frame=frame, fixed_waves=fixed_waves, print_config=print_config
        )
        return dict(self._json(self._library.sono_pipeline_focus, view, _config.encode(options)))

    def _finish(self) -> None:
        if not self._has_finished:
            self._has_finished = True
            self._call(self._library.sono_pipeline_finish)

    def finish(self) -> None:
        """Stops the source, closes the files and raises the run's first error, if it had one.

        A loop over the pipeline in another thread ends, and the report is final.
        """
        self._run(self._finish)

    def close(self) -> None:
        """Finishes it and frees its memory. A second call does nothing."""
        self._guard.close(self.finish)

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        # The run's error must not hide the exception that is under way, which it often is.
        with contextlib.suppress(*([Error] if kind else [])):
            self.close()
