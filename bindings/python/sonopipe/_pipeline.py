"""A graph that stays open between calls."""

import contextlib
import ctypes as c
import json
import math
import operator
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, overload
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _config, _fields, _function, _packed
from ._errors import Error, InputError, stage_error, warn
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


def is_in_function(functions: list[_function.Function]) -> bool:
    return any(function.thread == threading.get_ident() for function in functions)


def close_collected(guard: Guard, functions: list[_function.Function]) -> None:
    """The collector may run on a stage's thread, which cannot wait for its own end."""
    if is_in_function(functions):
        threading.Thread(target=guard.close).start()
    else:
        guard.close()


class Pipeline:
    """A graph of stages that stays open between frames: see docs/reference/graphs.md.

    With a `push` source, give it your arrays:

    ```python
    stages = [
        {"name": "iq", "type": "demodulate"},
        {"name": "das", "type": "beamform", "grid": grid, "f_number": 0},
        {"name": "sum", "type": "accumulate"},
        {"name": "db", "type": "log_compress", "range_db": 50},
    ]
    config = {"stages": [{"name": "rf", "type": "push", "acquisition": acquisition}, *stages]}

    with sonopipe.Pipeline(config) as pipeline:
        print(pipeline.process(rf).min(), pipeline.peek("das").shape)
        # -50.0 (1, 201, 101)
        pipeline.set("db.range_db", 30)
        (frame,) = pipeline.push(rf)
        print(frame.data.min(), pipeline.verify(rf)["ok"])
        # -30.0 True
    ```

    With any other source, iterate over it:

    ```python
    np.save("scan.npy", [[rf], [2 * rf]])  # [frame, transmit, channel, sample]
    source = {"name": "rf", "type": "replay", "path": "scan.npy", "acquisition": acquisition}
    sink = {"type": "save", "input": "sum", "path": "images.h5"}

    with sonopipe.Pipeline({"stages": [source, *stages, sink]}) as pipeline:
        for frame in pipeline:
            print(frame.sequence, pipeline.peek("rf").max().round())
    # 0 1.0
    # 1 2.0
    print(sonopipe.read("images.h5").shape)
    # (2, 201, 101)
    ```

    Args:
        config: A dict, JSON text or a file's path. A dict may hold paths and NumPy values,
            including the one-element arrays, rows and columns that h5py and `loadmat` give. NaN
            becomes `null`, `apodization` may be a mask, and a grid's axis may be an array of four
            or more evenly spaced coordinates.
        device: "cpu", "cuda" or "cuda:N". The default is a GPU if there is one.
        output: The stage whose frames you get. The default is the last that is not a sink.
        folder: Where relative paths start. The default is the config file's, or the current one.
        n_threads: The default is one for each core.
        max_frames: The source stops after this many.
        overwrite: Lets sinks replace files.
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
        _function.attach()
        functions: list[_function.Function] = []
        if isinstance(config, Mapping):
            config, functions = _function.register(config)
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
        self._functions = functions
        self._repeat: _packed.Repeat | None = None
        self._is_sparse: bool | None = None

        def release() -> None:
            lib.sono_pipeline_close(pointer)
            functions.clear()

        self._guard = Guard("pipeline", release)
        weakref.finalize(self, close_collected, self._guard, functions)
        try:
            self._run(lambda: self._failure.check(opener(pointer, text, options, self._failure)))
        except BaseException:
            self._guard.close()
            raise

    def _take_turn(self, action: Callable[..., T], arguments: Any, messages: list[str]) -> T:
        try:
            return action(*arguments)
        finally:
            while self._pointer and (m := self._library.sono_pipeline_warning(self._pointer)):
                messages.append(m.decode(errors="replace"))

    def _run(self, action: Callable[..., T], *arguments: object) -> T:
        """Warnings are shown after the turn, because showing one runs the user's code."""
        messages: list[str] = []
        if self._functions:
            self._check_thread()
        try:
            result: T = self._guard.run(self._take_turn, action, arguments, messages)
            return result
        except Error as error:
            for function in self._functions:
                cause = function.exception
                if cause and f"function: {type(cause).__name__}: " in str(error):
                    raise stage_error(str(error), cause) from cause
                if function.cure and ": input: " in str(error):
                    raise type(error)(f"{error}. Here {function.cure}") from None
            raise
        finally:
            for message in messages:
                self._warn(message)

    def _warn(self, message: str) -> None:
        warn(message)

    def _check_thread(self) -> None:
        if self._functions and is_in_function(self._functions):
            raise Error("a stage's function cannot call its own pipeline, which waits for it")

    def _call(self, function: Any, *arguments: object) -> None:
        self._failure.check(function(self._pointer, *arguments, self._failure))

    def _ask(self, function: Any, *arguments: object) -> Any:
        text = c.c_char_p()
        self._call(function, text, *arguments)
        return json.loads((text.value or b"").decode(errors="surrogateescape"))

    def _json(self, function: Any, *arguments: object) -> Any:
        return self._run(lambda: self._ask(function, *arguments))

    def _view(self, frames: Any, key: str) -> Array:
        """The first array also settles which kind the functions of `python` stages take."""
        view = _arrays.input_view(frames, key)
        for function in () if self._is_pushed else self._functions:
            kind = getattr(_arrays.namespace_of(frames), "__name__", "").partition(".")[0]
            is_known = kind in ("torch", "cupy", "jax")
            function.pushed_kind = kind if is_known else "numpy"
            function.is_pushed_on_device = is_known and view.on_device
        return view

    def _take(self, function: Any, *arguments: object, like: Any = _arrays.HOST) -> Frame | None:
        lent = Lent()
        status = function(self._pointer, lent, *arguments, self._failure)
        if status == NOT_YET:
            return None
        if status == END:
            raise EOFError("the stream has ended")
        self._failure.check(status)
        info = self._library.sono_pipeline_frame_info(self._pointer, lent)
        return _fields.copy_frame(lent, info.contents, like)

    def _await(self, timeout_s: float | None, function: Any, *arguments: object) -> Frame:
        return wait_for(
            lambda moment_s: self._run(lambda: self._take(function, *arguments, moment_s)),
            timeout_s,
        )

    def add_imaging(self, frames: Any = None, /, **keys: Any) -> None:
        """Appends the stages that `beamform` and `replay` use to make an image of each frame.

        Call it before the first frame. A push source needs `frames`, for their dtype and shape. The
        keys are the beamform stage's.
        """
        view = None if frames is None else self._view(frames, "frames")
        text = _config.encode(_config.given(**keys))
        self._run(lambda: self._call(self._library.sono_pipeline_add_imaging, text, view))

    def _set_fields(self, source: Array, fields: Mapping[str, Any]) -> None:
        if given := _config.given(**fields):
            packed = _fields.pack(given)
            self._call(self._library.sono_pipeline_set_fields, packed, len(packed), source)

    def _pull_all(self, like: Any = _arrays.HOST) -> list[Frame]:
        frames = []
        with contextlib.suppress(EOFError):
            while frame := self._take(self._library.sono_pipeline_pull, math.inf, like=like):
                frames.append(frame)
        return frames

    def _push_all(
        self, source: Array, fields: Mapping[str, Any], like: Any = _arrays.HOST
    ) -> list[Frame]:
        """After a refusal it still takes what is on its way, so the next call starts clean."""
        self._set_fields(source, fields)
        frames, first, failure = [], c.c_size_t(), Failure()
        push = self._library.sono_pipeline_push_batch
        while (status := push(self._pointer, source, first, failure)) == OK:
            self._is_pushed = True
            frames += self._pull_all(like)
        if status != END:
            if first.value:
                with contextlib.suppress(Error):
                    self._pull_all()
            failure.check(status)
        return frames

    def _output(self) -> dict[str, Any]:
        """Below a function that has given nothing yet, it is not known, and this is empty."""
        with contextlib.suppress(*([InputError] if self._functions else [])):
            return dict(self._ask(self._library.sono_pipeline_describe, None))
        return {}

    def _gather(self, frames: list[Frame], about: Mapping[str, Any], like: Any) -> Any:
        """The frames' data along a first axis; tables differ in length, so they are a list."""
        if n_overflowed := sum(frame.n_overflowed for frame in frames):
            warn(f"{n_overflowed} rows did not fit their table, which holds {about['shape'][0]}")
        arrays = [frame.data for frame in frames]
        if "columns" in about:
            return arrays
        if arrays:
            return (_arrays.namespace_of(like) or np).stack(arrays)
        shape = (0, *about.get("shape", []))
        want = Array(None, _arrays.CODES[about.get("dtype", "float32")], 1, (0,))
        return _arrays.empty_like(like, want).reshape(shape)

    def _remember(self, frames: Any, source: Array, result: Any, target: Array) -> None:
        if self._is_sparse is None:
            rows = self._ask(self._library.sono_pipeline_report)["stages"]
            self._is_sparse = any(row.get("sparse") for row in rows)
        # Below an ensemble, the number of outputs differs from call to call.
        are_alike = type(frames) is type(result) and source.on_device == target.on_device
        are_packed = _packed.signature_of(frames) and _packed.signature_of(result)
        if not self._is_sparse and are_alike and are_packed and source.card == target.card:
            self._repeat = _packed.Repeat(frames, source, result, target)

    def _process_again(self, repeat: _packed.Repeat, frames: Any, out: Any) -> Any:
        result = repeat.aim(frames, out)
        target, source = repeat.references
        if status := self._library.sono_pipeline_process(
            self._pointer, target, source, self._failure
        ):
            self._failure.check(status)
        return result

    @overload
    def process(
        self,
        frames: Any,
        *,
        out: None = None,
        timestamp_s: ArrayLike | None = None,
        pose: ArrayLike | None = None,
        **fields: ArrayLike | None,
    ) -> Any: ...
    @overload
    def process(
        self,
        frames: Any,
        *,
        out: T,
        timestamp_s: ArrayLike | None = None,
        pose: ArrayLike | None = None,
        **fields: ArrayLike | None,
    ) -> T: ...
    def process(
        self,
        frames: Any,
        *,
        out: Any = None,
        timestamp_s: ArrayLike | None = None,
        pose: ArrayLike | None = None,
        **fields: ArrayLike | None,
    ) -> Any:
        """The output for [transmit, channel, sample], or for each of [frame, ...].

        A source with a `grid` takes images instead. The first call fixes the dtype, the shape of a
        frame and the batch size. The result is a new array of the input's kind and on its device,
        unless `out` is given. For an output of five axes, use `push`.

        - Below an `ensemble`, the first axis counts the ensembles that these frames complete. With
          `"n_frames": 32`, 20 frames give (0, z, x), and 12 more give (1, z, x).
        - A plugin that emits as it chooses is counted in the same way, but gives only NumPy arrays
          and takes no `out`.
        - A single frame for which a `python` stage returns None gives None.
        - A table is a structured array, as in `table["x_m"]`, and several are a list. A warning
          says if rows did not fit.

        `timestamp_s`, the probe's 4 x 4 `pose` and any other field have one value for all the
        frames, or one for each along the first axis. The first call declares the fields, and later
        calls must give exactly those. If a field's own first axis could be mistaken for the frames,
        declare it in the source's `fields`. An integer field refuses a value that it cannot hold
        exactly.
        """
        if timestamp_s is not None or pose is not None:
            fields = {"timestamp_s": timestamp_s, "pose": pose} | fields
        repeat = None if fields else self._repeat
        is_alike = repeat and repeat.takes(frames, out)
        if not is_alike:
            frames = _arrays.converted(frames)
        if repeat and (is_alike or repeat.takes(frames, out)):
            return self._run(self._process_again, repeat, frames, out)
        return self._process_afresh(frames, out, fields)

    def _process_afresh(self, frames: Any, out: Any, fields: Mapping[str, Any]) -> Any:
        source = self._view(frames, "frames")
        want, about = Array(), dict[str, Any]()
        like = frames if self._functions and _arrays.namespace_of(frames) else _arrays.HOST

        def work() -> tuple[Any, bool]:
            # The plan depends on there being a pose, and the number of ensembles on the timestamps.
            self._set_fields(source, fields)
            try:
                return work_with_fields()
            except BaseException:
                # With no frames this only drops the fields, which must not reach the next call.
                self._library.sono_pipeline_set_fields(self._pointer, None, 0, None, Failure())
                raise

        def work_with_fields() -> tuple[Any, bool]:
            self._call(self._library.sono_pipeline_prepare, want, source)
            self._is_pushed = True
            may_be_table = want.dtype == _arrays.CODES["float64"]  # as a table's memory is
            if want.shape[0] == UNKNOWN_COUNT or (may_be_table and "columns" in self._output()):
                if out is not None:
                    raise InputError("out: the size of this output is not known beforehand")
                pulled = self._push_all(source, fields, like)
                about.update(self._output())
                return pulled, True
            if out is None:
                result, target = _arrays.new_output(frames, want)
            else:
                result, target = out, _arrays.given_output_view(out, want)
            self._call(self._library.sono_pipeline_process, target, source)
            self._remember(frames, source, result, target)
            return result, False

        result, is_pulled = self._run(work)
        if not is_pulled:
            return result
        # With no axis to count frames, there is one output or none.
        if want.rank == (0 if want.shape[0] == UNKNOWN_COUNT else 1):
            if result and "columns" in about:
                return self._gather(result, about, like)[0]
            return result[0].data if result else None
        return self._gather(result, about, like)

    def push(
        self,
        frames: Any,
        *,
        timestamp_s: ArrayLike | None = None,
        pose: ArrayLike | None = None,
        **fields: ArrayLike | None,
    ) -> list[Frame]:
        """As `process`, but gives a list of `Frame`s on the host, with their stamps and fields."""
        source = self._view(frames, "frames")
        fields = {"timestamp_s": timestamp_s, "pose": pose} | fields
        return self._run(lambda: self._push_all(source, fields))

    def flush(self) -> Any:
        """Ends the stream, and gives what the stages have held back, as `process` gives outputs."""

        def work() -> tuple[list[Frame], dict[str, Any]]:
            about = self._output()
            self._call(self._library.sono_pipeline_flush)
            return self._pull_all(), about or self._output()

        return self._gather(*self._run(work), _arrays.HOST)

    def pull(self, timeout_s: float | None = None) -> Frame:
        """The next frame of a file, simulation or live source. After the last, EOFError.

        Files and sockets open at the first pull. A file waits for your loop, but is read one batch
        ahead, and `set` does not affect that batch; `"batch_frames": 1` makes it one frame. A slow
        loop over a live source holds up the graph: see docs/reference/graphs.md#queues.
        """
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
        """Any stage's output, fused or not, for the last frame; from a live source, the newest."""
        return self.peek_frame(stage, timeout_s).data

    def peek_frame(self, stage: str, timeout_s: float | None = None) -> Frame:
        """As `peek`, with the frame's stamp and fields."""
        return self._await(timeout_s, self._library.sono_pipeline_peek, c_text(stage, "stage"))

    @overload
    def set(self, key: Mapping[str, Any], /) -> None: ...
    @overload
    def set(self, key: str, value: Any, /) -> None: ...
    def set(self, key: str | Mapping[str, Any], /, *value: Any) -> None:
        """Changes a key, as in set("das.f_number", 1.5). A dict applies whole or not at all.

        Until frames flow any key can be set; later, only the live ones.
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
        """Counts and times so far: see docs/reference/graphs.md#reports."""
        return dict(self._json(self._library.sono_pipeline_report))

    def view(self, *, listen: str | None = None, token: str | None = None) -> str:
        """Serves the live viewer until the pipeline is closed, and gives its address for a browser.

        `listen` and `token` are as the command's --listen and --token. By default it is on this
        machine alone, behind a random token.
        """
        texts = optional_text(listen, "listen"), optional_text(token, "token")
        address = str(self._json(self._library.sono_pipeline_view, *texts))
        return address if token is None else address.replace("YOUR_TOKEN", quote(token, safe=""))

    def verify(self, frame: Any = None) -> dict[str, Any]:
        """`sonopipe.verify` for this graph, which is left as it is. A push source needs `frame`."""
        view = None if frame is None else self._view(frame, "frame")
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
        map: bool | str | os.PathLike[str] = False,
        overwrite: bool = False,
    ) -> dict[str, Any]:
        """`sonopipe.focus` for this graph, which is left as it is. A push source needs `frames`."""
        view = None if frames is None else self._view(frames, "frames")
        options = _config.given(
            key=key, range=range, frame=frame, fixed_waves=fixed_waves, print_config=print_config
        )
        if map:
            options |= {"map" if map is True else "map_path": map, "overwrite": overwrite}
        result = dict(self._json(self._library.sono_pipeline_focus, view, _config.encode(options)))
        if map:
            result["sound_speed_map"]["values"] = np.array(result["sound_speed_map"]["values"])
            result |= {key: np.array(result[key]) for key in ("uncertainty_m_per_s", "determined")}
        return result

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
        """Finishes it and frees its memory, as `with` does. A second call does nothing.

        Garbage collection closes it too, but raises no error.
        """
        self._check_thread()
        self._repeat = None
        self._guard.close(self.finish)

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        # The run's error must not hide the exception that is under way, which it often is.
        with contextlib.suppress(*([Error] if kind else [])):
            self.close()
