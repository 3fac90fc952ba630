"""Includes point one way, and the core stays free of the libraries that clash with a host's."""

import re
import subprocess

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
        "analysis",
    ],
    "analysis": ["base", "model", "kernels", "formats", "pipeline", "stages", "tools"],
    "library": ["base", "pipeline", "stages", "analysis"],
    "tools": [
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
    header = re.sub(r"/\*.*?\*/", "", (ROOT / "include/sonopipe.h").read_text(), flags=re.S)
    words = ["nm", "-D", "--defined-only", "--just-symbols", SONOPIPE.parent / name]
    exported = subprocess.check_output(words, text=True).split()
    assert sorted(exported) == sorted(re.findall(r"\b(sono_\w+)\(", header))
