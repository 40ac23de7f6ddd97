/* A comparison as a picture. */
#include "plot/canvas.h"
#include "results.h"

enum { PANEL_WIDTH = 440, CURVE_HEIGHT = 300, CASE_HEIGHT = 18, NAME_ROOM = 150, MOST_ACROSS = 4 };

static const char *first_metric(const results *r, int data)
{
    for (int i = 0; i < r->metrics.count; i++)
        if (has_metric(r, data, r->metrics.items[i]))
            return r->metrics.items[i];
    return "";
}

/* Points (calls or time, quality). Returns how many. */
static int trace(const results *r, int data, int variant, bool by_time, double points[][2],
                 double *floor)
{
    int64_t calls[MOST_CALL_COUNTS];
    int count = list_calls(r, variant, calls);
    for (int i = 0; i < count; i++) {
        summary s = summarise(r, data, variant, first_metric(r, data), calls[i]);
        points[i][0] = by_time ? summarise(r, data, variant, "microseconds per row", calls[i]).mean
                               : (double)calls[i];
        points[i][1] = s.seeds ? s.mean : NAN;
        *floor = s.seeds ? s.floor : *floor;
    }
    return count;
}

static void draw_floor(cairo_t *cairo, double x0, double y0, double x1, double y1)
{
    set_colour(cairo, -1, 1);
    cairo_set_dash(cairo, (double[]){4}, 1, 0);
    cairo_move_to(cairo, x0, y0);
    cairo_line_to(cairo, x1, y1);
    cairo_stroke(cairo);
    cairo_set_dash(cairo, NULL, 0, 0);
}

static void draw_curves(cairo_t *cairo, const results *r, int data, bool by_time, panel p)
{
    double points[MOST_CALL_COUNTS][2], floor = NAN;
    p.x = empty_axis(by_time ? "microseconds for a sample" : "network calls", true);
    p.y = empty_axis(first_metric(r, data), true);
    for (int variant = 0; variant < r->case_count; variant++) {
        for (int i = 0, count = trace(r, data, variant, by_time, points, &floor); i < count; i++) {
            axis_include(&p.x, points[i][0]);
            axis_include(&p.y, points[i][1]);
        }
    }
    axis_include(&p.y, floor);
    axis_pad(&p.x);
    axis_pad(&p.y);
    make_room_for_legend(&p, r->case_count + 1);
    draw_axes(cairo, &p, r->data[data].name);
    if (floor > 0) {
        draw_floor(cairo, panel_x(&p, p.x.low), panel_y(&p, floor), panel_x(&p, p.x.high),
                   panel_y(&p, floor));
        draw_legend(cairo, &p, r->case_count, "floor (dashed)");
    }
    for (int variant = 0; variant < r->case_count; variant++) {
        int count = trace(r, data, variant, by_time, points, &floor);
        set_colour(cairo, variant, 1);
        draw_curve(cairo, &p, &points[0][0], &points[0][1], count, 2);
        draw_legend(cairo, &p, variant, r->cases[variant].name);
    }
}

static void draw_cases(cairo_t *cairo, const results *r, int data, panel p)
{
    const char *metric = first_metric(r, data);
    double floor = NAN;
    p.left += NAME_ROOM - 60;
    p.width -= NAME_ROOM - 60;
    p.x = empty_axis(metric, true);
    p.y = (axis){{""}, r->case_count - 0.5, -0.5, .tick = -1};
    for (int variant = 0; variant < r->case_count; variant++) {
        summary s = summarise(r, data, variant, metric, 0);
        axis_include(&p.x, s.mean);
        floor = s.seeds ? s.floor : floor;
    }
    axis_include(&p.x, floor);
    axis_pad(&p.x);
    draw_axes(cairo, &p, r->data[data].name);
    if (floor > 0)
        draw_floor(cairo, panel_x(&p, floor), panel_y(&p, p.y.low), panel_x(&p, floor),
                   panel_y(&p, p.y.high));
    for (int variant = 0; variant < r->case_count; variant++) {
        summary s = summarise(r, data, variant, metric, 0);
        set_colour(cairo, 0, 1);
        draw_text(cairo, panel_x(&p, p.x.low) - 6, panel_y(&p, variant), 1,
                  shortened(cairo, r->cases[variant].name, NAME_ROOM).text);
        if (s.mean > 0)
            draw_dot(cairo, panel_x(&p, s.mean), panel_y(&p, variant), 3.5);
    }
}

typedef struct {
    const results *results;
    bool curves;
    int across, cell_height;
} chart;

static void paint(cairo_t *cairo, const void *context)
{
    const chart *c = context;
    for (int data = 0; data < c->results->data_count; data++) {
        int row = data / c->across;
        panel p = {data % c->across * PANEL_WIDTH, row * c->cell_height, PANEL_WIDTH,
                   c->curves ? CURVE_HEIGHT : c->cell_height};
        if (!c->curves)
            draw_cases(cairo, c->results, data, p);
        for (int by_time = 0; c->curves && by_time < 2; by_time++, p.top += CURVE_HEIGHT)
            draw_curves(cairo, c->results, data, by_time, p);
    }
}

bool draw_chart(const char *path, const results *r, ad_error *error)
{
    int64_t calls[MOST_CALL_COUNTS];
    chart c = {r, list_calls(r, -1, calls) > 1, (int)least(r->data_count, MOST_ACROSS)};
    c.cell_height = c.curves ? 2 * CURVE_HEIGHT : 80 + CASE_HEIGHT * r->case_count;
    return draw_picture(path, c.across * PANEL_WIDTH,
                        (r->data_count + c.across - 1) / c.across * c.cell_height, paint, &c,
                        error);
}
