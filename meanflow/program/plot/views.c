/* Flat views of points on a manifold: maps, pairs of columns, and where a rotation sends the axes.
 */
#include "canvas.h"
#include "plot.h"

enum {
    SIDE = 400,
    PICTURE_WIDTH = 4 * SIDE,
    MAP_HEIGHT = 430,
    CURVES_HEIGHT = 280,
    BINS = 60,
    MOST_IN_LEGEND = 10
};

typedef struct {
    meanflow_view of;
    panel panel;
    bool wide;
    double
        extra_turn; /* added to the lower half of x, if the points straddle the ends of its range */
} view;

typedef struct {
    const meanflow_schema *schema;
    const point_set *sets;
    int set_count, count;
    const training_log *log;
    view views[MEANFLOW_MAX_VIEWS];
    double width, height;
} figure;

point_set decoded_set(const char *title, const meanflow_schema *schema, ad_tensor points,
                      ad_tensor labels)
{
    ad_tape *tape = ad_tape_of(points);
    int64_t count = ad_dim(points, 0), point_size = ad_dim(points, 1),
            size = ad_shape_count(schema->row_shape);
    float *values = ad_tape_buffer(tape, (size_t)ad_count(points) * sizeof(float));
    double *rows = ad_tape_buffer(tape, (size_t)(count * size) * sizeof(double));
    int32_t *classes = ad_tape_buffer(tape, (size_t)count * sizeof(int32_t));
    if (!ad_read(points, AD_F32, values, ad_count(points)) ||
        !ad_read(ad_is_none(labels) ? ad_full(tape, AD_I32, AD_SHAPE(count), 0) : labels, AD_I32,
                 classes, count))
        return (point_set){title};
    for (int64_t i = 0; i < count; i++)
        meanflow_decode(schema, values + i * point_size, rows + i * size);
    return (point_set){title, count, rows, classes};
}

