/* From a column's values to scores, and back. */
#include "columns.h"

void column_destroy(meanflow_column *column)
{
    meanflow_margin *m = column->margin;
    if (m) {
        free(m->atoms);
        free(m->atom_scores);
        free(m->knots);
        free(m->knot_scores);
    }
    free(m);
    free(column->name);
    meanflow_form_destroy(&column->form);
}

int64_t atom_of_value(const meanflow_margin *m, double value)
{
    const int64_t i = count_below(m->atoms, m->atom_count, value);
    return i < m->atom_count && m->atoms[i] == value ? i : -1;
}

/* -1 if there is no such atom. */
static int64_t atom_of_score(const meanflow_margin *m, double score)
{
    for (int64_t i = 0; i < m->atom_count; i++)
        if (m->atom_scores[i] == score)
            return i;
    return -1;
}

/* ---- Rounding ---- */

double close_holes(const meanflow_margin *m, double value)
{
    return value - m->step * (double)count_below(m->atoms, m->atom_count, value);
}

double closed_bound(const meanflow_margin *m, int side)
{
    return close_holes(m, (side < 0 ? m->least : m->most) + side * m->step / 2);
}

static double round_and_open_holes(const meanflow_margin *m, double place)
{
    if (m->step == 0)
        return place;
    double value = m->origin + m->step * round((place - m->origin) / m->step);
    for (int64_t i = 0; i < m->atom_count && m->atoms[i] < value + m->step / 2; i++)
        value += m->step;
    return round(value * m->digits) / m->digits;
}

double meanflow_unround(const meanflow_column *column, double value, double uniform)
{
    const meanflow_margin *m = column->margin;
    if (!m || atom_of_value(m, value) >= 0)
        return value;
    return value + m->step * 0.999 * (uniform - 0.5);
}

/* ---- The map through the knots ---- */

/* The slope between knots i - 1 and i. */
static double slope_before(const meanflow_margin *m, int64_t i)
{
    return (m->knots[i] - m->knots[i - 1]) / (m->knot_scores[i] - m->knot_scores[i - 1]);
}

/* What lies beyond the first knot (side -1) or the last (1). */
typedef struct {
    double knot, score, slope;
    double room; /* up to the bound */
} tail;

static tail tail_of(const meanflow_margin *m, int side)
{
    const int64_t outer = side < 0 ? 0 : m->knot_count - 1;
    return (tail){.knot = m->knots[outer],
                  .score = m->knot_scores[outer],
                  .slope = slope_before(m, side < 0 ? 1 : outer),
                  .room = fabs(closed_bound(m, side) - m->knots[outer])};
}

double score_along(const meanflow_margin *m, double place)
{
    const int64_t i = count_below(m->knots, m->knot_count, place);
    if (i > 0 && i < m->knot_count)
        return m->knot_scores[i] - (m->knots[i] - place) / slope_before(m, i);
    const int side = i == 0 ? -1 : 1;
    const tail t = tail_of(m, side);
    double beyond = fabs(place - t.knot);
    if (isfinite(t.room)) /* a value on the bound must have a finite score */
        beyond = -t.room * log1p(-fmin(beyond / t.room, 0.999));
    return t.score + side * beyond / t.slope;
}

static double place_of(const meanflow_margin *m, double score, double *log_of_slope)
{
    const int64_t i = count_below(m->knot_scores, m->knot_count, score);
    if (i > 0 && i < m->knot_count) {
        if (log_of_slope)
            *log_of_slope = log(slope_before(m, i));
        return m->knots[i] - (m->knot_scores[i] - score) * slope_before(m, i);
    }
    const int side = i == 0 ? -1 : 1;
    const tail t = tail_of(m, side);
    const double beyond = fabs(score - t.score) * t.slope;
    if (log_of_slope)
        *log_of_slope = log(t.slope) - beyond / t.room;
    return t.knot + side * (isfinite(t.room) ? -t.room * expm1(-beyond / t.room) : beyond);
}

/* ---- Any column ---- */

double meanflow_score_of(const meanflow_column *c, double value)
{
    const meanflow_margin *m = c->margin;
    if (isnan(value))
        return NAN;
    if (!m)
        return c->scale == 0 ? 0 : ((c->positive ? log(value) : value) - c->offset) / c->scale;
    const int64_t atom = atom_of_value(m, value);
    if (atom >= 0)
        return m->atom_scores[atom];
    return m->only_atoms ? NAN : score_along(m, close_holes(m, value));
}

double meanflow_value_of(const meanflow_column *c, double score)
{
    const meanflow_margin *m = c->margin;
    if (m) {
        const int64_t atom = atom_of_score(m, score);
        if (atom >= 0)
            return m->atoms[atom];
        if (m->only_atoms || isnan(score))
            return NAN;
        return fmin(fmax(round_and_open_holes(m, place_of(m, score, NULL)), m->least), m->most);
    }
    double value = c->offset + c->scale * score;
    if (c->period > 0) {
        value -= c->period * floor((value - c->lowest) / c->period);
        return value >= c->lowest + c->period ? c->lowest : value;
    }
    return c->positive ? exp(value) : value;
}

double log_slope(const meanflow_column *c, double score)
{
    const meanflow_margin *m = c->margin;
    if (!m)
        return log(c->scale) + (c->positive ? c->offset + c->scale * score : 0);
    double logarithm = 0;
    if (!m->only_atoms && atom_of_score(m, score) < 0)
        place_of(m, score, &logarithm);
    return logarithm;
}

bool meanflow_is_possible(const meanflow_column *c, double value)
{
    const meanflow_margin *m = c->margin;
    if (isnan(value))
        return true;
    if (m)
        return atom_of_value(m, value) >= 0 ||
               (!m->only_atoms && value >= m->least && value <= m->most);
    /* A file may hold a constant in float32. */
    const double constant = meanflow_value_of(c, 0);
    return c->scale != 0 || fabs(value - constant) <= 1e-7 * fabs(constant);
}

bool meanflow_is_outlier(const meanflow_column *c, double value)
{
    return c->margin && (value < c->margin->lower_fence || value > c->margin->upper_fence);
}
