/* From each released format to the next. It happens in memory, so a user's files are never changed.
 * A new setting needs nothing here: its table says what a run without it means. */
#include "run_json.h"

/* Format 1 had no dialect, no factor for images, and no ranges for the conditions. Its
 * paths are absolute, and its rows stay in their file. */
static bool from_1_to_2(json_t *root)
{
    json_t *schema = json_object_get(root, "schema"), *column;
    bool ok = json_object_set_new(json_object_get(root, "origin"), "dialect",
                                  json_pack("{s:i, s:i, s:i, s:i, s:i, s:n}", "delimiter", 0,
                                            "decimal", 0, "header_line", 0, "first_line", 0,
                                            "last_line", 0, "missing")) == 0;
    if (json_array_size(json_object_get(json_object_get(schema, "image"), "shape")) > 0)
        ok &= json_array_append_new(json_object_get(schema, "factors"),
                                    json_pack("{s:s, s:i, s:f, s:s}", "encoding", "image",
                                              "columns", 0, "weight", 1.0, "space", "")) == 0;
    size_t i;
    json_array_foreach (json_object_get(schema, "columns"), i, column)
        ok &= json_object_update_new(column, json_pack("{s:f, s:f}", "low", 0.0, "high", 0.0)) == 0;
    return ok;
}

bool meanflow_migrate(json_t *root, int format)
{
    return format > 1 || from_1_to_2(root);
}
