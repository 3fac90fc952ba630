"""Verasonics workspaces."""

import json

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

from tests.formats.support import assert_same, info, read, refusal
from tests.formats.verasonics import (
    FREQUENCY,
    WAVELENGTH,
    Scanner,
    Shot,
    curved,
    from_zero,
    interleaved,
    linear,
    matrix,
    only,
    plane,
    point,
    row_column,
    save,
)
from tests.physics import around, error_db, peak
from tests.support import imaging, stage

LINE = linear()
FLAT = plane(LINE)
KINDS = ["mat5", "mat5z", "mat73"]


def source(runner, workspace, kind="mat5z", number=np.asarray, **keys):
    save(runner.folder / "scan.mat", workspace, kind, number)
    return stage("rf", "replay", path="scan.mat", **keys)


def described(runner, workspace):
    return info(runner, source(runner, workspace)["path"])


def assert_lands(runner, rf, x=0.0, z=0.030):
    saved = runner.output([rf, *imaging(around(x, z))])
    assert_allclose(peak(saved)[:2], [1e3 * x, 1e3 * z], atol=0.0501)
    return saved["data"]


def small(n_frames=2, **keys):
    shots = [Shot(plane(linear(8), steer)) for steer in (-0.1, 0.1)]
    return Scanner(linear(8), target=(0, 0, 0.003)).record(shots, n_frames, n_samples=64, **keys)


