/* Matrix products: our own kernel in the variants that have vectors, and BLAS in the others. */
#include "long_sum.h"
#include "rows.h"
#include "serial.h"
#include "tiled_product.h"

#include <cblas.h>

#if REAL_BITS == 64
#define GEMM cblas_dgemm
#else
#define GEMM cblas_sgemm
#endif

static void one_product(ad_stream *stream, const ad_product_task *task)
{
    if (task->k == 0) {
        for (int64_t i = 0; i < task->m && !task->accumulate; i++)
            memset((real *)task->c.data + i * task->c.stride, 0, (size_t)task->n * sizeof(real));
        return;
    }
#ifdef VECTORS
    KERNEL(tiled_product)(stream, task);
#else
    (void)stream;
    int threads = serial_begin();
    GEMM(CblasRowMajor, task->a.transposed ? CblasTrans : CblasNoTrans,
         task->b.transposed ? CblasTrans : CblasNoTrans, (int)task->m, (int)task->n, (int)task->k,
         1, task->a.data, (int)task->a.stride, task->b.data, (int)task->b.stride,
         task->accumulate ? 1 : 0, task->c.data, (int)task->c.stride);
    serial_end(threads);
#endif
}

/* A product with a long inner axis is the sum of its two halves, each made on its own, so that its
 * rounding grows only with the logarithm of the length. */
static void product_in_halves(ad_stream *stream, const ad_product_task *task)
{
    enum { LONGEST_AT_ONCE = 8192 };
    if (task->k <= LONGEST_AT_ONCE) {
        one_product(stream, task);
        return;
    }
    ad_product_task first = *task, second = *task;
    first.k = task->k / 2;
    product_in_halves(stream, &first);

    const size_t scratch = stream->scratch->position;
    real *sum = zeroed_scratch(stream, task->m * task->n, sizeof(real));
    if (!sum)
        return;
    second.k = task->k - first.k;
    second.a.data = (real *)task->a.data + first.k * (task->a.transposed ? task->a.stride : 1);
    second.b.data = (real *)task->b.data + first.k * (task->b.transposed ? 1 : task->b.stride);
    second.c = (ad_matrix){.data = sum, .stride = task->n};
    product_in_halves(stream, &second);
    for (int64_t i = 0; i < task->m; i++)
        add_row((real *)task->c.data + i * task->c.stride, sum + i * task->n, task->n);
    ad_arena_rewind(stream->scratch, scratch);
}

static real *member(const ad_matrix *matrix, int64_t i, int64_t group)
{
    return (real *)matrix->data + i * matrix->batch_step + group * matrix->group_step;
}

void KERNEL(product)(ad_stream *stream, const ad_product_task *task)
{
    if (task->m > INT32_MAX || task->n > INT32_MAX || task->k > INT32_MAX ||
        task->a.stride > INT32_MAX || task->b.stride > INT32_MAX || task->c.stride > INT32_MAX) {
        stream->failure = "a matrix has more than 2^31 - 1 rows or columns";
        return;
    }
    if (task->m == 0 || task->n == 0)
        return;
    ad_product_task one = *task;
    for (int64_t i = 0; i < task->batch; i++) {
        for (int64_t group = 0; group < task->groups; group++) {
            one.a.data = member(&task->a, i, group);
            one.b.data = member(&task->b, i, group);
            one.c.data = member(&task->c, i, group);
            product_in_halves(stream, &one);
        }
    }
}
