"""sonopipe.read of a file that holds B-mode and Doppler."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sonopipe
from tests.bindings import python_support  # noqa: F401 - it names the library to load
from tests.formats.test_subsequences import numbered, spell
from tests.formats.verasonics import save

pytestmark = pytest.mark.unsanitized


def test_read_gives_a_subsequence_with_its_times(tmp_path):
    scan = sonopipe.read(save(tmp_path / "scan.mat", numbered(spell("AB CCC"))), subsequence=1)
    assert_array_equal(scan.data[:, 0, 0, 0], [2, 3, 4])
    assert_allclose(scan.timestamp_s, [400e-6, 600e-6, 800e-6])


def test_a_port_is_pulled_while_another_is_stored_whole(tmp_path):
    path = save(tmp_path / "scan.mat", numbered(spell("AB* " + "C" * 50), 2))
    stages = [
        {"name": "rf", "type": "replay", "path": str(path), "batch_frames": 1},
        {"type": "save", "input": "rf:1", "path": str(tmp_path / "doppler.h5")},
    ]
    with sonopipe.Pipeline({"stages": stages}, device="cpu", output="rf:0") as pipeline:
        assert [frame.data[0, 0, 0] for frame in pipeline] == [0, 100]
    assert len(sonopipe.read(tmp_path / "doppler.h5").data) == 100
