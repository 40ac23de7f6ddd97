/* Ops that find places by comparing: each gives int32 indices, on the host. Their differentiable
 * relatives look the values up at those places. */
#include "ops.h"

#include <math.h>
#include <string.h>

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

static void find_best_in_rows(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    (void)stream;
    const ad_call *call = context;
    const ad_array x = *call->operand[0];
    const double sign = ((const ranking *)call->attributes)->order == AD_DESCENDING ? 1 : -1;
    const int64_t length = ad_last(&x.shape);
    for (int64_t row = first; row < end; row++) {
        double best = sign * ad_element(&x, row * length);
        int64_t place = 0;
        for (int64_t i = 1; i < length && !isnan(best); i++) {
            const double value = sign * ad_element(&x, row * length + i);
            if (!(value <= best)) {
                best = value;
                place = i;
            }
        }
        ((int32_t *)call->result.data)[row] = (int32_t)place;
    }
}

static void find_best(const ad_call *call)
{
    const ad_shape *shape = &call->operand[0]->shape;
    ad_spread_on_host(call, find_best_in_rows, ad_rows(shape), 8 * (double)ad_elements(shape));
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

/* Keys are whole numbers in the wanted order. */
typedef struct {
    uint64_t key;
    int32_t place;
} entry;

static uint64_t key_of(double value, ad_order order)
{
    uint64_t bits;
    value += 0.0; /* -0 ties with 0 */
    memcpy(&bits, &value, sizeof bits);
    const uint64_t middle = (uint64_t)1 << 63;
    if (isnan(value))
        bits = 0x7FF8000000000000; /* after infinity, whatever its sign */
    const uint64_t key = bits & middle ? -bits : bits + middle;
    return order == AD_DESCENDING ? -key : key;
}

static void sort_by_insertion(entry *entries, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        const entry next = entries[i];
        int64_t j = i;
        for (; j > 0 && entries[j - 1].key > next.key; j--)
            entries[j] = entries[j - 1];
        entries[j] = next;
    }
}

/* A stable radix sort, by the bits in which the keys differ. `spare` has as much room as the
 * entries. */
static void sort_entries(entry *entries, entry *spare, int64_t count)
{
    enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, FEW = 100 };
    if (count <= FEW) {
        sort_by_insertion(entries, count);
        return;
    }
    uint64_t differing = 0;
    for (int64_t i = 0; i < count; i++)
        differing |= entries[i].key ^ entries[0].key;
    entry *from = entries, *to = spare;
    for (int shift = differing ? __builtin_ctzll(differing) : 64; shift < 64 && differing >> shift;
         shift += DIGIT_BITS) {
        int32_t starts[DIGITS + 1] = {0};
        for (int64_t i = 0; i < count; i++)
            starts[(from[i].key >> shift) % DIGITS + 1]++;
        for (int digit = 1; digit < DIGITS; digit++)
            starts[digit] += starts[digit - 1];
        for (int64_t i = 0; i < count; i++)
            to[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
        entry *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != entries)
        memcpy(entries, from, (size_t)count * sizeof(entry));
}

/* When few are wanted, it keeps twice that many, sorts them whenever they fill up, and from then on
 * passes over all that lose to the last one wanted. */
static void rank_row(ad_array x, int64_t row, ranking wanted, entry *entries)
{
    const int64_t length = ad_last(&x.shape);
    const double sign = wanted.order == AD_DESCENDING ? -1 : 1;
    double last_wanted = NAN;
    int64_t held = 0;
    for (int64_t i = 0; i < length; i++) {
        const double value = ad_element(&x, row * length + i);
        if (sign * value >= last_wanted)
            continue;
        entries[held++] = (entry){key_of(value, wanted.order), (int32_t)i};
        if (held == 2 * wanted.count) {
            sort_entries(entries, entries + length, held);
            held = wanted.count;
            last_wanted = sign * ad_element(&x, row * length + entries[held - 1].place);
        }
    }
    sort_entries(entries, entries + length, held);
}

static void rank_rows(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    const ad_call *call = context;
    const ranking wanted = *(const ranking *)call->attributes;
    const size_t scratch = stream->scratch->position;
    entry *entries = ad_arena_take(stream->scratch,
                                   2 * (size_t)ad_last(&call->operand[0]->shape) * sizeof(entry));
    if (!entries)
        stream->failure = "out of memory";
    for (int64_t row = first; entries && wanted.count > 0 && row < end; row++) {
        rank_row(*call->operand[0], row, wanted, entries);
        for (int64_t i = 0; i < wanted.count; i++)
            ((int32_t *)call->result.data)[row * wanted.count + i] = entries[i].place;
    }
    ad_arena_rewind(stream->scratch, scratch);
}

static void find_ranking(const ad_call *call)
{
    const ad_shape *shape = &call->operand[0]->shape;
    ad_spread_on_host(call, rank_rows, ad_rows(shape),
                      8 * (double)ad_elements(shape) +
                          100 * (double)ad_elements(&call->result.shape));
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

static void search_for_values(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    (void)stream;
    const ad_call *call = context;
    const ad_array *sorted = call->operand[0], *values = call->operand[1];
    const bool right = *(const ad_side *)call->attributes == AD_RIGHT;
    const int64_t length = ad_last(&sorted->shape);
    for (int64_t i = first; i < end; i++) {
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

static void search(const ad_call *call)
{
    const int64_t count = ad_elements(&call->result.shape);
    ad_spread_on_host(call, search_for_values, count, 200 * (double)count);
}

ad_tensor ad_searchsorted(ad_tensor sorted, ad_tensor values, ad_side side)
{
    static const ad_op op = {"searchsorted", search_shape, search, .any_types = true};
    return ad_apply(&op, (ad_tensor[]){sorted, values}, 2, &side, sizeof side);
}
