#include "canvas.h"
#include "plot.h"

#include <cairo-pdf.h>
#include <cairo-svg.h>

enum { LEFT_MARGIN = 68, RIGHT_MARGIN = 14, TOP_MARGIN = 28, BOTTOM_MARGIN = 44, LEGEND_LINE = 15 };

bool is_picture(const char *path)
{
    return nn_has_extension(path, "png") || nn_has_extension(path, "svg") ||
           nn_has_extension(path, "pdf");
}

typedef struct {
    const char *path;
    int width, height;
    painter paint;
    const void *context;
} picture;

static cairo_status_t put_bytes(void *stream, const unsigned char *bytes, unsigned count)
{
    fwrite(bytes, 1, count, stream);
    return CAIRO_STATUS_SUCCESS;
}

static bool write_picture(FILE *stream, const void *context, ad_error *error)
{
    const picture *p = context;
    bool raster = nn_has_extension(p->path, "png");
    cairo_surface_t *surface =
        raster ? cairo_image_surface_create(CAIRO_FORMAT_RGB24, p->width, p->height)
        : nn_has_extension(p->path, "svg")
            ? cairo_svg_surface_create_for_stream(put_bytes, stream, p->width, p->height)
            : cairo_pdf_surface_create_for_stream(put_bytes, stream, p->width, p->height);
    cairo_t *cairo = cairo_create(surface);
    cairo_set_source_rgb(cairo, 1, 1, 1);
    cairo_paint(cairo);
    cairo_set_font_size(cairo, 12);
    p->paint(cairo, p->context);
    cairo_status_t status = cairo_status(cairo);
    cairo_destroy(cairo);
    if (raster && !status)
        status = cairo_surface_write_to_png_stream(surface, put_bytes, stream);
    cairo_surface_destroy(surface);
    return !status ||
           ad_error_set(error, "cannot draw %s: %s", p->path, cairo_status_to_string(status));
}

bool draw_picture(const char *path, int width, int height, painter paint, const void *context,
                  ad_error *error)
{
    return nn_write_file(path, write_picture, &(picture){path, width, height, paint, context},
                         error);
}

axis empty_axis(const char *label, bool logarithmic)
{
    return (axis){nn_printable(label), INFINITY, -INFINITY, logarithmic};
}

void axis_include(axis *a, double value)
{
    if (isfinite(a->logarithmic ? log(value) : value)) {
        a->low = fmin(a->low, value);
        a->high = fmax(a->high, value);
    }
}

void axis_pad(axis *a)
{
    if (a->low > a->high)
        a->low = a->high = 1;
    if (a->logarithmic) {
        double factor = fmax(1.05, pow(a->high / a->low, 0.05));
        a->low /= factor;
        a->high *= factor;
    } else {
        double margin = fmax(0.05 * (a->high - a->low), 1e-9 * fabs(a->high) + 1e-300);
        a->low -= margin;
        a->high += margin;
    }
}

static double share_along(const axis *a, double value)
{
    return a->logarithmic ? log(value / a->low) / log(a->high / a->low)
                          : (value - a->low) / (a->high - a->low);
}

double panel_x(const panel *p, double value)
{
    return p->left + LEFT_MARGIN +
           share_along(&p->x, value) * (p->width - LEFT_MARGIN - RIGHT_MARGIN);
}

double panel_y(const panel *p, double value)
{
    return p->top + p->height - BOTTOM_MARGIN -
           share_along(&p->y, value) * (p->height - TOP_MARGIN - BOTTOM_MARGIN);
}

bool panel_holds(const panel *p, double x, double y)
{
    return x >= p->x.low && x <= p->x.high && y >= p->y.low && y <= p->y.high;
}

void set_colour(cairo_t *cairo, int64_t index, double opacity)
{
    static const double colours[][3] = {
        {0, .35, .65},  {.85, .35, 0}, {0, .55, .35}, {.7, .2, .55}, {.25, .65, .85}, {.85, .65, 0},
        {.45, .3, .15}, {.8, .1, .15}, {.4, .3, .8},  {.5, .6, .1},  {.35, .35, .35}};
    const double *c = colours[index < 0 ? LENGTH(colours) - 1 : index % (LENGTH(colours) - 1)];
    cairo_set_source_rgba(cairo, c[0], c[1], c[2], opacity);
}

double text_width(cairo_t *cairo, const char *text)
{
    cairo_text_extents_t extents;
    cairo_text_extents(cairo, nn_printable(text).text, &extents);
    return extents.x_advance;
}

nn_text shortened(cairo_t *cairo, const char *text, double width)
{
    nn_text cut = nn_printable(text);
    size_t length = strnlen(cut.text, 200);
    while (length > 0 && text_width(cairo, cut.text) > width) {
        length--;
        while (length > 0 && (cut.text[length] & 0xC0) == 0x80) /* within a UTF-8 character */
            length--;
        memcpy(cut.text + length, "...", sizeof "...");
    }
    return cut;
}

void draw_text(cairo_t *cairo, double x, double y, double alignment, const char *text)
{
    cairo_move_to(cairo, x - alignment * text_width(cairo, text), y + 4);
    cairo_show_text(cairo, nn_printable(text).text);
    cairo_new_path(cairo);
}

void draw_dot(cairo_t *cairo, double x, double y, double radius)
{
    cairo_arc(cairo, x, y, radius, 0, 2 * AD_PI);
    cairo_fill(cairo);
}

enum { MOST_TICKS = 14 };

