/* The gradient checker. Second derivatives are first derivatives of derived functions. */
#include <dualtape/ad.h>

#include <math.h>
#include <string.h>

/* The modes are exact, so they agree far better with each other than with finite differences. */
static const double exact_tolerance = 1e-9;

typedef struct {
    const ad_check *check;
    ad_function function;
    const void *context;
    const char *name;
    bool is_off_tape; /* it is itself a derivative that reverse mode cannot pass */
    ad_error *error;
} subject;

static bool is_in(unsigned subset, int input)
{
    return subset >> input & 1;
}

static unsigned float_inputs(const ad_check *check)
{
    unsigned subset = 0;
    for (int i = 0; i < check->count; i++)
        subset |= (unsigned)(ad_dtype_of(check->inputs[i]) == AD_F64) << i;
    return subset;
}

static ad_tensor direction(ad_tensor like, int seed)
{
    return ad_normal(ad_tape_of(like), ad_seed((uint64_t)seed), AD_F64, ad_shape_of(like));
}

static ad_tensor shifted_value(const subject *s, unsigned subset, double step)
{
    ad_tensor x[AD_CHECK_MAX_INPUTS];
    for (int i = 0; i < s->check->count; i++) {
        x[i] = ad_stop_gradient(s->check->inputs[i]);
        if (is_in(subset, i))
            x[i] = ad_add(x[i], ad_scale(direction(x[i], i), step));
    }
    return ad_stop_gradient(s->function(x, s->context));
}

/* Sets the value and its tangent. */
static void forward_mode(const subject *s, const ad_tensor *inputs, unsigned subset, int seed,
                         ad_recording recording, ad_tensor y[2])
{
    ad_tensor x[AD_CHECK_MAX_INPUTS];
    ad_jvp jvp = ad_jvp_begin(ad_tape_of(inputs[0]), recording);
    for (int i = 0; i < s->check->count; i++)
        x[i] = is_in(subset, i) ? ad_dual(inputs[i], direction(inputs[i], seed + i)) : inputs[i];
    y[0] = s->function(x, s->context);
    y[1] = ad_tangent(y[0]);
    ad_jvp_end(jvp);
}

/* <J' w, v>, where w is `cotangent`, or follows the output if that is AD_NONE. */
static ad_tensor reverse_mode(const subject *s, const ad_tensor *inputs, unsigned subset, int seed,
                              ad_recording recording, ad_tensor cotangent)
{
    ad_tensor x[AD_CHECK_MAX_INPUTS], targets[AD_CHECK_MAX_INPUTS], gradients[AD_CHECK_MAX_INPUTS];
    int count = 0;
    for (int i = 0; i < s->check->count; i++) {
        x[i] = inputs[i];
        if (is_in(subset, i))
            x[i] = targets[count++] = ad_variable(x[i]);
    }
    ad_tensor y = s->function(x, s->context);
    if (ad_is_none(cotangent))
        cotangent = ad_add(direction(y, seed - 1), ad_sin(y));
    ad_vjp(y, cotangent, targets, count, recording, gradients);
    ad_tensor sum = ad_scalar_like(y, 0);
    for (int i = 0, next = 0; i < s->check->count; i++)
        if (is_in(subset, i))
            sum = ad_add(sum, ad_sum_all(ad_mul(gradients[next++], direction(x[i], seed + i))));
    return sum;
}

static double size_of(ad_tensor x)
{
    return sqrt(ad_item(ad_sum_all(ad_square(x))));
}

typedef struct {
    const subject *subject;
    unsigned subset;
    ad_recording recording;
} trial;

static bool agree(const trial *t, const char *what, ad_tensor found, ad_tensor expected,
                  double allowed)
{
    double distance = size_of(ad_sub(found, expected));
    if (!ad_tape_ok(ad_tape_of(t->subject->check->inputs[0]), t->subject->error))
        return false;
    return distance <= allowed ||
           ad_error_set(t->subject->error,
                        "%s, input mask %#x, %s the tape: %s differ by %.3g (allowed: %.3g)",
                        t->subject->name, t->subset, t->recording == AD_ON_TAPE ? "on" : "off",
                        what, distance, allowed);
}

