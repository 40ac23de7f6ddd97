#include "adamw.h"
#include "tiles.h"

static void step_tiles(ad_stream *stream, const void *context, int64_t first_tile, int64_t end_tile)
{
    (void)stream;
    const ad_adamw_task *task = context;
    const adamw_step step = prepare_adamw(task);
    const int64_t first = first_tile * TILE, end = smaller(end_tile * TILE, task->count);
    const int64_t averaged_end = step.average ? end : first,
                  others_end = step.average ? first : end;
#pragma omp simd
    for (int64_t i = first; i < averaged_end; i++)
        adamw_at(&step, i, true);
#pragma omp simd
    for (int64_t i = first; i < others_end; i++)
        adamw_at(&step, i, false);
}

void KERNEL(adamw)(ad_stream *stream, const ad_adamw_task *task)
{
    ad_spread(stream, step_tiles, task, parts_of(task->count, TILE), 10 * (double)task->count);
}
