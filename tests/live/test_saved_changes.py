"""Live changes in what save and record write, and in replays of it.

What a frame should be comes from a separate run that has that frame's options from its start.
"""

import json
import re
import signal
import threading

import h5py
import numpy as np
import pytest
import pyuff_ustb

from tests.formats.support import info, refusal
from tests.live.lab import GRID, SHAPE, acquire, acquisition, error_db, noise, receive, save, send
from tests.live.remote import Remote
from tests.support import ROOT, imaging, stage

SPEED, T0, X, F_NUMBER = (
    "rf.acquisition.sound_speed_m_per_s",
    "rf.acquisition.t0_s",
    "das.grid.x_m",
    "das.f_number",
)
WIDE = [-0.002, 0.002, 12]
FRAMES = noise(8)
# The changes that come before a frame. The last ones put the first format back.
SCRIPT = {
    2: {SPEED: 1400},
    3: {X: WIDE, T0: [0, 1e-7, 2e-7, 3e-7]},
    6: {SPEED: 1540, X: GRID["x_m"], T0: 0},
}
SAME_DB = -100
both_sinks = pytest.mark.parametrize("sink", ["save", "record"])


def file_sink(type, **keys):
    return save("file", **keys) | {"type": type}


def in_force(script, frame):
    return {key: value for at in sorted(script) if at <= frame for key, value in script[at].items()}


def rows_of(script):
    return [(at, key, value) for at in script for key, value in script[at].items()]


def changes(*paths):
    rows = []
    for path in paths:
        with h5py.File(path) as file:
            rows += [(at, key.decode(), json.loads(text)) for at, key, text in file["changes"][()]]
    return rows


def parts(lab):
    return [lab.folder / "file.h5", *sorted(lab.folder.glob("file.part*.h5"))]


def options(path):
    with h5py.File(path) as file:
        return {keys["name"]: keys for keys in json.loads(file.attrs["config"])["stages"]}


def described(path):
    """The description of each frame, by the manual's own function."""
    scope = {}
    manual = (ROOT / "docs/reference/output.md").read_text()
    exec(re.search(r"```python\n(import json\n.*?)```", manual, re.DOTALL)[1], scope)
    with h5py.File(path) as file:
        return [scope["describe"](file, frame) for frame in range(len(file["sequence"]))]


def unchanged_run(lab, keys, stages):
    path = str(lab.raw(FRAMES)[0])
    source = stage("rf", "replay", path=path, dtype="int16", shape=SHAPE, acquisition=acquisition())
    words = [word for key in keys for word in ("--set", f"{key}={json.dumps(keys[key])}")]
    return lab.runner.run([source, *stages, save("expected", overwrite=True)], *words)


def expected_images(lab, script):
    images = np.empty((len(FRAMES), 20, 12), "complex64")
    for at in [0, *script]:
        unchanged_run(lab, in_force(script, at), imaging(GRID))
        images[at:] = lab.saved("expected.h5")["data"][at:]
    return images


def assert_same_images(got, want, device="cpu"):
    """A GPU has other kernels for batches than for live frames, both in half precision."""
    assert len(got) == len(want)
    assert max(map(error_db, got, want)) < (SAME_DB if device == "cpu" else -55)


class Scan(Remote):
    """A run with frames from the test, so that each change falls where the script has it."""

    def __init__(self, lab, stages):
        endpoint = lab.endpoint("ipc")
        super().__init__(lab, [acquire(endpoint, FRAMES), *stages])
        self.pusher = lab.pusher(endpoint)

    def play(self, script, frames=None):
        for frame in frames or range(len(FRAMES)):
            if frame in script:
                if frame:
                    self.run.wait_for_frames(frame)
                self.set(script[frame])
            send(self.pusher, FRAMES[frame % len(FRAMES)], sequence=frame)
        return self

    def end(self):
        self.pusher.send_json({"end": True})
        return self.run.finish()


