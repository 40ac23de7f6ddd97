/* What the readers share. */
#ifndef NN_READERS_H
#define NN_READERS_H

#include "small.h"

#include <dualtape/nn/io.h>

/* Fails for a well-known format that we do not read, and says what to save instead. */
bool nn_check_format(const nn_contents *c, ad_error *error);

bool nn_is_array(const unsigned char *bytes, size_t size);
/* Sets the strides of contiguous elements. */
void nn_array_lay_out(nn_array *a, bool fortran_order);

/* ---- Tables ---- */

bool nn_table_from_array(nn_table *t, const nn_array *a, ad_error *error);
bool nn_table_parse(nn_table *t, const unsigned char *bytes, size_t size, nn_dialect d,
                    ad_error *error);
/* Whether a cell under a column's name may be its unit, as km/h, % and [mg] are. */
bool nn_is_unit(const char *cell);
/* Settles the decimal mark, fills the values from the cells, and adds to the table's format. */
bool nn_table_read_numbers(nn_table *t, ad_error *error);
/* Leaves out, with a note, the rows that are totals of the others. */
bool nn_table_drop_totals(nn_table *t, ad_error *error);

/* ---- Images ---- */

bool nn_list_folder(nn_pictures *list, const char *folder, bool takes_jpeg, ad_error *error);
bool nn_images_from_png_folder(nn_images *set, const char *folder, ad_error *error);

#endif
