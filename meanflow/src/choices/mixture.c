/* One mixture of cells, fitted by expectation-maximisation, and grown by splitting its cells. */
#include "cells.h"

enum { TILE = 128 };

bool mixture_create(mixture *m, const cell_space *in, int64_t most, ad_error *error)
{
    m->shares = nn_allocate(m->rows, sizeof(sharing), error);
    m->charts = nn_allocate(m->rows * NEAREST * in->size, sizeof(float), error);
    m->counts = nn_allocate(most, sizeof(double), error);
    return m->shares && m->charts && m->counts && cells_create(&m->now, in, most, error) &&
           cells_create(&m->parents, in, most, error);
}

void mixture_destroy(mixture *m)
{
    free(m->shares);
    free(m->charts);
    free(m->counts);
    cells_destroy(&m->now);
    cells_destroy(&m->parents);
}

/* Its anchor has each coordinate's first known value. */
bool mixture_begin(mixture *m, ad_error *error)
{
    const cell_space *in = m->now.in;
    const int64_t point_size = in->space.point_size;
    float *anchor = m->now.anchors;
    for (int64_t j = 0; j < point_size; j++) {
        anchor[j] = NAN;
        for (int64_t row = 0; isnan(anchor[j]) && row < m->rows; row++)
            anchor[j] = m->points[row * point_size + j];
    }
    ad_tape *tape = ad_pool_tape(m->pool, 0);
    ad_tape_reset(tape);
    ad_read(meanflow_fill_gaps(&in->space, ad_from(tape, AD_F32, AD_SHAPE(1, point_size), anchor)),
            AD_F32, anchor, point_size);
    cells_move(&m->now, 0, (float[MOST_CELL_DIMENSIONS]){0}, tape);
    for (int64_t j = 0; j < in->size; j++)
        m->now.roots[j * in->size + j] = 1;
    m->now.count = 1;
    cells_prepare(&m->now, 0);
    return ad_tape_ok(tape, error);
}

void mixture_resume(mixture *m, const cells *from, int64_t first, int64_t count)
{
    m->now.count = count;
    m->caution = 0;
    for (int64_t cell = 0; cell < count; cell++) {
        cells_copy_one(&m->now, cell, from, first + cell);
        cells_copy_one(&m->parents, cell, from, first + cell);
        m->counts[cell] = (double)m->rows * exp((double)m->now.log_shares[cell]);
    }
}

/* ---- Expectation ---- */

static void offer(sharing *s, int filled, int32_t cell, double score)
{
    if (filled == NEAREST && !(score > s->log_share[NEAREST - 1]))
        return;
    int place = filled - (filled == NEAREST);
    for (; place > 0 && score > s->log_share[place - 1]; place--) {
        s->cell[place] = s->cell[place - 1];
        s->log_share[place] = s->log_share[place - 1];
    }
    s->cell[place] = cell;
    s->log_share[place] = score;
}

/* Looking at every cell is slow, so it is done only now and then. */
static void find_nearest_cells(void *context, ad_tape *tape, int64_t tile)
{
    const mixture *m = context;
    const int64_t first = tile * TILE, count = least(TILE, m->rows - first);
    const double *scores =
        cells_score_all(&m->now, tape, m->points + first * m->now.in->space.point_size, count);
    for (int64_t i = 0; scores && i < count; i++)
        for (int32_t cell = 0; cell < m->now.count; cell++)
            offer(&m->shares[first + i], (int)least(cell, NEAREST), cell,
                  scores[i * m->now.count + cell]);
}