/* Round numbers: 1, 2 or 5 times a power of ten. */
static int find_ticks(const axis *a, double ticks[MOST_TICKS])
{
    int count = 0;
    if (a->logarithmic && a->high > 4 * a->low) {
        const double digits[] = {1, 2, 5};
        for (int power = (int)floor(log10(a->low)); power <= log10(a->high); power++)
            for (int i = 0; i < (a->high > 500 * a->low ? 1 : 3) && count < MOST_TICKS; i++)
                if (digits[i] * pow(10, power) >= a->low && digits[i] * pow(10, power) <= a->high)
                    ticks[count++] = digits[i] * pow(10, power);
        return count;
    }
    double rough = (a->high - a->low) / 6, power = pow(10, floor(log10(rough)));
    double step = a->tick ? a->tick : power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : 2);
    for (; step > 0 && count < MOST_TICKS && (ceil(a->low / step) + count) * step <= a->high;
         count++)
        ticks[count] = (ceil(a->low / step) + count) * step + 0.0;
    return count;
}

static nn_text tick_text(const axis *a, double value)
{
    const meanflow_kind kind = a->column ? a->column->form.kind : MEANFLOW_NUMBER;
    nn_text text = {""};
    if (kind == MEANFLOW_NUMBER)
        nn_append(&text,
                  fabs(value) >= 1e7 && a->high - a->low > fabs(value) / 10 ? "%.3g" : "%.10g",
                  value);
    else
        text = meanflow_write_cell(a->column, value);
    /* Over many days, the time of day says nothing. */
    if (kind == MEANFLOW_DATE && a->high - a->low > 7 * 86400)
        text.text[strcspn(text.text, "T ")] = '\0';
    return text;
}

/* A label that would touch the one before it is left out. */
static void draw_ticks(cairo_t *cairo, const panel *p, bool across)
{
    const axis *a = across ? &p->x : &p->y;
    double ticks[MOST_TICKS], free_from = p->left;
    for (int i = 0, count = find_ticks(a, ticks); i < count; i++) {
        double x = panel_x(p, across ? ticks[i] : p->x.low),
               y = panel_y(p, across ? p->y.low : ticks[i]);
        set_colour(cairo, -1, 0.15);
        cairo_move_to(cairo, x, y);
        cairo_line_to(cairo, across ? x : panel_x(p, p->x.high),
                      across ? panel_y(p, p->y.high) : y);
        cairo_stroke(cairo);
        const bool is_name = a->column && a->column->form.kind == MEANFLOW_CATEGORY;
        const double room = !across   ? LEFT_MARGIN - 22
                            : is_name ? panel_x(p, ticks[i] + a->tick) - x - 8
                                      : 200;
        nn_text label = tick_text(a, ticks[i]);
        /* A long number takes a smaller type, since cutting it would change it. */
        cairo_save(cairo);
        if (!is_name && text_width(cairo, label.text) > room)
            cairo_set_font_size(cairo, 12 * room / text_width(cairo, label.text));
        label = is_name ? shortened(cairo, label.text, room) : label;
        const double half = text_width(cairo, label.text) / 2;
        set_colour(cairo, -1, 1);
        if (!across || (x - half >= free_from && x + half <= p->left + p->width)) {
            draw_text(cairo, across ? x : x - 4, across ? y + 12 : y, across ? 0.5 : 1, label.text);
            free_from = x + half + 6;
        }
        cairo_restore(cairo);
    }
}

void draw_axes(cairo_t *cairo, const panel *p, const char *title)
{
    double left = panel_x(p, p->x.low), right = panel_x(p, p->x.high), top = panel_y(p, p->y.high),
           bottom = panel_y(p, p->y.low);
    cairo_set_line_width(cairo, 1);
    draw_ticks(cairo, p, true);
    draw_ticks(cairo, p, false);
    cairo_set_source_rgb(cairo, 0.1, 0.1, 0.1);
    cairo_rectangle(cairo, left, top, right - left, bottom - top);
    cairo_stroke(cairo);
    draw_text(cairo, (left + right) / 2, top - 12, 0.5, shortened(cairo, title, right - left).text);
    draw_text(cairo, (left + right) / 2, bottom + 30, 0.5,
              shortened(cairo, p->x.label.text, right - left + 20).text);
    cairo_save(cairo);
    cairo_translate(cairo, p->left + 9, (top + bottom) / 2);
    cairo_rotate(cairo, -AD_PI / 2);
    draw_text(cairo, 0, 0, 0.5, shortened(cairo, p->y.label.text, bottom - top).text);
    cairo_restore(cairo);
}

void draw_curve(cairo_t *cairo, const panel *p, const double *x, const double *y, int64_t count,
                int64_t stride)
{
    cairo_set_line_width(cairo, 1.8);
    for (int dots = 0; dots < 2; dots++) {
        for (int64_t i = 0; i < count * stride; i += stride) {
            if (panel_holds(p, x[i], y[i]) && dots)
                draw_dot(cairo, panel_x(p, x[i]), panel_y(p, y[i]), 2.5);
            else if (panel_holds(p, x[i], y[i]))
                cairo_line_to(cairo, panel_x(p, x[i]), panel_y(p, y[i]));
        }
        cairo_stroke(cairo);
    }
}

void make_room_for_legend(panel *p, int entries)
{
    const double share =
        fmin(0.7, (LEGEND_LINE * entries + 4) / (p->height - TOP_MARGIN - BOTTOM_MARGIN));
    axis *y = &p->y;
    y->high = y->logarithmic ? y->low * pow(y->high / y->low, 1 / (1 - share))
                             : y->low + (y->high - y->low) / (1 - share);
}

void draw_legend(cairo_t *cairo, const panel *p, int place, const char *text)
{
    draw_text(cairo, panel_x(p, p->x.high) - 8, panel_y(p, p->y.high) + 11 + LEGEND_LINE * place, 1,
              text);
}
