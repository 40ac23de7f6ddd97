/* Cells: normal distributions that cover the data, each in a chart about a point of its own.
 *
 * A cell's *anchor* is that point, and its *chart* gives the coordinates of Log_anchor(x) in a
 * basis. Its covariance is L L', with L lower triangular, so w = L^-1 chart(x) is standard normal.
 * Real conditions come first among the coordinates. The rest of w is then standard normal for any
 * value of them, which makes each cell a linear regression too. A point may have NaN for a gap. */
#ifndef MEANFLOW_CELLS_H
#define MEANFLOW_CELLS_H

#include "small.h"

enum { MOST_CELL_DIMENSIONS = 640, MOST_CELL_FACTORS = MEANFLOW_MAX_FACTORS + 2 };

/* `space` borrows `factors`, so it stays where it is. */
typedef struct {
    manifold factors[MOST_CELL_FACTORS], space;
    int64_t dimensions[MOST_CELL_FACTORS]; /* of each factor, which its tangent_size may exceed */
    int64_t given, size;                   /* the dimensions of the conditions, and of all */
    int64_t basis_size; /* the numbers in the curved factors' bases and their duals */
} cell_space;

/* The cells are a *blend* of *mixtures*, which lie one after another. Each mixture covers the data
 * by itself, and has a share that does not depend on any condition. The first is one broad cell. */
typedef struct {
    const cell_space *in;
    int64_t count;
    float *log_shares, *anchors, *bases; /* [count], [count, point_size], [count, basis_size] */
    float *mixtures;                     /* [count]: the number of the cell's mixture */
    float *roots;                        /* [count, size, size]: L, a column at a time */
    double caution;                      /* with which the broad cell was fitted; see `mixture` */
    /* cells_prepare derives these. */
    float *inverses;   /* L^-1, likewise */
    double *constants; /* [count, 2]: the terms of the score that are the same for all points, and
                          those of the score of the conditions alone */
} cells;

/* ---- cells.c ---- */

/* Appends a factor. The tape finds its dimension. */
void cell_space_add(cell_space *in, manifold factor, ad_tape *tape);
/* Room for `count` cells, zeroed. Destroy them in any case. */
bool cells_create(cells *c, const cell_space *in, int64_t count, ad_error *error);
void cells_destroy(cells *c);
void cells_copy_one(cells *to, int64_t place, const cells *from, int64_t cell);
void cells_prepare(cells *c, int64_t cell);
/* The end of the mixture that begins at this cell, and its share. */
int64_t mixture_end(const cells *c, int64_t first, double *share);
/* In place, scores become the logarithms of each mixture's share times the cell's probability in
 * it. */
void cells_share_out(const cells *c, double *scores);

/* The cell_score of every cell for each point, as [count, cells]. NULL after an error. */
double *cells_score_all(const cells *c, ad_tape *tape, const float *points, int64_t count);
/* Charts [count, size] of points [count, point_size], each in its cell. NULL after an error. */
float *cells_chart(const cells *c, ad_tape *tape, const float *points, const int32_t *cell,
                   int64_t count);
/* The reverse, as float32 points. */
ad_tensor cells_place(const cells *c, ad_tape *tape, const float *charts, const int32_t *cell,
                      int64_t count);
/* Adds the logarithm of the manifold's volume for each unit of the chart's. */
void cells_add_log_volume(const cells *c, ad_tape *tape, const float *charts, const int32_t *cell,
                          int64_t count, double *sums);
/* Moves a cell's anchor to this place in its chart, and carries its basis along. A zeroed basis
 * becomes a sound one. */
void cells_move(cells *c, int32_t cell, const float *chart, ad_tape *tape);

/* ---- gaussians.c. `scratch` has room for size^2 doubles. ---- */

/* In place, the lower triangle of a symmetric matrix, a column at a time, becomes its L. */
void cholesky_in_place(double *matrix, int64_t size);
/* In place, x becomes L^-1 x, or L'^-1 x. */
void solve_lower(const double *root, double *x, int64_t size);
void solve_lower_transposed(const double *root, double *x, int64_t size);
/* log(share) + the log-density of the chart's known coordinates. With a key, it also fills the gaps
 * with a draw given those. */
double cell_score(const cells *c, int64_t cell, float *chart, const ad_key *key, double *scratch);
/* The same for the conditions alone, for every cell. */
void cells_gate(const cells *c, const float *given, double *scores);
/* In place, from a chart to w, and back. Coordinates that are `absent` are left as they are, and
 * play no part. The first returns the logarithm of the determinant of w by the chart, without the
 * conditions. The second takes the conditions' own values in their places. */
double cell_whiten(const cells *c, int64_t cell, float *chart, const bool *absent, double *scratch);
void cell_colour(const cells *c, int64_t cell, float *w, const bool *absent, double *scratch);

/* ---- mixture.c: fitting one mixture of cells by expectation-maximisation (EM) ---- */

enum { NEAREST = 6 };

/* The few cells that a row is shared among, and the logarithms of their shares. */
typedef struct {
    int32_t cell[NEAREST];
    double log_share[NEAREST];
} sharing;

typedef struct {
    const float *points; /* borrowed, as the pool is */
    int64_t rows;
    ad_pool *pool;
    ad_key key;
    cells now, parents; /* a cell's covariance leans on that of the cell that it was split from */
    double caution;  /* if above 0, it leans on its own variances instead, as if on so many rows */
    sharing *shares; /* [rows] */
    float *charts;   /* [rows, NEAREST, size] */
    double *counts;  /* [cells]: the rows in each */
    int64_t step;
    bool keeps_conditions; /* a split cuts across what the conditions leave open, and not across
                              them */
} mixture;

/* Fill the first four fields and zero the rest. It gets room for `most` cells. Destroy it in any
 * case. */
bool mixture_create(mixture *m, const cell_space *in, int64_t most, ad_error *error);
void mixture_destroy(mixture *m);
/* Makes it one standard normal cell, near the rows. */
bool mixture_begin(mixture *m, ad_error *error);
/* Makes it `count` of these cells. */
void mixture_resume(mixture *m, const cells *from, int64_t first, int64_t count);
bool mixture_take_steps(mixture *m, int steps, ad_error *error);
/* Splits the fullest cells that have enough rows, up to `most` cells in all. */
bool mixture_split(mixture *m, const cells *broad, int64_t most, ad_error *error);
void mixture_drop_small_cells(mixture *m);

/* ---- fit_cells.c ---- */

/* Of `rows` points, the first `held` judge and the rest are fitted. */
typedef struct {
    const float *points;
    int64_t rows, held;
    int64_t most_cells, most_steps;
    ad_key key;
    ad_pool *pool;
} cell_task;

/* Fills zeroed cells with as many as suit the held-out rows. */
bool cells_search(cells *found, const cell_space *in, const cell_task *task, ad_error *error);
/* Fits the same cells to all the rows. */
bool cells_polish(cells *c, const cell_task *task, ad_error *error);

static inline double log_sum_exp(const double *values, int64_t count)
{
    double best = -INFINITY, sum = 0;
    for (int64_t i = 0; i < count; i++)
        best = values[i] > best ? values[i] : best;
    for (int64_t i = 0; i < count; i++)
        sum += values[i] > best - 30 ? exp(values[i] - best) : 0;
    return best + log(sum);
}

#endif
