"""The `python` stage: the library calls a function of ours, on the stage's own thread."""

import contextlib
import ctypes as c
import functools
import inspect
import json
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from . import _arrays, _results
from ._errors import Error, InputError
from ._fields import dtype_of
from ._library import OK, Array, Failure, library

INPUT_ERROR = 1


class Memory(c.Structure):
    """sono_python_memory"""

    _fields_ = [
        ("data", c.c_void_p),
        ("space", c.c_int),
        ("card", c.c_int),
        ("destroy", c.CFUNCTYPE(None, c.c_void_p)),
    ]


class Call(c.Structure):
    """sono_python_call"""

    _fields_ = [
        ("input", Array),
        ("description", c.c_char_p),
        ("generation", c.c_uint64),
        ("sequence", c.c_uint64),
        ("timestamp_s", c.c_double),
        ("n_rows", c.c_size_t),
        ("is_deferred", c.c_bool),
        ("settle", c.CFUNCTYPE(c.c_int, c.c_void_p, c.POINTER(Failure))),
        (
            "emit",
            c.CFUNCTYPE(
                c.c_int,
                *(c.c_void_p, c.POINTER(Array), c.c_void_p, c.c_size_t, c.c_size_t),
                c.POINTER(Failure),
            ),
        ),
        ("field", c.CFUNCTYPE(c.c_void_p, c.c_void_p, c.c_char_p)),
        ("keep", c.CFUNCTYPE(None, c.c_void_p, c.POINTER(Memory))),
    ]


class KeptBuffer:
    """Frees a buffer once its pipeline is closed and the last view of it has gone."""

    by_address = weakref.WeakValueDictionary[int, "KeptBuffer"]()  # two stages may keep one
    lock = threading.Lock()

    def __init__(self, memory: Memory) -> None:
        def destroy(pid: int = os.getpid()) -> None:
            if pid == os.getpid():
                memory.destroy(c.addressof(memory))

        weakref.finalize(self, destroy).atexit = False

    @classmethod
    def take(cls, call: Call) -> "KeptBuffer":
        memory = Memory()
        call.keep(c.addressof(call), memory)
        with cls.lock:
            kept = cls.by_address.get(memory.data) or cls(memory)
            cls.by_address[memory.data] = kept
            return kept


class Loan:
    """The owner of an array that views a frame. It lives as long as any view of that array does."""

    buffer: KeptBuffer

    def __init__(self, frame: Array, shape: tuple[int, ...], dtype: Any, read_only: bool) -> None:
        interface = {
            "version": 3,
            "data": (frame.data, read_only),
            "shape": shape,
            "typestr": np.dtype(dtype).str,
        }
        setattr(self, f"__{'cuda_' if frame.on_device else ''}array_interface__", interface)


def module_device(function: object) -> Any:
    """Where a PyTorch module keeps its weights; None for one with none, or any other callable."""
    weight = next(function.parameters(), None) if is_module(function) else None  # type: ignore[attr-defined]
    return None if weight is None else weight.device


def is_module(function: object) -> bool:
    return "torch" in sys.modules and isinstance(function, sys.modules["torch"].nn.Module)


