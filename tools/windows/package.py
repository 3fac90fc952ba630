"""Packs a finished Windows build into a zip file and a wheel. It compiles nothing."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# The wheel's command. Windows has no exec, so Python waits for it, and leaves Ctrl-C to it.
LAUNCHER = '''"""Runs the command that lies in the package, without importing that."""

import os
import signal
import subprocess
import sys
from importlib.util import find_spec


def main():
    folder = os.path.dirname(find_spec("sonopipe").origin)
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGBREAK, lambda *_: None)
    return subprocess.call([os.path.join(folder, "sonopipe.exe"), *sys.argv[1:]])
'''


def run(*words: str | Path) -> None:
    result = subprocess.run(words, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{' '.join(map(str, words))} failed:\n{result.stdout}{result.stderr}")


def run_module(*words: str | Path) -> None:
    run(sys.executable, "-m", *words)


def unpack_plain_wheel(scratch: Path) -> Path:
    """Gives its folder, which is named as in sonopipe-1.2.3."""
    settings = [f"--config-settings=wheel.{key}" for key in ("cmake=false", "platlib=true")]
    run_module("pip", "wheel", "--no-build-isolation", "--no-deps", *settings, "-w", scratch, ROOT)
    (plain,) = scratch.glob("*.whl")
    run_module("wheel", "unpack", "-d", scratch / "unpacked", plain)
    (tree,) = (scratch / "unpacked").iterdir()
    return tree


def make_wheel(tree: Path, installed: Path, destination: Path) -> None:
    for file in (installed / "bin").iterdir():
        if file.name != "sonopipe_core.dll":
            shutil.copy(file, tree / "sonopipe")
    (tree / "_sonopipe_command.py").write_text(LAUNCHER)
    about = tree / f"{tree.name}.dist-info"
    shutil.copytree(installed / "licenses", about / "licenses/bundled")
    (about / "entry_points.txt").write_text(
        "[console_scripts]\nsonopipe = _sonopipe_command:main\n"
    )
    rows = [row for row in (about / "WHEEL").read_text().splitlines() if row and "Tag:" not in row]
    (about / "WHEEL").write_text("\n".join([*rows, "Tag: py3-none-win_amd64\n"]))
    run_module("wheel", "pack", "-d", destination, tree)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="where the build is, and where the two files go")
    build = parser.parse_args().build.resolve()
    for old in [*build.glob("sonopipe-*.zip"), *build.glob("sonopipe-*.whl")]:
        old.unlink()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        tree = unpack_plain_wheel(scratch)
        installed = scratch / f"{tree.name}-win64"
        run("cmake", "--install", build, "--strip", "--prefix", installed)
        shutil.make_archive(str(build / installed.name), "zip", scratch, installed.name)
        make_wheel(tree, installed, build)
    print(*build.glob("sonopipe-*.zip"), *build.glob("sonopipe-*.whl"), sep="\n")


if __name__ == "__main__":
    main()
