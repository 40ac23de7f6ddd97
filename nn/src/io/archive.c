/* Opening a safetensors file or its shards, and listing the tensors. */
#include "json.h"
#include "safetensors.h"

#include <dirent.h>
#include <errno.h>

enum { LONGEST_HEADER = 100 << 20 };

/* ---- One file ---- */

static const char *metadata(const nn_shard *shard, const char *key)
{
    return json_string_value(json_object_get(json_object_get(shard->header, "__metadata__"), key));
}

static const char *note_of(const nn_shard *shard)
{
    return metadata(shard, "note") ? metadata(shard, "note") : "";
}

static bool begins_with(nn_mapping file, const char *text)
{
    return file.size >= strlen(text) && memcmp(file.bytes, text, strlen(text)) == 0;
}

static bool explain_bad_start(nn_mapping file, ad_error *error)
{
    if (begins_with(file, "PK\3\4") || begins_with(file, "\x80\2"))
        return ad_error_set(error, "it is a zip file or pickle, as torch.save writes; save the "
                                   "weights with safetensors.torch.save_file instead");
    if (begins_with(file, "version https://git-lfs"))
        return ad_error_set(error, "it is a Git LFS pointer; fetch the weights with git lfs pull");
    return ad_error_set(
        error, "it is cut short, or not a safetensors file: its header is longer than the file");
}

static bool parse(nn_shard *shard, ad_error *error)
{
    const nn_mapping file = shard->file;
    uint64_t length = UINT64_MAX;
    if (file.size >= sizeof length)
        memcpy(&length, file.bytes, sizeof length);
    if (length > LONGEST_HEADER || length > file.size - sizeof length)
        return explain_bad_start(file, error);
    json_error_t problem;
    shard->header = json_loadb((const char *)file.bytes + sizeof length, length,
                               JSON_REJECT_DUPLICATES, &problem);
    if (!json_is_object(shard->header))
        return ad_error_set(error, "the header is damaged: %s",
                            shard->header ? "it is no JSON object"
                                          : nn_printable(problem.text).text);
    shard->data =
        (nn_mapping){file.bytes + sizeof length + length, file.size - sizeof length - length};

    /* The checksum follows the order in which we wrote the tensors. */
    const char *checksum = metadata(shard, "crc32");
    bool reordered = nn_header_is_sorted(shard->header) && !metadata(shard, "order");
    if (checksum && !reordered &&
        strtoul(checksum, NULL, 16) !=
            crc32_z(checksum_of_note(note_of(shard)), shard->data.bytes, shard->data.size))
        return ad_error_set(error, "it is damaged or cut short: its checksum does not match");
    return true;
}

/* The archive has room for it. */
static bool add_shard(nn_archive *archive, const char *path, ad_error *error)
{
    nn_shard *shard = &archive->shards[archive->shard_count++];
    shard->path = nn_duplicate(path, error);
    return shard->path && nn_map(&shard->file, path, error) &&
           (parse(shard, error) || ad_error_prefix(error, "%s", path));
}

/* ---- Shards ---- */

static const nn_shard *shard_at(const nn_archive *archive, const char *path)
{
    for (int i = 0; i < archive->shard_count; i++)
        if (same(archive->shards[i].path, path))
            return &archive->shards[i];
    return NULL;
}

/* The index says which file, in its own folder, holds each tensor. */
static bool add_listed_shards(nn_archive *archive, const char *path, json_t *files, ad_error *error)
{
    if (json_object_size(files) == 0)
        return ad_error_set(error, "%s: it is no index of shards: it has no weight_map", path);
    archive->shards = nn_allocate((int64_t)json_object_size(files), sizeof(nn_shard), error);
    if (!archive->shards)
        return false;
    const char *name;
    json_t *value;
    json_object_foreach (files, name, value) {
        const char *file = json_string_value(value);
        if (!file || strchr(file, '/'))
            return ad_error_set(error, "%s: the shard of %s must be a file in the same folder",
                                path, nn_printable(name).text);
        const nn_path place = nn_file_in(nn_folder_of(path).text, file);
        if (!shard_at(archive, place.text) && !add_shard(archive, place.text, error))
            return false;
        if (!json_object_get(shard_at(archive, place.text)->header, name))
            return ad_error_set(error, "%s: it lacks %s, which the index puts there", place.text,
                                nn_printable(name).text);
    }
    return true;
}

static bool add_shards(nn_archive *archive, const char *path, ad_error *error)
{
    if (!nn_has_extension(path, "json")) {
        archive->shards = nn_allocate(1, sizeof(nn_shard), error);
        return archive->shards && add_shard(archive, path, error);
    }
    json_t *index = nn_read_json(path, error);
    const bool ok =
        index && add_listed_shards(archive, path, json_object_get(index, "weight_map"), error);
    json_decref(index);
    return ok;
}

