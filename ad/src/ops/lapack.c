/* The calls of LAPACK. Each matrix is copied to float64 in LAPACK's order, column after column. */
#include "lapack.h"
#include "cpu/serial.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* OpenBLAS holds LAPACK but has no header for it. Fortran takes the length of each string last. */
void dgetrf_(const int *m, const int *n, double *a, const int *lda, int *pivots, int *info);
void dgetrs_(const char *transposed, const int *n, const int *columns, const double *a,
             const int *lda, const int *pivots, double *b, const int *ldb, int *info, size_t);
void dtrtrs_(const char *triangle, const char *transposed, const char *unit, const int *n,
             const int *columns, const double *a, const int *lda, double *b, const int *ldb,
             int *info, size_t, size_t, size_t);
void dpotrf_(const char *triangle, const int *n, double *a, const int *lda, int *info, size_t);
void dsyevd_(const char *job, const char *triangle, const int *n, double *a, const int *lda,
             double *values, double *work, const int *work_size, int *integers,
             const int *integer_count, int *info, size_t, size_t);
void dgeqrf_(const int *m, const int *n, double *a, const int *lda, double *tau, double *work,
             const int *work_size, int *info);
void dorgqr_(const int *m, const int *n, const int *k, double *a, const int *lda, const double *tau,
             double *work, const int *work_size, int *info);
void dgesdd_(const char *job, const int *m, const int *n, double *a, const int *lda, double *s,
             double *u, const int *ldu, double *vt, const int *ldvt, double *work,
             const int *work_size, int *integers, int *info, size_t);

/* One matrix's problem. */
typedef struct {
    int m, n, k, columns;
    double *a, *b;
    double *values, *vectors; /* room for k numbers, and for (m + n) k */
    double *work;
    int *integers;
    int work_size, integer_count;
    const ad_array *result;
    int64_t written; /* elements of the result */
} problem;

static void write_number(problem *p, double value)
{
    ad_set_element(p->result, p->written++, value);
}

typedef enum { WHOLE, LOWER_PART, UPPER_PART } part;

/* Appends a column-major matrix whose columns lie `stride` apart. */
static void write_matrix(problem *p, const double *x, int rows, int columns, int64_t stride,
                         part kept)
{
    const ad_array result = *p->result;
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < columns; j++) {
            const bool is_zero = (kept == LOWER_PART && j > i) || (kept == UPPER_PART && j < i);
            ad_set_element(&result, p->written + i * columns + j, is_zero ? 0 : x[j * stride + i]);
        }
    }
    p->written += (int64_t)rows * columns;
}

/* ---- Each routine returns what is wrong with the matrix, or NULL. ---- */

/* Rounding seldom leaves an exact 0. So a pivot counts as 0 if it is no larger than the rounding of
 * the terms that cancelled in it, which does not depend on the scales of rows or columns. */
static bool has_lost_pivot(const problem *p)
{
    const int64_t n = p->n;
    for (int64_t i = 0; i < n; i++) {
        double cancelled = 0;
        for (int64_t j = 0; j < i; j++)
            cancelled += fabs(p->a[j * n + i] * p->a[i * n + j]);
        if (fabs(p->a[i * n + i]) <= (double)n * DBL_EPSILON * cancelled)
            return true;
    }
    return false;
}

static const char *solve(problem *p)
{
    int info = 0;
    dgetrf_(&p->n, &p->n, p->a, &p->n, p->integers, &info);
    if (has_lost_pivot(p))
        return "is singular";
    dgetrs_("N", &p->n, &p->columns, p->a, &p->n, p->integers, p->b, &p->n, &info, 1);
    write_matrix(p, p->b, p->n, p->columns, p->n, WHOLE);
    return NULL;
}

static const char *solve_triangle(problem *p, const char *triangle)
{
    int info = 0;
    dtrtrs_(triangle, "N", "N", &p->n, &p->columns, p->a, &p->n, p->b, &p->n, &info, 1, 1, 1);
    write_matrix(p, p->b, p->n, p->columns, p->n, WHOLE);
    return info == 0 ? NULL : "is singular: it has a 0 on its diagonal";
}

