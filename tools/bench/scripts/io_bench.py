"""Times replay, recording and taps beside what the machine does without them.

python3 tools/bench/scripts/io_bench.py FOLDER [--sonopipe build/sonopipe] [--device D] [--frames N]
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import zmq

Stage = dict[str, Any]

SHAPE = [96, 96, 4096]
FRAME_BYTES = 96 * 96 * 4096 * 2
SAMPLES = {
    "dtype": "int16",
    "shape": SHAPE,
    "acquisition": {
        "sample_rate_hz": 20e6,
        "center_frequency_hz": 2.5e6,
        "sound_speed_m_per_s": 1540,
        "t0_s": 0,
        "probe": {"n_elements": 96, "pitch_m": 0.295e-3},
        "transmits": {"type": "single_element"},
    },
}
REPLAY = {"name": "rf", "type": "replay", "path": "rf.bin", **SAMPLES}
IMAGING: list[Stage] = [
    {"type": "demodulate", "decimation": 4},
    {
        "type": "beamform",
        "f_number": 0,
        "grid": {"x_m": [-0.06, 0.06, 512], "z_m": [0.005, 0.125, 512]},
    },
    {"type": "accumulate"},
    {"type": "log_compress"},
    {"type": "save", "path": "images.h5", "overwrite": True},
]


class Bench:
    def __init__(self, sonopipe: Path, device: str, folder: Path, n_frames: int) -> None:
        self.sonopipe, self.device, self.folder, self.n_frames = sonopipe, device, folder, n_frames
        frame = os.urandom(FRAME_BYTES)
        with open(folder / "rf.bin", "wb") as file:
            for _ in range(n_frames):
                file.write(frame)
            os.fsync(file.fileno())

    def command(self, name: str, stages: list[Stage], *words: str) -> list[str]:
        config = self.folder / "graph.json"
        config.write_text(json.dumps({"stages": stages}))
        return [str(self.sonopipe), name, str(config), "--device", self.device, *words]

    def output(self, name: str, stages: list[Stage], *words: str) -> str:
        command = self.command(name, stages, *words)
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def plain_read_s(self, n_laps: int) -> float:
        """Each thread reads its share of every frame into a buffer of its own."""
        n_threads = len(os.sched_getaffinity(0))
        share = FRAME_BYTES // n_threads
        buffers = [bytearray(share) for _ in range(n_threads)]
        with open(self.folder / "rf.bin", "rb") as file, ThreadPoolExecutor(n_threads) as pool:

            def read(thread: int) -> None:
                for frame in list(range(self.n_frames)) * n_laps:
                    os.preadv(
                        file.fileno(), [buffers[thread]], frame * FRAME_BYTES + thread * share
                    )

            begin = time.perf_counter()
            list(pool.map(read, range(n_threads)))
            return time.perf_counter() - begin

    def replay(self) -> None:
        n_laps, report = 10, self.folder / "report.json"
        n_frames = n_laps * self.n_frames
        words = ["--frames", str(n_frames), "--report", str(report)]
        self.output("run", [REPLAY | {"loop": True}], *words)
        ours_s = json.loads(report.read_text())["wall_s"]
        compare("replay", n_frames * FRAME_BYTES, ours_s, "a plain read", self.plain_read_s(n_laps))

    def record(self) -> None:
        """Whole processes, from the cached file to the disk, synced. Each has its best of three
        turns, since whichever runs first also pays for fresh pages in the cache."""
        copy = self.folder / "copy"
        ours = self.command("run", [REPLAY, {"type": "record", "path": "copy"}], "--device", "cpu")
        dd = ["dd", f"if={self.folder / 'rf.bin'}", f"of={copy}", "bs=16M", "conv=fsync"]
        seconds = []
        for command in (ours, dd) * 3:
            begin = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            seconds.append(time.perf_counter() - begin)
            copy.unlink()
        compare("record", self.n_frames * FRAME_BYTES, min(seconds[::2]), "dd", min(seconds[1::2]))

    def memory(self) -> None:
        stages = [REPLAY | {"loop": True}, *IMAGING]
        plan = self.output("check", stages)
        planned_mb = sum(map(float, re.findall(r"([\d.]+) MB (?:host|pinned)", plan)))
        for n_frames in (self.n_frames, 10 * self.n_frames):
            command = self.command("run", stages, "--frames", str(n_frames))
            process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
            peak_mb = 0.0
            while process.poll() is None:
                found = re.search(
                    r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()
                )
                peak_mb = int(found[1]) * 1024e-6 if found else peak_mb
                time.sleep(0.01)
            print(f"memory: {peak_mb:.0f} MB for {n_frames} frames; {planned_mb:.0f} MB planned")

    def frames_per_s(self, taps: list[Stage]) -> float:
        text = self.output("bench", [REPLAY, *IMAGING, *taps], "--json", "--seconds", "2")
        return float(json.loads(text)[0]["frames_per_s"])

    def taps(self) -> None:
        """One on the channel data and one on the picture, both at once."""
        taps = [
            {
                "name": f"{edge} tap",
                "type": "tap",
                "input": edge,
                "endpoint": f"ipc://{self.folder}/{edge}",
            }
            for edge in ("rf", "log_compress")
        ]
        without, unwatched = self.frames_per_s([]), self.frames_per_s(taps)
        with zmq.Context() as context, context.socket(zmq.SUB) as frozen:
            frozen.rcvhwm, frozen.linger, frozen.reconnect_ivl = 1, 0, 5
            frozen.subscribe("")
            for tap in taps:
                frozen.connect(tap["endpoint"])
            stalled = self.frames_per_s(taps)
        print(f"taps: {without:.1f} frames/s without, {unwatched:.1f} idle, {stalled:.1f} stalled")


def compare(name: str, n_bytes: int, ours_s: float, other: str, other_s: float) -> None:
    ours, theirs = 1e-9 * n_bytes / ours_s, 1e-9 * n_bytes / other_s
    print(f"{name}: {ours:.2f} GB/s, {100 * ours / theirs:.0f}% of {other}'s {theirs:.2f} GB/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="on the disk to be measured")
    parser.add_argument("--sonopipe", type=Path, default=Path("build/sonopipe"))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--frames", type=int, default=12, help="of 75.5 MB, in the file")
    parser.add_argument("--only", choices=["replay", "record", "memory", "taps"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        bench = Bench(args.sonopipe, args.device, Path(folder).resolve(), args.frames)
        for measure in (bench.replay, bench.record, bench.memory, bench.taps):
            if args.only in (None, measure.__name__):
                measure()


if __name__ == "__main__":
    main()
