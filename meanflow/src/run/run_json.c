#include "run_json.h"
#include "encodings/encoding.h"

static const char *const file_names[MEANFLOW_FILES] = {"data", "labels", "test", "test_labels",
                                                       "teacher"};

typedef struct {
    const char *name;
    double *values;
    int64_t count;
} statistic;

enum { STATISTICS = 7 };

static void list_statistics(const meanflow_model *model, statistic list[STATISTICS])
{
    const meanflow_statistics *s = &model->statistics;
    const manifold *space = &model->domain.space;
    bool scaled = model->settings.scaling == MEANFLOW_FITTED;
    list[0] = (statistic){"prior", s->prior, meanflow_prior(model) ? space->prior_size : 0};
    list[1] = (statistic){"feature_mean", s->feature_mean, scaled ? space->feature_size : 0};
    list[2] = (statistic){"feature_scale", s->feature_scale, scaled ? space->feature_size : 0};
    list[3] = (statistic){"velocity_scale", s->velocity_scale, scaled ? space->tangent_size : 0};
    list[4] = (statistic){"class_shares", s->class_shares, model->domain.classes};
    list[5] = (statistic){"squared_speed", s->squared_speed, 1};
    list[6] = (statistic){"top_speed", s->top_speed, 1};
}

/* ---- Writing. Jansson passes a NULL on as a failure. ---- */

static json_t *append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *insert(json_t *object, const char *key, json_t *item)
{
    if (json_object_set_new(object, key, item) == 0)
        return object;
    json_decref(object);
    return NULL;
}

/* JSON strings are UTF-8. Text in any other encoding keeps its bytes, as an array. */
static json_t *text_to_json(const char *text)
{
    json_t *value = text ? json_string(text) : json_null();
    if (value || !text)
        return value;
    for (value = json_array(); *text; text++)
        value = append(value, json_integer((unsigned char)*text));
    return value;
}

static json_t *integers_to_json(const int64_t *values, int count)
{
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        array = append(array, json_integer(values[i]));
    return array;
}

static json_t *settings_to_json(const meanflow_settings *settings)
{
    json_t *object = json_object();
    meanflow_description d;
    for (int i = 0; meanflow_describe_setting(settings, i, &d); i++)
        object =
            insert(object, d.name,
                   d.is_number ? json_loads(d.value, JSON_DECODE_ANY, NULL) : json_string(d.value));
    return object;
}

static json_t *schema_to_json(const meanflow_schema *s)
{
    json_t *columns = json_array(), *factors = json_array(), *classes = json_array();
    for (int64_t i = 0; i < s->column_count; i++) {
        const meanflow_column *c = &s->columns[i];
        columns = append(columns,
                         json_pack("{s:o, s:I, s:I, s:f, s:f, s:b, s:f, s:f, s:f, s:f}", "name",
                                   text_to_json(c->name), "source", (json_int_t)c->source,
                                   "position", (json_int_t)c->position, "offset", c->offset,
                                   "scale", c->scale, "positive", c->positive, "period", c->period,
                                   "lowest", c->lowest, "low", c->low, "high", c->high));
    }
    for (const meanflow_factor *f = s->factors; f < s->factors + s->factor_count; f++)
        factors = append(factors,
                         json_pack("{s:s, s:I, s:f, s:s}", "encoding", f->encoding->name, "columns",
                                   (json_int_t)f->columns, "weight", f->weight, "space", f->space));
    for (int64_t i = 0; i < s->classes; i++)
        classes = append(classes, text_to_json(s->class_names[i]));
    json_t *image = json_pack("{s:o, s:b, s:b, s:f, s:f}", "shape",
                              integers_to_json(s->image.shape.dims, s->image.shape.rank), "bytes",
                              s->image.bytes, "channels_first", s->image.channels_first, "offset",
                              s->image.offset, "scale", s->image.scale);
    return json_pack("{s:o, s:I, s:I, s:o, s:o, s:o, s:o, s:I, s:o}", "columns", columns, "given",
                     (json_int_t)s->given, "source_columns", (json_int_t)s->source_columns,
                     "row_shape", integers_to_json(s->row_shape.dims, s->row_shape.rank), "factors",
                     factors, "image", image, "label_name", text_to_json(s->label_name),
                     "label_source", (json_int_t)s->label_source, "classes", classes);
}