static const char *slogdet(problem *p)
{
    int info = 0;
    double logarithm = 0, sign = 1;
    if (p->n > 0)
        dgetrf_(&p->n, &p->n, p->a, &p->n, p->integers, &info);
    for (int64_t i = 0; i < p->n; i++) {
        const double pivot = p->a[i * p->n + i];
        logarithm += log(fabs(pivot));
        if ((pivot < 0) != (p->integers[i] != i + 1))
            sign = -sign;
    }
    const bool is_singular = has_lost_pivot(p);
    write_number(p, is_singular ? -INFINITY : logarithm);
    write_number(p, is_singular ? 0 : sign);
    return NULL;
}

static const char *cholesky(problem *p)
{
    int info = 0;
    dpotrf_("L", &p->n, p->a, &p->n, &info, 1);
    write_matrix(p, p->a, p->n, p->n, p->n, LOWER_PART);
    return info == 0 ? NULL : "is not positive definite";
}

static const char *eigh(problem *p)
{
    int info = 0;
    dsyevd_("V", "L", &p->n, p->a, &p->n, p->values, p->work, &p->work_size, p->integers,
            &p->integer_count, &info, 1, 1);
    write_matrix(p, p->values, 1, p->n, 1, WHOLE);
    write_matrix(p, p->a, p->n, p->n, p->n, WHOLE);
    return info == 0 ? NULL : "has eigenvalues that did not converge";
}

static const char *qr(problem *p)
{
    int info = 0;
    const int64_t size = (int64_t)p->m * p->n;
    dgeqrf_(&p->m, &p->n, p->a, &p->m, p->values, p->work, &p->work_size, &info);
    double *q = memcpy(p->vectors, p->a, (size_t)size * sizeof(double));
    dorgqr_(&p->m, &p->n, &p->n, q, &p->m, p->values, p->work, &p->work_size, &info);
    write_matrix(p, q, p->m, p->n, p->m, WHOLE);
    write_matrix(p, p->a, p->n, p->n, p->m, UPPER_PART);
    return NULL;
}

static const char *svd(problem *p)
{
    int info = 0;
    double *u = p->vectors, *vt = u + (int64_t)p->m * p->k;
    dgesdd_("S", &p->m, &p->n, p->a, &p->m, p->values, u, &p->m, vt, &p->k, p->work, &p->work_size,
            p->integers, &info, 1);
    write_matrix(p, p->values, 1, p->k, 1, WHOLE);
    write_matrix(p, u, p->m, p->k, p->m, WHOLE);
    for (int64_t i = 0; i < (int64_t)p->n * p->k; i++) /* vt by columns is v by rows */
        write_number(p, vt[i]);
    return info == 0 ? NULL : "has singular values that did not converge";
}

static const char *run(ad_routine routine, problem *p)
{
    switch (routine) {
    case AD_SOLVE:
        return solve(p);
    case AD_SOLVE_LOWER:
        return solve_triangle(p, "L");
    case AD_SOLVE_UPPER:
        return solve_triangle(p, "U");
    case AD_SLOGDET:
        return slogdet(p);
    case AD_CHOLESKY:
        return cholesky(p);
    case AD_EIGH:
        return eigh(p);
    case AD_QR:
        return qr(p);
    default:
        return svd(p);
    }
}

/* ---- The op ---- */

bool ad_check_matrices(ad_tensor a, bool square, const char *user)
{
    if (!ad_node_of(a, user))
        return false;
    const ad_shape shape = ad_shape_of(a);
    if (shape.rank < 2 || ad_dtype_of(a) == AD_I32 || (square && ad_dim(a, -1) != ad_dim(a, -2)))
        ad_fail(a.tape, "%s(%s): it needs floating-point matrices [..., %s, n]", user,
                ad_describe(ad_dtype_of(a), shape).text, square ? "n" : "m");
    return !a.tape->failed;
}

static int64_t rows_of(const ad_array *x)
{
    return x->shape.dims[x->shape.rank - 2];
}

/* Enough for dgesdd, which needs the most, and for the blocked forms of the others. */
static double work_size_for(ad_routine routine, double m, double n)
{
    const double k = fmin(m, n);
    return routine < AD_EIGH ? 0 : (routine == AD_QR ? 0 : 4 * k * k + m + n) + 128 * (k + 1);
}