def scan(lab, sink, script=SCRIPT, **keys):
    """The images go to out.h5, and the sink's input to file.h5."""
    stages = [*imaging(GRID), save(), file_sink(sink, **keys)]
    return Scan(lab, stages).play(script).end()


def replay(path="file.h5", **keys):
    return stage("rf", "replay", path=str(path), **keys)


def test_a_run_without_changes_has_empty_tables(lab):
    scan(lab, "save", {})
    assert len(lab.saved("file.h5")["changes"]) == len(lab.saved("file.h5")["formats"]) == 0
    assert "change" not in lab.runner("info", "file.h5").stdout


@both_sinks
def test_images_are_stored_and_replayed_with_their_own_axes(device_lab, sink):
    lab = device_lab
    scan(lab, sink)
    assert changes(*parts(lab)) == rows_of(SCRIPT)
    want = expected_images(lab, SCRIPT)
    assert_same_images(lab.saved("out.h5")["data"], want, lab.runner.device)

    lab.runner.run([replay(), save("again")])
    assert_same_images(lab.saved("again.h5")["data"], want, lab.runner.device)
    for paths in parts(lab), [lab.folder / "again.h5"]:
        found = [description for path in paths for description in described(path)]
        assert [d["grid"]["x_m"] == WIDE for d in found] == [0, 0, 0, 1, 1, 1, 0, 0]
        assert [d["sound_speed_m_per_s"] for d in found] == [1540] * 2 + [1400] * 4 + [1540] * 2
    assert lab.saved("again.h5")["formats"]["first_frame"].tolist() == [2, 3, 6]
    assert len(parts(lab)) == (4 if sink == "record" else 1)


def test_a_saved_file_keeps_only_the_axes_that_hold_for_all_its_frames(lab):
    scan(lab, "save")
    saved = lab.saved("file.h5")
    assert "x_m" not in saved and len(saved["data"]) == 8
    np.testing.assert_allclose(saved["z_m"], np.linspace(*GRID["z_m"]))


def test_each_uff_file_has_the_geometry_of_all_its_frames(lab):
    sinks = [file_sink("record"), save("rf_file", input="rf") | {"type": "record"}]
    script = SCRIPT | {3: {X: WIDE}, 4: {T0: 2e-7}}
    Scan(lab, [*imaging(GRID), save(), *sinks]).play(script).end()
    seen = []
    for path in [*parts(lab), *sorted(lab.folder.glob("rf_file*"))]:
        uff, saved = pyuff_ustb.Uff(str(path)), lab.saved(path)
        assert len(saved["formats"]) == 0
        for frame in saved["sequence"].tolist():
            want = {SPEED: 1540, X: GRID["x_m"], T0: 0} | in_force(script, frame)
            if path.name.startswith("file"):
                x_axis = uff.read("beamformed_data").scan.x_axis
                np.testing.assert_allclose(x_axis, np.linspace(*want[X]))
            else:
                channels = uff.read("channel_data")
                assert (channels.sound_speed, channels.initial_time) == (want[SPEED], want[T0])
            seen.append(frame)
    assert seen == 2 * list(range(8))


@both_sinks
@pytest.mark.parametrize("keys", [{}, {"max_file_bytes": 110_000}], ids=["whole", "parts"])
def test_channel_data_replays_as_the_live_images_and_loops(device_lab, sink, keys):
    lab = device_lab
    script = {at: {k: v for k, v in SCRIPT[at].items() if k != X} for at in SCRIPT}
    script |= {at: {SPEED: 1300 + at} for at in range(7, 19, 4)}
    stages = [file_sink(sink, **keys), *imaging(GRID), save()]
    Scan(lab, stages).play(script, range(20)).end()
    assert (len(parts(lab)) > 1) == (bool(keys) or sink == "record")
    assert changes(*parts(lab)) == rows_of(script)

    live = lab.saved("out.h5")["data"]
    lab.runner.run([replay(loop=True), *imaging(GRID), save("again")], "--frames", 45)
    assert_same_images(lab.saved("again.h5")["data"], live[np.arange(45) % 20], lab.runner.device)
    assert lab.saved("again.h5")["sequence"].tolist() == list(range(45))


