/* Matrix products: our own kernel in the variants that have vectors, and BLAS in the others. */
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
            one_product(stream, &one);
        }
    }
}
