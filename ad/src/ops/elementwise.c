/* Element-wise ops. Each is a formula from formulas.h and one rule, which multiplies d by the slope
 * and so serves both modes. */
#include "shape.h"
#include "tape.h"

#include <math.h>

typedef struct {
    ad_op op;
    ad_formula formula;
} formula_op;

typedef struct {
    double p, q;
} constants;

static bool broadcast_shapes(ad_call *call)
{
    for (int i = 1; i < call->count; i++)
        if (!ad_shape_join(&call->result.shape, &call->operand[i]->shape))
            return ad_reject(call, "the shapes do not broadcast");
    return true;
}

static void evaluate_formula(const ad_call *call)
{
    const constants *given = call->attributes;
    ad_map_task task = {.formula = ((const formula_op *)call->op)->formula,
                        .p = given ? given->p : 0,
                        .q = given ? given->q : 0,
                        .shape = call->result.shape,
                        .inputs = call->count,
                        .out = call->result.data};
    const int64_t count = ad_elements(&call->result.shape);
    for (int i = 0; i < call->count; i++) {
        task.in[i] = call->operand[i]->data;
        task.broadcasts |= ad_elements(&call->operand[i]->shape) != count;
    }
    for (int i = 0; task.broadcasts && i < call->count; i++)
        ad_strides(&call->operand[i]->shape, task.shape.rank, task.strides[i]);
    AD_RUN(call->tape, call->result.dtype, map, &task);
}

