#include "json.h"

bool nn_read_json_number(const char *path, const char *key, double *number, ad_error *error)
{
    json_t *root = nn_read_json(path, error);
    if (!root)
        return false;
    const bool found = json_is_number(json_object_get(root, key));
    if (found)
        *number = json_number_value(json_object_get(root, key));
    json_decref(root);
    return found || ad_error_set(error, "%s: it has no number \"%s\"", path, key);
}
