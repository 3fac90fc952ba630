"""Views and their indications, from Python and Octave."""

import numpy as np
import pytest
from pytest import approx

import sonopipe
from tests.bindings import python_support  # noqa: F401 (it says where the library is)
from tests.bindings.octave import Octave, needs_octave
from tests.inspection import Inspection
from tests.physics import around
from tests.tools.test_measure import axes, gaussian

pytestmark = pytest.mark.unsanitized

SCAN, VIEWS, PLACE = Inspection(n_elements=16, n_samples=400), ["L-L", "T-T"], (3e-3, 0.01)
GRID = around(2e-3, 0.011, 5e-3, 51)


def test_python_names_the_view_of_each_indication(tmp_path, device):
    np.save(tmp_path / "rf.npy", SCAN.echoes([PLACE], ["T-T"]))
    scan = sonopipe.read(tmp_path / "rf.npy", acquisition=SCAN.acquisition())
    image = sonopipe.beamform(scan, grid=GRID, layers=SCAN.layers(), views=VIEWS, device=device)
    (found,) = sonopipe.measure(image, drop=12, threshold=6)["indications"]
    assert (found["view"], found["drop_db"]) == ("T-T", 12)
    assert (found["x_m"], found["z_m"]) == approx(PLACE, abs=5e-5)
    assert sonopipe.measure(image, view="L-L")["points"][0]["envelope"] < 0.3 * found["envelope"]


def test_python_sizes_a_trough():
    z, x = axes(GRID)
    trough = -gaussian((x, 1e-3), (z - 0.01, 3e-3))
    result = sonopipe.measure(trough, GRID, quantity="signal", within=(-3e-3, 3e-3, 0, 1))
    assert [(row["sign"], row["size_m"]) for row in result["indications"]] == [
        (-1, approx(3e-3, 0.02))
    ]


@needs_octave
def test_octave_names_the_view_of_each_indication(tmp_path):
    script = """
        das = struct('type', 'beamform', 'grid', grid, 'layers', part, 'views', {{'L-L', 'T-T'}});
        source = struct('type', 'push', 'acquisition', acquisition);
        p = sonopipe.Pipeline(struct('stages', {{source, struct('type', 'demodulate'), das}}));
        r = sonopipe.measure(p.process(rf), p.describe(), 'threshold', 6, 'drop', 12);
        out.found = [r.indications.x_m, r.indications.z_m, strcmp(r.indications.view, 'T-T')];
        img = sonopipe.beamform(rf, acquisition, grid, 'layers', part, 'views', 'T-T');
        r = sonopipe.measure(img, grid, 'within', [0, 0.005, 0.008, 0.012]);
        out.alone = r.indications(1).z_m;
    """
    rf, part = SCAN.echoes([PLACE], ["T-T"]).T, SCAN.layers()[0]
    out = Octave(tmp_path)(script, rf=rf, acquisition=SCAN.acquisition(), grid=GRID, part=part)
    assert out["found"][0] == approx([*PLACE, 1], abs=5e-5)
    assert out["alone"].item() == approx(PLACE[1], abs=5e-5)
