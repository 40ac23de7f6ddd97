/* Reverse mode. A *pass* walks the tape back from an output. It takes each node's *cotangent*, the
 * gradient of the output by that node, and hands a *share* of it to each of the node's inputs. */
#ifndef AD_BACKWARD_H
#define AD_BACKWARD_H

#include "tape.h"

/* What a pass knows of one node. */
typedef struct {
    ad_tensor cotangent; /* the sum of its shares so far */
    bool needed;         /* it is a target, which we differentiate by, or depends on one */
    bool exclusive;      /* nothing else refers to the cotangent, so a kernel may add to it */
    bool in_block;       /* it is a parameter, whose shares go straight to the gradient block */
    int64_t offset;      /* there */
    int64_t block_end;   /* this node and the earlier ones add to no element from here on */
} ad_slot_state;

/* Lets threads share one gradient block; threads/sums.c explains how. A pass calls `wait` before it
 * adds to the parameter at element `start`, and promises to add nothing more from `end` on. */
typedef struct {
    void (*wait)(void *context, int64_t start, int64_t end);
    void *context;
} ad_turns;

typedef struct {
    ad_tape *tape;
    uint32_t first, last;
    ad_slot_state *states; /* of the slots from first to last */
    uint32_t lowest;       /* the last slot that the walk visits */
    bool is_final;         /* its gradients will not be differentiated in either mode */

    ad_block gradients;    /* empty if the gradients are wanted as tensors */
    ad_turns turns;        /* zeroed if the block is this thread's alone */
    int64_t block_end;     /* that of the current node */
    bool frees_cotangents; /* it is the outermost pass into a block, so no cotangent outlasts it */
} ad_backward_pass;

/* NULL outside the pass. */
static inline ad_slot_state *ad_state_of(const ad_backward_pass *pass, ad_tensor x)
{
    return x.tape && x.slot >= pass->first && x.slot <= pass->last
               ? &pass->states[x.slot - pass->first]
               : NULL;
}

static inline bool ad_is_needed(const ad_backward_pass *pass, ad_tensor x)
{
    const ad_slot_state *state = ad_state_of(pass, x);
    return state && state->needed;
}

/* ---- backward.c: the walk ---- */

/* Gives the pass zeroed states for these slots. False after an error. */
bool ad_cover_slots(ad_backward_pass *pass, uint32_t first, uint32_t last);
/* The caller has marked the targets as needed. */
void ad_walk_back(ad_backward_pass *pass, ad_tensor y, ad_tensor cotangent);

/* ---- shares.c: one node ---- */

void ad_add_share(const ad_backward_pass *pass, ad_tensor x, ad_tensor share);
/* Hands a node's cotangent on to its inputs. */
void ad_pull_back(const ad_backward_pass *pass, const ad_node *node, ad_tensor cotangent);
extern const char ad_off_tape_gradient[];

/* ---- gradients.c ---- */

/* ad_backward, for threads that take turns at one block of gradients. */
void ad_backward_in_turn(ad_tensor loss, ad_block weights, ad_block gradients, ad_turns turns);

#endif
