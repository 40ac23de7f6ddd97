/* Scopes. One that frees what a gradient might need leaves a node behind, whose definition calls
 * the function again. Its inputs are the function's result, and then all that the function read
 * from outside and that a gradient can flow to. */
#include "tape.h"

#include <string.h>

/* The attributes of that node. */
typedef struct {
    ad_scope_frame frame;
    ad_function function;
    const ad_tensor *inputs;
    const void *context;
} scope_call;

static ad_tensor call_again(const ad_tensor *inputs, const void *attributes)
{
    const scope_call *call = *(const scope_call *const *)attributes;
    ad_tape *tape = inputs[0].tape;
    const ad_scope_frame *outer = tape->mode.scope;
    tape->mode.scope = &call->frame;
    ad_tensor y = call->function(call->inputs, call->context);
    tape->mode.scope = outer;
    return y;
}

static bool like_the_first(ad_call *call)
{
    (void)call;
    return true;
}

static ad_tensor into_the_scope(const ad_call *call, int input, ad_tensor d)
{
    (void)call;
    return input == 0 ? d : AD_NONE;
}

/* While the inner values are there, only a gradient that carries tangents needs the definition. */
static const ad_op with_values = {.name = "scope",
                                  .shape = like_the_first,
                                  .vjp = into_the_scope,
                                  .definition = call_again,
                                  .any_types = true};
static const ad_op without_values = {
    .name = "scope", .shape = like_the_first, .definition = call_again, .any_types = true};

/* Lists, from place 1 on, the differentiable tensors from before the mark that were read since, and
 * the parameters fetched since. Returns the end of the list, or 0 if the record does not show them
 * all. */
static int list_sources(ad_mark mark, ad_tensor **list)
{
    ad_tape *tape = mark.tape;
    size_t most = 1;
    for (uint32_t slot = mark.slots; slot < tape->count; slot++)
        most += 1 + (size_t)ad_node_at(tape, slot)->call.count;
    ad_tensor *sources = *list = ad_tape_buffer(tape, most * sizeof(ad_tensor));
    int count = 1;
    for (uint32_t slot = mark.slots; sources && slot < tape->count; slot++) {
        const ad_node *node = ad_node_at(tape, slot);
        if (node->transient || !node->differentiable)
            continue;
        if (ad_has_lost_inputs(node))
            return 0;
        if (node->parameter)
            sources[count++] = node->call.out;
        for (int i = 0; i < node->call.count; i++) {
            const ad_tensor x = node->call.in[i];
            bool is_new = !ad_is_none(x) && x.slot < mark.slots &&
                          ad_node_at(tape, x.slot)->differentiable &&
                          !ad_node_at(tape, x.slot)->transient;
            for (int j = 1; is_new && j < count; j++)
                is_new = sources[j].slot != x.slot;
            if (is_new)
                sources[count++] = x;
        }
    }
    return sources ? count : 0;
}

/* A node with the value and tangent of inputs[0]. */
static ad_node *leave_node(const ad_op *op, const ad_tensor *inputs, int count,
                           const scope_call *call)
{
    ad_levels moving = 0;
    ad_node *node = ad_record(op, inputs, count, &call, sizeof(scope_call *), &moving);
    if (node) {
        const ad_node *result = ad_node_at(inputs[0].tape, inputs[0].slot);
        ad_share_memory(node, result);
        node->moves = result->moves;
        node->uses_tangent = result->uses_tangent;
        memcpy(node->tangent_slots, result->tangent_slots, sizeof node->tangent_slots);
    }
    return node;
}

static ad_tensor free_tangents(ad_mark mark, ad_tensor y, const scope_call *call)
{
    ad_tensor *inputs;
    int count = list_sources(mark, &inputs);
    if (count == 0)
        return y;
    inputs[0] = y;
    ad_node *node = leave_node(&with_values, inputs, count, call);
    if (!node)
        return ad_failed(mark.tape);
    node->freed_tangents = ad_open_levels(mark.tape);
    ad_release_transients(mark, node);
    return node->call.out;
}

/* Frees the inner tensors, but not the host memory that was taken with them, which holds the list
 * of sources. The nodes of parameters are freed too, so they are made again. */
