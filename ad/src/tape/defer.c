#include "defer.h"

#include <string.h>

/* Nodes that share memory share this too. It lies in the tape's host memory. */
struct ad_pending {
    ad_map_task task;
    ad_dtype dtype;
    ad_pending *inputs[3]; /* those that were pending too, and have as many elements */
    int depth;             /* of the longest run of pending ops that ends here */
    int cost;              /* of the costliest */
    int evaluations;
    bool is_stored;
};

enum { DEEPEST = 24, COSTLY = 8 };

/* The value's chain and the gradient's may each compute an op. If more do, storing it pays at last,
 * and the sooner the more work lies behind it. */
static bool is_worth_storing(const ad_pending *op)
{
    return op->evaluations >= 2 && op->evaluations * op->cost >= 3 * COSTLY;
}

/* Roughly, in passes over a tile. */
static int cost_of(ad_formula formula)
{
    static const bool is_cheap[AD_FORMULA_COUNT] = {
        [AD_FORMULA_AFFINE] = true,  [AD_FORMULA_SQUARE] = true,  [AD_FORMULA_ABS] = true,
        [AD_FORMULA_CLAMP] = true,   [AD_FORMULA_BETWEEN] = true, [AD_FORMULA_BELOW] = true,
        [AD_FORMULA_ADD] = true,     [AD_FORMULA_SUB] = true,     [AD_FORMULA_MUL] = true,
        [AD_FORMULA_MUL_ADD] = true, [AD_FORMULA_LESS] = true,    [AD_FORMULA_EQUAL] = true,
        [AD_FORMULA_MAXIMUM] = true, [AD_FORMULA_MINIMUM] = true, [AD_FORMULA_WHERE] = true};
    if (formula == AD_FORMULA_SAME)
        return 0;
    return is_cheap[formula] ? 1 : COSTLY;
}

static ad_pending *pending_of(const ad_node *node)
{
    return node && node->pending && !node->pending->is_stored ? node->pending : NULL;
}

static int64_t count_of(const ad_pending *pending)
{
    return ad_elements(&pending->task.shape);
}

/* ---- From pending ops to a chain. Each function returns the number of the value that it added, or
 * -1 if the chain is full. ---- */

typedef struct {
    ad_chain_task task;
    ad_pending *ops[AD_CHAIN_STEPS];
} chain;

static int add_source(chain *c, const ad_map_task *task, int input)
{
    ad_chain_source source = {.data = task->in[input], .shape = task->shape};
    int64_t plain[AD_MAX_RANK];
    const size_t bytes = (size_t)task->shape.rank * sizeof(int64_t);
    ad_strides(&task->shape, task->shape.rank, plain);
    source.is_strided = task->broadcasts && memcmp(plain, task->strides[input], bytes) != 0;
    memcpy(source.strides, task->strides[input], bytes);
    for (int i = 0; i < c->task.source_count; i++) {
        const ad_chain_source *known = &c->task.sources[i];
        if (known->data == source.data && known->is_strided == source.is_strided &&
            (!source.is_strided || (ad_shape_equal(known->shape, source.shape) &&
                                    memcmp(known->strides, source.strides, bytes) == 0)))
            return i;
    }
    if (c->task.source_count == AD_CHAIN_SOURCES)
        return -1;
    c->task.sources[c->task.source_count] = source;
    return c->task.source_count++;
}

static int add_step(chain *c, ad_pending *op)
{
    for (int s = 0; s < c->task.step_count; s++)
        if (c->ops[s] == op)
            return AD_CHAIN_SOURCES + s;
    const ad_map_task *task = &op->task;
    ad_chain_step step = {
        .formula = task->formula, .inputs = (uint8_t)task->inputs, .p = task->p, .q = task->q};
    for (int i = 0; i < task->inputs; i++) {
        const bool is_pending = op->inputs[i] && !op->inputs[i]->is_stored;
        const int value = is_pending ? add_step(c, op->inputs[i]) : add_source(c, task, i);
        if (value < 0)
            return -1;
        step.in[i] = (uint8_t)value;
    }
    if (c->task.step_count == AD_CHAIN_STEPS)
        return -1;
    if (is_worth_storing(op))
        step.out = task->out;
    c->ops[c->task.step_count] = op;
    c->task.steps[c->task.step_count] = step;
    return AD_CHAIN_SOURCES + c->task.step_count++;
}

/* Leaves the chain as it was if the op does not fit. */
static int try_step(chain *c, ad_pending *op)
{
    const int sources = c->task.source_count, steps = c->task.step_count, value = add_step(c, op);
    if (value < 0) {
        c->task.source_count = sources;
        c->task.step_count = steps;
    }
    return value;
}

static void store(ad_tape *tape, ad_pending *const *ops, int count);

/* A chain that ends in the op. If that would be too long, its inputs are stored first. */
static void begin_chain(ad_tape *tape, chain *c, ad_pending *op)
{
    c->task.count = count_of(op);
    c->task.source_count = c->task.step_count = 0;
    c->task.reduce = (ad_reduce_task){0};
    for (int i = 0; try_step(c, op) < 0 && i < op->task.inputs; i++)
        store(tape, &op->inputs[i], 1);
}

static void run_chain(ad_tape *tape, const chain *c)
{
    const double began = ad_kernels_begin(tape);
    AD_RUN(tape, c->ops[0]->dtype, chain, &c->task);
    ad_kernels_end(tape, "element-wise", began);
    for (int s = 0; s < c->task.step_count; s++) {
        c->ops[s]->evaluations++;
        c->ops[s]->is_stored = c->task.steps[s].out != NULL;
    }
}

