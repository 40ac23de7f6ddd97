/* Writing and reading the fields of settings.json. */
#ifndef MEANFLOW_FIELDS_H
#define MEANFLOW_FIELDS_H

#include "small.h"

#include <jansson.h>

/* ---- Writing. Each takes its arguments, and passes a NULL on as a failure. ---- */

json_t *append_item(json_t *array, json_t *item);
json_t *insert_field(json_t *object, const char *key, json_t *item);
/* JSON strings are UTF-8. Text in any other encoding keeps its bytes, as an array. */
json_t *text_to_json(const char *text);
json_t *integers_to_json(const int64_t *values, int count);
json_t *reals_to_json(const double *values, int64_t count);
json_t *schema_to_json(const meanflow_schema *s);

/* ---- Reading ---- */

/* It remembers the first field that is missing or out of range. */
typedef struct {
    const char *fault;
    bool exhausted;
} reader;

bool expect_field(reader *r, bool holds, const char *key);
int64_t integer_from(reader *r, const json_t *value, const char *key, int64_t low, int64_t high);
int64_t integer_in(reader *r, const json_t *object, const char *key, int64_t low, int64_t high);
double real_in(reader *r, const json_t *object, const char *key);
bool flag_in(reader *r, const json_t *object, const char *key);
const char *word_in(reader *r, const json_t *object, const char *key);
/* NULL, which has size 0, if it is no array or too long. */
const json_t *array_in(reader *r, const json_t *object, const char *key, size_t most);
char *text_from(reader *r, const json_t *value, const char *key);
void reals_in(reader *r, const json_t *object, const char *key, double *values, int64_t count);
void read_schema(reader *r, const json_t *object, meanflow_schema *s);

#endif
