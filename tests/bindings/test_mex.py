"""Arrays and images through the MEX file, under both of Octave's complex APIs."""

import subprocess

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

from tests.bindings.octave import HELPERS, PACKAGE, Octave, compile_interleaved, needs_octave
from tests.physics import Scan, error_db, noise
from tests.stages.test_recordings import check_steel_pins
from tests.support import ROOT, recording

pytestmark = needs_octave

SCAN = Scan(n_elements=16, n_samples=300, angles=[-0.1, 0.0, 0.1])
GRID = {"x_m": [-0.001, 0.002, 13], "z_m": [0.004, 0.007, 21]}
IQ = SCAN.acquisition(demodulation_frequency_hz=SCAN.fc)
IQ["transmits"]["steer_rad"] = np.array(SCAN.angles)


def reference(iq):
    """[z, x, transmit, frame] from [frame][transmit][channel][sample]"""
    grid = {key: (first, last, int(count)) for key, (first, last, count) in GRID.items()}
    return SCAN.beamform(iq, grid).transpose(2, 3, 1, 0)


@pytest.fixture(scope="module")
def interleaved(tmp_path_factory):
    return compile_interleaved(tmp_path_factory.mktemp("interleaved"))


@pytest.fixture(params=["separate", "interleaved"])
def either(request, tmp_path):
    first = [request.getfixturevalue("interleaved")] if request.param == "interleaved" else []
    return Octave(tmp_path, *first, PACKAGE)


@pytest.fixture
def octave(tmp_path):
    return Octave(tmp_path)


def test_steel_pins(octave, device):
    script = """
        acquisition = struct('sample_rate_hz', 50e6, 'center_frequency_hz', 3.5e6, ...
                             'sound_speed_m_per_s', 1480, 't0_s', 39.3e-6);
        acquisition.probe = struct('n_elements', 32, 'pitch_m', 1e-3);
        acquisition.transmits.type = 'single_element';
        grid = struct('x_m', [-0.016 0.016 321], 'z_m', [0.032 0.052 401]);
        out.img = sonopipe.beamform(data, acquisition, grid, 'device', device);
    """
    data = scipy.io.loadmat(recording("ArraySteelPins.mat"))["data"]
    data = np.stack(list(data.flat), axis=-1) if data.dtype == object else data
    image = octave(script, data=data, device=device)["img"]
    xs, zs = np.linspace(-0.016, 0.016, 321), np.linspace(0.032, 0.052, 401)
    saved = {"data": [image], "x_m": xs, "z_m": zs}
    check_steel_pins(saved)


def test_every_class_goes_in_and_out_as_it_is(either):
    script = """
        acquisition.transmits.steer_rad = 0;
        rand('seed', 1);
        for name = {'int16', 'int32', 'single', 'double'}
            rf = cast(6e4 * (rand(784, 48, 3, 2) - 0.5), name{1});
            kinds = {rf, rf(:, :, :, 1), rf(:, :, 1)};
            if isfloat(rf)
                kinds{end + 1} = complex(rf, flip(rf));
            end
            for kind = kinds
                source = struct('name', 'rf', 'type', 'push', 'acquisition', acquisition);
                source.acquisition.transmits.steer_rad = zeros(1, size(kind{1}, 3));
                if iscomplex(kind{1})
                    source.acquisition.demodulation_frequency_hz = 5e6;
                end
                p = sonopipe.Pipeline(source);
                assert(p.process(kind{1}), kind{1});
                assert(p.peek('rf'), kind{1}(:, :, :, end));
            end
        end
        p = sonopipe.Pipeline(struct('name', 'rf', 'type', 'push', 'acquisition', acquisition));
        back = p.process(ones(784, 48, 'int16'));
        out.bytes = sizeof(back);
    """
    assert either(script, acquisition=Scan(n_elements=48).acquisition())["bytes"] == 75264


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_images_of_iq_match_the_reference(either, device, dtype):
    script = """
        keys = {'f_number', 0, 'transmit_weights', 'none', 'precision', 'float32', ...
                'device', device};
        out.all = sonopipe.beamform(iq, acquisition, grid, keys{:});
        stages = imaging(acquisition, grid);
        stages(3).transmit_weights = 'none';
        stages(3).precision = 'float32';
        p = sonopipe.Pipeline(stages, 'device', device);
        out.one = p.process(iq(:, :, :, 2));
        out.fused = p.peek('das');
        info = p.describe('das');
        assert(info.axes, {'z', 'x', 'transmit'});
        assert(info.shape, size(out.fused));
        p = sonopipe.Pipeline(stages, 'device', device, 'output', 'das');
        out.each = p.process(iq);
    """
    iq = noise(4, 3, 16, 300).astype(dtype)
    out, want = either(script, iq=iq.T, acquisition=IQ, grid=GRID, device=device), reference(iq)
    assert out["all"].dtype == np.complex64
    assert error_db(out["all"], want.sum(axis=2)) < -60
    assert error_db(out["one"], want[..., 1].sum(axis=2)) < -60
    assert error_db(out["fused"], want[..., 1]) < -60
    assert error_db(out["each"], want) < -60


