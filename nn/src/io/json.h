/* Reading a JSON file. It is inline because both of this module's libraries use it. */
#ifndef NN_JSON_H
#define NN_JSON_H

#include "small.h"

#include <jansson.h>

/* The object in the file, which the caller frees; NULL on failure. */
static inline json_t *nn_read_json(const char *path, ad_error *error)
{
    nn_mapping file = {0};
    if (!nn_map(&file, path, error))
        return NULL;
    json_error_t problem;
    json_t *root = json_loadb((const char *)file.bytes, file.size, 0, &problem);
    nn_unmap(&file);
    if (json_is_object(root))
        return root;
    ad_error_set(error, "%s: it is no JSON object: %s", path,
                 root ? "it is a list" : nn_printable(problem.text).text);
    json_decref(root);
    return NULL;
}

#endif
