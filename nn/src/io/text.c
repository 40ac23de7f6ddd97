#include "small.h"

#include <locale.h>
#include <stdarg.h>
#include <strings.h>

/* glibc keeps this one in static memory, so it needs no freeing. */
static locale_t c_locale(void)
{
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

double nn_strtod(const char *text, char **end)
{
    return strtod_l(text, end, c_locale());
}

void nn_append(nn_text *p, const char *format, ...)
{
    size_t used = strlen(p->text);
    va_list arguments;
    va_start(arguments, format);
    locale_t own = uselocale(c_locale());
    vsnprintf(p->text + used, sizeof p->text - used, format, arguments);
    uselocale(own);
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

nn_text nn_printable(const char *name)
{
    nn_text p = {""};
    for (char *to = p.text; *name && to + 5 <= p.text + sizeof p.text;) {
        int length = character_length((const unsigned char *)name);
        to += length ? sprintf(to, "%.*s", length, name)
                     : sprintf(to, "\\x%02X", (unsigned char)*name);
        name += length ? length : 1;
    }
    return p;
}

bool nn_is_listed(const char *word, size_t length, const char *list)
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

bool nn_split(nn_words *list, const char *text, char separator, ad_error *error)
{
    *list = (nn_words){0};
    if (!text)
        return true;
    list->text = nn_duplicate(text, error);
    list->items = nn_allocate((int64_t)strlen(text) + 1, sizeof(char *), error);
    if (!list->text || !list->items)
        return false;
    for (char *rest = list->text; rest;) {
        char *item = strsep(&rest, (char[]){separator, '\0'});
        item += strspn(item, " ");
        for (size_t length = strlen(item); length > 0 && item[length - 1] == ' ';)
            item[--length] = '\0';
        list->items[list->count++] = item;
    }
    return true;
}

void nn_words_destroy(nn_words *list)
{
    free(list->text);
    free(list->items);
    *list = (nn_words){0};
}

void *nn_allocate(int64_t count, size_t size, ad_error *error)
{
    void *memory = count >= 0 ? calloc((size_t)count + 1, size) : NULL;
    if (!memory)
        ad_error_set(error, "out of memory for %lld items of %zu bytes", (long long)count, size);
    return memory;
}

char *nn_duplicate(const char *text, ad_error *error)
{
    char *copy = strdup(text);
    if (!copy)
        ad_error_set(error, "out of memory");
    return copy;
}
