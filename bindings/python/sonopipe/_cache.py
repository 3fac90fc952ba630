"""Open pipelines that `beamform` keeps between calls."""

import contextlib
import os
import pickle
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from . import _arrays, _autograd, _config, _packed
from ._errors import Error, OutOfMemoryError, warn
from ._library import Array
from ._pipeline import Pipeline

T = TypeVar("T")

MOST_PLANS = 4
MOST_MEMORY_SHARE = 0.25

# A file that changed this recently could change again and keep its times.
FILE_TIME_STEP_S = 2


def identify(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str | bytes | os.PathLike):
        yield os.fsdecode(value)
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from () if isinstance(item, float | int) else texts_in(item)


class Plan(Pipeline):
    """It holds its warnings, so that each call can give them."""

    key: tuple[Any, bytes]
    files: dict[str, tuple[int, ...] | None]
    memory_share: float

    def __init__(self, source: Mapping[str, Any], device: str | None, n_threads: int | None):
        self.warnings: list[str] = []
        super().__init__({"stages": [source]}, device=device, n_threads=n_threads)

    def _warn(self, message: str) -> None:
        self.warnings.append(message)

    def prepare(self, frames: Any, keys: Mapping[str, Any]) -> None:
        self._library.sono_pipeline_forgo_peeks(self._pointer)
        self.add_imaging(frames, **keys)
        view, output = _arrays.input_view(frames, "rf"), Array()
        self._run(lambda: self._call(self._library.sono_pipeline_prepare, output, view))
        self.memory_share = self._library.sono_pipeline_memory_share(self._pointer)

    def process_alike(self, frames: Any, signature: Any) -> Any:
        """`process`, for frames whose `_packed.signature_of` is known."""
        repeat = self._repeat
        if repeat and (repeat.kind, repeat.signatures[0]) == signature:
            return self._run(self._process_again, repeat, frames, None)
        return self.process(frames)

    def discard(self) -> None:
        with contextlib.suppress(Error):
            self.close()


# Those that no call is using, the most recent last. A call takes its plan out, so threads never
# share one. Each step on the list is atomic, so there is no lock for a fork to inherit.
idle: list[Plan] = []


def take_out(plan: Plan) -> bool:
    """False if another thread was first."""
    try:
        idle.remove(plan)
    except ValueError:
        return False
    return True


def clear_cache() -> None:
    """Frees the plans, and with them the memory and threads, that `beamform` has kept.

    It keeps up to four, within a quarter of the free host and GPU memory. A `fork` frees them too.
    """
    _autograd.kept.clear()
    for plan in list(idle):
        if take_out(plan):
            plan.discard()


# A child could not use them, since their threads stay in the parent.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=clear_cache)


def take(key: tuple[Any, bytes]) -> Plan | None:
    for plan in idle[::-1]:
        if plan.key == key and take_out(plan):
            if all(identify(path) == was for path, was in plan.files.items()):
                return plan
            plan.discard()
    return None


def keep(plan: Plan) -> None:
    idle.append(plan)
    share = 0.0
    for n, kept in enumerate(idle[::-1]):
        share += kept.memory_share
        if (n >= MOST_PLANS or share > MOST_MEMORY_SHARE) and take_out(kept):
            share -= kept.memory_share
            kept.discard()


def key_of(frames: Any, settings: tuple[Any, ...]) -> tuple[Any, bytes]:
    """It goes by the settings' values, so a dict or an array that has been edited is a new key."""
    signature = _packed.signature_of(frames)
    if not signature:
        view = _arrays.input_view(frames, "rf")
        signature = view.dtype, *view.shape[: view.rank], view.on_device, view.card
    try:
        return signature, pickle.dumps(settings, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, TypeError, AttributeError):  # as for h5py's datasets
        source, keys, *others = settings
        return signature, _config.encode({**source, **keys, "others": others})


def run_afresh(
    work: Callable[[Plan], T], frames: Any, settings: tuple[Any, ...], key: tuple[Any, bytes]
) -> T:
    source, keys, device, n_threads = settings
    files = {text: found for text in texts_in([source, keys]) if (found := identify(text))}
    newest_s = max((1e-9 * found[-1] for found in files.values()), default=0)
    can_be_kept = abs(time.time() - newest_s) > FILE_TIME_STEP_S
    plan = Plan(source, device or _arrays.device_of(frames), n_threads)
    plan.key, plan.files = key, dict(files)
    try:
        plan.prepare(frames, keys)
        n_planned = len(plan.warnings)
        result = work(plan)
        # A warning about the data is given once in a run, so later calls need another.
        if can_be_kept and len(plan.warnings) == n_planned:
            keep(plan)
        else:
            plan.close()
        return result
    except BaseException:
        plan.discard()
        raise
    finally:
        for message in dict.fromkeys(plan.warnings):
            warn(message)


def run(
    work: Callable[[Plan], T],
    frames: Any,
    source: Mapping[str, Any],
    keys: Mapping[str, Any],
    device: str | None,
    n_threads: int | None,
) -> T:
    """Does the work on the default imaging graph for this source and these beamforming keys."""
    settings = source, keys, device, n_threads
    key = key_of(frames, settings)
    if plan := take(key):
        warnings = plan.warnings[:]
        # Anything out of the ordinary is done afresh, so that it is told as a first call tells it.
        with contextlib.suppress(Error):
            result = work(plan)
            if len(plan.warnings) == len(warnings):
                keep(plan)
                for message in dict.fromkeys(warnings):
                    warn(message)
                return result
        plan.discard()
    try:
        return run_afresh(work, frames, settings, key)
    except Error as error:
        if not idle or not (isinstance(error, OutOfMemoryError) or " memory, and " in str(error)):
            raise
    clear_cache()
    return run_afresh(work, frames, settings, key)
