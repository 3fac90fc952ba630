"""Times 512 x 512 frames on their way to the page, and what watching costs a pipeline.

.venv/bin/python tools/viewer/bench.py [--sonopipe build/sonopipe] [--device D] [--rounds N]
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import zmq
from clients import Socket, open_browser

SCREEN_HZ = 60
SETTLE_S = 1
BROWSER_START_S = 5  # for which a new Chromium is busy with itself

Watch = Callable[[float], float]  # for so many seconds; gives the frames that came each second
Watcher = Callable[[str], contextlib.AbstractContextManager[Watch]]  # of an address


def stages(n_elements: int, rate_hz: float) -> list[dict[str, Any]]:
    acquisition = {
        "sample_rate_hz": 20e6,
        "center_frequency_hz": 5e6,
        "sound_speed_m_per_s": 1540,
        "t0_s": 0,
        "probe": {"n_elements": n_elements, "pitch_m": 0.3e-3},
        "transmits": {"type": "plane", "steer_rad": [0]},
    }
    source = {"acquisition": acquisition, "n_samples": 1024, "n_frames": 1e12}
    source |= {"scatterers": [{"position_m": [0, 0, 0.02]}]}
    source |= {"batch_frames": 1}  # of a batch, only the last frame would be shown
    source |= {"rate_hz": rate_hz} if rate_hz else {}
    grid = {"x_m": [-0.015, 0.015, 512], "z_m": [0.005, 0.035, 512]}
    return [
        {"name": "rf", "type": "simulate", **source},
        {"name": "iq", "type": "demodulate"},
        {"name": "das", "type": "beamform", "f_number": 0, "grid": grid},
        {"name": "sum", "type": "accumulate"},
        {"name": "db", "type": "log_compress"},
        {"name": "file", "type": "save", "path": "unused.h5", "enabled": False},
    ]


class Pipeline:
    def __init__(self, process: subprocess.Popen[str], control: Any) -> None:
        self.process, self.control = process, control
        self.address = ""

    def progress(self) -> tuple[float, float, float]:
        """Frames made, seconds, and the process's CPU seconds."""
        self.control.send_json({"report": True})
        report = self.control.recv_json()["value"]
        ticks = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")")[-1].split()[11:13]
        cpu_s = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        return report["stages"][-1]["frames_in"], report["wall_s"], cpu_s


@contextlib.contextmanager
def running(args: argparse.Namespace, graph: Any, has_view: bool) -> Iterator[Pipeline]:
    with tempfile.TemporaryDirectory() as folder, zmq.Context() as context:
        config, endpoint = Path(folder, "graph.json"), f"ipc://{folder}/control"
        config.write_text(json.dumps({"stages": graph}))
        line = [args.sonopipe, "run", config, "--device", args.device, "--control", endpoint]
        line += ["--view", "--listen", "127.0.0.1:0"] if has_view else []
        with (
            subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process,
            context.socket(zmq.REQ) as control,
        ):
            try:
                control.rcvtimeo, control.linger = 60_000, 0
                control.connect(endpoint)
                pipeline = Pipeline(process, control)
                if has_view and process.stderr:
                    told = next(text for text in process.stderr if "http://" in text)
                    pipeline.address = told.split()[-1]
                yield pipeline
            finally:
                process.terminate()


@contextlib.contextmanager
def nobody(address: str) -> Iterator[Watch]:
    def watch(seconds: float) -> float:
        time.sleep(seconds)
        return 0

    yield watch


@contextlib.contextmanager
def socket(address: str, most_hz: float = 1e9) -> Iterator[Watch]:
    def watch(seconds: float) -> float:
        start_s, n_frames = time.monotonic(), 0
        while time.monotonic() < start_s + seconds:
            client.next_frame("db")
            n_frames += 1
            time.sleep(max(0, start_s + n_frames / most_hz - time.monotonic()))
        return n_frames / (time.monotonic() - start_s)

    with contextlib.closing(Socket(address)) as client:
        yield watch


@contextlib.contextmanager
def page(address: str) -> Iterator[Watch]:
    # The page brings its count up to date four times a second: this waits for the next time.
    script = """const state = document.querySelector("#state"), done = arguments[0];
        new MutationObserver((_, observer) => {
          observer.disconnect();
          done([Number(state.dataset.nShown), performance.now() / 1000]);
        }).observe(state, { attributes: true });"""

    def watch(seconds: float) -> float:
        n_before, before_s = browser.execute_async_script(script)
        time.sleep(seconds)
        n_after, after_s = browser.execute_async_script(script)
        return float((n_after - n_before) / (after_s - before_s))

    with open_browser() as browser:
        browser.get(address)
        time.sleep(BROWSER_START_S)
        yield watch


def measure(args: argparse.Namespace, graph: Any, watcher: Watcher | None) -> list[float]:
    """Frames/s made, frames/s shown, and the pipeline's CPU ms for each frame."""
    with (
        running(args, graph, has_view=watcher is not None) as pipeline,
        (watcher or nobody)(pipeline.address) as watch,
    ):
        watch(SETTLE_S)
        before = pipeline.progress()
        shown_hz = watch(args.seconds)
        n_frames, wall_s, cpu_s = (b - a for a, b in zip(before, pipeline.progress(), strict=True))
        return [n_frames / wall_s, shown_hz, 1e3 * cpu_s / n_frames]


def compare(args: argparse.Namespace, graph: Any, watchers: dict[str, Watcher | None]) -> None:
    """Takes the watchers in turn, so that a change in the machine's load touches them all."""
    rounds = [[measure(args, graph, w) for w in watchers.values()] for _ in range(args.rounds)]
    print(
        f"  {'watcher':32}{'made/s':>8}{'least':>8}{'most':>8}{'shown/s':>9}{'CPU ms':>8}  slower"
    )
    first_hz = statistics.median(results[0][0] for results in rounds)
    for name, results in zip(watchers, zip(*rounds, strict=True), strict=True):
        made_hz, shown_hz, cpu_ms = map(statistics.median, zip(*results, strict=True))
        spread = f"{min(results)[0]:8.1f}{max(results)[0]:8.1f}"
        slower = "" if "rate_hz" in graph[0] else f"{1 - made_hz / first_hz:8.1%}"
        print(f"  {name:32}{made_hz:8.1f}{spread}{shown_hz:9.1f}{cpu_ms:8.2f}{slower}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sonopipe", default="build/sonopipe")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--rounds", type=int, default=5, help="of which the median counts")
    parser.add_argument("--seconds", type=float, default=3, help="of each measurement")
    args = parser.parse_args()

    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start")
    chromium = "the page, in Chromium, no GPU"
    print("Delivery: a light pipeline that makes 120 frames/s")
    compare(args, stages(2, 120), {"a socket, flat out": socket, chromium: page})
    print("Cost: 128 channels, as fast as they go")
    watchers: dict[str, Watcher | None] = {
        "no --view": None,
        "--view, no page": nobody,
        "a socket, up to 60 Hz": lambda address: socket(address, SCREEN_HZ),
        chromium: page,
    }
    compare(args, stages(128, 0), watchers)


if __name__ == "__main__":
    main()