static json_t *origin_to_json(const meanflow_origin *origin)
{
    const nn_dialect *d = &origin->dialect;
    json_t *dialect = json_pack("{s:i, s:i, s:I, s:I, s:I, s:o}", "delimiter", d->delimiter,
                                "decimal", d->decimal, "header_line", (json_int_t)d->header_line,
                                "first_line", (json_int_t)d->first_line, "last_line",
                                (json_int_t)d->last_line, "missing", text_to_json(d->missing));
    json_t *object =
        json_pack("{s:I, s:o, s:o}", "split_seed", (json_int_t)origin->split_seed, "rows",
                  integers_to_json(origin->rows, MEANFLOW_PARTS), "dialect", dialect);
    for (int i = 0; i < MEANFLOW_FILES; i++)
        if (origin->paths[i])
            object = insert(object, file_names[i],
                            json_pack("{s:o, s:I}", "path", text_to_json(origin->paths[i]), "crc32",
                                      (json_int_t)origin->checksums[i]));
    return object;
}

static json_t *statistics_to_json(const meanflow_model *model)
{
    statistic list[STATISTICS];
    list_statistics(model, list);
    json_t *object = json_object();
    for (const statistic *s = list; s < list + STATISTICS; s++) {
        json_t *array = json_array();
        for (int64_t i = 0; i < s->count; i++)
            array = append(array, json_real(s->values[i]));
        object = insert(object, s->name, array);
    }
    return object;
}

json_t *meanflow_run_to_json(const meanflow_run *run)
{
    return json_pack("{s:i, s:o, s:o, s:o, s:o}", "format", MEANFLOW_RUN_FORMAT, "settings",
                     settings_to_json(&run->model->settings), "origin",
                     origin_to_json(&run->origin), "schema", schema_to_json(&run->schema),
                     "statistics", statistics_to_json(run->model));
}

/* ---- Reading. A reader remembers the first field that is missing or out of range. ---- */

typedef struct {
    const char *fault;
    bool exhausted;
} reader;

static bool expect(reader *r, bool holds, const char *key)
{
    r->fault = r->fault || holds ? r->fault : key;
    return holds;
}

static int64_t integer(reader *r, const json_t *value, const char *key, int64_t low, int64_t high)
{
    json_int_t number = json_integer_value(value);
    return expect(r, json_is_integer(value) && number >= low && number <= high, key) ? number : low;
}

static int64_t integer_in(reader *r, const json_t *object, const char *key, int64_t low,
                          int64_t high)
{
    return integer(r, json_object_get(object, key), key, low, high);
}

static double real_in(reader *r, const json_t *object, const char *key)
{
    expect(r, json_is_number(json_object_get(object, key)), key);
    return json_number_value(json_object_get(object, key));
}

static bool flag_in(reader *r, const json_t *object, const char *key)
{
    expect(r, json_is_boolean(json_object_get(object, key)), key);
    return json_is_true(json_object_get(object, key));
}

static const char *word_in(reader *r, const json_t *object, const char *key)
{
    const char *word = json_string_value(json_object_get(object, key));
    return expect(r, word != NULL, key) ? word : "";
}

/* NULL, which has size 0, if it is no array or too long. */
static const json_t *array_in(reader *r, const json_t *object, const char *key, size_t most)
{
    const json_t *array = json_object_get(object, key);
    return expect(r, json_is_array(array) && json_array_size(array) <= most, key) ? array : NULL;
}

static char *text_from(reader *r, const json_t *value, const char *key)
{
    char *text = json_is_string(value) ? strdup(json_string_value(value))
                                       : calloc(json_array_size(value) + 1, 1);
    r->exhausted |= !text;
    expect(r, json_is_string(value) || json_is_array(value), key);
    for (size_t i = 0; text && i < json_array_size(value); i++)
        text[i] = (char)integer(r, json_array_get(value, i), key, 1, 255);
    return text;
}

