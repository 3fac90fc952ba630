"""Movies, as FFmpeg and Pillow decode them."""

import json
import os
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageSequence

import sonopipe
from tests.bindings import python_support  # noqa: F401 (It says where the library is.)
from tests.random_frames import Stream, add_stamps
from tests.support import stage

GRID = {"x_m": [-0.004, 0.004, 17], "z_m": [0.004, 0.007, 7]}
SOURCE = stage("in", "replay", path="in.h5")


def write_moving_point(runner, n_frames, dtype="float32", quantity="magnitude"):
    """It lies in column k of frame k, and grows weaker by 2 dB a frame."""
    data = np.zeros((n_frames, 7, 17), dtype)
    data[np.arange(n_frames), 3, np.arange(n_frames)] = 10 ** (-np.arange(n_frames) / 10)
    description = {"dtype": dtype, "shape": [7, 17], "axes": ["z", "x"], "grid": GRID}
    stream = Stream(description | {"quantity": quantity}, {"data": data})
    add_stamps(stream, None, n_frames, []).write(runner.folder / "in.h5")


def decode(path):
    """The pictures in RGB, and how many play each second."""
    if path.suffix == ".gif":
        with Image.open(path) as gif:
            pictures = [np.array(each.convert("RGB")) for each in ImageSequence.Iterator(gif)]
            return np.array(pictures), 1000 / gif.info["duration"]
    words = ["-v", "error", "-i", f"file:{path}"]
    probed = subprocess.check_output(["ffprobe", *words, "-show_streams", "-of", "json"])
    (video,) = json.loads(probed)["streams"]
    assert (video["codec_name"], video["pix_fmt"]) == ("h264", "yuv420p")
    raw = subprocess.check_output(["ffmpeg", *words, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"])
    frames, seconds = map(int, video["r_frame_rate"].split("/"))
    return np.frombuffer(raw, "u1").reshape(
        -1, video["height"], video["width"], 3
    ), frames / seconds


def columns_of(pictures):
    profiles = pictures.sum(axis=(1, 3), dtype=int)
    return (profiles.argmax(axis=1) * 17 // pictures.shape[2]).tolist()


@pytest.mark.parametrize("quantity", ["magnitude", "power"])
@pytest.mark.parametrize("extension", ["mp4", "gif"])
def test_a_movie_has_each_frame_in_turn_on_one_scale(cpu, extension, quantity):
    write_moving_point(cpu, 5, quantity=quantity)
    keys = {"path": f"out.{extension}", "bare": True, "frame_rate_hz": 10}
    png = stage("png", "image", input="in", path="{sequence}.png", bare=True, limits=[0, 1])
    cpu.run([SOURCE, stage("movie", "video", **keys), png])
    pictures, rate_hz = decode(cpu.folder / keys["path"])
    assert columns_of(pictures) == [0, 1, 2, 3, 4] and rate_hz == 10
    for k, picture in enumerate(pictures):
        with Image.open(cpu.folder / f"{k}.png") as file:
            still = np.array(file.convert("RGB")).astype(int)
        assert np.quantile(abs(picture[: len(still), : still.shape[1]] - still), 0.999) <= 12


@pytest.mark.parametrize("stride", [6, 2])
def test_an_ensemble_plays_each_image_once_in_decibels_below_its_peak(cpu, stride):
    write_moving_point(cpu, 12, "complex64", "signal")
    ensemble = stage("ensemble", "ensemble", n_frames=6, stride=stride)
    cpu.run([SOURCE, ensemble, stage("movie", "video", path="out.gif", bare=True, range_db=20)])
    pictures, _ = decode(cpu.folder / "out.gif")
    assert columns_of(pictures) == list(range(12))
    assert pictures[:6].max(axis=(1, 2, 3)) == pytest.approx(255 * (1 - np.arange(6) / 10), abs=1)


def test_replay_plays_a_saved_ensemble(cpu):
    write_moving_point(cpu, 4, "complex64", "signal")
    cpu.output([SOURCE, stage("ensemble", "ensemble", n_frames=4)])
    cpu("replay", "out.h5", "-o", "out.mp4")
    assert len(decode(cpu.folder / "out.mp4")[0]) == 4


@pytest.mark.parametrize("name", ["-y.mp4", "pipe:1.gif", "a %03d;$(b) 'c'.mp4"])
def test_a_path_is_only_a_name(cpu, name):
    write_moving_point(cpu, 2)
    cpu.run([SOURCE, stage("movie", "video", path=name)])
    assert {path.name for path in cpu.folder.iterdir()} == {"in.h5", "graph.json", name}
    assert len(decode(cpu.folder / name)[0]) == 2


def test_without_ffmpeg_the_run_says_how_to_get_it(cpu):
    write_moving_point(cpu, 2)
    stages = [SOURCE, stage("movie", "video", path="out.mp4")]
    result = cpu.run(stages, status=2, env=os.environ | {"PATH": str(cpu.folder)})
    assert "apt install ffmpeg" in result.stderr
    assert {path.name for path in cpu.folder.iterdir()} == {"in.h5", "graph.json"}


@pytest.mark.unsanitized
def test_python_writes_a_movie_of_what_it_pushes(cpu):
    images = np.random.default_rng(0).random((3, 7, 17), "float32")
    path = cpu.folder / "out.mp4"
    stages = [stage("in", "push", grid=GRID), stage("movie", "video", path=str(path))]
    with sonopipe.Pipeline({"stages": stages}, device="cpu") as pipeline:
        pipeline.push(images)
    assert len(decode(path)[0]) == 3
