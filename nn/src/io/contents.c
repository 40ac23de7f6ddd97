#include "readers.h"

#define ZLIB_CONST
#include <zlib.h>

static bool is_all_zero(const unsigned char *bytes, size_t size)
{
    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

/* A gzip file is any number of members, perhaps padded with zeros. gzread would take a member with
 * a damaged start for the end of the file. */
static const char *inflate_members(nn_contents *c, z_stream *stream)
{
    const size_t most = (size_t)2 << 30;
    const unsigned char *end = c->mapping.bytes + c->mapping.size;
    for (size_t capacity = 0;;) {
        if (c->size == capacity) {
            capacity = capacity ? 2 * capacity : 1 << 20;
            if (capacity > most)
                return "it inflates to more than 2 GiB; unpack it first";
            unsigned char *grown = realloc(c->owned, capacity);
            if (!grown)
                return "out of memory while inflating it";
            c->bytes = c->owned = grown;
        }
        stream->avail_in = (uInt)least(end - stream->next_in, INT32_MAX);
        stream->next_out = c->owned + c->size;
        stream->avail_out = (uInt)(capacity - c->size);
        int status = inflate(stream, Z_NO_FLUSH);
        c->size = capacity - stream->avail_out;
        if (status == Z_STREAM_END && is_all_zero(stream->next_in, (size_t)(end - stream->next_in)))
            return NULL;
        if (status == Z_STREAM_END)
            inflateReset(stream);
        else if (status == Z_MEM_ERROR)
            return "out of memory while inflating it";
        else if (status != Z_OK)
            return "the gzip data is damaged or cut short";
    }
}

static bool inflate_file(nn_contents *c, const char *path, ad_error *error)
{
    const int gzip_only = 16 + MAX_WBITS;
    z_stream stream = {.next_in = c->mapping.bytes};
    c->size = 0;
    if (inflateInit2(&stream, gzip_only) != Z_OK)
        return ad_error_set(error, "%s: out of memory while inflating it", path);
    const char *problem = inflate_members(c, &stream);
    inflateEnd(&stream);
    return !problem || ad_error_set(error, "%s: %s", path, problem);
}

bool nn_contents_open(nn_contents *c, const char *path, ad_error *error)
{
    *c = (nn_contents){0};
    if (!nn_map(&c->mapping, path, error))
        return false;
    c->bytes = c->mapping.bytes;
    c->size = c->mapping.size;
    return c->size < 2 || memcmp(c->bytes, "\x1f\x8b", 2) != 0 || inflate_file(c, path, error);
}

void nn_contents_close(nn_contents *c)
{
    nn_unmap(&c->mapping);
    free(c->owned);
    *c = (nn_contents){0};
}

int64_t nn_contents_checksum(const nn_contents *c)
{
    return (int64_t)crc32_z(0, c->bytes, c->size);
}

bool nn_checksum_of_file(const char *path, int64_t *checksum, ad_error *error)
{
    nn_contents c;
    bool ok = nn_contents_open(&c, path, error);
    *checksum = ok ? nn_contents_checksum(&c) : -1;
    nn_contents_close(&c);
    return ok;
}

#define AS_CSV "; save it as CSV"
#define AS_CSV_OR_NPY "; save it as CSV, or one array with numpy.save"
#define UNPACK "; unpack it first"

/* A format is known by its first bytes, and some by a text that they hold as well. */
static const struct {
    const char *start, *holds, *advice;
} foreign_formats[] = {
    {"PK\3\4", "xl/work", "an Excel workbook (.xlsx)" AS_CSV},
    {"PK\3\4", "opendocument", "an OpenDocument spreadsheet (.ods)" AS_CSV},
    {"PK\3\4", ".npy", "a NumPy archive (.npz); save one of its arrays as .npy, with numpy.save"},
    {"PK\3\4", "data.pkl", "a PyTorch file; save the tensor as .npy, with numpy.save"},
    {"PK\3\4", "",
     "a zip archive, as .xlsx and .npz files are; unpack it, or save it as CSV or .npy"},
    {"\xD0\xCF\x11\xE0", "", "an Excel workbook (.xls)" AS_CSV},
    {"PAR1", "", "a Parquet file" AS_CSV_OR_NPY},
    {"ARROW1", "", "an Arrow or Feather file" AS_CSV_OR_NPY},
    {"\x89HDF", "", "an HDF5 or NetCDF file" AS_CSV_OR_NPY},
    {"CDF\1", "", "a NetCDF file" AS_CSV_OR_NPY},
    {"MATLAB ", "MAT-file", "a MATLAB file" AS_CSV},
    {"SQLite format 3", "", "an SQLite database" AS_CSV},
    {"RDX", "", "an R data file" AS_CSV},
    {"\x80", "batch_label",
     "a Python pickle of CIFAR; get CIFAR-10's binary version, whose batches end in .bin"},
    {"\x80", "", "a Python pickle" AS_CSV_OR_NPY},
    {"\x89PNG", "", "one PNG picture; pass the folder that holds the pictures"},
    {"\xFF\xD8\xFF", "", "a JPEG picture; convert the pictures to PNG, and pass their folder"},
    {"BZh", "", "compressed with bzip2" UNPACK},
    {"\xFD"
     "7zXZ",
     "", "compressed with xz" UNPACK},
    {"\x28\xB5\x2F\xFD", "", "compressed with zstd" UNPACK},
    {"7z\xBC\xAF", "", "a 7-Zip archive" UNPACK},
    {"", "ustar", "a tar archive" UNPACK},
};

bool nn_check_format(const nn_contents *c, ad_error *error)
{
    /* Text has no zeros, unless it is UTF-16, which begins with a mark. */
    bool is_utf16 = c->size >= 2 && c->bytes[0] + c->bytes[1] == 0xFF + 0xFE;
    if (is_utf16 || !memchr(c->bytes, 0, (size_t)least((int64_t)c->size, 1 << 20)))
        return true;
    for (int i = 0; i < LENGTH(foreign_formats); i++) {
        const char *start = foreign_formats[i].start, *holds = foreign_formats[i].holds;
        if (c->size >= strlen(start) && memcmp(c->bytes, start, strlen(start)) == 0 &&
            memmem(c->bytes, (size_t)least((int64_t)c->size, 1 << 26), holds, strlen(holds)))
            return ad_error_set(error, "it is %s", foreign_formats[i].advice);
    }
    return true;
}
