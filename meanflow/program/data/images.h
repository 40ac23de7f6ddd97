/* Sets of images: IDX and .npy arrays, CIFAR-10's batches, and folders of PNG files. */
#ifndef PROGRAM_IMAGES_H
#define PROGRAM_IMAGES_H

#include "contents.h"
#include "table.h"

typedef struct {
    contents file; /* or, for a folder, the pixels read from it */
    array pixels;  /* [count, height, width, channels] */
    meanflow_image_format format;
    ad_shape row_shape; /* as stored */
    table labels;       /* those that come with the images, if any: one column */
    int64_t checksum;

    /* Set before opening, for a run from version 0.1. That version made PNG files 8-bit sRGB on
     * black, and took whichever CIFAR-10 batches it found. */
    bool as_in_0_1;
} image_set;

/* Whether a folder, or the contents of a file, are images rather than a table. */
bool holds_images(const char *path, const contents *file);
/* Whether a file of this name, anywhere in a folder of images, would be read as data. */
bool folder_would_read(const char *folder, const char *name);
/* `channels` is "first", "last" or NULL. The set is zeroed, but its file may be open already.
 * Destroy it whether or not this succeeds. */
bool image_set_open(image_set *set, const char *path, const char *channels, ad_error *error);
void image_set_destroy(image_set *set);
/* A meanflow_data's read_point, for an image_set. */
void read_image(const void *set, int64_t row, float *point);

/* ---- One for each kind of file. Each sets `pixels`. ---- */

bool images_from_array(image_set *set, const array *a, const char *channels, ad_error *error);
bool images_from_cifar(image_set *set, ad_error *error);
bool images_from_png_folder(image_set *set, const char *folder, ad_error *error);

#endif