def acquisitions(workspace, n, n_rows, buffer=0):
    """[frame][acquisition][column][row]"""
    rows = workspace["RcvData"][buffer][: n * n_rows]
    return rows.reshape(n, n_rows, *rows.shape[1:]).transpose(3, 0, 2, 1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_workspace_needs_no_config(cpu, kind):
    shots = [Shot(plane(LINE, steer)) for steer in (-0.1, 0, 0.15)]
    source(cpu, Scanner(target=(0.002, 0, 0.025)).record(shots), kind)
    cpu("replay", "scan.mat", "-o", "sum.h5")
    assert_allclose(peak(cpu.saved("sum.h5"))[:2], [2, 25], atol=1e3 * WAVELENGTH / 4)


@pytest.mark.parametrize("units", ["wavelengths", "mm"])
@pytest.mark.parametrize(("lens", "top", "start"), [(2, 0, 0), (0, 1.5, 0), (0, 0, 5), (2, 1.5, 5)])
def test_lens_pulse_peak_and_start_depth_move_nothing(cpu, units, lens, top, start):
    workspace = Scanner(units=units, lens=lens).record([Shot(FLAT, peak=top, start_depth=start)])
    assert_lands(cpu, source(cpu, workspace))


def test_info_gives_each_term_of_time_zero(cpu):
    shown = described(cpu, small())
    assert shown["acquisition"]["t0_s"] == pytest.approx(2e-6 - 0.3e-6 - 0.8e-6)
    assert shown["acquisition"]["lens_delay_s"] == pytest.approx(0.8e-6)
    text = cpu("info", "scan.mat").stdout
    for term in ("= 2e-06 s (start depth", "- 3e-07 s (pulse peak", "- 8e-07 s (lens"):
        assert term in str(shown["time_zero"])
        assert text.index("time zero") < text.index(term) < text.index("time counts from")


def test_each_transmit_has_its_own_time_zero(cpu):
    alike = assert_lands(cpu, source(cpu, Scanner().record([Shot(FLAT)])))
    shots = [Shot(FLAT, start_depth=2, peak=3.25), Shot(FLAT, start_depth=11, peak=0.75)]
    assert error_db(assert_lands(cpu, source(cpu, Scanner().record(shots))), 2 * alike) < -50


WAVES = {
    "steered": [plane(LINE, 0.08)],
    "hardly steered": [plane(LINE, 1e-4)],
    "focused before": [point(LINE, 0.0005, 0.015)],
    "focused beyond": [point(LINE, 0.001, 0.06)],
    "diverging": [point(LINE, -0.003, -0.01)],
    "part of the probe": [only(plane(LINE, 0.05), slice(8, 40))],
    "single elements": [only(np.full(48, 3.0 + e / 7), e) for e in (3, 24, 40)],
    "mixed": [FLAT, only(FLAT + 2, 20), point(LINE, 0, -0.02)],
    "arbitrary": [only(np.arange(48.0) % 2 * 40 + 1, [10, 11, 31])],
}


@pytest.mark.parametrize("wave", WAVES)
def test_waves(cpu, wave):
    workspace = Scanner(target=(0.001, 0, 0.028)).record([Shot(d) for d in WAVES[wave]])
    assert_lands(cpu, source(cpu, workspace), 0.001, 0.028)


def test_a_focus_of_100_wavelengths_is_at_30_8_mm(cpu):
    x = LINE[:, 0] / WAVELENGTH
    delays = np.hypot(x[0], 100) - np.hypot(x, 100)
    rf = source(cpu, Scanner(target=(0, 0, 0.0308)).record([Shot(delays)]))
    assert_lands(cpu, rf, 0, 0.0308)
    sent = info(cpu, "scan.mat")["acquisition"]["transmits"]["delays_s"][0]
    assert np.ptp(sent + np.hypot(LINE[:, 0], 0.0308) / 1540) < 1e-12


@pytest.mark.parametrize("delays", [None, only(FLAT, [])], ids=["no TX", "Apod 0"])
def test_listening_alone_is_photoacoustic(cpu, delays):
    assert_lands(cpu, source(cpu, Scanner().record([Shot(delays)])))


def test_a_curved_probe(cpu):
    arc = curved()
    scanner = Scanner(arc, units="mm", target=(0.006, 0, 0.025))
    assert_lands(cpu, source(cpu, scanner.record([Shot(np.zeros(48))])), 0.006, 0.025)
    normals = info(cpu, "scan.mat")["acquisition"]["probe"]["normals"]
    assert_allclose(normals, (arc[:, :3] + [0, 0, 0.02]) / 0.02, atol=1e-12)


def test_a_matrix_probe(cpu):
    square, target = matrix(), (0.0006, -0.0004, 0.008)
    workspace = Scanner(square, target=target).record([Shot(plane(square, 0.05, -0.08))])
    grid = {f"{axis}_m": [at - 5e-4, at + 5e-4, 21] for axis, at in zip("xyz", target, strict=True)}
    volume = abs(cpu.output([source(cpu, workspace), *imaging(grid)])["data"][0])
    assert_allclose(np.unravel_index(volume.argmax(), volume.shape), 10, atol=1)


@pytest.mark.parametrize(("mode", "sigma"), [("BS100BW", 0.25e-6), ("BS50BW", 0.5e-6)])
@pytest.mark.parametrize("quad_decim", ["stated", "absent", "absent, with the rows' rate"])
def test_narrow_band_modes_give_the_rf_back(cpu, mode, sigma, quad_decim):
    scanner, shot = Scanner(sigma=sigma), Shot(plane(LINE, 0.05), start_depth=5.3)
    workspace = scanner.record([shot], mode=mode, n_samples=2400)
    receive = workspace["Receive"][0]
    if quad_decim != "stated":
        thinning = receive.pop("quadDecim")
        receive["decimSampleRate"] /= 1 if quad_decim == "absent" else thinning
    rf = source(cpu, workspace)
    assert error_db(read(cpu, rf)[0, 0], scanner.traces(shot, 2400)) < -45
    assert_lands(cpu, rf)


@pytest.mark.parametrize(("mode", "period"), [("BS100BW", 4), ("BS50BW", 8)])
def test_a_tone_is_restored_along_a_long_record(cpu, mode, period):
    workspace = Scanner(linear(2)).record([Shot(np.zeros(2))], mode=mode, n_samples=6000)
    n = np.arange(6000)
    tone = 9000 * np.cos(2 * np.pi * (0.25 + 0.3 / period) * n + 1)
    workspace["RcvData"][0][:-128, 1, 0] = tone[n % period < 2].round()
    assert_allclose(read(cpu, source(cpu, workspace))[0, 0, 1, 64:-64], tone[64:-64], atol=45)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("last", "order"), [(2, [2, 3, 0, 1]), (4, [0, 1, 2, 3])])
