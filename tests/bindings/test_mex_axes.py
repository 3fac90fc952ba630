"""Channel data in another order than MATLAB's usual one, and what a newcomer types first."""

import pytest

from tests.bindings.octave import PACKAGE, Octave, needs_octave
from tests.physics import Scan

pytestmark = needs_octave

SCAN = Scan(n_elements=16, n_samples=300, angles=[-0.1, 0.0, 0.1])
GRID = {"x_m": [-0.001, 0.002, 13], "z_m": [0.004, 0.007, 21]}


@pytest.fixture
def octave(tmp_path):
    def run(script):
        rf = SCAN.rf(0.001, 0.0055).reshape(3, 16, 300).T
        start = "acquisition.transmits.steer_rad = [-0.1, 0, 0.1];\n"
        return Octave(tmp_path)(start + script, rf=rf, acquisition=SCAN.acquisition(), grid=GRID)

    return run


def test_axes_name_the_dimensions_as_size_lists_them(octave):
    octave("""
        image = @(rf, varargin) sonopipe.beamform(rf, acquisition, grid, varargin{:});
        want = image(cat(4, rf, 2 * rf));
        [~, peak] = max(abs(want(1:21 * 13)));
        assert(peak, sub2ind([21, 13], 11, 9));
        names = {'sample', 'channel', 'transmit', 'frame'};
        for order = [3 2 1 4; 2 1 3 4; 1 3 2 4; 4 2 3 1]'
            got = image(permute(cat(4, rf, 2 * rf), order), 'axes', names(order));
            assert(got, want, 1e-5 * max(abs(want(:))));
        end
        got = image(permute(rf, [2 1 3]), 'axes', names([2 1 3 4]));
        assert(got, want(:, :, 1), 1e-5 * max(abs(want(:))));
        result = sonopipe.verify(permute(rf, [3 2 1]), acquisition, grid, 'axes', names(3:-1:1));
        assert(result.ok);
        refused(@() image(rf, 'axes', [2 1 3]), 'need a name for each dimension');
    """)


def test_an_array_in_another_order_is_told_its_axes(octave):
    octave("""
        names = {'sample', 'channel', 'transmit'};
        for order = [3 2 1; 2 1 3; 1 3 2; 2 3 1; 3 1 2]'
            advice = sprintf('''axes'', {''%s'', ''%s'', ''%s''},', names{order});
            refused(@() sonopipe.beamform(permute(rf, order), acquisition, grid), advice);
        end
        refused(@() sonopipe.beamform(rf, acquisition, grid, 'axes', names(3:-1:1)), ...
                'If it is [sample, channel, transmit]');
        p = sonopipe.Pipeline(struct('type', 'push', 'acquisition', acquisition));
        refused(@() p.process(permute(rf, [2 1 3])), ...
                'push stage the axes {''transmit'', ''sample'', ''channel''}');
        one = acquisition;
        one.transmits.steer_rad = 0;
        refused(@() sonopipe.beamform(rf, one, grid), '{''sample'', ''channel'', ''frame''},');
        one.transmits = struct('type', 'none');
        refused(@() sonopipe.beamform(rf, one, grid), '{''sample'', ''channel'', ''frame''},');
        for wrong = {rf(:, 1:15, :), rf(:, :, 1:2)}
            message = '';
            try
                sonopipe.beamform(wrong{1}, acquisition, grid);
            catch failure
                message = failure.message;
            end
            assert(~isempty(message) && isempty(strfind(message, 'If it is')), message);
        end
    """)


def test_help_lists_every_function_and_its_example_runs(octave):
    """MATLAB shows this file for `help sonopipe`, and Octave only by its own name."""
    text = str(octave("out.text = evalc('help sonopipe.Contents');")["text"][0])
    assert all(path.stem in text for path in (PACKAGE / "+sonopipe").glob("[!C]*.m"))
    example = text[text.index("acquisition = ") : text.index("Imaging")]
    assert octave(f"{example}\nout.img = img;")["img"].size > 100
