/* Text, numbers and memory on the host, as settings, readers and messages need them. */
#ifndef DUALTAPE_NN_TEXT_H
#define DUALTAPE_NN_TEXT_H

#include <dualtape/ad.h>

AD_BEGIN_API

/* A bounded string, built piece by piece. What does not fit is dropped. */
typedef struct {
    char text[1100];
} nn_text;

/* Numbers get a point, whatever the locale. */
AD_PRINTF(2) void nn_append(nn_text *text, const char *format, ...);
/* strtod, with a point whatever the locale. */
double nn_strtod(const char *text, char **end);
/* Text that is safe for a terminal, JSON and drawing. Control characters, and bytes that are not
 * UTF-8, are spelled out, as in \x1B. */
nn_text nn_printable(const char *name);
/* Whether the first `length` bytes of `word` are, in any case, one of the words in `list`, which
 * are separated by '|'. */
bool nn_is_listed(const char *word, size_t length, const char *list);

/* Items that were separated by one character, trimmed of spaces. */
typedef struct {
    char *text;
    char **items;
    int count;
} nn_words;

/* NULL text gives no items. Destroy the list whether or not this succeeds. */
bool nn_split(nn_words *list, const char *text, char separator, ad_error *error);
void nn_words_destroy(nn_words *list);

/* Zeroed memory, and a copy of a string, for the caller to free; NULL, with an error, on failure.
 */
void *nn_allocate(int64_t count, size_t size, ad_error *error);
char *nn_duplicate(const char *text, ad_error *error);

/* A running mean, and the sum of squared differences from it. Start from a zeroed one. */
typedef struct {
    double count, mean, squares;
} nn_tally;

static inline void nn_tally_add(nn_tally *tally, double value)
{
    double step = value - tally->mean;
    tally->mean += step / ++tally->count;
    tally->squares += step * (value - tally->mean);
}

AD_END_API

#endif
