"""Runs the fuzz targets from their seeds. Given --replay, runs one input again."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz.seeds import TARGETS

# Inputs in a short run, which take a few seconds for each target.
SHORT = {"config": 3000, "tap": 10000, "npy": 3000, "producer": 2000, "mat5": 1000}
SHORT |= {"archives": 2000, "text": 2000}
SHORT_OTHERWISE = 300
# Leaks are looked for once, at the end: HDF5's own pools would set off a search after most inputs.
LIMITS = ["-malloc_limit_mb=256", "-rss_limit_mb=2048", "-timeout=60", "-detect_leaks=0"]
ENVIRONMENT = {"UBSAN_OPTIONS": "print_stacktrace=1", "ASAN_OPTIONS": "quarantine_size_mb=16"}


def prepare(folder, make_seeds):
    for name in ("scratch", "seeds"):
        shutil.rmtree(folder / name, ignore_errors=True)
        (folder / name).mkdir(parents=True)
    for i, seed in enumerate(make_seeds(folder / "scratch")):
        (folder / "seeds" / f"{i:03}").write_bytes(seed)


def choose_work(name, folder, args):
    if args.replay:
        return [args.replay.resolve()]
    if not args.seconds:
        return [f"-runs={SHORT.get(name, SHORT_OTHERWISE)}", "-seed=1", "seeds"]
    (folder / "corpus").mkdir(exist_ok=True)
    return [f"-max_total_time={args.seconds}", "corpus", "seeds"]


def fuzz(name, args):
    target, make_seeds, longest = TARGETS[name]
    folder = args.build / "targets" / name
    prepare(folder, make_seeds)
    words = [args.build.resolve() / "fuzz", f"--target={target}", f"-max_len={longest}", *LIMITS]
    result = subprocess.run(
        [*words, "-len_control=0", *choose_work(name, folder, args)],
        cwd=folder,
        env=ENVIRONMENT | os.environ,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    progress = re.findall(r"^#(\d+)\s.* cov: (\d+)", result.stdout, re.MULTILINE)
    if progress:
        print("{:12} {:>9} inputs {:>6} edges".format(name, *progress[-1]), flush=True)
    if result.returncode:
        print(re.sub(r"^#\d.*\n", "", result.stdout, flags=re.MULTILINE))
        print(f"{name} failed; its input and files are in {folder}", flush=True)
    return result.returncode == 0


parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
parser.add_argument("--build", type=Path, default=Path("build-fuzz"))
parser.add_argument("--seconds", type=int, help="for each target, going on from its last long run")
parser.add_argument("--replay", type=Path, metavar="INPUT")
args = parser.parse_args()
if unknown := set(args.targets) - set(TARGETS):
    parser.error(f"no such target: {', '.join(unknown)}")
with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    runs = {name: pool.submit(fuzz, name, args) for name in args.targets or TARGETS}
failed = [name for name, run in runs.items() if not run.result()]
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
