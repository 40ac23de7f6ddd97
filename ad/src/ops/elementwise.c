/* Element-wise ops. Each is a formula from formulas.h and one rule, which multiplies d by the slope
 * and so serves both modes. */
#include "ops.h"

#include <float.h>
#include <math.h>

typedef struct {
    ad_op op;
    ad_formula formula;
} formula_op;

typedef struct {
    double p, q;
} constants;

/* The formula for int32 inputs; 0 if there is none. */
static const ad_formula for_integers[AD_FORMULA_COUNT] = {
#define INTEGER_VERSION(name) [AD_FORMULA_##name] = AD_FORMULA_INT_##name
    INTEGER_VERSION(SQUARE),    INTEGER_VERSION(ABS),     INTEGER_VERSION(ADD),
    INTEGER_VERSION(SUB),       INTEGER_VERSION(MUL),     INTEGER_VERSION(QUOTIENT),
    INTEGER_VERSION(REMAINDER), INTEGER_VERSION(LESS),    INTEGER_VERSION(LESS_EQUAL),
    INTEGER_VERSION(EQUAL),     INTEGER_VERSION(MAXIMUM), INTEGER_VERSION(MINIMUM),
    INTEGER_VERSION(MUL_ADD),   INTEGER_VERSION(WHERE)};

static ad_formula formula_of(const ad_call *call)
{
    const ad_formula formula = ((const formula_op *)call->op)->formula;
    return call->result.dtype == AD_I32 ? for_integers[formula] : formula;
}

static bool broadcast_shapes(ad_call *call)
{
    for (int i = 1; i < call->count; i++) {
        if (call->operand[i]->dtype != call->result.dtype)
            return ad_reject(call, "the inputs must share one type; see ad_cast");
        if (!ad_shape_join(&call->result.shape, &call->operand[i]->shape))
            return ad_reject(call, "the shapes do not broadcast");
    }
    return formula_of(call) != 0 || ad_reject(call, "it needs a floating-point type; see ad_cast");
}

static void evaluate_formula(const ad_call *call)
{
    const constants *given = call->attributes;
    ad_map_task task = {.formula = formula_of(call),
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
    ad_map_or_defer(call, &task, true);
}

#define FORMULA_OP(id, FORMULA, rule)                                                          \
    static const formula_op id##_op = {{#id, broadcast_shapes, evaluate_formula, rule, rule,   \
                                        .any_types = true, .on_device = true, .defers = true}, \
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
static ad_tensor polygamma(ad_tensor x, double order);

static ad_tensor only_where(ad_tensor condition, bool wanted, ad_tensor d)
{
    ad_tensor zero = ad_scalar_like(d, 0);
    return wanted ? ad_where(condition, d, zero) : ad_where(condition, zero, d);
}