static void share_rows(void *context, ad_tape *tape, int64_t tile)
{
    const mixture *m = context;
    const int64_t size = m->now.in->size, point_size = m->now.in->space.point_size;
    const int64_t first = tile * TILE, count = least(TILE, m->rows - first);
    const int64_t each = least(NEAREST, m->now.count);
    float *points = BUFFER(tape, float, count *each *point_size);
    int32_t *cell = BUFFER(tape, int32_t, count * each);
    double *scratch = BUFFER(tape, double, size *size);
    for (int64_t i = 0; scratch && i < count * each; i++) {
        cell[i] = m->shares[first + i / each].cell[i % each];
        memcpy(points + i * point_size, m->points + (first + i / each) * point_size,
               (size_t)point_size * sizeof(float));
    }
    const float *charts = scratch ? cells_chart(&m->now, tape, points, cell, count * each) : NULL;
    const ad_key of_step = ad_fold(m->key, (uint64_t)m->step);
    for (int64_t row = first; charts && row < first + count; row++, charts += each * size) {
        sharing *s = &m->shares[row];
        float *own =
            memcpy(m->charts + row * NEAREST * size, charts, (size_t)(each * size) * sizeof(float));
        const ad_key key = ad_skip_rows(of_step, row);
        for (int64_t j = 0; j < each; j++)
            s->log_share[j] = cell_score(&m->now, s->cell[j], own + j * size, &key, scratch);
        const double total = log_sum_exp(s->log_share, each);
        for (int64_t j = 0; j < NEAREST; j++)
            s->log_share[j] = j < each ? s->log_share[j] - total : -INFINITY;
    }
}

/* ---- Maximisation ---- */

/* What is left of the covariance, given the first `known` coordinates. */
static void covariance_from(const cells *c, int64_t cell, int64_t known, double *covariance)
{
    const int64_t size = c->in->size;
    const float *root = c->roots + cell * size * size;
    memset(covariance, 0, (size_t)(size * size) * sizeof(double));
    for (int64_t k = known; k < size; k++)
        for (int64_t j = k; j < size; j++)
            for (int64_t i = k; i < size; i++)
                covariance[j * size + i] += (double)root[k * size + j] * root[k * size + i];
}

static void covariance_of(const cells *c, int64_t cell, double *covariance)
{
    covariance_from(c, cell, 0, covariance);
}

/* It destroys the covariance. */
static void set_covariance(cells *c, int64_t cell, double *covariance)
{
    const int64_t size = c->in->size;
    const double float32_rounding = 1e-13;
    for (int64_t j = 0; j < size; j++)
        covariance[j * size + j] += float32_rounding;
    cholesky_in_place(covariance, size);
    for (int64_t i = 0; i < size * size; i++)
        c->roots[cell * size * size + i] = i % size < i / size ? 0 : (float)covariance[i];
    cells_prepare(c, cell);
}

/* Turns the sums of squares into a covariance. A cell leans on its parent's shape at its own size,
 * and a little on the parent's size too, so that it cannot shrink to a point. */
static void lean(const mixture *m, int64_t cell, double *squares, double *prior)
{
    const int64_t size = m->now.in->size;
    const double rows = m->counts[cell];
    double scale = 1, weight = m->caution;
    if (m->caution > 0) {
        for (int64_t i = 0; i < size * size; i++)
            prior[i] = i % (size + 1) == 0 ? squares[i] / rows : 0;
    } else {
        const double of_size = 0.1, of_shape = 0.25 * (double)size;
        covariance_of(&m->parents, cell, prior);
        double log_ratio = 0;
        for (int64_t j = 0; j < size; j++)
            log_ratio +=
                log((squares[j * size + j] / prior[j * size + j] + of_size) / (rows + of_size));
        weight = of_shape + of_size;
        scale = (of_shape * fmin(1, exp(log_ratio / (double)size)) + of_size) / weight;
    }
    const double lost = fmin(rows, 1); /* to the mean */
    for (int64_t i = 0; i < size * size; i++)
        squares[i] = (squares[i] + weight * scale * prior[i]) / (rows - lost + weight);
}

