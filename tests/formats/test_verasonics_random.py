"""Whole Verasonics set-ups, drawn at random. Every frame of every subsequence has its own point."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from tests.formats.support import info
from tests.formats.verasonics import Scanner, Shot, interleaved, linear, only, plane, point, save

N = 16
LINE = linear(N)
SIGMAS = {
    "NS200BW": 0.15,
    "NS200BWI": 0.15,
    "custom": 0.15,
    "BS100BW": 0.3,
    "BS67BW": 0.4,
    "BS50BW": 0.5,
}
GRID = '{"x_m": [-0.002, 0.002, 41], "z_m": [0.004, 0.009, 101]}'


@dataclass
class Subsequence:
    n_transmits: int
    points: list  # one for each frame
    shots: list
    firsts: list  # the shot with which each frame begins


def draw_wiring(random):
    """The keys of a Scanner, its columns, and the ways in which one wave is heard."""
    kind = random.choice(["plain", "adapter", "halves", "multiplexer"])
    keys = {"units": random.choice(["mm", "wavelengths"]).item(), "lens": random.uniform(0.5, 2)}
    if kind != "plain":
        keys["connector"] = random.permutation(N + 4)[:N] + 1
    halves = [{"deaf": range(N // 2, N)}, {"deaf": range(N // 2)}]
    if kind != "multiplexer":
        return keys, N + 4 * (kind != "plain"), halves if kind == "halves" else [{}]
    # Two elements share each channel. Both send, and one listens at a time.
    keys["apertures"] = np.tile(random.permutation(N // 2) + 1, 2)[:, None]
    return keys, N // 2, [half | {"aperture": 1} for half in halves]


def draw_waves(random, base):
    kind = random.choice(["plane", "plane", "diverging", "inverted", "elements", "code"])
    n = random.integers(1, 4)
    if kind == "plane":
        return [replace(base, delays=plane(LINE, s)) for s in random.uniform(-0.1, 0.1, n)]
    if kind == "diverging":
        return [replace(base, delays=point(LINE, x, -0.01)) for x in random.uniform(-1e-3, 1e-3, n)]
    if kind == "inverted":
        delays = plane(LINE, random.uniform(-0.1, 0.1))
        return [replace(base, delays=delays), replace(base, delays=delays, polarity=-1)]
    delays = np.full(N, random.uniform(0, 2))
    if kind == "elements":
        return [replace(base, delays=only(delays, e)) for e in random.permutation(N)[: n + 2]]
    senders, weights = np.arange(4) * 4 + random.integers(4), np.zeros((4, N))
    weights[:, senders] = scipy.linalg.hadamard(4)
    return [replace(base, delays=only(delays, senders), weights=row) for row in weights]


def draw_subsequence(random, index, hearings):
    mode = random.choice(list(SIGMAS)).item()
    base = Shot(
        None,
        start_depth=random.uniform(0.1, 4),
        peak=random.uniform(0.5, 2),
        frequency=random.choice([4e6, 5e6, 6.25e6]),
        wait_us=int(random.integers(100, 400)),
        mode=mode,
        n_samples=384 + 24 * index,
        sigma=1e-6 * SIGMAS[mode],
    )
    waves, n_repeats, n_added = draw_waves(random, base), random.integers(1, 5), random.integers(2)
    points = [
        (random.uniform(-8e-4, 8e-4), 0, random.uniform(5e-3, 8e-3)) for _ in range(n_repeats)
    ]
    order = [(k, wave) for k in range(n_repeats) for wave in waves]
    if random.random() < 0.3:
        order.sort(key=lambda firing: waves.index(firing[1]))
    shots, firsts = [], {}
    for k, wave in order:
        firsts.setdefault(k, len(shots))
        for hearing in hearings:
            shot = replace(wave, target=points[k], **hearing)
            for half in interleaved(shot) if mode == "NS200BWI" else [shot]:
                shots += [half] + [replace(half, adds=True)] * n_added
    return Subsequence(len(waves), points, shots, list(firsts.values()))


@pytest.mark.parametrize("seed", range(24))
def test_each_frame_of_a_random_set_up_has_its_point_and_its_time(cpu, seed):
    random = np.random.default_rng(seed)
    keys, n_columns, hearings = draw_wiring(random)
    drawn = [draw_subsequence(random, i, hearings) for i in range(random.integers(1, 4))]
    shots, n_blocks = [shot for part in drawn for shot in part.shots], int(random.integers(1, 3))
    workspace = Scanner(LINE, **keys).record(shots, n_blocks, n_columns=n_columns)
    save(cpu.folder / "scan.mat", workspace, random.choice(["mat5", "mat5z"]))

    listed = info(cpu, "scan.mat")["subsequences"]
    assert [(s["n_transmits"], s["n_repeats"]) for s in listed] == [
        (part.n_transmits, len(part.points)) for part in drawn
    ]
    times_s, first = 1e-6 * np.cumsum([0] + [shot.wait_us for shot in shots]), 0
    for index, part in enumerate(drawn):
        sets = ["--set", f"rf.subsequence={index}", "--set", f"das.grid={GRID}"]
        cpu("replay", "scan.mat", *sets, "-o", f"{index}.h5")
        saved = cpu.saved(f"{index}.h5")
        images = abs(saved["data"])
        iz, ix = np.unravel_index(images.reshape(len(images), -1).argmax(1), images.shape[1:])
        want = np.array(part.points * n_blocks)
        assert_allclose(saved["x_m"][ix], want[:, 0], atol=1.5e-4)
        assert_allclose(saved["z_m"][iz], want[:, 2], atol=1e-4)
        if len(images) > 1 or len(drawn) > 1:
            want_s = np.add.outer(times_s[-1] * np.arange(n_blocks), times_s[first:][part.firsts])
            assert_allclose(saved["timestamp_s"], want_s.ravel(), atol=1e-9)
        first += len(part.shots)
