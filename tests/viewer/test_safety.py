"""Who is let in, and what becomes of bad names, messages and clients."""

import http.client

import numpy as np
import pytest
import websocket

from tests.live.stranger import Stranger
from tests.support import stage
from tests.viewer.page import eventually
from tests.viewer.scene import GRID, TARGET_MM, Tap, Viewer, endless, simulated, to_decibels

MARKUP = "<img src=x onerror=document.title=1>"


def get(listen, path, **headers):
    connection = http.client.HTTPConnection(listen)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        return response


def status_of(viewer, path=None, **headers):
    return get(viewer.listen, path or f"/{viewer.query}", **headers).status


def assert_no_socket(viewer, **options):
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        viewer.socket(**options)


@pytest.fixture
def viewer(lab):
    return Viewer.of(lab, to_decibels(simulated()))


def test_a_foreign_origin_or_host_gets_nothing(viewer):
    assert status_of(viewer) == status_of(viewer, Host="localhost:9000") == 200
    assert viewer.socket().next_frame("db")["sequence"] == 0
    for origin in ("http://example.test", "http://127.0.0.1:1", "null"):
        assert status_of(viewer, Origin=origin) == 403
        assert_no_socket(viewer, origin=origin)
    for host in ("example.test", "127.0.0.1.example.test", "localhost.example.test:80"):
        assert status_of(viewer, Host=host) == 403
        assert_no_socket(viewer, host=host, origin=f"http://{host}")
    assert status_of(viewer, f"/../CMakeLists.txt{viewer.query}") == 404


def test_each_viewer_draws_a_token_of_its_own(lab, viewer):
    other = Viewer(lab, "view", lab.endpoint("ipc"))
    assert viewer.query != other.query and len(viewer.query) == len("?token=") + 32
    for server, wrong in [(viewer, other.query), (other, viewer.query)]:
        assert status_of(server) == 200
        for query in ("", "?token=", wrong, server.query[:-1], server.query + "0"):
            assert status_of(server, f"/{query}") == 403
            assert_no_socket(server, query=query)


def test_another_user_needs_the_token_and_cannot_borrow_a_cookie(viewer):
    cookie = get(viewer.listen, f"/{viewer.query}").getheader("Set-Cookie").split(";")[0]
    assert viewer.query.removeprefix("?token=") not in cookie
    assert status_of(viewer, "/", Cookie=cookie) == 200
    assert viewer.socket(query="", cookie=cookie).next_frame("db")["sequence"] == 0
    requests = [("/", ""), ("/", cookie), ("/socket", cookie), (f"/{viewer.query}", "")]
    with Stranger() as stranger:
        statuses = [stranger.call("get", viewer.listen, *request) for request in requests]
    assert statuses == [403, 403, 403, 200]


@pytest.mark.parametrize("way", ["flag", "environment"])
def test_a_token_guards_the_page_and_its_sockets(lab, page, way):
    token = "open sesame;+&="
    words, env = (["--token", token], {}) if way == "flag" else ([], {"SONOPIPE_TOKEN": token})
    viewer = Viewer.of(lab, to_decibels(simulated()), *words, env=env)
    for path in ("/", "/main.js", "/?token=", "/?token=open", "/?token=open%20sesame;+&=x"):
        assert status_of(viewer, path) == 403
    assert_no_socket(viewer, query="")
    page.open(viewer, "Paused", f"?token={token}")
    page.await_target(lambda: page.image(GRID), TARGET_MM)
    with open(f"/proc/{viewer.process.pid}/cmdline") as line:
        assert "sesame" not in line.read() + viewer.stderr + page.browser.current_url


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--view", "--listen", "0.0.0.0:0"], "beyond loopback"),
        (["--view", "--listen", "8080"], "HOST:PORT"),
        (["--view", "--token", ""], "--token"),
        (["--listen", "127.0.0.1:0"], "needs --view"),
    ],
)
def test_bad_flags_are_refused(cpu, words, complaint):
    assert complaint in cpu.run(to_decibels(simulated()), *words, status=2).stderr


def test_a_port_that_is_taken_is_an_error(lab, viewer):
    words = ["--view", "--listen", viewer.listen]
    assert "--listen" in lab.runner.run(to_decibels(simulated()), *words, status=2).stderr


def test_by_default_each_viewer_finds_a_port_on_loopback(lab):
    told = [lab.runner.spawn("view", lab.endpoint("ipc")).stderr.readline() for _ in range(2)]
    assert told[0] != told[1] and all("http://127.0.0.1:" in line for line in told)


