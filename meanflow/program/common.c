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
