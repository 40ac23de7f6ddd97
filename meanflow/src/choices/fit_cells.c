/* Finding the cells.
 *
 * A *search* begins with one broad cell. In each *round* it splits the fullest cells and fits them
 * anew, which gives ever finer mixtures. The cells that are kept are a blend of the rounds, in the
 * shares that best predict the held-out rows: fine cells give detail, and coarse ones cover the
 * rows that those would miss. While there is room, further searches with other splits join the
 * blend, which smooths away their accidents. */
#include "cells.h"

enum { MOST_ROUNDS = 24, MOST_SEARCHES = 4 };
enum { TILE = 128, STEPS_IN_A_ROUND = 12, MOST_ROOT_VALUES = 1 << 20 };

typedef struct {
    const cell_task *task;
    int64_t most; /* cells in all */
    mixture mixture;
    cells found[MOST_SEARCHES]
               [MOST_ROUNDS]; /* round 0 is the broad cell, in the first search only */
    int searches, rounds;
    double shares[MOST_ROUNDS];
    /* Log-densities of the held-out rows: [MOST_ROUNDS, held], summed over the searches; then
     * [held] for the best blend so far, and [held] for the one being tried. */
    double *densities, *best, *tried;
} blend;

/* ---- Judging ---- */

/* The log-density of each held-out row, given its conditions. */
static void judge_tile(void *context, ad_tape *tape, int64_t tile)
{
    const blend *b = context;
    const cells *c = &b->mixture.now;
    const int64_t first = tile * TILE, count = least(TILE, b->task->held - first);
    const float *points = b->task->points + first * c->in->space.point_size;
    double *scores = cells_score_all(c, tape, points, count);
    for (int64_t i = 0; scores && i < count; i++, scores += c->count) {
        b->tried[first + i] = log_sum_exp(scores, c->count);
        cells_gate(c, points + i * c->in->space.point_size, scores);
        b->tried[first + i] -= log_sum_exp(scores, c->count);
    }
}

static bool judge(blend *b, ad_error *error)
{
    return ad_pool_run(b->task->pool, judge_tile, b, (b->task->held + TILE - 1) / TILE, error);
}

/* Whether the tried densities are better by more than chance would make them. If so, they are kept.
 */
static bool is_better(const blend *b)
{
    nn_tally gain = {0};
    for (int64_t i = 0; i < b->task->held; i++)
        nn_tally_add(&gain, b->tried[i] - b->best[i]);
    if (gain.count < 2 || !(gain.mean > 1e-3 + sqrt(gain.squares) / (gain.count - 1)))
        return false;
    memcpy(b->best, b->tried, (size_t)b->task->held * sizeof(double));
    return true;
}

/* Sets the shares of the first rounds by EM, and the tried densities to those of their blend. */
static void fit_shares(blend *b, int rounds)
{
    const int64_t held = b->task->held;
    for (int r = 0; r < rounds; r++)
        b->shares[r] = 1.0 / rounds;
    for (int step = 0; step < 60 && held > 0; step++) {
        double sums[MOST_ROUNDS] = {0}, terms[MOST_ROUNDS], log_shares[MOST_ROUNDS];
        for (int r = 0; r < rounds; r++)
            log_shares[r] = log(b->shares[r] / (r > 0 ? b->searches : 1));
        for (int64_t i = 0; i < held; i++) {
            for (int r = 0; r < rounds; r++)
                terms[r] = log_shares[r] + b->densities[r * held + i];
            b->tried[i] = log_sum_exp(terms, rounds);
            for (int r = 0; r < rounds; r++)
                sums[r] += exp(terms[r] - b->tried[i]);
        }
        for (int r = 0; r < rounds; r++)
            b->shares[r] = sums[r] / (double)held;
    }
}

/* ---- Searching ---- */

static bool keep_round(blend *b, int search, int round, ad_error *error)
{
    cells *kept = &b->found[search][round];
    cells_destroy(kept);
    if (!cells_create(kept, b->mixture.now.in, b->mixture.now.count, error))
        return false;
    for (int64_t cell = 0; cell < kept->count; cell++)
        cells_copy_one(kept, cell, &b->mixture.now, cell);
    double *sums = b->densities + round * b->task->held;
    for (int64_t i = 0; i < b->task->held; i++)
        sums[i] = search == 0 ? b->tried[i] : log_sum_exp((double[]){sums[i], b->tried[i]}, 2);
    return true;
}

