/* Flat views of points on a manifold: maps, pairs of columns, and where a rotation sends the axes.
 */
#include "picture.h"

static void locate_in_range(const picture_of_sets *f, const view *v, const double *row,
                            double xy[2])
{
    if (v->of.x) {
        xy[0] = row[v->of.x->position];
        xy[1] = row[v->of.y->position];
        return;
    }
    float point[NN_MAX_COLUMNS + MEANFLOW_MAX_FACTORS];
    int64_t fault;
    xy[0] = xy[1] = NAN;
    if (!meanflow_encode(f->schema, row, point, &fault, NULL))
        return;
    double direction[3];
    v->of.direction(point + v->of.first, v->of.axis, direction);
    xy[0] = atan2(direction[1], direction[0]) * 180 / AD_PI;
    xy[1] = atan2(direction[2], hypot(direction[0], direction[1])) * 180 / AD_PI;
}

static void locate(const picture_of_sets *f, const view *v, const double *row, double xy[2])
{
    locate_in_range(f, v, row, xy);
    if (xy[0] < (v->of.x ? v->of.x->lowest : -180) + v->extra_turn / 2)
        xy[0] += v->extra_turn;
}

/* An angle that fills most of its range gets all of it. */
static bool widen(axis *a, double lowest, double span)
{
    if (span == 0 || a->high - a->low < 0.6 * span) {
        axis_pad(a);
        return false;
    }
    *a = (axis){a->label, lowest, lowest + span, .tick = span > 10 ? span / 6 : 0};
    return true;
}

/* Leaves out a few far values, which would squeeze the rest into a corner. */
static void fit_to_column(axis *a, const picture_of_sets *f, const meanflow_column *column)
{
    a->column = column;
    if (column->form.kind == MEANFLOW_CATEGORY) {
        a->low = -0.5;
        a->high = (double)column->form.name_count - 0.5;
        a->tick = ceil((double)column->form.name_count / 12);
    } else if (column->period == 0 && !column->positive) {
        trim_range(f, column, &a->low, &a->high);
    }
}

/* The first set fixes the ranges, so that a stray sample cannot squeeze the data into a corner. */
static void add_view(picture_of_sets *f, meanflow_view of)
{
    view v = {.of = of};
    const bool is_map = of.is_map;
    axis *x = &v.panel.x, *y = &v.panel.y;
    *x = empty_axis(of.x_label, of.x && of.x->positive);
    *y = empty_axis(of.y_label, of.y && of.y->positive);
    double turn = v.of.x ? v.of.x->period : 360;
    view shifted = v;
    shifted.extra_turn = is_map ? turn : 0;
    for (int64_t i = 0; i < f->sets[0].count; i++) {
        double xy[2];
        locate(f, &shifted, f->sets[0].rows + i * f->schema->column_count, xy);
        axis_include(&shifted.panel.x, xy[0]);
        locate(f, &v, f->sets[0].rows + i * f->schema->column_count, xy);
        axis_include(x, xy[0]);
        axis_include(y, xy[1]);
    }
    if (shifted.panel.x.high - shifted.panel.x.low < (x->high - x->low) / 2) {
        *x = shifted.panel.x;
        v.extra_turn = turn;
    }
    if (of.x && !is_map) {
        fit_to_column(x, f, of.x);
        fit_to_column(y, f, of.y);
    }
    v.wide = widen(x, v.of.x ? v.of.x->lowest : -180, turn) && is_map;
    if (v.wide)
        *y = (axis){y->label, -turn / 4, turn / 4, .tick = x->tick / 2};
    else
        widen(y, v.of.y ? v.of.y->lowest : 0, v.of.y ? v.of.y->period : 0);
    f->views[f->count++] = v;
}

/* ---- The response to a condition ---- */

/* The share of y's variance that lies between eight stretches of x. */
static double dependence(const picture_of_sets *f, const meanflow_column *x,
                         const meanflow_column *y)
{
    enum { STRETCHES = 8 };
    const int64_t width = f->schema->column_count;
    nn_tally within[STRETCHES] = {{0}}, all = {0};
    for (const double *row = f->sets->rows; row < f->sets->rows + f->sets->count * width;
         row += width) {
        const double place = x->form.name_count > 0
                                 ? fmod(row[x->position], STRETCHES)
                                 : STRETCHES / 2.0 + 2 * meanflow_score_of(x, row[x->position]);
        const double score = meanflow_score_of(y, row[y->position]);
        if (isnan(place) || isnan(score))
            continue;
        nn_tally_add(&within[(int)fmin(fmax(place, 0), STRETCHES - 1)], score);
        nn_tally_add(&all, score);
    }
    double left = 0;
    for (int i = 0; i < STRETCHES; i++)
        left += within[i].squares;
    return all.squares > 0 ? 1 - left / all.squares : 0;
}

/* Each of the first conditions, against the modelled column that follows it most. */
static void add_responses(picture_of_sets *f)
{
    const meanflow_schema *schema = f->schema;
    const meanflow_column *given = schema->columns + meanflow_modelled_columns(schema);
    for (const meanflow_column *x = given; x < given + least(schema->given, MOST_RESPONSES); x++) {
        const meanflow_column *y = schema->columns;
        double most = -1;
        for (const meanflow_column *other = schema->columns; other < given; other++) {
            const double own = dependence(f, x, other);
            y = own > most ? other : y;
            most = fmax(most, own);
        }
        add_view(f, (meanflow_view){.x = x, .y = y, .x_label = x->name, .y_label = y->name});
        nn_append(&f->views[f->count - 1].panel.x.label, " (given)");
    }
    if (schema->given > MOST_RESPONSES)
        nn_append(&f->note, "Only the first %d of %lld conditions are shown. ", MOST_RESPONSES,
                  (long long)schema->given);
}

void add_views(picture_of_sets *f)
{
    const meanflow_views views = meanflow_choose_views(f->schema);
    for (int i = 0; i < views.count; i++)
        add_view(f, views.each[i]);
    if (views.left_out > 0)
        nn_append(&f->note, "%d later pairs of columns are left out. ", views.left_out);
    add_responses(f);
}

/* ---- Drawing ---- */

/* The rows of one category are spread out, so that their number shows. */
static double jitter(const meanflow_column *column, int64_t row)
{
    if (!column || column->form.kind != MEANFLOW_CATEGORY)
        return 0;
    return 0.7 * (ad_random_uniform(ad_seed((uint64_t)column->position), row) - 0.5);
}

void draw_view(cairo_t *cairo, const picture_of_sets *f, const view *v, panel p,
               const point_set *set)
{
    int64_t outside = 0;
    for (int64_t i = 0; i < set->count; i++) {
        double xy[2];
        locate(f, v, set->rows + i * f->schema->column_count, xy);
        const double x = xy[0] + jitter(v->of.x, i), y = xy[1] + jitter(v->of.y, i);
        const bool has_no_class = f->schema->classes > 0 && set->labels[i] == f->schema->classes;
        set_colour(cairo, has_no_class ? -1 : set->labels[i], set->count > 2000 ? 0.45 : 0.7);
        if (panel_holds(&p, x, y))
            draw_dot(cairo, panel_x(&p, x), panel_y(&p, y), set->count > 2000 ? 1.1 : 1.8);
        else
            outside += !isnan(x + y);
    }
    nn_text title = {""};
    nn_append(&title, outside ? "%s (%lld outside)" : "%s", set->title, (long long)outside);
    draw_axes(cairo, &p, title.text);
}
