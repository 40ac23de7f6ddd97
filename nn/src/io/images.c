#include "readers.h"

enum {
    CIFAR_SIDE = 32,
    CIFAR_RECORD = 1 + 3 * CIFAR_SIDE * CIFAR_SIDE,
    CIFAR_CLASSES = 10,
    CIFAR_BATCHES = 5
};

/* Three axes with short sides are a table of matrices. */
static bool is_images(const nn_array *a)
{
    return a->shape.rank == 4 ||
           (a->shape.rank == 3 && a->shape.dims[1] > 4 && a->shape.dims[2] > 4);
}

bool nn_holds_images(const char *path, const nn_contents *file)
{
    nn_array a;
    return nn_is_folder(path) || nn_has_extension(path, "bin") ||
           (nn_array_parse(&a, file->bytes, file->size, NULL) && is_images(&a));
}

static bool images_from_array(nn_images *set, const nn_array *a, const char *channels,
                              ad_error *error)
{
    if (!is_images(a))
        return ad_error_set(
            error,
            "images are an array [count, height, width], with or without an axis of channels");
    const int64_t *d = a->shape.dims, *s = a->strides;
    set->pixels = *a;
    set->row_shape = (ad_shape){a->shape.rank - 1, {d[1], d[2], d[3]}};
    if (a->shape.rank == 3) {
        set->pixels.shape = AD_SHAPE(d[0], d[1], d[2], 1);
        return true;
    }
    /* Channels are the odd one out beside two equal sides, or else the only short axis. */
    bool first = d[1] != d[3] && (d[2] == d[3] || (d[1] != d[2] && d[1] <= 4 && d[3] > 4));
    bool last = d[1] != d[3] && (d[1] == d[2] || (d[2] != d[3] && d[3] <= 4 && d[1] > 4));
    if (!channels && first == last)
        return ad_error_set(error, "its shape does not show which axis holds the channels; pass "
                                   "--channels first or --channels last");
    set->format.channels_first = channels ? same(channels, "first") : first;
    if (set->format.channels_first) {
        set->pixels.shape = AD_SHAPE(d[0], d[2], d[3], d[1]);
        memcpy(set->pixels.strides, (int64_t[]){s[0], s[2], s[3], s[1]},
               sizeof set->pixels.strides);
    }
    return true;
}

/* A record is a label, then three planes of colour. */
static bool images_from_cifar(nn_images *set, ad_error *error)
{
    int64_t count = (int64_t)set->file.size / CIFAR_RECORD;
    if (count == 0 || set->file.size % CIFAR_RECORD != 0)
        return ad_error_set(
            error, "a CIFAR-10 batch is made of records of %d bytes, and this has %zu bytes",
            CIFAR_RECORD, set->file.size);
    for (int64_t i = 0; i < count; i++)
        if (set->file.bytes[i * CIFAR_RECORD] >= CIFAR_CLASSES)
            return ad_error_set(error, "record %lld has the label %d, so this is no CIFAR-10 batch",
                                (long long)i + 1, set->file.bytes[i * CIFAR_RECORD]);
    set->pixels = (nn_array){set->file.bytes + 1,
                             AD_SHAPE(count, CIFAR_SIDE, CIFAR_SIDE, 3),
                             {CIFAR_RECORD, CIFAR_SIDE, 1, (int64_t)CIFAR_SIDE * CIFAR_SIDE},
                             'u',
                             1};
    set->row_shape = AD_SHAPE(CIFAR_SIDE, CIFAR_SIDE, 3);
    return nn_table_from_array(
        &set->labels, &(nn_array){set->file.bytes, AD_SHAPE(count), {CIFAR_RECORD}, 'u', 1}, error);
}

static nn_path cifar_batch(const char *folder, int number)
{
    nn_text name = {""};
    nn_append(&name, "data_batch_%d.bin", number);
    return nn_file_in(folder, name.text);
}

static int count_cifar_batches(const char *folder)
{
    int count = 0;
    for (int i = 1; i <= CIFAR_BATCHES; i++)
        count += nn_file_exists(cifar_batch(folder, i).text);
    return count;
}

