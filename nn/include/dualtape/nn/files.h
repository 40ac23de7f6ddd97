/* Paths, safe reading and writing, and safetensors files. Every error names the file. */
#ifndef DUALTAPE_NN_FILES_H
#define DUALTAPE_NN_FILES_H

#include <dualtape/nn/parameters.h>
#include <stdio.h>

AD_BEGIN_API

/* ---- Paths ---- */

typedef struct {
    char text[4200];
} nn_path;

/* folder/name */
nn_path nn_file_in(const char *folder, const char *name);
/* What follows the last slash; and what comes before it, or ".". */
const char *nn_file_name(const char *path);
nn_path nn_folder_of(const char *path);
/* In any case. NULL has none. */
bool nn_has_extension(const char *path, const char *extension);
bool nn_file_exists(const char *path);
bool nn_is_folder(const char *path);
/* Whether both exist and are one file. Either may be NULL. */
bool nn_is_same_file(const char *path, const char *other);
/* Makes the folder and those above it, as needed. */
bool nn_make_folder(const char *path, ad_error *error);

/* ---- Any file ---- */

typedef struct {
    const unsigned char *bytes;
    size_t size;
} nn_mapping;

/* Maps a regular file for reading. Unmapping accepts a zeroed mapping. */
bool nn_map(nn_mapping *mapping, const char *path, ad_error *error);
void nn_unmap(nn_mapping *mapping);

/* Writes to the stream, or returns false with an error. It need not check the stream. */
typedef bool (*nn_writer)(FILE *stream, const void *context, ad_error *error);
/* Replaces `path` only once the whole file is on disk; after a failure it is as it was. A device or
 * pipe is written directly, and a NULL path means standard output. */
bool nn_write_file(const char *path, nn_writer writer, const void *context, ad_error *error);

/* Where nn_write_file keeps a file until it is whole: .NAME.dualtape-PID.partial, beside the file
 * or the one that it links to. A program that handles signals can remove it. */
nn_path nn_temporary_path(const char *path);

/* The value of an IEEE 754 half-precision number. */
float nn_from_float16(uint16_t bits);

/* ---- Safetensors ---- */

/* A block in the layout of some nn_parameters. Its tensors are stored as prefix + name. */
typedef struct {
    const char *prefix;
    ad_block block;
} nn_group;

/* `note`, which is UTF-8, goes into the metadata, with a checksum of it and of the data. */
bool nn_save(const char *path, const nn_parameters *parameters, const nn_group *groups, int count,
             const char *note, ad_error *error);

typedef struct nn_archive nn_archive;

/* Verifies the checksum, unless the file has none or another program has reordered it. NULL on
 * failure. */
nn_archive *nn_archive_open(const char *path, ad_error *error);
/* Accepts NULL. */
void nn_archive_close(nn_archive *archive);
/* "" if there is none. The archive owns the text. */
const char *nn_archive_note(const nn_archive *archive);
/* Fills the group's block. Each parameter must be present with its shape, as F16, BF16, F32 or F64;
 * otherwise the block is not changed. */
bool nn_archive_read(const nn_archive *archive, const nn_parameters *parameters, nn_group group,
                     ad_error *error);

AD_END_API

#endif
