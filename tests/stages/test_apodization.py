"""transmits.apodization: beamform undoes the sign of a whole transmit, and nothing else."""

import json

import numpy as np
import pytest

from tests.physics import Scan, around, error_db
from tests.support import imaging, stage

GRID = around(z=0.010, count=21)
SIGNS = np.array([1, -1, -1, 1])
PLANES = Scan(n_elements=16, n_samples=400, angles=[-0.1, 0, 0.05, 0.1])
ELEMENTS = Scan(n_elements=4, n_samples=400, angles=None)


def fired(scan, apodization):
    return scan.acquisition()["transmits"] | {"apodization": np.asarray(apodization).tolist()}


@pytest.mark.parametrize("method", ["das", "coherence_factor", "dmas"])
@pytest.mark.parametrize("from_rf", [False, True])
@pytest.mark.parametrize(
    ("scan", "apodization"),
    [
        (PLANES, np.outer(SIGNS, np.hanning(18)[1:-1])),
        (ELEMENTS, np.diag(0.5 * SIGNS)),
        (ELEMENTS, SIGNS),
    ],
)
def test_inverted_transmits_give_the_image_of_upright_ones(
    sono, scan, apodization, from_rf, method
):
    stages = imaging(GRID, method=method, precision="float32")[from_rf:]
    rf = scan.rf(z=0.010)
    want = sono.output([scan.source(sono.folder, rf), *stages])["data"]
    inverted = (rf * SIGNS[:, None, None]).astype(np.float32)
    source = scan.source(sono.folder, inverted, transmits=fired(scan, apodization))
    assert error_db(sono.output([source, *stages])["data"], want) < -65


@pytest.mark.parametrize("first", [1, -1])
def test_pulse_inversion_adds_its_pairs_as_recorded(sono, first):
    scan = Scan(n_elements=16, n_samples=400, angles=[0, 0])
    signs = np.array([first, -first])
    linear = scan.rf(z=0.010) * signs[:, None, None]
    rf = (linear + 0.1 * scan.rf(z=0.0105)).astype(np.float32)
    source = scan.source(sono.folder, rf, transmits=fired(scan, np.outer(signs, np.ones(16))))
    got = sono.output([source, stage("even", "pulse_inversion"), *imaging(GRID)])["data"]
    once = Scan(n_elements=16, n_samples=400)
    want = sono.output([once.source(sono.folder, 0.2 * once.rf(z=0.0105)), *imaging(GRID)])["data"]
    assert error_db(got, want) < -50


@pytest.mark.parametrize("writer", ["save", "record"])
def test_a_stored_scan_keeps_its_apodization(cpu, writer):
    apodization = np.outer(SIGNS, np.linspace(0.1, 1, 16))
    source = PLANES.source(cpu.folder, PLANES.rf(z=0.010), transmits=fired(PLANES, apodization))
    cpu.run([source, stage("out", writer, path="kept.h5")])
    acquisition = json.loads(cpu("info", "kept.h5", "--json").stdout)["acquisition"]
    np.testing.assert_allclose(acquisition["transmits"]["apodization"], apodization, rtol=1e-15)


@pytest.mark.parametrize(
    ("scan", "apodization", "words"),
    [
        (PLANES, [1, -1] * 8, "add the stage decode"),
        (PLANES, [0] * 16, "every element of transmit 0 is silent"),
        (ELEMENTS, [1, 1, 0, 1], "every element of transmit 2 is silent"),
        (ELEMENTS, np.ones((4, 4)), "element 1 sends too"),
    ],
)
def test_apodization_that_makes_no_wave_is_refused(cpu, scan, apodization, words):
    source = scan.source(cpu.folder, scan.rf(z=0.010), transmits=fired(scan, apodization))
    result = cpu.run([source, *imaging(GRID)], status=2)
    assert "transmits.apodization" in result.stderr
    assert words in result.stderr
