/* Weights in safetensors files: our own, and those of other frameworks. Every error names the file.
 */
#ifndef DUALTAPE_NN_ARCHIVE_H
#define DUALTAPE_NN_ARCHIVE_H

#include <dualtape/nn/files.h>

AD_BEGIN_API

/* A block in the layout of some nn_parameters. Its tensors are stored as prefix + name. */
typedef struct {
    const char *prefix;
    ad_block block;
} nn_group;

/* `note`, which is UTF-8, goes into the metadata, with a checksum of it and of the data. */
bool nn_save(const char *path, const nn_parameters *parameters, const nn_group *groups, int count,
             const char *note, ad_error *error);

/* ---- Reading ---- */

typedef struct nn_archive nn_archive;

/* The path is a safetensors file, the .index.json of its shards, or a folder that holds one such
 * model. Verifies our checksum, unless the file has none or another program has reordered it. NULL
 * on failure. */
nn_archive *nn_archive_open(const char *path, ad_error *error);
/* Accepts NULL. */
void nn_archive_close(nn_archive *archive);
/* "" if there is none. The archive owns the text. */
const char *nn_archive_note(const nn_archive *archive);

/* The archive owns it and its texts. */
typedef struct {
    const char *name;
    const char *type; /* as the file has it, such as "BF16" */
    ad_shape shape;   /* of rank -1 if it has more than AD_MAX_RANK axes */
} nn_stored;

int nn_archive_count(const nn_archive *archive);
/* By its number from 0, in the order of the names, or by its name. NULL if there is none such. */
const nn_stored *nn_archive_entry(const nn_archive *archive, int number);
const nn_stored *nn_archive_find(const nn_archive *archive, const char *name);
/* A constant. F64 stays float64, the other floating-point types become float32, and integers and
 * booleans become int32, which they must fit. Errors go to the tape. */
ad_tensor nn_archive_tensor(const nn_archive *archive, ad_tape *tape, const char *name);

/* Fills the group's block from what nn_save wrote. Each parameter must be present with its shape,
 * in any floating-point type; otherwise the block is not changed. */
bool nn_archive_read(const nn_archive *archive, const nn_parameters *parameters, nn_group group,
                     ad_error *error);

/* ---- PyTorch's weights ---- */

/* Our parameters whose names begin with `ours`, up to a dot or the end, are stored under `theirs`
 * and the same rest. One * in `ours` stands for any text without a dot, which then takes the place
 * of a * in `theirs`, as in {"block.*.expand", "h.*.mlp.c_fc"}. */
typedef struct {
    const char *ours, *theirs;
    /* The stored tensor is `parts` of ours joined along the outputs, as a query, key and value
     * often are, and this is number `part`, from 0. With 0 parts it is whole. */
    int part, parts;
    bool as_is; /* it is stored in our layout already, as in GPT-2 and Flax */
} nn_rename;

typedef struct {
    const nn_rename
        *renames; /* the first that fits a parameter counts; without one it keeps its name */
    int rename_count;
    const char
        *prefix; /* stands before their names, wherever the archive has them so; may be NULL */
    /* Shell patterns separated by '|'; each may be NULL. Any other stored tensor that no parameter
     * takes, and any other parameter that is not stored, is an error. */
    const char *unused, *not_stored;
} nn_import;

/* Fills a block from a PyTorch state dict. A last ".gain" or ".table" of ours is their ".weight".
 * Maps are stored as [out, in] and filters as [out, in, size...], and are brought into our layout;
 * a linear layer also takes filters of size 1. After a wrong name, type or shape the block is as it
 * was. */
bool nn_archive_import(const nn_archive *archive, const nn_parameters *parameters, ad_block weights,
                       const nn_import *import, ad_error *error);

AD_END_API

#endif
