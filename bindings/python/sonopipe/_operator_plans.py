"""sonopipe_operator.h through ctypes: what an operator keeps, for the arrays of any library."""

import ctypes as c
import functools
import itertools
import json
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _arrays, _config
from ._errors import InputError, warn
from ._guard import Guard
from ._library import Array, Failure, Options, c_path, library
from ._pipeline import optional_count, optional_text

# In the order of sono_parameter.
PARAMETERS = (
    "acquisition.sound_speed_m_per_s",
    "acquisition.t0_s",
    "acquisition.probe.positions_m",
    "acquisition.probe.delay_s",
    "tables.transmit_s",
    "tables.receive_s",
    "tables.transmit_weight",
    "tables.receive_weight",
)
POSITIONS, FIRST_TABLE = 2, 4

Shape = tuple[int, ...]
Views = Mapping[int, Array]
"""By their index among the parameters."""


class Layout(NamedTuple):
    """What a call needs to know of an operator. It is all constants, so compilers can trace it."""

    name: str
    samples_shape: Shape
    samples_dtype: str
    image_shape: Shape
    image_dtype: str
    parameter_shapes: tuple[Shape, ...]
    refusals: tuple[str, ...]
    """For each parameter, why it cannot vary; empty if it can."""

    def result(self, is_adjoint: bool) -> tuple[Shape, str]:
        if is_adjoint:
            return self.samples_shape, self.samples_dtype
        return self.image_shape, self.image_dtype


@functools.cache
def calls() -> c.CDLL:
    lib, array, failure = library(), c.POINTER(Array), c.POINTER(Failure)
    lib.sono_operator_create.argtypes = [
        c.POINTER(c.c_void_p),
        c.c_char_p,
        c.POINTER(Options),
        failure,
    ]
    lib.sono_operator_destroy.argtypes = [c.POINTER(c.c_void_p)]
    lib.sono_operator_destroy.restype = None
    lib.sono_operator_describe.argtypes = [c.c_void_p]
    lib.sono_operator_describe.restype = c.c_char_p
    for name, n_arrays in ("forward", 2), ("adjoint", 2), ("set", 1), ("gradient", 3):
        getattr(lib, f"sono_operator_{name}").argtypes = [c.c_void_p, *[array] * n_arrays, failure]
    return lib


def listed(views: Views) -> "c.Array[Array]":
    arrays = (Array * len(PARAMETERS))()
    for which, view in views.items():
        arrays[which] = view
    return arrays


class Plan:
    """An operator on one device. Threads take turns."""

    def __init__(self, keys: Mapping[str, Any], options: Options, tables: Views) -> None:
        self.lib = lib = calls()
        self.pointer = pointer = c.c_void_p()
        self.failure = Failure()
        self.guard = Guard("operator", lambda: lib.sono_operator_destroy(pointer))
        weakref.finalize(self, self.guard.close)
        self.failure.check(
            lib.sono_operator_create(pointer, _config.encode(keys), options, self.failure)
        )
        self.about = json.loads(lib.sono_operator_describe(pointer).decode(errors="replace"))
        self.tables, self.needs_set = tables, bool(tables)

    def run(self, function: Any, values: Views, *arguments: object) -> None:
        def work() -> None:
            if values or self.needs_set:
                self.needs_set = True
                given = listed({**self.tables, **values})
                self.failure.check(self.lib.sono_operator_set(self.pointer, given, self.failure))
                self.needs_set = bool(values)
            self.failure.check(function(self.pointer, *arguments, self.failure))

        self.guard.run(work)


def with_values(keys: Mapping[str, Any], values: Mapping[int, Any]) -> dict[str, Any]:
    """The keys, with these values of the geometry in their acquisition."""
    acquisition = dict(keys["acquisition"])
    for which, value in values.items():
        *path, name = PARAMETERS[which].split(".")
        if path == ["acquisition"]:
            acquisition[name] = value
        elif which < FIRST_TABLE:
            acquisition["probe"] = {**acquisition["probe"], name: value}
    return {**keys, "acquisition": acquisition}


def has_whole_grid(keys: Mapping[str, Any]) -> bool:
    grid = keys.get("grid")
    return isinstance(grid, Mapping) and (
        {"x_m", "z_m"} <= set(grid) or not {"r_m", "points_m"}.isdisjoint(grid)
    )


def with_stand_ins(keys: Mapping[str, Any], shapes: Mapping[int, Shape]) -> dict[str, Any]:
    """Keys whose images have the same shape, for values that a compiler has yet to give.

    Their record is so long, and their aperture so wide, that echoes reach any grid.
    """
    if not has_whole_grid(keys):
        key = PARAMETERS[min(shapes)]
        raise InputError(f"grid: missing (with x_m and z_m, since the default would follow {key})")
    values: dict[int, Any] = {which: 0.0 if which else 1540.0 for which in shapes}
    if POSITIONS in shapes:
        n = (*shapes[POSITIONS], 1)[0]
        values[POSITIONS] = [[1e-4 * (e - n / 2), 0, 0] for e in range(n)]
    plain = with_values(keys, values) | {"f_number": 0, "transmit_weights": "none"}
    if "shape" in keys:
        return plain | {"shape": [*keys["shape"][:-1], 1 << 18]}
    return plain | {"n_samples": 1 << 18}


