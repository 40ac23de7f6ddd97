/* Where a tape's time goes, by op and scope. */
#ifndef DUALTAPE_AD_PROFILE_H
#define DUALTAPE_AD_PROFILE_H

#include <dualtape/ad/tensor.h>

AD_BEGIN_API

enum { AD_PROFILE_ROWS = 256 };

/* A fused op's tangent counts as forward time. A general derivative rule counts under the ops
 * that it is written in. */
typedef struct {
    const char *op;
    int64_t calls;
    double forward_seconds, backward_seconds;
    const char *scope; /* the name of the innermost one; "" outside any */
} ad_profile_row;

/* Start from a zeroed one. It has a row for each op in each scope, up to AD_PROFILE_ROWS. */
typedef struct {
    int count;
    ad_profile_row rows[AD_PROFILE_ROWS];
} ad_profile;

/* From now on the tape adds its kernels' times to `profile`, which the caller owns. NULL stops. */
void ad_tape_profile(ad_tape *tape, ad_profile *profile);
/* Adds `other` to `profile`, and sorts the rows by falling time. */
void ad_profile_merge(ad_profile *profile, const ad_profile *other);
/* Seconds on a monotonic clock. */
double ad_clock(void);

AD_END_API

#endif
