"""A stage that gives tables: its overflow in the report, and verify."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.random_frames import GRID
from tests.support import stage

STAGES = [stage("in", "replay", path="in.npy", grid=GRID), stage("peaks", "bright_pixels")]


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    library = tmp_path_factory.mktemp("plugin") / "bright_pixels.so"
    source = Path(__file__).with_name("plugin_bright_pixels.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return "--plugin", library


def test_rows_beyond_the_capacity_are_counted_and_told_of(sono, plugin):
    images = np.random.default_rng(0).uniform(0, 0.62, (30, 15)).astype("float32")
    np.save(sono.folder / "in.npy", images.reshape(30, 5, 3))
    stages = [*STAGES, stage("out", "save", path="out.h5")]
    stderr = sono.run(stages, *plugin, "--report", "report.json").stderr
    out, n_bright = sono.saved("out.h5"), np.sum(images > 0.5, axis=1)
    assert_array_equal(out["n_rows"], np.minimum(n_bright, 3))
    assert_array_equal(out["n_overflowed"], np.maximum(n_bright - 3, 0))
    assert_array_equal(out["data"]["value"], np.concatenate([i[i > 0.5][:3] for i in images]))
    assert sono.report()["peaks"]["overflowed"] == out["n_overflowed"].sum() > 0
    assert stderr.count("more than its table's 3") == 1
    assert f"frame {np.argmax(n_bright > 3)} has" in stderr


def test_verify_does_not_take_a_tables_bytes_for_numbers(cpu, plugin):
    np.save(cpu.folder / "in.npy", np.ones((2, 5, 3)))
    stages = [STAGES[0], stage("db", "log_compress"), STAGES[1] | {"input": "in"}]
    assert "finite" not in cpu("verify", cpu.config(stages), *plugin).stdout