bool ad_lapack_shape(ad_call *call)
{
    const ad_routine routine = *(const ad_routine *)call->attributes;
    const ad_array *a = call->operand[0], *b = call->operand[call->count - 1];
    const int64_t m = rows_of(a), n = ad_last(&a->shape), k = m < n ? m : n;
    if (m > INT32_MAX || n > INT32_MAX || ad_last(&b->shape) > INT32_MAX ||
        work_size_for(routine, (double)m, (double)n) > INT32_MAX)
        return ad_reject(call, "the matrices are too large for LAPACK");
    const ad_shape batch = ad_batch_of(a->shape);
    if (routine == AD_SLOGDET)
        call->result.shape = ad_with_matrix(batch, 1, 2);
    else if (routine == AD_EIGH)
        call->result.shape = ad_with_matrix(batch, 1 + n, n);
    else if (routine == AD_QR)
        call->result.shape = ad_with_matrix(batch, m + n, n);
    else if (routine == AD_SVD)
        call->result.shape = ad_with_matrix(batch, 1 + m + n, k);
    else
        call->result.shape = b->shape;
    return true;
}

/* Copies one matrix of x. Returns whether it is finite. */
static bool read_matrix(double *to, const ad_array *x, int64_t number)
{
    const int64_t rows = rows_of(x), columns = ad_last(&x->shape);
    bool finite = true;
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < columns; j++) {
            to[j * rows + i] = ad_element(x, (number * rows + i) * columns + j);
            finite &= isfinite(to[j * rows + i]) != 0;
        }
    }
    return finite;
}

/* False if memory runs out. */
static bool prepare(problem *p, const ad_call *call, ad_arena *scratch)
{
    const ad_routine routine = *(const ad_routine *)call->attributes;
    const int64_t m = rows_of(call->operand[0]), n = ad_last(&call->operand[0]->shape);
    *p = (problem){.m = (int)m, .n = (int)n, .k = (int)(m < n ? m : n), .result = &call->result};
    p->columns = call->count > 1 ? (int)ad_last(&call->operand[1]->shape) : 0;
    p->work_size = (int)work_size_for(routine, (double)m, (double)n);
    p->integer_count = 8 * p->k + 3;
    double **arrays[] = {&p->a, &p->b, &p->values, &p->vectors, &p->work};
    const int64_t counts[] = {m * n, n * p->columns, p->k, routine >= AD_QR ? (m + n) * p->k : 0,
                              p->work_size};
    for (int i = 0; i < 5; i++) {
        *arrays[i] = ad_arena_take(scratch, (size_t)counts[i] * sizeof(double));
        if (!*arrays[i])
            return false;
    }
    p->integers = ad_arena_take(scratch, (size_t)p->integer_count * sizeof(int));
    return p->integers != NULL;
}

static int64_t matrix_count(const ad_array *x)
{
    return ad_span(&x->shape, 0, x->shape.rank - 2);
}

static const char *fault_in(const ad_call *call, int64_t number, const char *fault)
{
    static _Thread_local char message[128];
    if (matrix_count(&call->result) > 1)
        snprintf(message, sizeof message, "matrix %lld, counting from 0, %s", (long long)number,
                 fault);
    else
        snprintf(message, sizeof message, "the matrix %s", fault);
    return message;
}

static void run_on_each(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    const ad_call *call = context;
    const ad_routine routine = *(const ad_routine *)call->attributes;
    const int64_t each = rows_of(&call->result) * ad_last(&call->result.shape);
    const size_t scratch = stream->scratch->position;
    const int threads = serial_begin();
    problem p;
    if (!prepare(&p, call, stream->scratch))
        stream->failure = "out of memory";
    p.written = first * each;
    for (int64_t i = first; i < end && each > 0 && !stream->failure; i++) {
        if (call->count > 1)
            read_matrix(p.b, call->operand[1], i);
        const char *fault = read_matrix(p.a, call->operand[0], i) ? run(routine, &p) : NULL;
        if (fault)
            stream->failure = fault_in(call, i, fault);
        while (p.written < (i + 1) * each)
            write_number(&p, NAN);
    }
    serial_end(threads);
    ad_arena_rewind(stream->scratch, scratch);
}

void ad_lapack_value(const ad_call *call)
{
    const ad_array *a = call->operand[0];
    const double each =
        1e4 + (double)ad_last(&a->shape) * (double)rows_of(a) * (double)(20 + ad_last(&a->shape));
    ad_spread_on_host(call, run_on_each, matrix_count(a), each * (double)matrix_count(a));
}
