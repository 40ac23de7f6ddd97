/* Stopping at the op that first makes a NaN. */
#include "defer.h"

#include <math.h>

void ad_tape_trap(ad_tape *tape, ad_trap trap)
{
    tape->trap = trap;
}

/* A sum of squares is NaN only if an element is. */
static bool holds_nan(ad_tape *tape, const ad_array *x)
{
    double sum = 0;
    if (x && x->dtype != AD_I32)
        AD_RUN(tape, x->dtype, dot, &(ad_dot_task){ad_elements(&x->shape), x->data, x->data, &sum});
    return isnan(sum);
}

/* 0 times x is NaN unless x is finite. */
static bool is_finite(ad_tape *tape, const ad_array *x)
{
    if (!x || x->dtype == AD_I32)
        return true;
    const size_t scratch = tape->scratch.position;
    ad_array zeros = *x;
    zeros.data = ad_take(tape, &tape->scratch, ad_bytes(x));
    ad_map_flat(tape, x->dtype, ad_elements(&x->shape), zeros.data, AD_FORMULA_AFFINE, x->data,
                NULL, 0, 0);
    const bool finite = !holds_nan(tape, &zeros);
    ad_arena_rewind(&tape->scratch, scratch);
    return finite;
}

/* The first input that holds a NaN, or with `nan` unset that is not finite; -1 if there is none. */
static int first_bad_input(const ad_call *call, bool nan)
{
    for (int i = 0; i < call->count; i++)
        if (nan ? holds_nan(call->tape, call->operand[i])
                : !is_finite(call->tape, call->operand[i]))
            return i;
    return -1;
}

void ad_spring_trap(const ad_call *call, const char *role, const ad_array *output,
                    const ad_array *incoming)
{
    ad_tape *tape = call->tape;
    const bool nan = holds_nan(tape, output);
    if (!nan && (tape->trap != AD_TRAP_NAN_AND_OVERFLOW || is_finite(tape, output)))
        return;
    ad_evaluate(call->in, call->count);
    const int given = first_bad_input(call, true), infinite = first_bad_input(call, false);
    if (!nan && (infinite >= 0 || !is_finite(tape, incoming)))
        return;

    ad_error place = {""}, cause = {""};
    if (tape->mode.rule_of && !incoming)
        ad_error_set(&place, ", while taking the %s of %s",
                     tape->mode.backward ? "gradient" : "tangent", tape->mode.rule_of->name);
    if (given >= 0)
        ad_error_set(&cause, "; input %d, which is %s, held one already", given + 1,
                     ad_node_at(tape, call->in[given].slot)->block ? "a weight" : "given data");
    else if (infinite >= 0)
        ad_error_set(&cause, "; input %d holds an infinity", infinite + 1);
    ad_reject(call, "its %s has the first %s%s%s", role, nan ? "NaN" : "infinity", place.message,
              cause.message);
}
