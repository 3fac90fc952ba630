"""A Python function as a stage."""

import contextlib
import gc
import itertools
import pickle
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

import sonopipe
from tests.bindings import python_support as support
from tests.bindings.python_support import GRID, IQ_ACQUISITION, graph, iq_frames, reference, replay
from tests.bindings.test_python_streams import acquire, bound
from tests.live.lab import send
from tests.physics import error_db
from tests.support import imaging, stage

pytestmark = pytest.mark.unsanitized


def python(function, name="mine", **keys):
    return stage(name, "python", function=function, **keys)


def rows_of(report):
    return {row["name"]: row for row in report["stages"]}


def every(n):
    """A function that gives the sum of each n frames."""
    frames = []

    def add_up(image):
        frames.append(image)
        return sum(frames[-n:]) if len(frames) % n == 0 else None

    return add_up


@pytest.mark.parametrize(
    ("function", "dtype", "has_grid", "quantity"),
    [
        (lambda x: 2j * x, "complex64", True, "signal"),
        (np.abs, "float32", True, "magnitude"),
        (lambda x: x.real.astype(np.float64), "float32", True, "signal"),
        (lambda x: np.stack([abs(x), 2 * abs(x)]), "float32", True, "magnitude"),
        (lambda x: x[::2, ::-3], "complex64", False, "signal"),
        (lambda x: x.T, "complex64", False, "signal"),
        (lambda x: abs(x).sum(axis=0, dtype=np.float64), "float64", False, "value"),
        (lambda x: float(abs(x).max()), "float64", False, "value"),
    ],
)
def test_the_first_result_settles_the_output(function, dtype, has_grid, quantity, device):
    iq = iq_frames(5)
    want = np.array([function(image) for image in reference(iq)])
    with sonopipe.Pipeline(graph(None, python(function)), device=device) as pipeline:
        one, rest = pipeline.process(iq[0]), pipeline.process(iq[1:])
        about, row = pipeline.describe(), rows_of(pipeline.report())["mine"]
        assert error_db(pipeline.peek("mine"), want[-1]) < -60
    assert (one.shape, rest.shape) == (want.shape[1:], (4, *want.shape[1:]))
    assert error_db(one, want[0]) < -60 and error_db(rest, want[1:]) < -60
    assert (about["dtype"], "grid" in about, about["quantity"]) == (dtype, has_grid, quantity)
    assert (row["type"], row["frames_in"], row["frames_out"]) == ("python", 5, 5)
    assert row["busy_s"] > 0


def test_the_function_sees_each_frame_once_and_in_place(device):
    seen = []

    def look(x):
        seen.append((x.flags.owndata, x.flags.writeable, complex(x[3, 4])))

    iq = iq_frames(6)
    with sonopipe.Pipeline(graph(None, python(look)), device=device) as pipeline:
        assert pipeline.process(iq[0]) is None
        assert len(pipeline.process(iq[1:])) == 0
        with pytest.raises(sonopipe.InputError, match="not known yet"):
            pipeline.describe()
    assert {flags[:2] for flags in seen} == {(False, False)}
    assert error_db([value for *_, value in seen], reference(iq)[:, 3, 4]) < -60


@pytest.mark.parametrize("batch_frames", [1, 4])
def test_frames_that_the_function_keeps_stay_as_they_were(tmp_path, batch_frames, device):
    iq, kept, also_kept = iq_frames(40), [], []
    source = replay(tmp_path, iq, batch_frames=batch_frames)
    keepers = python(lambda x: kept.append(x[1:])), python(also_kept.append, "too", input="sum")
    with sonopipe.Pipeline(graph(source, *keepers), device=device) as pipeline:
        assert list(pipeline) == []
    del pipeline
    assert error_db(also_kept, reference(iq)) < -60
    also_kept.clear()
    gc.collect()
    assert error_db(kept, reference(iq)[:, 1:]) < -60


def test_frames_of_a_ring_can_be_kept_too(lab):
    iq, endpoint, kept = iq_frames(40).astype(np.complex64), lab.endpoint("shm"), []
    config = {"stages": [acquire(endpoint, backlog_bytes=4e5), python(kept.append)]}
    with sonopipe.Pipeline(config, device="cpu") as pipeline:
        bound(pipeline)
        producer = lab.producer(endpoint, iq)
        producer.send(*range(40))
        producer.end()
        assert list(pipeline) == []
    assert np.array_equal(kept, iq)


