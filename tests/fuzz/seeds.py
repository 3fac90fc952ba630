"""Each target's first inputs, and the files that they need in its scratch folder."""

import json
import struct
from types import SimpleNamespace

import h5py
import nibabel
import numpy as np
import pyuff_ustb
import scipy.io

from tests.formats import (
    test_ipasc,
    test_layouts,
    test_mfmc,
    test_picmus,
    test_read_uff,
    test_repeated_transmits,
    test_zea,
)
from tests.formats.echoes import change
from tests.formats.support import samples, write_arrays
from tests.formats.test_csv import FORMS as CSV_FORMS
from tests.formats.verasonics import Scanner, Shot, interleaved, linear, plane, point, save
from tests.pipeline.test_config_text import TYPED
from tests.recorder import test_stored
from tests.support import stage

N = 4
N_PURPOSES = 6
LINE = {"n_elements": N, "pitch_m": 3e-4}
PLACES = [[3e-4 * e, 0, 0] for e in range(N)]
GRID = {"x_m": [-4e-4, 4e-4, 3], "z_m": [1e-3, 2e-3, 5]}
GRIDS = [
    GRID,
    GRID | {"y_m": [0, 1e-4, 2]},
    {"r_m": [1e-3, 2e-3, 5], "angle_rad": [-0.2, 0.2, 3], "apex_m": [0, 0, 0]},
    {"points_m": [[0, 0, 1e-3], [1e-4, 0, 2e-3]]},
]
LAYERS = [
    {"sound_speed_m_per_s": 1000, "bottom_m": 2e-4},
    {"sound_speed_m_per_s": 1480, "bottom_m": [[-1e-3, 5e-4], [0, 7e-4], [1e-3, 6e-4]]},
    {"sound_speed_m_per_s": 3000},
]
BASE = {
    "sample_rate_hz": 20e6,
    "center_frequency_hz": 5e6,
    "sound_speed_m_per_s": 1540,
    "frame_rate_hz": 1000,
    "t0_s": 0,
    "probe": LINE,
    "transmits": {"type": "plane", "steer_rad": [0.1, 0.1]},
}
ACQUISITIONS = [
    BASE | changes
    for changes in (
        {},
        {"t0_s": [0, 1e-7], "channel_elements": [3, 2, None, 0], "lens_delay_s": 4e-7},
        {"transmits": {"type": "point", "source_m": [[0, 0, -2e-3], [0, 0, 2e-3]]}},
        {
            "probe": {"positions_m": PLACES, "normals": [[0, 0, 1]] * N, "dead_elements": [1]},
            "transmits": {
                "type": "delays",
                "delays_s": [[0, 1e-8, 2e-8, None], [3e-7, 0, 1e-7, 0]],
                "apodization": [1, 1, 1, 0],
            },
        },
        {
            "probe": LINE | {"radius_m": 0.01, "gain": [1, -1, 1, 1], "delay_s": 1e-8},
            "transmits": {"type": "single_element", "elements": [0, 1]},
            "pairs": [[t, e] for t in range(2) for e in range(N)],
        },
        {"transmits": {"type": "none"}},
        {
            "wedge": LAYERS[1],
            "transmits": BASE["transmits"] | {"sound_speed_m_per_s": [1480, 1540]},
        },
    )
]
FRAME = {"dtype": "int16", "shape": [2, N, 64]}
CLOUD = {"from_m": [0, 0, 1e-3], "to_m": [0, 0, 2e-3], "width_m": 1e-4, "n_scatterers": 2}
POINT = {"position_m": [0, 0, 1.5e-3], "velocity_m_per_s": [0, 0, 0.01]}
TRACES = [
    stage("tgc", "tgc", gain_db=[0, 6], depth_m=[0, 2e-3], slope_db_per_s=1e5),
    stage("band", "bandpass", low_hz=3e6, high_hz=7e6),
]
FLOW = [
    stage("group", "ensemble", input="sum", n_frames=2, stride=1),
    stage("blood", "clutter_filter", method="polynomial", n_removed=1),
    stage("power", "power_doppler"),
    stage("velocity", "color_doppler", input="blood"),
    stage("flow", "overlay", input=["db", "velocity", "power"]),
]
VESSEL = {"from_m": [0, 0, 1e-3], "to_m": [0, 0, 2e-3], "flow_m_per_s": 0.02, "bubbles_per_s": 20}
BUBBLES = {
    "vessels": [VESSEL | {"width_m": 1e-4, "n_branchings": 2}],
    "motion": {"amplitude_m": [0, 0, 1e-5], "frequency_hz": 2},
    "noise_rms": 0.01,
}
ULM = [
    stage("bubbles", "localize", threshold_db=1, max_bubbles=8),
    stage("tracks", "track", min_length=2, max_gap_frames=1),
    stage("map", "density", interpolate=True, grid=GRID),
]


