#ifndef MEANFLOW_MMD_H
#define MEANFLOW_MMD_H

#include <dualtape/meanflow.h>

/* The points in a flat space, where near ones are as far apart as on the manifold. */
ad_tensor meanflow_embed(const manifold *space, ad_tensor x);
/* The mean of each kernel over all pairs of rows of x and y, or of x with itself if y is AD_NONE.
 */
void meanflow_kernel_means(const manifold *space, const meanflow_kernels *kernels, ad_tensor x,
                           ad_tensor y, double *means);
/* meanflow_mmd, with the means within y known. */
void meanflow_mmd_given(const manifold *space, const meanflow_kernels *kernels, ad_tensor x,
                        ad_tensor y, const double *within_y, double *mmd);

#endif
