"""ONNX's operators, written in the public API.

Each takes the node's inputs as tensors, or None, and its attributes by name, with `outputs` and
`opset` if it asks. NumPy works only on shapes, attributes and the inputs that stand for those;
every value passes through dualtape.
"""

import math
from functools import reduce

import numpy as np

from binding import ALL_AXES, F32, F64, I32, ad, with_outputs

RELU, SILU, GELU = 1, 2, 3
inf = math.inf
OPERATORS = {}


class Inexpressible(Exception):
    """Its message is the reason."""


def operator(function):
    OPERATORS[function.__name__] = function
    return function


def listed(x):
    return None if x is None else x.numpy().tolist()


def arange(count, dtype=I32):
    return ad.arange(ad.tape, dtype, 0, count, 1)


def concat(parts, axis):
    return ad.concat(parts, len(parts), axis)


def on_last(function, x, axis):
    return ad.transpose(function(ad.transpose(x, axis, -1)), axis, -1)


def move(x, source, place):
    order = list(range(x.ndim))
    order.insert(place % x.ndim, order.pop(source))
    return x.permute(*order)


def per_channel(values, x):
    return values.reshape(-1, *[1] * (x.ndim - 2))


def from_either_end(indices, size):
    return ad.where(ad.below(indices, 0), indices + size, indices)


# ---- Element-wise ----


def elu(x, alpha=1.0):
    return ad.where(ad.below(x, 0), ad.expm1(x) * alpha, x)


def gelu(x, approximate="none"):
    return ad.activate(x, GELU) if approximate == "tanh" else ad.gelu_erf(x)


def hard_sigmoid(x, alpha=0.2, beta=0.5):
    return ad.clamp(ad.affine(x, alpha, beta), 0, 1)


def swish(x, alpha=1.0):
    return x * ad.sigmoid(x * alpha)


SAME_NAMES = """Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Div Erf Exp Expm1 Floor
Greater Less Log Log1p Mul Neg Round Sigmoid Sign Sin Sinh Softplus Sqrt Sub Tan Tanh Where"""
OPERATORS |= {name: getattr(ad, name.lower()) for name in SAME_NAMES.split()}
OPERATORS |= {
    "GreaterOrEqual": ad.greater_equal,
    "LessOrEqual": ad.less_equal,
    "MatMul": ad.matmul,
    "Identity": lambda x: x,
    "Reciprocal": lambda x: 1 / x,
    "Pow": lambda a, b: ad.cast(ad.power(ad.cast(a, F64), ad.cast(b, F64)), a.dtype),
    "Max": lambda *x: reduce(ad.maximum, x),
    "Min": lambda *x: reduce(ad.minimum, x),
    "Sum": lambda *x: reduce(ad.add, x),
    "Mean": lambda *x: reduce(ad.add, x) / len(x),
    "IsNaN": lambda x: ad.not_(ad.equal(x, x)),
    "Binarizer": lambda x, threshold: ad.greater(x, x.like(threshold)),
    "Cast": lambda x, to, saturate=1: ad.cast(x, {1: F32, 11: F64}[to]),
    "CastLike": lambda x, other, saturate=1: ad.cast(x, other.dtype),
    "Relu": lambda x: ad.activate(x, RELU),
    "Elu": elu,
    "Celu": lambda x, alpha=1.0: elu(x / alpha) * alpha,
    "Selu": lambda x, alpha=1.6732632, gamma=1.050701: elu(x, alpha) * gamma,
    "Gelu": gelu,
    "GeGLU": lambda a, b, approximate="none": gelu(a, approximate) * b,
    "Swish": swish,
    "SwiGLU": lambda a, b, alpha=1.0: swish(a, alpha) * b,
    "HardSigmoid": hard_sigmoid,
    "HardSwish": lambda x: x * hard_sigmoid(x, 1 / 6),
    "Mish": lambda x: x * ad.tanh(ad.softplus(x)),
    "Softsign": lambda x: x / (1 + ad.abs(x)),
    "PRelu": lambda x, slope: ad.where(ad.below(x, 0), x * slope, x),
    "LeakyRelu": lambda x, alpha=0.01: ad.where(ad.below(x, 0), x * alpha, x),
    "ThresholdedRelu": lambda x, alpha=1.0: x * ad.greater(x, x.like(alpha)),
    "Shrink": lambda x, lambd, bias=0.0: (x - ad.sign(x) * bias) * ad.below(-ad.abs(x), -lambd),
}


