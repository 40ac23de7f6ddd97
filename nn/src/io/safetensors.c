/* A safetensors file is a little-endian 64-bit length, that much JSON, and the tensors' bytes. */
#include <dualtape/nn.h>

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files hold little-endian numbers");

enum { PIECE = 8192, LONGEST_HEADER = 100 << 20 };

typedef struct {
    char text[2 * sizeof(nn_name)];
} full_name;

static full_name name_in(nn_group group, const nn_entry *entry)
{
    full_name name;
    snprintf(name.text, sizeof name.text, "%s%s", group.prefix, entry->name.text);
    return name;
}

static ad_block piece_of(ad_block block, int64_t start)
{
    return ad_block_slice(block, start, block.count - start < PIECE ? block.count - start : PIECE);
}

static bool fits(const nn_parameters *parameters, nn_group group, ad_error *error)
{
    if (parameters->failed)
        return ad_error_set(error, "%s", parameters->error.message);
    return group.block.count == parameters->size ||
           ad_error_set(error, "a block of %lld elements does not match the %lld declared",
                        (long long)group.block.count, (long long)parameters->size);
}

static uLong checksum_of_note(const char *note)
{
    return crc32_z(0, (const Bytef *)note, strlen(note));
}

/* ---- Writing ---- */

typedef struct {
    const nn_parameters *parameters;
    const nn_group *groups;
    int count;
    const char *note;
} contents;

/* Writes the data to `stream`, or without one adds it to the checksum. */
static bool pass_over_data(const contents *c, FILE *stream, uLong *checksum, ad_error *error)
{
    double values[PIECE];
    for (int i = 0; i < c->count; i++) {
        for (int64_t start = 0; start < c->groups[i].block.count; start += PIECE) {
            ad_block piece = piece_of(c->groups[i].block, start);
            size_t bytes = (size_t)piece.count * ad_dtype_size(piece.dtype);
            if (!ad_block_read(piece, values, error))
                return false;
            if (stream)
                fwrite(values, 1, bytes, stream);
            else
                *checksum = crc32_z(*checksum, (const Bytef *)values, bytes);
        }
    }
    return true;
}

/* NULL if memory runs out. */
static json_t *shape_to_json(ad_shape shape)
{
    json_t *dims = json_array();
    for (int i = 0; i < shape.rank; i++) {
        if (json_array_append_new(dims, json_integer(shape.dims[i])) != 0) {
            json_decref(dims);
            return NULL;
        }
    }
    return dims;
}

/* Whether a header has several tensors, with those of each type in the order of their names. The
 * safetensors library writes every file so, whatever order it read. */
static bool is_sorted(json_t *header)
{
    const char *name, *previous_name = NULL;
    json_t *entry, *previous_type = NULL;
    int count = 0;
    json_object_foreach (header, name, entry) {
        json_t *type = json_object_get(entry, "dtype");
        if (!type)
            continue;
        if (count++ > 0 && json_equal(type, previous_type) && strcmp(previous_name, name) > 0)
            return false;
        previous_name = name;
        previous_type = type;
    }
    return count > 1;
}

/* NULL on failure. */
static json_t *make_header(const contents *c, uLong checksum)
{
    char digits[16];
    snprintf(digits, sizeof digits, "%08lx", checksum);
    json_t *header = json_pack("{s:{s:s, s:s}}", "__metadata__", "note", c->note, "crc32", digits);
    bool ok = header != NULL;
    json_int_t start = 0;
    for (int g = 0; g < c->count; g++) {
        ad_dtype dtype = c->groups[g].block.dtype;
        for (int i = 0; ok && i < c->parameters->count; i++) {
            const nn_entry *entry = &c->parameters->entries[i];
            json_int_t end =
                start + ad_shape_count(entry->parameter.shape) * (json_int_t)ad_dtype_size(dtype);
            ok = json_object_set_new(header, name_in(c->groups[g], entry).text,
                                     json_pack("{s:s, s:o, s:[I, I]}", "dtype",
                                               dtype == AD_F64 ? "F64" : "F32", "shape",
                                               shape_to_json(entry->parameter.shape),
                                               "data_offsets", start, end)) == 0;
            start = end;
        }
    }
    if (ok && is_sorted(header))
        ok = json_object_set_new(json_object_get(header, "__metadata__"), "order",
                                 json_string("sorted")) == 0;
    if (ok)
        return header;
    json_decref(header);
    return NULL;
}

