/* The distribution of one column, in the data and in the samples. */
#include "picture.h"

enum { MOST_BINS = 48, MOST_CATEGORIES = 11, NAME_ROOM = 50 };

void trim_range(const picture_of_sets *f, const meanflow_column *column, double *low, double *high)
{
    int64_t count = 0;
    for (int64_t row = 0; row < f->sets->count; row++) {
        f->scratch[count] = f->sets->rows[row * f->schema->column_count + column->position];
        count += isfinite(f->scratch[count]) != 0;
    }
    qsort(f->scratch, (size_t)count, sizeof(double), ascending);
    *low = *high = 0;
    if (count == 0)
        return;
    const double inner_low = f->scratch[count / 100],
                 inner_high = f->scratch[count - 1 - count / 100],
                 reach = inner_high > inner_low ? (inner_high - inner_low) / 2 : INFINITY;
    *low = fmax(f->scratch[0], inner_low - reach);
    *high = fmin(f->scratch[count - 1], inner_high + reach);
}

/* Bins of equal width from `low` on, and each set's share of its known values in each. */
typedef struct {
    double low, width;
    int64_t count;
    double shares[2][MEANFLOW_MAX_CATEGORIES], outside[2];
} histogram;

static void count_rows(histogram *h, const picture_of_sets *f, const meanflow_column *column)
{
    for (int i = 0; i < f->set_count; i++) {
        const point_set *set = &f->sets[i];
        double known = 0;
        for (int64_t row = 0; row < set->count; row++)
            known += !isnan(set->rows[row * f->schema->column_count + column->position]);
        for (int64_t row = 0; row < set->count; row++) {
            const double bin =
                (set->rows[row * f->schema->column_count + column->position] - h->low) / h->width;
            if (!isnan(bin))
                *(bin >= 0 && bin < (double)h->count ? &h->shares[i][(int64_t)bin]
                                                     : &h->outside[i]) += 1 / known;
        }
    }
}

static axis axis_of_shares(const histogram *h, const char *label)
{
    axis a = empty_axis(label, false);
    axis_include(&a, 0);
    axis_include(&a, 0.01);
    for (int64_t i = 0; i < 2 * h->count; i++)
        axis_include(&a, 1.05 * h->shares[i % 2][i / 2]);
    return a;
}

static void fill_box(cairo_t *cairo, const panel *p, double x0, double y0, double x1, double y1)
{
    cairo_rectangle(cairo, panel_x(p, x0), panel_y(p, y0), panel_x(p, x1) - panel_x(p, x0),
                    panel_y(p, y1) - panel_y(p, y0));
    cairo_fill(cairo);
}

/* The commonest first, as bars that lie down, so that their names can be read. */
static void draw_categories(cairo_t *cairo, const picture_of_sets *f, const meanflow_column *column,
                            panel p)
{
    histogram h = {.low = -0.5, .width = 1, .count = column->form.name_count};
    count_rows(&h, f, column);
    const int shown = (int)least(h.count, MOST_CATEGORIES);
    p.left += NAME_ROOM;
    p.width -= NAME_ROOM;
    p.x = axis_of_shares(&h, "share of rows");
    p.y = (axis){.low = shown - 0.5, .high = -0.5, .tick = -1};
    nn_text title = {""};
    nn_append(&title, shown < h.count ? "%.24s (%d of %lld)" : "%.36s", column->name, shown,
              (long long)h.count);
    draw_axes(cairo, &p, title.text);
    for (int place = 0; place < shown; place++) {
        int64_t most = 0;
        for (int64_t i = 0; i < h.count; i++)
            most = h.shares[0][i] > h.shares[0][most] ? i : most;
        for (int i = 0; i < f->set_count; i++) {
            set_colour(cairo, i, i ? 1 : 0.4);
            fill_box(cairo, &p, 0, place - (i ? 0.12 : 0.4), h.shares[i][most],
                     place + (i ? 0.12 : 0.4));
        }
        set_colour(cairo, -1, 1);
        draw_text(cairo, panel_x(&p, 0) - 5, panel_y(&p, place), 1,
                  shortened(cairo, column->form.names[most], NAME_ROOM + 55).text);
        h.shares[0][most] = -1;
    }
}

/* A bin of rounded numbers holds a whole number of their steps. */
static histogram bins_for(const picture_of_sets *f, const meanflow_column *column)
{
    double low = 0, high = 0;
    trim_range(f, column, &low, &high);
    const meanflow_margin *m = column->margin;
    double step = m ? m->step : 0;
    for (int64_t i = 1; m && m->only_atoms && i < m->atom_count; i++)
        step = fmin(i > 1 ? step : INFINITY, m->atoms[i] - m->atoms[i - 1]);
    const double wanted = fmin(MOST_BINS, 2 * cbrt((double)f->sets->count) + 4);
    double width = fmax((high - low) / wanted, 1e-9 * fabs(high) + 1e-300);
    width = step > 0 ? step * ceil(width / step) : width;
    return (histogram){.low = low - step / 2,
                       .width = width,
                       .count = 1 + (int64_t)((high - low + step / 2) / width)};
}

void draw_histogram(cairo_t *cairo, const picture_of_sets *f, const meanflow_column *column,
                    panel p)
{
    if (column->form.kind == MEANFLOW_CATEGORY) {
        draw_categories(cairo, f, column, p);
        return;
    }
    histogram h = bins_for(f, column);
    count_rows(&h, f, column);
    p.x = (axis){.low = h.low, .high = h.low + (double)h.count * h.width, .column = column};
    if (h.count <= 8 && h.width == 1)
        p.x.tick = 1;
    if (h.outside[0] + h.outside[1] > 0)
        nn_append(&p.x.label,
                  f->set_count > 1 ? "beyond this: %.2g%% of data, %.2g%% of samples"
                                   : "beyond this: %.2g%%",
                  100 * h.outside[0], 100 * h.outside[1]);
    p.y = axis_of_shares(&h, "share of rows");
    draw_axes(cairo, &p, column->name);
    set_colour(cairo, 0, 0.4);
    for (int64_t i = 0; i < h.count; i++)
        fill_box(cairo, &p, h.low + (double)i * h.width, 0, h.low + (double)(i + 1) * h.width,
                 h.shares[0][i]);
    set_colour(cairo, 1, 1);
    cairo_set_line_width(cairo, 1.5);
    for (int64_t i = 0; f->set_count > 1 && i < 2 * h.count; i++) {
        const int64_t edge = (i + 1) / 2;
        cairo_line_to(cairo, panel_x(&p, h.low + (double)edge * h.width),
                      panel_y(&p, h.shares[1][i / 2]));
    }
    cairo_stroke(cairo);
}
