/* A folder of PNG files, with or without a subfolder for each class. */
#include "png_file.h"
#include "readers.h"

#include <errno.h>
#include <fts.h>
#include <zlib.h>

typedef struct {
    char **paths;
    int64_t count;
} listing;

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static bool add_path(listing *l, const char *path, ad_error *error)
{
    char **grown = (l->count & (l->count - 1)) == 0
                       ? realloc(l->paths, (size_t)(2 * l->count + 1) * sizeof(char *))
                       : l->paths;
    if (!grown)
        return ad_error_set(error, "out of memory for the list of files");
    l->paths = grown;
    l->paths[l->count] = nn_duplicate(path, error);
    return l->paths[l->count++] != NULL;
}

/* Hidden files, and the folders that archives from a Mac leave, are no data. */
static bool is_no_data(const nn_images *set, const FTSENT *entry)
{
    return entry->fts_name[0] == '.' || same(entry->fts_name, "__MACOSX") ||
           (set->ignores && set->ignores(entry->fts_path));
}

static bool list_files(nn_images *set, listing *l, const char *folder, ad_error *error)
{
    FTS *tree = fts_open((char *[]){(char *)folder, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    bool ok = tree || ad_error_set(error, "cannot read the folder: %s", strerror(errno));
    int64_t others = 0;
    while (ok) {
        FTSENT *entry = fts_read(tree);
        if (!entry) { /* at the end it clears errno */
            ok = errno == 0 || ad_error_set(error, "cannot read the folder: %s", strerror(errno));
            break;
        }
        if (entry->fts_level > 0 && is_no_data(set, entry))
            fts_set(tree, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS ||
                 entry->fts_info == FTS_ERR)
            ok = ad_error_set(error, "%s: %s", entry->fts_path, strerror(entry->fts_errno));
        else if (entry->fts_info == FTS_F && nn_has_extension(entry->fts_name, "png"))
            ok = add_path(l, entry->fts_path, error);
        else
            others += entry->fts_info == FTS_F;
    }
    if (tree)
        fts_close(tree);
    if (ok && others > 0 && l->count > 0)
        nn_append(&set->note, "%s: skipped %lld files that are not PNG", folder, (long long)others);
    return ok && (l->count > 0 ||
                  ad_error_set(error, "the folder holds no PNG files and no CIFAR-10 batches"));
}

/* The least form that holds every file. */
static bool find_form(const listing *l, png_form *form, ad_error *error)
{
    for (int64_t i = 0; i < l->count; i++) {
        png_form own;
        if (!nn_png_read_form(l->paths[i], &own, error))
            return false;
        if (i == 0)
            *form = own;
        if (own.width != form->width || own.height != form->height)
            return ad_error_set(error, "%s is %lld x %lld, but %s is %lld x %lld", l->paths[i],
                                (long long)own.width, (long long)own.height, l->paths[0],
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

static bool read_pixels(nn_images *set, const listing *l, ad_error *error)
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

/* An image's label is the first folder on its way down. */
static bool label_by_folder(nn_table *labels, const listing *l, const char *folder, ad_error *error)
{
    size_t size = 0, used = 0;
    int64_t nested = 0;
    for (int64_t i = 0; i < l->count; i++)
        size += strlen(l->paths[i]);
    labels->text = nn_allocate((int64_t)size, 1, error);
    labels->cells = nn_allocate(l->count, sizeof(size_t), error);
    labels->values = nn_allocate(l->count, sizeof(double), error);
    for (int64_t i = 0; i < l->count; i++) {
        if (!labels->text || !labels->cells || !labels->values)
            return false;
        const char *name = l->paths[i] + strlen(folder) + strspn(l->paths[i] + strlen(folder), "/"),
                   *end = strchr(name, '/');
        size_t length = end ? (size_t)(end - name) : 0;
        memcpy(labels->text + used, name, length);
        labels->cells[i] = used;
        used += length + 1;
        nested += end != NULL;
    }
    labels->columns = 1;
    labels->rows = nested;
    labels->checksum = (int64_t)crc32_z(0, (const Bytef *)labels->text, nested ? used : 0);
    return nested == 0 || nested == l->count ||
           ad_error_set(error, "%lld of its images lie in no class's subfolder",
                        (long long)(l->count - nested));
}

bool nn_images_from_png_folder(nn_images *set, const char *folder, ad_error *error)
{
    listing l = {0};
    bool ok = list_files(set, &l, folder, error) && read_pixels(set, &l, error) &&
              label_by_folder(&set->labels, &l, folder, error);
    for (int64_t i = 0; i < l.count; i++)
        free(l.paths[i]);
    free(l.paths);
    return ok;
}
