#include "small.h"

#include <fnmatch.h>
#include <stdarg.h>

nn_name nn_named(const char *format, ...)
{
    nn_name name;
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(name.text, sizeof name.text, format, arguments) >= (int)sizeof name.text)
        name.text[0] = '\0';
    va_end(arguments);
    return name;
}

bool nn_is_named(const char *patterns, const char *name)
{
    for (const char *rest = patterns; rest;) {
        nn_text pattern = {""};
        nn_append(&pattern, "%.*s", (int)strcspn(rest, "|"), rest);
        if (fnmatch(pattern.text, name, 0) == 0)
            return true;
        rest = strchr(rest, '|');
        rest = rest ? rest + 1 : NULL;
    }
    return false;
}

void nn_parameters_destroy(nn_parameters *parameters)
{
    free(parameters->entries);
    *parameters = (nn_parameters){0};
}

void nn_refuse(nn_parameters *parameters, const char *format, ...)
{
    if (parameters->failed)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(parameters->error.message, sizeof parameters->error.message, format, arguments);
    va_end(arguments);
    parameters->failed = true;
}

nn_parameter nn_declare(nn_parameters *parameters, nn_name name, ad_shape shape, nn_start start)
{
    nn_parameter parameter = {parameters->size, shape};
    if (name.text[0] == '\0')
        nn_refuse(parameters, "a parameter's name is empty or longer than %zu bytes",
                  sizeof name.text - 1);
    if (ad_shape_count(shape) < 0)
        nn_refuse(parameters, "the parameter %s cannot be %s", name.text,
                  ad_describe(AD_F32, shape).text);
    for (int i = 0; i < parameters->count; i++)
        if (strcmp(parameters->entries[i].name.text, name.text) == 0)
            nn_refuse(parameters, "the parameter %s is declared twice", name.text);
    if (parameters->failed)
        return parameter;

    nn_entry *entries =
        realloc(parameters->entries, ((size_t)parameters->count + 1) * sizeof(nn_entry));
    if (!entries) {
        nn_refuse(parameters, "out of memory for the parameter %s", name.text);
        return parameter;
    }
    parameters->entries = entries;
    entries[parameters->count++] = (nn_entry){name, parameter, start};
    parameters->size += ad_shape_count(shape);
    return parameter;
}

ad_tensor nn_get(nn_weights weights, nn_parameter parameter)
{
    if (parameter.offset == NN_NO_PARAMETER.offset)
        return AD_NONE;
    return (weights.frozen ? ad_block_constant : ad_parameter)(weights.tape, weights.block,
                                                               parameter.offset, parameter.shape);
}

ad_tensor nn_run_layer(const char *name, int number, ad_function function, nn_bound_layer bound,
                       const ad_tensor *inputs, int count)
{
    ad_scope scope = {.name = name,
                      .number = number,
                      .function = function,
                      .context = &bound,
                      .context_bytes = sizeof bound,
                      .recompute = bound.weights.recompute};
    return ad_run_scope(&scope, inputs, count);
}
