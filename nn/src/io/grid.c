/* Grids of images. */
#include "readers.h"

#include <png.h>

enum { GAP = 1, WIDEST = 32767 };

/* From 0 to 1. Real values show two deviations each way. */
static double brightness(const nn_image_format *format, const double *image, int64_t pixel,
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
static uint32_t colour_of(const nn_image_format *format, const double *image, int64_t pixel)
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

bool nn_grid_create(nn_grid *grid, const nn_image_format *format, const double *values,
                    int64_t count, int64_t columns, ad_error *error)
{
    const int64_t height = format->shape.dims[0], width = format->shape.dims[1];
    const int64_t rows = columns > 0 ? (count + columns - 1) / columns : 0;
    *grid = (nn_grid){.width = least(columns, WIDEST) * (width + GAP) + GAP,
                      .height = rows * (height + GAP) + GAP};
    if (rows < 1 || grid->width > WIDEST || grid->height > WIDEST)
        return ad_error_set(
            error, "a grid needs an image and a column, and its sides are at most %d pixels",
            WIDEST);
    grid->pixels = nn_allocate(grid->width * grid->height, sizeof(uint32_t), error);
    for (int64_t i = 0; grid->pixels && i < count; i++) {
        uint32_t *corner = grid->pixels + (i / columns * (height + GAP) + GAP) * grid->width +
                           i % columns * (width + GAP) + GAP;
        for (int64_t pixel = 0; pixel < height * width; pixel++)
            corner[pixel / width * grid->width + pixel % width] =
                colour_of(format, values + i * ad_shape_count(format->shape), pixel);
    }
    return grid->pixels != NULL;
}

static bool write_png(FILE *stream, const void *context, ad_error *error)
{
    const nn_grid *grid = context;
    for (int64_t i = 0; i < grid->width * grid->height; i++)
        grid->pixels[i] |= 0xFF000000; /* opaque */
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)grid->width,
                       .height = (png_uint_32)grid->height,
                       .format = PNG_FORMAT_BGRA};
    return png_image_write_to_stdio(&image, stream, 0, grid->pixels, 0, NULL) || ferror(stream) ||
           ad_error_set(error, "cannot make a PNG file: %s", image.message);
}

bool nn_write_png_grid(const char *path, ad_tensor images, int64_t columns, ad_error *error)
{
    ad_tape *tape = ad_tape_of(images);
    const ad_shape shape = ad_shape_of(images);
    if (!tape || (shape.rank != 4 && !ad_tape_error(tape)))
        return ad_error_set(error, "%s: images are [count, height, width, channels]", path);
    double *values = ad_tape_buffer(tape, (size_t)ad_count(images) * sizeof(double));
    if (!ad_read(images, AD_F64, values, ad_count(images)))
        return ad_tape_ok(tape, error);
    const nn_image_format format = {
        .shape = AD_SHAPE(shape.dims[1], shape.dims[2], shape.dims[3]), .bytes = true, .scale = 1};
    nn_grid grid;
    bool ok = nn_grid_create(&grid, &format, values, shape.dims[0], columns, error) &&
              nn_write_file(path, write_png, &grid, error);
    free(grid.pixels);
    return ok;
}
