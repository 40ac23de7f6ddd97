/* Our side of op_cases.py, written as a user would. The inputs are A, B, C and so on. */
#ifndef BENCH_OP_CASES_H
#define BENCH_OP_CASES_H

#include <dualtape/ad.h>
#include <math.h>

#define A in[0]
#define B in[1]
#define C in[2]

static ad_tensor places(ad_tensor x, int64_t count)
{
    return ad_cast(ad_scale(ad_shift(x, 1), 0.499 * (double)count), AD_I32);
}

static ad_tensor regular(ad_tensor a)
{
    const double size = (double)ad_dim(a, -1);
    ad_tensor diagonal = ad_arange(ad_tape_of(a), ad_dtype_of(a), 2, 2 + size, 1);
    return ad_add(ad_scale(a, 0.5 / sqrt(size)), ad_diagonal_matrix(diagonal));
}

static ad_tensor distances(ad_tensor x, ad_tensor y)
{
    ad_tensor squares = ad_sum(ad_square(ad_sub(ad_unsqueeze(x, 1), y)), -1);
    return ad_sqrt(ad_shift(ad_squeeze(squares, -1), 1e-6));
}

static ad_tensor attention(ad_tensor q, ad_tensor k, ad_tensor v)
{
    return ad_attention_with(q, k, v, (ad_attention_options){.heads = 4, .causal = true});
}

static ad_tensor mlp(const ad_tensor *x, const void *weights)
{
    const ad_tensor *w = weights;
    ad_tensor hidden = ad_linear(ad_linear(*x, w[0], AD_NONE, AD_SILU), w[1], AD_NONE, AD_SILU);
    return ad_matmul(hidden, w[2]);
}

static ad_tensor transformer(const ad_tensor *in)
{
    ad_tensor qkv[3];
    ad_split(ad_scale(ad_matmul(ad_layer_norm(A, AD_NONE, AD_NONE, 1e-5), B), 0.1), -1, 3, qkv);
    ad_tensor x = ad_add(A, ad_matmul(attention(qkv[0], qkv[1], qkv[2]), C));
    ad_tensor hidden = ad_linear(ad_layer_norm(x, AD_NONE, AD_NONE, 1e-5), in[3], AD_NONE, AD_GELU);
    return ad_add(x, ad_matmul(hidden, in[4]));
}

static ad_tensor spline(const ad_tensor *in)
{
    ad_tensor xs = ad_cumsum(ad_softmax(B), -1), ys = ad_cumsum(ad_softmax(C), -1);
    ad_tensor x = ad_affine(A, 0.4, 0.5);
    ad_tensor end = ad_clamp(ad_searchsorted(xs, x, AD_LEFT), 1, (double)ad_dim(xs, -1) - 1);
    ad_tensor bin = ad_shift(end, -1);
    ad_tensor x0 = ad_take_along(xs, bin, -1), y0 = ad_take_along(ys, bin, -1);
    ad_tensor rise = ad_mul(ad_sub(x, x0), ad_sub(ad_take_along(ys, end, -1), y0));
    return ad_add(y0, ad_div(rise, ad_sub(ad_take_along(xs, end, -1), x0)));
}

#define PADDED ((ad_window){.padding = {1, 1}})

// clang-format off
#define CASES(X) \
    X(chain, ad_sub(ad_mul(ad_tanh(ad_add(ad_mul(A, B), C)), ad_sigmoid(A)), ad_mul(ad_scale(B, 0.5), B))) \
    X(gelu, ad_gelu_erf(ad_scale(A, 3))) \
    X(maths, ad_add(ad_mul(ad_softplus(A), ad_log1p(ad_square(B))), ad_sin(A))) \
    X(broadcast, ad_where(ad_less(A, B), ad_mul(A, C), ad_add(A, B))) \
    X(column_sums, ad_sum(ad_square(A), 0)) \
    X(variance, ad_variance(A, 0, 0)) \
    X(logsumexp, ad_logsumexp(A, -1)) \
    X(cumsum, ad_cumsum(A, -1)) \
    X(softmax, ad_softmax(A)) \
    X(cross_entropy, ad_cross_entropy(A, places(B, ad_dim(A, 1)))) \
    X(layer_norm, ad_layer_norm(A, B, C, 1e-5)) \
    X(group_norm, ad_group_norm(A, 4, 1e-5)) \
    X(transpose, ad_transpose(A, 0, 1)) \
    X(concat, ad_concat((ad_tensor[]){ad_slice(A, 1, 1, ad_dim(A, 1) - 1), B}, 2, -1)) \
    X(embedding, ad_gather(A, places(B, ad_dim(A, 0)))) \
    X(take_along, ad_take_along(A, places(B, ad_dim(A, 1)), -1)) \
    X(sort, ad_sort(A, -1, AD_ASCENDING)) \
    X(top_k, ad_top_k(A, 8, -1, NULL)) \
    X(normal, ad_mul(A, ad_normal(ad_tape_of(A), ad_seed(0), AD_F32, ad_shape_of(A)))) \
    X(matmul, ad_matmul(A, B)) \
    X(matmul_f64, ad_matmul(A, B)) \
    X(matrix_vector, ad_matmul(A, B)) \
    X(tiny_matmuls, ad_matmul(A, B)) \
    X(einsum, ad_einsum("bid,bjd->bij", in, 2)) \
    X(distances, distances(A, B)) \
    X(solve, ad_solve(regular(A), B)) \
    X(cholesky, ad_cholesky(regular(A))) \
    X(eigh, ad_eigh(regular(A), NULL)) \
    X(attention, attention(A, B, C)) \
    X(convolve, ad_convolve(A, B, 1, 1)) \
    X(depthwise, ad_convolve_with(A, B, PADDED, ad_dim(A, -1))) \
    X(transposed, ad_convolve_transposed(A, B, (ad_window){.stride = {2, 2}}, 1)) \
    X(upsample, ad_upsample(A, 2)) \
    X(resize, ad_resize(A, 2 * ad_dim(A, 1), 2 * ad_dim(A, 2), AD_BILINEAR)) \
    X(max_pool, ad_max_pool(A, AD_SHAPE(2, 2), (ad_window){0})) \
    X(mlp, mlp(&A, &B)) \
    X(transformer, transformer(in)) \
    X(spline, spline(in)) \
    X(laplacian, ad_laplacian(mlp, &B, A, 1, AD_ON_TAPE)) \
    X(drifting, ad_matmul(ad_softmax(ad_scale(distances(A, B), -4)), B))
// clang-format on

#endif
