"""Plans `beamform` while torch.compile traces it. Importing this loads the compiler."""

from typing import Any

import torch

from . import _config
from ._operator_plans import Setup

setups: dict[tuple[Any, ...], Setup] = {}
"""Those that compiled graphs name, which may run at any later time."""


def plan(fixed: Any, shapes: Any, device: str | None, n_threads: int | None) -> Any:
    key = _config.encode(fixed), str(shapes), device, n_threads
    if key not in setups:
        unknown = {which: tuple(shape) for which, shape in shapes}
        setups[key] = Setup(fixed, device, n_threads, unknown, {})
    return tuple(setups[key].layout)


untraced_plan = torch.compiler.disable(plan)


def ask(fixed: Any, shapes: Any, device: str | None, n_threads: int | None) -> Any:
    return untraced_plan(fixed, shapes, device, n_threads)


layout_of = torch.compiler.assume_constant_result(ask)
"""The compiler calls this once, while it traces, and guards the arguments."""
