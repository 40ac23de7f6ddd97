/* Reading one PNG file. */
#ifndef NN_PNG_FILE_H
#define NN_PNG_FILE_H

#include "readers.h"

typedef struct {
    int64_t width, height;
    bool colour, alpha;
    bool deep; /* a value has 16 bits, big-endian, rather than 8 */
} png_form;

static inline int64_t png_channels(const png_form *form)
{
    return (form->colour ? 3 : 1) + form->alpha;
}

/* The least form that holds all that the file does. */
bool nn_png_read_form(const char *path, png_form *form, ad_error *error);
/* The stored values, whatever gamma the file claims, widened to a form of the file's size. */
bool nn_png_read_values(const char *path, const png_form *form, unsigned char *values,
                        ad_error *error);
/* What a screen would show on black, in a form without alpha or depth. */
bool nn_png_read_as_shown(const char *path, const png_form *form, unsigned char *values,
                          ad_error *error);

#endif
