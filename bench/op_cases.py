"""The cases of the op benchmark: their shapes, and each written once for JAX and PyTorch.

op_cases.h has ours, under the same names. Inputs lie between -1 and 1.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Array = Any  # of either framework
Framework = Any  # a class of op_peer.py
Shapes = list[tuple[int, ...]]


@dataclass(frozen=True)
class Case:
    function: Callable[..., Array]
    shapes: Callable[..., Shapes]
    small: tuple[int, ...]  # the arguments of `shapes`, before a seed varies them
    large: tuple[int, ...]
    dtype: str = "f32"
    checked: int = 2  # how many of the loss and its derivative must be the same in each framework


def places(f: Framework, x: Array, count: int) -> Array:
    """Indices below `count`."""
    return f.integers((x + 1) * (0.499 * count))


def regular(f: Framework, a: Array) -> Array:
    """Positive definite, with eigenvalues well apart."""
    size = a.shape[-1]
    return a * (0.5 / math.sqrt(size)) + f.xp.diag(f.xp.arange(size) + 2.0)


def distances(f: Framework, x: Array, y: Array) -> Array:
    return f.xp.sqrt(((x[:, None] - y) ** 2).sum(-1) + 1e-6)


def mlp(f: Framework, x: Array, first: Array, second: Array, last: Array) -> Array:
    return f.nn.silu(f.nn.silu(x @ first) @ second) @ last


def transformer(f: Framework, x: Array, qkv: Array, out: Array, up: Array, down: Array) -> Array:
    projected, width = f.layer_norm(x) @ qkv * 0.1, x.shape[-1]
    x = x + f.attention(*(projected[..., i * width : (i + 1) * width] for i in range(3))) @ out
    return x + f.gelu(f.layer_norm(x) @ up, exact=False) @ down


def spline(f: Framework, x: Array, widths: Array, heights: Array) -> Array:
    xs, ys = (f.xp.cumsum(f.nn.softmax(raw, -1), -1) for raw in (widths, heights))
    x = x * 0.4 + 0.5
    bin_ = f.xp.clip(f.searchsorted(xs, x), 1, xs.shape[-1] - 1)
    x0, x1, y0, y1 = (f.take_along(k, i) for k in (xs, ys) for i in (bin_ - 1, bin_))
    return y0 + (x - x0) * (y1 - y0) / (x1 - x0)


def laplacian(f: Framework, x: Array, *weights: Array) -> Array:
    def curvature(direction: Array) -> Array:
        return f.jvp(lambda x: f.jvp(lambda x: mlp(f, x, *weights), x, direction), x, direction)

    return sum(curvature(f.xp.zeros_like(x) + unit) for unit in f.xp.eye(2))


def matrices(count: int) -> Callable[[int, int], Shapes]:
    return lambda rows, columns: [(rows, columns)] * count


def product(m: int, k: int, n: int) -> Shapes:
    return [(m, k), (k, n)]


def images(batch: int, side: int, channels: int) -> Shapes:
    return [(batch, side, side + 1, channels)]


def convolution(batch: int, side: int, channels: int) -> Shapes:
    return [*images(batch, side, channels), (3, 3, channels, channels)]


def square(batch: int, size: int) -> Shapes:
    return [(batch, size, size)]


def layers(rows: int, inputs: int, width: int, outputs: int) -> Shapes:
    return [(rows, inputs), (inputs, width), (width, width), (width, outputs)]


SMALL, LARGE = (48, 64), (2000, 1500)
SMALL_IMAGES, LARGE_IMAGES = (2, 12, 8), (16, 48, 48)

# fmt: off
CASES = {
    "chain": Case(lambda f, a, b, c: f.xp.tanh(a * b + c) * f.nn.sigmoid(a) - 0.5 * b * b,
                  matrices(3), SMALL, LARGE),
    "gelu": Case(lambda f, a: f.gelu(3 * a, exact=True), matrices(1), SMALL, LARGE),
    "maths": Case(lambda f, a, b: f.nn.softplus(a) * f.xp.log1p(b * b) + f.xp.sin(a),
                  matrices(2), SMALL, LARGE),
    "broadcast": Case(lambda f, x, row, column: f.xp.where(x < row, x * column, x + row),
                      lambda m, n: [(m, n), (n,), (m, 1)], SMALL, LARGE),
    "column_sums": Case(lambda f, x: (x * x).sum(0), matrices(1), SMALL, LARGE),
    "variance": Case(lambda f, x: f.xp.var(x, 0, correction=0), matrices(1), SMALL, LARGE),
    "logsumexp": Case(lambda f, x: f.logsumexp(x, -1), matrices(1), SMALL, LARGE),
    "cumsum": Case(lambda f, x: f.xp.cumsum(x, -1), matrices(1), SMALL, LARGE),
    "softmax": Case(lambda f, x: f.nn.softmax(x, -1), matrices(1), SMALL, (6000, 500)),
    "cross_entropy": Case(lambda f, x, i: f.cross_entropy(x, places(f, i, x.shape[1])),
                          lambda m, n: [(m, n), (m,)], SMALL, (128, 30000)),
    "layer_norm": Case(lambda f, x, gain, bias: f.layer_norm(x, gain, bias),
                       lambda m, n: [(m, n), (n,), (n,)], SMALL, (4000, 700)),
    "group_norm": Case(lambda f, x: f.group_norm(x, 4),
                       lambda b, s, c: images(b, s, c // 4 * 4), SMALL_IMAGES, (16, 48, 80)),
    "transpose": Case(lambda f, x: x.T, matrices(1), SMALL, LARGE),
    "concat": Case(lambda f, a, b: f.xp.concatenate([a[:, 1:], b], -1), matrices(2), SMALL, LARGE),
    "embedding": Case(lambda f, table, i: f.embedding(table, places(f, i, table.shape[0])),
                      lambda n, w, count: [(n, w), (count,)], (100, 32, 64), (10000, 200, 12000)),
    "take_along": Case(lambda f, x, i: f.take_along(x, places(f, i, x.shape[1])),
                       matrices(2), SMALL, (2000, 500)),
    "sort": Case(lambda f, x: f.sort(x), matrices(1), SMALL, (500, 1000), checked=1),  # for ties
    "top_k": Case(lambda f, x: f.top_k(x, 8), matrices(1), SMALL, (100, 30000)),
    "normal": Case(lambda f, x: x * f.normal(x.shape), matrices(1), SMALL, LARGE, checked=0),
    "matmul": Case(lambda f, a, b: a @ b, product, (40, 50, 60), (1200, 1000, 1100)),
    "matmul_f64": Case(lambda f, a, b: a @ b, product, (40, 50, 60), (900, 800, 700), "f64"),
    "matrix_vector": Case(lambda f, a, b: a @ b, lambda m, n: [(m, n), (n,)], SMALL, LARGE),
    "tiny_matmuls": Case(lambda f, a, b: a @ b, lambda n: [(n, 3, 3)] * 2, (200,), (200000,)),
    "einsum": Case(lambda f, a, b: f.xp.einsum("bid,bjd->bij", a, b),
                   lambda b, n, d: [(b, n, d)] * 2, (4, 16, 12), (48, 250, 60)),
    "distances": Case(distances, lambda n, d: [(n, d)] * 2, (40, 4), (700, 8)),
    "solve": Case(lambda f, a, b: f.xp.linalg.solve(regular(f, a), b),
                  lambda b, n: [(b, n, n), (b, n, 4)], (8, 6), (40, 100)),
    "cholesky": Case(lambda f, a: f.cholesky(regular(f, a)), square, (8, 6), (40, 100)),
    "eigh": Case(lambda f, a: f.eigenvalues(regular(f, a)), square, (8, 6), (20, 80)),
    "attention": Case(lambda f, q, k, v: f.attention(q, k, v),
                      lambda b, n, w: [(b, n, 4 * w)] * 3, (2, 20, 8), (2, 1000, 56)),
    "convolve": Case(lambda f, x, w: f.convolve(x, w, 1), convolution, SMALL_IMAGES, (12, 40, 56)),
    "depthwise": Case(lambda f, x, w: f.convolve(x, w, x.shape[-1]),
                      lambda b, s, c: [*images(b, s, c), (3, 3, 1, c)], SMALL_IMAGES, LARGE_IMAGES),
    "transposed": Case(lambda f, x, w: f.transposed(x, w), convolution, SMALL_IMAGES, (12, 24, 56)),
    "upsample": Case(lambda f, x: f.resize(x, "nearest"), images, SMALL_IMAGES, (16, 32, 48)),
    "resize": Case(lambda f, x: f.resize(x, "bilinear"), images, SMALL_IMAGES, (16, 32, 48)),
    "max_pool": Case(lambda f, x: f.max_pool(x), images, SMALL_IMAGES, LARGE_IMAGES),
    "mlp": Case(mlp, lambda n, w: layers(n, 8, w, 8), (64, 48), (2000, 400)),
    "transformer": Case(transformer,
                        lambda b, n, w: [(b, n, 4 * w), (4 * w, 12 * w), (4 * w, 4 * w),
                                         (4 * w, 16 * w), (16 * w, 4 * w)],
                        (2, 16, 8), (8, 128, 56)),
    "spline": Case(spline, lambda n, k: [(n, 1), (n, k), (n, k)], (128, 12), (60000, 16)),
    "laplacian": Case(laplacian, lambda n, w: layers(n, 2, w, 1), (64, 32), (2000, 128)),
    "drifting": Case(lambda f, x, y: f.nn.softmax(-4 * distances(f, x, y), -1) @ y,
                     lambda n: [(n, 2)] * 2, (48,), (1200,)),
}
# fmt: on