@operator
def Clip(x, low=None, high=None):
    x = x if low is None else ad.maximum(x, low)
    return x if high is None else ad.minimum(x, high)


@operator
def IsInf(x, detect_negative=1, detect_positive=1):
    return ad.equal(x, x.like(inf)) * detect_positive + ad.equal(x, x.like(-inf)) * detect_negative


@operator
def Mod(a, b, fmod=0):
    return ad.sign(a) * ad.remainder(ad.abs(a), ad.abs(b)) if fmod else ad.remainder(a, b)


@operator
def Dropout(x, rate=None, training=None, seed=0, ratio=0.5):
    if listed(training) and listed(rate):
        raise Inexpressible("expects NumPy's random numbers")
    return ad.dropout(x, ad.seed(seed), 0), ad.ones_like(x)


# ---- Reductions ----


def reduction(function):
    def apply(x, chosen=None, axes=None, keepdims=1, noop_with_empty_axes=0):
        axes = axes or listed(chosen) or []
        y = function(x, ad.axes(axes) if axes or noop_with_empty_axes else ALL_AXES)
        if not axes and not noop_with_empty_axes:
            axes = range(x.ndim)
        for axis in sorted((axis % x.ndim for axis in axes), reverse=True):
            y = y if keepdims else ad.squeeze(y, axis)
        return y

    return apply


def arg_reduction(function):
    def apply(x, axis=0, keepdims=1, select_last_index=0):
        if select_last_index:
            place = x.shape[axis] - 1 - function(ad.flip(x, axis), axis)
        else:
            place = function(x, axis)
        return place if keepdims else ad.squeeze(place, axis)

    return apply


def scan(function, neutral):
    def apply(x, axis, exclusive=0, reverse=0):
        axis = np.ravel(listed(axis))[0]
        y = function(ad.flip(x, axis) if reverse else x, axis)
        y = ad.slice(ad.pad_value(y, axis, exclusive, 0, neutral), axis, 0, x.shape[axis])
        return ad.flip(y, axis) if reverse else y

    return apply


def over_space(function):
    return lambda x, **options: function(x, ad.axes(range(2, x.ndim)), **options)


def p_norm(x, axes, p=2):
    return ad.norm(x, axes) if p == 2 else ad.pow(ad.sum(ad.pow(ad.abs(x), p), axes), 1 / p)


OPERATORS |= {
    "ReduceSum": reduction(ad.sum),
    "ReduceMean": reduction(ad.mean),
    "ReduceMax": reduction(ad.max),
    "ReduceMin": reduction(ad.min),
    "ReduceProd": reduction(ad.product),
    "ReduceL2": reduction(ad.norm),
    "ReduceLogSumExp": reduction(ad.logsumexp),
    "ReduceL1": reduction(lambda x, axes: ad.sum(ad.abs(x), axes)),
    "ReduceLogSum": reduction(lambda x, axes: ad.log(ad.sum(x, axes))),
    "ReduceSumSquare": reduction(lambda x, axes: ad.sum(ad.square(x), axes)),
    "ArgMax": arg_reduction(ad.argmax),
    "ArgMin": arg_reduction(ad.argmin),
    "CumSum": scan(ad.cumsum, 0),
    "CumProd": scan(ad.cumprod, 1),
    "GlobalAveragePool": over_space(ad.mean),
    "GlobalMaxPool": over_space(ad.max),
    "GlobalLpPool": over_space(p_norm),
    "Softmax": lambda x, axis=-1: on_last(ad.softmax, x, axis),
    "LogSoftmax": lambda x, axis=-1: on_last(ad.log_softmax, x, axis),
}


@operator
def Hardmax(x, axis=-1):
    place = ad.argmax(x, axis)
    return ad.put_along(ad.zeros_like(x), place, x.like(1), axis)