def test_none_is_nothing_yet_and_the_stages_below_start_later(tmp_path, device):
    iq = iq_frames(10)
    below = stage("size", "envelope"), stage("file", "save", path=tmp_path / "out.h5")
    config = graph(replay(tmp_path, iq), python(every(3)), *below)
    with sonopipe.Pipeline(config, device=device) as pipeline:
        frames = list(pipeline)
    want = abs(reference(iq)[:9].reshape(3, 3, 31, 21).sum(axis=1))
    saved = sonopipe.read(tmp_path / "out.h5")
    assert [frame.sequence for frame in frames] == saved.sequence.tolist() == [2, 5, 8]
    assert error_db([f.data for f in frames], want) < -60 and error_db(saved.data, want) < -60
    assert saved.grid == GRID


def test_a_function_that_never_gives_a_frame_is_named(tmp_path):
    sink = stage("file", "save", path=tmp_path / "out.h5")
    with pytest.warns(sonopipe.PipelineWarning, match='"mine": it gave nothing, so the stages'):
        assert not list(
            sonopipe.Pipeline(graph(replay(tmp_path, iq_frames(2)), python(every(3)), sink))
        )
    assert not (tmp_path / "out.h5").exists()


def test_verify_checks_the_stages_round_a_function():
    config = graph(None, python(lambda x: x[::2]), stage("size", "envelope"))
    with sonopipe.Pipeline(config, device="cpu") as pipeline:
        pipeline.process(iq_frames())
        assert pipeline.verify(iq_frames())["ok"]


def test_a_function_may_stand_on_one_branch_of_a_join(device):
    iq = iq_frames(4)
    b_mode = python(lambda x: 2 * abs(x), input="sum"), stage("db", "log_compress")
    flow = stage("block", "ensemble", input="sum", n_frames=4), stage("power", "power_doppler")
    flow += (stage("flow_db", "log_compress"), stage("both", "overlay", input=["db", "flow_db"]))
    with sonopipe.Pipeline(graph(None, *b_mode, *flow), device=device) as pipeline:
        ((got, _),) = pipeline.process(iq)
    size = abs(reference(iq[-1]))
    assert got == pytest.approx(np.maximum(20 * np.log10(size / size.max()), -60), abs=0.05)


def test_channel_data_goes_on_to_a_fused_beamformer(device):
    iq = iq_frames(3)
    source = stage("rf", "push", acquisition=IQ_ACQUISITION)
    stages = [source, python(lambda x: -x), *imaging(GRID, **support.EXACT)]
    with sonopipe.Pipeline({"stages": stages}, device=device) as pipeline:
        assert error_db(pipeline.process(iq), -reference(iq)) < -60
        assert rows_of(pipeline.report())["sum"]["fused_into"] == "das"
        deeper = GRID | {"z_m": [0.005, 0.008, 31]}
        pipeline.set("das.grid.z_m", deeper["z_m"])
        assert error_db(pipeline.process(iq), -reference(iq, deeper)) < -60


def test_channel_data_of_another_length_states_its_acquisition():
    iq, source = iq_frames(), stage("rf", "push", acquisition=IQ_ACQUISITION)
    later = python(lambda x: x[..., 20:], output={"acquisition": {"t0_s": 20 / support.SCAN.fs}})
    with sonopipe.Pipeline(
        {"stages": [source, later, *imaging(GRID, **support.EXACT)]}
    ) as pipeline:
        assert error_db(abs(pipeline.process(iq)), abs(reference(iq))) < -60


def test_a_change_before_the_first_result_reaches_the_stages_below(tmp_path, device):
    iq, deeper = iq_frames(2), GRID | {"z_m": [0.005, 0.008, 31]}
    config = graph(None, python(every(2)), stage("db", "log_compress"))
    with sonopipe.Pipeline(config, device=device) as pipeline:
        assert pipeline.process(iq[0]) is None
        pipeline.set("das.grid.z_m", deeper["z_m"])
        with pytest.raises(sonopipe.InputError, match='"db".*until then cannot be changed'):
            pipeline.set("db.range_db", 20)
        assert pipeline.process(iq[1]).max() == 0
        assert pipeline.describe("db")["grid"] == deeper
        pipeline.set("db.range_db", 3)
        assert pipeline.process(iq).min() == -3


