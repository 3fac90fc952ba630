"""Configs as MATLAB users write them."""

import json

import pytest

from tests.bindings.octave import HELPERS, PACKAGE, Octave, needs_octave
from tests.physics import Scan, around
from tests.support import imaging, stage

pytestmark = needs_octave

SCAN = Scan(n_elements=4, n_samples=64)
ENCODED = {
    "steer_rad": [("0.1", 0.1), ("[0.1; 0.2]", [0.1, 0.2]), ("int8([1 0])", [1, 0])],
    "t0_s": [("pi * 1e-20", 3.141592653589793e-20), ("0.1 + 0.2", 0.1 + 0.2), ("NaN", None)],
    "source_m": [("[1 2 3]", [1, 2, 3]), ("[1 2 3; 4 5 6]", [[1, 2, 3], [4, 5, 6]])],
    "positions_m": [("[1 2 3]", [[1, 2, 3]]), ("{[1 2 3], [4; 5; 6]}", [[1, 2, 3], [4, 5, 6]])],
    "pairs": [("[0 1]", [[0, 1]])],
    "delays_s": [("[0 NaN; -NaN NA]", [[0, None], [None, None]]), ("sparse([0 1])", [0, 1])],
    "apodization": [("[true false]", [1, 0]), ("true", [1])],
    "rf.acquisition.probe.dead_elements": [("3", [3]), ("[]", []), ("0:2", [0, 1, 2])],
    "scatterers": [("struct('a', 1)", [{"a": 1}]), ("struct('a', {1, []})", [{"a": 1}, {}])],
    "axes": [("'sample'", ["sample"]), ("string({'a', 'b'})", ["a", "b"])],
    "deterministic": [("true", True), ("false", False)],
    "name": [(r"""['é "\%s' 10 1]""", 'é "\\%s\n\x01'), ("string('a')", "a"), ("''", "")],
}


def test_values_become_the_json_that_their_key_needs(tmp_path):
    cases = [(key, *case) for key, cases in ENCODED.items() for case in cases]
    lines = [
        f"fprintf(file, '%s\\n', sonopipe.internal.encode({{{text}}}, {{'{key}'}}));"
        for key, text, _ in cases
    ]
    script = "\n".join(["file = fopen('lines.json', 'w');", *lines, "fclose(file);"])
    Octave(tmp_path, PACKAGE, HELPERS / "mocks")(script)
    got = [json.loads(line) for line in (tmp_path / "lines.json").read_text().splitlines()]
    assert got == [{key: want} for key, _, want in cases]


def list_keys(schema):
    """Those that take a list and nothing else."""
    if isinstance(schema, dict):
        for key, rule in schema.get("properties", {}).items():
            if rule.get("type") in ("array", ["array"]):
                yield key
    if isinstance(schema, dict | list):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from list_keys(part)


def test_every_list_may_have_one_item(cpu):
    """A new key that takes a list belongs in encode.m, unless it always has several items."""
    several = {"x_m", "y_m", "z_m", "r_m", "angle_rad", "apex_m", "source_m"}
    several |= {"position_m", "velocity_m_per_s", "from_m", "to_m", "end_m", "center_m"}
    several |= {"amplitude_m", "gate_m", "limits"}
    keys = set(list_keys(json.loads(cpu("stages", "--schema").stdout))) - several
    assert "dead_elements" in keys
    check = "assert(any(sonopipe.internal.encode({{1}}, {{'{0}'}}) == '['), '{0} is no list');"
    Octave(cpu.folder)("\n".join(check.format(key) for key in keys))


