"""Paths as they are written on Windows."""

import json
import shutil
import uuid

import pytest
import scipy.io
from numpy.testing import assert_array_equal
from PIL import Image

from tests.formats.support import assert_same, samples
from tests.physics import Scan, around
from tests.recorder.test_writer import SMALL, committed, graph, replayed
from tests.support import imaging, stage
from tests.windows.wine import PREFIX, windows_path

FRAMES = samples((3, *SMALL))


@pytest.fixture
def link():
    """Wine takes its drives and network shares from links in its own folder."""
    made = []

    def make(name, target):
        (PREFIX / name).parent.mkdir(parents=True, exist_ok=True)
        (PREFIX / name).symlink_to(target)
        made.append(PREFIX / name)

    yield make
    for path in made:
        path.unlink()


@pytest.mark.parametrize(
    "form",
    [r"C:\{}", "c:/{}", r"\\?\C:\{}", r"\\localhost\{}", "//localhost/{}", r"C:\{}\..\{}"],
)
def test_a_folder_on_another_drive_or_on_a_share(windows, link, form):
    name, folder = f"scans {uuid.uuid4().hex}", windows.folder / "elsewhere"
    folder.mkdir()
    link(f"dosdevices/unc/localhost/{name}" if "localhost" in form else f"drive_c/{name}", folder)
    there = form.format(name, name)
    separator = "/" if "/" in there else "\\"
    stages = graph(windows, "save", FRAMES)
    shutil.move(windows.folder / "in.bin", folder)
    (folder / "job.json").write_text(json.dumps({"stages": stages}))
    windows("run", f"{there}{separator}job.json")
    windows("run", f"{there}{separator}job.json", "--overwrite")
    assert committed(folder / "run.h5", "save", FRAMES) == len(FRAMES)
    assert_array_equal(replayed(windows, f"{there}{separator}run.h5")["data"], FRAMES)


def test_wildcards_and_parent_folders(windows):
    folder = windows.folder / "実験 1"
    folder.mkdir()
    source, sink = graph(windows, "save", FRAMES)
    source["path"], sink["path"] = r"..\in.bin", r"..\実験 1\é0.h5"
    windows("run", windows.config([source, sink], "実験 1/job.json").replace("/", "\\"))
    shutil.copy(folder / "é0.h5", folder / "é1.h5")
    assert_array_equal(replayed(windows, windows_path(folder / "é*.h5"))["data"], [*FRAMES] * 2)


def test_every_kind_of_file_takes_spaces_any_script_and_any_length(windows):
    folder = windows.folder / "مسح 1 🩺" / ("д" * 100) / ("x" * 200)
    folder.mkdir(parents=True)
    scan, there = Scan(8), windows_path(folder)
    stages = [scan.source(folder, scan.rf()), *imaging(around(count=21))]
    for ending in "h5", "uff", "mat", "npy", "nii.gz":
        stages.append(stage(ending[:3], "save", input="sum", path=rf"{there}\図 a.{ending}"))
    stages += [stage("db", "log_compress", input="sum"), stage("png", "image", path="図 a.png")]
    # Notepad may begin a file with a byte order mark, and ends its lines with two characters.
    text = json.dumps({"stages": stages}, indent=1, ensure_ascii=False)
    (folder / "задание.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    windows("run", rf"{there}\задание.json", "--report", rf"{there}\отчёт.json")

    assert windows.report(folder / "отчёт.json")["png"]["frames_out"] == 1
    assert min(Image.open(folder / "図 a.png").size) > 100
    image = windows.saved(folder / "図 a.h5")["data"][0]
    assert_same(scipy.io.loadmat(folder / "図 a.mat")["data"].squeeze(), image)
    for ending in "h5", "uff", "mat", "npy":
        assert "21" in windows("info", rf"{there}\図 a.{ending}").stdout
    assert "図 b.h5" in windows("info", rf"{there}\図 b.h5", status=2).stderr


@pytest.mark.parametrize("name", ["IN.BIN", r".\in.bin", "GRAPH.json"])
def test_no_output_replaces_an_input_that_is_spelled_otherwise(windows, name):
    stages = graph(windows, "save", FRAMES)
    windows.run(stages, "--overwrite", "--report", name, status=2)
    assert (windows.folder / "in.bin").read_bytes() == FRAMES.tobytes()
    assert json.loads((windows.folder / "graph.json").read_text()) == {"stages": stages}
