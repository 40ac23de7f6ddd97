"""The public ad API through ctypes, with its signatures read from the headers.

`ad.sum(x, 1)` calls ad_sum. Arrays become tensors, tuples shapes and dicts structs, and a tape's
error becomes a Refusal.
"""

import ctypes as c
import os
import re
from pathlib import Path

import numpy as np

DTYPES = [np.float32, np.float64, np.int32]
F32, F64, I32 = range(3)
OFF_TAPE, ON_TAPE = range(2)
ALL_AXES = 1 << 20


class Refusal(Exception):
    pass


def struct(name, **fields):
    return type(name, (c.Structure,), {"_fields_": list(fields.items())})


Shape = struct("Shape", rank=c.c_int, dims=c.c_int64 * 6)


class Tensor(c.Structure):
    _fields_ = (("tape", c.c_void_p), ("slot", c.c_uint32), ("serial", c.c_uint32))

    @property
    def shape(self):
        shape = ad.shape_of(self)
        return tuple(shape.dims[: shape.rank])

    @property
    def ndim(self):
        return len(self.shape)

    @property
    def dtype(self):
        return ad.dtype_of(self)

    def numpy(self):
        values = np.empty(self.shape, DTYPES[self.dtype])
        ad.read(self, self.dtype, values.ctypes.data, values.size)
        return values

    def like(self, other):
        return other if isinstance(other, Tensor) else ad.scalar_like(self, other)

    def reshape(self, *shape):
        return ad.reshape(self, shape)

    def permute(self, *order):
        return ad.permute(self, order)

    def __neg__(self):
        return ad.neg(self)


for symbol, function in {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}.items():
    setattr(Tensor, f"__{symbol}__", lambda a, b, f=function: getattr(ad, f)(a, a.like(b)))
    setattr(Tensor, f"__r{symbol}__", lambda a, b, f=function: getattr(ad, f)(a.like(b), a))
Tensor.__matmul__ = lambda a, b: ad.matmul(a, b)

PAIR = c.c_int64 * 2
TYPES = {
    "void": None,
    "bool": c.c_bool,
    "double": c.c_double,
    "int64_t": c.c_int64,
    "uint64_t": c.c_uint64,
    "size_t": c.c_size_t,
    "char*": c.c_char_p,
    "int*": c.POINTER(c.c_int),
    "ad_tensor": Tensor,
    "ad_tensor*": c.POINTER(Tensor),
    "ad_shape": Shape,
    "ad_function": c.CFUNCTYPE(None),
    "ad_key": struct("Key", stream=c.c_uint64, first_row=c.c_int64),
    "ad_jvp": struct("Jvp", tape=c.c_void_p, perturbation=c.c_uint32),
    "ad_window": struct("Window", stride=PAIR, dilation=PAIR, padding=PAIR, extra=PAIR),
    "ad_attention_options": struct(
        "Attention",
        heads=c.c_int64,
        key_heads=c.c_int64,
        scale=c.c_double,
        causal=c.c_bool,
        first_query=c.c_int64,
        mask=Tensor,
        bias=Tensor,
    ),
}


def c_type(declaration):
    """Other pointers are opaque, and other names are enums."""
    name = declaration.replace("const", "").replace("*", " ").split()[0]
    name += "*" * ("*" in declaration)
    return TYPES.get(name, c.c_void_p if "*" in name else c.c_int)


def convert(value, wanted):
    if wanted is Tensor and not isinstance(value, Tensor):
        return Tensor() if value is None else tensor(value)
    if wanted is Shape and not isinstance(value, Shape):
        return Shape(len(value), tuple(int(size) for size in value))
    if wanted is PAIR:
        return PAIR(*map(int, value))
    if isinstance(value, dict):
        fields = dict(wanted._fields_)
        return wanted(**{name: convert(item, fields[name]) for name, item in value.items()})
    if isinstance(value, (list, tuple)):
        return (wanted._type_ * len(value))(*(convert(item, wanted._type_) for item in value))
    if isinstance(value, np.generic):
        return value.item()
    return value.encode() if isinstance(value, str) else value


class Library:
    def __init__(self):
        self.library = c.CDLL(os.environ["AD_LIBRARY"])
        headers = Path(__file__).parents[2] / "ad/include/dualtape/ad"
        text = "".join(path.read_text() for path in headers.glob("*.h"))
        for result, name, parameters in re.findall(
            r"^(\w[\w ]*[ *])ad_(\w+)\(([^)]*)\);", text, re.MULTILINE
        ):
            function = self.library["ad_" + name]
            function.restype = c_type(result)
            function.argtypes = [c_type(p) for p in parameters.split(",") if p != "void"]
            setattr(self, name + "_" * (name in ("from", "not")), self.checked(function))
        self.tape = None
        self.tape = self.tape_create(self.cpu(), None)

    def checked(self, function):
        error_of = self.library["ad_tape_error"]
        error_of.restype, error_of.argtypes = c.c_char_p, [c.c_void_p]

        def call(*arguments):
            pairs = zip(arguments, function.argtypes, strict=True)
            result = function(*(convert(value, wanted) for value, wanted in pairs))
            message = error_of(self.tape) if self.tape else None
            if message:
                self.tape_reset(self.tape)
                raise Refusal(message.decode())
            return result

        return call


def tensor(values):
    """Booleans and other integers become int32."""
    values = np.asarray(values)
    if values.dtype.kind != "f":
        values = values.clip(-(2**31), 2**31 - 1) if values.dtype == np.int64 else values
        values = values.astype(np.int32)
    values = np.array(values, order="C")
    return ad.from_(ad.tape, DTYPES.index(values.dtype), values.shape, values.ctypes.data)


def with_outputs(function, *arguments, count=1):
    """The result of a function, and those that it sets through its last pointers."""
    outputs = [Tensor() for _ in range(count)]
    return function(*arguments, *map(c.pointer, outputs)), *outputs


ad = Library()