def test_frames_play_round_the_ring_without_their_padding(cpu, kind, last, order):
    workspace = small(4)
    workspace["Resource"]["RcvBuffer"][0]["lastFrame"] = last
    assert_same(read(cpu, source(cpu, workspace, kind)), acquisitions(workspace, 2, 64)[order])


@pytest.mark.parametrize("name", ["ConnectorES", "Connector"])
def test_connector_3_1_4_2_puts_element_1_in_column_3(cpu, name):
    workspace = Scanner(linear(4), connector=np.array([3, 1, 4, 2])).record([Shot(np.zeros(4))])
    workspace["Trans"][name] = workspace["Trans"].pop("Connector")
    assert described(cpu, workspace)["acquisition"]["channel_elements"] == [1, 3, 0, 2]


def test_wiring_makes_no_difference(cpu):
    shots = [Shot(plane(LINE, 0.05))]
    plain = Scanner().record(shots)
    want = assert_lands(cpu, source(cpu, plain))
    connector = np.random.default_rng(0).permutation(64)[:48] + 1
    wired = Scanner(connector=connector).record(shots, n_columns=64)
    assert error_db(assert_lands(cpu, source(cpu, wired)), want) < -70
    sorted_before_saving = wired | {"RcvData": plain["RcvData"]}
    assert error_db(assert_lands(cpu, source(cpu, sorted_before_saving)), want) < -70


def multiplexer(*firsts, n=32):
    element = np.arange(48)[:, None]
    return np.where((element >= firsts) & (element < np.add(firsts, n)), element % n + 1, 0)


@pytest.mark.parametrize("kind", ["mat5", "mat73"])
@pytest.mark.parametrize("short_lists", [False, True])
def test_a_multiplexer_equals_the_same_apertures_on_plain_wiring(cpu, kind, short_lists):
    firsts, delays = (0, 7, 16), point(LINE, 0, -0.02)
    waves = [only(delays, slice(first, first + 32)) for first in firsts]
    plain = Scanner().record([Shot(d, deaf=np.flatnonzero(np.isnan(d))) for d in waves])
    want = assert_lands(cpu, source(cpu, plain))
    scanner = Scanner(apertures=multiplexer(*firsts), short_lists=short_lists)
    workspace = scanner.record([Shot(d, aperture=i + 1) for i, d in enumerate(waves)], n_columns=32)
    assert error_db(assert_lands(cpu, source(cpu, workspace, kind)), want) < -70


def test_a_channel_with_no_receive_apodization_is_not_used(cpu):
    workspace = Scanner().record([Shot(FLAT, deaf=(5, 30))])
    want = assert_lands(cpu, source(cpu, workspace))
    workspace["RcvData"][0][:, [5, 30]] = np.random.default_rng(0).integers(0, 30000, (1024, 2, 1))
    assert_same(assert_lands(cpu, source(cpu, workspace)), want)


def test_accumulated_receives_are_one_transmit(cpu):
    want = assert_lands(cpu, source(cpu, Scanner().record([Shot(FLAT)])))
    halves = [Shot(FLAT, deaf=range(24)), Shot(FLAT, deaf=range(24, 48), adds=True)]
    assert_same(assert_lands(cpu, source(cpu, Scanner().record(halves))), want)


def test_weights_that_were_added_are_those_of_one_transmit(cpu):
    shots = [Shot(FLAT), Shot(FLAT, weights=np.where(np.arange(48) < 30, 1.0, -1), adds=True)]
    sent = described(cpu, Scanner().record(shots, n_samples=64))["acquisition"]["transmits"]
    assert sent["delays_s"] == [[0] * 30 + [None] * 18]


def test_amplitude_modulation_that_the_scanner_subtracted_is_no_code(cpu):
    odd = np.arange(48) % 2
    shots = [Shot(FLAT, weights=odd), Shot(FLAT, adds=True), Shot(FLAT, weights=1 - odd, adds=True)]
    workspace = Scanner().record(shots)
    for receive in workspace["Receive"][::2]:
        receive["Apod"] = -receive["Apod"]
    assert_lands(cpu, source(cpu, workspace))
    assert "apodization" not in info(cpu, "scan.mat")["acquisition"]["transmits"]


