/* A counter gives four numbers of one row. Many counters go at once, so that the loop vectorises.
 */
#include "philox.h"
#include "variant.h"

enum { COUNTERS = 128, WORDS = 4 };

static void draw(real numbers[restrict][WORDS], uint64_t stream, const uint64_t *rows,
                 const uint64_t *groups, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        philox4x32_ctr_t bits = ad_philox(stream, AD_BITS_FOR_TENSOR, rows[i], groups[i]);
        for (int word = 0; word < WORDS; word++)
            numbers[i][word] = ad_bits_to_uniform(bits.v[word]);
    }
}

static void draw_rows(ad_stream *stream, const void *context, int64_t first_row, int64_t end_row)
{
    (void)stream;
    const ad_uniform_task *task = context;
    const int64_t width = task->width, per_row = (width + WORDS - 1) / WORDS;
    real *out = (real *)task->out + first_row * width, *const end =
                                                           (real *)task->out + end_row * width;
    uint64_t row = (uint64_t)task->key.first_row + (uint64_t)first_row, group = 0;
    for (int64_t left = (end_row - first_row) * per_row; left > 0; left -= COUNTERS) {
        const int64_t count = smaller(COUNTERS, left);
        uint64_t rows[COUNTERS], groups[COUNTERS];
        real numbers[COUNTERS][WORDS];
        for (int64_t i = 0; i < count; i++) {
            rows[i] = row;
            groups[i] = group++;
            row += group == (uint64_t)per_row;
            group = group == (uint64_t)per_row ? 0 : group;
        }
        draw(numbers, task->key.stream, rows, groups, count);
        for (int64_t i = 0; i < count; i++) {
            /* The next row overwrites what is too much. */
            if (end - out >= WORDS)
                memcpy(out, numbers[i], sizeof numbers[i]);
            else
                memcpy(out, numbers[i], (size_t)(end - out) * sizeof(real));
            out += smaller(WORDS, width - WORDS * (int64_t)groups[i]);
        }
    }
}

void KERNEL(uniform)(ad_stream *stream, const ad_uniform_task *task)
{
    ad_spread(stream, draw_rows, task, task->rows, 8 * (double)(task->rows * task->width));
}
