/* Sums and maxima. Long sums are carried in float64, so their error does not grow with length. */
#include "variant.h"

enum { LANES = 16, COLUMNS = 256 };

static double sum_row(const real *x, int64_t length)
{
    double lanes[LANES] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + LANES <= length; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += x[i + lane];
    for (; i < length; i++)
        sum += x[i];
    for (int lane = 0; lane < LANES; lane++)
        sum += lanes[lane];
    return sum;
}

REAL_FUNCTION void sum_short_rows(real *restrict out, const real *restrict x, int64_t rows,
                                  int64_t length)
{
    for (int64_t i = 0; i < rows; i++) {
        real sum = 0;
        for (int64_t j = 0; j < length; j++)
            sum += x[i * length + j];
        out[i] = sum;
    }
}

static void sum_columns(real *out, const real *x, int64_t length, int64_t width, double scale)
{
    for (int64_t first = 0; first < width; first += COLUMNS) {
        double sums[COLUMNS] = {0};
        int64_t count = smaller(COLUMNS, width - first);
        for (int64_t i = 0; i < length; i++)
            for (int64_t j = 0; j < count; j++)
                sums[j] += x[i * width + first + j];
        for (int64_t j = 0; j < count; j++)
            out[first + j] = (real)(scale * sums[j]);
    }
}

static void running_sums(real *out, const real *x, int64_t length, int64_t width)
{
    if (width == 1) {
        double sum = 0;
        for (int64_t i = 0; i < length; i++) {
            sum += x[i];
            out[i] = (real)sum;
        }
        return;
    }
    for (int64_t first = 0; first < width; first += COLUMNS) {
        double sums[COLUMNS] = {0};
        const int64_t count = smaller(COLUMNS, width - first);
        for (int64_t i = 0; i < length; i++) {
            for (int64_t j = 0; j < count; j++) {
                sums[j] += x[i * width + first + j];
                out[i * width + first + j] = (real)sums[j];
            }
        }
    }
}

/* A NaN wins, so that it is noticed. */
static void max_columns(real *restrict out, const real *restrict x, int64_t length, int64_t width)
{
    for (int64_t j = 0; j < width; j++)
        out[j] = -INFINITY;
    for (int64_t i = 0; i < length; i++, x += width)
        for (int64_t j = 0; j < width; j++)
            out[j] = x[j] > out[j] || isnan(x[j]) ? x[j] : out[j];
}

/* The row is folded into LANES columns, so that the loop vectorises. */
static real max_row(const real *x, int64_t length)
{
    real lanes[2 * LANES], largest;
    const int64_t folded = length / LANES * LANES;
    max_columns(lanes, x, length / LANES, LANES);
    memcpy(lanes + LANES, x + folded, (size_t)(length - folded) * sizeof(real));
    max_columns(&largest, lanes, LANES + length - folded, 1);
    return largest;
}

void KERNEL(reduce)(ad_stream *stream, const ad_reduce_task *task)
{
    (void)stream;
    const real *in = task->in;
    real *out = task->out;
    if (task->kind == AD_REDUCE_RUNNING_SUM) {
        const int64_t size = task->length * task->inner;
        for (int64_t i = 0; i < task->outer; i++)
            running_sums(out + i * size, in + i * size, task->length, task->inner);
        return;
    }
    if (task->kind == AD_REDUCE_SUM && task->inner == 1 && task->length < LANES &&
        task->scale == 1) {
        WITH_NARROW(task->length, sum_short_rows, out, in, task->outer);
        return;
    }
    for (int64_t i = 0; i < task->outer;
         i++, in += task->length * task->inner, out += task->inner) {
        if (task->kind == AD_REDUCE_MAX && task->inner == 1 && task->length > 2L * LANES)
            *out = max_row(in, task->length);
        else if (task->kind == AD_REDUCE_MAX)
            max_columns(out, in, task->length, task->inner);
        else if (task->inner == 1)
            *out = (real)(task->scale * sum_row(in, task->length));
        else
            sum_columns(out, in, task->length, task->inner, task->scale);
    }
}

void KERNEL(dot)(ad_stream *stream, const ad_dot_task *task)
{
    (void)stream;
    const real *a = task->a, *b = task->b;
    double lanes[LANES] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + LANES <= task->count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += (double)a[i + lane] * b[i + lane];
    for (; i < task->count; i++)
        sum += (double)a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++)
        sum += lanes[lane];
    *task->sum = sum;
}
