/* Improved MeanFlow (arXiv 2512.02012): the derivative follows the predicted velocity, which is far
 * less noisy than one path's. In full, a second head predicts that velocity, on every row. */
#include "parts.h"

static meanflow_loss regress_heads(const meanflow_batch *batch, manifold_motion path, ad_tensor u,
                                   ad_tensor target, ad_tensor instant)
{
    meanflow_loss loss = meanflow_regress(batch, path.point, u, target);
    if (!ad_is_none(instant))
        loss.auxiliary = meanflow_regress(batch, path.point, instant, path.velocity).rows;
    return loss;
}

static meanflow_loss jump(const meanflow_batch *batch)
{
    ad_tensor r = batch->r, t = batch->t;
    manifold_motion path = meanflow_path(batch, t);
    ad_tensor z = path.point;
    meanflow_derivative d =
        meanflow_differentiate(batch, z, r, t, meanflow_predicted_velocity(batch, z, t));
    return regress_heads(batch, path, d.u, ad_sub(path.velocity, ad_mul(ad_sub(t, r), d.du_dt)),
                         d.instant);
}

static meanflow_loss instant(const meanflow_batch *batch)
{
    manifold_motion path = meanflow_path(batch, batch->t);
    meanflow_heads heads = meanflow_apply(&batch->field, path.point, batch->t, batch->t);
    return regress_heads(batch, path, heads.velocity, path.velocity, heads.instant);
}

const meanflow_objective meanflow_imf = {.name = "imf", .jump = jump, .instant = instant};
const meanflow_objective meanflow_imf_full = {.name = "imf-full",
                                              .jump = jump,
                                              .instant = instant,
                                              .extra_heads = 1,
                                              .has_instant_head = true};
