/* Float32 convolutions and products through oneDNN 2 or 3, on the calling thread. Under the
 * stream's precision their factors may be rounded to bfloat16. */
#ifndef AD_CPU_ONEDNN_H
#define AD_CPU_ONEDNN_H

#include "device.h"

void ad_onednn_convolve(ad_stream *stream, const ad_convolve_task *task);
/* One product of the task, whatever its batch. `rounds` asks for bfloat16. */
void ad_onednn_product(ad_stream *stream, const ad_product_task *task, bool rounds);
/* What a stream has kept. Accepts NULL. */
void ad_onednn_destroy(struct ad_onednn *kept);

#endif