@operator
def LogCumSumExp(x, axis=0):
    size, gap = x.shape[axis], 1
    while gap < size:
        x = ad.logaddexp(x, ad.pad_value(ad.slice(x, axis, 0, size - gap), axis, gap, 0, -inf))
        gap *= 2
    return x


@operator
def TopK(x, k, axis=-1, largest=1, sorted=1):
    values, places = with_outputs(ad.top_k, x if largest else -x, listed(k)[0], axis)
    return values if largest else -values, places


# ---- Making and moving ----


def flatten(x, axis=1):
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def cosine_window(*weights):
    def apply(size, periodic=1, output_datatype=1):
        angle = arange(listed(size), F32) * (2 * math.pi / (listed(size) - 1 + periodic))
        return sum(ad.cos(angle * i) * weight for i, weight in enumerate(weights))

    return apply


OPERATORS |= {
    "Flatten": flatten,
    "Concat": lambda *parts, axis: concat(parts, axis),
    "Transpose": lambda x, perm=None: x.permute(*(perm or range(x.ndim)[::-1])),
    "Shape": lambda x, start=0, end=None: ad.cast(list(x.shape[start:end]), I32),
    "Size": lambda x: ad.full(ad.tape, I32, (), ad.count(x)),
    "Expand": lambda x, to: ad.broadcast(x, np.broadcast_shapes(x.shape, tuple(listed(to)))),
    "Range": lambda *x: ad.arange(ad.tape, x[0].dtype, *map(listed, x)),
    "Constant": lambda value: ad.stop_gradient(value),
    "ConstantOfShape": lambda shape, value: ad.full(ad.tape, F32, listed(shape), value.item()),
    "Gather": lambda x, i, axis=0: ad.index_select(x, from_either_end(i, x.shape[axis]), axis),
    "ArrayFeatureExtractor": lambda x, i: ad.index_select(x, i, -1),
    "GatherElements": lambda x, i, axis=0: ad.take_along(
        x, from_either_end(i, x.shape[axis]), axis
    ),
    "HannWindow": cosine_window(0.5, -0.5),
    "BlackmanWindow": cosine_window(0.42, -0.5, 0.08),
}


@operator
def HammingWindow(size, alpha=None, beta=None, *, opset, **options):
    usual = (0.54, 0.46) if opset >= 29 else (25 / 46, 21 / 46)
    return cosine_window(alpha or usual[0], -(beta or usual[1]))(size, **options)


@operator
def Reshape(x, shape, allowzero=0):
    sizes = enumerate(listed(shape))
    return x.reshape(*(size if size or allowzero else x.shape[i] for i, size in sizes))


@operator
def Squeeze(x, axes):
    return reduce(ad.squeeze, sorted((a % x.ndim for a in listed(axes)), reverse=True), x)


@operator
def Unsqueeze(x, axes):
    rank = x.ndim + len(listed(axes))
    return reduce(ad.unsqueeze, sorted(a % rank for a in listed(axes)), x)