static ad_shape shape_in(reader *r, const json_t *object, const char *key)
{
    const json_t *dims = array_in(r, object, key, 3);
    ad_shape shape = {(int)json_array_size(dims)};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = integer(r, json_array_get(dims, (size_t)i), key, 1, NN_MAX_IMAGE_VALUES);
    expect(r, ad_shape_count(shape) > 0 && ad_shape_count(shape) <= NN_MAX_IMAGE_VALUES, key);
    return shape;
}

static void read_columns(reader *r, const json_t *object, meanflow_schema *s)
{
    const json_t *columns = array_in(r, object, "columns", NN_MAX_COLUMNS);
    s->columns = calloc(json_array_size(columns) + 1, sizeof *s->columns);
    r->exhausted |= !s->columns;
    s->column_count = s->columns ? (int64_t)json_array_size(columns) : 0;
    for (int64_t i = 0; s->columns && i < s->column_count; i++) {
        const json_t *c = json_array_get(columns, (size_t)i);
        s->columns[i] = (meanflow_column){text_from(r, json_object_get(c, "name"), "name"),
                                          integer_in(r, c, "source", 0, s->source_columns - 1),
                                          integer_in(r, c, "position", 0, s->column_count - 1),
                                          real_in(r, c, "offset"),
                                          real_in(r, c, "scale"),
                                          flag_in(r, c, "positive"),
                                          real_in(r, c, "period"),
                                          real_in(r, c, "lowest"),
                                          real_in(r, c, "low"),
                                          real_in(r, c, "high")};
    }
    s->given = integer_in(r, object, "given", 0, s->column_count);
}

static void read_factors(reader *r, const json_t *object, meanflow_schema *s)
{
    const json_t *factors = array_in(r, object, "factors", MEANFLOW_MAX_FACTORS);
    for (; s->factor_count < (int)json_array_size(factors); s->factor_count++) {
        const json_t *f = json_array_get(factors, (size_t)s->factor_count);
        meanflow_factor *factor = &s->factors[s->factor_count];
        factor->encoding = find_encoding(word_in(r, f, "encoding"));
        expect(r, factor->encoding != NULL, "encoding");
        factor->columns = integer_in(r, f, "columns", 0, NN_MAX_COLUMNS);
        factor->weight = real_in(r, f, "weight");
        snprintf(factor->space, sizeof factor->space, "%s", word_in(r, f, "space"));
    }
}

static void read_classes(reader *r, const json_t *object, meanflow_schema *s)
{
    const json_t *classes = array_in(r, object, "classes", MEANFLOW_MAX_CLASSES);
    s->class_names = calloc(json_array_size(classes) + 1, sizeof *s->class_names);
    for (; s->class_names && s->classes < (int64_t)json_array_size(classes); s->classes++)
        s->class_names[s->classes] =
            text_from(r, json_array_get(classes, (size_t)s->classes), "classes");
    r->exhausted |= !s->class_names;
    if (s->classes > 0)
        s->label_name = text_from(r, json_object_get(object, "label_name"), "label_name");
    s->label_source = integer_in(r, object, "label_source", -1, s->source_columns - 1);
}

static void read_schema(reader *r, const json_t *object, meanflow_schema *s)
{
    const json_t *image = json_object_get(object, "image");
    s->image = (nn_image_format){shape_in(r, image, "shape"), flag_in(r, image, "bytes"),
                                 flag_in(r, image, "channels_first"), real_in(r, image, "offset"),
                                 real_in(r, image, "scale")};
    s->source_columns = integer_in(r, object, "source_columns", 0, INT32_MAX);
    s->row_shape = shape_in(r, object, "row_shape");
    read_columns(r, object, s);
    read_factors(r, object, s);
    read_classes(r, object, s);
    expect(r,
           ad_shape_count(s->row_shape) ==
                   (s->image.shape.rank > 0 ? ad_shape_count(s->image.shape) : s->column_count) &&
               (s->image.shape.rank == 0 || s->column_count == 0),
           "row_shape");
}