class Setup:
    """An operator's keys, and its plan on each device that it has been called on.

    `unknown` has the shapes of the values that the keys lack, which the first call then gives.
    """

    living: "weakref.WeakValueDictionary[str, Setup]" = weakref.WeakValueDictionary()
    numbers = itertools.count()

    def __init__(
        self,
        keys: Mapping[str, Any],
        device: str | None,
        n_threads: int | None,
        unknown: Mapping[int, Shape],
        tables: Mapping[int, Any],
    ) -> None:
        self.keys: dict[str, Any] = json.loads(
            _config.encode(keys).decode(errors="surrogateescape")
        )
        self.device, self.n_threads = device, optional_count(n_threads, "n_threads")
        self.folder = c_path(os.getcwd(), "folder")
        self.unknown = set(unknown)
        self.tables = {which: _arrays.view_of(t, PARAMETERS[which]) for which, t in tables.items()}
        self.plans: dict[int, Plan] = {}
        self.lock = threading.Lock()
        self.compiled: dict[Any, Callable[..., Any]] = {}
        first = self.open(
            with_stand_ins(self.keys, unknown) if unknown else self.keys, device or "cpu"
        )
        if not unknown:
            for message in first.about["warnings"]:
                warn(message)
            if device:
                self.plans[-1] = first
        self.about = first.about
        self.layout = self.lay_out(first.about)
        Setup.living[self.layout.name] = self

    def open(self, keys: Mapping[str, Any], device: str | None) -> Plan:
        options = Options(optional_text(device, "device"), None, self.folder, self.n_threads)
        return Plan(keys, options, self.tables)

    def lay_out(self, about: Mapping[str, Any]) -> Layout:
        samples, images = about["samples"], about["images"]
        n_samples = self.keys["shape"][-1] if "shape" in self.keys else self.keys["n_samples"]
        counts = about["n_transmits"], about["n_elements"]
        pixels = images["shape"][images["axes"][0] in ("transmit", "channel") :]
        tables = [(count, *pixels) for count in counts]
        return Layout(
            f"operator {next(Setup.numbers)}",
            (*samples["shape"][:-1], int(n_samples)),
            samples["dtype"],
            tuple(images["shape"]),
            images["dtype"],
            ((1,), counts[:1], (counts[1], 3), counts[1:], *tables, *tables),
            tuple(about["fixed"].get(key, "") for key in PARAMETERS),
        )

    def plan_for(self, array: Array, key: str, values: Views) -> Plan:
        """Arrays on the host go to the operator's device, or else to any GPU that there is."""
        card = array.card if array.on_device else -1
        for which, view in values.items():
            if view.on_device and (card < 0 or view.card != card):
                place = "the host" if card < 0 else f"cuda:{card}"
                raise InputError(
                    f"{PARAMETERS[which]}: is on cuda:{view.card}, but {key} is on {place}"
                )
        if plan := self.plans.get(card):
            return plan
        if (
            card >= 0
            and self.device not in (None, "auto")
            and self.about["device"] != f"cuda:{card}"
        ):
            raise InputError(
                f"{key}: is on cuda:{card}, but the operator's device is {self.device}"
            )
        with self.lock:
            if self.unknown:
                known = {which: _arrays.copy_to_numpy(values[which]) for which in self.unknown}
                keys = with_values(self.keys, known)
            else:
                keys = self.keys
            if card not in self.plans:
                plan = self.open(keys, self.device if card < 0 else f"cuda:{card}")
                twins = (
                    p for p in self.plans.values() if p.about["device"] == plan.about["device"]
                )
                self.plans[card] = next(twins, plan)
            return self.plans[card]

    def multiply(self, out: Array, array: Array, values: Views, is_adjoint: bool) -> None:
        plan = self.plan_for(array, "pixels" if is_adjoint else "rf", values)
        lib = plan.lib
        plan.run(
            lib.sono_operator_adjoint if is_adjoint else lib.sono_operator_forward,
            values,
            out,
            array,
        )

    def differentiate(self, out: Views, samples: Array, by_images: Array, values: Views) -> None:
        plan = self.plan_for(samples, "rf", values)
        plan.run(plan.lib.sono_operator_gradient, values, listed(out), samples, by_images)


def gradient_dtype(which: int, dtype: str) -> str:
    return "float32" if which >= FIRST_TABLE else dtype


def views_of(which: Sequence[int], arrays: Sequence[Any]) -> Views:
    return {i: _arrays.view_of(a, PARAMETERS[i]) for i, a in zip(which, arrays, strict=True)}


def empty_result(model: Any, layout: Layout, is_adjoint: bool) -> Any:
    """For NumPy's and CuPy's arrays."""
    shape, dtype = layout.result(is_adjoint)
    if isinstance(model, np.ndarray):
        return np.empty((len(model), *shape), dtype)
    with model.device:
        return _arrays.namespace_of(model).empty((len(model), *shape), dtype)
