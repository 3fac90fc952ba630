"""A pretend scanner for configs/live.json: a point that starts at x = -2 mm, z = 20 mm and moves
0.1 mm along x in each frame."""

import argparse
import json
import time

import numpy as np
import zmq
from numpy.typing import NDArray

STEER_RAD = (-0.1, 0.0, 0.1)
ELEMENTS_M = (np.arange(64) - 31.5) * 0.3e-3
TIMES_S = np.arange(1024) / 20e6
FRAME_RATE_HZ = 20


def echoes(steer_rad: float, x_m: float, z_m: float) -> NDArray[np.int16]:
    """One transmit: [channel, sample]."""
    path_m = x_m * np.sin(steer_rad) + z_m * np.cos(steer_rad) + np.hypot(x_m - ELEMENTS_M, z_m)
    t_s = TIMES_S - path_m[:, None] / 1540
    pulse = 1000 * np.exp(-0.5 * (t_s / 0.2e-6) ** 2) * np.cos(2 * np.pi * 5e6 * t_s)
    return np.asarray(np.rint(pulse), dtype="<i2")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("endpoint", help="acquire's, such as tcp://127.0.0.1:5556")
    parser.add_argument("--frames", type=int, default=200)
    args = parser.parse_args()

    with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
        socket.immediate = 1  # send waits for the pipeline
        socket.sndhwm = 16
        socket.linger = 0
        with socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as hang_ups:
            socket.connect(args.endpoint)
            for sequence in range(args.frames):
                stamp = {"sequence": sequence, "timestamp_s": sequence / FRAME_RATE_HZ}
                for transmit, steer_rad in enumerate(STEER_RAD):
                    header = json.dumps({**stamp, "transmit": transmit}).encode()
                    samples = echoes(steer_rad, -2e-3 + 0.1e-3 * (sequence % 40), 20e-3)
                    socket.send_multipart([header, samples.data])
                time.sleep(1 / FRAME_RATE_HZ)
            socket.send_json({"end": True})
            hang_ups.recv_multipart()  # the pipeline has had everything
            socket.disable_monitor()


if __name__ == "__main__":
    main()