def further_parameters(function: Callable[..., Any]) -> list[str]:
    """Those after the frame that have no default."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[1:]
    except (TypeError, ValueError):  # some built-in functions have no signature
        return []
    by_name = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    return [p.name for p in parameters if p.default is p.empty and p.kind in by_name]


class Function:
    """One stage's callable, with what has been learnt of its results."""

    by_token = weakref.WeakValueDictionary[str, "Function"]()

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        name = getattr(function, "__name__", type(function).__name__)
        self.token = f"{name}#{os.urandom(4).hex()}"
        self.parameters = further_parameters(function)
        self.pushed_kind, self.is_pushed_on_device = "numpy", False
        self.kind = "numpy"
        self.first: _results.Summary | None = None
        self.output: dict[str, Any] = {}
        self.answers: dict[int, bytes] = {}  # by thread; the library reads one after we return
        self.input: tuple[int, dict[str, Any]] | None = None
        self.buffers: list[KeptBuffer] = []
        self.keeps_frames = False
        self.thread: int | None = None
        self.exception: BaseException | None = None
        self.cure = ""  # for a stage below that refused its frames
        self.by_token[self.token] = self

    def choose_arrays(self, asked: str, has_gpu: bool) -> bool:
        """Sets the kind of array that the function takes, and says whether that is on the GPU."""
        if asked == "auto" and not is_module(self.function):
            self.kind = self.pushed_kind
            return has_gpu and self.is_pushed_on_device
        self.kind = "torch" if asked == "auto" else asked
        if self.kind == "cupy" and not has_gpu:
            raise InputError('arrays: "cupy" needs a graph on a GPU')
        try:
            __import__(self.kind)
        except ImportError as error:
            raise InputError(f'arrays: "{self.kind}" cannot be imported: {error}') from None
        if self.kind == "jax":
            return has_gpu and sys.modules["jax"].default_backend() == "gpu"
        if self.kind == "torch":
            device = module_device(self.function)
            wants_gpu = (
                device.type == "cuda" if device else sys.modules["torch"].cuda.is_available()
            )
            return has_gpu and bool(wants_gpu)
        return self.kind == "cupy"

    def describe(self, request: dict[str, Any]) -> tuple[bytes | None, bool]:
        about, stated = request["input"], request["output"]
        on_device = self.choose_arrays(request["arrays"], request["device"] != "cpu")
        if "columns" in about:
            self.kind, on_device = "numpy", False
        if request["can_defer"] and self.first is None and not _results.is_complete(stated):
            return None, on_device
        changes = _results.describe(self.first, about, stated, request["max_rows"])
        self.output = {key: value for key, value in (about | changes).items() if value is not None}
        answer = self.answers[threading.get_ident()] = json.dumps(changes).encode()
        return answer, on_device

    def view(self, call: Call, about: Mapping[str, Any]) -> tuple[Any, "weakref.ref[Loan]"]:
        frame = call.input
        if "columns" in about:
            loan = Loan(frame, (call.n_rows * about["row_bytes"],), np.uint8, True)
            return np.asarray(loan).view(dtype_of(about)), weakref.ref(loan)
        # Only NumPy has read-only arrays.
        loan = Loan(frame, *_arrays.layout_of(frame), self.kind == "numpy")
        array: Any = loan if frame.on_device else np.asarray(loan)
        if self.kind == "torch":
            device = f"cuda:{frame.card}" if frame.on_device else "cpu"
            array = sys.modules["torch"].as_tensor(array, device=device)
            array = array.to(module_device(self.function) or device)
        elif self.kind == "cupy":
            array = sys.modules["cupy"].asarray(array)
        elif self.kind == "jax":
            array = sys.modules["jax"].numpy.array(array).block_until_ready()
        return array, weakref.ref(loan)

    def argument(self, name: str, call: Call, about: dict[str, Any]) -> Any:
        if name in ("sequence", "timestamp_s"):
            return getattr(call, name)
        if name == "description":
            return about
        specs = {field["name"]: field for field in about.get("fields", [])}
        if not (address := call.field(c.addressof(call), name.encode())):
            known = ", ".join(["sequence", "timestamp_s", "description", *specs])
            raise InputError(f'function: after the frame it may take {known}, but not "{name}"')
        value = np.empty(specs[name].get("shape", []), specs[name]["dtype"])
        c.memmove(value.ctypes.data, address, value.nbytes)
        return value[()]

    @contextlib.contextmanager
    def in_library(self, frame: Array) -> Iterator[None]:
        """The frame's buffer is reused after the call, so all work on it has to end here."""
        module = sys.modules[self.kind]
        with contextlib.ExitStack() as stack:
            if self.kind == "torch":
                stack.enter_context(module.no_grad())
            if frame.on_device and self.kind == "torch":
                stack.callback(lambda: module.cuda.current_stream(frame.card).synchronize())
            if frame.on_device and self.kind == "cupy":
                stack.callback(lambda: module.cuda.get_current_stream(frame.card).synchronize())
            yield

    def apply(self, call: Call, array: Any, about: dict[str, Any]) -> Any:
        if self.keeps_frames or not call.keep:
            array = array.clone() if self.kind == "torch" else array.copy()
        if self.kind == "numpy":
            array.flags.writeable = False
        version = getattr(array, "_version", None)
        keywords = {name: self.argument(name, call, about) for name in self.parameters}
        try:
            result = self.function(array, **keywords)
        except BaseException as error:
            self.exception = error
            raise
        if getattr(array, "_version", None) != version:
            raise InputError("function: it changed its input, which other stages share; clone it")
        return result

    def settle(self, call: Call, about: Mapping[str, Any]) -> None:
        failure = Failure()
        status = call.settle(c.addressof(call), failure)
        lost = [key for key in ("grid", "acquisition") if key in about and key not in self.output]
        if status != OK and lost and "columns" not in self.output:
            self.cure = (
                f'the function changed the shape, so state the {lost[0]} in its key "output"'
            )
        failure.check(status)

    def emit(self, call: Call, result: Any, about: Mapping[str, Any]) -> None:
        address, failure = c.addressof(call), Failure()
        result = _results.normalised(result)
        if call.is_deferred:
            self.first = _results.Summary.of(result)
            self.settle(call, about)
        result = _results.conformed(result, self.output, self.first is not None)
        if "columns" in self.output:
            rows = result.ctypes.data, len(result), result.itemsize
            failure.check(call.emit(address, None, *rows, failure))
        else:
            view = _arrays.packed_view(result.reshape(-1), "function")
            failure.check(call.emit(address, view, None, 0, 0, failure))

    def run(self, call: Call) -> None:
        self.thread = threading.get_ident()
        if self.input is None or self.input[0] != call.generation:
            self.input = call.generation, json.loads(call.description)
        about = self.input[1]
        array, loan = self.view(call, about)
        try:
            with self.in_library(call.input):
                if (result := self.apply(call, array, about)) is not None:
                    self.emit(call, result, about)
        finally:
            array = result = None
            # A view that outlives the call gets the buffer for good, and later frames are copies.
            if (owner := loan()) is not None and call.keep and not self.keeps_frames:
                self.keeps_frames = True
                owner.buffer = KeptBuffer.take(call)
                self.buffers.append(owner.buffer)
            self.thread = None