/* Some of the ops may be NULL. */
static void store(ad_tape *tape, ad_pending *const *ops, int count)
{
    for (int first = 0; first < count; first++) {
        if (!ops[first] || ops[first]->is_stored)
            continue;
        chain c;
        begin_chain(tape, &c, ops[first]);
        for (int i = first; i < count; i++) {
            const bool suits = ops[i] && !ops[i]->is_stored && count_of(ops[i]) == c.task.count &&
                               ops[i]->dtype == ops[first]->dtype;
            const int value = suits ? try_step(&c, ops[i]) : -1;
            if (value >= 0)
                c.task.steps[value - AD_CHAIN_SOURCES].out = ops[i]->task.out;
        }
        run_chain(tape, &c);
    }
}

/* ---- Asking for values ---- */

/* What needs a value nearly always needs its tangents next, and they share most of their chain. */
void ad_evaluate_node(const ad_node *node)
{
    ad_tape *tape = node->call.tape;
    ad_pending *ops[1 + AD_MAX_PERTURBATIONS] = {pending_of(node)};
    if (!ops[0])
        return;
    for (int level = 0; level < tape->depth; level++) {
        const ad_node *tangent =
            node->moves & AD_LEVEL(level) ? ad_node_at(tape, node->tangent_slots[level]) : NULL;
        if (tangent && !tangent->released)
            ops[1 + level] = pending_of(tangent);
    }
    store(tape, ops, 1 + tape->depth);
}

bool ad_is_costly(ad_tensor x)
{
    const ad_pending *op = pending_of(ad_node_of(x, "evaluating"));
    return op && op->cost >= COSTLY;
}

void ad_evaluate(const ad_tensor *tensors, int count)
{
    enum { AT_ONCE = 8 };
    for (int first = 0; first < count; first += AT_ONCE) {
        ad_pending *ops[AT_ONCE] = {NULL};
        ad_tape *tape = NULL;
        for (int i = 0; i < AT_ONCE && first + i < count; i++) {
            ops[i] = pending_of(ad_node_of(tensors[first + i], "evaluating"));
            tape = ops[i] ? tensors[first + i].tape : tape;
        }
        if (tape)
            store(tape, ops, AT_ONCE);
    }
}

static const ad_node *input_of(const ad_call *call, int i)
{
    return ad_node_at(call->tape, call->in[i].slot);
}

void ad_reduce_input(const ad_call *call, ad_reduce_task task)
{
    ad_pending *op = pending_of(input_of(call, 0));
    if (op && task.kind != AD_REDUCE_RUNNING_SUM) {
        chain c;
        begin_chain(call->tape, &c, op);
        c.task.reduce = task;
        run_chain(call->tape, &c);
        return;
    }
    ad_values_of(input_of(call, 0));
    const double began = ad_kernels_begin(call->tape);
    AD_RUN(call->tape, call->result.dtype, reduce, &task);
    ad_kernels_end(call->tape, call->op->name, began);
}

/* ---- Putting an op off ---- */

/* Whether an input will still hold its values later. A block may be written at any time, so a small
 * part of one, such as a bias, is copied. */
static bool keep_input(const ad_call *call, ad_pending *op, int i)
{
    const ad_node *input = input_of(call, i);
    if (input->transient && !call->tape->mode.transient)
        return false;
    if (!input->block)
        return true;
    ad_array copy = input->call.result;
    if (op->task.in[i] != copy.data || 8 * ad_elements(&copy.shape) > count_of(op) ||
        !ad_allocate(call->tape, &copy))
        return false;
    ad_convert(call->tape, &input->call.result, copy.dtype, copy.data);
    op->task.in[i] = copy.data;
    return true;
}

static void defer(const ad_call *call, const ad_map_task *task, bool in_order)
{
    ad_tape *tape = call->tape;
    ad_pending *op = ad_tape_buffer(tape, sizeof *op);
    if (!op)
        return;
    *op = (ad_pending){.task = *task, .dtype = call->result.dtype, .depth = 1};
    bool can_wait = !tape->trap;
    for (int i = 0; i < task->inputs; i++) {
        ad_pending *input = pending_of(input_of(call, i));
        if (input && in_order && count_of(input) == count_of(op)) {
            op->inputs[i] = input;
            op->cost = input->cost > op->cost ? input->cost : op->cost;
            op->depth = input->depth < op->depth ? op->depth : input->depth + 1;
        } else {
            ad_values_of(input_of(call, i));
        }
        can_wait = can_wait && keep_input(call, op, i);
    }
    op->cost += cost_of(task->formula);
    ad_node_at(tape, call->out.slot)->pending = op;
    if (!can_wait || op->depth >= DEEPEST)
        store(tape, &op, 1);
}

void ad_map_or_defer(const ad_call *call, const ad_map_task *task, bool in_order)
{
    if (ad_is_deferred(call->tape, &task->shape)) {
        defer(call, task, in_order);
        return;
    }
    for (int i = 0; i < task->inputs; i++)
        ad_values_of(input_of(call, i));
    const double began = ad_kernels_begin(call->tape);
    AD_RUN(call->tape, call->result.dtype, map, task);
    ad_kernels_end(call->tape, call->op->name, began);
}
