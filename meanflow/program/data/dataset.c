#include "dataset.h"

#include <errno.h>

const option reading_options[] = {
    {"delimiter", "NAME", NULL,
     "of a text table: comma, semicolon, tab or space; found if not given"},
    {"decimal", "NAME", NULL, "its decimal mark: point or comma; found if not given"},
    {"header", "LINE", NULL, "the line of its column names, or none; found if not given"},
    {"first-row", "LINE", NULL, "where its rows begin, if notes follow the header"},
    {"last-row", "LINE", NULL,
     "where they end, if notes follow; if not given, at the end or above the totals"},
    {"missing", "A,B,...", NULL,
     "the words for a missing value, or none; an empty cell always is one. NA, NaN, null and the "
     "like if not given",
     .once = true},
    {NULL}};

const option data_options[] = {
    {"manifold", "NAME", NULL,
     "euclidean, sphere, torus, so3, se3, or a product such as sphere:lat,lon+euclidean:depth; "
     "euclidean if not given",
     .once = true},
    {"columns", "A,B,...", NULL,
     "those to model, by name or number from 1; found by their usual names, or all numeric ones, "
     "if not given",
     .once = true},
    {"label", "COLUMN|FILE", NULL,
     "classes to condition on; 'none' ignores those that come with images", .is_input = true,
     .once = true},
    {"given", "A,B,...", NULL, "real-valued columns to condition on", .once = true},
    {"positive", "A,B,...", NULL, "columns that are above 0, and are modelled by their logarithm",
     .once = true},
    {"angles", "UNIT", NULL, "degrees or radians; needed where the values leave doubt"},
    {"quaternion", "ORDER", NULL, "wxyz or xyzw; needed where the names do not say"},
    {"channels", "PLACE", NULL,
     "first or last, in an array of images; needed where the shape does not say"},
    {"holdout", "SHARE", "0.2",
     "of the rows, half for validation and half for testing; 0 trains on every row"},
    {"split-seed", "N", "0", "of that split"},
    {"test", "FILE", NULL, "your own test rows", .is_input = true, .once = true},
    {"test-label", "FILE", NULL, "their labels, if labels have a file", .is_input = true,
     .once = true},
    {NULL}};

bool dialect_of(invocation *call, dialect *d)
{
    const char *delimiter = option_text(call, "delimiter"), *decimal = option_text(call, "decimal");
    d->delimiter = (char)(!delimiter                     ? 0
                          : same(delimiter, "comma")     ? ','
                          : same(delimiter, "semicolon") ? ';'
                          : same(delimiter, "tab")       ? '\t'
                                                         : ' ');
    d->decimal = (char)(!decimal ? 0 : same(decimal, "comma") ? ',' : '.');
    d->header_line = same(option_text(call, "header"), "none") ? -1 : 0;
    d->first_line = d->last_line = 0;
    d->missing = same(option_text(call, "missing"), "none") ? "" : option_text(call, "missing");
    return (d->header_line < 0 || option_integer(call, "header", 1, INT32_MAX, &d->header_line)) &&
           option_integer(call, "first-row", 1, INT32_MAX, &d->first_line) &&
           option_integer(call, "last-row", 1, INT32_MAX, &d->last_line) &&
           option_is_one_of(call, "delimiter", "comma|semicolon|tab|space") &&
           option_is_one_of(call, "decimal", "point|comma");
}

bool dialect_of_every_row(invocation *call, dialect *d)
{
    if (!dialect_of(call, d))
        return false;
    d->last_line = d->last_line > 0 ? d->last_line : INT64_MAX;
    return true;
}

bool dataset_split(dataset *data, const meanflow_origin *origin, ad_error *error)
{
    const int64_t *rows = origin->rows, count = data->main.all.rows;
    bool own_test = origin->paths[MEANFLOW_TEST_FILE] != NULL;
    if (rows[MEANFLOW_TRAINING] + rows[MEANFLOW_VALIDATION] +
            (own_test ? 0 : rows[MEANFLOW_TEST]) !=
        count)
        return ad_error_set(error, "the data no longer has the rows that the run was split into");
    free(data->order);
    data->order = allocate(count, sizeof(int64_t), error);
    if (!data->order)
        return false;
    for (int64_t i = 0; i < count; i++)
        data->order[i] = i;
    meanflow_shuffle(data->order, count, count, ad_seed((uint64_t)origin->split_seed));
    for (int64_t part = 0, first = 0; part < MEANFLOW_PARTS; first += rows[part++]) {
        data->parts[part] = data->main.all;
        data->parts[part].rows = rows[part];
        data->parts[part].subset = data->order + first;
    }
    if (own_test)
        data->parts[MEANFLOW_TEST] = data->test.all;
    return true;
}

static void count_parts(const dataset *data, double holdout, meanflow_origin *origin)
{
    enum { FEWEST_TO_SPLIT = 30, MOST_VALIDATION_IMAGES = 1000, MOST_TEST_IMAGES = 5000 };
    int64_t count = data->main.all.rows, held = (int64_t)(holdout / 2 * (double)count + 1e-6),
            *rows = origin->rows;
    if (count < FEWEST_TO_SPLIT && holdout > 0) {
        say("%lld rows are too few to split, so all of them train", (long long)count);
        held = 0;
    }
    bool images = data->domain.image.rank > 0, own_test = data->test.all.rows > 0;
    rows[MEANFLOW_VALIDATION] = images ? least(held, MOST_VALIDATION_IMAGES) : held;
    rows[MEANFLOW_TEST] = own_test ? data->test.all.rows
                          : images ? least(held, MOST_TEST_IMAGES)
                                   : held;
    rows[MEANFLOW_TRAINING] =
        count - rows[MEANFLOW_VALIDATION] - (own_test ? 0 : rows[MEANFLOW_TEST]);
}