def report(error: BaseException, failure: Failure, is_ours: bool) -> int:
    text = str(error) if is_ours else f"function: {type(error).__name__}: {error}"
    failure.status = INPUT_ERROR
    failure.message = text.replace("\0", " ").encode(errors="replace")[:900]
    return INPUT_ERROR


def find(token: bytes) -> Function:
    if function := Function.by_token.get(token.decode(errors="replace")):
        return function
    raise InputError("function: need a Python callable, in a config that is a dict; got text")


DESCRIBE = c.CFUNCTYPE(
    c.c_int, c.c_char_p, c.c_char_p, c.POINTER(c.c_char_p), c.POINTER(c.c_bool), c.POINTER(Failure)
)
CALL = c.CFUNCTYPE(c.c_int, c.c_char_p, c.POINTER(Call), c.POINTER(Failure))


class Host(c.Structure):
    """sono_python_host"""

    _fields_ = [("describe", DESCRIBE), ("call", CALL)]


def on_describe(token: bytes, request: bytes, changes: Any, on_device: Any, failure: Any) -> int:
    try:
        changes[0], on_device[0] = find(token).describe(json.loads(request))
    except BaseException as error:
        return report(error, failure.contents, isinstance(error, Error))
    return OK


def on_call(token: bytes, call: Any, failure: Any) -> int:
    function = None
    try:
        function = find(token)
        function.run(call.contents)
    except BaseException as error:
        is_theirs = function is not None and function.exception is error
        if function is not None and not isinstance(error, Error):
            function.exception = error
        status = report(error, failure.contents, isinstance(error, Error) and not is_theirs)
        if is_theirs:
            message = failure.contents.message
            failure.contents.message = b"frame %d: %s" % (call.contents.sequence, message)
        return status
    return OK


@functools.cache
def attach() -> Host:
    host = Host(DESCRIBE(on_describe), CALL(on_call))
    library().sono_python_attach(c.byref(host))
    return host


def register(config: Mapping[str, Any]) -> tuple[Mapping[str, Any], list[Function]]:
    """The config with a token in place of each callable, and the functions that must outlive it."""
    stages, functions = config.get("stages"), []
    if not isinstance(stages, list | tuple):
        return config, []

    def with_token(stage: Any) -> Any:
        if not isinstance(stage, Mapping) or not callable(stage.get("function")):
            return stage
        functions.append(Function(stage["function"]))
        return {**stage, "function": functions[-1].token}

    return {**config, "stages": [with_token(stage) for stage in stages]}, functions