bool nn_folder_would_read(const char *folder, const char *name)
{
    return count_cifar_batches(folder) > 0 ? strncmp(name, "data_batch_", 11) == 0
                                           : nn_has_extension(name, "png");
}

/* A folder holds all the batches, or just the first. */
static bool check_cifar_batches(nn_images *set, const char *folder, ad_error *error)
{
    if (count_cifar_batches(folder) == 1 && nn_file_exists(cifar_batch(folder, 1).text)) {
        nn_append(&set->note, "%s holds only the first of CIFAR-10's %d batches", folder,
                  CIFAR_BATCHES);
        return true;
    }
    for (int i = 1; i <= CIFAR_BATCHES; i++)
        if (!nn_file_exists(cifar_batch(folder, i).text))
            return ad_error_set(error,
                                "data_batch_%d.bin is missing; restore it, or pass one batch", i);
    return true;
}

static bool join_cifar_batches(nn_contents *all, const char *folder, ad_error *error)
{
    bool ok = true;
    for (int i = 1; ok && i <= CIFAR_BATCHES; i++) {
        if (!nn_file_exists(cifar_batch(folder, i).text))
            continue;
        nn_contents batch;
        ok = nn_contents_open(&batch, cifar_batch(folder, i).text, error) &&
             (batch.size % CIFAR_RECORD == 0 || ad_error_set(error, "batch %d is cut short", i));
        unsigned char *grown = ok ? realloc(all->owned, all->size + batch.size) : NULL;
        if (grown) {
            memcpy(grown + all->size, batch.bytes, batch.size);
            all->bytes = all->owned = grown;
            all->size += batch.size;
        }
        ok = ok && (grown || ad_error_set(error, "out of memory for batch %d", i));
        nn_contents_close(&batch);
    }
    return ok;
}

/* Bytes and booleans go to [-1, 1]. Other values get mean 0 and deviation 1, judged by 2,000 images
 * at most. */
static void choose_scale(nn_images *set)
{
    const nn_array *a = &set->pixels;
    nn_image_format *format = &set->format;
    format->shape = AD_SHAPE(a->shape.dims[1], a->shape.dims[2], a->shape.dims[3]);
    format->bytes = a->kind == 'b' || (a->kind == 'u' && a->size == 1);
    format->offset = format->scale = a->kind == 'b' ? 0.5 : 127.5;
    if (format->bytes)
        return;
    int64_t size = ad_shape_count(format->shape), stride = a->shape.dims[0] / 2000 + 1;
    nn_tally values = {0};
    for (int64_t row = 0; row < a->shape.dims[0]; row += stride)
        for (int64_t i = 0; i < size; i++)
            nn_tally_add(&values, nn_array_value(a, nn_array_offset(a, row * size + i)));
    format->offset = values.mean;
    format->scale = values.squares > 0 ? sqrt(values.squares / values.count) : 1;
}

static bool take_as_latents(nn_images *set, ad_error *error)
{
    nn_image_format *format = &set->format;
    if (set->pixels.kind != 'f' || format->shape.dims[2] % 2 != 0)
        return ad_error_set(
            error,
            "latents are real numbers, with channels of means and then as many of deviations");
    const nn_array *a = &set->pixels;
    const int64_t channels = format->shape.dims[2] /= 2, *s = a->strides;
    for (int64_t row = 0; row < a->shape.dims[0]; row++)
        for (int64_t c = channels; c < 2 * channels; c++)
            if (nn_array_value(a, row * s[0] + c * s[3]) < 0)
                return ad_error_set(error,
                                    "image %lld has a negative deviation; the second half of the "
                                    "channels must be deviations, not log-variances",
                                    (long long)row + 1);
    set->row_shape.dims[format->channels_first ? 0 : 2] = channels;
    format->has_deviations = true;
    format->offset = 0;
    format->scale = 1 / set->latent_scale;
    return true;
}