@both_sinks
def test_each_part_stands_alone(lab, sink):
    script = {at: {SPEED: 1400 + at, F_NUMBER: at / 20} for at in range(1, 24)}
    stages = [file_sink(sink, max_file_bytes=110_000), *imaging(GRID), save()]
    Scan(lab, stages).play(script, range(24)).end()
    assert len(parts(lab)) > 2
    assert max(path.stat().st_size for path in parts(lab)) <= 110_000
    for path in parts(lab)[1:]:
        sequence = lab.saved(path)["sequence"].tolist()
        speeds = [d["acquisition"]["sound_speed_m_per_s"] for d in described(path)]
        assert speeds == [1400 + at for at in sequence]
        assert 0 not in lab.saved(path)["formats"]["first_frame"]
        assert options(path)["rf"]["acquisition"]["sound_speed_m_per_s"] == speeds[0]
        assert options(path)["das"]["f_number"] == sequence[0] / 20
        if sink == "record":
            assert pyuff_ustb.Uff(str(path)).read("channel_data").sound_speed == speeds[0]


@both_sinks
@pytest.mark.parametrize("first", [0, 4], ids=["on from the start", "on late"])
def test_a_file_that_starts_after_a_change_describes_its_first_frame(lab, sink, first):
    script = {first // 2: {SPEED: 1400, X: WIDE}} | ({4: {"file.enabled": True}} if first else {})
    scan(lab, sink, script, enabled=not first)
    path, saved = lab.folder / "file.h5", lab.saved("file.h5")
    assert saved["sequence"].tolist() == list(range(first, 8))
    assert changes(path) == rows_of(script)
    assert len(saved["formats"]) == 0
    np.testing.assert_allclose(saved["x_m"], np.linspace(*WIDE))
    assert options(path)["das"]["grid"] == GRID | {"x_m": WIDE}
    assert options(path)["rf"]["acquisition"]["sound_speed_m_per_s"] == 1400
    if sink == "record":
        x_axis = pyuff_ustb.Uff(str(path)).read("beamformed_data").scan.x_axis
        np.testing.assert_allclose(x_axis, np.linspace(*WIDE))


def test_the_config_has_the_whole_of_a_default_grid_that_was_changed(lab):
    stages = [stage("iq", "demodulate"), stage("das", "beamform"), stage("sum", "accumulate")]
    run = Scan(lab, [*stages, save()])
    grid = run.value(get="das.grid")
    grid["x_m"][0] = -0.003
    run.play({0: {X: grid["x_m"]}}).end()
    assert options(lab.folder / "out.h5")["das"]["grid"] == grid


@both_sinks
def test_changes_are_noted_while_a_sink_is_off(lab, sink):
    script = {
        2: {"file.enabled": False},
        3: {X: WIDE},
        5: {"file.enabled": True},
        6: {"file.enabled": False},
        7: {SPEED: 1400},
    }
    scan(lab, sink, script)
    assert changes(*parts(lab)) == rows_of(script)
    assert [n for path in parts(lab) for n in lab.saved(path)["sequence"]] == [0, 1, 5]
    assert [d["grid"]["x_m"] == WIDE for path in parts(lab) for d in described(path)] == [0, 0, 1]


def test_more_changes_than_a_part_holds_go_on_in_the_next(lab):
    run = Scan(lab, [*imaging(GRID), save(), file_sink("save", max_file_bytes=64_000)])
    rows = [(at, SPEED, 1000 + 400 * at + i) for at in (0, 1) for i in range(400)]
    for _, key, value in rows:
        if value == 1400:
            run.play({}, [0]).run.wait_for_frames(1)
        run.set({key: value})
    run.play({}, [1]).end()
    assert changes(*parts(lab)) == changes(lab.folder / "out.h5") == rows
    assert len(parts(lab)) > 2
    assert len(info(lab.runner, "file.h5")["changes"]) == len(rows)
    lab.runner.run([replay(), save("again")])
    assert [d["sound_speed_m_per_s"] for d in described(lab.folder / "again.h5")] == [1399, 1799]


def test_a_change_that_uff_cannot_state_is_kept_beside_it(lab):
    keys = {"demodulation_frequency_hz": 5e6, "iq_phase_zero": "flight_time"}
    frames, endpoint = noise(1, dtype="complex64"), lab.endpoint("ipc")
    source = acquire(endpoint, frames, acquisition=acquisition() | keys)
    run = Remote(lab, [source, file_sink("record", enabled=False), *imaging(GRID), save()])
    run.set({T0: SCRIPT[3][T0], "file.enabled": True})
    send(lab.pusher(endpoint), frames[0], sequence=0)
    run.run.wait_for_frames(1)
    run.stop()
    assert lab.saved("file.h5")["formats"]["first_frame"].tolist() == [0]
    with h5py.File(lab.folder / "file.h5") as file:
        assert not {"sequence", "initial_time"} & set(file["channel_data"])
    lab.runner.run([replay(), *imaging(GRID), save("again")])
    assert_same_images(lab.saved("again.h5")["data"], lab.saved("out.h5")["data"])


def test_a_new_display_range_is_replayed(lab):
    stages = [*imaging(GRID), stage("db", "log_compress", range_db=60), save()]
    Scan(lab, stages).play({3: {"db.range_db": 10}}).end()
    lab.runner.run([replay("out.h5"), save("again")])
    assert [d["range_db"] for d in described(lab.folder / "again.h5")] == [60] * 3 + [10] * 5
    assert lab.saved("again.h5")["data"][3:].min() == -10


@pytest.fixture
def recorded(lab):
    """Channel data in file.h5, and the images that were made of it live."""
    script = {2: {SPEED: 1400}, 5: {T0: 2e-7}}
    Scan(lab, [file_sink("save"), *imaging(GRID), save()]).play(script).end()
    return lab.saved((lab.folder / "out.h5").rename(lab.folder / "live.h5"))["data"]


def test_seeks_follow_the_acquisition_and_repeats_are_not_stored(lab, recorded):
    endpoint = lab.endpoint("ipc")
    stages = [replay(rate_hz=1e-3), *imaging(GRID), save(), stage("tap", "tap", endpoint=endpoint)]
    run, subscriber = Remote(lab, stages), lab.subscriber(endpoint)
    run.run.wait_for_frames(1)
    run.set({"rf.paused": True})
    positions = [0, 6, 2, 1, 7, 4]
    for n_frames, position in enumerate(positions[1:], 2):
        run.set({"rf.position": position})
        run.run.wait_for_frames(n_frames)

    def shows_a_repeat():
        run.set({F_NUMBER: 2.0})
        run.set({F_NUMBER: 1.0})
        return subscriber.poll(50) and error_db(receive(subscriber)[2], recorded[4]) > -20

    run.run.wait_until(shows_a_repeat)
    run.set({F_NUMBER: 0, "rf.position": 5})
    run.run.wait_for_frames(7)
    run.stop()
    assert_same_images(lab.saved("out.h5")["data"], recorded[[*positions, 5]])
    assert lab.saved("out.h5")["sequence"].tolist() == list(range(7))
    seeks = [(at, to) for at, key, to in changes(lab.folder / "out.h5") if key == "rf.position"]
    assert seeks == list(enumerate([*positions, 5]))[1:]


def test_the_users_acquisition_holds_over_all_of_the_files(lab, recorded):
    source = replay(acquisition={"sound_speed_m_per_s": 1500})
    got = lab.runner.output([source, *imaging(GRID)])["data"]
    assert_same_images(got, expected_images(lab, {0: {SPEED: 1500}, 5: {T0: 2e-7}}))
    assert error_db(got, recorded) > -20


@pytest.mark.usefixtures("recorded")
def test_info_lists_the_changes(lab):
    assert info(lab.runner, "file.h5")["changes"] == [
        {"sequence": 2, "key": SPEED, "value": 1400},
        {"sequence": 5, "key": T0, "value": 2e-7},
    ]
    text = lab.runner("info", "file.h5").stdout
    assert "acquisition changes 2 times, first at frame 2" in text
    assert re.search(rf"2 live changes.*\n +2 +{SPEED} = 1400\n +5 +{T0} = 2e-07\n", text)


@pytest.mark.usefixtures("recorded")
def test_send_and_a_series_refuse_a_file_that_changes(lab):
    endpoint = lab.endpoint("ipc")
    run = lab.run([acquire(endpoint, FRAMES), save()])
    for words, status in ([], 2), (["--set", "rf.allow_changes=true"], 0):
        text = lab.runner("send", "file.h5", endpoint, *words, status=status).stderr
        assert "changes its acquisition at frame 2" in text
    run.finish()
    assert np.array_equal(lab.saved("out.h5")["data"], FRAMES)
    (lab.folder / "file.h5").rename(lab.folder / "scan_1.h5")
    assert "changes its format at frame 2" in refusal(lab.runner, replay("scan_{sequence}.h5"))


@pytest.mark.usefixtures("recorded")
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ((1, "{}"), "must rise"),
        ((5, "[]"), "need an object"),
        ((5, '{"dtype": "int32"}'), "cannot follow"),
        ((5, '{"acquisition.a":' + '{"a":' * 60 + "1" + "}" * 61), "nested"),
    ],
    ids=["order", "list", "dtype", "depth"],
)
def test_a_damaged_table_of_formats_is_refused(lab, row, cause):
    with h5py.File(lab.folder / "file.h5", "r+") as file:
        file["formats"][1] = row
    message = refusal(lab.runner, replay())
    assert "formats: row 1" in message
    assert cause in message


