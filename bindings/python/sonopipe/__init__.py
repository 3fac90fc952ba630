"""Ultrasound beamforming on a GPU or the CPU: arrays in, images out.

This example images the echoes of a point 20 mm deep. The other examples follow on from it.

```python
import numpy as np

import sonopipe

acquisition = {
    "sample_rate_hz": 20e6,
    "center_frequency_hz": 5e6,
    "sound_speed_m_per_s": 1540,
    "t0_s": 0,
    "probe": {"n_elements": 64, "pitch_m": 0.3e-3},
    "transmits": {"type": "plane", "steer_rad": [0]},
}
grid = {"x_m": [-0.005, 0.005, 101], "z_m": [0.015, 0.025, 201]}

x = (np.arange(64)[:, None] - 31.5) * 0.3e-3
t = np.arange(1024) / 20e6 - (0.02 + np.hypot(x, 0.02)) / 1540
rf = np.exp(-((t / 0.2e-6) ** 2)) * np.cos(2 * np.pi * 5e6 * t)  # [channel, sample]

image = sonopipe.beamform(rf, acquisition=acquisition, grid=grid)
print(image.dtype, image.shape, *np.unravel_index(abs(image).argmax(), image.shape))
# complex64 (201, 101) 100 50
```

docs/reference/physics.md defines `acquisition` and `grid`, and docs/reference/install.md#python
says how to install the package.

## A function as a stage

A stage of type `python` calls any callable for each frame, in order, so it may keep state.

```python
def brightest(image, description):
    z, x = np.unravel_index(abs(image).argmax(), image.shape)
    return {"z_m": [np.linspace(*description["grid"]["z_m"])[z]]}


peak = {"type": "python", "function": brightest}
with sonopipe.Pipeline({"stages": [*config["stages"][:4], peak]}) as pipeline:
    print(pipeline.process(rf)["z_m"])
    # [0.02]
```

The function can ask by parameter name for `sequence`, `timestamp_s`, the input's `description` or
any field; give those no default. It returns an array, a number, or None to emit nothing. A
structured array, a dict of columns or a DataFrame becomes a table. docs/reference/stages.md#python
says which kind of array it gets, and how its output is described.

- Do not write to the input, which other stages share. You may keep it, though later frames are then
  copied.
- The function runs on the stage's own thread, and cannot call its own pipeline. `verify` and
  `focus` call it with frames of their own.
- On a GPU the input is ready when the call begins, and the stage waits for your library's current
  stream.
- An exception stops the run, and is raised as a `StageError`. Files keep the earlier frames.

## CuPy, PyTorch and JAX

```python
import torch

tensor = torch.tensor(rf, device="cuda" if torch.cuda.is_available() else "cpu")
image = sonopipe.beamform(tensor, acquisition, grid)
print(image.dtype, image.device == tensor.device)
# torch.complex64 True
```

`beamform`, `process` and `verify` take any DLPack array, and an image comes back in the same
library on the same device. An unknown library gets NumPy, or on a GPU must supply `out`. `peek` and
iteration always give NumPy.

- If a pipeline's first array is on a GPU, frames never pass through the host. Later host arrays
  must be C-contiguous, as must a GPU `out`.
- `process` reads and writes GPU arrays in place, up to 1,024 frames at a time. It copies them if
  they overlap or do not start on a multiple of 16 bytes, or if the graph has a tap. A stream that
  is being captured into a CUDA graph is refused.
- A call waits for your current stream, and its result is complete on return. It may change the
  thread's current CUDA device.
- For a `Pipeline`, permute a GPU array instead of giving `axes`. GPU samples are not checked for
  NaN.
- `beamform` and `Operator` have gradients, and work under `torch.compile` and `jax.jit`: see
  docs/reference/operator.md. A `Pipeline` does not, so `detach()` its input.

## Threads and signals

Every call releases the GIL. Threads may share a pipeline, and take turns: one can `set`, `finish`
or `close` while another waits for a frame. Ctrl-C ends a wait for a frame at once, and ends
`process`, `verify` or `focus` when that call is done. A signal handler should raise an exception
instead of calling the pipeline. docs/reference/c.md#inside-your-process covers `fork` and CUDA.
"""

from ._analysis import focus, measure, verify
from ._cache import clear_cache
from ._errors import (
    DeviceError,
    Error,
    FileError,
    InputError,
    OutOfMemoryError,
    PipelineWarning,
    QueueFullError,
    StageError,
    TimedOutError,
)
from ._frame import Frame
from ._jobs import beamform, read
from ._keys import BeamformKeys
from ._library import load_plugin, version
from ._operator import Operator
from ._pipeline import Pipeline
from ._recording import Recording
from ._tap import Message, Subscription, subscribe

__all__ = [
    "BeamformKeys",
    "DeviceError",
    "Error",
    "FileError",
    "Frame",
    "InputError",
    "Message",
    "Operator",
    "OutOfMemoryError",
    "Pipeline",
    "PipelineWarning",
    "QueueFullError",
    "Recording",
    "StageError",
    "Subscription",
    "TimedOutError",
    "beamform",
    "clear_cache",
    "focus",
    "load_plugin",
    "measure",
    "read",
    "subscribe",
    "verify",
    "version",
]