/* Few rows in many dimensions show correlations that are not there, so it begins with the most
 * caution, and lets go while that helps. */
static bool fit_broad_cell(blend *b, ad_error *error)
{
    mixture *m = &b->mixture;
    const double size = (double)m->now.in->size, rows = (double)m->rows;
    /* With hardly more rows than dimensions, even one cell would crowd its samples about them. */
    const double least_caution = rows < 10 * size ? 2 * size * size / rows : 0;
    m->caution = fmax(4 * size, least_caution);
    if (!mixture_begin(m, error) || !mixture_take_steps(m, 4, error))
        return false;
    for (int i = 0; i < 12; i++) {
        if (!mixture_take_steps(m, 2, error) || !judge(b, error))
            return false;
        if (i == 0)
            memcpy(b->best, b->tried, (size_t)b->task->held * sizeof(double));
        else if (!is_better(b))
            break;
        if (!keep_round(b, 0, 0, error))
            return false;
        b->found[0][0].caution = m->caution;
        m->caution /= 5;
        if (m->caution < least_caution)
            break;
    }
    b->searches = b->rounds = 1;
    return true;
}

static bool take_round(blend *b, int search, int round, int64_t most, ad_error *error)
{
    if (!mixture_split(&b->mixture, &b->found[0][0], most, error) ||
        !mixture_take_steps(&b->mixture, STEPS_IN_A_ROUND, error))
        return false;
    mixture_drop_small_cells(&b->mixture);
    return judge(b, error) && keep_round(b, search, round, error);
}

static void begin_search(blend *b, int search)
{
    mixture_resume(&b->mixture, &b->found[0][0], 0, 1);
    b->mixture.key = ad_fold(b->task->key, (uint64_t)search);
}

/* It goes on past a few rounds that do not help, because a winding curve gains only from many
 * cells. */
static bool search_first(blend *b, ad_error *error)
{
    const mixture *m = &b->mixture;
    begin_search(b, 0);
    for (int64_t round = 1, room = b->most - 1; round < MOST_ROUNDS;
         round++, room -= m->now.count) {
        const int64_t before = m->now.count,
                      patience = m->now.in->size <= 16 && before < 32 ? 5 : 2;
        if (round >= b->rounds + patience || room <= before || b->task->held < 2 ||
            m->step + STEPS_IN_A_ROUND > b->task->most_steps)
            break;
        if (!take_round(b, 0, (int)round, room, error))
            return false;
        /* Among many cells, this means that they have become too small to split. */
        if (before >= 8 && m->now.count <= before + before / 8)
            break;
        fit_shares(b, (int)round + 1);
        b->rounds = is_better(b) ? (int)round + 1 : b->rounds;
    }
    fit_shares(b, b->rounds);
    return true;
}

/* A round with hardly any share is not worth its cells. */
static bool is_kept(const blend *b, int search, int round)
{
    return round == 0 ? search == 0 : b->shares[round] > 0.002;
}

static int64_t count_kept(const blend *b)
{
    int64_t count = 0;
    for (int i = 0; i < b->searches * b->rounds; i++)
        count += is_kept(b, i / b->rounds, i % b->rounds)
                     ? b->found[i / b->rounds][i % b->rounds].count
                     : 0;
    return count;
}

/* The further searches make no more cells in a round than the first did. */
static bool search_again(blend *b, ad_error *error)
{
    int64_t of_one = 0;
    for (int round = 0; round < b->rounds; round++)
        of_one += b->found[0][round].count;
    const int64_t steps = b->mixture.step;
    while (b->rounds > 1 && b->searches < MOST_SEARCHES && (b->searches + 1) * of_one <= b->most &&
           b->mixture.step + steps <= b->task->most_steps) {
        begin_search(b, b->searches);
        for (int round = 1; round < b->rounds; round++)
            if (!take_round(b, b->searches, round, b->found[0][round].count, error))
                return false;
        b->searches++;
    }
    fit_shares(b, b->rounds);
    return true;
}

/* ---- The whole ---- */

/* Copies a mixture's cells, with shares that add up to this one. */
static void copy_mixture(cells *to, int64_t first, const cells *from, double share)
{
    double total = 0;
    for (int64_t cell = 0; cell < from->count; cell++)
        total += exp((double)from->log_shares[cell]);
    for (int64_t cell = 0; cell < from->count; cell++) {
        cells_copy_one(to, first + cell, from, cell);
        to->log_shares[first + cell] += (float)log(share / total);
        cells_prepare(to, first + cell);
    }
}

