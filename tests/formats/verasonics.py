"""Verasonics workspaces, with echoes summed over every sending element by Huygens' principle."""

from dataclasses import dataclass, field, replace

import hdf5storage
import numpy as np
import scipy.io

C = 1540.0
FREQUENCY = 5e6
WAVELENGTH = C / FREQUENCY
# Samples to a period, and how many are kept out of how many.
MODES = {
    "NS200BW": (4, 1, 1),
    "NS200BWI": (4, 1, 2),
    "BS100BW": (4, 2, 4),
    "BS67BW": (4 / 3, 1, 1),
    "BS50BW": (4, 2, 8),
    "custom": (5, 1, 1),
}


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


def row_column(n=16, pitch=0.3e-3):
    along_x = linear(n, pitch)
    return np.r_[along_x, along_x[:, [1, 0, 2, 3, 4]]]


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


@dataclass(eq=False)
class Shot:
    """One acquisition. Shots that fire the same wave share an entry of TX unless `tag` differs."""

    delays: np.ndarray | None  # NaN is silent; None is an event with no transmit
    aperture: int = 0  # of the multiplexer, from 1
    start_depth: float = 5.0
    peak: float = 1.5
    deaf: tuple = ()  # elements whose receive apodization is 0
    adds: bool = False
    weights: np.ndarray | float = 1.0
    polarity: int = 1
    frequency: float = FREQUENCY  # of the pulse, and of the band that is kept
    wait_us: float | None = 200
    tag: int = 0
    # These are the buffer's or the scanner's unless they are given.
    mode: str | None = None
    n_samples: int | None = None
    target: tuple | None = None
    sigma: float | None = None


