/* The Eulerian objective (Woo et al., arXiv 2602.07744): the end of a jump stays put as its start
 * moves with the flow. Unlike MeanFlow's target, this is exact on a curved space. */
#include "parts.h"

/* The covariant derivative of z -> Log_z(end) along b, which is -b in flat space. */
static ad_tensor log_derivative(const manifold *space, ad_tensor z, ad_tensor end, ad_tensor b)
{
    ad_jvp jvp = ad_jvp_begin(ad_tape_of(z), AD_OFF_TAPE);
    ad_tensor log = manifold_log(space, manifold_dual(space, z, b), end);
    ad_tensor change = ad_tangent(log);
    ad_jvp_end(jvp);
    return manifold_covariant(space, z, b, log, change);
}

static meanflow_loss jump(const meanflow_batch *batch)
{
    ad_tensor r = batch->r, t = batch->t;
    ad_tensor z = manifold_geodesic(batch->space, batch->x, batch->noise, t).point;
    ad_tensor b = meanflow_predicted_velocity(batch, z, t);
    meanflow_derivative d = meanflow_differentiate(batch, z, r, t, b);

    ad_tensor end = manifold_exp(batch->space, z, ad_mul(ad_sub(r, t), ad_stop_gradient(d.u)));
    ad_tensor c = log_derivative(batch->space, z, end, b);
    ad_tensor target = ad_sub(ad_mul(ad_sub(r, t), d.du_dt), c);
    return meanflow_regress(batch, z, d.u, meanflow_limit_speed(batch, z, target));
}

const meanflow_objective meanflow_eulerian = {"eulerian", jump, meanflow_flow_matching,
                                              .distils = true};