@pytest.mark.parametrize("form", ["cell", "struct", "text", "marked", "file", "string"])
def test_every_form_of_config_gives_the_same_image(cpu, form):
    grid = around(0, 0.001, 0.0005, 9)
    rf = SCAN.rf(0, 0.001)
    want = cpu.output([SCAN.source(cpu.folder, rf), *imaging(grid)])["data"][0]
    cpu.config([stage("rf", "push", acquisition=SCAN.acquisition()), *imaging(grid)])
    config = {
        "cell": "num2cell(imaging(acquisition, grid))",
        "struct": "jsondecode(fileread('graph.json'))",
        "text": "fileread('graph.json')",
        "marked": "[char([239 187 191]) fileread('graph.json')]",
        "file": "'graph.json'",
        "string": "string('graph.json')",
    }[form]
    script = f"""
        p = sonopipe.Pipeline({config}, string('device'), string('cpu'));
        assert(p.process(rf), want, 1e-4);
        assert(p.peek(string('sum')), want, 1e-4);
    """
    octave = Octave(cpu.folder, PACKAGE, HELPERS / "mocks")
    octave(script, rf=rf.T, want=want, acquisition=SCAN.acquisition(), grid=grid)


def test_single_waves_and_elements_are_taken(tmp_path):
    script = """
        waves = {struct('type', 'plane', 'steer_rad', 0), ...
                 struct('type', 'point', 'source_m', [0 0 -1], 'apodization', true(4, 1)), ...
                 struct('type', 'delays', 'delays_s', [0; 0; 0; 0])};
        want = sonopipe.beamform(rf, acquisition, grid, 'f_number', 0);
        for wave = waves
            acquisition.transmits = wave{1};
            got = sonopipe.beamform(rf, acquisition, grid, 'f_number', 0);
            assert(got, want, 0.02 * max(abs(want(:))));
        end
        acquisition.transmits = struct('type', 'single_element', 'elements', 2);
        acquisition.probe.dead_elements = 1;
        want = sonopipe.beamform(rf, acquisition, grid);
        rf(:, 2) = 1e3;
        assert(sonopipe.beamform(rf, acquisition, grid), want, 1e-4);
    """
    rf, grid = SCAN.rf(0, 0.001).T, around(0, 0.001, 0.0002, 9)
    Octave(tmp_path)(script, rf=rf, acquisition=SCAN.acquisition(), grid=grid)


def test_bad_configs_name_the_key(tmp_path):
    script = """
        with = @(varargin) @() sonopipe.beamform(rf, setfield(acquisition, varargin{:}), grid);
        refused(with('t0_s', Inf), 'stages(1).acquisition.t0_s: need finite');
        refused(with('t0_s', NaN), 'acquisition.t0_s');
        refused(with('t0_s', 1i), 'complex');
        refused(with('t0_s', ones(2, 2, 2)), 'got 2x2x2 double');
        refused(with('t0_s', @sin), 'got 1x1 function_handle');
        refused(with('transmits', 'type', ['pl'; 'an']), 'need text, got 2x2 char');
        refused(with('probe', 'dead_elements', [false true false false]), 'got 1x4 logical');
        refused(with('probe', 'pitch', 1), 'did you mean "pitch_m"');
        refused(@() sonopipe.beamform(rf), 'acquisition');
        refused(@() sonopipe.beamform(rf, 5, grid), 'acquisition');
        refused(@() sonopipe.beamform(rf, acquisition, setfield(grid, 'x_m', 1:9)), 'last, count');
        refused(@() sonopipe.beamform(rf, acquisition, grid, 'fnumber', 1), '"f_number"');
        refused(@() sonopipe.beamform(rf, acquisition, grid, 'type', 'x'), 'not an option');
        refused(@() sonopipe.beamform(rf, acquisition, grid, 'device', 'gpu'), 'cuda');
        refused(@() sonopipe.beamform(rf, acquisition, grid, 'n_threads', -1), 'n_threads');
        refused(@() sonopipe.Pipeline(), 'need a config');
        refused(@() sonopipe.Pipeline(3), 'got 1x1 double');
        refused(@() sonopipe.Pipeline('{"stages": ['), 'not valid JSON');
        refused(@() sonopipe.Pipeline(['# mine' 10 '{}']), 'line 1, column 1: not valid JSON');
        refused(@() sonopipe.Pipeline('absent.json'), 'absent.json', 'sonopipe:io');
        refused(@() sonopipe.Pipeline(imaging(acquisition, grid), 'devise', 'cpu'), 'devise');
        refused(@() sonopipe_mex(), 'sonopipe.Pipeline');
    """
    Octave(tmp_path)(script, rf=SCAN.rf().T, acquisition=SCAN.acquisition(), grid=around())
