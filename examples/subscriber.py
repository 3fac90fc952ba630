"""Prints the strongest value of each frame from a tap, and where it is."""

import argparse
import itertools
import json
from typing import Any

import numpy as np
import zmq


def place(header: dict[str, Any], axis: str, index: int) -> str:
    if f"{axis}_m" not in header.get("grid", {}):
        return f"{axis} {index}"
    first_m, last_m, count = header["grid"][f"{axis}_m"]
    return f"{axis} {1e3 * np.linspace(first_m, last_m, count)[index]:.2f} mm"


def describe(name: bytes, text: bytes, data: bytes) -> str:
    header = json.loads(text)
    frame = np.frombuffer(data, np.dtype(header["dtype"]).newbyteorder("<"))
    strength = frame if header["quantity"] == "decibels" else np.abs(frame * 1.0)
    indices = np.unravel_index(strength.argmax(), header["shape"])
    places = [place(header, axis, int(i)) for axis, i in zip(header["axes"], indices, strict=True)]
    return f"{name.decode()} {header['sequence']}: {strength.max():.4g} at {', '.join(places)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("endpoint", help="the tap's, such as tcp://127.0.0.1:5555")
    parser.add_argument("--frames", type=int, help="stop after this many")
    args = parser.parse_args()

    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.rcvhwm = 4  # or up to 1000 stale frames wait here
        socket.subscribe(b"")
        socket.connect(args.endpoint)
        for _ in itertools.islice(itertools.count(), args.frames):
            print(describe(*socket.recv_multipart()), flush=True)


if __name__ == "__main__":
    main()