/* The shares that predict best put too many samples between the rows, since a coarse cell covers
 * the empty places along with the sparse ones. Lowering them costs the density little. */
static void temper(blend *b)
{
    int main = 0;
    for (int round = 0; round < b->rounds; round++)
        main = b->shares[round] > b->shares[main] ? round : main;
    for (int round = 0; round < main; round++)
        b->shares[round] *=
            pow(0.55, log2((double)b->found[0][main].count / (double)b->found[0][round].count));
}

/* The broad cell always keeps a share, for rows that are unlike any so far. */
static bool gather(blend *b, cells *found, ad_error *error)
{
    temper(b);
    if (!cells_create(found, b->mixture.now.in, count_kept(b), error))
        return false;
    found->caution = b->found[0][0].caution;
    b->shares[0] = fmax(b->shares[0], 0.5 / (double)b->task->rows);
    double total = 0;
    for (int round = 0; round < b->rounds; round++)
        total += is_kept(b, 0, round) ? b->shares[round] : 0;
    int64_t first = 0;
    for (int i = 0; i < b->searches * b->rounds; i++) {
        const int search = i / b->rounds, round = i % b->rounds;
        if (!is_kept(b, search, round))
            continue;
        copy_mixture(found, first, &b->found[search][round],
                     b->shares[round] / total / (round > 0 ? b->searches : 1));
        for (int64_t cell = 0; cell < b->found[search][round].count; cell++)
            found->mixtures[first++] = (float)i;
    }
    return true;
}

/* Also gives the sum of the held-out rows' log-densities. */
static bool find_blend(cells *found, bool keeps_conditions, double *density, const cell_space *in,
                       const cell_task *task, ad_error *error)
{
    const int64_t held = task->held;
    blend *b = nn_allocate(1, sizeof *b, error);
    if (!b)
        return false;
    *b = (blend){.task = task,
                 .most = least(task->most_cells, 1 + MOST_ROOT_VALUES / (in->size * in->size)),
                 .mixture = {.points = task->points + held * in->space.point_size,
                             .rows = task->rows - held,
                             .pool = task->pool,
                             .key = task->key,
                             .keeps_conditions = keeps_conditions},
                 .densities = nn_allocate((MOST_ROUNDS + 2) * held, sizeof(double), error)};
    bool ok = b->densities && mixture_create(&b->mixture, in, b->most, error);
    if (ok) {
        b->best = b->densities + MOST_ROUNDS * held;
        b->tried = b->best + held;
        ok = fit_broad_cell(b, error) && search_first(b, error) && search_again(b, error) &&
             gather(b, found, error);
    }
    for (int64_t i = 0; ok && i < held; i++)
        *density += b->tried[i];
    for (int i = 0; i < MOST_SEARCHES * MOST_ROUNDS; i++)
        cells_destroy(&b->found[i / MOST_ROUNDS][i % MOST_ROUNDS]);
    mixture_destroy(&b->mixture);
    free(b->densities);
    free(b);
    return ok;
}

/* A response that bends needs cuts across the conditions. One that only shifts a shape is better
 * served by cells that span them. */
bool cells_search(cells *found, const cell_space *in, const cell_task *task, ad_error *error)
{
    cells other = {0};
    double density = 0, of_other = 0;
    const bool ok = find_blend(found, false, &density, in, task, error) &&
                    (in->given == 0 || find_blend(&other, true, &of_other, in, task, error));
    if (in->given > 0 && of_other > density) {
        const cells better = other;
        other = *found;
        *found = better;
    }
    cells_destroy(&other);
    return ok;
}

bool cells_polish(cells *c, const cell_task *task, ad_error *error)
{
    mixture m = {.points = task->points, .rows = task->rows, .pool = task->pool, .key = task->key};
    bool ok = mixture_create(&m, c->in, c->count, error);
    for (int64_t first = 0; ok && first < c->count; first += m.now.count) {
        double share = 0;
        mixture_resume(&m, c, first, mixture_end(c, first, &share) - first);
        m.caution = first == 0 ? c->caution : 0;
        ok = mixture_take_steps(&m, 2, error);
        copy_mixture(c, first, &m.now, share);
    }
    mixture_destroy(&m);
    return ok;
}
