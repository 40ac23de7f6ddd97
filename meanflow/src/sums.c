#include "sums.h"
#include "counter.h"

#include <stdlib.h>

typedef struct {
    meanflow_sums *sums;
    ad_block blocks[MEANFLOW_MOST_TOTALS]; /* the first of those that share them has them */
    int64_t passes;                        /* ended in this round */
    meanflow_counter progress;
} adder;

struct meanflow_sums {
    ad_block weights;
    int totals, members, sharers;
    adder adders[];
};

/* Rises as a pass comes down through the block, and from pass to pass. */
static int64_t progress_at(const meanflow_sums *sums, int64_t pass, int64_t element)
{
    return (pass + 1) * (sums->weights.count + 1) - element;
}

/* Passes go in order of their number, and then of their member. One order covers all totals, so the
 * earliest pass never waits. */
static void wait_for_turn(void *context, int64_t start, int64_t end)
{
    adder *own = context;
    meanflow_sums *sums = own->sums;
    meanflow_counter_set(&own->progress, progress_at(sums, own->passes, end));
    int member = (int)(own - sums->adders), first = member - member % sums->sharers;
    for (int i = first; i < first + sums->sharers && i < sums->members; i++)
        if (i != member)
            meanflow_counter_await(
                &sums->adders[i].progress,
                progress_at(sums, i < member ? own->passes : own->passes - 1, start));
}

void meanflow_sums_add(meanflow_sums *sums, int member, int total, ad_tensor loss)
{
    adder *own = &sums->adders[member];
    ad_backward_in_turn(loss, sums->weights,
                        sums->adders[member - member % sums->sharers].blocks[total],
                        (ad_turns){sums->sharers > 1 ? wait_for_turn : NULL, own});
    meanflow_counter_set(&own->progress, progress_at(sums, own->passes++, 0));
}

void meanflow_sums_finish(meanflow_sums *sums, int member)
{
    meanflow_counter_set(&sums->adders[member].progress, INT64_MAX);
}

void meanflow_sums_gather(meanflow_sums *sums, int member, ad_tape *tape)
{
    for (int total = 0; total < sums->totals; total++)
        for (int i = sums->sharers; i < sums->members; i += sums->sharers)
            ad_block_drain(tape,
                           nn_block_part(sums->adders[0].blocks[total], member, sums->members), 1,
                           nn_block_part(sums->adders[i].blocks[total], member, sums->members), 1);
    sums->adders[member].passes = 0;
    meanflow_counter_set(&sums->adders[member].progress, 0);
}

/* A block that fits in the cache is cheaper to copy than to pass around. Sharers start a parameter
 * apart, so there must be many parameters for each. */
static int sharers_for(const nn_parameters *parameters)
{
    const int64_t cached = 1 << 20, stages_each = 8, most = 8;
    int64_t largest = 1;
    for (int i = 0; i < parameters->count; i++) {
        int64_t count = ad_shape_count(parameters->entries[i].parameter.shape);
        largest = count > largest ? count : largest;
    }
    int64_t sharers = parameters->size > cached ? parameters->size / largest / stages_each : 1;
    return (int)(sharers < 1 ? 1 : sharers < most ? sharers : most);
}

meanflow_sums *meanflow_sums_create(const meanflow_model *model, const ad_block *totals, int count,
                                    int members, ad_error *error)
{
    meanflow_sums *sums = calloc(1, sizeof *sums + (size_t)members * sizeof(adder));
    if (!sums) {
        ad_error_set(error, "out of memory for the trainer");
        return NULL;
    }
    *sums = (meanflow_sums){model->weights, count, members,
                            members > 1 ? sharers_for(&model->parameters) : 1};
    bool ok = true;
    for (int i = 0; i < members; i++) {
        adder *a = &sums->adders[i];
        a->sums = sums;
        meanflow_counter_init(&a->progress);
        for (int total = 0; total < count && i % sums->sharers == 0; total++) {
            if (i == 0)
                a->blocks[total] = totals[total];
            else
                ok = ok && ad_block_create(&a->blocks[total], totals->device, totals->dtype,
                                           totals->count, error);
        }
    }
    if (ok)
        return sums;
    meanflow_sums_destroy(sums);
    return NULL;
}

void meanflow_sums_destroy(meanflow_sums *sums)
{
    for (int i = 0; sums && i < sums->members; i++) {
        meanflow_counter_destroy(&sums->adders[i].progress);
        for (int total = 0; total < sums->totals && i > 0; total++)
            ad_block_destroy(&sums->adders[i].blocks[total]);
    }
    free(sums);
}