static bool run_trial(const trial *t)
{
    const subject *s = t->subject;
    const ad_check *check = s->check;
    double step = check->step > 0 ? check->step : 1e-5,
           tolerance = check->tolerance > 0 ? check->tolerance : 1e-6;
    ad_tensor value = shifted_value(s, 0, 0);
    ad_tensor difference = ad_scale(
        ad_sub(shifted_value(s, t->subset, step), shifted_value(s, t->subset, -step)), 0.5 / step);
    /* Differences also lose the value's last digits. */
    double size = size_of(difference), rounding = 1e-14 * (1 + size_of(value));
    double allowed = tolerance * size + rounding / step;

    ad_tensor w = direction(value, AD_CHECK_MAX_INPUTS), pulled = AD_NONE, y[2];
    if (!s->is_off_tape) {
        pulled = reverse_mode(s, check->inputs, t->subset, 0, t->recording, w);
        if (!agree(t, "reverse mode and finite differences", pulled,
                   ad_sum_all(ad_mul(w, difference)), allowed * size_of(w)))
            return false;
    }
    forward_mode(s, check->inputs, t->subset, 0, t->recording, y);
    if (!agree(t, "the values with and without a tangent", y[0], value, 1e4 * rounding) ||
        !agree(t, "forward mode and finite differences", y[1], difference, allowed))
        return false;
    return s->is_off_tape || agree(t, "<J v, w> and <v, J' w>", ad_sum_all(ad_mul(w, y[1])), pulled,
                                   (exact_tolerance * size + 1e4 * rounding) * size_of(w));
}

static bool check_subject(const subject *s)
{
    unsigned all = float_inputs(s->check);
    ad_mark mark = ad_tape_mark(ad_tape_of(s->check->inputs[0]));
    bool ok = true;
    for (unsigned subset = all; ok && subset; subset = (subset - 1) & all) {
        ok = run_trial(&(trial){s, subset, AD_OFF_TAPE}) &&
             run_trial(&(trial){s, subset, AD_ON_TAPE});
        ad_tape_release(mark, NULL, 0);
    }
    return ok;
}

enum { DERIVED_SEED = 100 };

static ad_tensor tangent_of(const subject *s, const ad_tensor *inputs, ad_recording recording)
{
    ad_tensor y[2];
    forward_mode(s, inputs, float_inputs(s->check), DERIVED_SEED, recording, y);
    return y[1];
}

static ad_tensor tangent_on_tape(const ad_tensor *inputs, const void *context)
{
    return tangent_of(context, inputs, AD_ON_TAPE);
}

static ad_tensor tangent_off_tape(const ad_tensor *inputs, const void *context)
{
    return tangent_of(context, inputs, AD_OFF_TAPE);
}

static ad_tensor gradient_on_tape(const ad_tensor *inputs, const void *context)
{
    const subject *s = context;
    return reverse_mode(s, inputs, float_inputs(s->check), DERIVED_SEED, AD_ON_TAPE, AD_NONE);
}

bool ad_check_gradients(const ad_check *check, ad_error *error)
{
    if (check->count < 1 || check->count > AD_CHECK_MAX_INPUTS)
        return ad_error_set(error, "the checker takes 1 to %d inputs", AD_CHECK_MAX_INPUTS);
    for (int i = 0; i < check->count; i++) {
        if (ad_is_none(check->inputs[i]) || ad_dtype_of(check->inputs[i]) == AD_F32)
            return (ad_is_none(check->inputs[i]) ||
                    ad_tape_ok(ad_tape_of(check->inputs[i]), error)) &&
                   ad_error_set(error, "the checker's input %d is not a float64 or int32 tensor",
                                i + 1);
    }
    if (!float_inputs(check))
        return ad_error_set(error, "the checker needs a float64 input");
    const subject first = {check, check->function, check->context, "first derivative", false,
                           error};
    const subject second[] = {
        {check, gradient_on_tape, &first, "derivative of the gradient", false, error},
        {check, tangent_on_tape, &first, "derivative of the tangent", false, error},
        {check, tangent_off_tape, &first, "tangent of the off-tape tangent", true, error}};
    bool ok = check_subject(&first);
    for (int i = 0; i < 3 && ok && !check->first_order_only; i++)
        ok = check_subject(&second[i]);
    return ok;
}