def test_different_waves_that_were_added_need_the_user_to_choose(cpu):
    rf = source(cpu, Scanner().record([Shot(FLAT), Shot(plane(LINE, 0.3), adds=True)]))
    message = refusal(cpu, rf)
    assert "acquisition.transmits: " in message
    assert "Receive.mode 1 added the echoes of different waves" in message
    assert_lands(cpu, rf | {"acquisition": {"transmits": {"delays_s": [[0] * 48]}}})


def test_events_say_which_transmit_rows_hold(cpu):
    workspace = Scanner().record([Shot(plane(LINE, -0.1)), Shot(plane(LINE, 0.1))])
    want = assert_lands(cpu, source(cpu, workspace))
    first, second, _ = workspace["Event"]
    push, overwritten = first | {"rcv": 0}, first | {"tx": 2}
    workspace["Event"] = [push, overwritten, second, first]
    assert_same(assert_lands(cpu, source(cpu, workspace)), want)


@pytest.mark.parametrize("kind", KINDS)
def test_either_of_two_buffers_can_be_chosen(cpu, kind):
    scanner = Scanner()
    scanner.record([Shot(FLAT)], n_frames=2)
    scanner.target = (0.001, 0.0, 0.020)
    shots = [Shot(plane(LINE, steer), deaf=range(32, 48)) for steer in (0, 0.1)]
    rf = source(cpu, scanner.record(shots, n_columns=32, n_samples=640), kind)
    assert len(assert_lands(cpu, rf | {"buffer": 0})) == 2
    assert len(assert_lands(cpu, rf | {"buffer": 1}, 0.001, 0.020)) == 1
    for keys in ({}, {"buffer": 2}):
        message = refusal(cpu, rf | keys)
        assert "buffer: " in message
        assert "0 is RcvData{1} (2 frames, 48 channels" in message
        assert "1 is RcvData{2} (1 frame, 32 channels" in message
    assert "channel 32" in cpu("info", "scan.mat", "--buffer", 1).stdout
    assert "channel 48" in cpu("info", "scan.mat").stdout


def test_an_empty_buffer_is_no_choice(cpu):
    workspace = small()
    workspace["RcvData"] += (np.zeros((0, 0), np.int16),)
    assert len(read(cpu, source(cpu, workspace, "mat73"))) == 2


def as_columns(array):
    return array.T if 1 in array.shape else array


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("number", "dtype"), [(np.float32, "f4"), (as_columns, "f8")])
@pytest.mark.parametrize("mode", ["NS200BW", "BS100BW"])
def test_storage_makes_no_difference(cpu, kind, number, dtype, mode):
    workspace, stages = small(1, mode=mode), imaging(around(z=0.003, count=21))
    want = cpu.output([source(cpu, workspace), *stages])["data"]
    workspace["RcvData"] = (workspace["RcvData"][0].astype(dtype),)
    got = cpu.output([source(cpu, workspace, kind, number), *stages])["data"]
    assert error_db(got, want) < -70


def put(path, value):
    """Sets a field, such as "Receive.1.mode", or with None removes it from every entry."""

    def change(workspace):
        *steps, name = path.split(".")
        for step in steps:
            workspace = workspace[int(step) if step.isdigit() else step]
        for entry in workspace if isinstance(workspace, list) else [workspace]:
            if value is None:
                del entry[name]
            else:
                entry[name] = value(entry[name]) if callable(value) else value

    return change