@operator
def Split(x, sizes=None, axis=0, num_outputs=None, *, outputs):
    each = -(-x.shape[axis] // outputs)
    sizes = listed(sizes) or [min(each, x.shape[axis] - i * each) for i in range(outputs)]
    return tuple(ad.slice(x, axis, sum(sizes[:i]), size) for i, size in enumerate(sizes))


@operator
def Slice(x, starts, ends, axes=None, steps=None):
    for i, ends_of_axis in enumerate(zip(listed(starts), listed(ends), strict=True)):
        axis, step = listed(axes)[i] if axes else i, listed(steps)[i] if steps else 1
        taken = range(x.shape[axis])[slice(*ends_of_axis, step)]
        x = ad.slice_step(x, axis, taken.start, len(taken), step)
    return x


@operator
def Tile(x, repeats):
    for axis, times in enumerate(listed(repeats)):
        x = concat([x] * times, axis)
    return x


@operator
def Pad(x, pads, value=None, axes=None, mode="constant"):
    axes, pads = listed(axes) or range(x.ndim), listed(pads)
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        x = ad.slice(x, axis, max(0, -before), x.shape[axis] + min(0, before) + min(0, after))
        before, after = max(0, before), max(0, after)
        if mode == "constant":
            x = ad.pad_value(x, axis, before, after, listed(value) or 0)
        else:
            x = ad.pad_with(x, axis, before, after, ["edge", "reflect", "wrap"].index(mode))
    return x


@operator
def CenterCropPad(x, shape, axes=None):
    for axis, size in zip(axes or range(x.ndim), listed(shape), strict=True):
        more = size - x.shape[axis]
        x = ad.pad(x, axis, more // 2, more - more // 2) if more > 0 else x
        x = ad.slice(x, axis, -more // 2, size) if more < 0 else x
    return x


@operator
def EyeLike(x, k=0, dtype=1):
    return ad.triu(ad.tril(ad.ones_like(ad.cast(x, {1: F32, 11: F64}[dtype])), k), k)


@operator
def OneHot(indices, depth, values, axis=-1):
    depth = int(np.ravel(listed(depth))[0])
    hot = ad.one_hot(from_either_end(ad.cast(indices, I32), depth), depth, I32)
    return move(ad.gather(values, hot), -1, axis)


def scatter_elements(x, indices, updates, axis=0, reduction="none"):
    indices = from_either_end(indices, x.shape[axis])
    if reduction not in ("none", "add"):
        raise Inexpressible("scatters by a product, mean or extreme")
    # The indices may cover only the first part of the other axes.
    for other in range(x.ndim):
        rest = x.shape[other] - indices.shape[other]
        if other != axis % x.ndim and rest > 0:
            front = ad.slice(x, other, 0, indices.shape[other])
            front = scatter_elements(front, indices, updates, axis, reduction)
            return concat([front, ad.slice(x, other, indices.shape[other], rest)], other)
    return (ad.add_along if reduction == "add" else ad.put_along)(x, indices, updates, axis)


def as_rows(x, indices):
    """x as rows, and the row that each tuple of indices names."""
    sides = x.shape[: indices.shape[-1]]
    strides = [math.prod(sides[i + 1 :]) for i in range(len(sides))]
    rows = ad.sum(ad.mul(from_either_end(indices, ad.cast(list(sides), I32)), strides), -1)
    return flatten(x, len(sides)), ad.squeeze(rows, -1)


@operator
def GatherND(x, indices, batch_dims=0):
    if batch_dims:
        pairs = ([ad.gather(y, i) for y in (x, indices)] for i in range(x.shape[0]))
        return ad.stack([GatherND(*pair, batch_dims - 1) for pair in pairs], x.shape[0], 0)
    table, rows = as_rows(x, indices)
    return ad.gather(table, rows).reshape(*rows.shape, *x.shape[indices.shape[-1] :])


@operator
def ScatterND(x, indices, updates, reduction="none"):
    table, rows = as_rows(x, indices)
    updates = updates.reshape(-1, table.shape[1])
    rows = ad.broadcast(rows.reshape(-1, 1), updates.shape)
    return scatter_elements(table, rows, updates, 0, reduction).reshape(*x.shape)


OPERATORS |= {"Scatter": scatter_elements, "ScatterElements": scatter_elements}


@operator
def TensorScatter(cache, update, starts, mode="linear", axis=-2):
    steps = arange(update.shape[axis]).reshape(-1, *[1] * (-axis - 1))
    places = starts.reshape(-1, *[1] * (cache.ndim - 1)) + steps
    return ad.put_along(cache, ad.remainder(places, places.like(cache.shape[axis])), update, axis)


@operator
def ReverseSequence(x, lengths, time_axis=0, batch_axis=1):
    times, lengths = arange(x.shape[time_axis]), ad.unsqueeze(lengths, 1)
    places = ad.where(ad.less(times, lengths), lengths - 1 - times, times)
    return ad.take_along(x, ad.transpose(places, batch_axis, 0), time_axis)


@operator
def SpaceToDepth(x, blocksize, mode="DCR"):
    n, c, h, w = x.shape
    x = x.reshape(n, c, h // blocksize, blocksize, w // blocksize, blocksize)
    x = x.permute(0, 3, 5, 1, 2, 4) if mode == "DCR" else x.permute(0, 1, 3, 5, 2, 4)
    return x.reshape(n, -1, h // blocksize, w // blocksize)


@operator
def DepthToSpace(x, blocksize, mode="DCR"):
    n, _, h, w = x.shape
    if mode == "DCR":
        x = x.reshape(n, blocksize, blocksize, -1, h, w).permute(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(n, -1, blocksize, blocksize, h, w).permute(0, 1, 4, 2, 5, 3)
    return x.reshape(n, -1, h * blocksize, w * blocksize)


# ---- Products ----


@operator
def Gemm(a, b, c=None, alpha=1.0, beta=1.0, transA=0, transB=0):
    a = ad.transpose(a, -1, -2) if transA and a.ndim > 1 else a
    y = ad.matmul(a, ad.transpose(b, 0, 1) if transB else b) * alpha
    return y if c is None else y + c * beta


@operator
def Einsum(*x, equation):
    return ad.einsum(equation, x, len(x))


@operator
def GroupedMatMul(x, weights, groups, bias=None, transB=0):
    y = ad.einsum("mk,msnk->msn" if transB else "mk,mskn->msn", [x, ad.gather(weights, groups)], 2)
    return y if bias is None else y + ad.gather(bias, groups)


@operator
def Det(a):
    logarithm, sign = with_outputs(ad.slogdet, a)
    return ad.exp(logarithm) * sign


# ---- Norms and losses ----


@operator
def LayerNormalization(x, gain, bias=None, axis=-1, epsilon=1e-5):
    axes = ad.axes(range(axis % x.ndim, x.ndim))
    y = ad.layer_norm(flatten(x, axis), gain.reshape(-1), bias.reshape(-1), epsilon)
    return y.reshape(*x.shape), ad.mean(x, axes), ad.pow(ad.variance(x, axes, 0) + epsilon, -0.5)


@operator
def RMSNormalization(x, gain, axis=-1, epsilon=1e-5):
    return ad.rms_norm(flatten(x, axis), gain.reshape(-1), epsilon).reshape(*x.shape)


@operator
def GroupNormalization(x, gain, bias, num_groups, epsilon=1e-5):
    return move(ad.group_norm(move(x, 1, -1), num_groups, epsilon) * gain + bias, -1, 1)


@operator
def InstanceNormalization(x, gain, bias, epsilon=1e-5):
    return GroupNormalization(x, gain, bias, x.shape[1], epsilon)


@operator
def BatchNormalization(x, gain, bias, mean, variance, epsilon=1e-5, training_mode=0):
    x, m, v = move(x, 1, -1), mean, variance
    if training_mode:
        axes = ad.axes(range(x.ndim - 1))
        m, v = ad.mean(x, axes).reshape(-1), ad.variance(x, axes, 0).reshape(-1)
    y = (x - m) / ad.sqrt(v + epsilon) * gain + bias
    return move(y, -1, 1), mean * 0.9 + m * 0.1, variance * 0.9 + v * 0.1


@operator
def MeanVarianceNormalization(x, axes=(0, 2, 3), epsilon=1e-9):
    axes = ad.axes(axes)
    return (x - ad.mean(x, axes)) / (ad.sqrt(ad.variance(x, axes, 0)) + epsilon)


@operator
def LpNormalization(x, axis=-1, p=2):
    size = p_norm(x, axis, p)
    return x / ad.masked_fill(size, ad.not_(size), 1)


@operator
def LRN(x, size, alpha=1e-4, beta=0.75, bias=1.0):
    squares = move(ad.square(x), 1, -1)
    window = {"stride": (1, 0), "padding": ((size - 1) // 2, 0), "extra": (1 - size % 2, 0)}
    means = ad.average_pool(squares.reshape(-1, x.shape[1], 1), (size,), window)
    return x / ad.pow(move(means.reshape(*squares.shape), -1, 1) * alpha + bias, beta)


def reduced_loss(loss_of, labels, like, weights, reduction, ignore_index):
    ignored = ad.equal(labels, labels.like(2**31 - 1 if ignore_index is None else ignore_index))
    labels = ad.masked_fill(labels, ignored, 0)
    weights = like.like(1) if weights is None else ad.gather(weights, labels)
    weights = ad.masked_fill(weights, ignored, 0)
    losses = loss_of(labels) * weights
    if reduction == "none":
        return losses
    return ad.sum_all(losses) / (ad.sum_all(weights) if reduction == "mean" else 1)


@operator
def NegativeLogLikelihoodLoss(x, labels, weights=None, reduction="mean", ignore_index=None):
    def loss_of(labels):
        return -ad.squeeze(ad.take_along(x, ad.unsqueeze(labels, 1), 1), 1)

    return reduced_loss(loss_of, labels, x, weights, reduction, ignore_index)


@operator
def SoftmaxCrossEntropyLoss(x, labels, weights=None, reduction="mean", ignore_index=None):
    def loss_of(labels):
        return ad.cross_entropy(move(x, 1, -1), labels)

    loss = reduced_loss(loss_of, labels, x, weights, reduction, ignore_index)
    return loss, on_last(ad.log_softmax, x, 1)


# ---- Windows. ONNX has the channels first. ----


class Sides:
    """The stride, dilation and padding of each side of a window."""

    def __init__(self, x, sizes, strides=None, dilations=None, pads=None, auto_pad="VALID"):
        count = len(sizes)
        self.sizes = sizes
        self.strides, self.dilations = strides or [1] * count, dilations or [1] * count
        self.reaches = [(size - 1) * d + 1 for size, d in zip(sizes, self.dilations, strict=True)]
        pads = pads or [0] * 2 * count
        self.before, self.after = list(pads[:count]), list(pads[count:])
        for i in range(count if auto_pad.startswith("SAME") else 0):
            total = max(0, self.reaches[i] - 1 - (x.shape[2 + i] - 1) % self.strides[i])
            self.share(i, total, auto_pad)

    def share(self, i, total, auto_pad):
        self.before[i] = (total + (auto_pad != "SAME_UPPER")) // 2
        self.after[i] = total - self.before[i]

    def window(self, extra):
        fields = {"stride": self.strides, "dilation": self.dilations, "padding": self.before}
        return fields | {"extra": extra}

    def extra(self):
        return [after - before for before, after in zip(self.before, self.after, strict=True)]


def channels_last(x, filters):
    if x.ndim > 4:
        raise Inexpressible("convolves in three dimensions")
    return move(x, 1, -1), filters.permute(*range(2, x.ndim), 1, 0)


@operator
def Conv(x, filters, bias=None, group=1, kernel_shape=None, **options):
    sides = Sides(x, filters.shape[2:], **options)
    y = ad.convolve_with(*channels_last(x, filters), sides.window(sides.extra()), group)
    return move(y if bias is None else y + bias, -1, 1)


@operator
def ConvTranspose(x, filters, group=1, kernel_shape=None, **options):
    more = options.pop("output_padding", [0] * (x.ndim - 2))
    wanted, auto_pad = options.pop("output_shape", None), options.pop("auto_pad", "")
    sides = Sides(x, filters.shape[2:], **options)
    for i, length in enumerate(x.shape[2:] if wanted or auto_pad else ()):
        full = (length - 1) * sides.strides[i] + sides.reaches[i] + more[i]
        total = full - (wanted[i] if wanted else length * sides.strides[i])
        sides.share(i, max(total, 0), auto_pad)
        more[i] -= min(total, 0)
    extra = [a - b for a, b in zip(more, sides.extra(), strict=True)]
    return move(
        ad.convolve_transposed(*channels_last(x, filters), sides.window(extra), group), -1, 1
    )


@operator
def CausalConvWithState(x, filters, bias=None, past=None, dilation=1, activation="none"):
    history, length = (filters.shape[2] - 1) * dilation, x.shape[2]
    whole = ad.pad(x, 2, history, 0) if past is None else concat([past, x], 2)
    y = Conv(whole, filters, bias, x.shape[1], dilations=[dilation]) if length else x
    return y if activation == "none" else ad.activate(y, SILU), ad.slice(whole, 2, length, history)


def pool(function, x, sides, ceil_mode=0):
    """Images are pooled at once, and anything else one side after another."""
    extra = sides.extra()
    for i, length in enumerate(x.shape[2:]):
        room = sides.before[i] + length + sides.after[i] - sides.reaches[i]
        more = -room % sides.strides[i]
        if ceil_mode and room + more < sides.before[i] + length:
            extra[i] += more
    window = sides.window(extra)
    if x.ndim == 4:
        return move(function(move(x, 1, -1), sides.sizes, window), -1, 1)
    for i, size in enumerate(sides.sizes):
        shape = x.shape
        signals = x.reshape(math.prod(shape[: 2 + i]), shape[2 + i], -1)
        y = function(
            signals, (size,), {field: values[i : i + 1] for field, values in window.items()}
        )
        x = y.reshape(*shape[: 2 + i], -1, *shape[3 + i :])
    return x


@operator
def MaxPool(x, kernel_shape, ceil_mode=0, storage_order=0, *, outputs, **options):
    if outputs > 1:
        raise Inexpressible("needs the places of a pooling's maxima")
    return pool(ad.max_pool, x, Sides(x, kernel_shape, **options), ceil_mode)


@operator
def AveragePool(x, kernel_shape, ceil_mode=0, count_include_pad=0, **options):
    sides = Sides(x, kernel_shape, **options)
    means = pool(ad.average_pool, x, sides, ceil_mode)
    return (
        means
        if count_include_pad
        else means / pool(ad.average_pool, ad.ones_like(x), sides, ceil_mode)
    )


@operator
def LpPool(x, kernel_shape, p=2, **options):
    means = pool(ad.average_pool, ad.pow(ad.abs(x), p), Sides(x, kernel_shape, **options))
    return ad.pow(means * math.prod(kernel_shape), 1 / p)


@operator
def Resize(x, roi=None, scales=None, sizes=None, mode="nearest", axes=None, **options):
    axes, wanted = axes or range(x.ndim), list(x.shape)
    for i, axis in enumerate(axes):
        wanted[axis] = listed(sizes)[i] if sizes else listed(scales)[i] * x.shape[axis]
    rule = (mode, options.pop("coordinate_transformation_mode", "half_pixel"))
    rules = [("nearest", "half_pixel"), ("linear", "half_pixel"), ("linear", "align_corners")]
    # A centre on the border of two pixels goes to the earlier in ONNX, and to the later in ours.
    sides = zip(x.shape[2:], map(int, wanted[2:]), strict=True)
    has_ties = any(old * (i + 0.5) % new == 0 for old, new in sides for i in range(new))
    is_whole = not any(size % 1 for size in wanted)
    if rule not in rules or options or not is_whole or (mode == "nearest" and has_ties):
        raise Inexpressible("resizes by another rule than ours")
    return move(ad.resize(move(x, 1, -1), *map(int, wanted[2:]), rules.index(rule)), -1, 1)


@operator
def Upsample(x, scales, mode):
    return Resize(x, None, scales, mode=mode)


# ---- Attention ----


def split_heads(x, heads):
    return ad.transpose(x.reshape(*x.shape[:2], heads, -1), 1, 2)


def join_heads(x):
    return ad.transpose(x, 1, 2).reshape(x.shape[0], x.shape[2], -1)


def visible_keys(q, k, offset, counts, causal, left, right):
    """None if the plain causal option says it all."""
    if counts is None and left < 0 and right < 0:
        return None
    keys, queries = arange(k.shape[2]), ad.unsqueeze(arange(q.shape[2]), 1)
    seen = keys.like(1)
    if counts is not None:
        counts = counts.reshape(-1, 1, 1, 1)
        seen, offset = ad.less(keys, counts), counts - q.shape[2]
    ahead = keys - queries - offset
    seen = seen * ad.below(ahead, 1 if causal else right + 1 if right >= 0 else inf)
    return seen * ad.below(-ahead, left + 1 if left >= 0 else inf)


@operator
def Attention(q, k, v, given=None, past_k=None, past_v=None, counts=None, *, outputs, **options):
    is_flat, causal = q.ndim == 3, bool(options.get("is_causal"))
    if is_flat:
        q = split_heads(q, options["q_num_heads"])
        k, v = (split_heads(x, options["kv_num_heads"]) for x in (k, v))
    offset = 0 if past_k is None else past_k.shape[2]
    k, v = concat([past_k, k], 2), concat([past_v, v], 2)
    sizes = (options.get(side + "_window_size", -1) for side in ("left", "right"))
    mask, bias = visible_keys(q, k, offset, counts, causal, *sizes), None
    if given is not None and given.dtype == I32:
        given = ad.pad(given, -1, 0, k.shape[2] - given.shape[-1])
        mask = given if mask is None else mask * given
    elif given is not None:
        bias = ad.pad_value(given, -1, 0, k.shape[2] - given.shape[-1], -inf)

    scale, cap = options.get("scale", q.shape[3] ** -0.5), options.get("softcap", 0)
    settings = {"heads": q.shape[1], "key_heads": k.shape[1], "scale": scale, "mask": mask}
    settings |= {"causal": causal and counts is None, "first_query": offset}
    scores = ad.einsum("bhqd,bhkd->bhqk", [q, ad.repeat(k, 1, q.shape[1] // k.shape[1])], 2) * scale
    capped = ad.tanh(scores / cap) * cap if cap else scores
    biased = capped if bias is None else capped + bias
    if cap:  # the capped scores go in as a bias, beside queries of 0
        q, bias = ad.zeros_like(q), biased

    def attend(values):
        y = ad.attention_with(*map(join_heads, (q, k, values)), settings | {"bias": bias})
        return split_heads(y, q.shape[1])

    y, stage = attend(v), options.get("qk_matmul_output_mode", 0)
    shown = [scores, capped, biased, None][stage]
    if outputs > 3 and stage >= 2:
        eye = ad.eye(ad.tape, q.dtype, k.shape[2])
        weights = attend(ad.broadcast(eye, (*k.shape[:3], k.shape[2])))
        shown = weights if stage == 3 else ad.masked_fill(biased, ad.not_(weights), -inf)
    return join_heads(y) if is_flat else y, k, v, shown


@operator
def FlexAttention(q, k, v, **options):
    return Attention(q, k, v, outputs=1, **options)[0]


@operator
def RotaryEmbedding(x, cos, sin, places=None, interleaved=0, num_heads=0, rotary_embedding_dim=0):
    """Its tables are arbitrary numbers, not cosines and sines, so this is not ad_rotary."""
    heads = x if x.ndim == 4 else split_heads(x, num_heads)
    cos, sin = (ad.unsqueeze(t if places is None else ad.gather(t, places), 1) for t in (cos, sin))
    half = (rotary_embedding_dim or heads.shape[3]) // 2
    a = ad.slice_step(heads, 3, 0, half, 1 + interleaved)
    b = ad.slice_step(heads, 3, 1 if interleaved else half, half, 1 + interleaved)
    turned = ad.stack([a * cos - b * sin, a * sin + b * cos], 2, 4 if interleaved else 3)
    rest = ad.slice(heads, 3, 2 * half, heads.shape[3] - 2 * half)
    y = concat([turned.reshape(*heads.shape[:3], -1), rest], 3)
    return y if x.ndim == 4 else join_heads(y)


UNWRITTEN = {
    "has a result whose size depends on the data": "Compress NonMaxSuppression Unique",
    "is a recurrent layer, which needs a loop of the user's": "GRU LinearAttention LSTM RNN",
    "samples images at arbitrary points": "AffineGrid DeformConv GridSample RoiAlign",
    "is a Fourier transform or its filter bank": "DFT MelWeightMatrix STFT",
    "needs the places of a pooling's maxima": "MaxUnpool",
    "folds overlapping patches": "Col2Im",
    "reinterprets bits": "BitCast",
    "expects NumPy's random numbers": "Bernoulli",
    "is an optimiser's step": "Adagrad Adam Momentum",
    "is a tree ensemble or counts n-grams": "TfIdfVectorizer TreeEnsemble",
    "takes an optional value": "OptionalGetElement",
}