static void read_origin(reader *r, const json_t *object, meanflow_origin *origin)
{
    const json_t *dialect = json_object_get(object, "dialect"),
                 *missing = json_object_get(dialect, "missing");
    origin->dialect =
        (nn_dialect){.delimiter = (char)integer_in(r, dialect, "delimiter", 0, 127),
                     .decimal = (char)integer_in(r, dialect, "decimal", 0, 127),
                     .header_line = integer_in(r, dialect, "header_line", -1, INT32_MAX),
                     .first_line = integer_in(r, dialect, "first_line", 0, INT32_MAX),
                     .last_line = integer_in(r, dialect, "last_line", 0, INT64_MAX),
                     .missing = json_is_null(missing) ? NULL : text_from(r, missing, "missing")};
    origin->split_seed = integer_in(r, object, "split_seed", 0, INT64_MAX);
    for (int i = 0; i < MEANFLOW_PARTS; i++)
        origin->rows[i] = integer(r, json_array_get(json_object_get(object, "rows"), (size_t)i),
                                  "rows", 0, INT32_MAX);
    for (int i = 0; i < MEANFLOW_FILES; i++) {
        const json_t *file = json_object_get(object, file_names[i]);
        if (file) {
            origin->paths[i] = text_from(r, json_object_get(file, "path"), "path");
            origin->checksums[i] = integer_in(r, file, "crc32", 0, UINT32_MAX);
        }
    }
}

static void read_statistics(reader *r, const json_t *object, const meanflow_model *model)
{
    statistic list[STATISTICS];
    list_statistics(model, list);
    for (const statistic *s = list; s < list + STATISTICS; s++) {
        const json_t *array = array_in(r, object, s->name, (size_t)s->count);
        for (int64_t i = 0;
             i < s->count && expect(r, json_is_number(json_array_get(array, (size_t)i)), s->name);
             i++)
            s->values[i] = json_number_value(json_array_get(array, (size_t)i));
    }
}

/* A setting that is newer than the run takes the value that such a run means. */
static bool set_former_values(const json_t *object, const nn_setting *table,
                              meanflow_settings *settings, ad_error *error)
{
    for (const nn_setting *s = table; s && s->name; s++)
        if (s->formerly && !json_object_get(object, s->name) &&
            !meanflow_set(settings, s->name, s->formerly, error))
            return false;
    return true;
}

static bool read_settings(json_t *object, const meanflow_extensions *extensions,
                          meanflow_settings *settings, ad_error *error)
{
    if (!json_is_object(object))
        return ad_error_set(error, "it has no settings");
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        char number[MEANFLOW_WORD] = "";
        json_dumpb(value, number, sizeof number - 1, JSON_ENCODE_ANY);
        if (!meanflow_set(settings, name, json_is_string(value) ? json_string_value(value) : number,
                          error))
            return false;
    }
    /* Creating the model reports a part that is missing. */
    const meanflow_objective *objective =
        meanflow_find_objective(extensions, settings->method, NULL);
    const meanflow_network *network = meanflow_find_network(extensions, settings->model, NULL);
    return set_former_values(object, meanflow_common_settings, settings, error) &&
           (!objective || set_former_values(object, objective->settings, settings, error)) &&
           (!network || set_former_values(object, network->settings, settings, error));
}

static bool all_well(const reader *r, ad_error *error)
{
    if (r->exhausted)
        return ad_error_set(error, "out of memory");
    return !r->fault || ad_error_set(error, "the field '%s' is missing or out of range", r->fault);
}

bool meanflow_run_from_json(meanflow_run *run, json_t *root, const meanflow_extensions *extensions,
                            const ad_device *device, ad_error *error)
{
    reader r = {0};
    read_origin(&r, json_object_get(root, "origin"), &run->origin);
    read_schema(&r, json_object_get(root, "schema"), &run->schema);
    meanflow_settings settings = meanflow_default_settings();
    if (!all_well(&r, error) ||
        !read_settings(json_object_get(root, "settings"), extensions, &settings, error))
        return false;
    meanflow_domain domain;
    if (meanflow_schema_domain(&run->schema, extensions, run->factors, &domain, error))
        run->model = meanflow_model_create(&settings, &domain, extensions, device, AD_F32, error);
    if (!run->model)
        return ad_error_prefix(error, "cannot rebuild the model");
    read_statistics(&r, json_object_get(root, "statistics"), run->model);
    return all_well(&r, error);
}
