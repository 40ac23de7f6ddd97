/* Multi-task MeanFlow (arXiv 2603.10718): the square expands into two terms, |u - v|^2 and
 * 2 <u, (t - r) du/dt>, whose gradients PCGrad keeps from fighting. */
#include "parts.h"

static meanflow_loss jump(const meanflow_batch *batch)
{
    manifold_motion path = meanflow_path(batch, batch->t);
    meanflow_derivative d =
        meanflow_differentiate(batch, path.point, batch->r, batch->t, path.velocity);
    ad_tensor correction = ad_stop_gradient(ad_mul(ad_sub(batch->t, batch->r), d.du_dt));

    meanflow_loss loss = meanflow_regress(batch, path.point, d.u, path.velocity);
    loss.second = ad_scale(manifold_inner(batch->space, path.point, d.u, correction), 2);
    return loss;
}

const meanflow_objective meanflow_meanflow_mt = {"meanflow-mt", jump, meanflow_flow_matching,
                                                 .unweighted = true, .has_second = true};