def simulate(acquisition=BASE, **keys):
    return stage("rf", "simulate", acquisition=acquisition, n_samples=64, n_frames=4, **keys)


def imaging(**beamform):
    return [
        stage("iq", "demodulate"),
        stage("das", "beamform", **beamform),
        stage("sum", "accumulate"),
        stage("db", "log_compress", reference="first_frame"),
    ]


def as_json(values):
    return [json.dumps(value).encode() for value in values]


def workspace(n_frames=1, **keys):
    shots = [Shot(plane(linear(N), 0.1)), Shot(point(linear(N), 0, 2e-3))]
    scanner = Scanner(linear(N), target=(0, 0, 2e-3), **keys)
    return scanner.record(shots, n_frames, n_samples=16, mode="BS100BW" if keys else "NS200BW")


def stored(folder):
    for archive in test_stored.ARCHIVES:
        test_stored.unpack(archive, folder, archive.name.split(".")[0] + "-")


def job(folder):
    test_stored.unpack(test_stored.JOBS[-1], folder)


def config(folder):
    frames = samples((2, 2, N, 64))
    frames.tofile(folder / "rf.bin")
    for i, frame in enumerate(frames):
        np.save(folder / f"rf{i}.npy", frame)
    write_arrays(folder / "rf.mat", "mat5", {"scan": {"rf": list(frames[0])}})
    save(folder / "scan.mat", workspace(), "mat5")
    times_s = {"transmit_s": np.full((2, 5, 3), 1e-6), "receive_s": np.full((N, 5, 3), 1e-6)}
    write_arrays(folder / "t.h5", "hdf5", times_s | {"receive_weight": np.ones((N, 5, 3))})
    axes = ["transmit", "channel", "sample"]
    sources = [
        stage("rf", "replay", path="rf.bin", acquisition=BASE, axes=axes, **FRAME),
        stage("rf", "replay", path="rf{sequence}.npy", acquisition=BASE, loop=True),
        stage("rf", "replay", path="rf.mat", variable="scan.rf", acquisition=BASE),
        stage("rf", "replay", path="scan.mat", buffer=0, acquisition={"t0_s": 0}),
        stage("rf", "acquire", endpoint="shm://in", acquisition=BASE, axes=axes, **FRAME),
        stage("rf", "acquire", endpoint="ipc://in", like="scan.mat"),
        stage("rf", "push", acquisition=BASE, **FRAME),
    ]
    sinks = [
        stage("png", "image", path="{sequence}.png"),
        stage("file", "save", path="out.h5", input="sum", queue={"depth": 3}),
        stage("uff", "record", path="out.uff", input="rf"),
        stage("tap", "tap", endpoint="tcp://127.0.0.1:5555", input="das"),
    ]
    moving = simulate(scatterers=[POINT], clouds=[CLOUD | {"flow_m_per_s": 0.01}])
    graphs = [
        *([source, *imaging()] for source in sources),
        *([simulate(a, scatterers=[POINT]), *imaging(), sinks[2]] for a in ACQUISITIONS),
        *([moving, *imaging(grid=grid, f_number=1), *sinks] for grid in GRIDS),
        [moving, *TRACES, stage("twins", "pulse_inversion"), *imaging(method="dmas")],
        [
            moving,
            stage("some", "select", transmits=[1, 0]),
            stage("full", "decode", regularization=0.1),
        ],
        [moving, *imaging(grid=GRID), *FLOW, sinks[0]],
        [moving | BUBBLES, *imaging(grid=GRID), FLOW[0], *ULM],
        [simulate(scatterers=[POINT], layers=LAYERS), *imaging(grid=GRID, layers=LAYERS)],
        [moving, *imaging(layers=LAYERS[::2])],
        [moving, *imaging(sound_speed_map={"values": [1500, 1600], "z_m": [0, 0.02, 2]})],
        [moving, *imaging(grid=GRID, tables=["t.h5", "t.h5"], table_index=1)],
        [
            moving,
            stage("up", "upload"),
            imaging()[0],
            stage("env", "envelope"),
            stage("down", "download"),
        ],
    ]
    return [*as_json({"stages": stages} for stages in graphs), TYPED.encode()]