/* Not through json_dumps, which can drop part of a key when memory runs out. */
static bool write_header(FILE *stream, const json_t *header)
{
    size_t size = json_dumpb(header, NULL, 0, JSON_COMPACT);
    uint64_t padded = (size + 7) / 8 * 8;
    fwrite(&padded, sizeof padded, 1, stream);
    if (size == 0 || (json_dumpf(header, stream, JSON_COMPACT) != 0 && !ferror(stream)))
        return false;
    fprintf(stream, "%*s", (int)(padded - size), "");
    return true;
}

static bool write_contents(FILE *stream, const void *context, ad_error *error)
{
    uLong checksum = checksum_of_note(((const contents *)context)->note);
    if (!pass_over_data(context, NULL, &checksum, error))
        return false;
    json_t *header = make_header(context, checksum);
    bool described = header && write_header(stream, header);
    json_decref(header);
    if (!described)
        return ad_error_set(error,
                            "cannot describe the tensors: out of memory, or a name is not UTF-8");
    return pass_over_data(context, stream, &checksum, error);
}

bool nn_save(const char *path, const nn_parameters *parameters, const nn_group *groups, int count,
             const char *note, ad_error *error)
{
    for (int i = 0; i < count; i++)
        if (!fits(parameters, groups[i], error))
            return ad_error_prefix(error, "%s", path);
    return nn_write_file(path, write_contents,
                         &(contents){parameters, groups, count, note ? note : ""}, error);
}

/* ---- Reading ---- */

struct nn_archive {
    char *path;
    nn_mapping file, data;
    json_t *header;
};

static const char *metadata(const nn_archive *archive, const char *key)
{
    return json_string_value(
        json_object_get(json_object_get(archive->header, "__metadata__"), key));
}

const char *nn_archive_note(const nn_archive *archive)
{
    return metadata(archive, "note") ? metadata(archive, "note") : "";
}

static bool parse(nn_archive *archive, ad_error *error)
{
    const nn_mapping file = archive->file;
    uint64_t length = UINT64_MAX;
    if (file.size >= sizeof length)
        memcpy(&length, file.bytes, sizeof length);
    if (length > LONGEST_HEADER || length > file.size - sizeof length)
        return ad_error_set(
            error,
            "it is cut short, or not a safetensors file: its header is longer than the file");
    json_error_t problem;
    archive->header = json_loadb((const char *)file.bytes + sizeof length, length,
                                 JSON_REJECT_DUPLICATES, &problem);
    if (!json_is_object(archive->header))
        return ad_error_set(error, "the header is damaged: %s",
                            archive->header ? "it is no JSON object" : problem.text);
    archive->data =
        (nn_mapping){file.bytes + sizeof length + length, file.size - sizeof length - length};

    /* The checksum follows the order in which we wrote the tensors. */
    const char *checksum = metadata(archive, "crc32");
    bool reordered = is_sorted(archive->header) && !metadata(archive, "order");
    if (checksum && !reordered &&
        strtoul(checksum, NULL, 16) != crc32_z(checksum_of_note(nn_archive_note(archive)),
                                               archive->data.bytes, archive->data.size))
        return ad_error_set(error, "it is damaged or cut short: its checksum does not match");
    return true;
}

nn_archive *nn_archive_open(const char *path, ad_error *error)
{
    nn_archive *archive = calloc(1, sizeof *archive);
    if (archive)
        archive->path = strdup(path);
    if (!archive || !archive->path)
        ad_error_set(error, "%s: out of memory", path);
    else if (nn_map(&archive->file, path, error) &&
             (parse(archive, error) || ad_error_prefix(error, "%s", path)))
        return archive;
    nn_archive_close(archive);
    return NULL;
}

void nn_archive_close(nn_archive *archive)
{
    if (!archive)
        return;
    json_decref(archive->header);
    nn_unmap(&archive->file);
    free(archive->path);
    free(archive);
}

