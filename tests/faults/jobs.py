"""Small runs that between them reach every stage. Each function writes its inputs to a folder."""

import contextlib
import json
import subprocess

import h5py
import nibabel
import numpy as np
import scipy.io
import zmq

from tests.faults.faulty import Job
from tests.formats import test_ipasc
from tests.live.lab import acquire, acquisition, noise, send
from tests.physics import Scan, around
from tests.snell import layers
from tests.support import SONOPIPE, imaging, stage

SHAPE = (2, 4, 128)
GRID = {"x_m": [-0.001, 0.001, 5], "z_m": [0.001, 0.003, 8]}
SCAN = acquisition(SHAPE) | {"frame_rate_hz": 1000}
CHANGE = {"rf.acquisition.sound_speed_m_per_s": 1500, "das.f_number": 0.8}


def replay(folder, n_frames=5, shape=SHAPE, **keys):
    noise(n_frames, shape).tofile(folder / "rf.bin")
    scan = acquisition(shape) | {"frame_rate_hz": 1000}
    keys = {"dtype": "int16", "shape": shape, "acquisition": scan, "batch_frames": 1} | keys
    return stage("rf", "replay", path="rf.bin", **keys)


def save(name, **keys):
    return stage(name, "save", path=f"out/{name}.h5", **keys)


def record(name, **keys):
    return stage(name, "record", path=f"out/{name}.uff", **keys)


def run(lab, stages, *words, **keys):
    config = lab.runner.config(stages)
    flags = ["--device", lab.runner.device, "--threads", 2, "--report", "out/report.json"]
    return Job(["run", config, *flags, *words], **keys)


def channels(lab):
    """Frames in groups of transmits, through each stage on channel data, into parts."""
    stages = [
        replay(lab.folder, shape=(4, 4, 512)),
        record("raw", max_file_bytes=100_000),
        stage("up", "upload", transmits_per_stream=2),
        stage("gain", "tgc", slope_db_per_s=1e5),
        stage("band", "bandpass", low_hz=3e6, high_hz=7e6),
        *imaging(GRID),
        save("image"),
    ]
    return run(lab, stages, "--trace", "out/trace.json")


def harmonics(lab):
    twins = SCAN | {"transmits": {"type": "plane", "steer_rad": [0.1, 0.1]}}
    stages = [
        replay(lab.folder, acquisition=twins),
        stage("pairs", "pulse_inversion"),
        *imaging(GRID, method="dmas"),
        record("image"),
    ]
    return run(lab, stages, "--set", "das.window=hann")


def codes(lab):
    """Transmits that are picked out of a list of pairs, and decoded with delays."""
    transmits = {
        "type": "plane",
        "steer_rad": [0.1, -0.1],
        "apodization": [[1, 1, 0, 0], [1, -1, 0, 0]],
    }
    pairs = [[t, e] for t in range(2) for e in range(4)]
    stages = [
        replay(lab.folder, acquisition=SCAN | {"transmits": transmits, "pairs": pairs}),
        stage("both", "select", transmits=[1, 0]),
        stage("elements", "decode"),
        save("matrix"),
    ]
    return run(lab, stages)


def photoacoustics(lab):
    """An IPASC file, and values from other files, through short and long filters."""
    test_ipasc.write(lab.runner, (4, 300, 2, 1))
    np.save(lab.folder / "response.npy", [0.2, 1, 0.1])
    np.save(lab.folder / "normals.npy", np.tile([[0], [0], [1]], 4))
    probe = {"normals": {"path": "normals.npy"}}
    stages = [
        stage("rf", "replay", path="in.hdf5", acquisition={"probe": probe, "frame_rate_hz": 10}),
        stage("flat", "deconvolve", impulse_response={"path": "response.npy"}),
        stage("turn", "hilbert"),
        *imaging(GRID)[1:],
        save("image"),
    ]
    return run(lab, stages)


def scans(lab):
    """A probe that turns, an adaptive method, and the stages that join and gate the images."""
    turned = [[0.96, 0, 0.28, 0], [0, 1, 0, 0], [-0.28, 0, 0.96, 0], [0, 0, 0, 1]]
    stages = [
        replay(lab.folder, 3, poses=[[0, 0, 0], [2e-4, 0, 0], turned]),
        *imaging(GRID, method="minimum_variance"),
        stage("all", "stitch", mode="mean", every=1),
        stage("peak", "gate", z_m=[0.001, 0.002]),
        save("image"),
    ]
    return run(lab, stages)


def saft(lab):
    raster = {"raster": {"x_m": [-5e-4, 5e-4, 4], "y_m": [0, 3e-4, 2]}}
    scan = SCAN | {"probe": raster, "transmits": {"type": "pulse_echo"}}
    stages = [
        replay(lab.folder, 2, acquisition=scan, poses=[[0, 0, 0], [2e-4, 0, 0]]),
        *imaging(GRID, layers=layers([1480, 2730], 0.0015)),
        save("image"),
    ]
    return run(lab, stages)


