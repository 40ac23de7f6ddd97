#include "readers.h"

static const char npy_magic[] = "\x93NUMPY";

static bool is_npy(const unsigned char *bytes, size_t size)
{
    return size >= 6 && memcmp(bytes, npy_magic, 6) == 0;
}

bool nn_is_array(const unsigned char *bytes, size_t size)
{
    return is_npy(bytes, size) ||
           (size >= 4 && bytes[0] == 0 && bytes[1] == 0 && bytes[2] >= 0x08 && bytes[2] <= 0x0E);
}

static uint64_t unsigned_at(const unsigned char *bytes, int size, bool big_endian)
{
    uint64_t bits = 0;
    for (int i = 0; i < size; i++)
        bits = bits << 8 | bytes[big_endian ? i : size - 1 - i];
    return bits;
}

void nn_array_lay_out(nn_array *a, bool fortran_order)
{
    int64_t stride = a->size;
    for (int i = 0; i < a->shape.rank; i++) {
        int axis = fortran_order ? i : a->shape.rank - 1 - i;
        a->strides[axis] = stride;
        stride *= a->shape.dims[axis];
    }
}

/* What follows "'key':" in the Python dictionary that is a .npy header. */
static const char *entry(const char *header, const char *key)
{
    const char *found = strstr(header, key), *colon = found ? strchr(found, ':') : NULL;
    return colon ? colon + 1 + strspn(colon + 1, " ") : "";
}

static bool parse_npy_shape(const char *text, ad_shape *shape, ad_error *error)
{
    if (*text++ != '(')
        return ad_error_set(error, "the .npy header has no shape");
    for (char *end; *text != ')'; text = end + strspn(end, "L, ")) {
        if (shape->rank == NN_ARRAY_MAX_RANK)
            return ad_error_set(error, "the array has more than %d axes", NN_ARRAY_MAX_RANK);
        shape->dims[shape->rank++] = strtoll(text, &end, 10);
        if (end == text)
            return ad_error_set(error, "the .npy header's shape is damaged");
    }
    return true;
}

static bool parse_npy(nn_array *a, const unsigned char *bytes, size_t size, bool *fortran_order,
                      ad_error *error)
{
    char header[4096];
    size_t start = size > 6 && bytes[6] > 1 ? 12 : 10,
           length = size >= start ? unsigned_at(bytes + 8, (int)start - 8, false) : SIZE_MAX;
    if (length >= sizeof header || length > size - start)
        return ad_error_set(error, "the .npy header is cut short or damaged");
    memcpy(header, bytes + start, length);
    header[length] = '\0';
    a->data = bytes + start + length;

    const char *type = entry(header, "descr"), *order = entry(header, "fortran_order");
    bool plain = strlen(type) > 4 && strchr("<>|", type[1]) && strchr("fiub", type[2]) &&
                 strchr("1248", type[3]) && type[4] == type[0];
    if (!plain || (type[2] == 'f' && type[3] < '2'))
        return ad_error_set(error,
                            "the array's type is %.*s; save it as floats, integers or booleans",
                            (int)least(20, (int64_t)strcspn(type, ",")), type);
    a->big_endian = type[1] == '>';
    a->kind = type[2];
    a->size = type[3] - '0';
    *fortran_order = strncmp(order, "True", 4) == 0;
    if (!*fortran_order && strncmp(order, "False", 5) != 0)
        return ad_error_set(error, "the .npy header has no fortran_order");
    return parse_npy_shape(entry(header, "shape"), &a->shape, error);
}

static bool parse_idx(nn_array *a, const unsigned char *bytes, size_t size, ad_error *error)
{
    static const struct {
        char kind;
        int size;
    } types[] = {{'u', 1}, {'i', 1}, {0, 0}, {'i', 2}, {'i', 4}, {'f', 4}, {'f', 8}};
    *a = (nn_array){.shape.rank = bytes[3],
                    .kind = types[bytes[2] - 8].kind,
                    .size = types[bytes[2] - 8].size,
                    .big_endian = true};
    if (!a->kind || a->shape.rank > NN_ARRAY_MAX_RANK || size < 4 + 4 * (size_t)a->shape.rank)
        return ad_error_set(error, "the IDX header is cut short or damaged");
    a->data = bytes + 4;
    for (int i = 0; i < a->shape.rank; i++, a->data += 4)
        a->shape.dims[i] = (int64_t)unsigned_at(a->data, 4, true);
    return true;
}