/* `sums` holds the weighted sums of 1, of the charts, and of their products. */
static void update_cell(mixture *m, int32_t cell, double *sums, ad_tape *tape)
{
    const int64_t size = m->now.in->size;
    const double rows = m->counts[cell] = fmax(sums[0], 1e-3), *sum = sums + 1;
    double *squares = sums + 1 + size;
    m->now.log_shares[cell] = (float)log(rows / (double)m->rows);
    float mean[MOST_CELL_DIMENSIONS];
    for (int64_t j = 0; j < size; j++) {
        mean[j] = (float)(sum[j] / rows);
        for (int64_t i = j; i < size; i++)
            squares[j * size + i] -= sum[j] * sum[i] / rows;
    }
    const ad_mark mark = ad_tape_mark(tape);
    double *prior = BUFFER(tape, double, size *size);
    if (!prior)
        return;
    lean(m, cell, squares, prior);
    cells_move(&m->now, cell, mean, tape);
    set_covariance(&m->now, cell, squares);
    ad_tape_release(mark, NULL, 0);
}

static void add_row(double *restrict sums, const float *restrict chart, int64_t size, double share)
{
    double x[MOST_CELL_DIMENSIONS];
    sums[0] += share;
    for (int64_t j = 0; j < size; j++) {
        x[j] = chart[j];
        sums[1 + j] += share * x[j];
    }
    for (int64_t j = 0; j < size; j++)
        for (int64_t i = j; i < size; i++)
            sums[1 + size + j * size + i] += share * x[j] * x[i];
}

/* Each thread takes whole cells, so the sums do not depend on the number of threads. */
static void update_cells(void *context, ad_tape *tape, int64_t thread)
{
    mixture *m = context;
    const int64_t size = m->now.in->size, each = 1 + size + size * size;
    const int32_t threads = ad_pool_size(m->pool);
    const int64_t room = (m->now.count / threads + 1) * each;
    double *sums = ZEROED(tape, double, room);
    if (!sums)
        return;
    for (int64_t i = 0; i < m->rows * NEAREST; i++) {
        const int32_t cell = m->shares[i / NEAREST].cell[i % NEAREST];
        const double log_share = m->shares[i / NEAREST].log_share[i % NEAREST];
        if (log_share > -9 && cell % threads == thread)
            add_row(sums + cell / threads * each, m->charts + i * size, size, exp(log_share));
    }
    for (int32_t cell = (int32_t)thread; cell < m->now.count; cell += threads)
        update_cell(m, cell, sums + cell / threads * each, tape);
}

bool mixture_take_steps(mixture *m, int steps, ad_error *error)
{
    enum { STEPS_BETWEEN_SEARCHES = 6 };
    const int64_t tiles = (m->rows + TILE - 1) / TILE;
    for (int i = 0; i < steps; i++, m->step++)
        if ((i % STEPS_BETWEEN_SEARCHES == 0 &&
             !ad_pool_run(m->pool, find_nearest_cells, m, tiles, error)) ||
            !ad_pool_run(m->pool, share_rows, m, tiles, error) ||
            !ad_pool_run(m->pool, update_cells, m, ad_pool_size(m->pool), error))
            return false;
    return true;
}

/* ---- Splitting ---- */

/* One deviation along a long axis of the cell, by a few turns of the power method from a random
 * start. Lengths are measured against the broad cell's, so that units do not count. */
static void find_long_axis(const double *covariance, const double *broad, int64_t size, ad_key key,
                           double *axis)
{
    double direction[MOST_CELL_DIMENSIONS];
    for (int64_t j = 0; j < size; j++)
        axis[j] = sqrt(broad[j * size + j]) * ad_random_normal(key, j);
    for (int turn = 0; turn < 3; turn++) {
        for (int64_t j = 0; j < size; j++)
            direction[j] = axis[j] / broad[j * size + j];
        double variance = 0;
        for (int64_t j = 0; j < size; j++) {
            axis[j] = 0;
            for (int64_t i = 0; i < size; i++)
                axis[j] += covariance[j * size + i] * direction[i];
            variance += axis[j] * direction[j];
        }
        for (int64_t j = 0; j < size; j++)
            axis[j] /= sqrt(variance);
    }
}

