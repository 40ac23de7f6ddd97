/* What a tape holds: one node per tensor, in the order of computation. */
#ifndef AD_TAPE_H
#define AD_TAPE_H

#include "device.h"
#include "history.h"
#include "shape.h"

/* A call of a scope, or a label, as errors name it. It lies in the tape's host memory. */
typedef struct ad_scope_frame {
    const char *name;
    int number;
    bool is_label;
    size_t host_position; /* a release to before this would free the frame */
    const struct ad_scope_frame *outer;
} ad_scope_frame;

/* The open perturbations form a stack, and a *level* is a place in it, 0 being the outermost. A
 * tangent at one level is a tensor that can itself have tangents at the levels below. */
typedef struct {
    uint32_t perturbation; /* its serial number */
    ad_recording recording;
    uint32_t first_slot; /* no earlier node refers to this level */
} ad_level;

/* A set of levels, with a bit for each. */
typedef uint8_t ad_levels;
_Static_assert(AD_MAX_PERTURBATIONS <= 8, "ad_levels has a bit for each level");

#define AD_LEVEL(level) ((ad_levels)(1U << (level)))

typedef struct ad_pending ad_pending;

typedef struct {
    ad_call call; /* a leaf has no op, only `out` and `result` */
    const ad_scope_frame *scope;
    ad_pending *pending; /* unless NULL, its memory may not be filled yet; see defer.h */

    bool differentiable; /* it depends on a variable or parameter */
    bool parameter;
    bool transient; /* it was made for an off-tape tangent in a scope, and goes with the scope */
    bool released;  /* and that scope has ended */
    const char *barrier; /* why no gradient can pass through it, or NULL */

    ad_levels moves;          /* where it has a tangent */
    ad_levels uses_tangent;   /* where it is a tangent, or was computed from one */
    ad_levels freed_tangents; /* where it is the result of a scope that freed its inner tangents */
    uint32_t tangent_slots[AD_MAX_PERTURBATIONS];

    /* If it shares a block's memory: it had the same values from slot `unchanged_from` on, until
     * the block's history counted `writes`. */
    ad_block_history *block;
    uint32_t writes, unchanged_from;
} ad_node;

/* How ops behave just now. Derivative rules change it while they run. */
typedef struct {
    ad_levels paused;            /* ops compute no tangents at these levels */
    const char *barrier;         /* given to every new node */
    bool transient;              /* and so is this */
    const ad_scope_frame *scope; /* and this */
    bool in_scope;               /* a scope is running, and will free the transients */
    bool backward;               /* for the profile */
    const ad_op *rule_of;        /* the op whose derivative is being computed, for errors */
} ad_mode;

enum { AD_PAGE_NODES = 256 };

struct ad_tape {
    const ad_device *device;

    ad_arena tensors, transients, scratch; /* the device's memory */
    ad_arena host;
    ad_stream stream;

    ad_node **pages;
    uint32_t page_count, count, last_serial;

    ad_level levels[AD_MAX_PERTURBATIONS];
    int depth; /* how many are open */
    uint32_t last_perturbation;
    ad_mode mode;

    ad_block_history **histories; /* of the blocks that it has viewed */
    int history_count;

    ad_profile *profile;
    ad_trap trap;
    bool failed;
    ad_error error;
};

static inline ad_node *ad_node_at(const ad_tape *tape, uint32_t slot)
{
    return &tape->pages[slot / AD_PAGE_NODES][slot % AD_PAGE_NODES];
}

static inline bool ad_is_live(const ad_tape *tape, uint32_t slot, uint32_t serial)
{
    return slot < tape->count && ad_node_at(tape, slot)->call.out.serial == serial;
}

static inline ad_tensor ad_failed(ad_tape *tape)
{
    return (ad_tensor){tape, 0, 0};
}

/* Every op passes through the next few functions, so only their rare paths are calls. */
__attribute__((cold)) void ad_fail_stale(ad_tensor x, const char *user);
__attribute__((cold)) void ad_fail_allocation(ad_tape *tape, const ad_arena *arena, size_t bytes);
__attribute__((cold)) bool ad_add_page(ad_tape *tape);