bool nn_array_parse(nn_array *a, const unsigned char *bytes, size_t size, ad_error *error)
{
    *a = (nn_array){0};
    bool fortran_order = false;
    if (!nn_is_array(bytes, size))
        return nn_check_format(&(nn_contents){bytes, size}, error) &&
               ad_error_set(error, "it is neither a .npy nor an IDX file");
    if (!(is_npy(bytes, size) ? parse_npy(a, bytes, size, &fortran_order, error)
                              : parse_idx(a, bytes, size, error)))
        return false;
    int64_t count = ad_shape_count(a->shape), held = bytes + size - a->data;
    if (count == 0 || a->shape.rank == 0)
        return ad_error_set(error, "the array has no rows");
    if (count < 0 || count * a->size != held)
        return ad_error_set(
            error, "its header claims the shape %s of %d-byte numbers, but it holds %lld bytes",
            strchr(ad_describe(AD_F32, a->shape).text, '['), a->size, (long long)held);
    if (a->shape.dims[0] > INT32_MAX)
        return ad_error_set(error, "it has more than %d rows", INT32_MAX);
    nn_array_lay_out(a, fortran_order);
    return true;
}

double nn_array_value(const nn_array *a, int64_t offset)
{
    union {
        uint64_t bits;
        float single;
        double twice;
    } number = {unsigned_at(a->data + offset, a->size, a->big_endian)};
    if (a->kind == 'b')
        return number.bits != 0;
    if (a->kind == 'f' && a->size == 2)
        return nn_from_float16((uint16_t)number.bits);
    if (a->kind == 'f')
        return a->size == 4 ? number.single : number.twice;
    int unused = 64 - 8 * a->size;
    return a->kind == 'u' ? (double)number.bits
                          : (double)((int64_t)(number.bits << unused) >> unused);
}

int64_t nn_array_offset(const nn_array *a, int64_t index)
{
    int64_t offset = 0;
    for (int axis = a->shape.rank - 1; axis >= 0; index /= a->shape.dims[axis--])
        offset += index % a->shape.dims[axis] * a->strides[axis];
    return offset;
}

void nn_write_npy_header(FILE *stream, const char *type, int64_t rows, ad_shape row_shape)
{
    nn_text header = {""};
    nn_append(&header, "{'descr': '%s', 'fortran_order': False, 'shape': (%lld,", type,
              (long long)rows);
    for (int i = 0; i < row_shape.rank; i++)
        nn_append(&header, " %lld,", (long long)row_shape.dims[i]);
    nn_append(&header, "), }");
    int length = ((int)strlen(header.text) + 11 + 63) / 64 * 64 - 10;
    fprintf(stream, "%s%c%c%c%c%-*s\n", npy_magic, 1, 0, length & 0xFF, length >> 8, length - 1,
            header.text);
}

ad_tensor nn_read_array(ad_tape *tape, const char *path, ad_dtype dtype)
{
    nn_contents file;
    nn_array a = {0};
    ad_error error;
    if (!nn_contents_open(&file, path, &error))
        ad_fail(tape, "%s", error.message);
    else if (!nn_array_parse(&a, file.bytes, file.size, &error))
        ad_fail(tape, "%s: %s", path, error.message);
    const int64_t count = ad_shape_count(a.shape);
    double *values = ad_tape_buffer(tape, (size_t)count * sizeof(double));
    for (int64_t i = 0; values && i < count; i++)
        values[i] = nn_array_value(&a, nn_array_offset(&a, i));
    nn_contents_close(&file);
    return ad_from_doubles(tape, dtype, a.shape, values);
}

static bool write_npy(FILE *stream, const void *context, ad_error *error)
{
    const ad_tensor x = *(const ad_tensor *)context;
    const ad_dtype dtype = ad_dtype_of(x);
    const ad_shape shape = ad_shape_of(x);
    void *values = ad_tape_buffer(ad_tape_of(x), (size_t)ad_count(x) * ad_dtype_size(dtype));
    if (!ad_read(x, dtype, values, ad_count(x)))
        return ad_is_none(x) ? ad_error_set(error, "there is no tensor to write")
                             : ad_tape_ok(ad_tape_of(x), error);
    ad_shape row = {0};
    for (int i = 1; i < shape.rank; i++)
        row.dims[row.rank++] = shape.dims[i];
    nn_write_npy_header(stream,
                        dtype == AD_F32   ? "<f4"
                        : dtype == AD_F64 ? "<f8"
                                          : "<i4",
                        shape.rank ? shape.dims[0] : 1, row);
    fwrite(values, ad_dtype_size(dtype), (size_t)ad_count(x), stream);
    return true;
}

bool nn_write_npy(const char *path, ad_tensor x, ad_error *error)
{
    return nn_write_file(path, write_npy, &x, error);
}
