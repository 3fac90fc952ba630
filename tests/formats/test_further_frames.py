"""The axes repeat and wavelength, which count further frames, in files and from programs."""

import numpy as np
import pytest

from tests.formats.support import assert_same, read, refusal, replay, samples, write_arrays
from tests.physics import Scan, around
from tests.support import imaging, stage

LENGTHS = {"frame": 2, "repeat": 3, "wavelength": 4, "transmit": 2, "channel": 5, "sample": 7}
WITHIN = ["transmit", "channel", "sample"]


def draw(seed, most_axes=6, lengths=LENGTHS, dtype="int16"):
    """An array with its axes in a random order, their names, and the frames that it stands for."""
    rng = np.random.default_rng(seed)
    counters = [["repeat"], ["wavelength"], ["repeat", "wavelength"]][seed % 3]
    axes = [*counters, "channel", "sample"]
    axes += [name for name in ("frame", "transmit") if rng.random() < 0.7]
    axes = [str(name) for name in rng.permutation(axes[:most_axes])]
    if seed % 4 == 0:
        axes.sort(key=lambda name: list(LENGTHS).index(name))
    array = samples([lengths[name] for name in axes], dtype)
    order = sorted((name for name in axes if name not in WITHIN), key=lambda name: name != "frame")
    order += [name for name in WITHIN if name in axes]
    frames = array.transpose([axes.index(name) for name in order])
    n_transmits = lengths["transmit"] if "transmit" in axes else 1
    return array, axes, frames.reshape(-1, n_transmits, lengths["channel"], lengths["sample"])


def store(runner, kind, array, axes):
    if kind == "raw":
        array.tofile(runner.folder / "in.dat")
        shape = [n for n, name in zip(array.shape, axes, strict=True) if name != "frame"]
        return replay("in.dat", axes=axes, dtype=array.dtype.name, shape=shape)
    if kind in ("npy", "fortran"):
        np.save(runner.folder / "in.npy", np.asfortranarray(array) if kind == "fortran" else array)
        return replay("in.npy", axes=axes)
    write_arrays(runner.folder / "in.dat", kind, {"rf": array})
    return replay("in.dat", axes=axes, variable="rf")


@pytest.mark.parametrize("seed", range(36))
def test_any_order_in_any_container(cpu, seed):
    kind = ["raw", "npy", "fortran", "mat5", "mat5z", "mat73", "hdf5"][seed % 7]
    array, axes, frames = draw(seed)
    source = store(cpu, kind, array, axes)
    assert_same(read(cpu, source), frames)
    if "wavelength" in axes:
        place = axes.index("wavelength")
        after = LENGTHS["repeat"] if "repeat" in axes[place:] else 1
        chosen = frames.reshape(-1, 4, after, *frames.shape[1:])[:, 2]
        assert_same(read(cpu, source | {"wavelength": 2}), chosen.reshape(-1, *frames.shape[1:]))


def test_a_block_of_many_repeats_is_read_a_few_frames_at_a_time(cpu):
    array = samples((2, 21, 2, 16, 8192), "uint16")
    source = store(cpu, "npy", array, ["frame", "repeat", "wavelength", "channel", "sample"])
    assert_same(read(cpu, source), array.reshape(84, 1, 16, 8192).astype("int32"))


def test_info_counts_them(cpu):
    np.save(cpu.folder / "in.npy", samples((2, 3, 4, 5, 7)))
    axes = 'rf.axes=["repeat","wavelength","channel","sample"]'
    text = cpu("info", "in.npy", "--set", axes).stdout
    assert "24 frames of int16 [transmit 1, channel 5, sample 7]" in text
    assert "2 x 3 repeats x 4 wavelengths" in text


def test_an_ensemble_never_mixes_wavelengths(cpu):
    scan = Scan(n_elements=5, n_samples=64)
    source = store(cpu, "npy", samples((4, 2, 5, 64)), ["wavelength", "channel", "sample"])
    source["acquisition"] = scan.acquisition()
    flow = [stage("many", "ensemble", n_frames=4), stage("power", "power_doppler")]
    stages = imaging(around(z=0.001, half=5e-4, count=5))
    assert "wavelengths in turn" in cpu.run([source, *stages, *flow], status=2).stderr
    assert len(cpu.output([source | {"wavelength": 1}, *stages, *flow])["data"]) == 1
    assert "wavelength: " in refusal(cpu, source | {"wavelength": 2})

    cpu.output([source, *stages])
    saved = stage("in", "replay", path="out.h5")
    assert "wavelengths in turn" in cpu.run([saved, *flow], status=2).stderr