/* NULL for AD_NONE and after an error. A stale x is an error, which names `user`. */
static inline ad_node *ad_node_of(ad_tensor x, const char *user)
{
    if (!x.tape || x.tape->failed)
        return NULL;
    if (ad_is_live(x.tape, x.slot, x.serial)) {
        ad_node *node = ad_node_at(x.tape, x.slot);
        if (!node->released && !(node->block && node->block->destroyed))
            return node;
    }
    ad_fail_stale(x, user);
    return NULL;
}

/* A node with no memory yet; NULL after an error. */
static inline ad_node *ad_node_push(ad_tape *tape)
{
    if (!tape || tape->failed ||
        (tape->count / AD_PAGE_NODES == tape->page_count && !ad_add_page(tape)))
        return NULL;
    if (++tape->last_serial == 0) /* 0 marks a failed tensor */
        tape->last_serial = 1;
    ad_node *node = ad_node_at(tape, tape->count);
    *node = (ad_node){.call = {.tape = tape, .out = {tape, tape->count, tape->last_serial}},
                      .scope = tape->mode.scope,
                      .transient = tape->mode.transient};
    tape->count++;
    return node;
}

/* Memory from one of the tape's arenas; NULL after an error. */
static inline void *ad_take(ad_tape *tape, ad_arena *arena, size_t bytes)
{
    void *memory = tape->failed ? NULL : ad_arena_take(arena, bytes);
    if (!memory)
        ad_fail_allocation(tape, arena, bytes);
    return memory;
}

/* Memory for `array`, whose shape is checked first. */
static inline bool ad_allocate(ad_tape *tape, ad_array *array)
{
    const int64_t count = ad_checked_count(&array->shape);
    if (count < 0 || ad_dtype_size(array->dtype) == 0) {
        ad_fail(tape, "no tensor can be %s", ad_describe(array->dtype, array->shape).text);
        return false;
    }
    array->data = ad_take(tape, tape->mode.transient ? &tape->transients : &tape->tensors,
                          (size_t)count * ad_dtype_size(array->dtype));
    return array->data != NULL;
}

/* A copy in the tape's host memory; the original if it has no bytes, or after an error. */
const void *ad_copy_to_tape(ad_tape *tape, const void *memory, size_t bytes);

/* A constant with uninitialised memory; NULL after an error. */
ad_node *ad_leaf(ad_tape *tape, ad_dtype dtype, ad_shape shape);

static inline size_t ad_bytes(const ad_array *array)
{
    return (size_t)ad_elements(&array->shape) * ad_dtype_size(array->dtype);
}

/* Whether no derivative passes through a node's op, if it has one. */
static inline bool ad_is_constant(const ad_node *node)
{
    const ad_op *op = node->call.op;
    return !op || !(op->jvp || op->vjp || op->joint_jvp || op->joint_vjp || op->definition);
}

/* A leaf behind a barrier was computed from something, which may be anything before it. */
static inline bool ad_has_lost_inputs(const ad_node *node)
{
    return node->barrier && !node->call.op;
}

/* Whether a node shares a block's memory, which has been written since the node last looked. */
static inline bool ad_is_overwritten(const ad_node *node)
{
    return node->block && ad_history_changed(node->block, node->writes, node->call.result.data,
                                             ad_bytes(&node->call.result));
}

/* For a node whose elements are those of another: it learns how they may yet be written. */
static inline void ad_share_memory(ad_node *node, const ad_node *owner)
{
    node->pending = owner->pending;
    node->block = owner->block;
    node->writes = owner->block ? owner->block->writes : 0;
}

static inline ad_levels ad_open_levels(const ad_tape *tape)
{
    return (ad_levels)((1U << tape->depth) - 1);
}

/* Those at which ops compute tangents just now. */
static inline ad_levels ad_active_levels(const ad_tape *tape)
{
    return ad_open_levels(tape) & (ad_levels)~tape->mode.paused;
}

