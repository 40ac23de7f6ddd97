#include "common.h"

#include <stdarg.h>

static bool is_muted;

bool mute(bool muted)
{
    bool before = is_muted;
    is_muted = muted;
    return before;
}

void say(const char *format, ...)
{
    nn_text line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    if (!is_muted)
        fprintf(stderr, "%s\n", nn_printable(line.text).text);
}

void say_note(nn_text note)
{
    if (*note.text)
        say("%s", note.text);
}

nn_text roughly(const meanflow_column *column, double value)
{
    if (column->form.kind != MEANFLOW_NUMBER || isnan(value))
        return meanflow_write_cell(column, value);
    nn_text text = {""};
    nn_append(&text, fabs(value) >= 1e3 && fabs(value) < 1e15 ? "%.0f" : "%.4g", value);
    return text;
}

bool file_in_cache(const char *name, nn_path *path, ad_error *error)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if ((!cache || !*cache) && !home)
        return ad_error_set(error, "there is no cache folder for %s; set XDG_CACHE_HOME", name);
    const nn_path folder =
        cache && *cache ? nn_file_in(cache, "dualtape") : nn_file_in(home, ".cache/dualtape");
    *path = nn_file_in(folder.text, name);
    return nn_make_folder(folder.text, error);
}