@pytest.mark.parametrize(
    ("n_frames", "changes", "rate_hz"),
    [
        (3, [], 2500),
        (1, [], None),
        (1, [put("Event.2.seqControl", np.array([2, 3]))], 2500),
        (3, [put("Event.3.seqControl", 0)], None),
        (3, [put("SeqControl.1.command", "triggerIn")], None),
        (3, [put("SeqControl.0.argument", 200e-6)], None),
        (3, [put("SeqControl", None)], None),
        (2, [put("Event.2.tx", 1), put("Event.2.seqControl", 1)], 1 / 600e-6),
        (3, [put("Event.2.tx", 1), put("Event.2.seqControl", 1)], None),
    ],
)
def test_a_frame_rate_is_given_only_where_the_sequence_fixes_it(cpu, n_frames, changes, rate_hz):
    workspace = small(n_frames)
    for change in changes:
        change(workspace)
    assert described(cpu, workspace)["acquisition"].get("frame_rate_hz") == pytest.approx(rate_hz)


NEEDED = [
    "RcvData",
    "Trans.frequency",
    "Trans.units",
    "Trans.ElementPos",
    "Resource.Parameters.speedOfSound",
    "TX.Delay",
    "TX.Apod",
    "TX.waveform",
    "TW.peak",
    "Event.tx",
    "Event.rcv",
    "Receive.Apod",
    "Receive.framenum",
    "Receive.startSample",
    "Receive.endSample",
    "Receive.startDepth",
    "Receive.decimSampleRate",
    "Receive.sampleMode",
]
WRONG = [
    ("Trans.frequency", FREQUENCY),
    ("Trans.units", "inches"),
    ("Trans.ElementPos", lambda table: table * WAVELENGTH),
    ("Trans.ElementPos", lambda table: table[:7]),
    ("Trans.ElementPos", lambda table: table + [0, 0, 0, 20, 0]),
    ("Trans.lensCorrection", 0.0006),
    ("Trans.Connector", np.arange(2, 10)),
    ("Trans.Connector", np.arange(1, 8)),
    ("Trans.Connector", np.ones(8)),
    ("Resource.Parameters.speedOfSound", 1.54),
    ("Resource.RcvBuffer.numFrames", 3),
    ("Resource.RcvBuffer.lastFrame", 3),
    ("TW.peak", 3e-7),
    ("TX.1.Delay", lambda delays: delays / FREQUENCY),
    ("TX.1.Delay", np.zeros(7)),
    ("TX.1.Delay", np.full(8, np.nan)),
    ("TX.1.waveform", 3),
    ("Event.1.rcv", 5),
    ("Event.1.tx", 1.5),
    ("Receive.sampleMode", "NS200BWI"),
    ("Receive.1.sampleMode", "BS100BW"),
    ("Receive.decimSampleRate", 20e6),
    ("Receive.1.decimSampleRate", 25),
    ("Receive.quadDecim", 2),
    ("Receive.endSample", 128),
    ("Receive.endSample", lambda end: end + 300),
    ("Receive.3.startDepth", 6),
    ("Receive.3.framenum", 3),
    ("Receive.3.framenum", 1),
    ("Receive.1.mode", 2),
    ("Receive.sampleMode", "NS400BW"),
    ("Receive.Apod", np.zeros(8)),
    ("TW.Parameters", np.array([5e6, 0.67, 2, 1])),
    ("Trans.ElementPos", np.zeros((8, 5))),
    ("Receive.Apod", np.ones(9)),
]


@pytest.mark.parametrize(("path", "value"), [(name, None) for name in NEEDED] + WRONG)
def test_a_missing_or_wrong_field_is_named(cpu, path, value):
    workspace = small()
    put(path, value)(workspace)
    name = ".".join(step for step in path.split(".") if not step.isdigit())
    assert name in refusal(cpu, source(cpu, workspace))


