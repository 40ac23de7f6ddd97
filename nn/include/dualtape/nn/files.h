/* Paths, and safe reading and writing. Every error names the file. */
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

/* Reads the number under `key` in a file that holds a JSON object, such as a model's config.json.
 */
bool nn_read_json_number(const char *path, const char *key, double *number, ad_error *error);

AD_END_API

#endif
