"""What a run left behind, beside what it leaves when nothing fails."""

import json
import re
from dataclasses import dataclass

import h5py
import nibabel
import numpy as np
from scipy.io import loadmat

PER_FRAME = ("data", "sequence", "timestamp_s", "clock", "level", "real", "imag", "spare_traces")
PER_FRAME += ("pose", "shift_m", "gate_z_m")
TABLES = ("changes", "formats")
PNG_END = b"IEND\xae\x42\x60\x82"


@dataclass
class Recording:
    datasets: dict
    attributes: dict

    def __len__(self):
        return len(self.datasets["sequence"])


def read_recording(path):
    datasets = {}

    def keep(name, item):
        if isinstance(item, h5py.Dataset):
            datasets[name] = item[()]

    with h5py.File(path) as file:
        for name, item in file.items():
            keep(name, item)
        for name in ("channel_data/data", "beamformed_data/data/real", "beamformed_data/data/imag"):
            keep(name, file.get(name))
        return Recording(datasets, {key: file.attrs[key] for key in ("config", "description")})


def read_outputs(folder):
    readers = {".h5": read_recording, ".uff": read_recording}
    readers |= {  # Each gives an array of frames.
        ".gz": lambda path: np.asarray(nibabel.load(path).dataobj).T,
        ".mat": lambda path: loadmat(path)["data"].T,
        ".npy": np.load,
    }
    return {
        path.name: readers.get(path.suffix, lambda path: path.read_bytes())(path)
        for path in folder.iterdir()
    }


def pixels_of(png):
    """Still compressed. Its note of origin may differ, since that passes over unreadable frames."""
    at, pixels = 8, b""
    while at < len(png):
        length = int.from_bytes(png[at : at + 4], "big")
        if png[at + 4 : at + 8] == b"IDAT":
            pixels += png[at + 8 : at + 8 + length]
        at += length + 12
    assert pixels
    return pixels


def outline(value):
    """JSON without its numbers, and without the members that a fault may alter."""
    if isinstance(value, dict):
        loose = ("gaps", "disk_left_s", "error", "kernel")
        return {key: outline(item) for key, item in value.items() if key not in loose}
    if isinstance(value, list):
        return [outline(item) for item in value]
    return value if isinstance(value, str | bool) else None


def check_recording(got, want, is_whole, is_exact, may_skip=False):
    assert got.attributes == want.attributes
    assert got.datasets.keys() == want.datasets.keys()
    assert len(got) == len(want) if is_whole else len(got) <= len(want)
    for name, values in got.datasets.items():
        wanted = want.datasets[name]
        if name in TABLES:
            assert values.tolist() == wanted[: None if is_whole else len(values)].tolist(), name
        elif name == "has_next_part":
            assert values == wanted or not (is_whole or values), name
        elif name.split("/")[-1] in PER_FRAME:
            # A live source may lose the message that it failed on, and still store the later ones.
            is_kept = may_skip and np.isin(want.datasets["sequence"], got.datasets["sequence"])
            wanted = wanted[is_kept] if may_skip else wanted[: len(got)]
            margin = 0 if is_exact or wanted.dtype.kind in "iu" else 2e-3 * np.nanmax(abs(wanted))
            assert values.shape == wanted.shape, name
            assert np.allclose(values, wanted, rtol=0, atol=margin, equal_nan=True), name
        else:
            assert np.array_equal(values, wanted), name
    begun = [row for row in want.datasets["formats"] if row["first_frame"] < len(got)]
    assert len(got.datasets["formats"]) == len(begun)


def check_report(text, wanted_text, outputs):
    """Each sink is named after its file, which has the frames that it counted."""
    report = json.loads(text)
    assert outline(report) == outline(json.loads(wanted_text)), "the report lacks something"
    for row in report["stages"]:
        passed = row["used"] + row["unused"] if "used" in row else row["frames_out"]
        assert row["frames_in"] == passed + row["dropped"], row
        files = [file for name, file in outputs.items() if re.match(rf"{row['name']}[._]", name)]
        if row["type"] in ("save", "record"):
            n_stored = sum(len(file) for file in files if not isinstance(file, bytes))
            assert n_stored == row["frames_out"], row
        if row["type"] == "image":
            assert len(files) == row["frames_out"], row


def check_outputs(got, want, is_whole, is_exact, may_skip=False):
    """After a failure, files may be absent or short, but what they hold is right. A GPU's sums are
    not exact."""
    if not is_whole:
        got = {re.sub(r"\.from0+\.", ".", name): file for name, file in got.items()}
    assert got.keys() == want.keys() if is_whole else got.keys() <= want.keys(), sorted(got)
    for name, file in got.items():
        if isinstance(file, Recording):
            check_recording(file, want[name], is_whole, is_exact, may_skip)
        elif isinstance(file, np.ndarray):
            assert np.array_equal(file, want[name][: None if is_whole else len(file)]), name
        elif name == "nifti.json" and not is_whole:
            assert len(json.loads(file)["SonopipeFrames"]["sequence"]) == len(got["nifti.nii.gz"])
        elif name.endswith(".png"):
            assert file.endswith(PNG_END), name
            assert not is_exact or pixels_of(file) == pixels_of(want[name]), name
        elif name == "report.json" and (file or is_whole):
            check_report(file, want[name], got)
        elif file or is_whole:
            assert json.loads(file).keys() == json.loads(want[name]).keys(), name
