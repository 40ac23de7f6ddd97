/* Grids of images. */
#include "canvas.h"
#include "plot.h"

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

bool plot_grid(const char *path, const nn_image_format *format, const point_set *images,
               int64_t columns, ad_error *error)
{
    nn_grid grid;
    if (!nn_grid_create(&grid, format, images->rows, images->count, columns, error))
        return false;
    const int across = (int)grid.width, down = (int)grid.height;
    mosaic m = {.pixels = cairo_image_surface_create_for_data(
                    (unsigned char *)grid.pixels, CAIRO_FORMAT_RGB24, across, down, 4 * across),
                .zoom = across <= 800 ? 2 : 1};
    bool ok = draw_picture(path, across * m.zoom, down * m.zoom, paint, &m, error);
    cairo_surface_destroy(m.pixels);
    free(grid.pixels);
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
    point_set set = decoded_set("", &g->run->schema, (meanflow_rows){.points = samples});
    if (set.rows)
        memcpy(g->images + row * g->columns * g->size, set.rows,
               (size_t)(g->columns * g->size) * sizeof(double));
}

bool plot_class_grid(const char *path, const meanflow_run *run, const picture_decoder *decoder,
                     meanflow_sampling sampling, ad_pool *pool, ad_error *error)
{
    const nn_image_format *format = decoder ? &decoder->format : &run->schema.image;
    const int64_t size = ad_shape_count(run->schema.image.shape),
                  shown = ad_shape_count(format->shape);
    int64_t rows = 10, columns = 14;
    if (decoder && decoder->vae) /* decoding is slow */
        rows = columns = 4;
    else if (size > 1 << 16)
        rows = columns = 2;
    class_grid g = {.run = run,
                    .sampling = sampling,
                    .columns = columns,
                    .size = size,
                    .images = nn_allocate(rows * columns * (shown > size ? shown : size),
                                          sizeof(double), error)};
    bool ok = g.images && ad_pool_run(pool, sample_row, &g, rows, error) &&
              (!decoder || decode_rows(decoder, g.images, rows * columns, error)) &&
              plot_grid(path, format, &(point_set){"", rows * columns, g.images}, columns, error);
    free(g.images);
    return ok;
}