/* The levels at which ops applied to this node now must compute a tangent. */
static inline ad_levels ad_moves(const ad_tape *tape, const ad_node *node)
{
    return node->moves & (ad_levels)~tape->mode.paused;
}

/* AD_NONE if the node does not move at this level. */
static inline ad_tensor ad_tangent_at(const ad_node *node, int level)
{
    if (!(node->moves & AD_LEVEL(level)))
        return AD_NONE;
    return ad_node_at(node->call.tape, node->tangent_slots[level])->call.out;
}

static inline void ad_set_tangent(ad_node *node, int level, ad_tensor tangent)
{
    if (!ad_node_of(tangent, "forward mode"))
        return;
    node->tangent_slots[level] = tangent.slot;
    node->moves |= AD_LEVEL(level);
}

/* Whether a tangent that is made now goes with the running scope. Under nested perturbations none
 * does, since the tangents of tangents would have to stay. */
static inline bool ad_tangents_are_transient(const ad_tape *tape)
{
    return tape->mode.in_scope && tape->depth == 1 && tape->levels[0].recording != AD_ON_TAPE;
}

/* Makes a device's failure, or NULL for none, the tape's error. */
static inline void ad_report(ad_tape *tape, const char *task, const char *failure)
{
    if (failure)
        ad_fail(tape, "%s on the %s: %s", task, tape->device->name, failure);
}

/* Runs a kernel, unless the tape has failed: its pointers may then be NULL. */
#define AD_RUN(tape, dtype, kernel, ...)                                    \
    do {                                                                    \
        if (!(tape)->failed) {                                              \
            (tape)->stream.failure = NULL;                                  \
            ((dtype) == AD_F64 ? (tape)->device->f64 : (tape)->device->f32) \
                ->kernel(&(tape)->stream, __VA_ARGS__);                     \
            ad_report(tape, #kernel, (tape)->stream.failure);               \
        }                                                                   \
    } while (0)

void ad_profile_add(ad_tape *tape, const char *op, double seconds);

/* Bracket an op's kernels, for the profile. */
static inline double ad_kernels_begin(const ad_tape *tape)
{
    return tape->profile ? ad_clock() : 0;
}

static inline void ad_kernels_end(ad_tape *tape, const char *op, double began)
{
    if (tape->profile)
        ad_profile_add(tape, op, ad_clock() - began);
}

/* out = formula(a, b) over `count` contiguous elements. Unused inputs are NULL. */
void ad_map_flat(ad_tape *tape, ad_dtype dtype, int64_t count, void *out, ad_formula formula,
                 const void *a, const void *b, double p, double q);
/* Copies or converts the elements of `from` into `to`, both the device's. */
void ad_convert(ad_tape *tape, const ad_array *from, ad_dtype dtype, void *to);

/* A node with checked inputs and the shape of its result, but no value; NULL after an error.
 * `moving` gains the levels at which it needs a tangent. */
ad_node *ad_record(const ad_op *op, const ad_tensor *inputs, int count, const void *attributes,
                   size_t attribute_bytes, ad_levels *moving);
/* Whether an op's kernels and value function can read the tape's memory. */
static inline bool ad_reaches_memory(const ad_call *call)
{
    return call->op->on_device || call->tape->device->host_memory;
}

/* Frees the transients made since the mark, but for a new copy of the tangent of `keep`. */
void ad_release_transients(ad_mark mark, ad_node *keep);

/* Whether what a derivative rule returned is of this type, on the call's tape; an error if not. */
bool ad_check_share(const ad_call *call, const char *rule, ad_tensor share, ad_dtype dtype);

/* For a tape with a trap: fails if the op has put a trapped number into `output`, which is its
 * "value", "tangent" or "gradient". `incoming` is the cotangent that a gradient was made from. */
void ad_spring_trap(const ad_call *call, const char *role, const ad_array *output,
                    const ad_array *incoming);

/* Whether two blocks have one size and type and lie on the tape's device; an error if not. */
bool ad_blocks_match(ad_tape *tape, const char *user, ad_block a, ad_block b);

#endif
