"""Times sonopipe's beamformer beside its peers, on the same data, and checks that the images agree.

Writes peers.json, and from that peers.md and peers.svg. Exits with 1 if a peer failed or disagreed.
"""

import argparse
import importlib.metadata
import json
import multiprocessing
import subprocess
import sys
import tempfile
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

import chart
import report
from search import Row, measure

WORKLOADS = {
    "cuda": ("sa96", "sa96-small", "pw75", "disk", "fus", "volume"),
    "cpu": ("disk", "pw75"),
}
# Each peer, and its package on PyPI.
PEERS = {
    "cuda": {"mach": "mach-beamform", "ffdas": "ffdas"},
    "cpu": {"PyMUST": "pymust", "vbeam": "vbeam"},
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/peers", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="default: all")
    parser.add_argument("--device", choices=list(PEERS), help="default: both")
    parser.add_argument("--sonopipe", type=Path, default="build/sonopipe", help="the program")
    parser.add_argument("--out", type=Path, default="build/peers", help="default: build/peers")
    parser.add_argument("--redraw", action="store_true", help="use the peers.json that is in OUT")
    parser.add_argument("--sweep", metavar="N", help="the GPU jobs of `sonopipe bench --sweep N`")
    parser.add_argument("--seed", metavar="S", default="0", help="of the sweep")
    args = parser.parse_args()
    if args.sweep:
        if args.workloads or args.device == "cpu":
            parser.error("--sweep draws its own jobs, and times them on a GPU")
        args.jobs = {"cuda": ["--sweep", args.sweep, "--seed", args.seed]}
        return args
    args.jobs = {
        device: [name for name in names if name in (args.workloads or names)]
        for device, names in WORKLOADS.items()
        if args.device in (None, device)
    }
    known = dict.fromkeys(name for device in args.jobs for name in WORKLOADS[device])
    for name in args.workloads:
        if name not in known:
            parser.error(f"{name}: the workloads are {', '.join(known)}")
    return args


def installed_versions(devices: list[str]) -> dict[str, str]:
    packages = {peer: package for device in devices for peer, package in PEERS[device].items()}
    return {peer: importlib.metadata.version(package) for peer, package in packages.items()}


def announce(row: Row) -> Row:
    outcome = row.get("failed") or f"{report.figure(row['kernel_ms'])} ms ({row['setting']})"
    print(f"{row['workload']}, {row['program']}: {outcome}", file=sys.stderr, flush=True)
    return row


def measure_ours(sonopipe: Path, device: str, words: list[str], folder: Path) -> list[Row]:
    bench = [str(sonopipe.resolve()), "bench", *words, "--device", device, "--json"]
    done = subprocess.run([*bench, "--dump", folder], check=True, stdout=subprocess.PIPE)
    return [
        announce({**row, "program": report.OURS, "setting": row["variant"]})
        for row in json.loads(done.stdout)
    ]


def measure_peer(peer: str, ours: list[Row], folder: Path) -> list[Row]:
    """In a process of its own, where its threads, libraries and faults touch no other."""
    rows = []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        for our in ours:
            row = {key: our[key] for key in ("workload", "device", "hardware")}
            job = process.submit(measure, peer, folder, our["workload"])
            error = job.exception()  # a peer can raise anything, and the others still count
            row |= {"failed": f"{type(error).__name__}: {error}"} if error else job.result()
            rows.append(announce({**row, "program": peer}))
            if isinstance(error, BrokenExecutor):
                return rows + measure_peer(peer, ours[len(rows) :], folder)
    return rows


def measure_all(sonopipe: Path, jobs: dict[str, list[str]]) -> Row:
    devices = [device for device, names in jobs.items() if names]
    versions, rows = installed_versions(devices), []
    for device in devices:
        with tempfile.TemporaryDirectory() as folder:
            ours = measure_ours(sonopipe, device, jobs[device], Path(folder))
            rows += ours
            for peer in PEERS[device]:
                rows += measure_peer(peer, ours, Path(folder))
    return {"versions": versions, "rows": rows}


def main() -> int:
    args = parse_arguments()
    results = args.out / "peers.json"
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        if not args.redraw:
            results.write_text(json.dumps(measure_all(args.sonopipe, args.jobs), indent=1) + "\n")
        rows = json.loads(results.read_text())["rows"]
    except importlib.metadata.PackageNotFoundError as missing:
        print(f"{missing.name} is missing: see tools/peers/requirements.txt", file=sys.stderr)
        return 2
    except (OSError, subprocess.CalledProcessError, json.JSONDecodeError) as error:
        print(error, file=sys.stderr)
        return 2
    text = report.table(rows) + report.summary(rows)
    (args.out / "peers.md").write_text(text)
    chart.draw(rows, args.out / "peers.svg")
    print(text, end="")
    return int(any("failed" in row for row in rows))


if __name__ == "__main__":
    sys.exit(main())
