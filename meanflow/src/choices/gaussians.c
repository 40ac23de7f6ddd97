/* One cell's normal distribution, in its chart. Matrices are lower triangular, and are stored a
 * column at a time, so that the inner loops run along memory. */
#include "cells.h"
#include "normal.h"

void cholesky_in_place(double *matrix, int64_t size)
{
    for (int64_t j = 0; j < size; j++) {
        double *column = matrix + j * size;
        const double before = column[j];
        for (int64_t k = 0; k < j; k++)
            for (int64_t i = j; i < size; i++)
                column[i] -= matrix[k * size + j] * matrix[k * size + i];
        /* Rounding can leave nothing of a coordinate that the others determine. */
        column[j] = sqrt(fmax(column[j], 1e-12 * before + 1e-60));
        for (int64_t i = j + 1; i < size; i++)
            column[i] /= column[j];
    }
}

void solve_lower(const double *root, double *x, int64_t size)
{
    for (int64_t j = 0; j < size; j++) {
        x[j] /= root[j * size + j];
        for (int64_t i = j + 1; i < size; i++)
            x[i] -= x[j] * root[j * size + i];
    }
}

void solve_lower_transposed(const double *root, double *x, int64_t size)
{
    for (int64_t j = size - 1; j >= 0; j--) {
        for (int64_t i = j + 1; i < size; i++)
            x[j] -= x[i] * root[j * size + i];
        x[j] /= root[j * size + j];
    }
}

/* y = matrix x, in the first `count` coordinates. A gap in x counts as 0. */
static void multiply(const float *restrict matrix, int64_t size, const float *restrict x,
                     float *restrict y, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        y[i] = 0;
    for (int64_t j = 0; j < count; j++) {
        const float factor = isnan(x[j]) ? 0 : x[j];
        for (int64_t i = j; i < count; i++)
            y[i] += factor * matrix[j * size + i];
    }
}

