"""measure, focus and verify from Python and Octave: a Gaussian of known width, regions of known
levels, and echoes that were made at a known speed."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import sonopipe
from tests.bindings import python_support  # noqa: F401 (it says where the library is)
from tests.bindings.octave import Octave, needs_octave
from tests.support import imaging, stage
from tests.tools import test_measure
from tests.tools.test_focus import GRID, SCAN, STATED, points
from tests.tools.test_measure import axes, gaussian

pytestmark = pytest.mark.unsanitized

PLANE = {"x_m": [-0.004, 0.004, 81], "z_m": [0.018, 0.022, 61]}
Z, X = axes(PLANE)
SPOT = 700 * gaussian((X - 0.00123, 0.83e-3), (Z - 0.020317, 0.41e-3))
TRUTH = {
    "x_m": 0.00123,
    "z_m": 0.020317,
    "envelope": 700,
    "lateral_width_m": 0.83e-3,
    "axial_width_m": 0.41e-3,
}
STEPS = np.where(X < 0, 1.0, 10.0)
BOXES = {"left": {"box": [-0.004, -0.001, 0, 1]}, "right": {"box": [0.001, 0.004, 0, 1]}}

SPEED = 1490.0
RF = points(replace(SCAN, c=SPEED))
ACQUISITION = replace(SCAN, c=STATED).acquisition()
RANGE = (1400, 1600, 9)


def check_spot(result):
    (point,) = result["points"]
    assert {key: point[key] for key in TRUTH} == approx(TRUTH, rel=3e-3)


@pytest.mark.parametrize(
    ("image", "quantity"),
    [
        (SPOT, None),
        ((SPOT * np.exp(4e4j * Z)).astype("c8"), None),
        (np.asfortranarray(SPOT**2), "power"),
        (20 * np.log10(SPOT + 1e-9), "decibels"),
    ],
)
def test_an_array_gives_the_width_of_its_gaussian(image, quantity):
    check_spot(sonopipe.measure(image, PLANE, quantity=quantity))


def test_points_frames_and_regions_are_chosen_as_by_the_flags():
    other = 7000 * gaussian((X + 0.003, 5e-4), (Z - 0.019, 5e-4))
    frames = np.stack([STEPS, SPOT + other])
    check_spot(sonopipe.measure(frames, PLANE, frame=1, point=(0.001, 0.02), radius=5e-4))
    both = sonopipe.measure(
        frames, PLANE, frame=1, point=np.array([[-0.003, 0.019], [0.001, 0.02]])
    )
    assert [point["envelope"] for point in both["points"]] == approx([7000, 700], rel=1e-3)
    for region in (BOXES, BOXES | {"right": "box:0.001,0.004,0,1"}):
        (contrast,) = sonopipe.measure(frames, PLANE, region=region)["contrasts"]
        assert (contrast["region"], contrast["contrast_db"]) == ("left", approx(-20))


def test_a_file_its_recording_and_its_frames_agree_with_the_command(cpu):
    test_measure.save(cpu, PLANE, 0.1 * SPOT, SPOT)
    path = cpu.folder / test_measure.convert(cpu, "log_compress")
    printed = test_measure.measure(cpu, path, "--frame=1")
    check_spot(printed)
    assert sonopipe.measure(path, frame=1) == printed
    assert sonopipe.measure(sonopipe.read(path), frame=1) == printed
    with sonopipe.Pipeline({"stages": [stage("db", "replay", path=path)]}) as pipeline:
        _, second = pipeline
        assert sonopipe.measure(second, pipeline.describe())["points"] == printed["points"]


@pytest.mark.parametrize(
    ("image", "keys", "words"),
    [
        (SPOT, {"grid": None}, "grid: missing"),
        (SPOT.T, {}, r"shape: the grid needs float64 \[61, 81\]"),
        (-SPOT, {}, "quantity: pixel .* is negative"),
        (SPOT, {"quantity": "velocity"}, "quantity: "),
        (SPOT, {"frame": 1}, "^frame: there is no frame 1"),
        (SPOT, {"point": [(0, 0.02), (1, 20)]}, r"point\[1\]: no pixel is within radius"),
        (SPOT, {"point": (0.02,)}, "point: need X,Z"),
        (SPOT, {"region": {"a": {"disk": (0, 0.02)}}}, 'region "a": need a name and then'),
        (SPOT, {"region": {"a" * 70: BOXES["left"]}}, "at most 63 bytes"),
        (SPOT, {"region": {"a": "disk"}}, "need SHAPE:NUMBERS"),
        (
            SPOT[None],
            {"grid": {"dtype": "float32", "axes": ["transmit", "z", "x"], "grid": PLANE}},
            "an image for each transmit",
        ),
    ],
)
def test_what_cannot_be_measured_is_refused(image, keys, words, capfd):
    with pytest.raises(sonopipe.InputError, match=words):
        sonopipe.measure(image, **{"grid": PLANE} | keys)
    assert capfd.readouterr() == ("", "")


def test_focus_finds_the_speed_from_every_kind_of_source(tmp_path, device, capfd):
    frames = np.stack([points(replace(SCAN, c=1560.0)), RF])
    path = tmp_path / "rf.npy"
    np.save(path, frames)
    config = {"stages": [stage("rf", "replay", path="rf.npy", acquisition=ACQUISITION)]}
    config["stages"] += imaging(GRID)
    (tmp_path / "graph.json").write_text(json.dumps(config))
    for source in [
        (frames, ACQUISITION, GRID),
        (path, ACQUISITION, GRID),
        (sonopipe.read(path, acquisition=ACQUISITION), None, GRID),
        (tmp_path / "graph.json",),
    ]:
        result = sonopipe.focus(*source, frame=1, range=RANGE, device=device)
        assert (result["verdict"], result["stated"]) == ("peak", STATED)
        assert result["best"] == approx(SPEED, abs=5)
        assert sonopipe.verify(frames[0] if source[0] is frames else source[0], *source[1:])["ok"]
    assert capfd.readouterr() == ("", "")


def test_the_focused_config_puts_the_targets_in_their_places():
    result = sonopipe.focus(RF, ACQUISITION, GRID, range=RANGE, print_config=True)
    with sonopipe.Pipeline(result["config"]) as pipeline:
        pipeline.set("das.grid", {"x_m": [0, 0.003, 61], "z_m": [0.014, 0.0165, 101]})
        (point,) = sonopipe.measure(pipeline.process(RF), pipeline.describe())["points"]
    assert (point["x_m"], point["z_m"]) == approx((0.00133, 0.0152), abs=6e-5)


def test_a_curve_with_no_peak_is_a_result_and_bad_options_are_errors():
    result = sonopipe.focus(RF, ACQUISITION, GRID, range=(1520, 1700, 5), print_config=True)
    assert (result["verdict"], result["best"], "config" in result) == ("at_end", None, False)
    for keys, words in [
        ({"range": (1600, 1500)}, "^range: need LOW,HIGH"),
        ({"range": (1500,)}, "^range: need"),
        ({"key": "rf.acquisition.t0_s"}, "^range: missing"),
        ({"frame": 1}, "^frame: there is no frame 1"),
    ]:
        with pytest.raises(sonopipe.InputError, match=words):
            sonopipe.focus(RF, ACQUISITION, GRID, **keys)


@needs_octave
def test_octave_measures_focuses_and_verifies(tmp_path):
    volume = {"x_m": [-0.002, 0.002, 41], "y_m": [-0.002, 0.002, 21], "z_m": [0.019, 0.021, 31]}
    z, y, x = axes(volume)
    script = """
        r = sonopipe.measure(cat(3, steps, spot), plane, 'frame', 1, 'point', [0.001, 0.02]);
        p = r.points;
        out.spot = [p.x_m, p.z_m, p.envelope, p.lateral_width_m, p.axial_width_m];
        r = sonopipe.measure(steps, plane, 'region', boxes);
        out.contrast = r.contrasts.contrast_db;
        r = sonopipe.measure(ball, volume);
        point = r.points;
        out.widths = [point.lateral_width_m, point.elevation_width_m, point.axial_width_m];
        refused(@() sonopipe.measure(spot', plane), 'does not fit the grid');

        result = sonopipe.focus(rf, acquisition, grid, 'range', range, 'print_config', true);
        out.best = result.best;
        p = sonopipe.Pipeline(result.config);
        img = p.process(rf);
        r = sonopipe.measure(img, p.describe(), 'point', [0.00133, 0.0152]);
        point = r.points;
        out.place = [point.x_m, point.z_m];
        r = sonopipe.verify(rf, acquisition, grid);
        out.ok = r.ok;
    """
    out = Octave(tmp_path)(
        script,
        **{"spot": SPOT, "steps": STEPS, "plane": PLANE, "boxes": BOXES, "volume": volume},
        ball=gaussian((x, 6e-4), (y, 1.5e-3), (z - 0.02, 5e-4)).transpose(0, 2, 1),
        **{"rf": RF.T, "acquisition": ACQUISITION, "grid": GRID, "range": RANGE},
    )
    assert out["spot"][0] == approx(list(TRUTH.values()), rel=3e-3)
    assert out["contrast"].item() == approx(-20)
    assert out["widths"][0] == approx([6e-4, 1.5e-3, 5e-4], rel=5e-3)
    assert out["best"].item() == approx(SPEED, abs=5)
    assert out["place"][0] == approx((0.00133, 0.0152), abs=1e-4)
    assert out["ok"].item()
