/* Adding up gradients from several threads, always in the same order.
 *
 * Normally each thread adds to a block of its own, and the blocks are summed afterwards. For a
 * large network those blocks would be most of the memory, so a few neighbouring threads share one.
 *
 * Sharing works like a queue on a staircase. A backward pass goes down the block from its end,
 * since it meets parameters in the reverse of their order of use. Passes are ranked: each thread's
 * first pass in the order of the threads, then each one's second, and so on. A pass may add to a
 * parameter only once every pass ranked before it is finished with that parameter. So each
 * parameter gets its terms in rank order, whatever the timing, and passes follow each other a
 * parameter apart. */
#include "backward.h"
#include "counter.h"

#include <stdlib.h>

typedef struct {
    ad_sums *sums;
    ad_block blocks[AD_MAX_TOTALS]; /* only the first of the threads that share them has them */
    int64_t passes;                 /* that it has finished in this job */
    ad_counter progress;            /* see progress_at */
} adder;

struct ad_sums {
    ad_pool *pool;
    ad_block weights;
    int totals, threads, sharers;
    ad_job job;
    void *context;
    adder adders[];
};

/* One number for "this pass has finished with all from this element on". It rises as a pass goes
 * down the block, and from pass to pass. */
static int64_t progress_at(const ad_sums *sums, int64_t pass, int64_t element)
{
    return (pass + 1) * (sums->weights.count + 1) - element;
}

static void wait_for_turn(void *context, int64_t start, int64_t end)
{
    adder *own = context;
    ad_sums *sums = own->sums;
    ad_counter_set(&own->progress, progress_at(sums, own->passes, end));
    int thread = (int)(own - sums->adders), first = thread - thread % sums->sharers;
    for (int other = first; other < first + sums->sharers && other < sums->threads; other++) {
        int64_t pass_before_ours = other < thread ? own->passes : own->passes - 1;
        if (other != thread)
            ad_counter_await(&sums->adders[other].progress,
                             progress_at(sums, pass_before_ours, start));
    }
}

/* One ranking covers all totals, so that the first pass in it never waits. */
void ad_sums_add(ad_sums *sums, int thread, int total, ad_tensor loss)
{
    adder *own = &sums->adders[thread];
    ad_backward_in_turn(loss, sums->weights,
                        sums->adders[thread - thread % sums->sharers].blocks[total],
                        (ad_turns){sums->sharers > 1 ? wait_for_turn : NULL, own});
    ad_counter_set(&own->progress, progress_at(sums, own->passes++, 0));
}

/* A thread with no more passes lets all others by. */
static void run_and_finish(void *context, ad_tape *tape, int64_t thread)
{
    ad_sums *sums = context;
    sums->job(sums->context, tape, thread);
    ad_counter_set(&sums->adders[thread].progress, INT64_MAX);
}

bool ad_sums_run(ad_sums *sums, ad_job job, void *context, ad_error *error)
{
    /* Writing them anew would take their cache line from the other threads. */
    if (sums->job != job || sums->context != context) {
        sums->job = job;
        sums->context = context;
    }
    return ad_pool_run(sums->pool, run_and_finish, sums, sums->threads, error);
}

void ad_sums_gather(ad_sums *sums, int thread, ad_tape *tape)
{
    for (int total = 0; total < sums->totals; total++)
        for (int i = sums->sharers; i < sums->threads; i += sums->sharers)
            ad_block_mix_and_zero(
                tape, ad_block_part(sums->adders[0].blocks[total], thread, sums->threads), 1,
                ad_block_part(sums->adders[i].blocks[total], thread, sums->threads), 1);
    sums->adders[thread].passes = 0;
    ad_counter_set(&sums->adders[thread].progress, 0);
}

/* A block that fits in the cache is cheaper to copy than to pass around. Sharers start a parameter
 * apart, so there must be many parameters for each. */
static int sharers_for(int64_t size, int64_t largest_parameter)
{
    const int64_t cached = 1 << 20, stages_each = 8, most = 8;
    int64_t sharers =
        size > cached && largest_parameter > 0 ? size / largest_parameter / stages_each : 1;
    return (int)(sharers < 1 ? 1 : sharers < most ? sharers : most);
}

ad_sums *ad_sums_create(ad_pool *pool, ad_block weights, int64_t largest_parameter,
                        const ad_block *totals, int count, ad_error *error)
{
    if (count < 1 || count > AD_MAX_TOTALS) {
        ad_error_set(error, "there can be 1 to %d totals, not %d", AD_MAX_TOTALS, count);
        return NULL;
    }
    const int threads = ad_pool_size(pool);
    ad_sums *sums = calloc(1, sizeof *sums + (size_t)threads * sizeof(adder));
    if (!sums) {
        ad_error_set(error, "out of memory for the threads' sums");
        return NULL;
    }
    *sums = (ad_sums){.pool = pool,
                      .weights = weights,
                      .totals = count,
                      .threads = threads,
                      .sharers = threads > 1 ? sharers_for(weights.count, largest_parameter) : 1};
    bool ok = true;
    for (int i = 0; i < threads; i++) {
        adder *a = &sums->adders[i];
        a->sums = sums;
        ad_counter_init(&a->progress);
        for (int total = 0; total < count && i % sums->sharers == 0; total++) {
            if (i == 0)
                a->blocks[total] = totals[total];
            else if (ok)
                ok = ad_block_create(&a->blocks[total], weights.device, weights.dtype,
                                     weights.count, error);
        }
    }
    if (ok)
        return sums;
    ad_sums_destroy(sums);
    return NULL;
}

void ad_sums_destroy(ad_sums *sums)
{
    for (int i = 0; sums && i < sums->threads; i++) {
        ad_counter_destroy(&sums->adders[i].progress);
        for (int total = 0; total < sums->totals && i > 0; total++)
            ad_block_destroy(&sums->adders[i].blocks[total]);
    }
    free(sums);
}