def pictures(lab):
    stages = [
        replay(lab.folder, 2),
        *imaging(GRID),
        stage("magnitude", "envelope"),
        stage("db", "log_compress"),
        stage("png", "image", path="out/png_{sequence}.png"),
    ]
    return run(lab, stages)


def other_formats(lab):
    stages = [
        replay(lab.folder, 3),
        *imaging(GRID),
        stage("nifti", "save", path="out/nifti.nii.gz"),
        stage("matlab", "save", input="sum", path="out/matlab.mat"),
        stage("numpy", "save", input="sum", path="out/numpy.npy"),
    ]
    return run(lab, stages)


def flow(lab, method="polynomial"):
    cloud = {"from_m": [0, 0, 1e-3], "to_m": [0, 0, 3e-3], "width_m": 1e-3, "n_scatterers": 9}
    clouds = [cloud | {"flow_m_per_s": 0.02}]
    stages = [
        stage("rf", "simulate", acquisition=SCAN, n_samples=128, n_frames=8, clouds=clouds),
        *imaging(GRID),
        stage("db", "log_compress"),
        stage("ens", "ensemble", input="sum", n_frames=4, stride=2),
        stage("blood", "clutter_filter", method=method, n_removed=1),
        stage("power", "power_doppler"),
        stage("velocity", "color_doppler", input="blood"),
        stage("both", "overlay", input=["db", "velocity", "power"]),
        save("flow"),
    ]
    return run(lab, stages)


def motion(lab):
    stages = [
        replay(lab.folder, 4, batch_frames=4),
        *imaging({"x_m": [-8e-4, 8e-4, 9], "z_m": [1e-3, 2e-3, 8]}),
        stage("still", "register"),
        stage("step", "displacement"),
        stage("ens", "ensemble", input="still", n_frames=4),
        stage("gate", "spectral_doppler", gate_m=[0, 1.5e-3]),
        stage("blood", "clutter_filter", input="ens", n_removed="auto"),
        stage("vectors", "vector_doppler", range_db=20),
        save("flow"),
    ]
    return run(lab, stages)


def svd(lab):
    stages = [
        replay(lab.folder, 8, batch_frames=4),
        *imaging(GRID),
        stage("ens", "ensemble", n_frames=4),
        stage("blood", "clutter_filter", method="svd", n_removed=1),
        stage("power", "power_doppler"),
        save("flow"),
    ]
    return run(lab, stages)


def bubbles(lab):
    vessel = {"from_m": [0, 0, 1e-3], "to_m": [0, 0, 2e-3], "flow_m_per_s": 0.02}
    vessels = [vessel | {"bubbles_per_s": 20, "n_branchings": 1}]
    stages = [
        stage("rf", "simulate", acquisition=SCAN, n_samples=128, n_frames=8, vessels=vessels),
        *imaging(GRID),
        stage("ens", "ensemble", n_frames=4),
        stage("bubbles", "localize", threshold_db=1),
        stage("tracks", "track", min_length=2),
        stage("map", "density"),
        save("vessels"),
    ]
    return run(lab, stages)


def batches(lab):
    """Enough frames at once, and pixels near enough together, for tensor cores."""
    grid = {"x_m": [-0.0008, 0.0008, 32], "z_m": [0.002, 0.0028, 16]}
    source = replay(lab.folder, 64, (2, 32, 128), batch_frames=32)
    return run(lab, [source, *imaging(grid), save("image")])


def refraction(lab):
    return run(
        lab,
        [replay(lab.folder, 2), *imaging(GRID, layers=layers([1480, 2700], 15e-4)), save("image")],
    )


def views(lab):
    """Two views, under a surface that is found."""
    water = {"sound_speed_m_per_s": 1480, "bottom_m": 2e-3}
    part = {"sound_speed_m_per_s": 5900, "shear_speed_m_per_s": 3230, "thickness_m": 2e-3}
    surface = {"position_m": [-4e-3, 0, 2e-3], "end_m": [4e-3, 0, 2e-3], "n_points": 61}
    scan = Scan(n_elements=12, pitch=0.5e-3, angles=None).acquisition(frame_rate_hz=1000)
    echoes = {"scatterers": [surface], "layers": [water, part], "views": "LT-T", "n_samples": 128}
    keys = {"layers": [water | {"bottom_m": "auto"}, part], "views": ["L-L", "LT-T"]}
    stages = [stage("rf", "simulate", acquisition=scan, **echoes), *imaging(GRID, **keys)]
    return run(lab, [*stages, save("image")])


def tables(lab):
    rng = np.random.default_rng(2)
    with h5py.File(lab.folder / "tables.h5", "w") as file:
        file["transmit_s"] = rng.uniform(1e-6, 2e-6, (2, 8, 5))
        file["receive_s"] = rng.uniform(1e-6, 2e-6, (4, 8, 5))
    return run(lab, [replay(lab.folder, 2), *imaging(GRID, tables=["tables.h5"]), save("image")])


def speed_map(lab):
    speeds = np.linspace(1500, 1700, 12, dtype="f4").reshape(3, 1, 4)
    affine = np.array([[2, 0, 0, -2], [0, 1, 0, 0], [0, 0, 1.5, 0], [0, 0, 0, 1]])
    nibabel.save(nibabel.Nifti1Image(speeds, affine), lab.folder / "scan.nii")
    stages = imaging(GRID, sound_speed_map={"path": "scan.nii"})
    return run(lab, [replay(lab.folder, 2), *stages, save("image")])