def control(folder):
    stages = [simulate(scatterers=[POINT]), *TRACES, *imaging(grid=GRID), *FLOW]
    (folder / "controlled.json").write_text(json.dumps({"stages": stages}))
    changes = [
        {"rf.acquisition": {"sound_speed_m_per_s": 1480, "t0_s": [0, 1e-7]}, "rf.position": 1},
        {"rf.paused": True, "db.range_db": 30},
        {"tgc.gain_db": [0, 3, 6], "tgc.depth_m": [0, 1e-3, 2e-3], "tgc.max_gain_db": 20},
        {"band.low_hz": 2e6, "band.high_hz": 8e6, "band.transition_hz": 1e6},
        {"das.f_number": 1, "das.window": "hann", "das.method": "dmas"},
        {"das.grid.x_m": [0, 1e-3, 3], "das.grid": {"z_m": [1e-3, 3e-3, 5]}},
        {"das.layers": LAYERS, "das.table_index": 0},
        {"blood.method": "svd", "blood.n_removed": 0, "velocity.range_db": 9},
        {"flow.threshold_db": 9, "flow.min_speed_m_per_s": 0.01},
    ]
    questions = [{"get": "das.grid.x_m"}, {"report": True}, {"controls": True}]
    return as_json([questions, *([{"set": keys}, {"get": next(iter(keys))}] for keys in changes)])


def acquire(_):
    def message(size=96, byte=1, **header):
        return {"header": header, "n_parts": 2, "bytes": size, "byte": byte}

    pieces = [message(32, sequence=2, transmit=t, timestamp_s=0.5) for t in (0, 2, 1)]
    end = {"header": '{"end": true, "sequence": 9}', "n_parts": 1}
    messages = [message(sequence=0), message(byte=255, sequence=1), *pieces, end]
    return as_json({"layout": layout, "messages": messages} for layout in range(6))


def ring(_):
    slots = b"".join(struct.pack("<4QdI20x", i + 1, 0, 96, i, 0.5, 0) for i in range(4))
    return [bytes([layout]) + slots + bytes(64) for layout in range(6)]


def producer(_):
    return [bytes(512)]


def tap(_):
    shapes = [[5, 3], [5, 2, 3], [5, 3], [2]]
    image = {"dtype": "float32", "axes": [], "shape": shapes[0], "grid": GRID}
    stack = image | {"shape": [2, 5, 3]}
    descriptions = [
        *(FRAME | {"axes": [], "acquisition": a} for a in ACQUISITIONS),
        {"dtype": "int16", "axes": [], "shape": [2, N, 8, 2]},
        *(image | {"grid": g, "shape": shape} for g, shape in zip(GRIDS, shapes, strict=True)),
        image | {"quantity": "decibels", "range_db": 50, "level": 2, "of_power": True},
        image | {"quantity": "velocity", "nyquist_m_per_s": 0.1},
        stack | {"quantity": "power_overlay", "range_db": 50, "flow_range_db": 20},
        stack | {"dtype": "complex64", "axes": ["ensemble"], "sound_speed_m_per_s": 1540},
    ]
    return as_json({"version": 1, "sequence": 3} | keys for keys in descriptions)


