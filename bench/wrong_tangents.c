/* The meanflow program, plus the destructive cases of the paper's ablation: MeanFlow with the JVP
 * taken along a wrong (dz, dr, dt). The right one is (v, 0, 1). */
#include <dualtape/meanflow.h>

static meanflow_loss along(const meanflow_batch *batch, double dr, double dt)
{
    ad_tensor r = batch->r, t = batch->t;
    manifold_motion path = meanflow_path(batch, t);
    ad_jvp jvp = ad_jvp_begin(ad_tape_of(t), AD_OFF_TAPE);
    ad_tensor u =
        meanflow_velocity(&batch->field, ad_dual(path.point, path.velocity),
                          ad_dual(r, ad_full_like(r, dr)), ad_dual(t, ad_full_like(t, dt)));
    ad_tensor change = ad_tangent(u);
    ad_jvp_end(jvp);
    return meanflow_regress(batch, path.point, u,
                            ad_sub(path.velocity, ad_mul(ad_sub(t, r), change)));
}

static meanflow_loss neither(const meanflow_batch *batch)
{
    return along(batch, 0, 0);
}

static meanflow_loss only_r(const meanflow_batch *batch)
{
    return along(batch, 1, 0);
}

static meanflow_loss both(const meanflow_batch *batch)
{
    return along(batch, 1, 1);
}

int main(int argc, char **argv)
{
    static const meanflow_objective wrong[] = {{"v00", neither, meanflow_flow_matching},
                                               {"v10", only_r, meanflow_flow_matching},
                                               {"v11", both, meanflow_flow_matching}};
    return meanflow_main(argc, argv,
                         &(meanflow_extensions){.objectives = (const meanflow_objective *const[]){
                                                    &wrong[0], &wrong[1], &wrong[2], NULL}});
}
