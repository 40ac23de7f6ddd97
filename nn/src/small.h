/* Shorthands for this module's own files. */
#ifndef NN_SMALL_H
#define NN_SMALL_H

#include <dualtape/nn.h>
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

/* Whether the name matches one of these shell patterns, separated by '|'. NULL matches none. */
bool nn_is_named(const char *patterns, const char *name);

#endif