def npy(folder):
    nibabel.save(nibabel.Nifti1Image(np.full((3, 2, 2), 1540, "i2"), np.eye(4)), folder / "map.nii")
    for i, dtype in enumerate(["<i2", ">f8", "<c8", "u1"]):
        np.save(folder / f"{i}.npy", samples((2, 2, 3, 2)[i % 2 :]).astype(dtype, "CF"[i // 2]))
    return [b"\0" + path.read_bytes() for path in sorted(folder.iterdir())]


def archives(folder):
    arrays = {"rf": samples((4, 6)), "fs": 2e7}
    np.savez(folder / "a.npz", **arrays)
    np.savez_compressed(folder / "b.npz", **{f"shot{i}": samples((2, 3), "f2") for i in range(3)})
    np.savez_compressed(folder / "c.npz", rf=samples((900, 3)).astype(">i2", "F"))
    scipy.io.savemat(folder / "a.mat", arrays | {"z": 1j, "s": "text"}, format="4")
    return [bytes([i]) + path.read_bytes() for path in sorted(folder.iterdir()) for i in (0, 4, 5)]


def text(_folder):
    return [b"\0" + form.encode() for form in CSV_FORMS.values()]


def keep_each(folder, write, cases):
    """A test's writer names its file in.*."""
    for i, arguments in enumerate(cases):
        write(SimpleNamespace(folder=folder), *arguments)
        (made,) = folder.glob("in.*")
        made.rename(folder / f"{write.__name__}{i}{made.suffix}")


def arrays(folder, kinds=("hdf5", "mat73")):
    frame = samples((2, 3, 4), "float32")
    for kind in kinds:
        forms = [frame, frame * 1j, {"real": frame, "imag": frame}]
        for i, value in enumerate(forms + [list(frame)] * (kind != "hdf5")):
            write_arrays(folder / f"{kind}-{i}", kind, {"rf": value, "other": {"a": 1.0}})


def brain(folder, kind="mat73"):
    half = [(tx, rx) for tx, rx in test_layouts.FULL if tx <= rx]
    keep_each(folder, test_layouts.write_brain, [(test_layouts.FULL, kind), (half, kind)])
    immersed = {
        "location": {"standoff": 0.01, "angle1": 5.0},
        "vel_poly": {"p": np.array([0, 6e3]), "mu": np.ones(2)},
    }
    test_layouts.write_brain(SimpleNamespace(folder=folder), half, kind, **immersed)
    (folder / "in.mat").rename(folder / "immersed.mat")


def must(folder, kind="mat73"):
    param = {"fs": 20e6, "fc": 5e6, "pitch": 3e-4, "c": 1540.0, "t0": 1e-6, "PRF": 5e3}
    delays_s = {"TXdelay": np.arange(N) * 1e-8, "TXapodization": np.ones(N)}
    for i, more in enumerate([{}, {"radius": 0.02}, {"passive": 1.0}]):
        name, dtype = ("IQ", "complex64") if i % 2 else ("RF", "float32")
        content = {name: samples((2, N, 8), dtype), "param": param | delays_s | more}
        write_arrays(folder / f"must{i}", kind, content)


def verasonics(folder, kind="mat73"):
    save(folder / "plain.mat", workspace(2), kind)
    save(folder / "mm.mat", workspace(units="mm", connector=np.array([3, 1, 4, 2])), kind)
    halves = [Shot(np.zeros(N), deaf=deaf) for deaf in ((0, 1), (2, 3))]
    pulses = [Shot(np.zeros(N), mode="BS67BW", polarity=-1)] * 2
    shots = [*interleaved(halves[0]), *interleaved(halves[1]), *pulses]
    save(folder / "duplex.mat", Scanner(linear(N)).record(shots, n_samples=12), kind)


def mat5(folder):
    arrays(folder, ["mat5", "mat5z"])
    for write in (brain, must, verasonics):
        write(folder, "mat5")
    contents = [path.read_bytes() for path in sorted(folder.iterdir())]
    return [bytes([purpose]) + data for data in contents for purpose in range(N_PURPOSES)]


def uff(folder):
    names = ["plane", "point, with an aperture", "single_element, on a curve", "delays"]
    cases = [test_read_uff.CASES[name] for name in names]
    keep_each(folder, test_read_uff.write, [(w[:2], p, i % 2) for i, (p, w) in enumerate(cases)])
    keys, path_m = test_read_uff.spherical(*test_read_uff.FOCUS_M)
    window = pyuff_ustb.Apodization(
        window=pyuff_ustb.Window.hanning, focus=pyuff_ustb.Scan(**test_read_uff.FOCUS)
    )
    waves = [(keys | {"apodization": window, "sound_speed": 1480.0}, path_m)] * 2
    test_read_uff.write(SimpleNamespace(folder=folder), waves, delays_s=np.zeros(2))
    change(folder / "in.uff", "scan/PRF", 1e3)


def zea(folder):
    lens = {"lens_thickness": 1e-3, "lens_sound_speed": 1000.0}
    for i, (waves, track) in enumerate([("plane", test_zea.TRACK), ("focused", "")]):
        data, scan = test_zea.describe(test_zea.CASES[waves], iq=i)
        pulse = test_zea.waveform(6e-7)
        older = {"waveforms_two_way/waveform_000": pulse, "tx_waveform_indices": [0, 0]}
        scan |= older if i else {"waveforms_two_way": [pulse] * 2}
        test_zea.write(SimpleNamespace(folder=folder), data[:, :, :8], scan, lens, track)
        (folder / "in.hdf5").rename(folder / f"{waves}.hdf5")
    data, scan = test_repeated_transmits.describe_zea([-0.1, 0.1, 0, 0, 0, None], iq=True)
    scan |= {"time_to_next_transmit": np.full((1, 6), 1e-4), "tgc_gain_curve": np.ones(8)}
    for track in test_zea.TRACK, "tracks/track_1":
        stored = data[:, :, :8].astype("int16")
        test_zea.write(SimpleNamespace(folder=folder), stored, scan, (), track, **test_zea.BLOSC)
    change(folder / "in.hdf5", "track_schedule", [0, 1] * 6)


def mfmc(folder):
    few = [(tx, rx) for tx in range(2) for rx in range(2)]
    cases = [(few,), (few[:3], [test_mfmc.TILTED], [-0.2, 0.3], np.complex64)]
    keep_each(folder, test_mfmc.write, cases)
    for path in folder.iterdir():
        with h5py.File(path, "r+") as file:
            for e in range(2, test_mfmc.N):
                del file[f"scan/law{e}"]
    with h5py.File(min(folder.iterdir()), "r+") as file:
        file["scan/law1/WEIGHTING"] = [-1.0]
        file["scan"].attrs["WEDGE_VELOCITY"] = [0, 1480]
        surface = {"WEDGE_SURFACE_POINT": [0, 0, 0.01], "WEDGE_SURFACE_NORMAL": [0.1, 0, 1]}
        file["array 0"].attrs.update(surface)


def picmus(folder):
    keep_each(folder, test_picmus.write, [((-0.2, 0.1), True), ((0.0,), False)])


def ipasc(folder):
    nanometres = {"acquisition_optical_wavelengths": (850,), "speed_of_sound": b"None"}
    keep_each(folder, test_ipasc.write, [((N, 16, 2, 2),), ((N, 16), nanometres)])


def edited(write):
    """Each file as it is, for each purpose, and with room for edits."""

    def make(folder):
        write(folder)
        n_files = len(list(folder.iterdir()))
        plain = [bytes([i, purpose]) for i in range(n_files) for purpose in range(N_PURPOSES)]
        random = np.random.default_rng(0)
        return plain + [start + random.bytes(6) for start in plain]

    return make


# For each: the program's --target, its seeds, and the longest input.
TARGETS = {
    **{make.__name__: (make.__name__, make, 4096) for make in (config, control, acquire, tap)},
    **{make.__name__: (make.__name__, make, 512) for make in (ring, producer)},
    "npy": ("bytes", npy, 1024),
    "archives": ("bytes", archives, 8192),
    "text": ("bytes", text, 2048),
    "mat5": ("bytes", mat5, 16384),
    **{
        write.__name__: ("hdf5", edited(write), 26)
        for write in (stored, job, arrays, uff, zea, mfmc, picmus, ipasc, brain, must, verasonics)
    },
}
