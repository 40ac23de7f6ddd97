/* Typed arrays inside a file's bytes: NumPy's .npy and the IDX format of MNIST. */
#ifndef PROGRAM_ARRAY_H
#define PROGRAM_ARRAY_H

#include "common.h"

enum { ARRAY_MAX_RANK = 4 };

/* A view. */
typedef struct {
    const unsigned char *data;
    ad_shape shape;
    int64_t strides[ARRAY_MAX_RANK]; /* in bytes */
    char kind;                       /* as in NumPy: 'f', 'i', 'u' or 'b' */
    int size;
    bool big_endian;
} array;

bool is_array(const unsigned char *bytes, size_t size);
/* Fails unless the bytes hold exactly what the header claims. */
bool array_parse(array *a, const unsigned char *bytes, size_t size, ad_error *error);
/* Sets the strides of contiguous elements. */
void array_lay_out(array *a, bool fortran_order);
/* The element that lies `offset` bytes in. */
double array_value(const array *a, int64_t offset);
/* Where the element with this row-major index lies. */
int64_t array_offset(const array *a, int64_t index);

/* `type` is NumPy's, such as "<f8". */
void write_npy_header(FILE *stream, const char *type, int64_t rows, ad_shape row_shape);

#endif
