/* The density of a model that chooses: the probability of a row's options, times the flow's density
 * of its offsets, summed over the cells that the row may have come from. */
#include "chooser.h"
#include "normal.h"

/* A cell whose normal distribution scores this far below their sum adds nothing that shows. */
static const double negligible = 9;

static bool has_gap(const pieces *p, int64_t row)
{
    const int64_t size = p->chooser->domain.space.point_size;
    for (int64_t j = 0; j < size; j++)
        if (isnan(p->points[row * size + j]))
            return true;
    return false;
}

/* Copies the listed rows, and takes them apart. */
static bool select_rows(pieces *some, const pieces *all, const int64_t *rows, int64_t count)
{
    const int64_t size = all->chooser->domain.space.point_size, given = all->chooser->domain.given;
    if (!pieces_create(some, all->chooser, all->tape, count))
        return false;
    for (int64_t i = 0; i < count; i++) {
        memcpy(some->points + i * size, all->points + rows[i] * size, (size_t)size * sizeof(float));
        memcpy(some->given + i * given, all->given + rows[i] * given,
               (size_t)given * sizeof(float));
        some->labels[i] = all->labels[rows[i]];
    }
    take_apart(some);
    return !ad_tape_error(all->tape);
}

/* Replaces the pieces' log_factors with the log-density of each row together with its cell. */
static void score_pieces(const pieces *p, const meanflow_field *outer, int64_t steps)
{
    const meanflow_chooser *c = p->chooser;
    const ad_dtype dtype = outer->weights.block.dtype;
    const meanflow_field flow = {.model = outer->model->flow,
                                 .weights = outer->weights,
                                 .condition = flow_condition(p, dtype)};
    ad_tensor offsets =
        ad_cast(ad_from(p->tape, AD_F32, AD_SHAPE(p->count, c->flow_size), p->offsets), dtype);
    ad_tensor of_options = log_probability(
        p, (nn_weights){.tape = p->tape, .block = c->weights, .frozen = true}, true);
    double *sums = BUFFER(p->tape, double, p->count);
    if (!ad_read(ad_add(meanflow_log_density(&flow, offsets, steps), ad_cast(of_options, dtype)),
                 AD_F64, sums, p->count))
        return;
    /* An absent coordinate is 0, and the flow has counted it as a standard normal one. */
    for (int64_t row = 0; row < p->count; row++) {
        int64_t absent = c->flow_size - c->curved - c->flat;
        for (const slot *s = c->slots; s < c->slots + c->domain.space.point_size; s++)
            absent += s->offset >= 0 && is_absent(c, p->options + row * c->choice_count, s);
        p->log_factors[row] += sums[row] - (double)absent * normal_log_density(0);
    }
}

/* Lists each row once for each cell that counts. */
static int64_t list_pairs(const pieces *whole, int64_t *rows, int32_t *cell)
{
    const cells *c = &whole->chooser->cells;
    const double *scores =
        c->count > 0 ? cells_score_all(c, whole->tape, whole->cell_points, whole->count) : NULL;
    int64_t count = 0;
    for (int64_t row = 0; row < whole->count; row++) {
        const double *own = scores ? scores + row * c->count : NULL,
                     total = own ? log_sum_exp(own, c->count) : 0;
        for (int32_t i = 0; i < (own ? c->count : 1); i++) {
            /* Cell 0 is the broad one. */
            if (i == 0 || own[i] > total - negligible) {
                rows[count] = row;
                cell[count++] = i;
            }
        }
    }
    return count;
}

static void add_over_cells(const pieces *whole, const meanflow_field *field, int64_t steps,
                           double *densities)
{
    const meanflow_chooser *c = whole->chooser;
    int64_t *rows = BUFFER(whole->tape, int64_t, whole->count * (c->cells.count + 1));
    int32_t *cell = BUFFER(whole->tape, int32_t, whole->count * (c->cells.count + 1));
    pieces pairs;
    if (!cell || !select_rows(&pairs, whole, rows, list_pairs(whole, rows, cell)))
        return;
    for (int64_t i = 0; c->cells.count > 0 && i < pairs.count; i++)
        pairs.options[i * c->choice_count + c->cell_choice] = cell[i];
    if (c->cells.count > 0)
        enter_cells(&pairs, ad_seed(0), true);
    score_pieces(&pairs, field, steps);
    for (int64_t row = 0; row < whole->count; row++)
        densities[row] = -INFINITY;
    for (int64_t i = 0; i < pairs.count; i++) {
        const double before = densities[rows[i]], term = pairs.log_factors[i];
        if (isfinite(term)) /* a row too far out for float32 has density 0 */
            densities[rows[i]] = fmax(before, term) + log1p(exp(-fabs(before - term)));
    }
}

ad_tensor log_density_with_choices(const meanflow_field *field, ad_tensor x, int64_t steps)
{
    const meanflow_chooser *c = field->model->chooser;
    ad_tape *tape = ad_tape_of(x);
    const int64_t count = ad_dim(x, 0);
    pieces all, whole;
    int64_t *complete = BUFFER(tape, int64_t, count), kept = 0;
    double *densities = BUFFER(tape, double, 2 * count);
    if (!c->choices || !pieces_create(&all, c, tape, count) ||
        !pieces_read_condition(&all, field->condition) ||
        !ad_read(x, AD_F32, all.points, count * c->domain.space.point_size))
        return ad_fail(tape, "a likelihood needs a fitted model, and points of its space");
    for (int64_t row = 0; row < count; row++) {
        densities[row] = densities[count + row] = NAN;
        if (!has_gap(&all, row))
            complete[kept++] = row;
    }
    if (kept > 0 && select_rows(&whole, &all, complete, kept))
        add_over_cells(&whole, field, (steps + 3) / 4, densities + count);
    for (int64_t i = 0; i < kept; i++)
        densities[complete[i]] = densities[count + i];
    return ad_from_doubles(tape, ad_dtype_of(x), AD_SHAPE(count, 1), densities);
}