/* The slope of erf, times a factor. */
static ad_tensor gaussian(ad_tensor x, double factor)
{
    return ad_scale(ad_exp(ad_neg(ad_square(x))), factor * M_2_SQRTPI);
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

/* GELU is x sigmoid(u), so its second derivative is sigmoid'(u) (2 u' + x u'' - x u'^2 tanh(u /
 * 2)). */
static ad_tensor gelu_curve(ad_tensor x)
{
    x = cut_to_gate_limit(x);
    ad_tensor square = ad_square(x);
    ad_tensor u = ad_mul(x, ad_affine(square, AD_GELU_CUBIC, AD_GELU_LINEAR));
    ad_tensor slope = ad_affine(square, 3 * AD_GELU_CUBIC, AD_GELU_LINEAR);
    ad_tensor bend = ad_mul(ad_mul(x, ad_square(slope)), ad_tanh(ad_scale(u, -0.5)));
    return ad_mul(bell(u), ad_add(ad_affine(square, 12 * AD_GELU_CUBIC, 2 * AD_GELU_LINEAR), bend));
}

/* That of its exact form: the normal density times 2 - x^2. */
static ad_tensor gelu_erf_curve(ad_tensor x)
{
    x = cut_to_gate_limit(x);
    return ad_mul(gaussian(ad_scale(x, M_SQRT1_2), M_SQRT1_2 / 2), ad_affine(ad_square(x), -1, 2));
}

/* The derivatives of g = b / (a^2 + b^2), with h = a / (a^2 + b^2): -2 g h by a, h^2 - g^2 by b. */
static ad_tensor atan2_curve(ad_tensor g, ad_tensor h, int input)
{
    return input == 0 ? ad_scale(ad_mul(g, h), -2) : ad_sub(ad_square(h), ad_square(g));
}

/* sqrt(1 - x^2) */
static ad_tensor other_leg(ad_tensor x)
{
    return ad_sqrt(ad_mul(ad_affine(x, -1, 1), ad_shift(x, 1)));
}

/* sqrt(1 + x^2), without overflow. */
static ad_tensor hypotenuse(ad_tensor x)
{
    ad_tensor unit = ad_clamp(ad_abs(ad_stop_gradient(x)), 1, FLT_MAX);
    return ad_mul(unit, ad_sqrt(ad_add(ad_square(ad_div(x, unit)), ad_pow(unit, -2))));
}

/* The slope of y = a^b. The ones keep 0 from meeting infinity where a is 0. */
static ad_tensor power_slope(ad_tensor a, ad_tensor b, ad_tensor y, int input)
{
    if (input == 1)
        return ad_mul(y, ad_log(ad_masked_fill(a, ad_not(a), 1)));
    ad_tensor base = ad_masked_fill(a, ad_minimum(ad_not(a), ad_not(b)), 1);
    return ad_mul(b, ad_power(base, ad_shift(b, -1)));
}

/* Slopes are written so that they do not cancel in their tails, as 1 - tanh^2 would. */
// clang-format off
CONSTANT(less,    LESS);
CONSTANT(equal,   EQUAL);
CONSTANT(below,   BELOW);
CONSTANT(between, BETWEEN);
CONSTANT(floor,   FLOOR);
CONSTANT(sign,    SIGN);
CONSTANT(round,   ROUND);
CONSTANT(less_equal, LESS_EQUAL);
CONSTANT(floor_divide, QUOTIENT);

DIFFERENTIABLE(add,        ADD,        d);
DIFFERENTIABLE(sub,        SUB,        i == 0 ? d : ad_neg(d));
DIFFERENTIABLE(mul,        MUL,        ad_mul(d, i == 0 ? b : a));
DIFFERENTIABLE(div,        DIV,        ad_div(i == 0 ? d : ad_neg(ad_mul(d, y)), b));
DIFFERENTIABLE(mul_add,    MUL_ADD,    i == 2 ? d : ad_mul(d, i == 0 ? b : a));
DIFFERENTIABLE(affine,     AFFINE,     ad_scale(d, p));
DIFFERENTIABLE(square,     SQUARE,     ad_mul(d, ad_scale(a, 2)));
DIFFERENTIABLE(sqrt,       SQRT,       ad_div(d, ad_scale(y, 2)));
DIFFERENTIABLE(pow,        POW,        p == 0 ? AD_NONE : ad_mul(d, ad_scale(ad_pow(a, p - 1), p)));
DIFFERENTIABLE(power,      POWER,      ad_mul(d, power_slope(a, b, y, i)));
DIFFERENTIABLE(remainder,  REMAINDER,  i == 0 ? d : ad_neg(ad_mul(d, ad_floor_divide(a, b))));
DIFFERENTIABLE(expm1,      EXPM1,      ad_mul(d, ad_exp(a)));
DIFFERENTIABLE(exp,        EXP,        ad_mul(d, y));
DIFFERENTIABLE(log,        LOG,        ad_div(d, a));
DIFFERENTIABLE(log1p,      LOG1P,      ad_div(d, ad_shift(a, 1)));
DIFFERENTIABLE(sin,        SIN,        ad_mul(d, ad_cos(a)));
DIFFERENTIABLE(cos,        COS,        ad_neg(ad_mul(d, ad_sin(a))));
DIFFERENTIABLE(cos_sqrt,   COS_SQRT,   ad_mul(d, ad_scale(ad_sinc_sqrt(a), -0.5)));
DIFFERENTIABLE(sinc_sqrt,  SINC_SQRT,  ad_mul(d, bessel_slope(a, y, ad_cos_sqrt(a), 0, 1)));
DIFFERENTIABLE(bessel,     BESSEL,     i > 0 ? AD_NONE : ad_mul(d, bessel_slope(a, y, b, p, q)));
DIFFERENTIABLE(asin,       ASIN,       ad_div(d, other_leg(a)));
DIFFERENTIABLE(acos,       ACOS,       ad_neg(ad_div(d, other_leg(a))));
DIFFERENTIABLE(tan,        TAN,        ad_mul(d, ad_shift(ad_square(y), 1)));
DIFFERENTIABLE(sinh,       SINH,       ad_mul(d, ad_cosh(a)));
DIFFERENTIABLE(cosh,       COSH,       ad_mul(d, ad_sinh(a)));
DIFFERENTIABLE(asinh,      ASINH,      ad_div(d, hypotenuse(a)));
DIFFERENTIABLE(acosh,      ACOSH,      ad_div(d, ad_mul(ad_sqrt(ad_shift(a, -1)), ad_sqrt(ad_shift(a, 1)))));
DIFFERENTIABLE(atanh,      ATANH,      ad_div(d, ad_mul(ad_affine(a, -1, 1), ad_shift(a, 1))));
DIFFERENTIABLE(atan2,      ATAN2,      ad_mul(d, i == 0 ? atan2_slope(a, b) : ad_neg(atan2_slope(b, a))));
DIFFERENTIABLE(atan2_slope, ATAN2_SLOPE, ad_mul(d, atan2_curve(y, atan2_slope(b, a), i)));
DIFFERENTIABLE(tanh,       TANH,       ad_mul(d, ad_scale(bell(ad_scale(a, 2)), 4)));
DIFFERENTIABLE(erf,        ERF,        ad_mul(d, gaussian(a, 1)));
DIFFERENTIABLE(erfc,       ERFC,       ad_mul(d, gaussian(a, -1)));
DIFFERENTIABLE(sigmoid,    SIGMOID,    ad_mul(d, bell(a)));
DIFFERENTIABLE(softplus,   SOFTPLUS,   ad_mul(d, ad_sigmoid(a)));
DIFFERENTIABLE(lgamma,     LGAMMA,     ad_mul(d, ad_digamma(a)));
DIFFERENTIABLE(polygamma,  POLYGAMMA,  ad_mul(d, polygamma(a, p + 1)));
DIFFERENTIABLE(bell,       BELL,       ad_mul(d, ad_mul(y, ad_tanh(ad_scale(a, -0.5)))));
DIFFERENTIABLE(abs,        ABS,        ad_mul(d, APPLY(sign, a)));
DIFFERENTIABLE(wrap,       WRAP,       d);
DIFFERENTIABLE(clamp,      CLAMP,      only_where(APPLY_WITH(between, a, p, q), true, d));
DIFFERENTIABLE(maximum,    MAXIMUM,    only_where(ad_less(a, b), i == 1, d));
DIFFERENTIABLE(minimum,    MINIMUM,    only_where(ad_less(b, a), i == 1, d));
DIFFERENTIABLE(where,      WHERE,      i == 0 ? AD_NONE : only_where(a, i == 1, d));
DIFFERENTIABLE(gelu_slope, GELU_SLOPE, ad_mul(d, gelu_curve(a)));
DIFFERENTIABLE(gelu,       GELU,       ad_mul(d, APPLY(gelu_slope, a)));
DIFFERENTIABLE(gelu_erf_slope, GELU_ERF_SLOPE, ad_mul(d, gelu_erf_curve(a)));
DIFFERENTIABLE(gelu_erf,   GELU_ERF,   ad_mul(d, APPLY(gelu_erf_slope, a)));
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
ad_tensor ad_tan(ad_tensor x)                                { return APPLY(tan, x); }
ad_tensor ad_acos(ad_tensor x)                               { return APPLY(acos, x); }
ad_tensor ad_sinh(ad_tensor x)                               { return APPLY(sinh, x); }
ad_tensor ad_cosh(ad_tensor x)                               { return APPLY(cosh, x); }
ad_tensor ad_asinh(ad_tensor x)                              { return APPLY(asinh, x); }
ad_tensor ad_acosh(ad_tensor x)                              { return APPLY(acosh, x); }
ad_tensor ad_atanh(ad_tensor x)                              { return APPLY(atanh, x); }
ad_tensor ad_expm1(ad_tensor x)                              { return APPLY(expm1, x); }
ad_tensor ad_softplus(ad_tensor x)                           { return APPLY(softplus, x); }
ad_tensor ad_lgamma(ad_tensor x)                             { return APPLY(lgamma, x); }
ad_tensor ad_round(ad_tensor x)                              { return APPLY(round, x); }
ad_tensor ad_sign(ad_tensor x)                               { return APPLY(sign, x); }
ad_tensor ad_power(ad_tensor a, ad_tensor b)                 { return APPLY(power, a, b); }
ad_tensor ad_less_equal(ad_tensor a, ad_tensor b)            { return APPLY(less_equal, a, b); }
ad_tensor ad_erf(ad_tensor x)                                { return APPLY(erf, x); }
ad_tensor ad_erfc(ad_tensor x)                               { return APPLY(erfc, x); }
ad_tensor ad_sigmoid(ad_tensor x)                            { return APPLY(sigmoid, x); }
ad_tensor ad_abs(ad_tensor x)                                { return APPLY(abs, x); }
ad_tensor ad_wrap(ad_tensor x, double period)                { return APPLY_WITH(wrap, x, period, 1 / period); }
ad_tensor ad_less(ad_tensor a, ad_tensor b)                  { return APPLY(less, a, b); }
ad_tensor ad_equal(ad_tensor a, ad_tensor b)                 { return APPLY(equal, a, b); }
ad_tensor ad_floor(ad_tensor x)                              { return APPLY(floor, x); }
ad_tensor ad_maximum(ad_tensor a, ad_tensor b)               { return APPLY(maximum, a, b); }
ad_tensor ad_minimum(ad_tensor a, ad_tensor b)               { return APPLY(minimum, a, b); }
ad_tensor ad_shift(ad_tensor x, double shift)                { return ad_affine(x, 1, shift); }
ad_tensor ad_neg(ad_tensor x)                                { return ad_scale(x, -1); }
static ad_tensor bell(ad_tensor x)                           { return APPLY(bell, x); }
static ad_tensor atan2_slope(ad_tensor y, ad_tensor x)       { return APPLY(atan2_slope, y, x); }
static ad_tensor polygamma(ad_tensor x, double order)        { return APPLY_WITH(polygamma, x, order, 0); }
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

/* Below 0, by reflection: digamma(x) = digamma(1 - x) - pi / tan(pi x). */
ad_tensor ad_digamma(ad_tensor x)
{
    ad_tensor negative = ad_below(x, 0);
    ad_tensor fraction = ad_where(negative, ad_wrap(x, 1), ad_scalar_like(x, 0.5));
    ad_tensor angle = ad_scale(fraction, AD_PI);
    ad_tensor cotangent = ad_div(ad_cos(angle), ad_sin(angle));
    ad_tensor reflected =
        ad_masked_fill(ad_where(negative, ad_affine(x, -1, 1), x), ad_not(fraction), NAN);
    return ad_sub(polygamma(reflected, 0), only_where(negative, true, ad_scale(cotangent, AD_PI)));
}

/* ---- Ops that treat int32 in a way of their own ---- */

static ad_tensor checked_divisor(ad_tensor b, const char *user)
{
    if (ad_dtype_of(b) == AD_I32 && ad_any(ad_not(b)))
        return ad_fail(b.tape, "%s: an int32 divisor is 0", user);
    return b;
}

ad_tensor ad_floor_divide(ad_tensor a, ad_tensor b)
{
    return APPLY(floor_divide, a, checked_divisor(b, "floor_divide"));
}

ad_tensor ad_remainder(ad_tensor a, ad_tensor b)
{
    return APPLY(remainder, a, checked_divisor(b, "remainder"));
}

ad_tensor ad_below(ad_tensor x, double limit)
{
    if (ad_dtype_of(x) == AD_I32)
        return ad_cast(ad_below(ad_cast(x, AD_F64), limit), AD_I32);
    return APPLY_WITH(below, x, limit, 0);
}

ad_tensor ad_clamp(ad_tensor x, double low, double high)
{
    if (ad_dtype_of(x) == AD_I32)
        return ad_minimum(ad_maximum(x, ad_scalar_like(x, ceil(low))),
                          ad_scalar_like(x, floor(high)));
    return APPLY_WITH(clamp, x, low, high);
}

ad_tensor ad_where(ad_tensor condition, ad_tensor a, ad_tensor b)
{
    if (ad_dtype_of(condition) == ad_dtype_of(a))
        return APPLY(where, condition, a, b);
    return APPLY(where, ad_cast(ad_not(condition), ad_dtype_of(a)), b, a);
}

ad_tensor ad_affine(ad_tensor x, double scale, double shift)
{
    if (scale == 1 && shift == 0)
        return x;
    if (ad_dtype_of(x) != AD_I32)
        return APPLY_WITH(affine, x, scale, shift);
    if (!ad_is_int32(scale) || !ad_is_int32(shift))
        return ad_fail(x.tape, "affine: %g x + %g leaves int32; see ad_cast", scale, shift + 0.0);
    return ad_mul_add(x, ad_scalar_like(x, scale), ad_scalar_like(x, shift));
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
    case AD_GELU_ERF:
        return APPLY(gelu_erf, x);
    }
    return ad_fail(x.tape, "there is no activation %d", (int)activation);
}
