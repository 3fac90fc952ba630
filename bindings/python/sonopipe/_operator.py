"""Demodulation and delay and sum as a linear operator."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _autograd, _config
from ._errors import InputError
from ._keys import BeamformKeys, lists_beamform_keys
from ._operator_plans import FIRST_TABLE, PARAMETERS, Setup, Shape

if TYPE_CHECKING:
    from typing_extensions import Unpack


State = tuple[Mapping[str, Any], _autograd.Values, str | None, int | None]


class Matrix:
    """An operator on flat NumPy vectors, which SciPy's solvers take as they do a LinearOperator.

    A real side takes the real part of a complex vector, as befits a map that is linear over the
    reals.
    """

    def __init__(self, dtype: np.dtype[Any], forward: "Map", backward: "Map") -> None:
        self.shape = math.prod(backward.shape), math.prod(forward.shape)
        self.dtype = dtype
        self._maps = forward, backward

    def matvec(self, vector: NDArray[Any]) -> NDArray[Any]:
        return self._maps[0].of_columns(vector)

    def rmatvec(self, vector: NDArray[Any]) -> NDArray[Any]:
        return self._maps[1].of_columns(vector)

    matmat = __matmul__ = matvec
    rmatmat = rmatvec

    @property
    def H(self) -> "Matrix":
        """The adjoint."""
        return Matrix(self.dtype, *self._maps[::-1])


@dataclass(frozen=True)
class Map:
    """One direction of an operator, and the frames that it takes."""

    function: Callable[[Any], Any]
    shape: Shape
    dtype: str

    def of_columns(self, columns: NDArray[Any]) -> NDArray[Any]:
        columns, n = np.asarray(columns), math.prod(self.shape)
        if columns.shape[:1] != (n,) or columns.ndim > 2:
            raise InputError(
                f"vector: need {n} values, or columns of them, got {list(columns.shape)}"
            )
        frames = columns.T.reshape(-1, *self.shape)
        frames = (
            frames.astype(self.dtype) if "complex" in self.dtype else frames.real.astype(self.dtype)
        )
        result = _arrays.to_numpy(self.function(frames))
        # Solvers keep their recurrences in the precision of what they are given.
        wide = np.result_type(result, np.float64)
        return result.astype(wide, copy=False).reshape(*columns.shape[1:], -1).T


class Operator:
    """Demodulation and delay and sum as a map from samples to pixels that is linear over the reals.

    It takes NumPy, CuPy, PyTorch and JAX arrays, and gives one of the same kind on the same device.
    PyTorch and JAX can differentiate it: see docs/reference/operator.md. Threads may share an
    operator, and take turns.

    SciPy's solvers take the operator itself, or `H` for its adjoint, on flat NumPy vectors. Real
    samples are then the real part of a complex vector.

    If all its arrays are on the GPU, a call is queued on your current stream and returns at once.
    It waits only if it is the first of its kind, has more frames than any before, or touches a host
    array. GPU values cannot be checked without waiting, so one that is out of range makes the
    result NaN. CUDA graph capture is refused.

    Args:
        acquisition: As for `beamform`. Samples are complex if it has `demodulation_frequency_hz`.
        grid: As for `beamform`.
        n_samples: The number of samples in each trace.
        device: Where host arrays are worked on: "cpu", "cuda" or "cuda:N", and by default any GPU
            that there is. An array on a GPU is worked on there.
        n_threads: The default is one for each core.
        precision: The default, "float32", makes the two directions each other's transposes to
            within rounding. With "auto" each may use faster kernels, and be off by -55 dB.
        tables: Paths of files, or a dict of the arrays `transmit_s` and `receive_s`, and perhaps
            `transmit_weight` and `receive_weight`. NumPy arrays are copied now, and others are read
            in place at each call.

    The other keys are those of the beamform stage, whose `method` must be linear.
    """

    @lists_beamform_keys
    def __init__(
        self,
        acquisition: Mapping[str, Any],
        grid: Mapping[str, Any] | None = None,
        n_samples: int | None = None,
        *,
        device: str | None = None,
        n_threads: int | None = None,
        **keys: "Unpack[BeamformKeys]",
    ) -> None:
        fixed, values = _autograd.split(acquisition, {**keys, "grid": grid, "n_samples": n_samples})
        for which, value in values.items():
            if not _autograd.is_foreign(value):
                table = np.array(value)
                values[which] = table.astype(np.result_type(table, np.float32), "C", copy=False)
        self.__setstate__(
            ({name: _config.plain(v, name) for name, v in fixed.items()}, values, device, n_threads)
        )

    def __getstate__(self) -> State:
        """An operator can be pickled and copied, as part of a network is."""
        return self._state

    def __setstate__(self, state: State) -> None:
        fixed, values, device, n_threads = self._state = state
        live = {i: value for i, value in values.items() if _autograd.is_foreign(value)}
        if len(live) == len(values) > 0:
            self._setup = _autograd.find_setup(fixed, values, device, n_threads)
        else:
            # Tables in NumPy arrays are the operator's own copies, and are made ready only once.
            tables = {i: table for i, table in values.items() if i not in live}
            keys, unknown = _autograd.read_geometry(fixed, live)
            self._setup = Setup(keys, device, n_threads, unknown, tables)
        self._values, self._layout = live, self._setup.layout
        _autograd.checked_values(self._layout, values)

    @property
    def samples_shape(self) -> Shape:
        """The shape of one frame: [transmit, channel, sample]."""
        return self._layout.samples_shape

    @property
    def image_shape(self) -> Shape:
        """The shape of one frame's pixels, such as [z, x]."""
        return self._layout.image_shape

    @property
    def grid(self) -> dict[str, Any]:
        """The pixels, with any axes that were left to the default."""
        return dict(self._setup.about["images"]["grid"])

    def _multiply(self, array: Any, changes: Mapping[str, Any], is_adjoint: bool) -> Any:
        values = dict(self._values)
        for name, value in changes.items():
            found = [i for i in range(FIRST_TABLE) if PARAMETERS[i].endswith(f".{name}")]
            if name == "tables":
                values.update(_autograd.table_values(value))
            elif found:
                values[found[0]] = value
            else:
                raise TypeError(
                    f"{name}: need sound_speed_m_per_s, t0_s, positions_m, delay_s or tables"
                )
        return _autograd.multiply(self._layout, array, values, is_adjoint)

    def __call__(self, rf: Any, **changes: Any) -> Any:
        """The image of [transmit, channel, sample]. Any axes in front count frames.

        The keywords `sound_speed_m_per_s`, `t0_s`, `positions_m`, `delay_s` and `tables` give this
        call other values.
        """
        return self._multiply(rf, changes, False)

    def adjoint(self, pixels: Any, **changes: Any) -> Any:
        """The samples y for which Re <self(x), pixels> = Re <x, y> for every x.

        They are the echoes of a scatterer at each pixel. The keywords are as for a call.
        """
        return self._multiply(pixels, changes, True)

    @property
    def H(self) -> Matrix:
        """The adjoint on flat vectors, from pixels to samples, for SciPy's solvers."""
        layout = self._layout
        to_samples = Map(self.adjoint, layout.image_shape, layout.image_dtype)
        return Matrix(self.dtype, to_samples, Map(self, layout.samples_shape, layout.samples_dtype))

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of its matrix: the number of pixels, and of samples in a frame."""
        return math.prod(self.image_shape), math.prod(self.samples_shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of its pixels."""
        return np.dtype(self._layout.image_dtype)

    def matvec(self, vector: NDArray[Any]) -> NDArray[Any]:
        """The operator on a flat vector, or on each column of a matrix, as `@` gives it too."""
        return self.H.rmatvec(vector)

    def rmatvec(self, vector: NDArray[Any]) -> NDArray[Any]:
        """The adjoint likewise."""
        return self.H.matvec(vector)

    matmat = __matmul__ = matvec
    rmatmat = rmatvec
