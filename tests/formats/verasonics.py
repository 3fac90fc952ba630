"""Verasonics workspaces, with echoes summed over every sending element by Huygens' principle."""

from dataclasses import dataclass, field

import hdf5storage
import numpy as np
import scipy.io

C = 1540.0
FREQUENCY = 5e6
WAVELENGTH = C / FREQUENCY
THINNING = {"NS200BW": 1, "BS100BW": 2, "BS50BW": 4}


def linear(n=48, pitch=0.3e-3):
    """[element]: x, y, z, azimuth, elevation"""
    return np.outer((np.arange(n) - (n - 1) / 2) * pitch, [1, 0, 0, 0, 0])


def curved(n=48, pitch=0.3e-3, radius=0.02):
    angle = linear(n, pitch)[:, 0] / radius
    zero = 0 * angle
    return np.c_[radius * np.sin(angle), zero, radius * (np.cos(angle) - 1), angle, zero]


def matrix(n=8, pitch=0.6e-3):
    x, y = np.meshgrid(linear(n, pitch)[:, 0], linear(n, pitch)[:, 0])
    return np.c_[x.ravel(), y.ravel(), np.zeros((n * n, 3))]


def from_zero(path):
    return (path - np.nanmin(path)) / WAVELENGTH


def plane(elements, steer=0.0, elevation=0.0):
    """Delays in periods."""
    way = [np.sin(steer) * np.cos(elevation), np.sin(elevation), np.cos(steer) * np.cos(elevation)]
    return from_zero(elements[:, :3] @ way)


def point(elements, x, z):
    """A focus, or for z < 0 a source behind the probe."""
    return from_zero(-np.sign(z) * np.linalg.norm(elements[:, :3] - [x, 0, z], axis=1))


def only(delays, senders):
    kept = np.full(len(delays), np.nan)
    kept[senders] = delays[senders]
    return kept


@dataclass
class Shot:
    delays: np.ndarray | None  # NaN is silent; None is an event with no transmit
    aperture: int = 0  # of the multiplexer, from 1
    start_depth: float = 5.0
    peak: float = 1.5
    deaf: tuple = ()  # elements whose receive apodization is 0
    adds: bool = False


