/* One walk back over the tape, from an output to its targets. */
#ifndef AD_BACKWARD_H
#define AD_BACKWARD_H

#include "tape.h"

typedef struct {
    ad_tensor cotangent; /* the sum so far */
    bool needed;         /* it is a target, or depends on one */
    bool exclusive;      /* nothing else refers to the cotangent, so a kernel may add to it */
    bool in_block;       /* a parameter, whose shares go to the gradient block instead */
    int64_t offset;      /* there */
    int64_t block_end;   /* this slot and the earlier ones add to no element from here on */
} ad_slot_state;

typedef struct {
    ad_tape *tape;
    uint32_t first, last;
    ad_slot_state *states; /* of the slots from first to last */
    bool use_kernels;      /* the gradients will not be differentiated */

    /* With a block, no cotangent outlasts the walk, which frees them as it goes. */
    ad_block gradients;
    ad_turns turns;
    int64_t block_end; /* that of the current slot */
} ad_backward_pass;

/* NULL outside the pass. */
static inline ad_slot_state *ad_state_of(const ad_backward_pass *pass, ad_tensor x)
{
    return x.tape && x.slot >= pass->first && x.slot <= pass->last
               ? &pass->states[x.slot - pass->first]
               : NULL;
}

/* Switches the tape's mode, which the caller restores. False after an error. */
bool ad_begin_pass(ad_backward_pass *pass, ad_tensor y, uint32_t first, ad_recording recording);
/* The caller has marked the targets as needed. */
void ad_walk_back(ad_backward_pass *pass, ad_tensor y, ad_tensor cotangent);

#endif
