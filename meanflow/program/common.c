#include "common.h"

#include <errno.h>
#include <stdarg.h>
#include <strings.h>
#include <sys/stat.h>

bool is_listed(const char *word, size_t length, const char *list)
{
    for (;; list++) {
        size_t own = strcspn(list, "|");
        if (own == length && strncasecmp(word, list, length) == 0)
            return true;
        list += own;
        if (!*list)
            return false;
    }
}

bool has_extension(const char *path, const char *extension)
{
    const char *dot = path ? strrchr(path, '.') : NULL;
    return dot && strcasecmp(dot + 1, extension) == 0;
}

bool file_exists(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0;
}

bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

meanflow_path_name folder_of(const char *path)
{
    meanflow_path_name folder = {"."};
    int length = (int)(file_name(path) - path);
    if (length > 0)
        snprintf(folder.text, sizeof folder.text, "%.*s", length > 1 ? length - 1 : 1, path);
    return folder;
}

bool is_same_file(const char *path, const char *other)
{
    struct stat a, b;
    return path && other && stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

bool make_folder(const char *path, ad_error *error)
{
    meanflow_path_name folder = meanflow_file_in(path, "");
    for (char *slash = strchr(folder.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(folder.text, 0777) != 0 && errno != EEXIST)
            return ad_error_set(error, "cannot make the folder %s: %s", folder.text,
                                strerror(errno));
        *slash = '/';
    }
    return true;
}

void *allocate(int64_t count, size_t size, ad_error *error)
{
    void *memory = count >= 0 ? calloc((size_t)count + 1, size) : NULL;
    if (!memory)
        ad_error_set(error, "out of memory for %lld items of %zu bytes", (long long)count, size);
    return memory;
}

char *duplicate(const char *text, ad_error *error)
{
    char *copy = strdup(text);
    if (!copy)
        ad_error_set(error, "out of memory");
    return copy;
}

static bool is_muted;

bool mute(bool muted)
{
    bool before = is_muted;
    is_muted = muted;
    return before;
}

void say_raw(const char *text)
{
    if (!is_muted)
        fputs(text, stderr);
}

void say(const char *format, ...)
{
    phrase line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    if (!is_muted)
        fprintf(stderr, "%s\n", printable(line.text).text);
}

void extend(phrase *p, const char *format, ...)
{
    size_t used = strlen(p->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(p->text + used, sizeof p->text - used, format, arguments);
    va_end(arguments);
}

/* The bytes of the UTF-8 character that begins here; 0 if none does, or it is a control. */
static int character_length(const unsigned char *c)
{
    static const uint32_t lowest[] = {0, ' ', 0xA0, 0x800, 0x10000};
    int length = c[0] < 0x7F ? 1 : c[0] < 0xC0 ? 0 : c[0] < 0xE0 ? 2 : c[0] < 0xF0 ? 3 : 4;
    uint32_t code = length == 1 ? c[0] : c[0] & 0xFF >> length;
    for (int i = 1; i < length; i++) {
        if ((c[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (c[i] & 0x3F);
    }
    bool is_surrogate = code >= 0xD800 && code < 0xE000;
    return code >= lowest[length] && code <= 0x10FFFF && !is_surrogate ? length : 0;
}

phrase printable(const char *name)
{
    phrase p = {""};
    for (char *to = p.text; *name && to + 5 <= p.text + sizeof p.text;) {
        int length = character_length((const unsigned char *)name);
        to += length ? sprintf(to, "%.*s", length, name)
                     : sprintf(to, "\\x%02X", (unsigned char)*name);
        name += length ? length : 1;
    }
    return p;
}
