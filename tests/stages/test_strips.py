"""Elements that are strips. The truth comes from cutting each strip into many points."""

from dataclasses import dataclass

import numpy as np
import pytest
from pytest import approx

from tests import snell
from tests.physics import Scan, error_db
from tests.stages.test_geometry import default_image, delays, distance, point, pulse
from tests.support import imaging, stage

C, NS = 1540.0, 1e-9


@dataclass
class RowColumn:
    """n columns, and then n rows at right angles to them, all turned about z."""

    n: int = 24
    pitch: float = 0.3e-3
    turn: float = 0.0

    @property
    def axes(self):
        """The direction in which the columns step, and that in which the rows do."""
        cos, sin = np.cos(self.turn), np.sin(self.turn)
        return np.array([[cos, sin, 0], [-sin, cos, 0]])

    @property
    def steps(self):
        return (np.arange(self.n) - (self.n - 1) / 2) * self.pitch

    @property
    def centres(self):
        return np.concatenate([np.outer(self.steps, axis) for axis in self.axes])

    @property
    def along(self):
        return np.repeat(self.axes[::-1], self.n, axis=0)

    @property
    def probe(self):
        keys = {"positions_m": self.centres.tolist(), "along": self.along.tolist()}
        return keys | {"length_m": self.n * self.pitch}

    def half(self, which):
        """The columns (0) or the rows (1), as a mask."""
        return np.arange(2 * self.n) // self.n == which

    def pieces(self, count):
        """[strip][piece][xyz]"""
        offsets = np.linspace(-0.5, 0.5, count) * self.n * self.pitch
        return self.centres[:, None] + offsets[:, None] * self.along[:, None]

    def nearest(self, points):
        """[point][strip]"""
        return distance(np.reshape(points, (-1, 1, 1, 3)), self.pieces(601)).min(axis=-1)

    def terms(self, sono, transmits, points, element=0, **keys):
        """When the wave reaches each point, and the weight, with one strip listening."""
        flight, weights = snell.terms(sono, points, None, transmits, self.probe, element, **keys)
        return flight - self.nearest(points)[:, element] / C, weights


def scattered(seed, half=8e-3, depths=(3e-3, 20e-3), n=40):
    rng = np.random.default_rng(seed)
    return np.column_stack([*rng.uniform(-half, half, (2, n)), rng.uniform(*depths, n)])


@pytest.mark.parametrize("turn", [0, 0.6])
def test_a_strip_sends_and_hears_from_its_nearest_point(sono, turn):
    array, points = RowColumn(turn=turn), scattered(1)
    sent = {"type": "single_element", "elements": [30]}
    assert array.terms(sono, sent, points, 5)[0] == approx(array.nearest(points)[:, 30] / C, abs=NS)


def test_a_strip_s_cone_is_a_wedge_as_long_as_the_strip(sono):
    array = RowColumn()
    beside = np.array([[0, 3e-3], [2.4e-3, -3e-3], [2.6e-3, 0], [0, 6e-3], [0, 6.2e-3]])
    points = array.centres[3] + np.column_stack([beside, np.full(5, 0.010)])
    weights = array.terms(sono, {"type": "none"}, points, 3, f_number=2, window="rect")[1]
    assert weights == approx([1, 1, 0, 1, 0], abs=1e-4)


@pytest.mark.parametrize(("turn", "sender"), [(0, 0), (0, 1), (-0.4, 1)])
@pytest.mark.parametrize("kind", ["plane", "diverging", "focused"])
def test_parallel_strips_make_a_plane_or_a_cylinder(sono, kind, turn, sender):
    array = RowColumn(turn=turn)
    across, along = array.axes[sender], array.axes[1 - sender]
    source = np.array([0.4e-3, 8e-3 if kind == "focused" else -5e-3])

    def travel(u, z):
        if kind == "plane":
            return u * np.sin(0.1) + z * np.cos(0.1)
        from_line = np.sign(z - source[1]) * np.hypot(u - source[0], z - source[1])
        return from_line + np.sign(source[1]) * np.hypot(*source)

    u, v, z = np.array([[1e-3, 3e-3, 3e-3], [0, -2e-3, 14e-3], [1e-3, 1e-3, 18e-3]]).T
    lit = np.outer(u, across) + np.outer(v, along) + np.outer(z, [0, 0, 1])
    dark = [[0, 0, 0.004] + 8e-3 * along, [0, 0, 0.004] + 9e-3 * across]
    sending = array.half(sender)
    fired = np.where(sending, travel(np.tile(array.steps, 2), 0) / C, np.nan)
    way = np.sin(0.1) * across + [0, 0, np.cos(0.1)]
    if kind == "plane":
        angles = {"steer_rad": np.arctan2(way[0], way[2]), "elevation_rad": np.arcsin(way[1])}
        stated = {"type": "plane", **angles}
    else:
        stated = point(*(source[0] * across + 1e-3 * along + [0, 0, source[1]]))
    for transmits in (stated | {"apodization": sending.astype(int).tolist()}, delays(fired)):
        times, weights = array.terms(sono, transmits, [*lit, *dark], f_number=0)
        assert times[:3] == approx(travel(u, z) / C, abs=NS)
        assert weights == approx([1, 1, 1, 0, 0], abs=1e-4)
    assert f"1 {kind}" in sono("check", "graph.json").stdout


