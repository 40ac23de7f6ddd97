#include "augment.h"
#include "keys.h"

enum { MIRROR, ZOOM, STRETCH, MOVE = STRETCH + 2 };

/* What a change of 1 means: in powers of 2, and as a share of the side. */
static const double zoom_unit = 0.2, stretch_unit = 0.2, move_unit = 0.125;

static ad_tensor happens(ad_tensor rows, double chance, ad_key key)
{
    return ad_bernoulli(key, meanflow_time(rows, chance));
}

static ad_tensor flip_some(ad_tensor rows, ad_shape image, ad_key key)
{
    ad_tensor images = ad_reshape(rows, AD_SHAPE(-1, image.dims[0], image.dims[1], image.dims[2]));
    return ad_where(happens(rows, 0.5, key), ad_reshape(ad_flip(images, 2), ad_shape_of(rows)),
                    rows);
}

meanflow_rows fetch_for_training(const meanflow_model *model, const meanflow_data *data,
                                 const int64_t *rows, int64_t count, ad_tape *tape, ad_key key)
{
    const ad_dtype dtype = model->weights.dtype;
    meanflow_rows fetched = meanflow_fetch(&model->domain, data, rows, count, tape, dtype);
    if (data->read_deviations) {
        meanflow_data of_deviations = *data;
        of_deviations.points = NULL;
        of_deviations.read_point = data->read_deviations;
        ad_tensor deviations =
            meanflow_fetch(&model->domain, &of_deviations, rows, count, tape, dtype).points;
        ad_tensor noise =
            ad_normal(tape, ad_fold(key, KEY_LATENTS), dtype, ad_shape_of(deviations));
        fetched.points = ad_mul_add(deviations, noise, fetched.points);
    }
    if (model->settings.flips)
        fetched.points = flip_some(fetched.points, model->domain.image, ad_fold(key, KEY_FLIPS));
    return fetched;
}

static ad_tensor sometimes_normal(ad_tensor rows, int64_t count, double chance, ad_key key)
{
    ad_tensor sizes = ad_normal(ad_tape_of(rows), ad_fold_name(key, "size"), ad_dtype_of(rows),
                                AD_SHAPE(ad_dim(rows, 0), count));
    return ad_mul(sizes, happens(rows, chance, key));
}

ad_tensor draw_changes(ad_tensor rows, double chance, ad_key key)
{
    ad_tensor turn = ad_uniform(ad_tape_of(rows), ad_fold_name(key, "angle"), ad_dtype_of(rows),
                                AD_SHAPE(ad_dim(rows, 0), 1));
    ad_tensor angle =
        ad_mul(ad_affine(turn, 2 * AD_PI, -AD_PI), happens(rows, 0.5, ad_fold_name(key, "slant")));
    ad_tensor stretch = sometimes_normal(rows, 1, chance, ad_fold_name(key, "stretch"));
    const ad_tensor parts[] = {happens(rows, 0.5, ad_fold_name(key, "mirror")),
                               sometimes_normal(rows, 1, chance, ad_fold_name(key, "zoom")),
                               ad_mul(stretch, ad_cos(angle)), ad_mul(stretch, ad_sin(angle)),
                               sometimes_normal(rows, 2, chance, ad_fold_name(key, "move"))};
    return ad_concat(parts, LENGTH(parts), 1);
}

/* Pixels from the image's centre, as [rows, pixels]. */
typedef struct {
    ad_tensor x, y;
} places;

/* The vector's direction is the axis that grows, and the axis across it shrinks as much. A vector
 * and its opposite name one axis, so the one that points left means the reverse. */
