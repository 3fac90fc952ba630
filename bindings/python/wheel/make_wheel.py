"""Packs a finished build into a manylinux wheel that needs nothing else. It compiles nothing."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]

# The package's files, by their names in the build. sonopipe looks for the others beside itself.
BUILT = {"libsonopipe.so": "libsonopipe.so.0", "sonopipe": "sonopipe", "sono_hdf5": "sonopipe-hdf5"}
LOADED_BY_NAME = ["liblapack.so.3", "libkissfft-float.so.131"]
HDF5_FILTER = "libH5Zblosc.so"

# Where NVIDIA's own wheels put cuBLAS, cuSOLVER and cuFFT, for CUDA 13 and for CUDA 12.
NVIDIA_FOLDERS = [f"$ORIGIN/../nvidia/{n}/lib" for n in ("cu13", "cublas", "cusolver", "cufft")]


def run(*words: str | Path) -> str:
    """patchelf comes from pip, so it lies beside this Python."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"], "/sbin"])
    result = subprocess.run(words, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{' '.join(map(str, words))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def run_module(*words: str | Path) -> None:
    run(sys.executable, "-m", *words)


def dependencies(file: Path) -> set[Path]:
    return {Path(path) for path in re.findall(r"=> (/\S+)", run("ldd", file))}


def system_files(build: Path) -> dict[str, Path]:
    """Those that no ELF header names, by their places in the package."""
    listed = dict(re.findall(r"^\s*(\S+) .*=> (\S+)$", run("ldconfig", "-p"), re.M)[::-1])
    if missing := [name for name in LOADED_BY_NAME if name not in listed]:
        sys.exit(f"{missing[0]} is not installed; tools/setup.sh build installs it")
    hdf5 = next(path for path in dependencies(build / "sono_hdf5") if "libhdf5" in path.name)
    plugin = next(hdf5.parent.glob(f"hdf5/**/plugins/{HDF5_FILTER}"), None)
    if not plugin:
        sys.exit(f"{HDF5_FILTER} is not installed; tools/setup.sh build installs it")
    files = {f"sonopipe-{name}": Path(listed[name]) for name in LOADED_BY_NAME}
    return files | {f"hdf5-plugins/{HDF5_FILTER}": plugin}


def add_programs(package: Path, build: Path, system: dict[str, Path]) -> None:
    (package / "hdf5-plugins").mkdir()
    for name, source in ({name: build / built for built, name in BUILT.items()} | system).items():
        run("strip", "--strip-unneeded", "-o", package / name, source.resolve())
        (package / name).chmod(0o755)
        run("patchelf", "--remove-rpath", package / name)
    for name in "libsonopipe.so.0", "sonopipe":
        run("patchelf", "--force-rpath", "--set-rpath", ":".join(NVIDIA_FOLDERS), package / name)
    # Under its own name, ours would also be given to another package that asks for the system's.
    for name in LOADED_BY_NAME:
        run("patchelf", "--set-soname", f"sonopipe-{name}", package / f"sonopipe-{name}")


def add_licences(folder: Path, files: set[Path]) -> None:
    """Those of the Debian packages that the files come from, and of the font in the pictures."""
    patterns = [f"*/{file.resolve().name}" for file in files]
    owners = {line.partition(":")[0] for line in run("dpkg-query", "-S", *patterns).splitlines()}
    folder.mkdir(parents=True)
    for package in owners | {"fonts-dejavu-core"}:
        shutil.copy(f"/usr/share/doc/{package}/copyright", folder / f"{package}.txt")


def make_wheel(build: Path, destination: Path, scratch: Path) -> None:
    settings = [f"--config-settings=wheel.{key}" for key in ("cmake=false", "platlib=true")]
    run_module("pip", "wheel", "--no-build-isolation", "--no-deps", *settings, "-w", scratch, ROOT)
    (plain,) = scratch.glob("*.whl")
    run_module("wheel", "unpack", "-d", scratch / "unpacked", plain)
    (tree,) = (scratch / "unpacked").iterdir()

    system = system_files(build)
    add_programs(tree / "sonopipe", build, system)
    scripts = tree / f"{tree.name}.data/scripts"
    scripts.mkdir(parents=True)
    shutil.copy(HERE / "sonopipe", scripts)
    (scripts / "sonopipe").chmod(0o755)
    programs = [*system.values(), *(build / name for name in BUILT)]
    carried = set(system.values()).union(*map(dependencies, programs))
    add_licences(tree / f"{tree.name}.dist-info/licenses/bundled", carried)

    run_module("wheel", "pack", "-d", scratch, tree)
    run_module("auditwheel", "repair", "--wheel-dir", destination, plain)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder in which `make build` has run")
    parser.add_argument("destination", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        make_wheel(args.build.resolve(), Path(scratch, "repaired"), Path(scratch))
        args.destination.mkdir(parents=True, exist_ok=True)
        for wheel in Path(scratch, "repaired").glob("*.whl"):
            print(shutil.copy(wheel, args.destination))


if __name__ == "__main__":
    main()
