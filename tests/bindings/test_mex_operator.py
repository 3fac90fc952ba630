"""sonopipe.Operator in Octave."""

import numpy as np

from tests.bindings.octave import Octave, needs_octave
from tests.physics import Scan, error_db, noise

pytestmark = needs_octave

SCAN = Scan(n_elements=8, n_samples=300, angles=[-0.1, 0.1])
GRID = {"x_m": [-0.001, 0.002, 13], "z_m": [0.004, 0.007, 21]}


def test_its_products_have_matlabs_order_and_are_each_others_transposes(tmp_path, device):
    script = """
        keys = {'device', device, 'f_number', 0, 'transmit_weights', 'none'};
        das = sonopipe.Operator(acquisition, grid, 'n_samples', 300, keys{:});
        out.img = das.forward(iq);
        out.echoes = das.adjoint(pixels);

        acquisition = rmfield(acquisition, 'demodulation_frequency_hz');
        grid.y_m = [-1e-3, 1e-3, 3];
        keys = [keys, {'keep', 'transmit', 'precision', 'float32'}];
        das = sonopipe.Operator(acquisition, grid, 'n_samples', 300, keys{:});
        rf = int16(100 * real(iq(:, :, :, 1)));
        out.volumes = das.forward(rf);
        out.want = sonopipe.beamform(rf, acquisition, grid, keys{:});
        out.there = sum(abs(double(out.volumes(:))) .^ 2);
        back = das.adjoint(out.volumes);
        out.back = double(back(:))' * double(rf(:));
        try
            das.adjoint(pixels);
        catch failure
            out.message = failure.message;
        end
    """
    acquisition = SCAN.acquisition(demodulation_frequency_hz=SCAN.fc)
    acquisition["transmits"]["steer_rad"] = np.array(SCAN.angles)
    iq, pixels = noise(3, 2, 8, 300), noise(21, 13, 3, seed=2)
    out = Octave(tmp_path)(
        script, acquisition=acquisition, grid=GRID, iq=iq.T, pixels=pixels, device=device
    )
    want = SCAN.beamform(iq, GRID).sum(axis=1).transpose(1, 2, 0)
    assert error_db(out["img"], want) < -90
    assert abs(np.vdot(out["echoes"], iq.T) / np.vdot(pixels, want) - 1) < 1e-4
    assert out["volumes"].shape == (21, 13, 3, 2) and error_db(out["volumes"], out["want"]) < -70
    assert abs(out["back"] / out["there"] - 1) < 1e-5
    assert out["message"][0].startswith("img: need numbers of size [21 13 3 2]")
