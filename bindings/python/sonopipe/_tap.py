"""The frames that a running graph's tap sends."""

import json
import math
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import CODES
from ._errors import InputError
from ._fields import dtype_of
from ._frame import Frame
from ._guard import Guard, wait_for
from ._library import c_text

if TYPE_CHECKING:
    import zmq


@dataclass(frozen=True, eq=False)
class Message(Frame):
    """A `Frame` from a tap."""

    stage: str
    """The name of the stage that made it."""
    header: dict[str, Any]
    """All that the tap says of the frame, with its `axes` and its `grid` or `acquisition`."""


def read_field(spec: dict[str, Any], header: dict[str, Any]) -> Any:
    """The numbers come flat, and null stands for NaN."""
    values = header["field_values"][spec["name"]]
    return np.array(values, spec["dtype"]).reshape(spec.get("shape", []))[()]


def parse(parts: "list[zmq.Frame]") -> Message:
    if len(parts) != 3:
        raise ValueError(f"need 3 parts, got {len(parts)}")
    name, text, samples = parts
    header = json.loads(text.bytes)
    if header["version"] != 1:
        raise ValueError(f"need version 1, got {header['version']}")
    is_table = header["dtype"] == "table"
    if not is_table and header["dtype"] not in CODES:
        raise ValueError(f"need one of {', '.join(CODES)}, got {header['dtype']}")
    shape = header["n_rows" if is_table else "shape"]
    data = np.frombuffer(samples.buffer, dtype_of(header)).reshape(shape)
    return Message(
        np.require(data, requirements=["ALIGNED", "WRITEABLE"]),
        header["sequence"],
        header["timestamp_s"],
        header.get("level"),
        name.bytes.decode(),
        header,
        fields={spec["name"]: read_field(spec, header) for spec in header.get("fields", [])},
        n_overflowed=header.get("n_overflowed", 0),
    )


class Subscription:
    """The iterator of `Message`s that `subscribe` gives."""

    def __init__(self, endpoint: str, timeout_s: float | None = None) -> None:
        import zmq  # Only taps need it, so `import sonopipe` works without.

        self._endpoint = c_text(endpoint, "endpoint").decode()
        self._timeout_s = timeout_s
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
        self._socket = socket
        self._guard = Guard("subscription", lambda: socket.close(linger=0))
        weakref.finalize(self, self._guard.close)
        socket.rcvhwm = 4  # or up to 1000 stale frames wait here
        socket.ipv6 = "[" in self._endpoint
        socket.subscribe(b"")
        try:
            socket.connect(self._endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise InputError(
                f'endpoint: need tcp://HOST:PORT or ipc://PATH, got "{endpoint}": {error}'
            ) from None

    def _attempt(self, moment_s: float) -> "list[zmq.Frame] | None":
        is_ready = self._socket.poll(math.ceil(1000 * moment_s))
        return self._socket.recv_multipart(copy=False) if is_ready else None

    def __next__(self) -> Message:
        parts = wait_for(
            lambda moment_s: self._guard.run(lambda: self._attempt(moment_s)), self._timeout_s
        )
        try:
            return parse(parts)
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            cause = f"its header lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(f'"{self._endpoint}": not a message of a tap: {cause}') from None

    def __iter__(self) -> Iterator[Message]:
        return self

    def close(self) -> None:
        """Disconnects, as `with` does."""
        self._guard.close()

    def __enter__(self) -> "Subscription":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def subscribe(endpoint: str, *, timeout_s: float | None = None) -> Subscription:
    """Connects to a tap, which may start later, and iterates over its messages.

    Beside `sonopipe run configs/live.json` and its producer:

    ```python
    with sonopipe.subscribe("tcp://127.0.0.1:5555", timeout_s=30) as tap:
        message = next(tap)  # or: for message in tap
        print(message.stage, message.data.dtype, message.header["axes"])
        # db float32 ['z', 'x']
    ```

    A tap does not say when its run ends, so the loop waits for the next run. With `timeout_s`, a
    silence of that length raises `TimedOutError`.
    """
    return Subscription(endpoint, timeout_s)