def change(lab):
    stages = [replay(lab.folder), record("raw"), *imaging(GRID), save("image")]
    requests = [{"set": CHANGE}, {"get": "das.grid"}, {"controls": True}]
    return run(lab, stages, requests=requests)


def saved_parts(lab):
    first = stage("first", "record", path="first.uff", max_file_bytes=100_000)
    lab.runner.run([replay(lab.folder, shape=(4, 4, 512)), first])
    return run(lab, [stage("rf", "replay", path="first.uff"), save("copy")])


def series(lab):
    for i, frame in enumerate(noise(2, SHAPE)):
        np.save(lab.folder / f"scan_{i}.npy", frame)
    source = stage("rf", "replay", path="scan_{sequence}.npy", acquisition=SCAN)
    return run(lab, [source, save("copy")])


def must_file(lab):
    param = {"fs": 20e6, "fc": 5e6, "pitch": 3e-4, "PRF": 1000, "TXdelay": np.zeros((1, 4))}
    contents = {"RF": noise(2, (4, 128)).T.astype("f8"), "param": param}
    scipy.io.savemat(lab.folder / "scan.mat", contents)
    return "scan.mat"


def resume(lab):
    return run(
        lab, [replay(lab.folder), *imaging(GRID), save("image")], "--resume", is_of_ranks=True
    )


def default_graph(lab):
    words = ["--device", lab.runner.device, "--threads", 2]
    return Job(["replay", must_file(lab), "-o", "out/image.h5", *words])


def info(lab):
    return Job(["info", must_file(lab), "--json"])


def verify(lab):
    stages = [replay(lab.folder, 1), *imaging(GRID), stage("db", "log_compress")]
    return Job(["verify", lab.runner.config(stages), "--json", "--device", "cpu", "--threads", 1])


def focus(lab):
    scan, z_m = Scan(n_elements=32, n_samples=400), 0.006
    stages = [scan.source(lab.folder, scan.rf(z=z_m)), *imaging(around(0, z_m, 1.5e-3, 15))]
    words = ["--json", "--range", "1340,1740,5", "--device", "cpu", "--threads", 1]
    return Job(["focus", lab.runner.config(stages), *words])


def focus_map(lab):
    scan = Scan(n_elements=24, n_samples=330, angles=None)
    places = np.random.default_rng(0).uniform([-0.004, 0.004], [0.004, 0.012], (60, 2))
    source = scan.source(lab.folder, sum(scan.rf(x, z) for x, z in places))
    config = lab.runner.config([source, *imaging(around(0, 0.008, 3.5e-3, 5))])
    words = ["--map", "map.h5", "--overwrite", "--json", "--device", "cpu", "--threads", 1]
    return Job(["focus", config, *words])


def measure(lab):
    lab.runner.output([replay(lab.folder, 1), *imaging(GRID)])
    return Job(["measure", "out.h5", "--json"])


def schema(_):
    return Job(["stages", "beamform", "--schema"])


def tap(lab):
    endpoint = lab.endpoint("ipc")

    @contextlib.contextmanager
    def subscribe():
        with lab.subscriber(endpoint, reconnect_ivl=1, linger=0):
            yield

    stages = [
        replay(lab.folder, 3),
        *imaging(GRID),
        stage("watch", "tap", endpoint=endpoint),
        save("image"),
    ]
    return run(lab, stages, awaits_subscriber=True, beside=subscribe)


def socket(lab):
    endpoint, frames = lab.endpoint("ipc"), noise(3, SHAPE)

    @contextlib.contextmanager
    def produce():
        with lab.socket(zmq.PUSH, reconnect_ivl=1, linger=0) as pusher:
            pusher.connect(endpoint)
            for i, frame in enumerate(frames):
                send(pusher, frame, sequence=i, timestamp_s=i)
            pusher.send(json.dumps({"end": True}).encode())
            yield

    return run(
        lab,
        [acquire(endpoint, frames, batch_frames=1), *imaging(GRID), save("image")],
        beside=produce,
    )


def ring(lab):
    endpoint, frames = lab.endpoint("shm"), noise(3, SHAPE)
    words = [SONOPIPE.parent / "scripted_producer", endpoint, lab.raw(frames)[0], SHAPE[0]]
    words += [frames[0, 0].nbytes, 0, 60]
    script = "".join(f"begin {i} {i} {i}\npublish {SHAPE[0]}\n" for i in range(3)) + "end\n"
    (lab.folder / "script").write_text(script)

    @contextlib.contextmanager
    def produce():
        with (lab.folder / "script").open() as lines:
            producer = lab.spawn(*words, stdin=lines, stdout=subprocess.DEVNULL)
        yield
        producer.kill()
        producer.wait()

    return run(
        lab,
        [acquire(endpoint, frames, batch_frames=1), *imaging(GRID), save("image")],
        beside=produce,
    )