def test_each_kind_of_grid_has_the_point_where_it_is(octave):
    script = """
        image = @(grid) abs(sonopipe.beamform(rf, acquisition, grid));
        out.volume = image(struct('x_m', [-1e-3 2e-3 7], 'y_m', [0 9e-3 4], ...
                                  'z_m', [4e-3 6e-3 5]));
        out.sector = image(struct('r_m', [hypot(1, 5) / 1e3 + [-1 2] / 1e3, 4], ...
                                  'angle_rad', [atan(0.2) + [-0.4 0.2], 7]));
        out.points = image(struct('points_m', [0 0 5; 1 0 6; 1 0 5] / 1e3));
        out.point = image(struct('points_m', [1 0 5] / 1e3));
        [img, info] = sonopipe.beamform(rf, acquisition);
        [~, at] = max(abs(img(:)));
        [z, x] = ind2sub(size(img), at);
        along = @(axis, i) axis(1) + (i - 1) * (axis(2) - axis(1)) / (axis(3) - 1);
        out.found = [along(info.grid.x_m, x), along(info.grid.z_m, z)];
    """
    out = octave(script, rf=SCAN.rf(0.001, 0.005).T, acquisition=SCAN.acquisition())
    for name, shape, at in [
        ("volume", (5, 7, 4), (2, 4, 0)),
        ("sector", (4, 7), (1, 4)),
        ("points", (3, 1), (2, 0)),
    ]:
        assert out[name].shape == shape
        assert np.unravel_index(out[name].argmax(), shape) == at
    assert out["point"].item() == approx(out["points"].max(), rel=1e-3)
    assert_allclose(out["found"][0], [0.001, 0.005], atol=1.6e-4)


def test_options_change_between_frames_or_are_refused(octave):
    script = """
        stages = imaging(acquisition, grid);
        p = sonopipe.Pipeline(stages);
        p.set('das.interpolation', 'cubic');
        before = p.process(rf);
        p.set('das.f_number', 1.5, 'rf.acquisition.sound_speed_m_per_s', 1500);
        refused(@() p.set('das.f_number', 2, 'das.grid.x_m', [0 1e-3 5]), 'counts cannot');
        refused(@() p.set('das.f_numbr', 2), 'f_number');
        refused(@() p.set('das.f_number'), 'pairs');
        refused(@() p.get('nowhere.f_number'), 'nowhere');
        assert(p.get('das.f_number'), 1.5);
        acquisition.sound_speed_m_per_s = 1500;
        want = sonopipe.beamform(rf, acquisition, grid, 'f_number', 1.5, 'interpolation', 'cubic');
        assert(norm(p.process(rf) - want) < 0.01 * norm(before - want));
        report = p.report();
        assert({report.stages.name}, {stages.name});
        assert([report.stages.frames_out], [2 2 2 2]);
        [~, frame] = p.peek('iq');
        assert(frame.sequence, 1);
        result = p.verify(rf);
        assert(result.ok && numel(result.edges) == 3);
    """
    octave(script, rf=SCAN.rf(0.001, 0.005).T, acquisition=SCAN.acquisition(), grid=GRID)


