"""An operator as PyTorch custom ops, with their derivatives and batching rules.

The ops take [frame, ...], and name their operator by text. They are told their output's shape, so
that a graph which one process has cached is never wrong for the operators of another.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _arrays
from ._errors import InputError
from ._operator_plans import FIRST_TABLE, PARAMETERS, Layout, Setup, gradient_dtype, views_of


def packed(tensor: Tensor) -> Tensor:
    if tensor.requires_grad or tensor.is_conj() or tensor.is_neg():
        tensor = tensor.detach().resolve_conj().resolve_neg()
    return tensor.contiguous()


def compute_product(
    frames: Tensor,
    values: list[Tensor],
    name: str,
    which: list[int],
    is_adjoint: bool,
    shape: list[int],
    dtype: torch.dtype,
) -> Tensor:
    out = frames.new_empty((frames.shape[0], *shape), dtype=dtype)
    if frames.shape[0]:
        Setup.living[name].multiply(
            _arrays.view_of(out, "out"),
            _arrays.view_of(packed(frames), "rf"),
            views_of(which, [packed(value) for value in values]),
            is_adjoint,
        )
    return out


def empty_gradients(values: list[Tensor], which: list[int], wanted: list[int]) -> list[Tensor]:
    models = [values[which.index(i)] for i in wanted]
    dtypes = [gradient_dtype(i, _arrays.dtype_name(m)) for i, m in zip(wanted, models, strict=True)]
    return [
        m.new_empty(m.shape, dtype=getattr(torch, d)) for m, d in zip(models, dtypes, strict=True)
    ]


def compute_gradients(
    samples: Tensor,
    by_images: Tensor,
    values: list[Tensor],
    name: str,
    which: list[int],
    wanted: list[int],
) -> list[Tensor]:
    out = empty_gradients(values, which, wanted)
    if not samples.shape[0]:
        return [gradient.zero_() for gradient in out]
    Setup.living[name].differentiate(
        views_of(wanted, out),
        _arrays.view_of(packed(samples), "rf"),
        _arrays.view_of(packed(by_images), "pixels"),
        views_of(which, [packed(value) for value in values]),
    )
    return out


# The compiler then keeps the ops out of CUDA graphs, which the library would refuse.
TAGS: Any = (
    {"tags": (torch.Tag.cudagraph_unsafe,)} if hasattr(torch.Tag, "cudagraph_unsafe") else {}
)
product = torch.library.custom_op("sonopipe::product", compute_product, mutates_args=(), **TAGS)
gradients = torch.library.custom_op(
    "sonopipe::gradients", compute_gradients, mutates_args=(), **TAGS
)
product.register_fake(
    lambda frames, *more: frames.new_empty((frames.shape[0], *more[-2]), dtype=more[-1])
)
gradients.register_fake(lambda _, __, values, name, *more: empty_gradients(values, *more))


def is_recorded() -> bool:
    """Whether a compiler, a tracer or a mode of dispatch must see the call as one op."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
    )


def call_product(frames: Tensor, values: list[Tensor], *rest: Any) -> Any:
    """Eager calls go round the op, whose dispatch costs more than a small frame does."""
    if is_recorded():
        return product(frames, values, *rest)
    if torch._C._are_functorch_transforms_active():
        return TransformedProduct.apply(lambda: rest, frames, *values)
    if torch.is_grad_enabled() and (frames.requires_grad or any(v.requires_grad for v in values)):
        return Product.apply(rest, frames, *values)
    return compute_product(frames, values, *rest)


def call_gradients(samples: Tensor, by_images: Tensor, values: list[Tensor], *rest: Any) -> Any:
    if is_recorded():
        return gradients(samples, by_images, values, *rest)
    if torch.is_grad_enabled() or torch._C._are_functorch_transforms_active():
        return Gradients.apply(lambda: rest, samples, by_images, *values)
    return compute_gradients(samples, by_images, values, *rest)


def remember(ctx: Any, inputs: Sequence[Any], output: object = None) -> None:
    frames, values, name, ctx.which, ctx.is_adjoint, *_ = inputs
    ctx.setup = Setup.living[name]  # It must outlive the graph.
    ctx.shape, ctx.dtype = list(frames.shape[1:]), frames.dtype
    ctx.needs = [tensor.requires_grad for tensor in (frames, *values)]
    if values:
        ctx.save_for_backward(frames, *values)


def pull_back(ctx: Any, by_out: Tensor) -> tuple[Any, list[Any]]:
    """Re <g, A x> and Re <A^H g, x> are one number, so they have one gradient by the values."""
    frames, *values = ctx.saved_tensors or (None,)
    name, by_frames, found = ctx.setup.layout.name, None, {}
    if ctx.needs[0]:
        dtype = torch.complex64 if ctx.dtype.is_complex else torch.float32
        by_frames = call_product(
            by_out, values, name, ctx.which, not ctx.is_adjoint, ctx.shape, dtype
        ).to(ctx.dtype)
    if wanted := [i for i, needs in zip(ctx.which, ctx.needs[1:], strict=True) if needs]:
        pair = (by_out, frames) if ctx.is_adjoint else (frames, by_out)
        found = dict(
            zip(wanted, call_gradients(*pair, values, name, ctx.which, wanted), strict=True)
        )
    pairs = zip(ctx.which, values, strict=True)
    return by_frames, [found[i].to(value.dtype) if i in found else None for i, value in pairs]


