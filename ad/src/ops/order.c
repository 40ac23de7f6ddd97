/* Ops that find places by comparing: each gives int32 indices, on the host. Their differentiable
 * relatives look the values up at those places. */
#include "ops.h"

#include <math.h>
#include <stdlib.h>

/* The order of numbers, with NaN after all others. */
static bool comes_before(double a, double b)
{
    return a < b || (isnan(b) && !isnan(a));
}

/* What to find along the last axis: the first `count` places in this order. */
typedef struct {
    int64_t count;
    ad_order order;
} ranking;

static bool ranking_shape(ad_call *call)
{
    const ranking *wanted = call->attributes;
    ad_shape *shape = &call->result.shape;
    if (wanted->count < 0 || wanted->count > ad_last(shape) || ad_last(shape) > INT32_MAX)
        return ad_reject(call, "cannot choose %lld of the %lld elements along the axis",
                         (long long)wanted->count, (long long)ad_last(shape));
    shape->dims[shape->rank - 1] = wanted->count;
    call->result.dtype = AD_I32;
    return true;
}

/* Runs an op that works along the last axis. */
static ad_tensor along(const ad_op *op, ad_tensor x, int axis, ranking wanted)
{
    if (ad_find_axis(x, axis, op->name) < 0)
        return ad_failed(x.tape);
    x = ad_transpose(ad_stop_gradient(x), axis, -1);
    return ad_transpose(ad_apply(op, &x, 1, &wanted, sizeof wanted), axis, -1);
}

/* ---- The best place ---- */

static void find_best(const ad_call *call)
{
    const ad_array *x = call->operand[0];
    const double sign = ((const ranking *)call->attributes)->order == AD_DESCENDING ? 1 : -1;
    const int64_t length = ad_last(&x->shape);
    for (int64_t row = 0, rows = ad_rows(&x->shape); row < rows; row++) {
        double best = sign * ad_element(x, row * length);
        int64_t place = 0;
        for (int64_t i = 1; i < length; i++) {
            const double value = sign * ad_element(x, row * length + i);
            if (comes_before(best, value)) {
                best = value;
                place = i;
            }
        }
        ((int32_t *)call->result.data)[row] = (int32_t)place;
    }
}

ad_tensor ad_argmax(ad_tensor x, int axis)
{
    static const ad_op op = {"argmax", ranking_shape, find_best, .any_types = true};
    return along(&op, x, axis, (ranking){.count = 1, .order = AD_DESCENDING});
}

ad_tensor ad_argmin(ad_tensor x, int axis)
{
    static const ad_op op = {"argmin", ranking_shape, find_best, .any_types = true};
    return along(&op, x, axis, (ranking){.count = 1, .order = AD_ASCENDING});
}

/* ---- Sorting ---- */

typedef struct {
    double value;
    int32_t place;
} entry;

static int compare_entries(const void *left, const void *right, void *order)
{
    const entry *a = left, *b = right;
    const int ascending =
        (int)comes_before(b->value, a->value) - (int)comes_before(a->value, b->value);
    if (ascending == 0)
        return (a->place > b->place) - (a->place < b->place);
    return *(const ad_order *)order == AD_DESCENDING ? -ascending : ascending;
}

/* When few are wanted, it keeps twice that many, sorts them whenever they fill up, and from then on
 * passes over all that lose to the last one wanted. */
static void rank_row(const ad_array *x, int64_t row, ranking wanted, entry *entries)
{
    const int64_t length = ad_last(&x->shape);
    int64_t held = 0;
    bool is_full = false;
    for (int64_t i = 0; i < length; i++) {
        const entry next = {ad_element(x, row * length + i), (int32_t)i};
        if (is_full && compare_entries(&next, &entries[wanted.count - 1], &wanted.order) > 0)
            continue;
        entries[held++] = next;
        if (held == 2 * wanted.count) {
            qsort_r(entries, (size_t)held, sizeof(entry), compare_entries, &wanted.order);
            held = wanted.count;
            is_full = true;
        }
    }
    qsort_r(entries, (size_t)held, sizeof(entry), compare_entries, &wanted.order);
}

static void find_ranking(const ad_call *call)
{
    const ranking wanted = *(const ranking *)call->attributes;
    const ad_array *x = call->operand[0];
    const size_t position = call->tape->host.position;
    entry *entries = ad_tape_buffer(call->tape, (size_t)ad_last(&x->shape) * sizeof(entry));
    int32_t *places = call->result.data;
    for (int64_t row = 0; entries && wanted.count > 0 && row < ad_rows(&x->shape); row++) {
        rank_row(x, row, wanted, entries);
        for (int64_t i = 0; i < wanted.count; i++)
            *places++ = entries[i].place;
    }
    ad_arena_rewind(&call->tape->host, position);
}

ad_tensor ad_argsort(ad_tensor x, int axis, ad_order order)
{
    static const ad_op op = {"argsort", ranking_shape, find_ranking, .any_types = true};
    if (ad_find_axis(x, axis, op.name) < 0)
        return ad_failed(x.tape);
    return along(&op, x, axis, (ranking){.count = ad_dim(x, axis), .order = order});
}

ad_tensor ad_sort(ad_tensor x, int axis, ad_order order)
{
    return ad_take_along(x, ad_argsort(x, axis, order), axis);
}

ad_tensor ad_top_k(ad_tensor x, int64_t k, int axis, ad_tensor *indices)
{
    static const ad_op op = {"top_k", ranking_shape, find_ranking, .any_types = true};
    const ad_tensor places = along(&op, x, axis, (ranking){.count = k, .order = AD_DESCENDING});
    if (indices)
        *indices = places;
    return ad_take_along(x, places, axis);
}

/* ---- Searching ---- */

static bool search_shape(ad_call *call)
{
    const ad_array *sorted = call->operand[0], *values = call->operand[1];
    ad_shape rows = sorted->shape, value_rows = values->shape;
    rows.rank--;
    value_rows.rank--;
    if (sorted->dtype != values->dtype)
        return ad_reject(call, "the inputs must share one type; see ad_cast");
    if (rows.rank < 0 || (rows.rank > 0 && !ad_shape_equal(rows, value_rows)) ||
        ad_last(&sorted->shape) > INT32_MAX)
        return ad_reject(call, "the shapes must be [n] and any, or [..., n] and [..., m]");
    call->result = (ad_array){.dtype = AD_I32, .shape = values->shape};
    return true;
}

static void search(const ad_call *call)
{
    const ad_array *sorted = call->operand[0], *values = call->operand[1];
    const bool right = *(const ad_side *)call->attributes == AD_RIGHT;
    const int64_t length = ad_last(&sorted->shape);
    for (int64_t i = 0, count = ad_elements(&values->shape); i < count; i++) {
        const int64_t row = sorted->shape.rank > 1 ? i / ad_last(&values->shape) : 0;
        const double value = ad_element(values, i);
        int64_t low = 0, high = length;
        while (low < high) {
            const int64_t middle = (low + high) / 2;
            const double other = ad_element(sorted, row * length + middle);
            if (right ? !comes_before(value, other) : comes_before(other, value))
                low = middle + 1;
            else
                high = middle;
        }
        ((int32_t *)call->result.data)[i] = (int32_t)low;
    }
}

ad_tensor ad_searchsorted(ad_tensor sorted, ad_tensor values, ad_side side)
{
    static const ad_op op = {"searchsorted", search_shape, search, .any_types = true};
    return ad_apply(&op, (ad_tensor[]){sorted, values}, 2, &side, sizeof side);
}
