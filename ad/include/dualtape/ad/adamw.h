/* AdamW as one pass over a device's memory. To train, use the optimiser or the trainer of
 * <dualtape/nn.h>, which add schedules and clipping to this. */
#ifndef DUALTAPE_AD_ADAMW_H
#define DUALTAPE_AD_ADAMW_H

#include <dualtape/ad/block.h>

AD_BEGIN_API

typedef struct {
    double rate, beta1, beta2;
    double epsilon; /* 0 means 1e-8 */
    double weight_decay;
    int64_t step;          /* from 1 */
    double gradient_scale; /* applied first: clipping. 0 means 1 */
    double average_decay;  /* as in ad_block_average */
} ad_adamw;

/* False, naming the field, if a value makes no sense. */
bool ad_adamw_check(const ad_adamw *update, ad_error *error);

/* One AdamW step, which also zeroes `gradients` and updates `average` unless that is empty. */
void ad_block_adamw(ad_tape *tape, const ad_adamw *update, ad_block weights, ad_block gradients,
                    ad_block first_moment, ad_block second_moment, ad_block average);

AD_END_API

#endif
