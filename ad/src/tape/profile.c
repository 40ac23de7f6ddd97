#include "tape.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

double ad_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void ad_tape_profile(ad_tape *tape, ad_profile *profile)
{
    tape->profile = profile;
}

static void add_row(ad_profile *profile, ad_profile_row addition)
{
    int i = 0;
    while (i < profile->count && (strcmp(profile->rows[i].op, addition.op) != 0 ||
                                  strcmp(profile->rows[i].scope, addition.scope) != 0))
        i++;
    if (i == AD_PROFILE_ROWS)
        return;
    if (i == profile->count)
        profile->rows[profile->count++] =
            (ad_profile_row){.op = addition.op, .scope = addition.scope};
    profile->rows[i].calls += addition.calls;
    profile->rows[i].forward_seconds += addition.forward_seconds;
    profile->rows[i].backward_seconds += addition.backward_seconds;
}

static int slower_first(const void *left, const void *right)
{
    const ad_profile_row *a = left, *b = right;
    double lead =
        a->forward_seconds + a->backward_seconds - b->forward_seconds - b->backward_seconds;
    return (lead < 0) - (lead > 0);
}

void ad_profile_merge(ad_profile *profile, const ad_profile *other)
{
    for (int i = 0; i < other->count; i++)
        add_row(profile, other->rows[i]);
    qsort(profile->rows, (size_t)profile->count, sizeof(ad_profile_row), slower_first);
}

void ad_profile_add(ad_tape *tape, const char *op, double seconds)
{
    bool backward = tape->mode.backward;
    const ad_scope_frame *scope = tape->mode.scope;
    while (scope && scope->is_label)
        scope = scope->outer;
    add_row(tape->profile, (ad_profile_row){.op = op,
                                            .calls = 1,
                                            .forward_seconds = backward ? 0 : seconds,
                                            .backward_seconds = backward ? seconds : 0,
                                            .scope = scope ? scope->name : ""});
}
