/* A folder of PNG files of one size, with their stored values. */
#include "png_file.h"
#include "readers.h"

/* The least form that holds every file. */
static bool find_form(const nn_pictures *l, png_form *form, ad_error *error)
{
    for (int64_t i = 0; i < l->count; i++) {
        png_form own;
        if (!nn_png_read_form(l->paths[i], &own, error))
            return false;
        if (i == 0)
            *form = own;
        if (own.width != form->width || own.height != form->height)
            return ad_error_set(
                error,
                "%s is %lld x %lld, but %s is %lld x %lld; pictures of several sizes need --vae",
                l->paths[i], (long long)own.width, (long long)own.height, l->paths[0],
                (long long)form->width, (long long)form->height);
        if (own.width * own.height > NN_MAX_IMAGE_VALUES / 3)
            return ad_error_set(error, "%s is %lld x %lld, and an image has at most %d pixels",
                                l->paths[i], (long long)own.width, (long long)own.height,
                                NN_MAX_IMAGE_VALUES / 3);
        form->colour |= own.colour;
        form->alpha |= own.alpha;
        form->deep |= own.deep;
    }
    return true;
}

/* Many programs write an alpha channel that says nothing. */
static void drop_alpha_if_opaque(nn_contents *all, png_form *form)
{
    const size_t size = form->deep ? 2 : 1, pixel = (size_t)png_channels(form) * size;
    for (size_t at = pixel - size; at < all->size; at += pixel)
        if (memcmp(all->owned + at, "\xFF\xFF", size) != 0)
            return;
    for (size_t i = 0; i < all->size / pixel; i++)
        memmove(all->owned + i * (pixel - size), all->owned + i * pixel, pixel - size);
    all->size = all->size / pixel * (pixel - size);
    form->alpha = false;
}

static bool read_pixels(nn_images *set, const nn_pictures *l, ad_error *error)
{
    png_form form = {0};
    if (!find_form(l, &form, error))
        return false;
    if (set->as_in_0_1)
        form.alpha = form.deep = false;
    const int size = form.deep ? 2 : 1;
    const int64_t bytes = form.width * form.height * png_channels(&form) * size;
    set->file.bytes = set->file.owned = nn_allocate(l->count * bytes, 1, error);
    if (!set->file.owned)
        return false;
    set->file.size = (size_t)(l->count * bytes);
    for (int64_t i = 0; i < l->count; i++)
        if (!(set->as_in_0_1 ? nn_png_read_as_shown : nn_png_read_values)(
                l->paths[i], &form, set->file.owned + i * bytes, error))
            return false;
    if (form.alpha)
        drop_alpha_if_opaque(&set->file, &form);

    const int64_t channels = png_channels(&form);
    set->pixels = (nn_array){.data = set->file.bytes,
                             .shape = AD_SHAPE(l->count, form.height, form.width, channels),
                             .kind = 'u',
                             .size = size,
                             .big_endian = true};
    nn_array_lay_out(&set->pixels, false);
    set->row_shape = (ad_shape){channels > 1 ? 3 : 2, {form.height, form.width, channels}};
    return true;
}

bool nn_images_from_png_folder(nn_images *set, const char *folder, ad_error *error)
{
    nn_pictures list = {.ignores = set->ignores};
    const bool ok = nn_list_folder(&list, folder, false, error) && read_pixels(set, &list, error);
    set->note = list.note;
    set->labels = list.labels;
    list.labels = (nn_table){0};
    nn_pictures_destroy(&list);
    return ok;
}