/* Weights each factor of a product so that its mean squared distance between training rows is that
 * of the first curved one. Otherwise a factor in small units could collapse unseen. */
static bool balance_factors(dataset *data, meanflow_run *run, const meanflow_extensions *extensions,
                            ad_error *error)
{
    enum { PAIRS = 4096 };
    const manifold *space = &data->domain.space;
    ad_tape *tape = space->factor_count > 1 ? ad_tape_create(ad_cpu(), error) : NULL;
    if (!tape)
        return space->factor_count <= 1;
    ad_tensor x = meanflow_fetch_random(&data->domain, &data->parts[MEANFLOW_TRAINING], ad_seed(0),
                                        PAIRS, tape, AD_F64)
                      .points;
    ad_tensor y = meanflow_fetch_random(&data->domain, &data->parts[MEANFLOW_TRAINING], ad_seed(1),
                                        PAIRS, tape, AD_F64)
                      .points;
    double spread[MEANFLOW_MAX_FACTORS], reference = 0;
    for (int64_t i = 0, first = 0; i < space->factor_count;
         first += space->factors[i++].point_size) {
        const manifold *m = &space->factors[i];
        spread[i] = ad_item(ad_mean_all(manifold_squared_distance(
            m, ad_slice(x, 1, first, m->point_size), ad_slice(y, 1, first, m->point_size))));
        if (reference == 0 && spread[i] > 1e-12 && m->maps != manifold_euclidean(1).maps)
            reference = spread[i];
    }
    bool ok = ad_tape_ok(tape, error);
    ad_tape_destroy(tape);

    const meanflow_column *columns = run->schema.columns;
    for (int i = 0, modelled = 0; i < run->schema.factor_count;
         columns += run->schema.factors[i++].columns) {
        bool constant = true;
        for (int64_t j = 0; j < run->schema.factors[i].columns; j++)
            constant &= columns[j].scale == 0;
        if (!constant && modelled < space->factor_count && spread[modelled++] > 1e-12)
            run->schema.factors[i].weight = (reference > 0 ? reference : 1) / spread[modelled - 1];
    }
    return ok &&
           meanflow_schema_domain(&run->schema, extensions, run->factors, &data->domain, error);
}

static bool note_file(meanflow_origin *origin, int file, const char *path, int64_t checksum,
                      ad_error *error)
{
    if (!path)
        return true;
    origin->paths[file] = is_builtin(path) ? strdup(path) : realpath(path, NULL);
    origin->checksums[file] = checksum;
    return origin->paths[file] ||
           ad_error_set(error, "cannot find the full path of %s: %s", path, strerror(errno));
}

bool dataset_read(dataset *data, meanflow_run *run, invocation *call, const char *path)
{
    ad_error *error = call->error;
    meanflow_origin *origin = &run->origin;
    source_options main = {path, option_text(call, "label"),
                           .channels = option_text(call, "channels"),
                           .columns = {option_text(call, "manifold"), option_text(call, "columns"),
                                       option_text(call, "given"), option_text(call, "positive"),
                                       option_text(call, "angles"), option_text(call, "quaternion"),
                                       .extensions = call->extensions}};
    double holdout = 0;
    if (!dialect_of(call, &main.dialect) || !option_is_one_of(call, "angles", "degrees|radians") ||
        !option_is_one_of(call, "quaternion", "wxyz|xyzw") ||
        !option_is_one_of(call, "channels", "first|last") ||
        !option_real(call, "holdout", 0, 0.9, &holdout) ||
        !option_integer(call, "split-seed", 0, INT32_MAX, &origin->split_seed))
        return false;
    source_options test = {option_text(call, "test"), option_text(call, "test-label"),
                           main.dialect};
    if (!source_infer(&data->main, run, &data->domain, &main, error) ||
        (test.path && !source_open(&data->test, &run->schema, &data->domain, &test, error)))
        return false;

    bool label_files = run->schema.classes > 0 && run->schema.label_source < 0;
    count_parts(data, holdout, origin);
    return note_file(origin, MEANFLOW_DATA_FILE, path, data->main.checksum, error) &&
           note_file(origin, MEANFLOW_LABEL_FILE, label_files ? main.labels : NULL,
                     data->main.label_checksum, error) &&
           note_file(origin, MEANFLOW_TEST_FILE, test.path, data->test.checksum, error) &&
           note_file(origin, MEANFLOW_TEST_LABEL_FILE,
                     label_files && test.path ? test.labels : NULL, data->test.label_checksum,
                     error) &&
           dataset_split(data, origin, error) &&
           balance_factors(data, run, call->extensions, error);
}

void dataset_destroy(dataset *data)
{
    source_destroy(&data->main);
    source_destroy(&data->test);
    free(data->order);
}
