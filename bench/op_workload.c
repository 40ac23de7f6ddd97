/* One case of op_cases.h at a time, on one tape with all processors, driven from standard input. A
 * step takes the loss sum(weights * result), with its gradient by every input or its tangent.
 *
 *   case NAME gradient|tangent f32|f64 SHAPE...    prints the loss and the size of the derivative
 *   time SECONDS                                   prints the seconds of each step
 *   profile SECONDS                                the same, with a profile on standard error */
#include "op_cases.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_INPUTS = 5 };

#define DEFINE_CASE(name, expression)                 \
    static ad_tensor name##_case(const ad_tensor *in) \
    {                                                 \
        return expression;                            \
    }
CASES(DEFINE_CASE)

#define LIST_CASE(name, expression) {#name, name##_case},
static const struct {
    const char *name;
    ad_tensor (*function)(const ad_tensor *in);
} cases[] = {CASES(LIST_CASE){NULL}};

typedef struct {
    ad_tape *tape;
    ad_tensor (*function)(const ad_tensor *in);
    bool takes_gradient;
    int count;
    ad_tensor inputs[MOST_INPUTS], directions[MOST_INPUTS], weights;
    ad_mark mark;
} workload;

/* The same numbers as the peers make. */
static ad_tensor filled(ad_tape *tape, ad_shape shape, uint64_t number, ad_dtype dtype)
{
    const ad_mark mark = ad_tape_mark(tape);
    const int64_t count = ad_shape_count(shape);
    double *values = ad_tape_buffer(tape, (size_t)count * sizeof(double));
    for (int64_t at = 0; values && at < count; at++) {
        uint64_t bits = (uint64_t)at + (number << 40);
        for (int round = 0; round < 3; round++)
            bits = (bits ^ bits >> 31) * 0x9E3779B97F4A7C15;
        values[at] = (double)(bits >> 40) / (1 << 23) - 1;
    }
    ad_tensor x = ad_from_doubles(tape, dtype, shape, values);
    ad_tape_release(mark, &x, 1);
    return x;
}

/* Returns the loss, and sets the derivatives. */
static double step(const workload *w, ad_tensor *derivatives)
{
    ad_tape_release(w->mark, NULL, 0);
    ad_tensor x[MOST_INPUTS];
    const ad_jvp jvp = w->takes_gradient ? (ad_jvp){0} : ad_jvp_begin(w->tape, AD_OFF_TAPE);
    for (int i = 0; i < w->count; i++)
        x[i] =
            w->takes_gradient ? ad_variable(w->inputs[i]) : ad_dual(w->inputs[i], w->directions[i]);
    ad_tensor y = w->function(x);
    ad_tensor loss = ad_sum_all(ad_mul(y, ad_reshape(w->weights, ad_shape_of(y))));
    if (w->takes_gradient)
        ad_vjp(loss, ad_ones_like(loss), x, w->count, AD_OFF_TAPE, derivatives);
    else
        derivatives[0] = ad_tangent(loss);
    ad_jvp_end(jvp);
    return ad_item(loss);
}

static void begin_case(workload *w, char *words)
{
    ad_tape_reset(w->tape);
    const char *name = strsep(&words, " ");
    w->function = NULL;
    for (int i = 0; cases[i].name; i++)
        if (strcmp(cases[i].name, name) == 0)
            w->function = cases[i].function;
    w->takes_gradient = words && strcmp(strsep(&words, " "), "gradient") == 0;
    const ad_dtype dtype = words && strcmp(strsep(&words, " "), "f64") == 0 ? AD_F64 : AD_F32;
    if (!w->function || !words) {
        ad_fail(w->tape, "there is no case %s, or it has no shapes", name);
        return;
    }
    for (w->count = 0; words && w->count < MOST_INPUTS; w->count++) {
        ad_shape shape = {0};
        for (char *sides = strsep(&words, " "); sides && shape.rank < AD_MAX_RANK; shape.rank++)
            shape.dims[shape.rank] = strtoll(strsep(&sides, "x"), NULL, 10);
        w->inputs[w->count] = filled(w->tape, shape, (uint64_t)w->count, dtype);
        w->directions[w->count] = filled(w->tape, shape, 50 + (uint64_t)w->count, dtype);
    }
    const ad_mark mark = ad_tape_mark(w->tape);
    const ad_shape shape = ad_shape_of(w->function(w->inputs));
    ad_tape_release(mark, NULL, 0);
    w->weights = filled(w->tape, shape, 99, dtype);
    w->mark = ad_tape_mark(w->tape);

    ad_tensor derivatives[MOST_INPUTS];
    const double loss = step(w, derivatives);
    double squares = 0;
    for (int i = 0; i < (w->takes_gradient ? w->count : 1); i++)
        squares += pow(ad_item(ad_norm(derivatives[i], AD_ALL_AXES)), 2);
    printf("%.9g %.9g", loss, sqrt(squares));
}

static void time_steps(const workload *w, double seconds, bool profiles)
{
    static ad_profile profile, sorted;
    profile = sorted = (ad_profile){0};
    ad_tape_profile(w->tape, profiles ? &profile : NULL);
    ad_tensor derivatives[MOST_INPUTS];
    int steps = 0;
    for (double start = ad_clock(), began = start; began - start < seconds || steps < 2;
         began = ad_clock(), steps++) {
        step(w, derivatives);
        printf("%.9f ", ad_clock() - began);
    }
    ad_profile_merge(&sorted, &profile);
    for (const ad_profile_row *row = sorted.rows; row < sorted.rows + sorted.count; row++)
        fprintf(stderr, "%-16s %4lld calls, %8.3f ms forward, %8.3f ms backward\n", row->op,
                (long long)row->calls / steps, 1e3 * row->forward_seconds / steps,
                1e3 * row->backward_seconds / steps);
}

int main(void)
{
    ad_error error;
    workload w = {.tape = ad_tape_create(ad_cpu(), &error)};
    bool ok = w.tape != NULL;
    if (ok)
        ad_tape_set_threads(w.tape, 0);
    char line[256];
    while (ok && puts("") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
        char *words = line;
        const char *command = strsep(&words, " ");
        if (words && strcmp(command, "case") == 0)
            begin_case(&w, words);
        else if (words && w.function)
            time_steps(&w, strtod(words, NULL), strcmp(command, "profile") == 0);
        ok = ad_tape_ok(w.tape, &error);
    }
    if (!ok)
        fprintf(stderr, "op_workload: %s\n", error.message);
    ad_tape_destroy(w.tape);
    return !ok;
}