def test_functions_follow_each_other_and_stand_side_by_side(tmp_path, device):
    iq, path = iq_frames(12), tmp_path / "side.h5"
    side = python(every(4), "side", input="sum"), stage("file", "save", path=path)
    chain = python(every(2), "a", input="sum"), python(every(3), "b"), python(np.abs, "c")
    with sonopipe.Pipeline(graph(None, *side, *chain), device=device) as pipeline:
        got = pipeline.process(iq)
    images = reference(iq)
    assert error_db(got, abs(images.reshape(2, 6, 31, 21).sum(axis=1))) < -60
    assert error_db(sonopipe.read(path).data, images.reshape(3, 4, 31, 21).sum(axis=1)) < -60


@pytest.mark.parametrize("seed", range(8))
def test_random_trees_of_functions_store_every_frame(tmp_path, seed, device):
    """Meanwhile another thread asks for reports and changes an option."""
    rng, iq = np.random.default_rng(seed), iq_frames(24)
    stages, wanted = [], {"sum": reference(iq)}
    for name in "abcde":
        above, n = rng.choice(list(wanted)), int(rng.integers(1, 4))
        frames = wanted[above][: len(wanted[above]) // n * n]
        if len(frames):
            wanted[name] = frames.reshape(-1, n, 31, 21).sum(axis=1)
            queue = {"depth": rng.integers(1, 3)}
            stages.append(python(every(n), name, input=above, queue=queue))
            stages.append(stage(f"{name}_file", "save", path=tmp_path / f"{name}.h5"))
    source = replay(tmp_path, iq, batch_frames=rng.integers(1, 6)) if seed % 2 else None
    output, has_ended = rng.choice(list(wanted)), threading.Event()
    config = graph(source, stage("db", "log_compress"), *stages)
    with sonopipe.Pipeline(config, output=output, device=device) as pipeline:

        def meddle():
            for range_db in itertools.cycle([30, 40]):
                with contextlib.suppress(sonopipe.InputError):  # once the run is ending
                    pipeline.set({"db.range_db": range_db, "das.f_number": 1e-5 * range_db})
                pipeline.report()
                if has_ended.wait(1e-3):
                    return

        with ThreadPoolExecutor() as pool:
            meddler = pool.submit(meddle)
            try:
                got = list(pipeline) if source else [f for x in iq for f in pipeline.push(x)]
            finally:
                has_ended.set()
            meddler.result()
    assert error_db(got, wanted[output]) < -60
    for name in set(wanted) - {"sum"}:
        assert error_db(sonopipe.read(tmp_path / f"{name}.h5").data, wanted[name]) < -60


def test_an_ensemble_may_follow_a_function(device):
    iq = iq_frames(8)
    below = stage("block", "ensemble", n_frames=4), stage("power", "power_doppler")
    with sonopipe.Pipeline(graph(None, python(lambda x: 3 * x), *below), device=device) as pipeline:
        assert pipeline.process(iq[:3]).shape == (0, 31, 21)
        got = pipeline.process(iq[3:])
    assert error_db(got, (abs(3 * reference(iq)) ** 2).reshape(2, 4, 31, 21).mean(axis=1)) < -55


def test_above_an_ensemble_another_shape_has_to_be_stated():
    iq, half = iq_frames(2), GRID | {"z_m": [0.004, 0.007, 16]}
    block = stage("block", "ensemble", n_frames=2)
    with pytest.raises(sonopipe.InputError, match=r'returned complex64 \[16, 21\].*"output"'):
        sonopipe.Pipeline(graph(None, python(lambda x: x[::2]), block)).process(iq)
    stated = python(lambda x: x[::2], output={"shape": [16, 21], "grid": half})
    with sonopipe.Pipeline(graph(None, stated, block)) as pipeline:
        assert error_db(pipeline.process(iq)[0], reference(iq, half)) < -60
        assert pipeline.describe()["grid"] == half


def test_a_table_is_saved_and_read_by_the_next_function(tmp_path, device):
    def bright(image, sequence, description):
        z, x = np.nonzero(abs(image) >= np.sort(abs(image), None)[-1 - sequence])
        return {"x_m": np.linspace(*description["grid"]["x_m"])[x], "row": z.astype(np.int16)}

    iq, path = iq_frames(4), tmp_path / "rows.h5"
    stages = python(bright, max_rows=3), stage("file", "save", path=path)
    stages += (python(lambda table: table["row"].sum(), "total"),)
    with sonopipe.Pipeline(graph(None, *stages), device=device) as pipeline:
        with pytest.warns(sonopipe.PipelineWarning, match="row"):
            totals = pipeline.process(iq)
            pipeline.finish()
        assert pipeline.describe("mine")["columns"][0]["unit"] == "m"
    want = [bright(image, i, {"grid": GRID}) for i, image in enumerate(reference(iq))]
    saved = sonopipe.read(path)
    assert (saved.n_rows.tolist(), saved.n_overflowed.tolist()) == ([1, 2, 3, 3], [0, 0, 0, 1])
    assert np.array_equal(saved.data["x_m"], np.concatenate([t["x_m"][:3] for t in want]))
    assert totals.tolist() == [t["row"][:3].sum() for t in want]


def test_a_function_may_ask_for_the_stamp_and_fields():
    def stamp(image, timestamp_s, pose):
        return np.array([timestamp_s, pose[0, 3]])

    poses = np.tile(np.eye(4), (2, 1, 1))
    poses[:, 0, 3] = 1e-4, 2e-4
    config = {"stages": [stage("rf", "push", acquisition=IQ_ACQUISITION), python(stamp)]}
    got = sonopipe.Pipeline(config).process(iq_frames(2), timestamp_s=[5, 6], pose=poses)
    assert got.tolist() == [[5, 1e-4], [6, 2e-4]]
    with pytest.raises(sonopipe.InputError, match='may take sequence.*but not "pose"'):
        sonopipe.Pipeline(config).process(iq_frames(2))


def test_a_live_stream_loses_no_frame_while_the_output_is_settled(lab, device):
    iq, endpoint, path = iq_frames(20), lab.endpoint("ipc"), lab.folder / "out.h5"
    below = python(lambda x: abs(x[::2]).T, "thin"), stage("file", "save", path=path)
    config = graph(acquire(endpoint), python(every(2)), *below)
    with sonopipe.Pipeline(config, device=device) as pipeline:
        bound(pipeline)
        pusher = lab.pusher(endpoint)
        for sequence, frame in enumerate(iq):
            send(pusher, frame, sequence=sequence)
        pusher.send_json({"end": True})
        assert [frame.sequence for frame in pipeline] == list(range(1, 20, 2))
    want = abs(reference(iq).reshape(10, 2, 31, 21).sum(axis=1)[:, ::2]).swapaxes(1, 2)
    assert error_db(sonopipe.read(path).data, want) < -60


@pytest.mark.parametrize("is_early", [True, False], ids=["before the start", "while it runs"])
def test_the_viewer_shows_a_functions_frames_and_changes_the_graph(is_early):
    clients, iq = pytest.importorskip("tools.viewer.clients"), iq_frames(3)
    config = graph(None, python(lambda x: abs(x) + 1), stage("db", "log_compress"))
    with sonopipe.Pipeline(config, device="cpu") as pipeline:
        address = pipeline.view(listen="127.0.0.1:0") if is_early else None
        pipeline.process(iq)
        address = address or pipeline.view(listen="127.0.0.1:0", token="a b")
        with contextlib.closing(clients.Socket(address)) as page:
            edges = page.ask(offer=True)["edges"]
            assert {edge["name"]: edge["kind"] == "channels" for edge in edges}.items() >= {
                ("iq", True),
                ("mine", False),
            }
            shown = page.next_frame("mine")
            assert (shown["sequence"], shown["format"]["quantity"]) == (2, "magnitude")
            assert page.ask(control={"set": {"db.range_db": 3}})["ok"]
        assert pipeline.process(iq).min() == -3


def test_an_exception_fails_the_run_with_its_traceback_and_valid_files(tmp_path, device):
    count = itertools.count()

    def invert(image):
        return image * (1 // (3 - next(count)))

    iq, path = iq_frames(8), tmp_path / "out.h5"
    config = graph(replay(tmp_path, iq), python(invert), stage("file", "save", path=path))
    with pytest.raises(ZeroDivisionError) as caught, sonopipe.Pipeline(config, device=device) as p:
        list(p)
    error = caught.value
    assert isinstance(error, sonopipe.StageError) and type(error.__cause__) is ZeroDivisionError
    assert 'stage "mine": frame 3: function: ZeroDivisionError' in str(error)
    assert "in invert" in str(error) and str(pickle.loads(pickle.dumps(error))) == str(error)
    assert traceback.extract_tb(error.__cause__.__traceback__)[-1].name == "invert"
    with h5py.File(path) as file:
        assert file["sequence"][()].tolist() == [0, 1, 2]
        assert error_db(file["data"][2], reference(iq[2])) < -60


def fail(kind):
    def function(image):
        raise kind()

    return function


def write_in_place(image):
    image *= 2


@pytest.mark.parametrize(
    ("stages", "kind", "text"),
    [
        ([python(fail(EOFError))], sonopipe.StageError, "EOFError"),
        ([python(fail(SystemExit))], sonopipe.StageError, "SystemExit"),
        ([python(write_in_place)], sonopipe.StageError, "read-only"),
        ([python(lambda x: "text")], sonopipe.InputError, "an array, a table or None, not str"),
        ([python(lambda x: x[:0])], sonopipe.InputError, "empty array"),
        ([python(lambda x: {"a": [1], "b": []})], sonopipe.InputError, "columns of one length"),
        ([python(lambda x, sequence: x[sequence:])], sonopipe.InputError, "its first result is"),
        ([python(lambda x: x[0]), stage("db", "demodulate")], ValueError, '^stage "db".* "output"'),
        ([python(np.abs, output={"grid": 7})], sonopipe.Error, "output"),
        ([python("np.abs")], sonopipe.InputError, "need a Python callable"),
    ],
)
def test_a_wrong_function_is_an_error(tmp_path, stages, kind, text):
    config = graph(replay(tmp_path, iq_frames(3)), *stages)
    with pytest.raises(kind, match=text), sonopipe.Pipeline(config) as pipeline:
        try:
            list(pipeline)
        finally:
            assert rows_of(pipeline.report())["mine"]["frames_out"] < 3


def test_a_function_cannot_wait_for_its_own_pipeline():
    pipeline = sonopipe.Pipeline(graph(None, python(lambda x: pipeline.report())))
    with pytest.raises(sonopipe.StageError, match="cannot call its own pipeline"), pipeline:
        pipeline.process(iq_frames())


def test_the_command_says_where_a_function_can_run(cpu):
    source = stage("rf", "replay", path="iq.npy", acquisition=IQ_ACQUISITION)
    np.save(cpu.folder / "iq.npy", iq_frames(1))
    assert "only a Python program" in cpu.run([source, python("mine")], status=2).stderr


@pytest.mark.parametrize("kind", ["torch", "cupy", "jax"])
def test_other_libraries_get_their_own_arrays_on_the_graphs_device(tmp_path, kind, device):
    if (kind, device) == ("cupy", "cpu"):
        pytest.skip("CuPy has no host arrays")
    module, iq, seen, last = pytest.importorskip(kind), iq_frames(6), set(), []

    def change(image):
        seen.add((type(image).__module__.partition(".")[0][:3], image.__dlpack_device__()[0]))
        last.append(image)
        return abs(last[-1] - last.pop(0))[:, ::2] if len(last) > 1 else None

    config = graph(replay(tmp_path, iq, batch_frames=1), python(change, arrays=module.__name__))
    with sonopipe.Pipeline(config, device=device) as pipeline:
        assert error_db(list(pipeline), abs(np.diff(reference(iq), axis=0))[..., ::2]) < -60
    assert seen == {(kind[:3], 2 if device == "cuda" else 1)}


def test_a_module_runs_on_tensors_and_tensors_come_back(device):
    torch = pytest.importorskip("torch")
    layer, iq = torch.nn.Linear(21, 5, dtype=torch.complex64).to(device), iq_frames(3)
    weight, bias = (value.detach().cpu().numpy() for value in (layer.weight, layer.bias))
    for frames in iq, torch.tensor(iq, device=device):
        with sonopipe.Pipeline(graph(None, python(layer)), device=device) as pipeline:
            got = pipeline.process(frames)
        assert (type(got), str(got.device)) == (type(frames), str(frames.device))
        assert error_db(got.tolist(), reference(iq) @ weight.T + bias) < -55
    with pytest.raises(sonopipe.InputError, match="changed its input"):
        sonopipe.Pipeline(graph(None, python(write_in_place)), device=device).process(frames)
