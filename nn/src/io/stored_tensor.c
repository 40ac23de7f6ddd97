/* From the bytes of a stored tensor to a tensor on a tape. */
#include "safetensors.h"

#define READER(name, type)                         \
    static double name(const unsigned char *bytes) \
    {                                              \
        type value;                                \
        memcpy(&value, bytes, sizeof value);       \
        return (double)value;                      \
    }
READER(read_i8, int8_t)
READER(read_u8, uint8_t)
READER(read_i16, int16_t)
READER(read_u16, uint16_t)
READER(read_u32, uint32_t)
READER(read_i64, int64_t)
READER(read_u64, uint64_t)

static double read_f16(const unsigned char *bytes)
{
    return nn_from_float16((uint16_t)read_u16(bytes));
}

/* The upper half of a float32. */
static double read_bf16(const unsigned char *bytes)
{
    const uint32_t bits = (uint32_t)read_u16(bytes) << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The upper half of a float16. */
static double read_e5m2(const unsigned char *bytes)
{
    return nn_from_float16((uint16_t)(*bytes << 8));
}

/* Moved into a float16, whose exponent's bias is 8 more. It has no infinity. */
static double read_e4m3(const unsigned char *bytes)
{
    const unsigned size = *bytes & 0x7FU, sign = *bytes & 0x80U;
    return size == 0x7F ? NAN : 256 * nn_from_float16((uint16_t)(sign << 8 | size << 7));
}

typedef struct {
    const char *name;
    size_t size;
    ad_dtype dtype;
    double (*read)(const unsigned char *bytes); /* NULL if the bytes are the dtype's own */
} stored_type;

static const stored_type stored_types[] = {
    {"F32", 4, AD_F32, NULL},          {"F64", 8, AD_F64, NULL},
    {"F16", 2, AD_F32, read_f16},      {"BF16", 2, AD_F32, read_bf16},
    {"F8_E5M2", 1, AD_F32, read_e5m2}, {"F8_E4M3", 1, AD_F32, read_e4m3},
    {"I32", 4, AD_I32, NULL},          {"I64", 8, AD_I32, read_i64},
    {"I16", 2, AD_I32, read_i16},      {"I8", 1, AD_I32, read_i8},
    {"U64", 8, AD_I32, read_u64},      {"U32", 4, AD_I32, read_u32},
    {"U16", 2, AD_I32, read_u16},      {"U8", 1, AD_I32, read_u8},
    {"BOOL", 1, AD_I32, read_u8}};

static const stored_type *type_of(const nn_item *item)
{
    for (int i = 0; i < LENGTH(stored_types); i++)
        if (same(item->stored.type, stored_types[i].name))
            return &stored_types[i];
    return NULL;
}

bool nn_check_item(const nn_item *item, bool floating_point, ad_error *error)
{
    const stored_type *type = type_of(item);
    const char *path = item->shard->path;
    const nn_text name = nn_printable(item->stored.name);
    if (!type || (floating_point && type->dtype == AD_I32))
        return ad_error_set(error, "%s: %s is %s, %s", path, name.text,
                            nn_printable(item->stored.type).text,
                            type ? "not a floating-point type" : "which cannot be read");
    if (item->stored.shape.rank < 0)
        return ad_error_set(error, "%s: %s has more than %d axes", path, name.text, AD_MAX_RANK);
    if (item->start < 0 || item->end < item->start ||
        (uint64_t)item->end > item->shard->data.size ||
        (size_t)(item->end - item->start) !=
            (size_t)ad_shape_count(item->stored.shape) * type->size)
        return ad_error_set(error,
                            "%s: it is damaged or cut short: the bytes of %s are not all there",
                            path, name.text);
    return true;
}

ad_tensor nn_archive_tensor(const nn_archive *archive, ad_tape *tape, const char *name)
{
    const nn_item *item = (const nn_item *)nn_archive_find(archive, name);
    ad_error error;
    if (!item)
        return ad_fail(tape, "%s: it has no tensor %s", archive->path, name);
    if (!nn_check_item(item, false, &error))
        return ad_fail(tape, "%s", error.message);
    const stored_type *type = type_of(item);
    const unsigned char *bytes = item->shard->data.bytes + item->start;
    ad_array values = {.dtype = type->dtype, .shape = item->stored.shape};
    if (!type->read)
        return ad_from(tape, values.dtype, values.shape, bytes);

    const int64_t count = ad_shape_count(values.shape);
    values.data = ad_tape_buffer(tape, (size_t)count * ad_dtype_size(values.dtype));
    for (int64_t i = 0; values.data && i < count; i++) {
        const double value = type->read(bytes + (size_t)i * type->size);
        if (values.dtype == AD_I32 && (value < INT32_MIN || value > INT32_MAX))
            return ad_fail(tape, "%s: %s holds %.0f, which does not fit in int32",
                           item->shard->path, name, value);
        ad_set_element(&values, i, value);
    }
    return ad_from(tape, values.dtype, values.shape, values.data);
}