static double dot(const float *a, const float *b, int64_t size)
{
    double sum = 0;
    for (int64_t i = 0; i < size; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

void cells_prepare(cells *c, int64_t cell)
{
    const int64_t size = c->in->size;
    const float *root = c->roots + cell * size * size;
    double *constants = c->constants + 2 * cell, x[MOST_CELL_DIMENSIONS];
    constants[0] = constants[1] = c->log_shares[cell];
    for (int64_t k = 0; k < size; k++) {
        const double term = normal_log_density(0) - log((double)root[k * size + k]);
        constants[0] += term;
        constants[1] += k < c->in->given ? term : 0;
        for (int64_t i = 0; i < size; i++)
            x[i] = i == k;
        for (int64_t j = k; j < size; j++) {
            x[j] /= root[j * size + j];
            for (int64_t i = j + 1; i < size; i++)
                x[i] -= x[j] * root[j * size + i];
        }
        for (int64_t i = 0; i < size; i++)
            c->inverses[(cell * size + k) * size + i] = (float)x[i];
    }
}

/* ---- Scores ---- */

/* With 0 in its gaps, the chart gave w. Filling them with d adds A d, where A has their columns of
 * L^-1. So given the rest, d is normal with precision A'A, about the d that makes w shortest.
 * Returns what integrating over d adds to the score. */
static double integrate_gaps(const float *inverse, int64_t size, float *chart, const float *w,
                             const ad_key *key, double *precision)
{
    int64_t gaps[MOST_CELL_DIMENSIONS], count = 0;
    for (int64_t j = 0; j < size; j++)
        if (isnan(chart[j]))
            gaps[count++] = j;
    double d[MOST_CELL_DIMENSIONS], added = 0;
    for (int64_t a = 0; a < count; a++) {
        const float *column = inverse + gaps[a] * size;
        d[a] = -dot(column, w, size);
        for (int64_t b = a; b < count; b++)
            precision[a * count + b] =
                dot(column + gaps[b], inverse + gaps[b] * size + gaps[b], size - gaps[b]);
    }
    cholesky_in_place(precision, count);
    solve_lower(precision, d, count);
    for (int64_t a = 0; a < count; a++) {
        added -= normal_log_density(d[a]) + log(precision[a * count + a]);
        d[a] += key ? ad_random_normal(ad_fold(*key, (uint64_t)a), 0) : 0;
    }
    solve_lower_transposed(precision, d, count);
    for (int64_t a = 0; key && a < count; a++)
        chart[gaps[a]] = (float)d[a];
    return added;
}

double cell_score(const cells *c, int64_t cell, float *chart, const ad_key *key, double *scratch)
{
    const int64_t size = c->in->size;
    const float *inverse = c->inverses + cell * size * size;
    float w[MOST_CELL_DIMENSIONS];
    multiply(inverse, size, chart, w, size);
    const double score = c->constants[2 * cell] - dot(w, w, size) / 2;
    for (int64_t j = 0; j < size; j++)
        if (isnan(chart[j]))
            return score + integrate_gaps(inverse, size, chart, w, key, scratch);
    return score;
}

void cells_gate(const cells *c, const float *given, double *scores)
{
    const int64_t size = c->in->size, count = c->in->given;
    float chart[MOST_CELL_DIMENSIONS], w[MOST_CELL_DIMENSIONS];
    for (int64_t cell = 0; cell < c->count; cell++) {
        for (int64_t j = 0; j < count; j++)
            chart[j] = given[j] - c->anchors[cell * c->in->space.point_size + j];
        multiply(c->inverses + cell * size * size, size, chart, w, count);
        scores[cell] = fmax(-1e30, c->constants[2 * cell + 1] - dot(w, w, count) / 2);
    }
}

/* ---- Whitening ---- */

static bool any_absent(const bool *absent, int64_t size)
{
    return memchr(absent, true, (size_t)size) != NULL;
}

/* The L of the cell without its absent coordinates, which become standard normal ones. */
static void root_without(const float *root, int64_t size, const bool *absent, double *made)
{
    memset(made, 0, (size_t)(size * size) * sizeof(double));
    for (int64_t j = 0; j < size; j++) {
        for (int64_t k = 0; k <= j && !absent[j]; k++)
            for (int64_t i = j; i < size; i++)
                made[j * size + i] +=
                    absent[i] ? 0 : (double)root[k * size + j] * root[k * size + i];
        made[j * size + j] += absent[j];
    }
    cholesky_in_place(made, size);
}

double cell_whiten(const cells *c, int64_t cell, float *chart, const bool *absent, double *scratch)
{
    const int64_t size = c->in->size;
    double x[MOST_CELL_DIMENSIONS], log_determinant = 0;
    const float *root = c->roots + cell * size * size;
    if (any_absent(absent, size))
        root_without(root, size, absent, scratch);
    else
        for (int64_t i = 0; i < size * size; i++)
            scratch[i] = root[i];
    for (int64_t j = 0; j < size; j++)
        x[j] = chart[j];
    solve_lower(scratch, x, size);
    for (int64_t j = c->in->given; j < size; j++) {
        chart[j] = (float)x[j];
        log_determinant -= log(scratch[j * size + j]);
    }
    return log_determinant;
}

void cell_colour(const cells *c, int64_t cell, float *w, const bool *absent, double *scratch)
{
    const int64_t size = c->in->size, given = c->in->given;
    float white[MOST_CELL_DIMENSIONS];
    for (int64_t j = 0; j < given; j++)
        w[j] -= c->anchors[cell * c->in->space.point_size + j];
    multiply(c->inverses + cell * size * size, size, w, white, given);
    memcpy(white + given, w + given, (size_t)(size - given) * sizeof(float));
    if (!any_absent(absent, size)) {
        multiply(c->roots + cell * size * size, size, white, w, size);
        return;
    }
    root_without(c->roots + cell * size * size, size, absent, scratch);
    memset(w, 0, (size_t)size * sizeof(float));
    for (int64_t j = 0; j < size; j++)
        for (int64_t i = j; i < size; i++)
            w[i] += white[j] * (float)scratch[j * size + i];
}
