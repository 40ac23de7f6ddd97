/* Element-wise and copying kernels. Each formula has one contiguous loop; inputs that are broadcast
 * reach it through a small tile. */
#include "convert.h"
#include "shape.h"
#include "strided.h"
#include "variant.h"

/* Copies move integers, so that no bit pattern changes. */
typedef real_bits __attribute__((may_alias)) word;

enum { TILE = 1024, NARROW = 8 };

typedef void (*formula_loop)(real *out, const real *const *in, int64_t count, real p, real q);

#define DEFINE_LOOP(name, inputs, expression)                                                \
    static void loop_##name(real *out, const real *const *in, int64_t count, real p, real q) \
    {                                                                                        \
        const real *as = in[0], *bs = in[1], *cs = in[2];                                    \
        _Pragma("omp simd") for (int64_t i = 0; i < count; i++)                              \
        {                                                                                    \
            real a = (inputs) > 0 ? as[i] : 0;                                               \
            real b = (inputs) > 1 ? bs[i] : 0;                                               \
            real c = (inputs) > 2 ? cs[i] : 0;                                               \
            out[i] = (expression);                                                           \
            (void)a, (void)b, (void)c, (void)p, (void)q;                                     \
        }                                                                                    \
    }
AD_FORMULAS(DEFINE_LOOP)

#define LIST_LOOP(name, inputs, expression) loop_##name,
static const formula_loop loops[] = {AD_FORMULAS(LIST_LOOP)};

REAL_FUNCTION void repeat_column(word *restrict to, const word *restrict column, int64_t rows,
                                 int64_t times)
{
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < times; j++)
            to[i * times + j] = column[i];
}

/* steps[0] leads to the next column, steps[1] to the next row. */
static void copy_matrix(real *restrict to, const int64_t *to_steps, const real *restrict from,
                        const int64_t *from_steps, int64_t rows, int64_t columns)
{
    const int64_t to_row = to_steps[1], from_row = from_steps[1];
    if (from_steps[0] == 0 && from_row == 1 && to_steps[0] == 1 && to_row == columns) {
        WITH_NARROW(columns, repeat_column, (word *)to, (const word *)from, rows);
        return;
    }
    if (columns < NARROW || to_steps[0] != 1 || from_steps[0] > 1) {
        for (int64_t j = 0; j < columns; j++, to += to_steps[0], from += from_steps[0])
            for (int64_t i = 0; i < rows; i++)
                memcpy(to + i * to_row, from + i * from_row, sizeof(real));
        return;
    }
    for (int64_t i = 0; i < rows; i++, to += to_row, from += from_row) {
        if (from_steps[0] == 1 && columns == NARROW) /* too short for a call */
            memcpy(to, from, NARROW * sizeof(real));
        else if (from_steps[0] == 1)
            memcpy(to, from, (size_t)columns * sizeof(real));
        else
            for (int64_t j = 0; j < columns; j++)
                memcpy(to + j, from, sizeof(real));
    }
}

static void map_tile(const ad_map_task *task, const strided_walk *walk, real *out, int64_t row,
                     int64_t rows, int64_t column, int64_t columns)
{
    _Alignas(AD_ALIGNMENT) real tiles[WALK_ARRAYS][TILE];
    const real *in[WALK_ARRAYS] = {NULL};
    for (int i = 0; i < task->inputs; i++) {
        const int64_t *steps = walk->strides[i];
        in[i] = (const real *)task->in[i] + walk->offset[i] + row * steps[1] + column * steps[0];
        if (steps[0] != 1 || (rows > 1 && steps[1] != columns)) {
            copy_matrix(tiles[i], (int64_t[]){1, columns}, in[i], steps, rows, columns);
            in[i] = tiles[i];
        }
    }
    loops[task->formula](out, in, rows * columns, (real)task->p, (real)task->q);
}

static void map_broadcast(const ad_map_task *task)
{
    const int64_t *strides[] = {task->strides[0], task->strides[1], task->strides[2]};
    strided_walk walk = walk_begin(&task->shape, strides, task->inputs);
    int64_t columns = walk.dims[0], rows = walk.dims[1];
    int64_t tile_rows = columns < TILE / 16 ? TILE / columns : 1;
    real *out = task->out;
    do {
        for (int64_t i = 0; i < rows; i += tile_rows)
            for (int64_t j = 0; j < columns; j += TILE)
                map_tile(task, &walk, out + i * columns + j, i, smaller(tile_rows, rows - i), j,
                         smaller(TILE, columns - j));
        out += rows * columns;
    } while (walk_next(&walk));
}

void KERNEL(map)(ad_stream *stream, const ad_map_task *task)
{
    (void)stream;
    const int64_t count = ad_elements(&task->shape);
    if (!task->broadcasts)
        loops[task->formula](task->out, (const real *const *)task->in, count, (real)task->p,
                             (real)task->q);
    else if (count > 0)
        map_broadcast(task);
}

void KERNEL(copy)(ad_stream *stream, const ad_copy_task *task)
{
    (void)stream;
    if (ad_elements(&task->shape) == 0)
        return;
    const int64_t *strides[] = {task->to_strides, task->from_strides};
    strided_walk walk = walk_begin(&task->shape, strides, 2);
    do {
        copy_matrix((real *)task->to + walk.offset[0], walk.strides[0],
                    (const real *)task->from + walk.offset[1], walk.strides[1], walk.dims[1],
                    walk.dims[0]);
    } while (walk_next(&walk));
}

void KERNEL(convert)(ad_stream *stream, const ad_convert_task *task)
{
    (void)stream;
    const ad_convert_task own = *task;
    for (int64_t i = 0; i < own.count; i++)
        convert_at(&own, i);
}