static places unstretch(places p, ad_tensor vector)
{
    ad_tensor a = ad_slice(vector, 1, 0, 1), b = ad_slice(vector, 1, 1, 1);
    ad_tensor length = ad_norm(vector, 1), angle = ad_scale(ad_atan2(b, a), 2);
    ad_tensor amount =
        ad_scale(ad_where(ad_below(a, 0), ad_neg(length), length), stretch_unit * log(2));
    ad_tensor same = ad_cosh(amount), along = ad_mul(ad_sinh(amount), ad_cos(angle)),
              mixed = ad_mul(ad_sinh(amount), ad_sin(angle));
    return (places){.x = ad_sub(ad_mul(ad_sub(same, along), p.x), ad_mul(mixed, p.y)),
                    .y = ad_sub(ad_mul(ad_add(same, along), p.y), ad_mul(mixed, p.x))};
}

/* Where each pixel of the result comes from: the changes are undone, from the last to the first. */
static places sources_of(ad_shape image, ad_tensor changes)
{
    const double height = (double)image.dims[0], width = (double)image.dims[1];
    ad_tensor pixel = ad_arange(ad_tape_of(changes), ad_dtype_of(changes), 0, height * width, 1);
    ad_tensor row = ad_floor(ad_scale(ad_shift(pixel, 0.5), 1 / width)),
              column = ad_sub(pixel, ad_scale(row, width));
    places p = {.x = ad_sub(column, ad_affine(ad_slice(changes, 1, MOVE, 1), move_unit * width,
                                              (width - 1) / 2)),
                .y = ad_sub(row, ad_affine(ad_slice(changes, 1, MOVE + 1, 1), move_unit * height,
                                           (height - 1) / 2))};
    p = unstretch(p, ad_slice(changes, 1, STRETCH, 2));
    ad_tensor shrink = ad_exp(ad_scale(ad_slice(changes, 1, ZOOM, 1), -zoom_unit * log(2)));
    ad_tensor mirror = ad_affine(ad_slice(changes, 1, MIRROR, 1), -2, 1);
    return (places){.x = ad_mul(p.x, ad_mul(shrink, mirror)), .y = ad_mul(p.y, shrink)};
}

/* The two pixels about a place along one side, beyond whose ends the image is reflected. */
typedef struct {
    ad_tensor low, high, share_of_high;
} neighbours;

static neighbours neighbours_of(ad_tensor from_centre, int64_t side)
{
    const double last = (double)side - 1, period = fmax(2 * last, 1);
    ad_tensor place = ad_shift(from_centre, last / 2);
    place = ad_clamp(ad_abs(ad_sub(place, ad_scale(ad_round(ad_scale(place, 1 / period)), period))),
                     0, last);
    ad_tensor low = ad_floor(place);
    return (neighbours){.low = low,
                        .high = ad_clamp(ad_shift(low, 1), 0, last),
                        .share_of_high = ad_unsqueeze(ad_sub(place, low), 2)};
}

static ad_tensor mix(ad_tensor low, ad_tensor high, ad_tensor share_of_high)
{
    return ad_mul_add(ad_sub(high, low), share_of_high, low);
}

static ad_tensor read_row(ad_tensor pixels, int64_t width, ad_tensor row, neighbours across)
{
    ad_tensor start = ad_scale(row, (double)width), values[2];
    for (int i = 0; i < 2; i++)
        values[i] = ad_take_along(
            pixels, ad_unsqueeze(ad_cast(ad_add(start, i ? across.high : across.low), AD_I32), 2),
            1);
    return mix(values[0], values[1], across.share_of_high);
}

ad_tensor apply_changes(ad_tensor rows, ad_shape image, ad_tensor changes)
{
    const places from = sources_of(image, changes);
    const neighbours across = neighbours_of(from.x, image.dims[1]),
                     down = neighbours_of(from.y, image.dims[0]);
    ad_tensor pixels = ad_reshape(rows, AD_SHAPE(ad_dim(rows, 0), -1, image.dims[2]));
    return ad_reshape(mix(read_row(pixels, image.dims[1], down.low, across),
                          read_row(pixels, image.dims[1], down.high, across), down.share_of_high),
                      ad_shape_of(rows));
}
