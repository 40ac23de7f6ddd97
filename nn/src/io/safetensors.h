/* A safetensors file is a little-endian 64-bit length, that much JSON, and the tensors' bytes. */
#ifndef NN_SAFETENSORS_H
#define NN_SAFETENSORS_H

#include "small.h"

#include <jansson.h>
#include <zlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files hold little-endian numbers");

/* One file of an archive. */
typedef struct {
    char *path;
    nn_mapping file, data;
    json_t *header;
} nn_shard;

/* A tensor of an archive. Its bytes are not checked until it is read. */
typedef struct {
    nn_stored stored; /* first, so that a pointer to it is one to the item */
    const nn_shard *shard;
    json_int_t start, end;
} nn_item;

struct nn_archive {
    char *path;
    nn_shard *shards;
    nn_item *items; /* in the order of their names */
    int shard_count, count;
};

/* Whether the item's type is known and its bytes are all there, and if asked it is floating-point.
 */
bool nn_check_item(const nn_item *item, bool floating_point, ad_error *error);

/* Whether the parameters were declared without an error, and the block has their size. */
bool nn_block_fits(const nn_parameters *parameters, ad_block block, ad_error *error);
/* Whether a header has several tensors, with those of each type in the order of their names. The
 * safetensors library writes every file so, whatever order it read. */
bool nn_header_is_sorted(json_t *header);

static inline uLong checksum_of_note(const char *note)
{
    return crc32_z(0, (const Bytef *)note, strlen(note));
}

static inline nn_text name_in(nn_group group, const nn_entry *entry)
{
    nn_text name = {""};
    nn_append(&name, "%s%s", group.prefix ? group.prefix : "", entry->name.text);
    return name;
}

#endif
