#include "sums.h"
#include "counter.h"

#include <stdlib.h>

typedef struct {
    meanflow_sums *sums;
    ad_block block; /* owned by the first of those that share it, except the total */
    int64_t passes; /* ended in this round */
    meanflow_counter progress;
} adder;

struct meanflow_sums {
    ad_block weights;
    int members, sharers;
    adder adders[];
};

/* Rises as a pass comes down through the block, and from pass to pass. */
static int64_t progress_at(const meanflow_sums *sums, int64_t pass, int64_t element)
{
    return (pass + 1) * (sums->weights.count + 1) - element;
}

/* Passes go in order of their number, and then of their member. */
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

void meanflow_sums_add(meanflow_sums *sums, int member, ad_tensor loss)
{
    adder *own = &sums->adders[member];
    ad_backward_in_turn(loss, sums->weights, own->block,
                        (ad_turns){sums->sharers > 1 ? wait_for_turn : NULL, own});
    meanflow_counter_set(&own->progress, progress_at(sums, own->passes++, 0));
}

void meanflow_sums_finish(meanflow_sums *sums, int member)
{
    meanflow_counter_set(&sums->adders[member].progress, INT64_MAX);
}

void meanflow_sums_gather(meanflow_sums *sums, int member, ad_tape *tape)
{
    ad_block total = nn_block_part(sums->adders[0].block, member, sums->members);
    for (int i = sums->sharers; i < sums->members; i += sums->sharers)
        ad_block_drain(tape, total, 1, nn_block_part(sums->adders[i].block, member, sums->members),
                       1);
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

meanflow_sums *meanflow_sums_create(const meanflow_model *model, ad_block total, int members,
                                    ad_error *error)
{
    meanflow_sums *sums = calloc(1, sizeof *sums + (size_t)members * sizeof(adder));
    if (!sums) {
        ad_error_set(error, "out of memory for the trainer");
        return NULL;
    }
    *sums =
        (meanflow_sums){model->weights, members, members > 1 ? sharers_for(&model->parameters) : 1};
    bool ok = true;
    for (int i = 0; i < members; i++) {
        adder *a = &sums->adders[i];
        a->sums = sums;
        meanflow_counter_init(&a->progress);
        if (i == 0 || i % sums->sharers != 0)
            a->block = i == 0 ? total : sums->adders[i - 1].block;
        else
            ok = ok && ad_block_create(&a->block, total.device, total.dtype, total.count, error);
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
        if (i > 0 && i % sums->sharers == 0)
            ad_block_destroy(&sums->adders[i].block);
    }
    free(sums);
}
