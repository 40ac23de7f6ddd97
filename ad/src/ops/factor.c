/* Factorisations. LAPACK gives the factors as constants, and each then gets a rule for its tangent,
 * whose transpose is its gradient. The rules are those of Giles, "An extended collection of matrix
 * derivative results" (2008), and of Seeger et al., "Auto-differentiating linear algebra" (2017).
 */
#include "lapack.h"

#include <float.h>

/* The inputs of every rule here: the matrix, the result as a constant, and any other factors. */
enum { MATRIX, RESULT, OTHERS };

typedef ad_tensor (*tangent_rule)(const ad_tensor *in, ad_tensor result, const ad_tensor *tangents,
                                  const void *context);

static ad_tensor constant_factors(const char *name, ad_routine routine, ad_tensor a)
{
    static const ad_op op = {
        .name = "factorise", .shape = ad_lapack_shape, .value = ad_lapack_value};
    ad_label_begin(a.tape, name);
    ad_tensor factors = ad_apply(&op, &a, 1, &routine, sizeof routine);
    ad_label_end(a.tape);
    return factors;
}

static ad_tensor known_result(const ad_tensor *in, const void *context)
{
    (void)context;
    return in[RESULT];
}

static ad_tensor attach(const char *name, tangent_rule jvp, ad_tensor a, ad_tensor result,
                        ad_tensor others)
{
    const ad_custom_rule rule = {.name = name, .function = known_result, .jvp = jvp};
    return ad_with_rule(&rule, (ad_tensor[]){a, result, others}, ad_is_none(others) ? 2 : 3);
}

static ad_tensor rows(ad_tensor packed, int64_t first, int64_t count)
{
    return ad_slice(packed, -2, first, count);
}

static ad_tensor join_rows(ad_tensor above, ad_tensor below)
{
    return ad_concat((ad_tensor[]){above, below}, 2, -2);
}

static ad_tensor symmetric_part(ad_tensor a)
{
    ad_tensor half = ad_scale(a, 0.5);
    return ad_add(half, ad_transposed(half));
}

/* a' b */
static ad_tensor inner_products(ad_tensor a, ad_tensor b)
{
    return ad_transposed_product(a, true, b, false);
}

static double spacing_of(ad_tensor x)
{
    return ad_dtype_of(x) == AD_F64 ? DBL_EPSILON : FLT_EPSILON;
}

/* What LAPACK's rounding can leave of 0, in numbers as large as those along an axis of x. */
static ad_tensor noise_of(ad_tensor x, int axis)
{
    return ad_scale(ad_max(ad_abs(x), axis), 4 * DBL_EPSILON * (double)ad_dim(x, axis));
}

/* The same, with what rounding the input to its type can leave. */
static ad_tensor zero_of(ad_tensor x, int axis)
{
    return ad_add(noise_of(x, axis), ad_scale(ad_max(ad_abs(x), axis), 2 * spacing_of(x)));
}

/* For values [..., 1, n]: 1 / (value j - value i) at (i, j), and 0 on the diagonal. */
static ad_tensor inverse_gaps(ad_tensor values, const char *what)
{
    ad_tape *tape = values.tape;
    ad_tensor eye = ad_eye(tape, ad_dtype_of(values), ad_dim(values, -1));
    ad_tensor gaps = ad_sub(values, ad_transposed(values));
    ad_tensor size = ad_abs(ad_stop_gradient(values));
    ad_tensor least = ad_add(ad_scale(size, 2 * spacing_of(size)), noise_of(size, -1));
    if (ad_any(ad_masked_fill(ad_less_equal(ad_abs(gaps), least), eye, 0)))
        return ad_fail(tape, "a matrix has repeated %s, where its vectors have no derivative",
                       what);
    return ad_div(ad_not(eye), ad_add(gaps, eye));
}

/* ---- The determinant ---- */

static ad_tensor slogdet_jvp(const ad_tensor *in, ad_tensor result, const ad_tensor *d,
                             const void *context)
{
    (void)context;
    ad_tensor terms = ad_mul(ad_transposed(ad_inverse(in[MATRIX])), d[MATRIX]);
    return ad_reshape(ad_sum(terms, AD_AXES(-2, -1)), ad_shape_of(result));
}

ad_tensor ad_slogdet(ad_tensor a, ad_tensor *sign)
{
    ad_check_matrices(a, true, "slogdet");
    ad_tensor parts[2];
    ad_split(ad_squeeze(constant_factors("slogdet", AD_SLOGDET, a), -2), -1, 2, parts);
    if (sign)
        *sign = ad_squeeze(parts[1], -1);
    return attach("the derivative of slogdet", slogdet_jvp, a, ad_squeeze(parts[0], -1), AD_NONE);
}