typedef enum { F16, BF16, F32, F64, STORED_TYPES } stored_type;

static const struct {
    const char *name;
    size_t size;
} stored_types[STORED_TYPES] = {{"F16", 2}, {"BF16", 2}, {"F32", 4}, {"F64", 8}};

typedef struct {
    const unsigned char *bytes;
    stored_type type;
} stored_tensor;

static bool has_shape(const json_t *dims, ad_shape shape)
{
    bool same = json_is_array(dims) && json_array_size(dims) == (size_t)shape.rank;
    for (int i = 0; same && i < shape.rank; i++) {
        const json_t *size = json_array_get(dims, (size_t)i);
        same = json_is_integer(size) && json_integer_value(size) == shape.dims[i];
    }
    return same;
}

static ad_tensor load_tensor(ad_tape *tape, stored_tensor stored, ad_shape shape)
{
    if (stored.type == F32 || stored.type == F64)
        return ad_from(tape, stored.type == F32 ? AD_F32 : AD_F64, shape, stored.bytes);
    float *values = ad_tape_buffer(tape, (size_t)ad_shape_count(shape) * sizeof(float));
    for (int64_t i = 0, count = ad_shape_count(shape); values && stored.bytes && i < count; i++) {
        uint16_t bits;
        memcpy(&bits, stored.bytes + 2 * i, sizeof bits);
        if (stored.type == F16)
            values[i] = nn_from_float16(bits);
        else /* the upper half of a float32 */
            memcpy(&values[i], &(uint32_t){(uint32_t)bits << 16}, sizeof(float));
    }
    return ad_from(tape, AD_F32, shape, values);
}

static bool locate(const nn_archive *archive, const char *name, ad_shape shape,
                   stored_tensor *found, ad_error *error)
{
    const json_t *entry = json_object_get(archive->header, name);
    if (!entry)
        return ad_error_set(error, "it has no tensor %s", name);
    const char *type = json_string_value(json_object_get(entry, "dtype"));
    const json_t *offsets = json_object_get(entry, "data_offsets");
    if (!type || json_array_size(offsets) != 2)
        return ad_error_set(error, "the entry for %s is damaged", name);
    for (found->type = 0; strcmp(type, stored_types[found->type].name) != 0;)
        if (++found->type == STORED_TYPES)
            return ad_error_set(error, "%s is %s, not F16, BF16, F32 or F64", name, type);
    if (!has_shape(json_object_get(entry, "shape"), shape))
        return ad_error_set(error, "%s is not %s", name,
                            ad_describe(found->type == F64 ? AD_F64 : AD_F32, shape).text);
    json_int_t start = json_integer_value(json_array_get(offsets, 0));
    json_int_t end = json_integer_value(json_array_get(offsets, 1));
    if (start < 0 || end < start || (uint64_t)end > archive->data.size ||
        (size_t)(end - start) != (size_t)ad_shape_count(shape) * stored_types[found->type].size)
        return ad_error_set(error, "it is damaged or cut short: the bytes of %s are not all there",
                            name);
    found->bytes = archive->data.bytes + start;
    return true;
}

bool nn_archive_read(const nn_archive *archive, const nn_parameters *parameters, nn_group group,
                     ad_error *error)
{
    stored_tensor tensor = {0};
    ad_tape *tape =
        fits(parameters, group, error) ? ad_tape_create(group.block.device, error) : NULL;
    bool ok = tape != NULL;
    /* The first pass only checks. */
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; ok && i < parameters->count; i++) {
            const nn_entry *entry = &parameters->entries[i];
            ad_shape shape = entry->parameter.shape;
            ok = locate(archive, name_in(group, entry).text, shape, &tensor, error);
            if (!ok || pass == 0)
                continue;
            ad_block_assign(
                ad_block_slice(group.block, entry->parameter.offset, ad_shape_count(shape)),
                load_tensor(tape, tensor, shape));
            ok = ad_tape_ok(tape, error);
            ad_tape_reset(tape);
        }
    }
    ad_tape_destroy(tape);
    return ok || ad_error_prefix(error, "%s", archive->path);
}
