/* Saying what a schema means. */
#include "dataset.h"

static void describe_columns(FILE *stream, const meanflow_column *columns, int64_t count)
{
    enum { MOST_SHOWN = 16 };
    for (int64_t i = 0; i < least(count, MOST_SHOWN); i++) {
        const meanflow_column *c = &columns[i];
        fprintf(stream, "%s%s%s", i ? ", " : "", printable(c->name).text,
                c->scale == 0 ? " (constant)"
                : c->positive ? " (positive)"
                              : "");
    }
    if (count > MOST_SHOWN)
        fprintf(stream, " and %lld more", (long long)count - MOST_SHOWN);
}

static void describe_factor(FILE *stream, const meanflow_factor *f, const meanflow_column *columns,
                            bool in_product)
{
    const char *names[] = {"euclidean", "sphere", "sphere", "torus", "so3", "so3", "so3", f->space};
    fprintf(stream, "%s: ", names[f->encoding]);
    describe_columns(stream, columns, f->columns);
    if (f->encoding != MEANFLOW_EUCLIDEAN)
        fprintf(stream, " as %s", meanflow_encoding_name(f->encoding));
    const meanflow_column *last = &columns[f->columns - 1];
    if (last->period > 0 || f->encoding == MEANFLOW_ROTATION_VECTOR)
        fprintf(stream, ", in %s", last->scale == 1 ? "radians" : "degrees");
    if (last->period > 0)
        fprintf(stream, " from %.4g to %.4g", last->lowest, last->lowest + last->period);
    if (in_product)
        fprintf(stream, "; weight %.3g", f->weight);
    fputc('\n', stream);
}

void describe_data(FILE *stream, const meanflow_run *run)
{
    const meanflow_schema *s = &run->schema;
    const meanflow_column *columns = s->columns;
    const int64_t *dims = s->image.shape.dims, *rows = run->origin.rows;
    if (s->image.shape.rank > 0)
        fprintf(stream, "images: %lld x %lld, with %lld channel%s of %s\n", (long long)dims[0],
                (long long)dims[1], (long long)dims[2], dims[2] == 1 ? "" : "s",
                !s->image.bytes      ? "real numbers"
                : s->image.scale < 1 ? "booleans"
                                     : "bytes");
    for (int i = 0; i < s->factor_count; columns += s->factors[i++].columns)
        describe_factor(stream, &s->factors[i], columns, s->factor_count > 1);
    if (s->given > 0) {
        fputs("given: ", stream);
        describe_columns(stream, columns, s->given);
        fputc('\n', stream);
    }
    if (s->classes > 0) {
        fprintf(stream, "label: %s, with %lld classes:", printable(s->label_name).text,
                (long long)s->classes);
        for (int64_t i = 0; i < least(s->classes, 20); i++)
            fprintf(stream, "%s %s", i ? "," : "", printable(s->class_names[i]).text);
        fputs(s->classes > 20 ? ", ...\n" : "\n", stream);
    }
    fprintf(stream, "rows: %lld for training, %lld for validation, %lld for testing\n",
            (long long)rows[0], (long long)rows[1], (long long)rows[2]);
}