/* ---- Cholesky ---- */

/* The lower triangle, with half of the diagonal. */
static ad_tensor phi(ad_tensor x)
{
    ad_tensor half = ad_full(x.tape, ad_dtype_of(x), AD_SHAPE(ad_dim(x, -1), ad_dim(x, -1)), 0.5);
    return ad_mul(x, ad_add(ad_tril(half, 0), ad_tril(half, -1)));
}

/* dl = l phi(l^-1 da l^-T) */
static ad_tensor cholesky_jvp(const ad_tensor *in, ad_tensor l, const ad_tensor *d,
                              const void *context)
{
    (void)in, (void)context;
    ad_tensor half = ad_solve_triangular(l, d[MATRIX], AD_LOWER);
    ad_tensor whitened = ad_solve_triangular(l, ad_transposed(half), AD_LOWER);
    return ad_matmul(l, phi(whitened));
}

/* That rule's transpose, which then need not run the rule first. */
static void cholesky_vjp(const ad_tensor *in, ad_tensor l, ad_tensor d, const void *context,
                         ad_tensor *gradients)
{
    (void)in, (void)context;
    ad_tensor upper = ad_transposed(l);
    ad_tensor half = ad_solve_triangular(upper, phi(inner_products(l, d)), AD_UPPER);
    gradients[MATRIX] = ad_solve_triangular(upper, ad_transposed(half), AD_UPPER);
}

ad_tensor ad_cholesky(ad_tensor a)
{
    ad_check_matrices(a, true, "cholesky");
    a = symmetric_part(a);
    const ad_custom_rule rule = {
        .name = "cholesky", .function = known_result, .jvp = cholesky_jvp, .vjp = cholesky_vjp};
    return ad_with_rule(&rule, (ad_tensor[]){a, constant_factors(rule.name, AD_CHOLESKY, a)}, 2);
}

/* ---- Eigenvalues. The values and the vectors have a rule each, so that the values' gradient holds
 * where the vectors have none. Each rule attaches the other's, for higher derivatives. ---- */

static ad_tensor eigenvectors_jvp(const ad_tensor *in, ad_tensor vectors, const ad_tensor *d,
                                  const void *context);

static ad_tensor eigenvalues_jvp(const ad_tensor *in, ad_tensor values, const ad_tensor *d,
                                 const void *context)
{
    (void)values, (void)context;
    ad_tensor vectors = attach("eigh", eigenvectors_jvp, in[MATRIX], in[OTHERS], in[RESULT]);
    return ad_sum(ad_mul(vectors, ad_matmul(d[MATRIX], vectors)), -2);
}

static ad_tensor eigenvectors_jvp(const ad_tensor *in, ad_tensor vectors, const ad_tensor *d,
                                  const void *context)
{
    (void)context;
    ad_tensor values = attach("eigh", eigenvalues_jvp, in[MATRIX], in[OTHERS], in[RESULT]);
    ad_tensor coupling = inner_products(vectors, ad_matmul(d[MATRIX], vectors));
    return ad_matmul(vectors, ad_mul(inverse_gaps(values, "eigenvalues"), coupling));
}

ad_tensor ad_eigh(ad_tensor a, ad_tensor *vectors)
{
    ad_check_matrices(a, true, "eigh");
    a = symmetric_part(a);
    ad_tensor factors = constant_factors("eigh", AD_EIGH, a);
    ad_tensor w = rows(factors, 0, 1), v = rows(factors, 1, ad_dim(a, -1));
    if (vectors)
        *vectors = attach("eigh", eigenvectors_jvp, a, v, w);
    return ad_squeeze(attach("eigh", eigenvalues_jvp, a, w, v), -2);
}

/* ---- QR ---- */

/* With c = da r^-1, the matrix q' c is the sum of a skew one, which turns q within its own span,
 * and of an upper triangular one, the *stretch*, which is dr r^-1. */
static ad_tensor qr_jvp(const ad_tensor *in, ad_tensor factors, const ad_tensor *d,
                        const void *context)
{
    (void)context;
    const int64_t m = ad_dim(in[MATRIX], -2), n = ad_dim(in[MATRIX], -1);
    ad_tensor q = rows(factors, 0, m), r = rows(factors, m, n);
    if (ad_any(ad_less_equal(ad_abs(ad_diagonal(r)), ad_squeeze(zero_of(r, -2), -2))))
        return ad_fail(r.tape,
                       "a matrix has dependent columns, where its factors have no derivative");
    ad_tensor c =
        ad_transposed(ad_solve_triangular(ad_transposed(r), ad_transposed(d[MATRIX]), AD_LOWER));
    ad_tensor b = inner_products(q, c), below = ad_tril(b, -1);
    ad_tensor stretch = ad_add(ad_triu(b, 0), ad_transposed(below));
    return join_rows(ad_sub(c, ad_matmul(q, stretch)), ad_matmul(stretch, r));
}