/* The elements lie side by side in some order, so one sweep sees them all. */
static bool check_values(const nn_images *set, ad_error *error)
{
    const nn_array *a = &set->pixels;
    int64_t count = ad_shape_count(a->shape);
    if (count / a->shape.dims[0] > NN_MAX_IMAGE_VALUES)
        return ad_error_set(error, "an image has at most %d values", NN_MAX_IMAGE_VALUES);
    for (int64_t i = 0; a->kind == 'f' && i < count; i++)
        if (!(fabs(nn_array_value(a, i * a->size)) < 1e30))
            return ad_error_set(error, "image %lld has a value that is not finite",
                                (long long)i * a->size / a->strides[0] % a->shape.dims[0] + 1);
    return true;
}

static bool read_folder(nn_images *set, const char *path, ad_error *error)
{
    if (count_cifar_batches(path) > 0)
        return (set->as_in_0_1 || check_cifar_batches(set, path, error)) &&
               join_cifar_batches(&set->file, path, error) && images_from_cifar(set, error);
    if (nn_file_exists(nn_file_in(path, "data_batch_1").text))
        return ad_error_set(error, "it holds CIFAR-10's Python batches; get the binary version, "
                                   "whose batches end in .bin");
    return nn_images_from_png_folder(set, path, error);
}

static bool read_any(nn_images *set, const char *path, const char *channels, ad_error *error)
{
    nn_array a;
    if (nn_is_folder(path))
        return read_folder(set, path, error);
    if (nn_has_extension(path, "bin"))
        return images_from_cifar(set, error);
    return nn_array_parse(&a, set->file.bytes, set->file.size, error) &&
           images_from_array(set, &a, channels, error);
}

bool nn_images_read(nn_images *set, const char *path, const char *channels, ad_error *error)
{
    set->labels.path = path;
    if (!nn_is_folder(path) && !set->file.bytes && !nn_contents_open(&set->file, path, error))
        return false;
    if (!read_any(set, path, channels, error) || !check_values(set, error))
        return ad_error_prefix(error, "%s", path);
    choose_scale(set);
    if (set->latent_scale > 0 && !take_as_latents(set, error))
        return ad_error_prefix(error, "%s", path);
    set->checksum = nn_contents_checksum(&set->file) ^ set->labels.checksum;
    return true;
}

void nn_images_destroy(nn_images *set)
{
    nn_contents_close(&set->file);
    nn_table_destroy(&set->labels);
}

static void read_channels(const nn_images *set, int64_t row, int64_t first, float *values)
{
    const nn_array *a = &set->pixels;
    const nn_image_format *format = &set->format;
    const int64_t *d = format->shape.dims, *s = a->strides;
    for (int64_t y = 0; y < d[0]; y++)
        for (int64_t x = 0; x < d[1]; x++)
            for (int64_t c = first; c < first + d[2]; c++)
                *values++ =
                    (float)((nn_array_value(a, row * s[0] + y * s[1] + x * s[2] + c * s[3]) -
                             format->offset) /
                            format->scale);
}

void nn_images_get(const void *set, int64_t row, float *point)
{
    read_channels(set, row, 0, point);
}

void nn_images_get_deviations(const void *set, int64_t row, float *deviations)
{
    read_channels(set, row, ((const nn_images *)set)->format.shape.dims[2], deviations);
}

ad_tensor nn_images_draw(const nn_images *set, ad_tape *tape, ad_key key, int64_t count)
{
    ad_shape shape = set->pixels.shape;
    shape.dims[0] = count;
    shape.dims[3] = set->format.shape.dims[2];
    const int64_t size = ad_shape_count(set->format.shape);
    float *values = ad_shape_count(shape) < 0
                        ? NULL
                        : ad_tape_buffer(tape, (size_t)(count * size) * sizeof(float));
    for (int64_t i = 0; values && i < count; i++)
        nn_images_get(set, ad_random_index(key, i, set->pixels.shape.dims[0]), values + i * size);
    return ad_from(tape, AD_F32, shape, values);
}