def interleaved(shot):
    """The two acquisitions of NS200BWI, of which the first fires one sample later."""
    half = replace(shot, mode="NS200BWI")
    return [replace(half, delays=shot.delays + FREQUENCY / (4 * shot.frequency)), half]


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
    strip_length: float = 0.0  # of a row-column probe

    def __post_init__(self):
        n = len(self.elements)
        if self.connector is None:
            self.connector = np.arange(n) + 1
        unit = 1e-3 if self.units == "mm" else WAVELENGTH
        trans = {
            "units": self.units,
            "frequency": FREQUENCY / 1e6,
            "numelements": n,
            "ElementPos": self.elements / [unit, unit, unit, 1, 1],
            "elementWidth": 0.27e-3 / unit,
            "lensCorrection": self.lens * WAVELENGTH / unit,
            "Connector": self.connector[:, None],
            "ConnectorES": np.arange(n)[:, None] + 1,
        }
        if self.apertures is not None:
            signals = np.where(self.apertures, np.arange(n)[:, None] % self.apertures.max() + 1, 0)
            trans["HVMux"] = {"Aperture": self.apertures, "ApertureES": signals}
        if self.strip_length:
            trans |= {"type": 4, "elementLength": self.strip_length / unit}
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
        self.entries = {("wait", 200): 1, ("wait", None): 0}

    def columns(self, shot):
        return self.apertures[:, shot.aperture - 1] if shot.aperture else self.connector

    def listed(self, shot, values):
        return values[self.columns(shot) > 0] if self.short_lists else values

    def periods_to(self, target):
        """From the nearest point of each element."""
        apart = abs(self.elements[:, :3] - target)
        half = len(apart) // 2
        for beyond in (apart[:half, 1], apart[half:, 0]):
            beyond[:] = np.maximum(beyond - self.strip_length / 2, 0)
        return np.linalg.norm(apart, axis=1) / WAVELENGTH

    def traces(self, shot, n_samples, rate=4 * FREQUENCY):
        """[element][sample]. Times are in periods of the probe's frequency."""
        periods = self.periods_to(shot.target or self.target)
        arrivals, weights = np.zeros(1), np.ones(1)
        if shot.delays is not None and not np.isnan(shot.delays).all():
            sends = ~np.isnan(shot.delays)
            arrivals = (shot.delays + periods)[sends] + self.lens + shot.peak
            weights = (shot.polarity * shot.weights * sends)[sends]
        spread = (shot.sigma or self.sigma) * FREQUENCY
        turn = 2j * np.pi * shot.frequency / FREQUENCY
        fine = np.arange(arrivals.min() - 6 * spread, arrivals.max() + 6 * spread, spread / 40)
        envelopes = np.exp(-0.5 * ((fine[:, None] - arrivals) / spread) ** 2)
        at_target = (envelopes * weights * np.exp(-turn * arrivals)).mean(axis=1)
        t = 2 * shot.start_depth + np.arange(n_samples) * FREQUENCY / rate
        t = t - (periods + self.lens)[:, None]
        return 8000 * (np.interp(t, fine, at_target, 0, 0) * np.exp(turn * t)).real

    def add(self, name, **entry):
        self.workspace[name].append(entry)
        return len(self.workspace[name])

    def add_transmit(self, shot):
        if shot.delays is None:
            return 0
        weights = self.listed(shot, shot.weights * ~np.isnan(shot.delays))
        delays = self.listed(shot, np.nan_to_num(shot.delays))
        pulse = (shot.frequency / 1e6, 0.67, 2, shot.polarity)
        key = (*weights, *delays, *pulse, shot.peak, shot.aperture, shot.tag)
        if key not in self.entries:
            self.entries[key] = self.add(
                "TX",
                waveform=self.add(
                    "TW", type="parametric", Parameters=np.array(pulse), peak=shot.peak
                ),
                Apod=weights,
                Delay=delays,
                aperture=shot.aperture or [],
            )
        return self.entries[key]

    def add_wait(self, wait_us):
        if ("wait", wait_us) not in self.entries:
            control = self.add("SeqControl", command="timeToNextAcq", argument=wait_us)
            self.entries["wait", wait_us] = control
        return self.entries["wait", wait_us]

    def acquire(self, shot, n_columns, first_row):
        """The shot's [row][column], and its Receive. n_samples counts four to a period."""
        per_period, n_kept, out_of = MODES[shot.mode]
        rate, n = per_period * shot.frequency, round(shot.n_samples * per_period / 4)
        kept = self.traces(shot, n, rate)[:, np.arange(n) % out_of < n_kept]
        weights = 1.0 * ~np.isin(range(len(self.elements)), shot.deaf)
        used = (self.columns(shot) > 0) & (weights > 0)
        rows = np.zeros((n_columns, kept.shape[1]))
        np.add.at(rows, self.columns(shot)[used] - 1, kept[used])
        return rows.T, {
            "Apod": self.listed(shot, weights),
            "aperture": shot.aperture or [],
            "startDepth": shot.start_depth,
            "sampleMode": shot.mode,
            "mode": int(shot.adds),
            "decimSampleRate": rate / 1e6,
            "demodFrequency": shot.frequency / 1e6,
            "quadDecim": max(out_of // 2, 1),
            "startSample": first_row + 1,
            "endSample": first_row + kept.shape[1],
        }

    def record(self, shots, n_frames=1, mode="NS200BW", n_columns=None, n_samples=896):
        """Fills one more buffer, in which frame f has f + 1 times the echo."""
        buffers, n_columns = (
            self.workspace["Resource"]["RcvBuffer"],
            n_columns or len(self.elements),
        )
        parts, receives = [], []
        for shot in shots:
            whole = replace(shot, mode=shot.mode or mode, n_samples=shot.n_samples or n_samples)
            before = parts.pop() if shot.adds else 0
            rows, receive = self.acquire(whole, n_columns, sum(map(len, parts)))
            parts.append(before + rows)
            receives.append(receive | {"acqNum": len(parts), "bufnum": len(buffers) + 1})
        frame = np.concatenate([*parts, np.full((128, n_columns), 7000)])
        frames = np.round(frame / n_frames)[..., None] * np.arange(1, n_frames + 1)
        self.workspace["RcvData"] += (frames.astype(np.int16),)
        buffers.append(
            {"rowsPerFrame": len(frame), "colsPerFrame": n_columns, "numFrames": n_frames}
        )
        transmits = [self.add_transmit(shot) for shot in shots]
        for f in range(n_frames):
            for shot, receive, tx in zip(shots, receives, transmits, strict=True):
                rcv = self.add("Receive", **receive, framenum=f + 1)
                wait = self.add_wait(shot.wait_us)
                self.add("Event", info="acquire", tx=tx, rcv=rcv, seqControl=wait)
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
