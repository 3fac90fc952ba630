"""The commands measure, focus and verify, as functions that return what their --json prints."""

import contextlib
import ctypes as c
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ._arrays import device_of, input_view
from ._config import encode, given, is_json
from ._errors import InputError
from ._frame import Frame
from ._jobs import acquisition_of, stage
from ._library import Failure, c_path, library
from ._pipeline import Pipeline
from ._recording import Recording
from ._tap import Message

Shape = str | Mapping[str, Sequence[float]]


def read_shape(name: str, shape: Shape) -> Mapping[str, Sequence[float]]:
    """The command's "disk:0,0.02,0.003" is {"disk": [0, 0.02, 0.003]}."""
    if not isinstance(shape, str):
        return shape
    kind, _, numbers = shape.partition(":")
    try:
        return {kind: [float(number) for number in numbers.split(",")]}
    except ValueError:
        raise InputError(f'region "{name}": need SHAPE:NUMBERS, got "{shape}"') from None


def describe_image(image: Any, frame: int) -> tuple[Any, dict[str, Any]]:
    """The pixels, and what the object that holds them knows of them."""
    if isinstance(image, Recording):
        about = image.description | given(axes=image.axes, grid=image.grid)
        if image.level is not None and 0 <= frame < len(image.level):
            about |= {"quantity": "decibels", "level": image.level[frame] or 1}
        return image.data, about
    if isinstance(image, Message):
        return image.data, dict(image.header)
    if isinstance(image, Frame):
        return image.data, {"quantity": "decibels", "level": image.level} if image.level else {}
    return image, {}


def measure(
    image: Any,
    grid: Mapping[str, Any] | None = None,
    *,
    point: Sequence[float] | Sequence[Sequence[float]] | None = None,
    radius: float | None = None,
    region: Mapping[str, Shape] | None = None,
    view: str | None = None,
    indications: bool | None = None,
    drop: float | None = None,
    threshold: float | None = None,
    within: Sequence[float] | None = None,
    frame: int = 0,
    quantity: str | None = None,
) -> dict[str, Any]:
    """Indications, the widths of points and the contrast of regions, in one frame of an image.

    It returns what `sonopipe measure --json` prints: see docs/howto/quality.md#sonopipe-measure.

    ```python
    print(round(1e3 * sonopipe.measure(image, grid)["points"][0]["z_m"], 1))
    # 20.0
    regions = {"point": {"disk": (0, 0.02, 0.001)}, "around": {"ring": (0, 0.02, 0.002, 0.004)}}
    print(sonopipe.measure("images.h5", region=regions)["contrasts"][0]["contrast_db"] > 20)
    # True
    ```

    `image` is a saved file's path, a `Recording`, a tap's `Message`, or an array or `Frame` with
    its `grid`. In place of the grid, what `Pipeline.describe` gives also supplies the quantity, the
    clipping level and the names of views. A real array is otherwise an envelope, unless `quantity`
    is "power", "decibels" or "signal".

    `point` is (x, z) in metres, or a list of such, and `radius` says how near it the peak must be.
    `region` gives each name a shape. With neither, the brightest point is measured, and the
    indications are listed: the peaks down to `threshold` decibels under the strongest, in the box
    `within` (x1, x2, z1, z2). Each is sized where it has fallen by `drop` decibels. `view` names
    one of the image's views.
    """
    if region is not None and not isinstance(region, Mapping):
        raise TypeError(f"region: need a dict of names and shapes, got {type(region).__name__}")
    shapes = region and {name: read_shape(name, shape) for name, shape in region.items()}
    sizing = given(indications=indications, drop=drop, threshold=threshold, within=within)
    options = encode(
        given(point=point, radius=radius, region=shapes, view=view, frame=frame) | sizing
    )
    lib, text, failure = library(), c.c_char_p(), Failure()
    if isinstance(image, str | os.PathLike):
        if grid is not None or quantity is not None:
            raise InputError("a file states its own grid and quantity")
        status = lib.sono_measure_file(text, c_path(image, "image"), options, failure)
    else:
        pixels, about = describe_image(image, frame)
        if grid is not None:
            about |= grid if "dtype" in grid else {"grid": grid}
        description = encode(about | given(quantity=quantity))
        status = lib.sono_measure(text, input_view(pixels, "image"), description, options, failure)
    failure.check(status)
    try:
        return dict(json.loads((text.value or b"").decode(errors="surrogateescape")))
    finally:
        lib.sono_text_free(text)