def test_frames_with_different_waves_are_refused(cpu):
    workspace = small()
    workspace["Event"][3]["tx"] = 2
    assert "TX.Delay, in TX(2): differs" in refusal(cpu, source(cpu, workspace, "mat73"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_truncated_file_is_refused(cpu, kind):
    rf, path = source(cpu, small(), kind), cpu.folder / "scan.mat"
    path.write_bytes(path.read_bytes()[:-200])
    assert "truncated" in refusal(cpu, rf)


def brightest(cpu, rf, *first, target, count=21):
    """The offset in mm from the target, along z, y and x, of the peak of a volume around it."""
    grid = {f"{a}_m": [at - 1e-3, at + 1e-3, count] for a, at in zip("xyz", target, strict=True)}
    volume = abs(cpu.output([rf, *first, *imaging(grid)])["data"][0])
    return np.linspace(-1, 1, count)[list(np.unravel_index(volume.argmax(), volume.shape))]


def test_a_connector_of_several_columns_is_read_from_its_first(cpu):
    workspace = Scanner(linear(4), connector=np.array([3, 1, 4, 2])).record([Shot(np.zeros(4))])
    workspace["Trans"]["Connector"] = np.c_[[3, 1, 4, 2], [7, 5, 8, 6]]
    assert described(cpu, workspace)["acquisition"]["channel_elements"] == [1, 3, 0, 2]


@pytest.mark.parametrize("name", ["Aperture", "ApertureES"])
def test_an_adapter_may_reorder_the_channels_of_a_multiplexer(cpu, name):
    adapter = np.r_[0, np.random.default_rng(1).permutation(32) + 1]
    scanner = Scanner(apertures=adapter[multiplexer(8)], target=(0.002, 0, 0.02))
    workspace = scanner.record([Shot(only(FLAT, slice(8, 40)), aperture=1)], n_columns=32)
    workspace["Trans"]["HVMux"][name] = workspace["Trans"]["HVMux"].pop("Aperture")
    assert_lands(cpu, source(cpu, workspace), 0.002, 0.02)


def test_four_receive_apertures_of_1024_elements_are_one_transmit(cpu):
    square, target, element = matrix(32, 0.3e-3), (0.001, -0.002, 0.008), np.arange(1024)[:, None]
    channels = np.random.default_rng(2).permutation(256)[element % 256] + 1
    banks = np.c_[np.where(element // 256 == np.arange(4), channels, 0), channels]
    scanner = Scanner(square, apertures=banks, target=target)
    # Every element sends, four to a channel, and Receive.Apod picks the bank that listens.
    shots = [
        Shot(np.zeros(1024), aperture=5, deaf=np.flatnonzero(banks[:, bank] == 0))
        for bank in range(4)
    ]
    workspace = scanner.record(shots, n_columns=256, n_samples=320)
    for bank, receive in enumerate(workspace["Receive"]):
        receive["aperture"] = bank + 1
    rf = source(cpu, workspace)
    assert_allclose(read(cpu, rf), scanner.traces(shots[0], 320)[None, None], atol=0.51)
    assert_allclose(brightest(cpu, rf, target=target, count=11), 0, atol=0.01)


def test_receive_apertures_that_overlap_give_each_element_once(cpu):
    want = read(cpu, source(cpu, Scanner().record([Shot(FLAT)])))
    shots = [Shot(FLAT, deaf=range(30, 48)), Shot(FLAT, deaf=range(18))]
    assert_same(read(cpu, source(cpu, Scanner().record(shots))), want)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_an_interleaved_pair_is_one_trace_at_the_full_rate(cpu, order, dtype):
    scanner, pair = Scanner(), interleaved(Shot(plane(LINE, 0.05)))
    workspace = scanner.record(pair[::order])
    workspace["RcvData"] = (workspace["RcvData"][0].astype(dtype),)
    rf = source(cpu, workspace)
    assert_allclose(read(cpu, rf), scanner.traces(pair[0], 896)[None, None], atol=0.51)
    assert_lands(cpu, rf)


def test_half_an_interleaved_pair_is_refused(cpu):
    shots = [*interleaved(Shot(FLAT)), Shot(FLAT, mode="NS200BWI")]
    assert "in Receive(3): is NS200BWI" in refusal(cpu, source(cpu, Scanner().record(shots)))


@pytest.mark.parametrize("mode", ["BS67BW", "custom"])
@pytest.mark.parametrize("states_frequency", [True, False])
def test_plain_rf_at_other_rates(cpu, mode, states_frequency):
    workspace = Scanner(sigma=0.4e-6).record([Shot(plane(LINE, 0.05))], mode=mode, n_samples=900)
    if not states_frequency:
        put("TW.Parameters", None)(workspace)
        put("Receive.demodFrequency", None)(workspace)
    assert_lands(cpu, source(cpu, workspace))


@pytest.mark.parametrize("rows", ["at one place", "wired together"])
def test_a_multi_row_probe(cpu, rows):
    line, columns = linear(16), np.arange(16) + 1
    if rows == "at one place":
        elements, connector = np.r_[line, line], np.r_[columns, columns + 16]
    else:
        elements = np.r_[line + [0, 1e-3, 0, 0, 0], line, line - [0, 1e-3, 0, 0, 0]]
        connector = np.r_[columns, columns + 16, columns]
    scanner = Scanner(elements, connector=connector, target=(0.001, 0, 0.012))
    shots = [Shot(plane(elements, 0.08))]
    assert_lands(cpu, source(cpu, scanner.record(shots, n_columns=32)), 0.001, 0.012)


def test_flash_angles_on_a_curved_probe(cpu):
    """Each element's wave leaves at the same angle to its normal, which no point source gives."""
    arc = curved(96)
    shots = [Shot(from_zero(0.02 * arc[:, 3] * np.sin(steer))) for steer in (-0.2, 0.2)]
    rf = source(cpu, Scanner(arc, target=(0.004, 0, 0.025)).record(shots))
    assert_lands(cpu, rf, 0.004, 0.025)
    assert list(info(cpu, "scan.mat")["derived"]["waves"]) == ["first_arrival"]


@pytest.mark.parametrize("units", ["wavelengths", "mm"])
def test_a_row_column_probe(cpu, units):
    strips, target = row_column(), (0.0012, -0.0008, 0.006)
    rows, columns = range(16), range(16, 32)
    shots = [Shot(only(plane(strips, steer), rows), deaf=rows) for steer in (-0.1, 0.1)]
    shots += [Shot(only(plane(strips, 0, tilt), columns), deaf=columns) for tilt in (-0.1, 0.1)]
    scanner = Scanner(strips, units, target=target, strip_length=4.8e-3)
    rf = source(cpu, scanner.record(shots, n_samples=256))
    assert_allclose(brightest(cpu, rf, target=target), 0, atol=0.101)
    probe = info(cpu, "scan.mat")["acquisition"]["probe"]
    assert probe["length_m"] == pytest.approx(4.8e-3)
    assert probe["along"] == [[0, 1, 0]] * 16 + [[1, 0, 0]] * 16


def test_a_hadamard_code_gives_the_image_of_the_full_matrix(cpu):
    def image(shots):
        scanner = Scanner(linear(16), target=(0.001, 0, 0.008))
        source(cpu, scanner.record(shots, n_samples=384))
        grid = json.dumps(around(0.001, 0.008, count=21))
        sets = [f"--set=das.{key}" for key in (f"grid={grid}", "f_number=0", "window=rect")]
        cpu("replay", "scan.mat", *sets, "-o", "sum.h5", "--overwrite")
        return cpu.saved("sum.h5")["data"]

    full = image([Shot(only(np.zeros(16), e)) for e in range(16)])
    coded = image([Shot(np.zeros(16), weights=row) for row in scipy.linalg.hadamard(16)])
    # The test's scanner divides an echo by the number of elements that send.
    assert error_db(16 * coded, full) < -45


def test_an_annular_probe_is_refused(cpu):
    workspace = small()
    workspace["Trans"]["type"] = 3
    assert "Trans.type: is 3, an annular probe" in refusal(cpu, source(cpu, workspace))


@pytest.mark.parametrize("inverted_by", ["TX.Apod", "TW.Parameters", "TW.States", "Receive.Apod"])
def test_an_inverted_pulse_adds_to_the_image(cpu, inverted_by):
    want = assert_lands(cpu, source(cpu, Scanner().record([Shot(FLAT)])))
    inverted = Shot(FLAT, weights=-1.0) if inverted_by == "TX.Apod" else Shot(FLAT, polarity=-1)
    workspace = Scanner().record([Shot(FLAT), inverted])
    if inverted_by == "TW.States":
        for pulse in workspace["TW"]:
            sign = pulse.pop("Parameters")[3]
            pulse["States"] = np.array([[0, 4], [sign, 17], [0, 8], [-sign, 17], [30, 0]])
    if inverted_by == "Receive.Apod":
        workspace["Event"][1]["tx"] = 1
        workspace["Receive"][1]["Apod"] = -np.ones(48)
    assert error_db(assert_lands(cpu, source(cpu, workspace)), 2 * want) < -70


@pytest.mark.parametrize(
    ("shots", "mode", "pulse_mhz", "want_mhz"),
    [
        ([Shot(FLAT)], "NS200BW", 4.1, 4.1),
        ([Shot(FLAT)], "BS100BW", 4.1, 4.1),
        ([Shot(FLAT)], "BS50BW", 3.0, 5.0),
        ([Shot(FLAT)], "NS200BW", 2.45, 4.9),
        ([Shot(FLAT)] * 4, "NS200BW", 2.45, 2.45),
        ([Shot(FLAT), Shot(FLAT, polarity=-1)], "NS200BW", 2.45, 2.45),
        ([Shot(FLAT), Shot(FLAT, polarity=-1, adds=True)], "NS200BW", 3.5, 7.0),
    ],
)
def test_the_centre_frequency_is_that_of_the_echoes(cpu, shots, mode, pulse_mhz, want_mhz):
    workspace = Scanner().record(shots, mode=mode, n_samples=64)
    put("TW.Parameters", lambda row: np.r_[pulse_mhz, row[1:]])(workspace)
    got_hz = described(cpu, workspace)["acquisition"]["center_frequency_hz"]
    assert got_hz == pytest.approx(1e6 * want_mhz)


# What the test's scanner has: 5 wavelengths of start depth, 2 of lens, and a peak at 1.5.
TOLD = {
    "t0_s": (10 - 4 - 1.5) / FREQUENCY,
    "transmits": {"type": "plane", "steer_rad": 0},
    "sound_speed_m_per_s": 1540,
    "probe": {"n_elements": 48, "pitch_m": 0.3e-3},
    "channel_elements": list(range(48)),
}


@pytest.mark.parametrize(
    ("absent", "needed"),
    [
        (["Event", "TX", "TW", "SeqControl"], ["t0_s", "transmits"]),
        (["Event", "SeqControl"], []),
        (["TX"], ["t0_s", "transmits"]),
        (["TW"], ["t0_s"]),
        (["Resource"], ["sound_speed_m_per_s"]),
        (["Resource", "TW"], ["sound_speed_m_per_s", "t0_s"]),
        (["Trans", "Resource", "Event", "TX", "TW"], list(TOLD)),
    ],
)
def test_a_workspace_saved_in_part_asks_once_for_all_that_it_lacks(cpu, absent, needed):
    workspace = Scanner().record([Shot(FLAT)] * 2, n_frames=2)
    rf = source(cpu, {name: value for name, value in workspace.items() if name not in absent})
    for message in [refusal(cpu, rf), info(cpu, "scan.mat")["problem"]] if needed else []:
        assert [key for key in TOLD if f"acquisition.{key}" in message] == sorted(
            needed, key=list(TOLD).index
        )
        assert all(name in message for name in absent if name != "SeqControl")
    assert len(assert_lands(cpu, rf | {"acquisition": {key: TOLD[key] for key in needed}})) == 4


def test_without_events_the_order_of_repeats_is_not_guessed(cpu):
    angles = [-0.1, 0.1]
    workspace = Scanner().record([Shot(plane(LINE, steer)) for steer in angles] * 3)
    del workspace["Event"]
    transmits = {"type": "plane", "steer_rad": angles, "time_zero": "first_firing"}
    rf = source(cpu, workspace, acquisition={"t0_s": TOLD["t0_s"], "transmits": transmits})
    assert "subsequences: " in refusal(cpu, rf)
    assert len(assert_lands(cpu, rf | {"subsequences": [{"n_transmits": 2, "n_repeats": 3}]})) == 3
