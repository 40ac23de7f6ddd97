/* Listing a folder of pictures, with or without a subfolder for each class. */
#include "readers.h"

#include <errno.h>
#include <fts.h>
#include <zlib.h>

static bool is_jpeg(const char *name)
{
    return nn_has_extension(name, "jpg") || nn_has_extension(name, "jpeg");
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static bool add_path(nn_pictures *l, const char *path, ad_error *error)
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
static bool is_no_data(const nn_pictures *l, const FTSENT *entry)
{
    return entry->fts_name[0] == '.' || same(entry->fts_name, "__MACOSX") ||
           (l->ignores && l->ignores(entry->fts_path));
}

static bool list_files(nn_pictures *l, const char *folder, bool takes_jpeg, ad_error *error)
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
        if (entry->fts_level > 0 && is_no_data(l, entry))
            fts_set(tree, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS ||
                 entry->fts_info == FTS_ERR)
            ok = ad_error_set(error, "%s: %s", entry->fts_path, strerror(entry->fts_errno));
        else if (entry->fts_info == FTS_F && (nn_has_extension(entry->fts_name, "png") ||
                                              (takes_jpeg && is_jpeg(entry->fts_name))))
            ok = add_path(l, entry->fts_path, error);
        else
            others += entry->fts_info == FTS_F;
    }
    if (tree)
        fts_close(tree);
    if (ok && others > 0 && l->count > 0)
        nn_append(&l->note, "%s: skipped %lld files that are not PNG%s", folder, (long long)others,
                  takes_jpeg ? " or JPEG" : "");
    return ok;
}

/* An image's label is the first folder on its way down. */
static bool label_by_folder(nn_table *labels, const nn_pictures *l, const char *folder,
                            ad_error *error)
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

bool nn_list_folder(nn_pictures *list, const char *folder, bool takes_jpeg, ad_error *error)
{
    list->labels.path = folder;
    if (!list_files(list, folder, takes_jpeg, error))
        return false;
    if (list->count == 0)
        return ad_error_set(
            error,
            takes_jpeg
                ? "the folder holds no PNG or JPEG files"
                : "the folder holds no PNG files and no CIFAR-10 batches; JPEG files need --vae");
    return label_by_folder(&list->labels, list, folder, error);
}

bool nn_pictures_list(nn_pictures *list, const char *folder, ad_error *error)
{
    return nn_list_folder(list, folder, true, error) || ad_error_prefix(error, "%s", folder);
}

void nn_pictures_destroy(nn_pictures *list)
{
    for (int64_t i = 0; i < list->count; i++)
        free(list->paths[i]);
    free(list->paths);
    nn_table_destroy(&list->labels);
}

bool nn_pictures_checksum(const nn_pictures *list, int64_t *checksum, ad_error *error)
{
    uLong sum = (uLong)list->labels.checksum;
    for (int64_t i = 0; i < list->count; i++) {
        nn_mapping file;
        if (!nn_map(&file, list->paths[i], error))
            return false;
        sum = file.size > 0 ? crc32_z(sum, file.bytes, file.size) : sum;
        nn_unmap(&file);
    }
    *checksum = (int64_t)sum;
    return true;
}