def test_bad_arrays_are_refused_and_the_pipeline_goes_on(either):
    script = """
        p = sonopipe.Pipeline(imaging(acquisition, grid));
        refused(@() p.peek('iq'), 'no frame yet');
        refused(@() p.pull(), 'no frame yet');
        refused(@() p.process(rf(:, 1:15, :)), '16 elements, but a frame has 15');
        refused(@() p.process(cat(5, rf, rf)), 'got 300x16x3x1x2 single');
        want = p.process(rf);
        for bad = {uint8(1), int64(1), 'text', true, {rf}, struct('rf', rf), @sin, p}
            refused(@() p.process(bad{1}), ['int16, int32, single or double, got ' class(bad{1})]);
            refused(@() p.verify(bad{1}), class(bad{1}));
        end
        refused(@() p.process(sparse(300, 16)), 'got sparse double');
        refused(@() p.process([]), 'empty');
        refused(@() p.process(1:300), 'got 1x300 double');
        refused(@() p.process(double(rf)), 'of 300x16x3 single, got 300x16x3 double');
        refused(@() p.process(complex(rf, 1)), 'got 300x16x3 complex single');
        refused(@() p.process(permute(rf, [2 1 3])), 'got 16x300x3 single');
        refused(@() p.process(cat(6, rf, rf)), 'got 6 dimensions');
        refused(@() p.process(cat(4, rf, NaN * rf)), 'NaN');
        refused(@() p.peek('id'), '"iq"');
        refused(@() p.peek(3), 'stage: need text, got 1x1 double');
        assert(isempty(p.pull()));
        assert(p.process(rf), want, 1e-4);
    """
    either(script, rf=SCAN.rf(0.001, 0.005).T, acquisition=SCAN.acquisition(), grid=GRID)


def test_warnings_have_an_identifier(octave):
    script = """
        sonopipe.beamform(0 * rf, acquisition, grid);
        [message, identifier] = lastwarn();
        assert(identifier, 'sonopipe:warning');
        assert(any(strfind(message, 'all zero')));
        warning('error', 'sonopipe:warning');
        p = sonopipe.Pipeline(imaging(acquisition, grid));
        refused(@() p.process(0 * rf), 'all zero', 'sonopipe:warning');
        assert(any(any(p.process(rf))));
    """
    octave(script, rf=SCAN.rf(0.001, 0.005).T, acquisition=SCAN.acquisition(), grid=GRID)


def test_a_plugin_runs_and_its_failure_is_an_error(octave):
    words = ["cc", "-shared", "-fPIC", f"-I{ROOT}", "-o", "gain.so", HELPERS / "gain.c"]
    subprocess.run(words, cwd=octave.folder, check=True)
    script = """
        stages = {struct('name', 'rf', 'type', 'push', 'acquisition', acquisition), ...
                  struct('name', 'twice', 'type', 'gain', 'gain', 2)};
        refused(@() sonopipe.Pipeline(stages), 'no stage type is named "gain"');
        refused(@() sonopipe.load_plugin('in.mat'), 'plugin');
        sonopipe.load_plugin('gain.so');
        clear -functions
        p = sonopipe.Pipeline(stages);
        out.twice = p.process(rf);
        stages{2}.gain = -1;
        p = sonopipe.Pipeline(stages);
        refused(@() p.process(rf), '100% negative %s');
        refused(@() p.process(rf), 'stage "twice"');
    """
    rf = SCAN.rf(0.001, 0.005).T
    assert_array_equal(octave(script, rf=rf, acquisition=SCAN.acquisition())["twice"], 2 * rf)


def test_gpu_arrays_against_a_mock(tmp_path):
    built = compile_interleaved(tmp_path, "-DSONO_MEX_GPU", "-include", "gpu/mxGPUArray.h")
    script = """
        stages = imaging(acquisition, grid);
        stages(3).transmit_weights = 'none';
        p = sonopipe.Pipeline(stages, 'device', 'cpu', 'output', 'das');
        each = p.process(gpuArray(iq));
        assert(class(each), 'gpuArray');
        out.each = gather(each);
        refused(@() p.process(gpuArray(uint8(1))), 'int16, int32, single or double');
        refused(@() p.process(gpuArray(iq(1:9, :, :, 1))), 'got 9x16x3 complex single');
        out.one = gather(p.process(gpuArray(iq(:, :, :, 2))));
    """
    iq = noise(2, 3, 16, 300)
    out = Octave(tmp_path, built, PACKAGE, HELPERS / "mocks")(
        script, iq=iq.T, acquisition=IQ, grid=GRID
    )
    assert error_db(out["each"], reference(iq)) < -60
    assert error_db(out["one"], reference(iq)[..., 1]) < -60


def test_a_build_without_gpu_arrays_says_so(tmp_path):
    script = """
        p = sonopipe.Pipeline(imaging(acquisition, grid));
        refused(@() p.process(gpuArray(1)), 'built without gpuArray');
    """
    Octave(tmp_path, PACKAGE, HELPERS / "mocks")(script, acquisition=IQ, grid=GRID)
