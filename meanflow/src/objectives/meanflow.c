/* MeanFlow (arXiv 2505.13447; on manifolds, arXiv 2603.10718). The average velocity obeys
 * u = v - (t - r) du/dt, so regress u on the right-hand side. */
#include "parts.h"

meanflow_derivative meanflow_differentiate(const meanflow_batch *batch, ad_tensor z, ad_tensor r,
                                           ad_tensor t, ad_tensor w)
{
    ad_jvp jvp = ad_jvp_begin(ad_tape_of(z), AD_OFF_TAPE);
    const meanflow_heads heads = meanflow_apply(&batch->field, manifold_dual(batch->space, z, w), r,
                                                ad_dual(t, ad_ones_like(t)));
    ad_tensor u = heads.velocity, du_dt = ad_tangent(u);
    ad_jvp_end(jvp);
    return (meanflow_derivative){.u = u,
                                 .du_dt = manifold_covariant(batch->space, z, w, u, du_dt),
                                 .instant = heads.instant};
}

static meanflow_loss jump(const meanflow_batch *batch)
{
    ad_tensor r = batch->r, t = batch->t;
    manifold_motion path = meanflow_path(batch, t);
    ad_tensor z = path.point, v = path.velocity;

    meanflow_derivative d = meanflow_differentiate(batch, z, r, t, v);
    ad_tensor target = ad_stop_gradient(ad_sub(v, ad_mul(ad_sub(t, r), d.du_dt)));
    return (meanflow_loss){manifold_squared_norm(batch->space, z, ad_sub(d.u, target))};
}

const meanflow_objective meanflow_meanflow = {"meanflow", jump, meanflow_flow_matching};
