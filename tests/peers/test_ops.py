"""Each op's value, tangent and gradient against JAX, on ordinary inputs and at edges."""

import unittest

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import linalg, special

from binding import ALL_AXES, F64, I32, OFF_TAPE, ON_TAPE, Tensor, ad, tensor, with_outputs

jax.config.update("jax_enable_x64", True)
random = np.random.default_rng(0)
inf, nan = np.inf, np.nan


def normal(*shape):
    return random.normal(size=shape)


def array(*values):
    return np.array(values, np.float64)


def integers(high, *shape):
    return random.integers(0, high, shape).astype(np.int32)


def as_tuple(results):
    return tuple(results) if isinstance(results, (tuple, list)) else (results,)


def our_derivatives(function, inputs, directions, cotangents, recording):
    ad.tape_reset(ad.tape)
    inputs = [tensor(x) for x in inputs]
    jvp = ad.jvp_begin(ad.tape, recording)
    variables = {i: ad.variable(inputs[i]) for i in directions}
    for i, x in variables.items():
        inputs[i] = ad.dual(x, directions[i].astype(x.numpy().dtype))
    results = as_tuple(function(*inputs))
    floats = [y for y in results if y.dtype != I32]
    tangents = [ad.tangent(y) for y in floats]
    ad.jvp_end(jvp)
    gradients = []
    if floats and variables:
        terms = zip(floats, cotangents, strict=True)
        loss = sum(ad.sum_all(y * ad.cast(w, y.dtype)) for y, w in terms)
        gradients = [ad.grad(loss, x, recording) for x in variables.values()]
    return [x.numpy() for x in (*results, *tangents, *gradients)]


class Comparison(unittest.TestCase):
    def same(self, ours, theirs, *inputs, by_element=False, but_part=None):
        """The parts are the results, then their tangents, then the gradients."""
        moving = [i for i, x in enumerate(inputs) if x.dtype.kind == "f"]
        directions = {i: normal(*inputs[i].shape) for i in moving}

        def of_floats(*floats):
            given = dict(enumerate(inputs)) | dict(zip(moving, floats, strict=True))
            results = as_tuple(theirs(*given.values()))
            return [y for y in results if y.dtype.kind == "f"], results

        floats = [inputs[i] for i in moving]
        shapes = jax.eval_shape(of_floats, *floats)[0]
        cotangents = [normal(*y.shape) for y in shapes]

        @jax.jit
        def everything(*floats):
            _, tangents, results = jax.jvp(of_floats, floats, (*directions.values(),), has_aux=True)
            pull_back = jax.vjp(of_floats, *floats, has_aux=True)[1]
            return [*results, *tangents, *(pull_back(cotangents) if cotangents else ())]

        expected = [np.asarray(x) for x in everything(*floats)]
        for dtype, tolerance in ((np.float64, 1e-9), (np.float32, 2e-5)):
            for recording in (OFF_TAPE, ON_TAPE):
                given = [x.astype(dtype) if x.dtype.kind == "f" else x for x in inputs]
                found = our_derivatives(ours, given, directions, cotangents, recording)
                for i, (a, b) in enumerate(zip(found, expected, strict=True)):
                    if i == but_part:
                        continue
                    size = 1e-35 if by_element else np.abs(b[np.isfinite(b)]).max(initial=1e-3)
                    self.assertEqual(a.shape, b.shape)
                    message = f"{dtype.__name__}, recording {recording}, part {i}"
                    np.testing.assert_allclose(a, b, tolerance, tolerance * size, err_msg=message)