static ad_tensor free_values(ad_mark mark, ad_tensor y, const scope_call *call)
{
    ad_tape *tape = mark.tape;
    ad_tensor *inputs;
    int count = list_sources(mark, &inputs);
    ad_node *nodes = ad_tape_buffer(tape, (size_t)count * sizeof(ad_node));
    if (count == 0 || !nodes)
        return y;
    for (int i = 1; i < count; i++)
        nodes[i] = *ad_node_at(tape, inputs[i].slot);
    mark.host_memory = tape->host.position;
    ad_tape_release(mark, &y, 1);
    for (int i = 1; i < count; i++) {
        ad_node *parameter = inputs[i].slot >= mark.slots ? ad_node_push(tape) : NULL;
        if (parameter) {
            nodes[i].call.out = inputs[i] = parameter->call.out;
            *parameter = nodes[i];
        }
    }
    inputs[0] = y;
    ad_node *node = leave_node(&without_values, inputs, count, call);
    return node ? node->call.out : ad_failed(tape);
}

/* Calling the function again would not bring back a tangent: neither the result's own, nor one that
 * the result was computed from. */
static bool can_recompute(ad_mark mark, const ad_node *result)
{
    const ad_tape *tape = mark.tape;
    if (result->uses_tangent & ad_active_levels(tape))
        return false;
    for (int level = 0; level < tape->depth; level++)
        if ((ad_moves(tape, result) & AD_LEVEL(level)) &&
            tape->levels[level].recording == AD_ON_TAPE)
            return false;
    for (uint32_t slot = mark.slots; slot < tape->count; slot++) {
        const ad_node *node = ad_node_at(tape, slot);
        if (node->differentiable && node->barrier && !node->transient && !node->uses_tangent)
            return false;
    }
    return true;
}

ad_tensor ad_run_scope(const ad_scope *scope, const ad_tensor *inputs, int count)
{
    ad_tape *tape = count > 0 ? inputs[0].tape : NULL;
    scope_call *call = ad_tape_buffer(tape, sizeof *call);
    if (!tape || !call)
        return ad_failed(tape);
    *call = (scope_call){.frame = {.name = scope->name ? scope->name : "a scope",
                                   .number = scope->number,
                                   .host_position = tape->host.position,
                                   .outer = tape->mode.scope},
                         .function = scope->function,
                         .inputs = ad_copy_to_tape(tape, inputs, (size_t)count * sizeof(ad_tensor)),
                         .context = ad_copy_to_tape(tape, scope->context, scope->context_bytes)};
    const ad_mark mark = ad_tape_mark(tape);
    const ad_mode outside = tape->mode;
    tape->mode.scope = &call->frame;
    tape->mode.in_scope = true;
    ad_tensor y = call->function(call->inputs, call->context);
    if (y.tape != tape)
        ad_fail(tape, "the function returned AD_NONE, or a tensor of another tape");
    tape->mode = outside;

    const ad_node *result = y.tape == tape ? ad_node_of(y, call->frame.name) : NULL;
    if (!result)
        return ad_failed(tape);
    if (y.slot < mark.slots)
        ad_tape_release(mark, NULL, 0);
    else if (!ad_is_differentiable(y))
        ad_tape_release(mark, &y, 1);
    else if (scope->recompute && can_recompute(mark, result) && !outside.transient)
        y = free_values(mark, y, call);
    else if (tape->transients.position > mark.transient_memory && !outside.transient)
        y = free_tangents(mark, y, call);
    return y;
}

/* ---- Labels ---- */

void ad_label_begin(ad_tape *tape, const char *name)
{
    const size_t bytes = strlen(name) + 1;
    ad_scope_frame *frame = ad_tape_buffer(tape, sizeof *frame + bytes);
    if (!frame)
        return;
    *frame = (ad_scope_frame){.name = memcpy(frame + 1, name, bytes),
                              .is_label = true,
                              .host_position = tape->host.position,
                              .outer = tape->mode.scope};
    tape->mode.scope = frame;
}

void ad_label_end(ad_tape *tape)
{
    if (!tape || tape->failed)
        return;
    if (tape->mode.scope && tape->mode.scope->is_label)
        tape->mode.scope = tape->mode.scope->outer;
    else
        ad_fail(tape, "ad_label_end: no label is open");
}
