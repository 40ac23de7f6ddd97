/* Freeing part of a tape. What is kept waits in scratch memory while the arenas are rewound. */
#include "defer.h"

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
    const ad_scope_frame *scope = mark.tape ? mark.tape->mode.scope : NULL;
    if (scope && scope->host_position > mark.host_memory)
        ad_fail(mark.tape, "%s: the mark is from before the running scope or label began", user);
    return mark.tape && !mark.tape->failed;
}

/* A copy of a node's values in scratch memory, with copies of its tangents. */
typedef struct parked {
    ad_array array;
    bool differentiable;
    ad_levels uses_tangent, moves;
    const char *barrier;
    struct parked *tangents; /* one for each level */
} parked;

static parked park(ad_tape *tape, ad_tensor x)
{
    const ad_node *node = ad_node_of(x, "ad_tape_release");
    if (!node)
        return (parked){0};
    parked copy = {.array = *ad_values_of(node),
                   .differentiable = node->differentiable,
                   .uses_tangent = node->uses_tangent,
                   .moves = ad_moves(tape, node),
                   .barrier = node->barrier ? node->barrier : history_is_gone};
    copy.array.data = ad_take(tape, &tape->scratch, ad_bytes(&copy.array));
    ad_convert(tape, &node->call.result, copy.array.dtype, copy.array.data);
    if (copy.moves)
        copy.tangents = ad_tape_buffer(tape, (size_t)tape->depth * sizeof(parked));
    for (int level = 0; copy.tangents && level < tape->depth; level++)
        if (copy.moves & AD_LEVEL(level))
            copy.tangents[level] = park(tape, ad_tangent_at(node, level));
    return copy;
}

static ad_tensor unpark(ad_tape *tape, const parked *copy);

static void unpark_tangent(ad_tape *tape, const parked *copy, ad_node *owner, int level)
{
    const ad_mode mode = tape->mode;
    tape->mode.transient |= ad_tangents_are_transient(tape);
    ad_set_tangent(owner, level, unpark(tape, copy));
    tape->mode = mode;
}

static ad_tensor unpark(ad_tape *tape, const parked *copy)
{
    ad_node *node = ad_leaf(tape, copy->array.dtype, copy->array.shape);
    if (!node)
        return ad_failed(tape);
    ad_convert(tape, &copy->array, copy->array.dtype, node->call.result.data);
    node->differentiable = copy->differentiable;
    node->uses_tangent = copy->uses_tangent;
    node->barrier = copy->barrier;
    for (int level = 0; level < tape->depth; level++)
        if (copy->moves & AD_LEVEL(level))
            unpark_tangent(tape, &copy->tangents[level], node, level);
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
        if (!ad_is_none(keep[i]) && keep[i].tape != tape)
            ad_fail(tape, "ad_tape_release: cannot keep a tensor of another tape");
        else
            copies[i] = park(tape, keep[i]);
    }
    tape->count = mark.slots;
    for (int level = 0; level < tape->depth; level++)
        if (tape->levels[level].first_slot > mark.slots)
            tape->levels[level].first_slot = mark.slots;
    ad_arena_rewind(&tape->tensors, mark.device_memory);
    ad_arena_rewind(&tape->transients, mark.transient_memory);
    for (int i = 0; i < count && !tape->failed; i++)
        if (copies[i].array.data)
            keep[i] = unpark(tape, &copies[i]);
    ad_arena_rewind(&tape->host, mark.host_memory);
    ad_arena_rewind(&tape->scratch, scratch);
}

/* Transients are made under a single perturbation, so only level 0 matters. */
void ad_release_transients(ad_mark mark, ad_node *keep)
{
    ad_tape *tape = mark.tape;
    size_t scratch = tape->scratch.position;
    const parked copy = park(tape, ad_moves(tape, keep) ? ad_tangent_at(keep, 0) : AD_NONE);
    for (uint32_t slot = mark.slots; slot < tape->count; slot++)
        ad_node_at(tape, slot)->released = ad_node_at(tape, slot)->transient;
    ad_arena_rewind(&tape->transients, mark.transient_memory);
    if (copy.array.data)
        unpark_tangent(tape, &copy, keep, 0);
    ad_arena_rewind(&tape->scratch, scratch);
}