class Elementwise(Comparison):
    def test_functions_keep_their_accuracy_in_their_tails(self):
        wide, unit = array(-30, -3, -1e-6, 0, 1e-9, 0.5, 4, 40), array(-0.75, -1e-7, 0, 0.3, 0.875)
        cases = {
            "expm1": (jnp.expm1, wide[1:]),
            "softplus": (lambda x: jnp.log1p(jnp.exp(x)), wide),
            "log_sigmoid": (lambda x: -jnp.log1p(jnp.exp(-x)), wide),
            "log1p": (jnp.log1p, unit),
            "erfc": (special.erfc, array(-3, 0, 0.5, 4, 8)),
            "gelu_erf": (lambda x: x * special.ndtr(x), array(-11, -5, -2, 0, 1e-9, 0.5, 4, 40)),
            "tan": (jnp.tan, unit),
            "acos": (jnp.arccos, unit),
            "atan": (jnp.arctan, wide),
            "sinh": (jnp.sinh, wide),
            "cosh": (jnp.cosh, wide),
            "asinh": (jnp.arcsinh, array(-1e25, -2, 0, 1e-9, 3e10)),
            "acosh": (jnp.arccosh, array(1.25, 3, 1e25)),
            "atanh": (jnp.arctanh, unit),
            "lgamma": (special.gammaln, array(-3.25, -0.75, 1e-6, 0.5, 3, 11, 1e8)),
            "digamma": (special.digamma, array(1e-4, 0.5, 3, 11, 1e8)),
        }
        for name, (theirs, x) in cases.items():
            with self.subTest(name):
                self.same(getattr(ad, name), theirs, x, by_element=True)

    def test_extremes(self):
        self.same(ad.softplus, jax.nn.softplus, array(-1e4, 0, 1e4))
        self.same(ad.logaddexp, jnp.logaddexp, array(1, 2, -inf, 3), array(1, -300, 0, -inf))
        steps = array(-2.5, -0.5, 0, 0.5, 1.5, 1.2)
        self.same(ad.round, jnp.round, steps)
        self.same(ad.ceil, jnp.ceil, steps)
        self.same(ad.sign, jnp.sign, array(-2, 0, 3, nan))

    def test_powers_and_remainders(self):
        self.same(ad.power, jnp.power, array(0, 0, 0.5, 3, 1), array(2, 1, -1.5, 0, 7))
        a, b = array(7.5, -7.5, 7.5, -7.5, 0.25), array(2, 2, -2, -2, 3)
        self.same(ad.remainder, jnp.remainder, a, b)
        self.same(ad.floor_divide, lambda a, b: lax.stop_gradient(a // b), a, b)

    def test_int32(self):
        a, b = integers(2**31, 50) - 2**30, integers(9, 3, 1) * 2 - 9
        for name in ("add", "remainder", "floor_divide", "maximum", "less_equal", "greater"):
            with self.subTest(name):
                theirs = getattr(jnp, name)
                self.same(getattr(ad, name), lambda *x, f=theirs: f(*x).astype(np.int32), a, b)
        self.same(ad.mul, jnp.multiply, a, a[::-1])


class Reductions(Comparison):
    def check(self, name, theirs, x, *axes, **options):
        chosen = ad.axes(axes) if axes else ALL_AXES
        with self.subTest(name=name, axes=axes, shape=x.shape):
            self.same(
                lambda x: getattr(ad, name)(x, chosen, *options.values()),
                lambda x: theirs(x, axis=axes or None, keepdims=True, **options),
                x,
            )

    def test_any_axes(self):
        x = normal(2, 3, 4, 5)
        for axes in ((0, 2), (-1, 1), (1, 2), ()):
            self.check("mean", jnp.mean, x, *axes)
            self.check("min", jnp.min, x, *axes)
            self.check("variance", jnp.var, x, *axes, ddof=1)
        self.check("product", jnp.prod, x, 0, 2)
        self.check("logsumexp", special.logsumexp, x, 0, 3)
        self.check("norm", jnp.linalg.vector_norm, x, 1, 3)

    def test_ties_zeros_and_empty_axes(self):
        ties = array([1, 1, 2], [0, 3, 0], [0, 2, 3])
        self.check("min", jnp.min, ties, 1)
        self.check("max", jnp.max, ties)
        self.check("product", jnp.prod, ties, 1)
        self.same(lambda x: ad.cumprod(x, 1), lambda x: jnp.cumprod(x, 1), ties)
        for x in (normal(0, 3), normal(3, 0), normal(5, 300)):
            self.check("sum", jnp.sum, x, 0)
            self.check("product", jnp.prod, x, 0)
            self.same(lambda x: ad.cumsum(x, 0), lambda x: jnp.cumsum(x, 0), x)

    def test_a_norm_is_safe_where_jax_is_not(self):
        rows = np.float32([[0, 0], [3e30, 4e30], [3e-30, 4e-30]])
        found = our_derivatives(lambda x: ad.norm(x, 1), [rows], {0: rows * 0}, [[1.0]], OFF_TAPE)
        np.testing.assert_allclose(found[0], [[0], [5e30], [5e-30]], 1e-6)
        np.testing.assert_allclose(found[2], [[0, 0], [0.6, 0.8], [0.6, 0.8]], 1e-6)


class Choosing(Comparison):
    def test_constants(self):
        for ours, theirs in (
            (lambda: ad.arange(ad.tape, F64, 1, -0.3, -0.25), jnp.arange(1, -0.3, -0.25)),
            (lambda: ad.arange(ad.tape, I32, 3, 3, 1), jnp.arange(3, 3)),
            (lambda: ad.linspace(ad.tape, F64, 0.1, 0.7, 7), jnp.linspace(0.1, 0.7, 7)),
            (lambda: ad.linspace(ad.tape, F64, 2, 3, 1), jnp.linspace(2, 3, 1)),
            (lambda: ad.eye(ad.tape, F64, 3), jnp.eye(3)),
            (lambda: ad.one_hot([2, -1, 3], 3, F64), jax.nn.one_hot(np.array([2, -1, 3]), 3)),
        ):
            np.testing.assert_allclose(ours().numpy(), theirs, 1e-15)

    def test_order_with_ties_and_nan(self):
        def ours(x):
            return (
                *(ad.sort(x, 0, 0), ad.sort(x, 1, 1), ad.argsort(x, 1, 0), ad.argsort(x, 0, 1)),
                *(ad.argmax(x, 0), ad.argmin(x, 1), *with_outputs(ad.top_k, x, 3, -1)),
            )

        def theirs(x):
            down = jnp.take_along_axis(x, jnp.argsort(x, 1, descending=True), 1)
            return (
                *(jnp.sort(x, 0), down, jnp.argsort(x, 1), jnp.argsort(x, 0, descending=True)),
                *(x.argmax(0, keepdims=True), x.argmin(1, keepdims=True), *lax.top_k(x, 3)),
            )

        x = integers(4, 6, 40).astype(np.float64)
        self.same(ours, theirs, x)
        x[1, 3], x[2, 5], x[2, 6] = nan, inf, -inf
        self.same(ours, theirs, x)
        self.same(lambda x: ad.sort(x, 1, 0), lambda x: jnp.sort(x, 1), normal(3, 0))

    def test_searchsorted(self):
        values = array(-1, 1, 2, 2.5, 9, nan, inf)
        for edges in (array(1, 2, 2, 3), array()):
            for side, name in enumerate(("left", "right")):
                found = ad.searchsorted(edges, values, side).numpy()
                np.testing.assert_array_equal(found, jnp.searchsorted(edges, values, name))

    def test_indices(self):
        x, places, values = normal(3, 4, 2), integers(4, 3, 6, 2), normal(3, 6, 2)
        i, _, k = np.indices(places.shape)
        self.same(
            lambda x: ad.take_along(x, places[:1], 1),
            lambda x: jnp.take_along_axis(x, places[:1], 1),
            x,
        )
        self.same(lambda x: ad.index_select(x, places[0], 1), lambda x: x[:, places[0]], x)
        for ours, how in ((ad.add_along, "add"), (ad.put_along, "set")):
            self.same(
                lambda x, v, f=ours: f(x, places, v, 1),
                lambda x, v, how=how: getattr(x.at[i, places, k], how)(v),
                x,
                values,
            )

    def test_layout(self):
        def ours(x):
            halves = (Tensor * 2)()
            ad.split(x, 0, 2, halves)
            return (
                *(ad.flip(x, 1), ad.slice_step(x, 1, 2, 2, -2), ad.roll(x, 1, 7)),
                *(ad.tril(x, -1), ad.triu(x, 1), ad.diagonal(x), ad.repeat(x, 0, 3)),
                *(ad.stack(halves, 2, -1), ad.pad_value(x, 0, 1, 2, 5)),
                *(ad.pad_with(x, 1, 7, 4, mode) for mode in range(3)),
            )

        def theirs(x):
            return (
                *(x[:, ::-1], x[:, 2::-2], jnp.roll(x, 7, 1)),
                *(jnp.tril(x, -1), jnp.triu(x, 1), jnp.diagonal(x), jnp.repeat(x, 3, 0)),
                *(jnp.stack(jnp.split(x, 2), -1), jnp.pad(x, ((1, 2), (0, 0)), constant_values=5)),
                *(jnp.pad(x, ((0, 0), (7, 4)), mode) for mode in ("edge", "reflect", "wrap")),
            )

        for x in (normal(4, 3), normal(0, 3), integers(9, 4, 3)):
            self.same(ours, theirs, x)


class LinearAlgebra(Comparison):
    def test_einsum(self):
        for formula, *shapes in (
            ("ij,jk", (2, 3), (3, 4)),
            ("ji", (2, 3)),
            ("bhqd,bhkd->bhqk", (2, 3, 4, 5), (2, 1, 3, 5)),
            ("iij,jii->j", (3, 3, 2), (2, 3, 3)),
            ("iji,kk", (2, 3, 2), (4, 4)),
            ("...a,a...b->b...", (2, 1, 3), (3, 4, 5)),
            ("i,j,k,ik->j", (2,), (3,), (4,), (2, 4)),
            ("ab,bc->", (2, 0), (0, 3)),
            (",i", (), (3,)),
        ):
            with self.subTest(formula):
                self.same(
                    lambda *x, f=formula: ad.einsum(f, x, len(x)),
                    lambda *x, f=formula: jnp.einsum(f, *x),
                    *(normal(*shape) for shape in shapes),
                )

    def test_systems(self):
        a, b = normal(2, 1, 5, 5) + 4 * np.eye(5), normal(3, 5, 2)
        self.same(ad.solve, jnp.linalg.solve, a, b)
        self.same(ad.solve, jnp.linalg.solve, normal(0, 0), normal(0, 2))
        self.same(ad.inverse, jnp.linalg.inv, a)
        self.same(lambda a, b: ad.solve_triangular(a, b, 1), linalg.solve_triangular, a[0, 0], b[0])
        self.same(
            lambda a: with_outputs(ad.slogdet, a),
            lambda a: jnp.linalg.slogdet(a)[::-1],
            a[..., ::-1, :][:, :, [0, 2, 1, 3, 4]],
        )
        self.same(ad.cholesky, jnp.linalg.cholesky, a + np.eye(5))

    def test_factors(self):
        """The signs of eigenvectors and singular vectors are arbitrary, so those are squared."""

        def squared(values, *vectors):
            return values, *(v * v for v in vectors)

        def their_svd(a):
            u, s, vt = jnp.linalg.svd(a, full_matrices=False)
            return squared(s, u, vt)

        self.same(
            lambda a: squared(*with_outputs(ad.eigh, a)),
            lambda a: squared(*jnp.linalg.eigh(a)),
            normal(3, 5, 5),
        )
        for shape in ((2, 6, 3), (4, 4), (3, 5)):
            a = normal(*shape)
            self.same(lambda a: squared(*with_outputs(ad.svd, a, count=2)), their_svd, a)
            self.same(lambda a: with_outputs(ad.qr, a), jnp.linalg.qr, a)

    def test_repeated_values_and_singular_matrices(self):
        def total(values):
            return ad.sum_all(ad.exp(values))

        a = np.diag([2.0, 2, 0])
        self.same(
            lambda a: total(ad.eigh(a, None)), lambda a: jnp.exp(jnp.linalg.eigvalsh(a)).sum(), a
        )
        self.same(
            lambda a: total(ad.svd(a, None, None)),
            lambda a: jnp.exp(jnp.linalg.svdvals(a)).sum(),
            a + np.eye(3),
        )
        found = [x.numpy() for x in with_outputs(ad.slogdet, a)]
        np.testing.assert_array_equal(found, jnp.linalg.slogdet(a)[::-1])


class Layers(Comparison):
    def test_attention(self):
        def flat(x):
            return x.reshape(*x.shape[:2], -1)

        for queries, keys in ((5, 7), (140, 300)):
            q, k, v = normal(2, queries, 4, 3), normal(2, keys, 2, 3), normal(2, keys, 2, 3)
            mask = integers(3, 2, 1, queries, keys) > 0
            mask[0, :, 2] = mask[1] = False

            def theirs(q, k, v, mask=mask):
                scores = jnp.einsum("bqhd,bkhd->bhqk", q, jnp.repeat(k, 2, 2)) / np.sqrt(3)
                weights = jax.nn.softmax(scores, where=mask & np.tri(*mask.shape[2:], dtype=bool))
                return flat(jnp.einsum("bhqk,bkhd->bqhd", weights, jnp.repeat(v, 2, 2)))

            options = {"heads": 4, "key_heads": 2, "causal": True, "mask": mask}
            self.same(lambda *x, o=options: ad.attention_with(*map(flat, x), o), theirs, q, k, v)

    def test_rotary_positions(self):
        def theirs(x):
            pairs = x.reshape(2, 3, 2, 2, 4)
            angles = array(0, 5, 1e5)[:, None, None] * 100.0 ** (-np.arange(4) / 4)
            z = (pairs[..., 0, :] + 1j * pairs[..., 1, :]) * np.exp(1j * angles)
            return jnp.stack([z.real, z.imag], -2).reshape(x.shape)

        self.same(lambda x: ad.rotary(x, 2, [0, 5, 100000], 100), theirs, normal(2, 3, 16))

    def test_convolutions(self):
        def theirs(x, filters):
            layouts = ("NHWC", "HWIO", "NHWC")
            padding = ((1, 2), (3, 0))
            return lax.conv_general_dilated(x, filters, (2, 1), padding, None, (1, 2), layouts, 2)

        window = {"stride": (2, 1), "dilation": (1, 2), "padding": (1, 3), "extra": (1, -3)}
        x, filters = normal(2, 7, 6, 4), normal(3, 2, 2, 6)
        self.same(lambda x, f: ad.convolve_with(x, f, window, 2), theirs, x, filters)
        self.same(
            lambda y, f: ad.convolve_transposed(y, f, window | {"extra": (0, 3)}, 2),
            lambda y, f: jax.linear_transpose(lambda x: theirs(x, f), x)(y)[0],
            normal(2, 4, 7, 6),
            filters,
        )
        self.same(
            lambda x, f: ad.convolve(x, f, 2, 1),
            lambda x, f: lax.conv_general_dilated(
                x, f, (2,), ((1, 1),), dimension_numbers=("NWC", "WIO", "NWC")
            ),
            normal(2, 9, 3),
            normal(4, 3, 5),
        )

    def test_pooling_with_ties(self):
        x, window = integers(3, 2, 6, 5, 2) - 3.0, {"stride": (2, 1), "padding": (1, 1)}
        settings = ((1, 3, 2, 1), (1, 2, 1, 1), ((0, 0), (1, 1), (1, 1), (0, 0)))
        # At ties JAX's tangent follows another pixel than its gradient does.
        for images, but_part in ((x, 1), (normal(*x.shape), None)):
            self.same(
                lambda x: ad.max_pool(x, (3, 2), window),
                lambda x: lax.reduce_window(x, -inf, lax.max, *settings),
                images,
                but_part=but_part,
            )
        self.same(
            lambda x: ad.average_pool(x, (3, 2), window),
            lambda x: lax.reduce_window(x, 0.0, lax.add, *settings) / 6,
            x,
        )

    def test_resizing(self):
        for how, method, smooth in (
            (0, "nearest", False),
            (1, "linear", False),
            (3, "linear", True),
        ):
            for size in ((11, 3), (2, 19)):
                self.same(
                    lambda x, size=size, how=how: ad.resize(x, *size, how),
                    lambda x, s=size, m=method, a=smooth: jax.image.resize(x, (2, *s, 3), m, a),
                    normal(2, 7, 8, 3),
                )

    def test_cross_entropy(self):
        logits, labels = normal(4, 3, 5) * 9, integers(4, 4, 3)
        logits[..., 4] = -inf

        def theirs(x):
            return -jnp.take_along_axis(jax.nn.log_softmax(x), labels[..., None], -1)[..., 0]

        self.same(lambda x: ad.cross_entropy(x, labels), theirs, logits)
        self.same(lambda x: ad.cross_entropy(x, ad.one_hot(labels, 5, x.dtype)), theirs, logits)
        self.same(
            ad.binary_cross_entropy,
            lambda x, p: jnp.logaddexp(0, x) - p * x,
            array(-200, 0, 3, 200),
            array(1, 0.5, 0, 0.25),
        )


class Draws(unittest.TestCase):
    def test_gamma_draws_are_quantiles_with_the_implicit_gradient(self):
        def draw(alpha):
            alpha = ad.variable(np.full(500, alpha))
            z = ad.gamma(ad.seed(1), alpha)
            return z.numpy(), ad.grad(ad.sum_all(z), alpha, OFF_TAPE).numpy()

        chances = -np.expm1(-draw(1.0)[0])
        for alpha in (0.02, 0.3, 0.99, 2.5, 30.0, 900.0):
            z, slope = draw(alpha)
            np.testing.assert_allclose(special.gammainc(alpha, z), chances, 1e-8)
            np.testing.assert_allclose(
                slope, lax.random_gamma_grad(np.full_like(z, alpha), z), 1e-6
            )
