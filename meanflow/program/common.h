/* Small things that the whole program uses. */
#ifndef PROGRAM_COMMON_H
#define PROGRAM_COMMON_H

#include <dualtape/meanflow.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline bool same(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

/* A running mean, and the sum of squared differences from it. */
typedef struct {
    double count, mean, squares;
} tally;

static inline void tally_add(tally *t, double value)
{
    double step = value - t->mean;
    t->mean += step / ++t->count;
    t->squares += step * (value - t->mean);
}

/* Whether the first `length` bytes of `word` are, in any case, one of the words in `list`, which
 * are separated by '|'. */
bool is_listed(const char *word, size_t length, const char *list);

/* Whether a path ends in this extension, in any case. NULL has none. */
bool has_extension(const char *path, const char *extension);
bool file_exists(const char *path);
bool is_folder(const char *path);
/* What follows the last slash. */
const char *file_name(const char *path);
/* What comes before it, or "." */
meanflow_path_name folder_of(const char *path);
/* Whether both exist and are one file. Either may be NULL. */
bool is_same_file(const char *path, const char *other);
/* Makes the folder and those above it, as needed. */
bool make_folder(const char *path, ad_error *error);

/* Zeroed memory; NULL, with an error, on failure. */
void *allocate(int64_t count, size_t size, ad_error *error);
char *duplicate(const char *text, ad_error *error);

/* Messages go to standard error, unless they are muted. Returns whether they were before. */
bool mute(bool muted);
/* One line, made printable. */
AD_PRINTF(1) void say(const char *format, ...);
/* Text of our own, as it stands. */
void say_raw(const char *text);

/* A bounded string, built piece by piece. What does not fit is dropped. */
typedef struct {
    char text[1100];
} phrase;

AD_PRINTF(2) void extend(phrase *p, const char *format, ...);
/* Text that is safe for a terminal, JSON and drawing. Control characters, and bytes that are not
 * UTF-8, are spelled out, as in \x1B. */
phrase printable(const char *name);

#endif