static void locate_in_range(const figure *f, const view *v, const double *row, double xy[2])
{
    if (v->of.x) {
        xy[0] = row[v->of.x->position];
        xy[1] = v->of.y ? row[v->of.y->position] : 0;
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

static void locate(const figure *f, const view *v, const double *row, double xy[2])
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

/* The first set fixes the ranges, so that a stray sample cannot squeeze the data into a corner. */
static void add_view(figure *f, meanflow_view of)
{
    view v = {.of = of};
    const bool is_map = of.is_map;
    axis *x = &v.panel.x, *y = &v.panel.y;
    *x = empty_axis(of.x_label, of.y && of.x->positive);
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
    v.wide = widen(x, v.of.x ? v.of.x->lowest : -180, turn) && is_map;
    if (v.wide)
        *y = (axis){y->label, -turn / 4, turn / 4, .tick = x->tick / 2};
    else
        widen(y, v.of.y ? v.of.y->lowest : 0, v.of.y ? v.of.y->period : 0);
    f->views[f->count++] = v;
}

/* Each view takes one panel for each set. Returns the width used. */
static double arrange(figure *f)
{
    double left = 0, row_height = 0, widest = 0;
    for (view *v = f->views; v < f->views + f->count; v++) {
        v->panel.width = v->wide ? 2 * SIDE : SIDE;
        v->panel.height = v->wide ? MAP_HEIGHT : SIDE;
        if (left + f->set_count * v->panel.width > PICTURE_WIDTH) {
            f->height += row_height;
            left = row_height = 0;
        }
        v->panel.left = left;
        v->panel.top = f->height;
        left += f->set_count * v->panel.width;
        row_height = fmax(row_height, v->panel.height);
        widest = fmax(widest, left);
    }
    f->height += row_height;
    return widest;
}

static void count_bins(const view *v, const point_set *set, int64_t size, double shares[BINS])
{
    memset(shares, 0, BINS * sizeof(double));
    for (int64_t i = 0; i < set->count; i++) {
        double bin = (set->rows[i * size + v->of.x->position] - v->panel.x.low) /
                     (v->panel.x.high - v->panel.x.low) * BINS;
        if (bin >= 0 && bin < BINS)
            shares[(int)bin] += 1 / (double)set->count;
    }
}

static void draw_histogram(cairo_t *cairo, const figure *f, const view *v, panel p,
                           const point_set *set)
{
    double shares[BINS], width = (p.x.high - p.x.low) / BINS;
    p.y = empty_axis(p.y.label.text, false);
    axis_include(&p.y, 0);
    for (int other = 0; other < f->set_count; other++) {
        count_bins(v, &f->sets[other], f->schema->column_count, shares);
        for (int i = 0; i < BINS; i++)
            axis_include(&p.y, 1.05 * shares[i]);
    }
    draw_axes(cairo, &p, set->title);
    count_bins(v, set, f->schema->column_count, shares);
    set_colour(cairo, 0, 0.8);
    for (int i = 0; i < BINS; i++) {
        double left = panel_x(&p, p.x.low + i * width), top = panel_y(&p, shares[i]);
        cairo_rectangle(cairo, left, top, panel_x(&p, p.x.low + (i + 1) * width) - left,
                        panel_y(&p, 0) - top);
    }
    cairo_fill(cairo);
}

static void draw_scatter(cairo_t *cairo, const figure *f, const view *v, panel p,
                         const point_set *set)
{
    int64_t outside = 0;
    for (int64_t i = 0; i < set->count; i++) {
        double xy[2];
        locate(f, v, set->rows + i * f->schema->column_count, xy);
        set_colour(cairo, set->labels[i], set->count > 2000 ? 0.45 : 0.7);
        if (panel_holds(&p, xy[0], xy[1]))
            draw_dot(cairo, panel_x(&p, xy[0]), panel_y(&p, xy[1]), set->count > 2000 ? 1.1 : 1.8);
        else
            outside++;
    }
    nn_text title = {""};
    nn_append(&title, outside ? "%s (%lld outside)" : "%s", set->title, (long long)outside);
    draw_axes(cairo, &p, title.text);
    for (int i = 0;
         v == f->views && set == f->sets && i < least(f->schema->classes, MOST_IN_LEGEND); i++) {
        set_colour(cairo, i, 1);
        draw_legend(cairo, &p, i, f->schema->class_names[i]);
    }
}

static void draw_log(cairo_t *cairo, const training_log *log, panel p, const char *title,
                     const int *columns, const char *const *names, int count)
{
    p.x = empty_axis("step", false);
    p.y = empty_axis("", true);
    for (int64_t i = 0; i < log->count; i++) {
        axis_include(&p.x, log->rows[i][LOG_STEP]);
        for (int j = 0; j < count; j++)
            axis_include(&p.y, log->rows[i][columns[j]]);
    }
    axis_include(&p.x, 0);
    axis_pad(&p.x);
    axis_pad(&p.y);
    draw_axes(cairo, &p, title);
    for (int j = 0; j < count; j++) {
        set_colour(cairo, j / 2, j % 2 ? 0.4 : 1);
        draw_curve(cairo, &p, &log->rows[0][LOG_STEP], &log->rows[0][columns[j]], log->count,
                   LOG_COLUMNS);
        draw_legend(cairo, &p, j, names[j]);
    }
}

static void paint(cairo_t *cairo, const void *context)
{
    const figure *f = context;
    for (const view *v = f->views; v < f->views + f->count; v++) {
        panel p = v->panel;
        for (int i = 0; i < f->set_count; i++, p.left += p.width)
            (v->of.x && !v->of.y ? draw_histogram : draw_scatter)(cairo, f, v, p, &f->sets[i]);
    }
    if (!f->log)
        return;
    draw_log(cairo, f->log, (panel){0, f->height, f->width / 2, CURVES_HEIGHT}, "training loss",
             (int[]){LOG_LOSS}, (const char *[]){""}, 1);
    draw_log(cairo, f->log, (panel){f->width / 2, f->height, f->width / 2, CURVES_HEIGHT},
             "MMD on validation rows",
             (int[]){LOG_COARSE, LOG_COARSE_FLOOR, LOG_FINE, LOG_FINE_FLOOR},
             (const char *[]){"coarse", "its floor", "fine", "its floor"}, 4);
}

bool plot_sets(const char *path, const meanflow_schema *schema, const point_set *sets, int count,
               const training_log *log, ad_error *error)
{
    figure f = {schema, sets, count, .log = log && log->count > 0 ? log : NULL};
    const meanflow_views views = meanflow_choose_views(schema);
    for (int i = 0; count > 0 && i < views.count; i++)
        add_view(&f, views.each[i]);
    f.width = fmax(arrange(&f), f.log ? 2 * SIDE : 0);
    return draw_picture(path, (int)f.width, (int)f.height + (f.log ? CURVES_HEIGHT : 0), paint, &f,
                        error);
}