def is_config(source: Any) -> bool:
    """A config starts with a brace, which no data format does."""
    if isinstance(source, Mapping) or (isinstance(source, str) and is_json(source)):
        return True
    if not isinstance(source, str | os.PathLike):
        return False
    if not os.path.isfile(source):
        return os.fsdecode(source).endswith(".json")
    with contextlib.suppress(OSError), open(source, "rb") as file:
        return file.read(256).lstrip(b" \t\r\n\xef\xbb\xbf").startswith(b"{")
    return False


@contextlib.contextmanager
def open_graph(
    source: Any, changes: Mapping[str, Any], device: str | None, n_threads: int | None, **keys: Any
) -> Iterator[tuple[Pipeline, Any]]:
    """A config's pipeline, or the default one for channel data; and the frames to give it."""
    keys = given(**keys)
    if is_config(source):
        if keys:
            raise InputError(f"{min(keys)}: a config has its own; change it with set")
        with Pipeline(source, device=device, n_threads=n_threads) as pipeline:
            pipeline.set(changes)
            yield pipeline, None
        return
    own = {name: keys.pop(name, None) for name in ("acquisition", "axes")}
    if isinstance(source, str | os.PathLike):
        frames, first = None, stage("rf", "replay", own | {"path": os.path.abspath(source)})
    elif isinstance(source, Recording):
        acquisition = acquisition_of(source, own["acquisition"])
        frames = source.data
        first = stage("rf", "push", {"acquisition": acquisition, "axes": source.axes})
    else:
        frames, first = source, stage("rf", "push", own)
    # A file may not open without these.
    first |= {key[3:]: value for key, value in changes.items() if key.rpartition(".")[0] == "rf"}
    device = device or device_of(frames)
    with Pipeline({"stages": [first]}, device=device, n_threads=n_threads) as pipeline:
        pipeline.add_imaging(frames, **keys)
        pipeline.set(changes)
        yield pipeline, frames


def focus(
    source: Any,
    acquisition: Mapping[str, Any] | None = None,
    grid: Mapping[str, Any] | None = None,
    *,
    key: str | None = None,
    range: Sequence[float] | None = None,
    frame: int = 0,
    fixed_waves: bool = False,
    print_config: bool = False,
    map: bool | str | os.PathLike[str] = False,
    overwrite: bool = False,
    set: Mapping[str, Any] | None = None,
    axes: Sequence[str] | None = None,
    device: str | None = None,
    n_threads: int | None = None,
    **keys: Any,
) -> dict[str, Any]:
    """Finds the sound speed that gives the sharpest image.

    It returns what `sonopipe focus --json` prints: see docs/howto/quality.md#sonopipe-focus. A
    curve with no peak raises nothing: "best" is None, and "verdict" says why.

    ```python
    wrong = acquisition | {"sound_speed_m_per_s": 1480}
    result = sonopipe.focus(rf, wrong, grid, range=(1400, 1700, 11))
    print(result["verdict"], round(result["best"], -1))
    # peak 1540.0
    ```

    `source` is channel data as `beamform` takes it, a `Recording`, a file that replay opens, or a
    config. `range` is (low, high) or (low, high, count), and `key` names another number to sweep.
    With `print_config`, the result's "config" is the graph with the best value. `set` changes keys,
    as in {"rf.variable": "RF"}. Other keys are the beamform stage's, such as `layers`.

    With `map=True` it estimates the speed at each place instead. The result's "sound_speed_map" is
    then as `beamform` takes it, and "determined" marks where the echoes support it. With a path for
    `map`, that HDF5 file is written too.
    """
    with open_graph(
        source, set or {}, device, n_threads, acquisition=acquisition, grid=grid, axes=axes, **keys
    ) as (pipeline, frames):
        return pipeline.focus(
            frames,
            key=key,
            range=range,
            frame=frame,
            fixed_waves=fixed_waves,
            print_config=print_config,
            map=map,
            overwrite=overwrite,
        )


def verify(
    source: Any,
    acquisition: Mapping[str, Any] | None = None,
    grid: Mapping[str, Any] | None = None,
    *,
    set: Mapping[str, Any] | None = None,
    axes: Sequence[str] | None = None,
    device: str | None = None,
    n_threads: int | None = None,
    **keys: Any,
) -> dict[str, Any]:
    """Checks every stage against float64; see the result's "ok". `source` is as for `focus`.

    It returns what `sonopipe verify --json` prints: see docs/howto/verify.md#json.
    """
    with open_graph(
        source, set or {}, device, n_threads, acquisition=acquisition, grid=grid, axes=axes, **keys
    ) as (pipeline, frames):
        return pipeline.verify(frames[:1] if isinstance(source, Recording) else frames)
