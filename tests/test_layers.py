"""Includes point one way, and the core stays free of the libraries that clash with a host's."""

import re
import subprocess
from collections import Counter

import pytest

from tests.support import ROOT, SONOPIPE

BELOW = {
    "include": [],
    "base": ["include"],
    "producer": ["base"],
    "model": ["base"],
    "kernels": ["base", "model"],
    "formats": ["base", "model"],
    "render": ["base", "model", "formats"],
    "pipeline": ["base", "model"],
    "stages": [
        "base",
        "model",
        "kernels",
        "formats",
        "render",
        "pipeline",
        "producer",
        "include",
    ],
    "analysis": ["base", "model", "kernels", "formats", "pipeline", "stages", "include"],
    "library": ["include", "base", "model", "pipeline", "stages", "analysis"],
    "tools": [
        "include",
        "base",
        "model",
        "kernels",
        "formats",
        "pipeline",
        "producer",
        "stages",
        "library",
        "analysis",
        "render",
    ],
}
UNKNOWN_TO = {"kernels": r"cJSON|base/json|FILE|zmq", "formats": r"base/gpu|base/target|cuda"}


@pytest.mark.parametrize("layer", BELOW)
def test_includes_point_one_way(layer):
    sources = [p for p in (ROOT / layer).rglob("*") if p.suffix in (".c", ".h", ".cu", ".cuh")]
    assert sources
    for source in sources:
        text = source.read_text()
        assert set(re.findall(r'#include "(\w+)/', text)) <= {layer, *BELOW[layer]}, source
        assert layer not in UNKNOWN_TO or not re.search(UNKNOWN_TO[layer], text), source


@pytest.mark.unsanitized
def test_the_core_library_loads_little():
    libraries = subprocess.check_output(["ldd", SONOPIPE.parent / "libsonopipe_core.so"], text=True)
    assert "libcjson" in libraries
    assert not re.search(r"hdf5|matio|zmq|stdc\+\+|cuda", libraries)


@pytest.mark.parametrize("name", ["libsonopipe.so", "libsonopipe_core.so"])
def test_a_library_exports_what_its_header_declares(name):
    text = "".join(
        (ROOT / f"include/sonopipe{end}.h").read_text() for end in ("", "_operator", "_python")
    )
    header = re.sub(r"/\*.*?\*/", "", text, flags=re.S)
    words = ["nm", "-D", "--defined-only", "--just-symbols", SONOPIPE.parent / name]
    exported = subprocess.check_output(words, text=True).split()
    assert sorted(exported) == sorted(re.findall(r"\b(sono_\w+)\(", header))


# Each of the engine's folders, and those that it may use. The headers beside them define nothing.
ENGINE = {
    "node": set(),
    "config": {"node"},
    "plan": {"node", "config"},
    "run": {"node", "config", "plan"},
    "control": {"node", "config", "plan", "run"},
    "shard": {"node", "config", "plan", "run", "control"},
}


def test_the_engines_includes_form_no_cycle():
    engine = ROOT / "pipeline"
    assert {p.parent.name for p in engine.rglob("*.c")} == set(ENGINE)
    for source in engine.rglob("*.[ch]"):
        folder = source.parent.name
        used = set(re.findall(r'#include "pipeline/(\w+)/', source.read_text()))
        assert used - {folder} <= ENGINE.get(folder, set()), source


def symbols(source, which):
    built = SONOPIPE.parent / "CMakeFiles/sono_core.dir" / f"{source.relative_to(ROOT)}.o"
    return subprocess.check_output(["nm", "-g", "--just-symbols", which, built], text=True).split()


def test_the_engines_calls_form_no_cycle():
    if not (SONOPIPE.parent / "CMakeFiles").exists():
        pytest.skip("the program is not in its build folder")
    sources = list((ROOT / "pipeline").rglob("*.c"))
    home = {name: s.parent.name for s in sources for name in symbols(s, "--defined-only")}
    calls = [(s, name) for s in sources for name in symbols(s, "--undefined-only") if name in home]
    assert {home[name] for _, name in calls} >= {"node", "config", "plan", "run"}
    for source, name in calls:
        folder = source.parent.name
        assert home[name] in {folder, *ENGINE[folder]}, f"{source} uses {name}"


@pytest.mark.parametrize("layer", BELOW)
def test_no_folder_is_crowded(layer):
    counts = Counter(p.parent for p in (ROOT / layer).rglob("*.*") if p.suffix != ".pyc")
    assert {folder: n for folder, n in counts.items() if n > 33} == {}