ad_tensor ad_qr(ad_tensor a, ad_tensor *r)
{
    ad_check_matrices(a, false, "qr");
    const int64_t m = ad_dim(a, -2), n = ad_dim(a, -1), k = m < n ? m : n;
    ad_tensor front = ad_slice(a, -1, 0, k);
    ad_tensor factors = attach("qr", qr_jvp, front, constant_factors("qr", AD_QR, front), AD_NONE);
    ad_tensor q = rows(factors, 0, m);
    if (r) {
        ad_tensor rest = n > k ? inner_products(q, ad_slice(a, -1, k, n - k)) : AD_NONE;
        *r = ad_concat((ad_tensor[]){rows(factors, m, k), rest}, 2, -1);
    }
    return q;
}

/* ---- Singular values, with two rules as for eigenvalues. The vectors are u above v. ---- */

static ad_tensor singular_vectors_jvp(const ad_tensor *in, ad_tensor vectors, const ad_tensor *d,
                                      const void *context);

static ad_tensor singular_values_jvp(const ad_tensor *in, ad_tensor s, const ad_tensor *d,
                                     const void *context)
{
    (void)s, (void)context;
    const int64_t m = ad_dim(in[MATRIX], -2), n = ad_dim(in[MATRIX], -1);
    ad_tensor vectors = attach("svd", singular_vectors_jvp, in[MATRIX], in[OTHERS], in[RESULT]);
    return ad_sum(ad_mul(rows(vectors, 0, m), ad_matmul(d[MATRIX], rows(vectors, m, n))), -2);
}

/* The tangent of u from moved = da v, or that of v from moved = da' u. */
static ad_tensor turn_of(ad_tensor u, ad_tensor moved, ad_tensor s, ad_tensor weights)
{
    ad_tensor coupling = inner_products(u, moved), scaled = ad_mul(coupling, s);
    ad_tensor within = ad_matmul(u, ad_mul(weights, ad_add(scaled, ad_transposed(scaled))));
    if (ad_dim(u, -2) == ad_dim(u, -1))
        return within;
    if (ad_any(ad_less_equal(s, zero_of(s, -1))))
        return ad_fail(u.tape, "a matrix that is not square has a singular value of 0, where its "
                               "vectors have no derivative");
    return ad_add(within, ad_div(ad_sub(moved, ad_matmul(u, coupling)), s));
}

static ad_tensor singular_vectors_jvp(const ad_tensor *in, ad_tensor vectors, const ad_tensor *d,
                                      const void *context)
{
    (void)context;
    const int64_t m = ad_dim(in[MATRIX], -2), n = ad_dim(in[MATRIX], -1);
    ad_tensor s = attach("svd", singular_values_jvp, in[MATRIX], in[OTHERS], in[RESULT]);
    ad_tensor u = rows(vectors, 0, m), v = rows(vectors, m, n);
    ad_tensor eye = ad_eye(s.tape, ad_dtype_of(s), ad_dim(s, -1));
    /* 1 / (s_j^2 - s_i^2) */
    ad_tensor weights =
        ad_div(inverse_gaps(s, "singular values"), ad_add(ad_add(s, ad_transposed(s)), eye));
    return join_rows(turn_of(u, ad_matmul(d[MATRIX], v), s, weights),
                     turn_of(v, inner_products(d[MATRIX], u), s, weights));
}

ad_tensor ad_svd(ad_tensor a, ad_tensor *u, ad_tensor *vt)
{
    ad_check_matrices(a, false, "svd");
    const int64_t m = ad_dim(a, -2), n = ad_dim(a, -1);
    ad_tensor factors = constant_factors("svd", AD_SVD, a);
    ad_tensor s = rows(factors, 0, 1), uv = rows(factors, 1, m + n);
    ad_tensor vectors = u || vt ? attach("svd", singular_vectors_jvp, a, uv, s) : AD_NONE;
    if (u)
        *u = rows(vectors, 0, m);
    if (vt)
        *vt = ad_transposed(rows(vectors, m, n));
    return ad_squeeze(attach("svd", singular_values_jvp, a, s, uv), -2);
}
