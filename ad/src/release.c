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

typedef struct {
    ad_array array;
    bool differentiable;
} parked;

static parked park(ad_tape *tape, const ad_node *node)
{
    parked copy = {node->call.result, node->differentiable};
    copy.array.data = ad_take(tape, &tape->scratch, ad_bytes(&copy.array));
    ad_convert(tape, &node->call.result, copy.array.dtype, copy.array.data);
    return copy;
}

static ad_tensor unpark(ad_tape *tape, const parked *copy, const char *cut)
{
    ad_node *node = ad_leaf(tape, copy->array.dtype, copy->array.shape);
    if (!node)
        return ad_failed(tape);
    ad_convert(tape, &copy->array, copy->array.dtype, node->call.result.data);
    node->differentiable = copy->differentiable;
    node->cut = cut;
    return node->call.out;
}

void ad_tape_release(ad_mark mark, ad_tensor *keep, int count)
{
    ad_tape *tape = mark.tape;
    if (!is_usable(mark, "ad_tape_release"))
        return;
    size_t scratch = tape->scratch.position;
    parked *copies = count > 0 ? ad_tape_buffer(tape, (size_t)count * sizeof(parked)) : NULL;
    for (int i = 0; i < count && !tape->failed; i++) {
        const ad_node *node = ad_node_of(keep[i], "ad_tape_release");
        if (node && keep[i].tape == tape && !ad_moves(tape, node))
            copies[i] = park(tape, node);
        else if (!ad_is_none(keep[i]))
            ad_fail(tape,
                    "ad_tape_release: cannot keep a tensor that has a tangent or another tape");
    }
    tape->count = mark.slots;
    ad_arena_rewind(&tape->tensors, mark.device_memory);
    ad_arena_rewind(&tape->transients, mark.transient_memory);
    for (int i = 0; i < count && !tape->failed; i++)
        if (!ad_is_none(keep[i]))
            keep[i] = unpark(tape, &copies[i], history_is_gone);
    ad_arena_rewind(&tape->host, mark.host_memory);
    ad_arena_rewind(&tape->scratch, scratch);
}

void ad_release_tangents(ad_mark mark, ad_tensor keep)
{
    ad_tape *tape = mark.tape;
    if (!is_usable(mark, "ad_release_tangents") || tape->tangents != AD_TRANSIENT)
        return;
    ad_node *node = keep.tape == tape ? ad_node_of(keep, "ad_release_tangents") : NULL;
    const ad_node *tangent =
        node && ad_moves(tape, node) ? ad_node_of(node->tangent, "ad_release_tangents") : NULL;
    size_t scratch = tape->scratch.position;
    parked copy = tangent ? park(tape, tangent) : (parked){0};

    for (uint32_t slot = mark.slots; slot < tape->count; slot++)
        ad_node_at(tape, slot)->released = ad_node_at(tape, slot)->transient;
    ad_arena_rewind(&tape->transients, mark.transient_memory);

    if (tangent && tangent->released) {
        tape->mode.transient = true;
        node->tangent = unpark(tape, &copy, tangent->cut);
        tape->mode.transient = false;
    }
    ad_arena_rewind(&tape->scratch, scratch);
}
