/* Several formulas in one pass over memory: all steps run on one tile, and then on the next. */
#include "tiles.h"

enum { LINE = AD_ALIGNMENT / sizeof(real) };

static bool is_one_number(const strided_walk *walk)
{
    return walk->rank <= 1 && walk->strides[0][0] == 0;
}

/* Gives each step a tile, and reuses those that no later step reads. Returns how many are needed.
 */
static int assign_tiles(const ad_chain_task *task, int *tile_of)
{
    int last_reader[CHAIN_VALUES] = {0}, spare[AD_CHAIN_STEPS], spares = 0,
        count = task->source_count;
    for (int s = 0; s < task->step_count; s++)
        for (int i = 0; i < task->steps[s].inputs; i++)
            last_reader[task->steps[s].in[i]] = s;
    for (int s = 0; s < task->step_count; s++) {
        for (int i = 0; i < task->steps[s].inputs; i++) {
            const int value = task->steps[s].in[i];
            if (value >= AD_CHAIN_SOURCES && last_reader[value] == s) {
                spare[spares++] = tile_of[value];
                last_reader[value] = -1;
            }
        }
        tile_of[AD_CHAIN_SOURCES + s] = spares > 0 ? spare[--spares] : count++;
    }
    return count;
}

bool KERNEL(begin_chain)(ad_stream *stream, chain_run *run, const ad_chain_task *task)
{
    int tile_of[CHAIN_VALUES] = {0};
    const int count = assign_tiles(task, tile_of);
    real *memory = ad_arena_take(stream->scratch, (size_t)count * (TILE + LINE) * sizeof(real));
    if (!memory) {
        stream->failure = "out of memory";
        return false;
    }
    run->task = task;
    for (int value = 0; value < AD_CHAIN_SOURCES + task->step_count; value++)
        run->tiles[value] =
            memory + (int64_t)(value < task->source_count ? value : tile_of[value]) * (TILE + LINE);
    for (int i = 0; i < task->source_count; i++) {
        const ad_chain_source *source = &task->sources[i];
        if (!source->is_strided)
            continue;
        run->walks[i] = walk_begin(&source->shape, (const int64_t *[]){source->strides}, 1);
        if (is_one_number(&run->walks[i]))
            KERNEL(read_strided)
        (memory + (int64_t)i * (TILE + LINE), source->data, &run->walks[i], 0,
         smaller(TILE, task->count));
    }
    return true;
}

const real *KERNEL(run_chain)(chain_run *run, int64_t first, int64_t count)
{
    const ad_chain_task *task = run->task;
    const real *values[CHAIN_VALUES];
    for (int i = 0; i < task->source_count; i++) {
        const ad_chain_source *source = &task->sources[i];
        if (!source->is_strided)
            values[i] = (const real *)source->data + first;
        else if (is_one_number(&run->walks[i]))
            values[i] = run->tiles[i];
        else
            values[i] =
                KERNEL(read_strided)(run->tiles[i], source->data, &run->walks[i], first, count);
    }
    real *out = NULL;
    for (int s = 0; s < task->step_count; s++) {
        const ad_chain_step *step = &task->steps[s];
        const real *in[3] = {NULL};
        for (int i = 0; i < step->inputs; i++)
            in[i] = values[step->in[i]];
        out = step->out ? (real *)step->out + first : run->tiles[AD_CHAIN_SOURCES + s];
        KERNEL(formula_loops)[step->formula](out, in, count, (real)step->p, (real)step->q);
        values[AD_CHAIN_SOURCES + s] = out;
    }
    return out;
}

static void run_tiles(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    const ad_chain_task *task = context;
    const size_t scratch = stream->scratch->position;
    chain_run run;
    if (KERNEL(begin_chain)(stream, &run, task))
        for (int64_t tile = first; tile < end; tile++)
            KERNEL(run_chain)(&run, tile * TILE, smaller(TILE, task->count - tile * TILE));
    ad_arena_rewind(stream->scratch, scratch);
}

void KERNEL(chain)(ad_stream *stream, const ad_chain_task *task)
{
    if (task->reduce.out)
        KERNEL(reduce_terms)(stream, &task->reduce, task);
    else
        ad_spread(stream, run_tiles, task, parts_of(task->count, TILE),
                  (double)task->count * (task->source_count + task->step_count));
}
