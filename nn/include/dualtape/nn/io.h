/* Reading and writing tables, arrays and images. This is the library dualtape-io, which alone needs
 * libcsv, libpng, TurboJPEG, libexif and PCRE2.
 *
 * Every error names the file. Every file may be gzip. A reader fills a zeroed struct, which the
 * caller destroys whether or not it succeeds. A writer replaces its file only once the new one is
 * whole. */
#ifndef DUALTAPE_NN_IO_H
#define DUALTAPE_NN_IO_H

#include <dualtape/nn.h>

AD_BEGIN_API

/* ---- The bytes of a file: mapped, or inflated ---- */

typedef struct {
    const unsigned char *bytes;
    size_t size;
    nn_mapping mapping;
    unsigned char *owned;
} nn_contents;

bool nn_contents_open(nn_contents *c, const char *path, ad_error *error);
void nn_contents_close(nn_contents *c);
/* CRC-32 */
int64_t nn_contents_checksum(const nn_contents *c);
bool nn_checksum_of_file(const char *path, int64_t *checksum, ad_error *error);

/* ---- Arrays: NumPy's .npy, and the IDX format of MNIST ---- */

enum { NN_ARRAY_MAX_RANK = 4 };

/* A view of a file's bytes. */
typedef struct {
    const unsigned char *data;
    ad_shape shape;
    int64_t strides[NN_ARRAY_MAX_RANK]; /* in bytes */
    char kind;                          /* as in NumPy: 'f', 'i', 'u' or 'b' */
    int size;
    bool big_endian;
} nn_array;

/* Fails unless the bytes hold exactly what the header claims. */
bool nn_array_parse(nn_array *a, const unsigned char *bytes, size_t size, ad_error *error);
/* Where the element with this row-major index lies, in bytes; and the element that lies there. */
int64_t nn_array_offset(const nn_array *a, int64_t index);
double nn_array_value(const nn_array *a, int64_t offset);

/* A whole file as a tensor. Errors go to the tape. */
ad_tensor nn_read_array(ad_tape *tape, const char *path, ad_dtype dtype);
bool nn_write_npy(const char *path, ad_tensor x, ad_error *error);
/* For writing rows one by one. `type` is NumPy's, such as "<f8". */
void nn_write_npy_header(FILE *stream, const char *type, int64_t rows, ad_shape row_shape);

/* ---- Tables: text in any usual dialect, or an array ---- */

bool nn_table_read(nn_table *t, const char *path, nn_dialect d, ad_error *error);
/* The same for a file that is open already, whose path the caller puts in the table. */
bool nn_table_from_contents(nn_table *t, const nn_contents *file, nn_dialect d, ad_error *error);

/* x is [rows, columns], and there is a name for each column. */
bool nn_write_csv(const char *path, ad_tensor x, const char *const *names, ad_error *error);
/* One field, which a spreadsheet will not run as a formula. Reading undoes that protection. */
void nn_write_csv_text(FILE *stream, const char *text);
/* Undoes what nn_write_csv_text does against formulas. */
const char *nn_unprotected(const char *cell);

/* ---- Images: an array, a CIFAR-10 batch or folder, or a folder of PNG files ---- */

typedef struct {
    nn_contents file; /* or, for a folder, the pixels read from it */
    nn_array pixels;  /* [count, height, width, channels] */
    nn_image_format format;
    ad_shape row_shape; /* as stored */
    nn_table labels;    /* one column: CIFAR-10's own, or the names of subfolders; or no rows */
    int64_t checksum;
    nn_text note; /* what was left out, if anything: tell the user */

    /* Set before reading, if at all. */
    bool (*ignores)(const char *path); /* files in a folder */
    double latent_scale; /* if above 0, the images are latents with deviations, to be multiplied by
                            this */
    /* Read as version 0.1 did, for a run that it trained: it made PNG files 8-bit sRGB on black,
     * and took whichever CIFAR-10 batches it found. */
    bool as_in_0_1;
} nn_images;

/* `channels` is "first", "last", or NULL to tell from the shape. `set->file` may be open already.
 */
bool nn_images_read(nn_images *set, const char *path, const char *channels, ad_error *error);
void nn_images_destroy(nn_images *set);
/* One image of an nn_images, scaled, with its channels last. Threads may call it at once. */
void nn_images_get(const void *set, int64_t row, float *point);
/* The same for the deviations of latents. */
void nn_images_get_deviations(const void *set, int64_t row, float *deviations);
/* Float32 [count, height, width, channels], drawn with replacement. Image i is number
 * ad_random_index(key, i, the size of the set). */
ad_tensor nn_images_draw(const nn_images *set, ad_tape *tape, ad_key key, int64_t count);

/* Whether a folder, or the contents of a file, are images rather than a table. */
bool nn_holds_images(const char *path, const nn_contents *file);
/* Whether a file of this name, anywhere in a folder of images, would be read as data. */
bool nn_folder_would_read(const char *folder, const char *name);
/* Whether the file is a PNG picture of this size. */
bool nn_is_png_of_size(const char *path, int64_t height, int64_t width);

/* ---- Pictures: PNG and JPEG files of any size ---- */

/* The files of a folder and its subfolders, in the order of their names. */
typedef struct {
    char **paths;
    int64_t count;
    nn_table labels;                   /* one column, of the names of subfolders; or no rows */
    nn_text note;                      /* what was left out, if anything: tell the user */
    bool (*ignores)(const char *path); /* set it before listing, if at all */
} nn_pictures;

bool nn_pictures_list(nn_pictures *list, const char *folder, ad_error *error);
void nn_pictures_destroy(nn_pictures *list);
/* Of the files' contents and their labels. */
bool nn_pictures_checksum(const nn_pictures *list, int64_t *checksum, ad_error *error);

enum { NN_MAX_PICTURE_PIXELS = 1 << 27 };

/* Float32 [1, side, side, 3], from -1 to 1: the largest square in the middle of the picture,
 * resized. The picture is taken as a viewer shows it: upright, and on white. Errors go to the tape.
 */
ad_tensor nn_read_picture(ad_tape *tape, const char *path, int64_t side);

/* Pictures side by side, with a black line between them. */
typedef struct {
    int64_t width, height;
    uint32_t *pixels; /* 0xRRGGBB, from malloc */
} nn_grid;

/* `values` holds `count` images as they are stored. Of bytes, a second of two channels or a fourth
 * of four is alpha. Real values show two deviations each way. */
bool nn_grid_create(nn_grid *grid, const nn_image_format *format, const double *values,
                    int64_t count, int64_t columns, ad_error *error);
/* Images [count, height, width, channels] with values from -1 to 1, as a PNG grid. */
bool nn_write_png_grid(const char *path, ad_tensor images, int64_t columns, ad_error *error);

/* ---- Text as GPT-2's tokens: byte-level byte-pair encoding, with its rules for cutting words ----
 */

typedef struct nn_tokeniser nn_tokeniser;

/* Reads vocab.json and merges.txt in the folder. NULL on failure. */
nn_tokeniser *nn_tokeniser_open(const char *folder, ad_error *error);
/* Accepts NULL. */
void nn_tokeniser_close(nn_tokeniser *tokeniser);
/* UTF-8 text -> int32 [tokens]. Errors go to the tape. */
ad_tensor nn_tokenise(const nn_tokeniser *tokeniser, ad_tape *tape, const char *text);
/* Writes the bytes of int32 tokens. A character may span several. Errors go to the tape. */
void nn_write_tokens(const nn_tokeniser *tokeniser, FILE *stream, ad_tensor tokens);

AD_END_API

#endif
