/* Element-wise ops and losses that are short definitions in other ops. */
#include "ops.h"

#include <math.h>

ad_tensor ad_greater(ad_tensor a, ad_tensor b)
{
    return ad_less(b, a);
}

ad_tensor ad_greater_equal(ad_tensor a, ad_tensor b)
{
    return ad_less_equal(b, a);
}

ad_tensor ad_not(ad_tensor x)
{
    return ad_equal(x, ad_scalar_like(x, 0));
}

ad_tensor ad_masked_fill(ad_tensor x, ad_tensor mask, double value)
{
    return ad_where(mask, ad_scalar_like(x, value), x);
}

ad_tensor ad_ceil(ad_tensor x)
{
    return ad_neg(ad_floor(ad_neg(x)));
}

ad_tensor ad_atan(ad_tensor x)
{
    return ad_atan2(x, ad_scalar_like(x, 1));
}

ad_tensor ad_log_sigmoid(ad_tensor x)
{
    return ad_neg(ad_softplus(ad_neg(x)));
}

/* Equal infinities have no difference, so they count as a tie of zeros. */
ad_tensor ad_logaddexp(ad_tensor a, ad_tensor b)
{
    ad_tensor b_wins = ad_less(a, b);
    ad_tensor larger = ad_where(b_wins, b, a), smaller = ad_where(b_wins, a, b);
    ad_tensor infinite_tie = ad_minimum(ad_equal(a, b), ad_not(ad_below(ad_abs(a), INFINITY)));
    ad_tensor gap =
        ad_sub(ad_masked_fill(smaller, infinite_tie, 0), ad_masked_fill(larger, infinite_tie, 0));
    return ad_add(larger, ad_softplus(gap));
}

ad_tensor ad_gelu_erf(ad_tensor x)
{
    return ad_activate(x, AD_GELU_ERF);
}

/* ---- Losses ---- */

/* p log q, where a p of 0 cancels a log q of -infinity. */
static ad_tensor weighted(ad_tensor p, ad_tensor log_q)
{
    ad_tensor impossible = ad_equal(log_q, ad_scalar_like(log_q, -INFINITY));
    return ad_mul(p, ad_masked_fill(log_q, ad_minimum(ad_not(p), impossible), 0));
}

ad_tensor ad_cross_entropy(ad_tensor logits, ad_tensor targets)
{
    const bool are_classes = ad_dtype_of(targets) == AD_I32;
    ad_shape expected = ad_shape_of(logits);
    expected.rank -= are_classes;
    if (ad_is_none(targets) || !ad_shape_equal(ad_shape_of(targets), expected))
        return ad_fail(logits.tape,
                       "cross_entropy(%s, %s): logits [..., classes] need int32 targets [...], or "
                       "probabilities [..., classes]",
                       ad_describe(ad_dtype_of(logits), ad_shape_of(logits)).text,
                       ad_describe(ad_dtype_of(targets), ad_shape_of(targets)).text);
    ad_label_begin(logits.tape, "cross_entropy");
    ad_tensor log_q = ad_log_softmax(logits);
    ad_tensor score = are_classes ? ad_take_along(log_q, ad_unsqueeze(targets, -1), -1)
                                  : ad_sum(weighted(targets, log_q), -1);
    ad_label_end(logits.tape);
    return ad_neg(ad_squeeze(score, -1));
}

ad_tensor ad_binary_cross_entropy(ad_tensor logits, ad_tensor targets)
{
    const ad_shape given = ad_shape_of(targets), wanted = ad_shape_of(logits);
    if (!ad_broadcasts_to(&given, &wanted))
        return ad_fail(logits.tape, "binary_cross_entropy(%s, %s): the targets must fit the logits",
                       ad_describe(ad_dtype_of(logits), wanted).text,
                       ad_describe(ad_dtype_of(targets), given).text);
    targets = ad_cast(targets, ad_dtype_of(logits));
    return ad_neg(ad_add(weighted(targets, ad_log_sigmoid(logits)),
                         weighted(ad_affine(targets, -1, 1), ad_log_sigmoid(ad_neg(logits)))));
}
