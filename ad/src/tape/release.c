/* Freeing part of a tape. What is kept waits in scratch memory while the arenas are rewound. */
#include "tape.h"

static const char history_is_gone[] = "a tensor kept by ad_tape_release, whose history is gone. "
                                      "Pass it through ad_stop_gradient, or do not release it";

ad_mark ad_tape_mark(ad_tape *tape)
{
    if (!tape)
        return (ad_mark){0};
    uint32_t last = tape->count ? ad_node_at(tape, tape->count - 1)->call.out.serial : 0;
    return (ad_mark){tape,
                     tape->count,
                     last,
                     tape->tensors.position,
                     tape->transients.position,
                     tape->host.position};
}

static bool is_usable(ad_mark mark, const char *user)
{
    if (mark.slots > 0 && !ad_is_live(mark.tape, mark.slots - 1, mark.last_serial))
        ad_fail(mark.tape, "%s: the mark is stale: the tape was reset or released past it", user);
    return mark.tape && !mark.tape->failed;
}

/* A copy of a node's values, in scratch memory. */
typedef struct {
    ad_array array;
    bool differentiable;
    uint32_t uses_tangent_in;
    const char *barrier;
} parked;

static parked park(ad_tape *tape, const ad_node *node)
{
    parked copy = {.array = node->call.result,
                   .differentiable = node->differentiable,
                   .uses_tangent_in = node->uses_tangent_in,
                   .barrier = node->barrier ? node->barrier : history_is_gone};
    copy.array.data = ad_take(tape, &tape->scratch, ad_bytes(&copy.array));
    ad_convert(tape, &node->call.result, copy.array.dtype, copy.array.data);
    return copy;
}

static ad_tensor unpark(ad_tape *tape, const parked *copy)
{
    ad_node *node = ad_leaf(tape, copy->array.dtype, copy->array.shape);
    if (!node)
        return ad_failed(tape);
    ad_convert(tape, &copy->array, copy->array.dtype, node->call.result.data);
    node->differentiable = copy->differentiable;
    node->uses_tangent_in = copy->uses_tangent_in;
    node->barrier = copy->barrier;
    return node->call.out;
}

/* A tangent that is off the tape goes with the scope that is running, if any. */
static void unpark_tangent(ad_tape *tape, const parked *copy, ad_node *owner)
{
    ad_mode mode = tape->mode;
    tape->mode.transient = mode.in_scope && tape->tangents != AD_ON_TAPE;
    owner->tangent = unpark(tape, copy);
    owner->moves_in = tape->perturbation;
    tape->mode = mode;
}

static const ad_node *tangent_of(ad_tape *tape, const ad_node *node)
{
    return node && ad_moves(tape, node) ? ad_node_of(node->tangent, "ad_tape_release") : NULL;
}

void ad_tape_release(ad_mark mark, ad_tensor *keep, int count)
{
    ad_tape *tape = mark.tape;
    if (!is_usable(mark, "ad_tape_release"))
        return;
    size_t scratch = tape->scratch.position;
    struct {
        parked value, tangent;
    } *copies = count > 0 ? ad_tape_buffer(tape, (size_t)count * sizeof *copies) : NULL;
    for (int i = 0; i < count && !tape->failed; i++) {
        if (!ad_is_none(keep[i]) && keep[i].tape != tape)
            ad_fail(tape, "ad_tape_release: cannot keep a tensor of another tape");
        const ad_node *node = keep[i].tape == tape ? ad_node_of(keep[i], "ad_tape_release") : NULL;
        const ad_node *tangent = tangent_of(tape, node);
        copies[i].value = node ? park(tape, node) : (parked){0};
        copies[i].tangent = tangent ? park(tape, tangent) : (parked){0};
    }
    tape->count = mark.slots;
    ad_arena_rewind(&tape->tensors, mark.device_memory);
    ad_arena_rewind(&tape->transients, mark.transient_memory);
    for (int i = 0; i < count && !tape->failed; i++) {
        if (copies[i].value.array.data)
            keep[i] = unpark(tape, &copies[i].value);
        if (copies[i].tangent.array.data && !tape->failed)
            unpark_tangent(tape, &copies[i].tangent, ad_node_at(tape, keep[i].slot));
    }
    ad_arena_rewind(&tape->host, mark.host_memory);
    ad_arena_rewind(&tape->scratch, scratch);
}

void ad_release_transients(ad_mark mark, ad_node *keep)
{
    ad_tape *tape = mark.tape;
    const ad_node *tangent = tangent_of(tape, keep);
    size_t scratch = tape->scratch.position;
    parked copy = tangent ? park(tape, tangent) : (parked){0};
    for (uint32_t slot = mark.slots; slot < tape->count; slot++)
        ad_node_at(tape, slot)->released = ad_node_at(tape, slot)->transient;
    ad_arena_rewind(&tape->transients, mark.transient_memory);
    if (tangent)
        unpark_tangent(tape, &copy, keep);
    ad_arena_rewind(&tape->scratch, scratch);
}
