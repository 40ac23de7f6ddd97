/* An image. It has no columns: every value has one offset and scale, which its reader applies. */
#include "encoding.h"

meanflow_schema meanflow_image_schema(nn_image_format format, ad_shape row_shape)
{
    return (meanflow_schema){.factors = {{.encoding = &image_encoding, .weight = 1}},
                             .factor_count = 1,
                             .image = format,
                             .row_shape = row_shape,
                             .label_source = -1};
}

static int64_t size(placed_factor f)
{
    return f.schema->image.shape.rank == 3 ? ad_shape_count(f.schema->image.shape) : 0;
}

static void decode(placed_factor f, const float *point, double *row)
{
    const nn_image_format *image = &f.schema->image;
    int64_t channels = image->shape.dims[2], pixels = image->shape.dims[0] * image->shape.dims[1];
    for (int64_t i = 0; i < pixels * channels; i++) {
        double value = image->offset + image->scale * point[i];
        row[image->channels_first ? i % channels * pixels + i / channels : i] =
            image->bytes ? fmin(2 * image->scale, fmax(0, round(value))) : value;
    }
}

static void describe(placed_factor f, nn_text *line)
{
    const nn_image_format *image = &f.schema->image;
    const int64_t *dims = image->shape.dims;
    const char *whole = image->scale < 1 ? "booleans" : "bytes";
    nn_append(line, "%lld x %lld, with %lld channel%s of %s", (long long)dims[0],
              (long long)dims[1], (long long)dims[2], dims[2] == 1 ? "" : "s",
              image->bytes            ? whole
              : image->has_deviations ? "latents"
                                      : "real numbers");
}

const meanflow_encoding image_encoding = {.name = "image",
                                          .shown_as = "images",
                                          .size = size,
                                          .space = flat_space,
                                          .decode = decode,
                                          .describe = describe};