/* From 1 for a needle to `size` for a ball: the participation ratio of its variances. */
static double count_long_axes(const double *covariance, const double *broad, int64_t size)
{
    double trace = 0, squares = 0;
    for (int64_t j = 0; j < size; j++) {
        trace += covariance[j * size + j] / broad[j * size + j];
        for (int64_t i = 0; i < size; i++)
            squares +=
                pow(covariance[j * size + i], 2) / (broad[j * size + j] * broad[i * size + i]);
    }
    return trace * trace / squares;
}

/* The halves take the cell's place and a new one. `covariance` is scratch. */
static void split(mixture *m, int32_t cell, const double *broad, double *covariance, ad_tape *tape)
{
    const int64_t size = m->now.in->size;
    const double reach = 0.8; /* the mean of half a normal distribution */
    const int32_t halves[2] = {(int32_t)m->now.count++, cell};
    double axis[MOST_CELL_DIMENSIONS];
    covariance_from(&m->now, cell, m->keeps_conditions ? m->now.in->given : 0, covariance);
    find_long_axis(covariance, broad, size,
                   ad_fold(ad_fold_name(m->key, "axes"), (uint64_t)halves[0]), axis);
    for (int side = 0; side < 2; side++) {
        covariance_of(&m->now, cell, covariance);
        float shift[MOST_CELL_DIMENSIONS];
        for (int64_t j = 0; j < size; j++) {
            shift[j] = (float)((side ? reach : -reach) * axis[j]);
            for (int64_t i = 0; i < size; i++)
                covariance[j * size + i] -= reach * reach * axis[j] * axis[i];
        }
        cells_copy_one(&m->parents, halves[side], &m->now, cell);
        cells_copy_one(&m->now, halves[side], &m->now, cell);
        m->now.log_shares[halves[side]] -= (float)M_LN2;
        cells_move(&m->now, halves[side], shift, tape);
        set_covariance(&m->now, halves[side], covariance);
    }
}

bool mixture_split(mixture *m, const cells *broad, int64_t most, ad_error *error)
{
    ad_tape *tape = ad_pool_tape(m->pool, 0);
    ad_tape_reset(tape);
    const int64_t size = m->now.in->size, before = m->now.count;
    double *of_broad = BUFFER(tape, double, size *size),
           *scratch = BUFFER(tape, double, size *size);
    if (scratch)
        covariance_of(broad, 0, of_broad);
    const ad_mark mark = ad_tape_mark(tape);
    while (scratch && m->now.count < least(most, 2 * before)) {
        int32_t fullest = 0;
        for (int32_t cell = 1; cell < before; cell++)
            fullest = m->counts[cell] > m->counts[fullest] ? cell : fullest;
        const double rows = m->counts[fullest];
        if (rows == 0)
            break;
        m->counts[fullest] = 0;
        covariance_of(&m->now, fullest, scratch);
        /* Halves with too few rows for their dimensions would only hand those rows back. */
        if (rows >= 2.5 + 2.5 * count_long_axes(scratch, of_broad, size))
            split(m, fullest, of_broad, scratch, tape);
        ad_tape_release(mark, NULL, 0);
    }
    return ad_tape_ok(tape, error);
}

/* A cell of hardly more than one row would only hand that row back. */
void mixture_drop_small_cells(mixture *m)
{
    int64_t kept = 0;
    for (int64_t cell = 0; cell < m->now.count; cell++) {
        if (m->counts[cell] < 2)
            continue;
        cells_copy_one(&m->now, kept, &m->now, cell);
        cells_copy_one(&m->parents, kept, &m->parents, cell);
        m->counts[kept++] = m->counts[cell];
    }
    m->now.count = kept;
}