def backward(ctx: Any, by_out: Tensor) -> tuple[Any, ...]:
    # An empty list counts as a list of tensors, and needs a list in return.
    rest: list[Any] = [
        [] if isinstance(needs, list) else None for needs in ctx.needs_input_grad[2:]
    ]
    return *pull_back(ctx, by_out), *rest


def refuse_second_derivative(ctx: Any, *grad_outputs: Any) -> Any:
    raise InputError("sonopipe has second derivatives by the samples, but none by the geometry")


product.register_autograd(backward, setup_context=remember)
gradients.register_autograd(refuse_second_derivative)


def each_of_batch(
    n: int, tensors: Sequence[Tensor], dims: Sequence[int | None]
) -> list[list[Tensor]]:
    pairs = list(zip(tensors, dims, strict=True))
    return [[t if dim is None else t.select(dim, i) for t, dim in pairs] for i in range(n)]


def batch_product(info: Any, dims: Any, frames: Tensor, values: list[Tensor], *rest: Any) -> Any:
    """A batch of samples is only more frames. A batch of values is a call for each."""
    if all(dim is None for dim in dims[1]):
        frames = frames.movedim(dims[0], 0)
        return product(frames.flatten(0, 1), values, *rest).unflatten(0, frames.shape[:2]), 0
    calls = each_of_batch(info.batch_size, [frames, *values], [dims[0], *dims[1]])
    return torch.stack([product(call[0], call[1:], *rest) for call in calls]), 0


def batch_gradients(
    info: Any, dims: Any, samples: Tensor, by_images: Tensor, values: list[Tensor], *rest: Any
) -> Any:
    calls = each_of_batch(info.batch_size, [samples, by_images, *values], [*dims[:2], *dims[2]])
    results = [gradients(call[0], call[1], call[2:], *rest) for call in calls]
    return [torch.stack(each) for each in zip(*results, strict=True)], [0] * len(results[0])


product.register_vmap(batch_product)
gradients.register_vmap(batch_gradients)


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rest: tuple[Any, ...], frames: Tensor, *values: Tensor) -> Any:
        remember(ctx, (frames, values, *rest))
        return compute_product(frames, list(values), *rest)

    @staticmethod
    def backward(ctx: Any, *by_outs: Tensor) -> Any:
        ctx.needs = ctx.needs_input_grad[1:]
        by_frames, by_values = pull_back(ctx, by_outs[0])
        return None, by_frames, *by_values


class TransformedProduct(torch.autograd.Function):
    """The same in the form that torch.func needs. A function hides the other arguments from it."""

    generate_vmap_rule = True
    backward = staticmethod(Product.backward)

    @staticmethod
    def forward(rest: Callable[[], tuple[Any, ...]], frames: Tensor, *values: Tensor) -> Any:
        return product(frames, list(values), *rest())

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        remember(ctx, (inputs[1], inputs[2:], *inputs[0]()))


class Gradients(torch.autograd.Function):
    """Likewise."""

    generate_vmap_rule = True
    backward = staticmethod(refuse_second_derivative)

    @staticmethod
    def forward(rest: Callable[[], tuple[Any, ...]], *tensors: Tensor) -> Any:
        return tuple(gradients(tensors[0], tensors[1], list(tensors[2:]), *rest()))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """Nothing is kept, as there is no derivative."""


def multiply(
    layout: Layout, which: Sequence[int], is_adjoint: bool, operands: Sequence[Any]
) -> Any:
    """`operands` are the frames and the values. Those that are not tensors become tensors."""
    key = "pixels" if is_adjoint else "rf"
    frames, *values = [a if isinstance(a, Tensor) else torch.as_tensor(a) for a in operands]
    if frames.layout is not torch.strided or frames.device.type not in ("cpu", "cuda"):
        raise InputError(
            f"{key}: need a dense tensor on the CPU or a CUDA device, "
            f"got {frames.layout} on {frames.device}"
        )
    for i, given, value in zip(which, operands[1:], values, strict=True):
        may_stay_on_host = i < FIRST_TABLE or not isinstance(given, Tensor)
        if value.device != frames.device and not (may_stay_on_host and value.device.type == "cpu"):
            raise InputError(
                f"{PARAMETERS[i]}: is on {value.device}, but {key} is on {frames.device}"
            )
    shape, dtype = layout.result(is_adjoint)
    return call_product(
        frames, values, layout.name, list(which), is_adjoint, list(shape), getattr(torch, dtype)
    )
