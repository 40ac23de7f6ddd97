/* Tables from and to files. */
#include "readers.h"

bool nn_table_from_array(nn_table *t, const nn_array *a, ad_error *error)
{
    t->rows = a->shape.dims[0];
    t->columns = ad_shape_count(a->shape) / t->rows;
    if (t->columns > NN_MAX_COLUMNS || a->shape.rank > 3)
        return ad_error_set(error, "a table has at most %d columns and 3 axes", NN_MAX_COLUMNS);
    t->row_shape = (ad_shape){a->shape.rank - 1, {a->shape.dims[1], a->shape.dims[2]}};
    t->values = nn_allocate(t->rows * t->columns, sizeof(double), error);
    for (int64_t i = 0; t->values && i < t->rows * t->columns; i++)
        t->values[i] = nn_array_value(a, nn_array_offset(a, i));
    nn_append(&t->format, "an array %s", strchr(ad_describe(AD_F32, a->shape).text, '['));
    return t->values != NULL;
}

bool nn_table_from_contents(nn_table *t, const nn_contents *file, nn_dialect d, ad_error *error)
{
    t->checksum = nn_contents_checksum(file);
    nn_array a;
    bool ok =
        nn_is_array(file->bytes, file->size)
            ? nn_array_parse(&a, file->bytes, file->size, error) &&
                  nn_table_from_array(t, &a, error)
            : nn_check_format(file, error) && nn_table_parse(t, file->bytes, file->size, d, error);
    return ok || ad_error_prefix(error, "%s", t->path);
}

bool nn_table_read(nn_table *t, const char *path, nn_dialect d, ad_error *error)
{
    t->path = path;
    nn_contents file;
    bool ok = nn_contents_open(&file, path, error) && nn_table_from_contents(t, &file, d, error);
    nn_contents_close(&file);
    return ok;
}

static bool looks_like_formula(const char *text)
{
    return *text && strchr("=+-@\t\r", *text) && !isfinite(nn_parse_cell(text, '.'));
}

void nn_write_csv_text(FILE *stream, const char *text)
{
    const char *quote = strpbrk(text, ",;\"\t\r\n#%") ? "\"" : "";
    fprintf(stream, "%s%s", quote, looks_like_formula(text) ? "'" : "");
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', stream);
        fputc(*text, stream);
    }
    fputs(quote, stream);
}

const char *nn_unprotected(const char *cell)
{
    return cell + (*cell == '\'' && looks_like_formula(cell + 1));
}

typedef struct {
    ad_tensor x;
    const char *const *names;
} csv_contents;

static bool write_csv(FILE *stream, const void *context, ad_error *error)
{
    const csv_contents *c = context;
    ad_tape *tape = ad_tape_of(c->x);
    const int64_t count = ad_count(c->x), columns = ad_dim(c->x, 1);
    double *values = ad_tape_buffer(tape, (size_t)count * sizeof(double));
    if (!ad_read(c->x, AD_F64, values, count))
        return ad_tape_ok(tape, error);
    for (int64_t i = -columns; i < count; i++) {
        nn_text cell = {""};
        if (i >= 0)
            nn_append(&cell, "%.*g", ad_dtype_of(c->x) == AD_F32 ? 9 : 17, values[i]);
        nn_write_csv_text(stream, i < 0 ? c->names[i + columns] : cell.text);
        fputc((i + 1) % columns == 0 ? '\n' : ',', stream);
    }
    return true;
}

bool nn_write_csv(const char *path, ad_tensor x, const char *const *names, ad_error *error)
{
    if (ad_is_none(x) || (ad_shape_of(x).rank != 2 && !ad_tape_error(ad_tape_of(x))))
        return ad_error_set(error, "%s: a table is [rows, columns]", path);
    return nn_write_file(path, write_csv, &(csv_contents){x, names}, error);
}