@dataclass
class Scanner:
    elements: np.ndarray = field(default_factory=linear)
    units: str = "wavelengths"
    lens: float = 2.0
    connector: np.ndarray | None = None
    apertures: np.ndarray | None = None  # [element][aperture]
    short_lists: bool = False
    target: tuple = (0.0, 0.0, 0.030)
    sigma: float = 0.125e-6

    def __post_init__(self):
        if self.connector is None:
            self.connector = np.arange(len(self.elements)) + 1
        unit = 1e-3 if self.units == "mm" else WAVELENGTH
        trans = {
            "units": self.units,
            "frequency": FREQUENCY / 1e6,
            "numelements": len(self.elements),
            "ElementPos": self.elements / [unit, unit, unit, 1, 1],
            "elementWidth": 0.27e-3 / unit,
            "lensCorrection": self.lens * WAVELENGTH / unit,
            "ConnectorES": self.connector[:, None],
        }
        if self.apertures is not None:
            trans["HVMux"] = {"ApertureES": self.apertures}
        # Lists are struct arrays, and the tuple is a cell.
        self.workspace = {
            "Trans": trans,
            "Resource": {"Parameters": {"speedOfSound": C, "simulateMode": 1}, "RcvBuffer": []},
            "SeqControl": [
                {"command": "timeToNextAcq", "argument": 200},
                {"command": "transferToHost", "argument": []},
                {"command": "jump", "argument": 1},
            ],
            "RcvData": (),
        } | {name: [] for name in ("TW", "TX", "Receive", "Event")}

    def columns(self, shot):
        return self.apertures[:, shot.aperture - 1] if shot.aperture else self.connector

    def listed(self, shot, values):
        return values[self.columns(shot) > 0] if self.short_lists else values

    def traces(self, shot, n_samples):
        """[element][sample] at four samples a period."""
        periods = np.linalg.norm(self.elements[:, :3] - self.target, axis=1) / WAVELENGTH
        arrivals = np.zeros(1)
        if shot.delays is not None and not np.isnan(shot.delays).all():
            arrivals = (shot.delays + periods)[~np.isnan(shot.delays)] + self.lens + shot.peak
        t = 2 * shot.start_depth + np.arange(n_samples) / 4 - (periods + self.lens)[:, None]
        spread = self.sigma * FREQUENCY
        pulses = (
            np.exp(-0.5 * ((t - a) / spread) ** 2) * np.cos(2 * np.pi * (t - a)) for a in arrivals
        )
        return 8000 * sum(pulses) / len(arrivals)

    def add(self, name, **entry):
        self.workspace[name].append(entry)
        return len(self.workspace[name])

    def add_transmit(self, shot):
        if shot.delays is None:
            return 0
        return self.add(
            "TX",
            waveform=self.add("TW", type="parametric", peak=shot.peak),
            Apod=self.listed(shot, 1.0 * ~np.isnan(shot.delays)),
            Delay=self.listed(shot, np.nan_to_num(shot.delays)),
            aperture=shot.aperture or [],
        )

    def record(self, shots, n_frames=1, mode="NS200BW", n_columns=None, n_samples=896):
        """Fills one more buffer, in which frame f has f + 1 times the echo."""
        thinning, buffers = THINNING[mode], self.workspace["Resource"]["RcvBuffer"]
        n_rows, places = n_samples // thinning, np.cumsum([not shot.adds for shot in shots]) - 1
        n_columns = n_columns or len(self.elements)
        frame = np.zeros(((places[-1] + 1) * n_rows + 128, n_columns))
        frame[-128:] = 7000
        weights = [1.0 * ~np.isin(range(len(self.elements)), shot.deaf) for shot in shots]
        for shot, place, weight in zip(shots, places, weights, strict=True):
            kept = self.traces(shot, n_samples)[:, np.arange(n_samples) % (2 * thinning) < 2]
            used = (self.columns(shot) > 0) & (weight > 0)
            frame[place * n_rows : (place + 1) * n_rows, self.columns(shot)[used] - 1] += kept[
                used
            ].T
        frames = np.round(frame / n_frames)[..., None] * np.arange(1, n_frames + 1)
        self.workspace["RcvData"] += (frames.astype(np.int16),)
        buffers.append(
            {"rowsPerFrame": len(frame), "colsPerFrame": n_columns, "numFrames": n_frames}
        )
        transmits = [self.add_transmit(shot) for shot in shots]
        for f in range(n_frames):
            for shot, place, weight, tx in zip(shots, places, weights, transmits, strict=True):
                rcv = self.add(
                    "Receive",
                    Apod=self.listed(shot, weight),
                    aperture=shot.aperture or [],
                    startDepth=shot.start_depth,
                    bufnum=len(buffers),
                    framenum=f + 1,
                    acqNum=place + 1,
                    sampleMode=mode,
                    mode=int(shot.adds),
                    decimSampleRate=4 * FREQUENCY / 1e6,
                    demodFrequency=FREQUENCY / 1e6,
                    quadDecim=thinning,
                    startSample=place * n_rows + 1,
                    endSample=(place + 1) * n_rows,
                )
                self.add("Event", info="acquire", tx=tx, rcv=rcv, seqControl=1)
            self.add("Event", info="transfer", tx=0, rcv=0, seqControl=2)
        return self.workspace


def to_matlab(value, number):
    if isinstance(value, dict):
        value = [value]
    if isinstance(value, list) and value:
        structs = np.empty((1, len(value)), [(name, object) for name in value[0]])
        for i, entry in enumerate(value):
            structs[0, i] = tuple(to_matlab(entry[name], number) for name in value[0])
        return structs
    if isinstance(value, tuple):
        cell = np.empty((len(value), 1), object)
        for i, entry in enumerate(value):
            cell[i, 0] = entry[..., 0] if entry.shape[2:] == (1,) else entry
        return cell
    return value if isinstance(value, str) else number(np.array(value, float, ndmin=2))


def save(path, workspace, kind="mat5z", number=np.asarray):
    """`number` is applied to every array of the set-up."""
    variables = {name: to_matlab(value, number) for name, value in workspace.items()}
    if kind == "mat73":
        options = {"store_python_metadata": False, "truncate_existing": True}
        hdf5storage.savemat(str(path), variables, fmt="7.3", **options)
    else:
        scipy.io.savemat(path, variables, do_compression=kind == "mat5z")
    return path