#define FORMULA_OP(id, FORMULA, rule)                                             \
    static const formula_op id##_op = {                                           \
        {#id, broadcast_shapes, evaluate_formula, rule, rule, .on_device = true}, \
        AD_FORMULA_##FORMULA}

/* `share` is the derivative along d, in terms of: the first inputs a and b; the result y; the
 * constants p and q; and i, the input that d belongs to. */
#define DIFFERENTIABLE(id, FORMULA, share)                                             \
    static ad_tensor id##_rule(const ad_call *call, int i, ad_tensor d)                \
    {                                                                                  \
        const ad_tensor a = call->in[0], b = call->in[call->count > 1], y = call->out; \
        const constants *given = call->attributes;                                     \
        const double p = given ? given->p : 0, q = given ? given->q : 0;               \
        (void)a, (void)b, (void)y, (void)p, (void)q, (void)i;                          \
        return (share);                                                                \
    }                                                                                  \
    FORMULA_OP(id, FORMULA, id##_rule)

#define CONSTANT(id, FORMULA) FORMULA_OP(id, FORMULA, NULL)

#define APPLY(id, ...)                                \
    ad_apply(&id##_op.op, (ad_tensor[]){__VA_ARGS__}, \
             sizeof((ad_tensor[]){__VA_ARGS__}) / sizeof(ad_tensor), NULL, 0)
#define APPLY_WITH(id, x, p, q) \
    ad_apply(&id##_op.op, &(x), 1, &(constants){p, q}, sizeof(constants))

static ad_tensor bell(ad_tensor x);
static ad_tensor silu_curve(ad_tensor x);
static ad_tensor atan2_slope(ad_tensor y, ad_tensor x);
static ad_tensor bessel_slope(ad_tensor s, ad_tensor value, ad_tensor below, double n,
                              double first);

static ad_tensor only_where(ad_tensor condition, bool wanted, ad_tensor d)
{
    ad_tensor zero = ad_scalar_like(d, 0);
    return wanted ? ad_where(condition, d, zero) : ad_where(condition, zero, d);
}

/* The slope of erf, times `sign`. */
static ad_tensor gaussian(ad_tensor x, double sign)
{
    return ad_scale(ad_exp(ad_neg(ad_square(x))), sign * M_2_SQRTPI);
}

static ad_tensor cut_to_gate_limit(ad_tensor x)
{
    return ad_clamp(x, -AD_GATE_LIMIT, AD_GATE_LIMIT);
}

/* The third derivative of SiLU, with s = sigmoid(x): s' (3 (1 - 2 s) + x (1 - 6 s')). */
static ad_tensor silu_third(ad_tensor x)
{
    ad_tensor slope = bell(x);
    return ad_mul(slope, ad_mul_add(cut_to_gate_limit(x), ad_affine(slope, -6, 1),
                                    ad_affine(ad_sigmoid(x), -6, 3)));
}

static ad_tensor gelu_slope(ad_tensor x)
{
    x = cut_to_gate_limit(x);
    ad_tensor square = ad_square(x);
    ad_tensor inner = ad_mul(x, ad_affine(square, AD_GELU_CUBIC, AD_GELU_LINEAR));
    ad_tensor inner_slope = ad_affine(square, 3 * AD_GELU_CUBIC, AD_GELU_LINEAR);
    return ad_mul_add(ad_mul(x, inner_slope), bell(inner), ad_sigmoid(inner));
}

/* The derivatives of g = b / (a^2 + b^2), with h = a / (a^2 + b^2): -2 g h by a, h^2 - g^2 by b. */
static ad_tensor atan2_curve(ad_tensor g, ad_tensor h, int input)
{
    return input == 0 ? ad_scale(ad_mul(g, h), -2) : ad_sub(ad_square(h), ad_square(g));
}

/* Slopes are written so that they do not cancel in their tails, as 1 - tanh^2 would. */
// clang-format off
CONSTANT(less,    LESS);
CONSTANT(equal,   EQUAL);
CONSTANT(below,   BELOW);
CONSTANT(between, BETWEEN);
CONSTANT(floor,   FLOOR);
CONSTANT(sign,    SIGN);

DIFFERENTIABLE(add,        ADD,        d);
DIFFERENTIABLE(sub,        SUB,        i == 0 ? d : ad_neg(d));
DIFFERENTIABLE(mul,        MUL,        ad_mul(d, i == 0 ? b : a));
DIFFERENTIABLE(div,        DIV,        ad_div(i == 0 ? d : ad_neg(ad_mul(d, y)), b));
DIFFERENTIABLE(mul_add,    MUL_ADD,    i == 2 ? d : ad_mul(d, i == 0 ? b : a));
DIFFERENTIABLE(affine,     AFFINE,     ad_scale(d, p));
DIFFERENTIABLE(square,     SQUARE,     ad_mul(d, ad_scale(a, 2)));
DIFFERENTIABLE(sqrt,       SQRT,       ad_div(d, ad_scale(y, 2)));
DIFFERENTIABLE(pow,        POW,        p == 0 ? AD_NONE : ad_mul(d, ad_scale(ad_pow(a, p - 1), p)));
DIFFERENTIABLE(exp,        EXP,        ad_mul(d, y));
DIFFERENTIABLE(log,        LOG,        ad_div(d, a));
DIFFERENTIABLE(log1p,      LOG1P,      ad_div(d, ad_shift(a, 1)));
DIFFERENTIABLE(sin,        SIN,        ad_mul(d, ad_cos(a)));
DIFFERENTIABLE(cos,        COS,        ad_neg(ad_mul(d, ad_sin(a))));
DIFFERENTIABLE(cos_sqrt,   COS_SQRT,   ad_mul(d, ad_scale(ad_sinc_sqrt(a), -0.5)));
DIFFERENTIABLE(sinc_sqrt,  SINC_SQRT,  ad_mul(d, bessel_slope(a, y, ad_cos_sqrt(a), 0, 1)));
DIFFERENTIABLE(bessel,     BESSEL,     i > 0 ? AD_NONE : ad_mul(d, bessel_slope(a, y, b, p, q)));
DIFFERENTIABLE(asin,       ASIN,       ad_div(d, ad_sqrt(ad_mul(ad_affine(a, -1, 1), ad_shift(a, 1)))));
DIFFERENTIABLE(atan2,      ATAN2,      ad_mul(d, i == 0 ? atan2_slope(a, b) : ad_neg(atan2_slope(b, a))));
DIFFERENTIABLE(atan2_slope, ATAN2_SLOPE, ad_mul(d, atan2_curve(y, atan2_slope(b, a), i)));
DIFFERENTIABLE(tanh,       TANH,       ad_mul(d, ad_scale(bell(ad_scale(a, 2)), 4)));
DIFFERENTIABLE(erf,        ERF,        ad_mul(d, gaussian(a, 1)));
DIFFERENTIABLE(erfc,       ERFC,       ad_mul(d, gaussian(a, -1)));
DIFFERENTIABLE(sigmoid,    SIGMOID,    ad_mul(d, bell(a)));
DIFFERENTIABLE(bell,       BELL,       ad_mul(d, ad_mul(y, ad_tanh(ad_scale(a, -0.5)))));
DIFFERENTIABLE(abs,        ABS,        ad_mul(d, APPLY(sign, a)));
DIFFERENTIABLE(wrap,       WRAP,       d);
DIFFERENTIABLE(clamp,      CLAMP,      only_where(APPLY_WITH(between, a, p, q), true, d));
DIFFERENTIABLE(maximum,    MAXIMUM,    only_where(ad_less(a, b), i == 1, d));
DIFFERENTIABLE(where,      WHERE,      i == 0 ? AD_NONE : only_where(a, i == 1, d));
DIFFERENTIABLE(gelu,       GELU,       ad_mul(d, gelu_slope(a)));
/* Reverse over forward differentiates the slope at every layer, so it has kernels too. */
DIFFERENTIABLE(silu_slope, SILU_SLOPE, ad_mul(d, silu_curve(a)));
DIFFERENTIABLE(silu_curve, SILU_CURVE, ad_mul(d, silu_third(a)));
DIFFERENTIABLE(silu,       SILU,       ad_mul(d, APPLY(silu_slope, a)));

ad_tensor ad_add(ad_tensor a, ad_tensor b)                   { return APPLY(add, a, b); }
ad_tensor ad_sub(ad_tensor a, ad_tensor b)                   { return APPLY(sub, a, b); }
ad_tensor ad_mul(ad_tensor a, ad_tensor b)                   { return APPLY(mul, a, b); }
ad_tensor ad_div(ad_tensor a, ad_tensor b)                   { return APPLY(div, a, b); }
ad_tensor ad_mul_add(ad_tensor a, ad_tensor b, ad_tensor c)  { return APPLY(mul_add, a, b, c); }
ad_tensor ad_square(ad_tensor x)                             { return APPLY(square, x); }
ad_tensor ad_sqrt(ad_tensor x)                               { return APPLY(sqrt, x); }
ad_tensor ad_pow(ad_tensor x, double exponent)               { return APPLY_WITH(pow, x, exponent, 0); }
ad_tensor ad_exp(ad_tensor x)                                { return APPLY(exp, x); }
ad_tensor ad_log(ad_tensor x)                                { return APPLY(log, x); }
ad_tensor ad_log1p(ad_tensor x)                              { return APPLY(log1p, x); }
ad_tensor ad_sin(ad_tensor x)                                { return APPLY(sin, x); }
ad_tensor ad_cos(ad_tensor x)                                { return APPLY(cos, x); }
ad_tensor ad_cos_sqrt(ad_tensor x)                           { return APPLY(cos_sqrt, x); }
ad_tensor ad_sinc_sqrt(ad_tensor x)                          { return APPLY(sinc_sqrt, x); }
ad_tensor ad_asin(ad_tensor x)                               { return APPLY(asin, x); }
ad_tensor ad_atan2(ad_tensor y, ad_tensor x)                 { return APPLY(atan2, y, x); }
ad_tensor ad_tanh(ad_tensor x)                               { return APPLY(tanh, x); }
ad_tensor ad_erf(ad_tensor x)                                { return APPLY(erf, x); }
ad_tensor ad_erfc(ad_tensor x)                               { return APPLY(erfc, x); }
ad_tensor ad_sigmoid(ad_tensor x)                            { return APPLY(sigmoid, x); }
ad_tensor ad_abs(ad_tensor x)                                { return APPLY(abs, x); }
ad_tensor ad_wrap(ad_tensor x, double period)                { return APPLY_WITH(wrap, x, period, 1 / period); }
ad_tensor ad_less(ad_tensor a, ad_tensor b)                  { return APPLY(less, a, b); }
ad_tensor ad_equal(ad_tensor a, ad_tensor b)                 { return APPLY(equal, a, b); }
ad_tensor ad_below(ad_tensor x, double limit)                { return APPLY_WITH(below, x, limit, 0); }
ad_tensor ad_floor(ad_tensor x)                              { return APPLY(floor, x); }
ad_tensor ad_clamp(ad_tensor x, double low, double high)     { return APPLY_WITH(clamp, x, low, high); }
ad_tensor ad_maximum(ad_tensor a, ad_tensor b)               { return APPLY(maximum, a, b); }
ad_tensor ad_minimum(ad_tensor a, ad_tensor b)               { return ad_neg(ad_maximum(ad_neg(a), ad_neg(b))); }
ad_tensor ad_shift(ad_tensor x, double shift)                { return ad_affine(x, 1, shift); }
ad_tensor ad_neg(ad_tensor x)                                { return ad_scale(x, -1); }
static ad_tensor bell(ad_tensor x)                           { return APPLY(bell, x); }
static ad_tensor atan2_slope(ad_tensor y, ad_tensor x)       { return APPLY(atan2_slope, y, x); }
static ad_tensor silu_curve(ad_tensor x)                     { return APPLY(silu_curve, x); }
// clang-format on

/* cos_sqrt and sinc_sqrt are B(-1) and B(0) of real_bessel, and the slope of B(n) is -B(n + 1) / 2.
 * `value` is B(n), which is `first` at 0, and `below` is B(n - 1). They only spare work: the whole
 * derivative passes through s. */
static ad_tensor bessel_slope(ad_tensor s, ad_tensor value, ad_tensor below, double n, double first)
{
    const constants next = {n + 1, first / (2 * n + 3)};
    return ad_scale(ad_apply(&bessel_op.op, (ad_tensor[]){s, value, below}, 3, &next, sizeof next),
                    -0.5);
}

ad_tensor ad_where(ad_tensor condition, ad_tensor a, ad_tensor b)
{
    return APPLY(where, condition, a, b);
}

ad_tensor ad_affine(ad_tensor x, double scale, double shift)
{
    return scale == 1 && shift == 0 ? x : APPLY_WITH(affine, x, scale, shift);
}

/* Adding -0 changes nothing, where adding 0 would turn -0 into 0. */
ad_tensor ad_scale(ad_tensor x, double scale)
{
    return ad_affine(x, scale, -0.0);
}

ad_tensor ad_activate(ad_tensor x, ad_activation activation)
{
    switch (activation) {
    case AD_IDENTITY:
        return x;
    case AD_RELU:
        return ad_clamp(x, 0, __builtin_inf());
    case AD_SILU:
        return APPLY(silu, x);
    case AD_GELU:
        return APPLY(gelu, x);
    }
    return ad_fail(x.tape, "there is no activation %d", (int)activation);
}

ad_tensor ad_gelu_erf(ad_tensor x)
{
    return ad_mul(x, ad_scale(ad_erfc(ad_scale(x, -M_SQRT1_2)), 0.5));
}
