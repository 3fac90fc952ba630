"""An operator as JAX primitives, which XLA calls back with its own buffers and stream.

All take [frame, ...]. JAX's cotangents are the conjugates of the gradients that the library takes.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from . import _arrays, _dlpack
from ._errors import InputError
from ._library import Array
from ._operator_plans import Setup, gradient_dtype

Indices = tuple[int, ...]

product = Primitive("sonopipe_product")
gradients = Primitive("sonopipe_gradients")
gradients.multiple_results = True

# The change of a product for changes of its values. It exists only to be transposed.
change = Primitive("sonopipe_change")


def view_of(context: Any, buffer: Any) -> Array:
    kind, card = buffer.__dlpack_device__()
    if not _dlpack.ON_DEVICE[kind]:
        return _arrays.view_of(np.asarray(buffer), "rf")
    address = buffer.__cuda_array_interface__["data"][0]
    view = _arrays.make_view("rf", address, np.dtype(buffer.dtype).name, buffer.shape, None)
    view.on_device, view.card, view.stream = True, card, context.stream
    return view


def views_of(context: Any, which: Indices, buffers: Sequence[Any]) -> dict[int, Array]:
    return {i: view_of(context, buffer) for i, buffer in zip(which, buffers, strict=True)}


def product_shape(frames: Any, *_: Any, setup: Setup, is_adjoint: bool, **__: Any) -> Any:
    shape, dtype = setup.layout.result(is_adjoint)
    return jax.core.ShapedArray((frames.shape[0], *shape), np.dtype(dtype))


def gradient_shapes(*arrays: Any, setup: Setup, which: Indices, wanted: Indices) -> Any:
    models = {i: arrays[2 + which.index(i)] for i in wanted}
    return [
        jax.core.ShapedArray(m.shape, np.dtype(gradient_dtype(i, m.dtype)))
        for i, m in models.items()
    ]


def call_product(*arrays: Any, setup: Setup, which: Indices, is_adjoint: bool) -> Any:
    def run(context: Any, out: Any, frames: Any, *values: Any) -> None:
        views = views_of(context, which, values)
        setup.multiply(view_of(context, out), view_of(context, frames), views, is_adjoint)

    like = product_shape(*arrays, setup=setup, is_adjoint=is_adjoint)
    return buffer_callback(run, like)(*arrays) if like.size else jnp.zeros(like.shape, like.dtype)


def call_gradients(*arrays: Any, setup: Setup, which: Indices, wanted: Indices) -> Any:
    def run(context: Any, out: Any, samples: Any, by_images: Any, *values: Any) -> None:
        setup.differentiate(
            views_of(context, wanted, out),
            view_of(context, samples),
            view_of(context, by_images),
            views_of(context, which, values),
        )

    likes = gradient_shapes(*arrays, setup=setup, which=which, wanted=wanted)
    if not arrays[0].size:
        return [jnp.zeros(like.shape, like.dtype) for like in likes]
    return buffer_callback(run, likes)(*arrays)


def refuse_change(*_: Any, **__: Any) -> Any:
    raise InputError(
        "by the geometry, sonopipe has first derivatives in reverse mode alone, as in jax.grad"
    )


def run_compiled(function: Callable[..., Any], *arrays: Any, setup: Setup, **keys: Any) -> Any:
    """The setup keeps what is compiled for it, so that both are freed together."""
    key = function, *sorted(keys.items())
    if key not in setup.compiled:
        setup.compiled[key] = jax.jit(functools.partial(function, setup=setup, **keys))
    return setup.compiled[key](*arrays)


def push_forward(primals: Any, tangents: Any, **keys: Any) -> Any:
    out, terms = product.bind(*primals, **keys), []
    if not isinstance(tangents[0], ad.Zero):
        terms.append(product.bind(tangents[0], *primals[1:], **keys))
    pairs = zip(keys["which"], tangents[1:], strict=True)
    if moved := {i: tangent for i, tangent in pairs if not isinstance(tangent, ad.Zero)}:
        terms.append(change.bind(*primals, *moved.values(), wanted=tuple(moved), **keys))
    return out, sum(terms[1:], terms[0]) if terms else jnp.zeros_like(out)


def transpose_product(
    cotangent: Any, frames: Any, *values: Any, is_adjoint: bool, **keys: Any
) -> Any:
    if any(ad.is_undefined_primal(value) for value in values):
        raise InputError("sonopipe's operator is linear in its samples, but not in its geometry")
    by_out = jnp.conj(ad.instantiate_zeros(cotangent))
    by_frames = product.bind(by_out, *values, is_adjoint=not is_adjoint, **keys)
    return [jnp.conj(by_frames).astype(frames.aval.dtype), *[None] * len(values)]


def transpose_change(cotangent: Any, frames: Any, *more: Any, is_adjoint: bool, **keys: Any) -> Any:
    """Re <g, A x> and Re <A^H g, x> are one number, so they have one gradient by the values."""
    values, tangents = more[: len(keys["which"])], more[len(keys["which"]) :]
    by_out = jnp.conj(ad.instantiate_zeros(cotangent))
    found = gradients.bind(*((by_out, frames) if is_adjoint else (frames, by_out)), *values, **keys)
    return [None] * (1 + len(values)) + [
        gradient.astype(tangent.aval.dtype) if ad.is_undefined_primal(tangent) else None
        for gradient, tangent in zip(found, tangents, strict=True)
    ]


def call_for_each(primitive: Primitive, arrays: Any, dims: Any, **keys: Any) -> Any:
    def call(some: dict[int, Any]) -> Any:
        return primitive.bind(*(some.get(i, array) for i, array in enumerate(arrays)), **keys)

    batched = {i: jnp.moveaxis(arrays[i], dim, 0) for i, dim in enumerate(dims) if dim is not None}
    out = jax.lax.map(call, batched)
    return out, [0] * len(out) if primitive.multiple_results else 0


def batch_product(arrays: Any, dims: Any, **keys: Any) -> Any:
    """A batch of samples is only more frames. A batch of values is a call for each."""
    if any(dim is not None for dim in dims[1:]):
        return call_for_each(product, arrays, dims, **keys)
    frames = jnp.moveaxis(arrays[0], dims[0], 0)
    out = product.bind(jax.lax.collapse(frames, 0, 2), *arrays[1:], **keys)
    return out.reshape(*frames.shape[:2], *out.shape[1:]), 0


def define(primitive: Primitive, shapes: Callable[..., Any], function: Callable[..., Any]) -> None:
    primitive.def_abstract_eval(shapes)
    primitive.def_impl(functools.partial(run_compiled, function))
    mlir.register_lowering(primitive, mlir.lower_fun(function, primitive.multiple_results))
    batching.primitive_batchers[primitive] = functools.partial(call_for_each, primitive)
    ad.primitive_jvps[primitive] = refuse_change


define(product, product_shape, call_product)
define(gradients, gradient_shapes, call_gradients)
define(change, product_shape, refuse_change)
batching.primitive_batchers[product] = batch_product
ad.primitive_jvps[product] = push_forward
ad.primitive_transposes[product] = transpose_product
ad.primitive_transposes[change] = transpose_change


def multiply(setup: Setup, which: Indices, is_adjoint: bool, operands: Sequence[Any]) -> Any:
    """`operands` are the frames and the values."""
    arrays = [jnp.asarray(operand) for operand in operands]
    return product.bind(*arrays, setup=setup, which=which, is_adjoint=is_adjoint)