/* Hugging Face's usual name if it is there; else the folder's only index, or its only file. */
static bool find_in_folder(nn_path *found, const char *folder, ad_error *error)
{
    *found = nn_file_in(folder, "model.safetensors");
    if (nn_file_exists(found->text))
        return true;
    DIR *listing = opendir(folder);
    if (!listing)
        return ad_error_set(error, "%s: %s", folder, strerror(errno));
    int indexes = 0, files = 0;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const bool is_index = nn_is_named("[!.]*.safetensors.index.json", entry->d_name);
        const bool is_file = nn_is_named("[!.]*.safetensors", entry->d_name);
        if (is_index || (is_file && indexes == 0))
            *found = nn_file_in(folder, entry->d_name);
        indexes += is_index;
        files += is_file;
    }
    closedir(listing);
    if (indexes + files == 0)
        return ad_error_set(error, "%s: the folder holds no .safetensors file", folder);
    return (indexes > 0 ? indexes : files) == 1 ||
           ad_error_set(error,
                        "%s: the folder holds several models, or shards without their .index.json; "
                        "name one file",
                        folder);
}

/* ---- The list of tensors ---- */

static bool read_item(nn_item *item, const json_t *entry)
{
    const json_t *dims = json_object_get(entry, "shape"),
                 *offsets = json_object_get(entry, "data_offsets");
    item->stored.type = json_string_value(json_object_get(entry, "dtype"));
    item->start = json_integer_value(json_array_get(offsets, 0));
    item->end = json_integer_value(json_array_get(offsets, 1));
    ad_shape *shape = &item->stored.shape;
    shape->rank = json_array_size(dims) > AD_MAX_RANK ? -1 : (int)json_array_size(dims);
    for (int i = 0; i < shape->rank; i++) {
        const json_t *size = json_array_get(dims, (size_t)i);
        shape->dims[i] = json_is_integer(size) ? json_integer_value(size) : -1;
    }
    return item->stored.type && json_is_array(dims) && json_array_size(offsets) == 2 &&
           (shape->rank < 0 || ad_shape_count(*shape) >= 0);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const nn_item *)a)->stored.name, ((const nn_item *)b)->stored.name);
}

static bool list_items(nn_archive *archive, ad_error *error)
{
    int64_t most = 1;
    for (int i = 0; i < archive->shard_count; i++)
        most += (int64_t)json_object_size(archive->shards[i].header);
    archive->items = nn_allocate(most, sizeof(nn_item), error);
    if (!archive->items)
        return false;
    for (const nn_shard *shard = archive->shards; shard < archive->shards + archive->shard_count;
         shard++) {
        const char *name;
        json_t *entry;
        json_object_foreach (shard->header, name, entry) {
            if (same(name, "__metadata__"))
                continue;
            nn_item *item = &archive->items[archive->count++];
            *item = (nn_item){.stored = {.name = name}, .shard = shard};
            if (!read_item(item, entry))
                return ad_error_set(error, "%s: the entry for %s is damaged", shard->path,
                                    nn_printable(name).text);
        }
    }
    qsort(archive->items, (size_t)archive->count, sizeof(nn_item), by_name);
    for (const nn_item *item = archive->items + 1; item < archive->items + archive->count; item++)
        if (by_name(item - 1, item) == 0)
            return ad_error_set(error, "%s: two shards hold %s", archive->path,
                                nn_printable(item->stored.name).text);
    return true;
}

nn_archive *nn_archive_open(const char *path, ad_error *error)
{
    nn_path found;
    if (nn_is_folder(path)) {
        if (!find_in_folder(&found, path, error))
            return NULL;
        path = found.text;
    }
    nn_archive *archive = calloc(1, sizeof *archive);
    if (archive)
        archive->path = strdup(path);
    if (!archive || !archive->path)
        ad_error_set(error, "%s: out of memory", path);
    else if (add_shards(archive, path, error) && list_items(archive, error))
        return archive;
    nn_archive_close(archive);
    return NULL;
}

void nn_archive_close(nn_archive *archive)
{
    if (!archive)
        return;
    for (int i = 0; i < archive->shard_count; i++) {
        json_decref(archive->shards[i].header);
        nn_unmap(&archive->shards[i].file);
        free(archive->shards[i].path);
    }
    free(archive->shards);
    free(archive->items);
    free(archive->path);
    free(archive);
}

const char *nn_archive_note(const nn_archive *archive)
{
    return note_of(&archive->shards[0]);
}

int nn_archive_count(const nn_archive *archive)
{
    return archive->count;
}

const nn_stored *nn_archive_entry(const nn_archive *archive, int number)
{
    return number >= 0 && number < archive->count ? &archive->items[number].stored : NULL;
}

const nn_stored *nn_archive_find(const nn_archive *archive, const char *name)
{
    const nn_item wanted = {.stored = {.name = name}};
    return bsearch(&wanted, archive->items, (size_t)archive->count, sizeof(nn_item), by_name);
}
