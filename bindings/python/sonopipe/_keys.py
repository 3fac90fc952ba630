"""The keys of the `beamform` stage as typed arguments, for type checkers and `help`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar

from ._library import PathLike

F = TypeVar("F", bound=Callable[..., Any])

Auto = Literal["auto"]
Method = Literal[
    "auto",
    "das",
    "coherence_factor",
    "dmas",
    "back_projection",
    "minimum_variance",
    "slsc",
    "phase_coherence",
]


class BeamformKeys(TypedDict, total=False):
    """The keys of the beamform stage, for type checkers. None leaves a key at its default."""

    coordinates: Literal["auto", "fixed", "probe"] | None
    f_number: float | Auto | None
    window: Literal["auto", "rect", "hann", "tukey"] | None
    transmit_weights: Literal["auto", "none"] | None
    interpolation: Literal["linear", "cubic"] | None
    precision: Literal["auto", "float32"] | None
    method: Method | None
    keep: Literal["none", "transmit", "channel"] | None
    subarray_size: int | None
    diagonal_loading: float | None
    axial_averaging: int | Auto | None
    max_lag: int | Auto | None
    phase_sensitivity: float | None
    layers: Sequence[Mapping[str, Any]] | None
    views: Sequence[str] | str | None
    sound_speed_map: Mapping[str, Any] | None
    tables: Sequence[PathLike] | Mapping[str, Any] | None
    table_index: int | None


def lists_beamform_keys(function: F) -> F:
    """Shows those keys in the signature, in place of its `**keys`."""
    signature = inspect.signature(function)
    own = list(signature.parameters.values())[:-1]
    keys = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in BeamformKeys.__annotations__.items()
    ]
    function.__signature__ = signature.replace(parameters=own + keys)  # type: ignore[attr-defined]
    return function
