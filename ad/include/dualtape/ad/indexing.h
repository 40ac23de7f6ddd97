/* Choosing elements by int32 indices, and finding such indices. Values may be int32 too. An index
 * outside [0, n) is an error; on a GPU it gives NaN instead. */
#ifndef DUALTAPE_AD_INDEXING_H
#define DUALTAPE_AD_INDEXING_H

#include <dualtape/ad/tensor.h>

AD_BEGIN_API

/* ---- Whole rows ---- */

/* Rows of `table` [n, ...] at `indices` [i...], as [i..., ...]. */
ad_tensor ad_gather(ad_tensor table, ad_tensor indices);
/* The same along any axis, which the axes of the indices replace. */
ad_tensor ad_index_select(ad_tensor x, ad_tensor indices, int axis);
/* The reverse of ad_gather: adds each row of x into row indices[i] of a zero table. */
ad_tensor ad_scatter_add(ad_tensor x, ad_tensor indices, int64_t table_rows);

/* ---- An index for each element. The indices have the rank of x, and the two broadcast in all axes
 * but `axis`. For axis 1: ---- */

/* result[i, j] = x[i, indices[i, j]] */
ad_tensor ad_take_along(ad_tensor x, ad_tensor indices, int axis);
/* A copy of x in which x[i, indices[i, j]] = values[i, j]. Of equal indices the last wins. The
 * values broadcast to the indices. */
ad_tensor ad_put_along(ad_tensor x, ad_tensor indices, ad_tensor values, int axis);
/* The same with +=. */
ad_tensor ad_add_along(ad_tensor x, ad_tensor indices, ad_tensor values, int axis);

/* ---- Order. Ties keep their order, and NaN counts as the largest. The host does the searching, on
 * every device. ---- */

/* The first place of the largest or smallest, or of a NaN. As in any reduction the axis stays, with
 * size 1. It must not be empty. */
ad_tensor ad_argmax(ad_tensor x, int axis);
ad_tensor ad_argmin(ad_tensor x, int axis);

typedef enum { AD_ASCENDING, AD_DESCENDING } ad_order;
ad_tensor ad_argsort(ad_tensor x, int axis, ad_order order);
ad_tensor ad_sort(ad_tensor x, int axis, ad_order order);
/* The k largest, from the largest down. Sets their places unless `indices` is NULL. */
ad_tensor ad_top_k(ad_tensor x, int64_t k, int axis, ad_tensor *indices);

typedef enum { AD_LEFT, AD_RIGHT } ad_side;
/* Where each value would go in an ascending row: before those that equal it, or after them.
 * `sorted` is [n], or [..., n] for values [..., m]. The result has the shape of the values. */
ad_tensor ad_searchsorted(ad_tensor sorted, ad_tensor values, ad_side side);

AD_END_API

#endif
