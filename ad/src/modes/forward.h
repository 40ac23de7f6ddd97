/* Forward mode, for one op: from its inputs' tangents to its own. */
#ifndef AD_FORWARD_H
#define AD_FORWARD_H

#include "tape.h"

/* Gives a node that has its value a tangent at each of these levels, by its op's rules. */
void ad_push_forward(ad_node *node, ad_levels moving);

/* A fused kernel gives one tangent, off the tape. Returns its level, or -1 if the call needs more.
 */
int ad_level_for_kernel(const ad_call *call, ad_levels moving);
/* Gives a node a tangent for its kernel to fill, and finds the memory of its inputs' tangents. NULL
 * after an error. */
const ad_array *ad_prepare_tangent(ad_node *node, int level, void **tangents);

/* A new node with the value and the derivatives of x, to carry a mark of its own. NULL after an
 * error, which names `user`. */
ad_node *ad_alias(ad_tensor x, const char *user);

#endif
