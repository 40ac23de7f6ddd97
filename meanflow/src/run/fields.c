#include "fields.h"

json_t *append_item(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

json_t *insert_field(json_t *object, const char *key, json_t *item)
{
    if (json_object_set_new(object, key, item) == 0)
        return object;
    json_decref(object);
    return NULL;
}

json_t *text_to_json(const char *text)
{
    json_t *value = text ? json_string(text) : json_null();
    if (value || !text)
        return value;
    for (value = json_array(); *text; text++)
        value = append_item(value, json_integer((unsigned char)*text));
    return value;
}

json_t *integers_to_json(const int64_t *values, int count)
{
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        array = append_item(array, json_integer(values[i]));
    return array;
}

bool expect_field(reader *r, bool holds, const char *key)
{
    r->fault = r->fault || holds ? r->fault : key;
    return holds;
}

int64_t integer_from(reader *r, const json_t *value, const char *key, int64_t low, int64_t high)
{
    json_int_t number = json_integer_value(value);
    return expect_field(r, json_is_integer(value) && number >= low && number <= high, key) ? number
                                                                                           : low;
}

int64_t integer_in(reader *r, const json_t *object, const char *key, int64_t low, int64_t high)
{
    return integer_from(r, json_object_get(object, key), key, low, high);
}

double real_in(reader *r, const json_t *object, const char *key)
{
    expect_field(r, json_is_number(json_object_get(object, key)), key);
    return json_number_value(json_object_get(object, key));
}

bool flag_in(reader *r, const json_t *object, const char *key)
{
    expect_field(r, json_is_boolean(json_object_get(object, key)), key);
    return json_is_true(json_object_get(object, key));
}

const char *word_in(reader *r, const json_t *object, const char *key)
{
    const char *word = json_string_value(json_object_get(object, key));
    return expect_field(r, word != NULL, key) ? word : "";
}

const json_t *array_in(reader *r, const json_t *object, const char *key, size_t most)
{
    const json_t *array = json_object_get(object, key);
    return expect_field(r, json_is_array(array) && json_array_size(array) <= most, key) ? array
                                                                                        : NULL;
}

char *text_from(reader *r, const json_t *value, const char *key)
{
    char *text = json_is_string(value) ? strdup(json_string_value(value))
                                       : calloc(json_array_size(value) + 1, 1);
    r->exhausted |= !text;
    expect_field(r, json_is_string(value) || json_is_array(value), key);
    for (size_t i = 0; text && i < json_array_size(value); i++)
        text[i] = (char)integer_from(r, json_array_get(value, i), key, 1, 255);
    return text;
}

json_t *reals_to_json(const double *values, int64_t count)
{
    json_t *array = json_array();
    for (int64_t i = 0; i < count; i++)
        array = append_item(array, json_real(values[i]));
    return array;
}

void reals_in(reader *r, const json_t *object, const char *key, double *values, int64_t count)
{
    const json_t *array = array_in(r, object, key, (size_t)count);
    for (int64_t i = 0;
         i < count && expect_field(r, json_is_number(json_array_get(array, (size_t)i)), key); i++)
        values[i] = json_number_value(json_array_get(array, (size_t)i));
}