def test_malformed_tap_messages_are_skipped(lab, page):
    tap = Tap(lab, page)
    good = Tap.message()
    huge = {"x_m": [0, 1, 30000], "z_m": [0, 1, 30000]}
    bad = [
        good[:1],
        good[:2],
        [*good, b"more"],
        [good[0], b"{not json", good[2]],
        [good[0], b"[]", good[2]],
        [*good[:2], good[2][:-4]],
        Tap.message(version=2),
        Tap.message(sequence=-1),
        Tap.message(dtype="object"),
        Tap.message(shape=[121, 321]),
        Tap.message(shape=[30000, 30000], grid=huge),
        Tap.message(grid={"points_m": []}),
    ]
    for message in bad:
        tap.socket.send_multipart(message)
    tap.socket.send_multipart(good)
    page.await_target(lambda: page.image(GRID), TARGET_MM)
    page.await_text("#detail", f"{len(bad)} malformed messages skipped")
    assert page.frame() == 7 and "skipped a message" in tap.viewer.stderr


def test_a_tap_is_left_alone_once_no_page_looks(lab, page):
    tap = Tap(lab, page)
    page.browser.get("about:blank")
    assert tap.socket.recv() == b"\x00"


def assert_no_markup(page):
    assert not page.browser.find_elements("css selector", "img[src=x]")
    assert page.browser.title == "sonopipe"


def test_a_taps_name_stays_text(lab, page):
    Tap(lab, page).socket.send_multipart(Tap.message(MARKUP))
    page.await_text("#image .name", MARKUP)
    assert_no_markup(page)


def test_stage_names_stay_text(lab, page):
    stages = to_decibels(simulated())
    stages[-1]["name"] = MARKUP
    stages.append(stage("<b>clip", "save", path="<i>.h5", enabled=False))
    page.open(Viewer.of(lab, stages), "Paused")
    for selector in ("#image .name", "#graph", "#controls"):
        page.await_text(selector, MARKUP)
    page.await_text(".record", "<b>clip")
    assert_no_markup(page)


def test_bad_requests_are_answered(viewer):
    socket = viewer.socket()
    for request, complaint in [
        ({"dance": True}, "look, offer, control or save"),
        ({"look": {"edge": "dass"}}, '"das"'),
        ({"look": {"edge": "db", "slice": -1}}, "slice"),
        ({"control": {"set": {"rf.n_samples": 9}}}, "cannot change"),
    ]:
        assert complaint in socket.ask(**request)["error"]
    socket.next_frame("das")
    last = socket.ask(look={"edge": "das", "again": True, "transmit": 99, "back": 99, "slice": 99})
    assert (last["transmit"], last["back"], last["slice"]) == (2, 0, 0)


@pytest.mark.unsanitized
def test_a_stalled_page_holds_up_nothing_and_memory_stays_bounded(lab):
    grid = {"x_m": [-0.006, 0.006, 512], "z_m": [0.010, 0.026, 512]}
    tiny_probe = {"probe": {"n_elements": 2, "pitch_m": 3e-4}}
    source = endless(rate_hz=1e6)
    source["acquisition"] |= tiny_probe | {"transmits": {"type": "plane", "steer_rad": [0]}}
    viewer = Viewer.of(lab, to_decibels(source, grid))
    stalled, lively = viewer.socket(), viewer.socket()
    # Each new page may have the newest frame shown again, which these first looks get past.
    stalled.next_frame("db")
    first = [lively.next_frame("db") for _ in range(3)][-1]["sequence"]
    before_bytes = viewer.peak_bytes()
    for _ in range(500):
        stalled.send(look={"edge": "db", "next": True})
    frames = [lively.next_frame("db") for _ in range(500)]
    assert np.all(np.diff([first] + [frame["sequence"] for frame in frames]) > 0)
    # 500 MB went by each. A page may step back through 128 frames, of 1 MB.
    assert frames[-1]["n_kept"] == 128
    assert viewer.peak_bytes() - before_bytes < 200 << 20
    viewer.stop()


def test_a_slow_page_gets_the_newest_frame(lab):
    socket = Viewer.of(lab, to_decibels(endless(rate_hz=100))).socket()
    first = socket.next_frame("db")["sequence"]

    def n_made():
        return socket.ask(control={"report": True})["value"]["stages"][-1]["frames_out"]

    eventually(lambda: n_made() > first + 50)
    socket.next_frame("db")  # on a busy machine, one that was asked for before
    assert socket.next_frame("db")["sequence"] >= first + 45


def test_a_thin_echo_shows_in_a_sector_finer_than_the_screen(lab, page):
    grid = {"r_m": [0.01, 0.03, 6000], "angle_rad": [-0.3, 0.3, 8]}
    image = np.full((6000, 8), -40, "float32")
    rows = np.arange(250, 6000, 503)
    image[rows] = 0
    name, header, _ = Tap.message(grid=grid, shape=image.shape, axes=["r", "angle"])
    Tap(lab, page).socket.send_multipart([name, header, image.tobytes()])

    def check():
        picture = page.picture((-1, 1), (10 * np.cos(0.3 + 0.3 / 7), 30))
        is_lit = picture.greys[:, picture.width // 2] > 60
        firsts = np.flatnonzero(is_lit[1:] & ~is_lit[:-1]) + 1
        assert picture.place(0, firsts)[1] == pytest.approx(10 + 20 * rows / 5999, abs=0.15)

    eventually(check)