@both_sinks
@pytest.mark.parametrize("keys", [{}, {"max_file_bytes": 300_000}], ids=["whole", "parts"])
@pytest.mark.parametrize("n_changes", [1, 30, 300])
def test_a_kill_leaves_each_frame_with_its_changes(lab, sink, keys, n_changes):
    path = str(lab.raw(FRAMES)[0])
    layout = {"dtype": "int16", "shape": SHAPE, "acquisition": acquisition()}
    source = replay(path, loop=True, rate_hz=2000, **layout)
    stages = [source, *imaging(GRID), file_sink(sink, **keys), save(input="sum")]
    run = Remote(lab, stages)
    run.run.wait_for_frames(1, "file.h5")

    def kill_once_stored():
        try:
            run.run.wait_until(lambda: len(changes(*parts(lab))) >= n_changes)
        finally:
            run.run.process.kill()

    killer = threading.Thread(target=kill_once_stored)
    killer.start()
    speed = 1000
    while killer.is_alive():
        run.socket.send_json({"set": {SPEED: speed}})
        while killer.is_alive() and not run.socket.poll(10):
            pass
        if killer.is_alive():
            assert run.socket.recv_json()["ok"]
        speed += 1 / 16
    assert run.run.process.wait() == -signal.SIGKILL

    rows = changes(*parts(lab))
    assert len(rows) >= n_changes
    assert [value for _, _, value in rows] == [1000 + i / 16 for i in range(len(rows))]
    lab.runner.run([replay(), save("again")])
    again = lab.saved("again.h5")
    n_before = np.searchsorted([at for at, _, _ in rows], again["sequence"], "right")
    speeds = [rows[n - 1][2] if n else 1540 for n in n_before]
    assert [d["sound_speed_m_per_s"] for d in described(lab.folder / "again.h5")] == speeds
    unchanged_run(lab, {SPEED: speeds[-1]}, imaging(GRID))
    want = lab.saved("expected.h5")["data"][again["sequence"][-1] % len(FRAMES)]
    assert error_db(again["data"][-1], want) < SAME_DB