def test_rows_and_columns_that_fire_together_give_the_first_arrival(sono):
    array, points = RowColumn(), scattered(2)
    fired = 1e-6 + 0.1 * np.tile(array.steps, 2) / C
    want = (fired + array.nearest(points) / C).min(axis=1)
    assert array.terms(sono, delays(fired), points, f_number=0)[0] == approx(want, abs=NS)


def test_a_strip_through_level_layers(sono):
    array, points = RowColumn(turn=0.3), scattered(3, depths=(6e-3, 20e-3))
    media = snell.layers([1480, 3000], 0.005)
    offsets = array.nearest(points * [1, 1, 0])[:, 30]
    got = snell.terms(sono, points, None, None, array.probe, 30, layers=media)[0]
    assert got == approx(snell.level(media, offsets, points[:, 2])[0], abs=NS)


@pytest.mark.parametrize("seed", range(3))
def test_a_point_is_found_in_the_default_volume(sono, seed):
    rng = np.random.default_rng(seed)
    array = RowColumn(int(rng.integers(14, 22)), rng.uniform(0.2e-3, 0.3e-3))
    scan = Scan(t0=5e-6, n_samples=110)
    target = np.array([*rng.uniform(-0.25, 0.25, 2) * array.n * array.pitch, 6e-3])
    legs = distance(array.pieces(41), target) / C
    fired, rf = [], []
    for sender in (0, 1):
        for sine in (-0.15, 0, 0.15):
            lags = sine * np.tile(array.steps, 2) / C
            fired.append(np.where(array.half(sender), lags, None).tolist())
            there = (lags[:, None] + legs)[array.half(sender)].ravel()
            fine = np.arange(0, 10e-6, 5e-9)
            wave = pulse(fine[:, None] - there).sum(axis=1)
            heard = np.interp(scan.time[0] - legs[~array.half(sender)][..., None], fine, wave)
            rf.append(heard.sum(axis=1))
    source = scan.source(
        sono.folder,
        np.float32(rf),
        probe=array.probe,
        transmits={"type": "delays", "delays_s": fired},
        channel_elements=[np.flatnonzero(~array.half(t // 3)).tolist() for t in range(6)],
    )
    saved = default_image(sono, source)
    iz, iy, ix = np.unravel_index(abs(saved["data"][0]).argmax(), saved["data"].shape[1:])
    assert [saved["x_m"][ix], saved["y_m"][iy], saved["z_m"][iz]] == approx(target, abs=0.15e-3)
    assert saved["x_m"][[0, -1]] == approx(array.steps[[0, -1]])


def test_simulate_and_verify_follow_the_strips(sono):
    array, scan, target = RowColumn(8), Scan(n_samples=300), [0.8e-3, 2e-3, 7e-3]
    acquisition = scan.acquisition(probe=array.probe, transmits={"type": "single_element"})
    source = stage(
        "rf",
        "simulate",
        acquisition=acquisition,
        n_samples=300,
        scatterers=[{"position_m": target}],
    )
    leg = array.nearest(target)[0] / C
    want = pulse(scan.time - np.add.outer(leg, leg)[..., None])
    assert error_db(sono.output([source])["data"][0], want) < -45
    grid = {"x_m": [-1e-3, 1e-3, 7], "y_m": [-3e-3, 3e-3, 9], "z_m": [6e-3, 8e-3, 15]}
    sono("verify", sono.config([source, *imaging(grid, f_number=1, window="hann")]))


@pytest.mark.parametrize(
    ("probe", "keys", "beamform", "part"),
    [
        ({"along": None}, {}, {}, "probe.along: missing"),
        ({"length_m": None}, {}, {}, "probe.length_m: missing"),
        ({"length_m": 7.2}, {}, {}, "length_m: need a number"),
        ({"length_m": [0.01] * 3}, {}, {}, "length_m: lists 3 elements"),
        ({"along": [0, 0, 0]}, {}, {}, "strip 0 has no direction"),
        ({}, {"transmits": point(0, 0, -0.01)}, {}, "apodization: must say which strips send"),
        ({}, {}, {"layers": snell.layers([1480, 3000], snell.wavy(5e-3, 1e-3, 0.02))}, "strip 4"),
    ],
)
def test_bad_strips(cpu, probe, keys, beamform, part):
    scan = Scan(8)
    probe = {key: value for key, value in (RowColumn(4).probe | probe).items() if value}
    source = scan.source(cpu.folder, scan.rf(), probe=probe, **keys)
    assert (
        part
        in cpu.run([source, *imaging({"points_m": [[0, 0, 0.01]]}, **beamform)], status=2).stderr
    )
