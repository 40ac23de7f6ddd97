/* Dormand and Prince's pair of orders 5 and 4, as in Hairer, Norsett and Wanner, "Solving ordinary
 * differential equations I", table 5.2 and section II.4. */
#include "small.h"

enum { STAGES = 7 };

/* The last stage is the slope at the step's end, which the next step begins with. */
static const double stage_times[STAGES] = {0, 1.0 / 5, 3.0 / 10, 4.0 / 5, 8.0 / 9, 1, 1};
static const double stage_weights[STAGES][STAGES - 1] = {
    {0},
    {1.0 / 5},
    {3.0 / 40, 9.0 / 40},
    {44.0 / 45, -56.0 / 15, 32.0 / 9},
    {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729},
    {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656},
    {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84}};
/* The fifth order's weights less the fourth's. */
static const double error_weights[STAGES] = {
    71.0 / 57600, 0, -71.0 / 16695, 71.0 / 1920, -17253.0 / 339200, 22.0 / 525, -1.0 / 40};

typedef struct {
    ad_tensor y, slope;
} state;

static ad_tensor slope_at(const nn_ode *ode, double t, ad_tensor y)
{
    ad_tape *tape = ad_tape_of(y);
    if (ad_tape_error(tape))
        return y;
    if (ode->calls)
        ++*ode->calls;
    ad_tensor slope = ode->field(t, y, ode->context);
    if (ad_tape_of(slope) != tape || !ad_shape_equal(ad_shape_of(slope), ad_shape_of(y)))
        return ad_fail(tape, "nn_solve_ode: the field returned %s for a y of %s",
                       ad_describe(ad_dtype_of(slope), ad_shape_of(slope)).text,
                       ad_describe(ad_dtype_of(y), ad_shape_of(y)).text);
    return slope;
}

static ad_tensor weighted_sum(const ad_tensor *slopes, const double *weights, int count,
                              double step)
{
    ad_tensor sum = ad_scale(slopes[0], step * weights[0]);
    for (int i = 1; i < count; i++)
        if (weights[i] != 0)
            sum = ad_mul_add(slopes[i], ad_scalar_like(sum, step * weights[i]), sum);
    return sum;
}

/* Returns the state after the step, and sets its largest error as a share of what is allowed. */
static state try_step(const nn_ode *ode, state now, double t, double step, double *excess)
{
    ad_tensor slopes[STAGES] = {now.slope}, y = now.y;
    for (int i = 1; i < STAGES; i++) {
        y = ad_add(now.y, weighted_sum(slopes, stage_weights[i], i, step));
        slopes[i] = slope_at(ode, t + stage_times[i] * step, y);
    }
    const state next = {y, slopes[STAGES - 1]};

    const ad_mark mark = ad_tape_mark(ad_tape_of(y));
    for (int i = 0; i < STAGES; i++)
        slopes[i] = ad_stop_gradient(slopes[i]);
    ad_tensor size = ad_maximum(ad_abs(ad_stop_gradient(now.y)), ad_abs(ad_stop_gradient(y)));
    ad_tensor allowed = ad_affine(size, ode->relative_tolerance, ode->absolute_tolerance);
    ad_tensor errors = ad_div(ad_abs(weighted_sum(slopes, error_weights, STAGES, step)), allowed);
    errors = ad_add(errors, ad_scale(size, 0)); /* NaN if y is not finite */
    *excess = ad_item(ad_clamp(ad_max(errors, AD_ALL_AXES), 0, INFINITY));
    ad_tape_release(mark, NULL, 0);
    return next;
}

/* About how fast nearby solutions part from this one, or close in on it. */
static double rate_of_parting(const nn_ode *ode, state now, double t)
{
    ad_tape *tape = ad_tape_of(now.y);
    const ad_mark mark = ad_tape_mark(tape);
    ad_tensor y = ad_stop_gradient(now.y);
    ad_tensor noise = ad_normal(tape, ad_seed(0), ad_dtype_of(y), ad_shape_of(y));
    ad_tensor nudge = ad_mul(noise, ad_affine(ad_abs(y), 1e-3, 1e-3));
    ad_tensor change = ad_stop_gradient(ad_sub(slope_at(ode, t, ad_add(y, nudge)), now.slope));
    const double rate =
        ad_item(ad_norm(change, AD_ALL_AXES)) / ad_item(ad_norm(nudge, AD_ALL_AXES));
    ad_tape_release(mark, NULL, 0);
    return rate;
}

static nn_ode with_defaults(nn_ode ode, double span)
{
    ode.absolute_tolerance = ode.absolute_tolerance != 0 ? ode.absolute_tolerance : 1e-6;
    ode.relative_tolerance = ode.relative_tolerance != 0 ? ode.relative_tolerance : 1e-5;
    ode.largest_step = ode.largest_step != 0 ? ode.largest_step : span / 8;
    ode.most_steps = ode.most_steps != 0 ? ode.most_steps : 10000;
    return ode;
}

ad_tensor nn_solve_ode(const nn_ode *problem, ad_tensor y, double from, double to)
{
    ad_tape *tape = ad_tape_of(y);
    if (!tape || from == to)
        return y;
    const nn_ode ode = with_defaults(*problem, fabs(to - from));
    if (!ode.field || !isfinite(to - from) ||
        !(ode.absolute_tolerance > 0 && ode.relative_tolerance > 0 && ode.largest_step > 0))
        return ad_fail(tape,
                       "nn_solve_ode: it needs a field, finite times, and no negative setting");
    const ad_mark start = ad_tape_mark(tape);
    state now = {y, slope_at(&ode, from, y)};
    double t = from, length = ode.largest_step / 4;
    for (int64_t tries = 0; t != to && !ad_tape_error(tape); tries++) {
        const double end = length >= fabs(to - t) ? to : t + copysign(length, to - from);
        if (tries == ode.most_steps)
            return ad_fail(tape,
                           "nn_solve_ode: %lld steps reached only t = %g; the problem may be "
                           "stiff, or the tolerance too tight",
                           (long long)tries, t);
        if (end != to && length < 1e-14 * fmax(fabs(t), fabs(to - from)))
            return ad_fail(tape,
                           "nn_solve_ode: no step from t = %g is short enough; the solution or the "
                           "field is not finite there",
                           t);
        const ad_mark mark = ad_tape_mark(tape);
        double excess = NAN;
        const state next = try_step(&ode, now, t, end - t, &excess);
        /* fmax passes over a NaN, which so shortens the step. */
        length =
            fmin(fabs(end - t) * fmin(fmax(0.9 * pow(excess, -0.2), 0.2), 5), ode.largest_step);
        /* At an equilibrium any step suits the values, but a long one would ruin their derivatives.
         */
        const double rate = excess < 1e-6 ? rate_of_parting(&ode, now, t) : 0;
        const bool is_too_long = rate * fabs(end - t) > 1;
        length = fmin(length, 0.5 / rate);
        if (!(excess <= 1) || is_too_long) {
            ad_tape_release(mark, NULL, 0);
            continue;
        }
        t = end;
        ad_tensor kept[] = {next.y, next.slope};
        if (!ad_is_differentiable(next.y) && !ad_is_differentiable(next.slope))
            ad_tape_release(start, kept, 2);
        now = (state){kept[0], kept[1]};
    }
    return now.y;
}
