"""The op benchmark in `jax`, `torch` or `compiled` PyTorch. op_workload.c has its commands."""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from op_cases import CASES, Array, Case

HEADS = 4
Step = Callable[[], tuple[Array, list[Array]]]  # gives the loss, and its derivatives

Arrays = tuple[Array, ...]


def filled(shape: tuple[int, ...], number: int, dtype: str) -> Array:
    bits = np.arange(np.prod(shape, dtype=np.uint64), dtype=np.uint64) + np.uint64(number << 40)
    for _ in range(3):
        bits = (bits ^ bits >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    values = (bits >> np.uint64(40)) / 2**23 - 1
    return values.astype("float" + dtype[1:]).reshape(shape)


def in_heads(x: Array) -> Array:
    return x.reshape(*x.shape[:2], HEADS, -1)


class Jax:
    def __init__(self) -> None:
        import jax

        self.jax, self.xp, self.nn, self.lax = jax, jax.numpy, jax.nn, jax.lax
        self.logsumexp, self.cholesky = jax.nn.logsumexp, jax.numpy.linalg.cholesky
        self.eigenvalues, self.sort = jax.numpy.linalg.eigvalsh, jax.numpy.sort
        self.take_along = partial(jax.numpy.take_along_axis, axis=-1)
        self.searchsorted = jax.vmap(partial(jax.numpy.searchsorted, method="compare_all"))
        self.layouts = ("NHWC", "HWIO", "NHWC")

    def integers(self, x: Array) -> Array:
        return x.astype("int32")

    def gelu(self, x: Array, exact: bool) -> Array:
        return self.nn.gelu(x, approximate=not exact)

    def cross_entropy(self, x: Array, labels: Array) -> Array:
        return self.logsumexp(x, -1) - self.take_along(x, labels[:, None])[:, 0]

    def layer_norm(self, x: Array, gain: Array = 1, bias: Array = 0) -> Array:
        return self.nn.standardize(x, epsilon=1e-5) * gain + bias

    def group_norm(self, x: Array, groups: int) -> Array:
        grouped = x.reshape(len(x), -1, groups, x.shape[-1] // groups)
        return self.nn.standardize(grouped, (1, 3), epsilon=1e-5).reshape(x.shape)

    def embedding(self, table: Array, indices: Array) -> Array:
        return table[indices]

    def top_k(self, x: Array, k: int) -> Array:
        return self.lax.top_k(x, k)[0]

    def normal(self, shape: tuple[int, ...]) -> Array:
        return self.jax.random.normal(self.key, shape)

    def attention(self, q: Array, *kv: Array) -> Array:
        y = self.nn.dot_product_attention(*map(in_heads, (q, *kv)), is_causal=True)
        return y.reshape(q.shape)

    def convolve(self, x: Array, filters: Array, groups: int) -> Array:
        return self.lax.conv_general_dilated(
            x, filters, (1, 1), "SAME", None, None, self.layouts, groups
        )

    def transposed(self, x: Array, filters: Array) -> Array:
        return self.lax.conv_transpose(x, filters, (2, 2), "VALID", None, self.layouts, True)

    def resize(self, x: Array, how: str) -> Array:
        if how == "nearest":
            return x.repeat(2, 1).repeat(2, 2)
        return self.jax.image.resize(x, (len(x), 2 * x.shape[1], 2 * x.shape[2], x.shape[3]), how)

    def max_pool(self, x: Array) -> Array:
        return self.lax.reduce_window(x, -np.inf, self.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")

    def jvp(self, function: Callable[[Array], Array], x: Array, direction: Array) -> Array:
        return self.jax.jvp(function, (x,), (direction,))[1]

    def prepare(self, case: Case, mode: str, given: list[Any], directions: list[Any]) -> Step:
        jax = self.jax
        jax.config.update("jax_enable_x64", case.dtype == "f64")
        self.key = jax.random.key(0)
        shape = jax.eval_shape(partial(case.function, self), *given).shape

        @jax.jit
        def run(inputs: Arrays, directions: Arrays, weights: Array, key: Array) -> Arrays:
            self.key = key

            def loss(inputs: Arrays) -> Array:
                return (case.function(self, *inputs) * weights).sum()

            if mode == "gradient":
                return jax.value_and_grad(loss)(inputs)
            value, tangent = jax.jvp(loss, (inputs,), (directions,))
            return value, [tangent]

        arguments = jax.device_put((given, directions, filled(shape, 99, case.dtype)))
        key = jax.random.key(0)
        return lambda: jax.block_until_ready(run(*arguments, key))


class Torch:
    """Images stay channels-last in memory, which is the faster layout on a CPU."""

    def __init__(self, compiled: bool) -> None:
        import torch

        self.xp, self.nn, self.compiled = torch, torch.nn.functional, compiled
        self.logsumexp, self.searchsorted = torch.logsumexp, torch.searchsorted
        self.normal, self.has_tangents = torch.randn, False

    def on_images(
        self, function: Callable[..., Array], x: Array, *rest: object, **more: object
    ) -> Array:
        return function(x.permute(0, 3, 1, 2), *rest, **more).permute(0, 2, 3, 1)

    def integers(self, x: Array) -> Array:
        return x.long()

    def gelu(self, x: Array, exact: bool) -> Array:
        return self.nn.gelu(x, approximate="none" if exact else "tanh")

    def cross_entropy(self, x: Array, labels: Array) -> Array:
        return self.nn.cross_entropy(x, labels, reduction="none")

    def layer_norm(self, x: Array, gain: Array = None, bias: Array = None) -> Array:
        return self.nn.layer_norm(x, x.shape[-1:], gain, bias)

    def group_norm(self, x: Array, groups: int) -> Array:
        def norm(x: Array) -> Array:  # its JVP needs the channels first
            return self.nn.group_norm(x.contiguous() if self.has_tangents else x, groups)

        return self.on_images(norm, x)

    def embedding(self, table: Array, indices: Array) -> Array:
        return self.nn.embedding(indices, table)

    def take_along(self, x: Array, indices: Array) -> Array:
        return x.gather(-1, indices)

    def sort(self, x: Array) -> Array:
        return x.sort(-1).values

    def top_k(self, x: Array, k: int) -> Array:
        return x.topk(k).values

    def cholesky(self, a: Array) -> Array:
        return self.xp.linalg.cholesky((a + a.mT) / 2)

    def eigenvalues(self, a: Array) -> Array:
        return self.xp.linalg.eigvalsh((a + a.mT) / 2)

    def attention(self, *qkv: Array) -> Array:
        q, k, v = (in_heads(x).transpose(1, 2) for x in qkv)
        if self.has_tangents:  # the fused kernel has no JVP
            hidden = self.xp.full((q.shape[2],) * 2, -np.inf).triu(1)
            y = (q * q.shape[-1] ** -0.5 @ k.mT + hidden).softmax(-1) @ v
        else:
            y = self.nn.scaled_dot_product_attention(q, k, v, is_causal=True)
        return y.transpose(1, 2).flatten(2)

    def convolve(self, x: Array, filters: Array, groups: int) -> Array:
        return self.on_images(self.nn.conv2d, x, filters.permute(3, 2, 0, 1), None, 1, 1, 1, groups)

    def transposed(self, x: Array, filters: Array) -> Array:
        return self.on_images(self.nn.conv_transpose2d, x, filters.permute(3, 2, 0, 1), stride=2)

    def resize(self, x: Array, how: str) -> Array:
        return self.on_images(self.nn.interpolate, x, scale_factor=2, mode=how)

    def max_pool(self, x: Array) -> Array:
        return self.on_images(self.nn.max_pool2d, x, 2)

    def jvp(self, function: Callable[[Array], Array], x: Array, direction: Array) -> Array:
        return self.xp.func.jvp(function, (x,), (direction,))[1]

    def prepare(self, case: Case, mode: str, given: list[Any], directions: list[Any]) -> Step:
        torch, self.has_tangents = self.xp, mode == "tangent"
        inputs, along = (tuple(map(torch.from_numpy, arrays)) for arrays in (given, directions))
        shape = tuple(case.function(self, *inputs).shape)
        weights = torch.from_numpy(filled(shape, 99, case.dtype))

        def loss(*inputs: Array) -> Array:
            return (case.function(self, *inputs) * weights).sum()

        def with_tangent(inputs: Arrays, along: Arrays) -> tuple[Array, list[Array]]:
            value, tangent = torch.func.jvp(loss, inputs, along)
            return value, [tangent]

        timed: Any = with_tangent if self.has_tangents else loss
        if self.compiled:
            torch.compiler.reset()
            timed = torch.compile(timed, dynamic=False)
        if self.has_tangents:
            return lambda: timed(inputs, along)
        inputs = tuple(x.requires_grad_() for x in inputs)

        def with_gradient() -> tuple[Array, list[Array]]:
            value = timed(*inputs)
            gradients = torch.autograd.grad(value, inputs, allow_unused=True)
            return value.detach(), [g for g in gradients if g is not None]

        return with_gradient


def main() -> None:
    framework = Jax() if sys.argv[1] == "jax" else Torch(sys.argv[1] == "compiled")
    print(0, flush=True)
    for line in sys.stdin:
        command, *words = line.split()
        if command == "case":
            name, mode, dtype, *texts = words
            shapes = [tuple(map(int, text.split("x"))) for text in texts]
            given, directions = (
                [filled(shape, first + i, dtype) for i, shape in enumerate(shapes)]
                for first in (0, 50)
            )
            step = framework.prepare(CASES[name], mode, given, directions)
            value, derivatives = step()
            squares = sum(np.square(np.asarray(x, np.float64)).sum() for x in derivatives)
            print(float(value), np.sqrt(squares), flush=True)
            continue
        end = time.perf_counter() + float(words[0])
        seconds: list[float] = []
        while (began := time.perf_counter()) < end or len(seconds) < 2:
            step()
            seconds.append(time.perf_counter() - began)
        print(*seconds, flush=True)


if __name__ == "__main__":
    main()
