/* Grids of images. */
#include "canvas.h"
#include "plot.h"

enum { GAP = 1 };

/* From 0 to 1. Real values show two deviations each way. */
static double brightness(const meanflow_image_format *format, const double *image, int64_t pixel,
                         int64_t channel)
{
    const int64_t *dims = format->shape.dims;
    double value = image[format->channels_first ? channel * dims[0] * dims[1] + pixel
                                                : pixel * dims[2] + channel];
    double deviations = (value - format->offset) / format->scale;
    return fmin(1, fmax(0, 0.5 + deviations / (format->bytes ? 2 : 4)));
}

/* The second of two channels of bytes, or the fourth of four, is alpha, and shows against pale
 * grey. Otherwise, of more than three channels, the first three show. */
static uint32_t colour_of(const meanflow_image_format *format, const double *image, int64_t pixel)
{
    const double background = 0.8;
    int64_t channels = format->shape.dims[2];
    bool has_alpha = format->bytes && (channels == 2 || channels == 4);
    double opacity = has_alpha ? brightness(format, image, pixel, channels - 1) : 1;
    uint32_t colour = 0;
    for (int64_t i = 0; i < 3; i++) {
        double own = brightness(format, image, pixel, channels < 3 ? 0 : i);
        colour = colour << 8 | (uint32_t)lround(255 * (opacity * own + (1 - opacity) * background));
    }
    return colour;
}

typedef struct {
    cairo_surface_t *pixels;
    int zoom;
} mosaic;

static void paint(cairo_t *cairo, const void *context)
{
    const mosaic *m = context;
    cairo_scale(cairo, m->zoom, m->zoom);
    cairo_set_source_surface(cairo, m->pixels, 0, 0);
    cairo_pattern_set_filter(cairo_get_source(cairo), CAIRO_FILTER_NEAREST);
    cairo_paint(cairo);
}

bool plot_grid(const char *path, const meanflow_schema *schema, const point_set *images,
               int64_t columns, ad_error *error)
{
    const meanflow_image_format *format = &schema->image;
    int64_t height = format->shape.dims[0], width = format->shape.dims[1],
            rows = (images->count + columns - 1) / columns;
    int across = (int)(columns * (width + GAP) + GAP), down = (int)(rows * (height + GAP) + GAP);
    mosaic m = {cairo_image_surface_create(CAIRO_FORMAT_RGB24, across, down),
                across <= 800 ? 2 : 1};
    uint32_t *pixels = (uint32_t *)(void *)cairo_image_surface_get_data(m.pixels);
    int64_t stride = cairo_image_surface_get_stride(m.pixels) / 4;
    for (int64_t i = 0; pixels && i < images->count; i++) {
        uint32_t *corner = pixels + (i / columns * (height + GAP) + GAP) * stride +
                           i % columns * (width + GAP) + GAP;
        for (int64_t pixel = 0; pixel < height * width; pixel++)
            corner[pixel / width * stride + pixel % width] =
                colour_of(format, images->rows + i * ad_shape_count(format->shape), pixel);
    }
    cairo_surface_mark_dirty(m.pixels);
    bool ok = draw_picture(path, across * m.zoom, down * m.zoom, paint, &m, error);
    cairo_surface_destroy(m.pixels);
    return ok;
}

typedef struct {
    const meanflow_run *run;
    meanflow_sampling sampling;
    int64_t columns, size;
    double *images;
} class_grid;

static void sample_row(void *context, ad_tape *tape, int64_t row)
{
    const class_grid *g = context;
    int64_t classes = g->run->schema.classes;
    meanflow_condition condition = {
        classes ? ad_full(tape, AD_I32, AD_SHAPE(g->columns), (double)(row % classes)) : AD_NONE};
    ad_tensor samples = meanflow_sample(g->run->model, tape, g->sampling, condition,
                                        ad_skip_rows(ad_seed(0), row * g->columns), g->columns);
    point_set set = decoded_set("", &g->run->schema, samples, AD_NONE);
    if (set.rows)
        memcpy(g->images + row * g->columns * g->size, set.rows,
               (size_t)(g->columns * g->size) * sizeof(double));
}

bool plot_class_grid(const char *path, const meanflow_run *run, meanflow_sampling sampling,
                     meanflow_team *team, ad_error *error)
{
    int64_t size = ad_shape_count(run->schema.image.shape), rows = size > 1 << 16 ? 2 : 10,
            columns = size > 1 << 16 ? 2 : 14;
    class_grid g = {run, sampling, columns, size,
                    allocate(rows * columns * size, sizeof(double), error)};
    bool ok =
        g.images && meanflow_team_run(team, sample_row, &g, rows, error) &&
        plot_grid(path, &run->schema, &(point_set){"", rows * columns, g.images}, columns, error);
    free(g.images);
    return ok;
}
