"""select keeps the listed transmits, and what the acquisition says of them."""

import json

import numpy as np
import pytest

from tests.physics import Scan, around, error_db
from tests.support import imaging, stage

N, KEPT = 5, [3, 0, 4]
SCAN = Scan(n_elements=N, n_samples=101, t0=10e-6)
GRID = around(z=0.010, count=9)
RNG = np.random.default_rng(2)
SELECT = stage("some", "select", transmits=KEPT)
APERTURES = ((1 - np.eye(N)) * np.c_[[1, -1, 1, -1, 1]]).tolist()
ANGLES = np.linspace(-0.2, 0.2, N).tolist()
HALF = [[t, e] for t in range(N) for e in range(t, N)]

ACQUISITIONS = {
    "all_elements": {"transmits": {"type": "single_element"}},
    "listed_elements": {
        "transmits": {"type": "single_element", "elements": [4, 2, 2, 0, 1]},
        "t0_s": RNG.uniform(9e-6, 11e-6, N).tolist(),
    },
    "plane": {
        "transmits": {"type": "plane", "steer_rad": ANGLES, "apodization": APERTURES},
        "channel_elements": [RNG.permutation(N).tolist() for _ in range(N)],
    },
    "one_angle": {"transmits": {"type": "plane", "steer_rad": 0.1, "apodization": APERTURES}},
    "point": {
        "transmits": {
            "type": "point",
            "source_m": [[a / 100, 0, -0.01] for a in ANGLES],
            "apodization": [0, 1, 1, 1, 1],
            "sound_speed_m_per_s": [1500, 1510, 1520, 1530, 1540],
        },
        "channel_elements": [4, 3, None, 1, 0],
    },
    "delays": {"transmits": {"type": "delays", "delays_s": RNG.uniform(0, 1e-6, (N, N)).tolist()}},
    "none": {"transmits": {"type": "none"}, "t0_s": RNG.uniform(3e-6, 5e-6, N).tolist()},
    "pairs": {
        "transmits": {"type": "plane", "steer_rad": ANGLES},
        "pairs": RNG.permutation(np.argwhere(np.ones((N, N))))[:20].tolist(),
    },
    "half_matrix": {"transmits": {"type": "single_element"}, "pairs": HALF},
}


@pytest.fixture(autouse=True)
def same_draws_in_any_order():
    RNG.bit_generator.state = np.random.default_rng(2).bit_generator.state


@pytest.mark.parametrize("name", ACQUISITIONS)
def test_the_kept_transmits_give_the_images_that_they_gave_before(sono, name):
    keys = ACQUISITIONS[name]
    shape = (1, len(keys["pairs"])) if "pairs" in keys else (N, N)
    source = SCAN.source(sono.folder, RNG.integers(-999, 999, (2, *shape, 101), np.int16), **keys)
    iq, das, _ = imaging(GRID, precision="float32")
    want = sono.output([source, iq, das])["data"][:, KEPT]
    for stages in [SELECT, iq, das], [iq, SELECT, das], [iq, das, SELECT]:
        assert error_db(sono.output([source, *stages])["data"], want) < -70


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.float32, np.complex128])
@pytest.mark.parametrize("n_samples", [1, 64, 30001])
def test_samples_are_kept_exactly_in_their_dtype(sono, dtype, n_samples):
    frames = RNG.integers(-999, 999, (3, N, N, n_samples)).astype(dtype)
    keys = ACQUISITIONS["all_elements"]
    if dtype == np.complex128:
        keys = keys | {"demodulation_frequency_hz": 5e6}
    stages = [SCAN.source(sono.folder, frames, **keys), SELECT]
    got = sono.output(stages)["data"]
    assert got.dtype == dtype
    np.testing.assert_array_equal(got, frames[:, KEPT])
    assert json.loads(sono("verify", sono.config(stages), "--json").stdout)["ok"]


@pytest.mark.parametrize(
    ("transmits", "words"),
    [([], "is empty"), ([1, 1], "lists transmit 1 twice"), (5, "0 to 4"), ([0.5], "0.5")],
)
def test_a_bad_list_is_refused(cpu, transmits, words):
    source = SCAN.source(cpu.folder, np.ones((N, N, 9), np.int16), **ACQUISITIONS["all_elements"])
    result = cpu.run([source, SELECT | {"transmits": transmits}], status=2)
    assert 'stage "some": transmits' in result.stderr
    assert words in result.stderr


@pytest.mark.parametrize("shape", [(1, N), (N, 1)])
def test_the_transmits_of_a_pulse_echo_scan_are_its_positions(sono, shape):
    rf = RNG.integers(-999, 999, (N, 101), np.int16)
    keys = {"transmits": {"type": "pulse_echo"}}
    others_silent = rf * np.isin(np.arange(N), KEPT)[:, None]
    source = SCAN.source(sono.folder, others_silent.reshape(*shape, -1), **keys)
    want = sono.output([source, *imaging(GRID)])["data"]
    source = SCAN.source(sono.folder, rf.reshape(*shape, -1), **keys)
    assert error_db(sono.output([source, SELECT, *imaging(GRID)])["data"], want) < -50
