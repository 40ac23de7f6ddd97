/* The Lagrangian objective (G-LSD, arXiv 2510.21608): the end of a jump moves with the flow as r
 * changes. The gradient passes through the JVP, so that stays on the tape. */
#include "parts.h"

typedef struct {
    double from_noise, robustness;
} options;

static const nn_setting settings[] = {
    {.name = "from-noise",
     .type = NN_REAL,
     .offset = offsetof(options, from_noise),
     .initial = "0.75",
     .high = 1,
     .help = "the share of the rows with r < t that start at t = 1"},
    {.name = "robustness",
     .type = NN_REAL,
     .offset = offsetof(options, robustness),
     .initial = "0.5",
     .high = 1,
     .help = "the power of a weight against their large residuals"},
    {NULL}};

/* Jumps from one t learn from no other t, so most rows can train the one-step map itself. */
static void start_some_from_noise(const meanflow_batch *batch, ad_tensor *r, ad_tensor *t)
{
    const options *own = batch->options;
    ad_tensor uniform =
        ad_uniform(ad_tape_of(*t), batch->key, ad_dtype_of(*t), AD_SHAPE(ad_dim(*t, 0), 2));
    ad_tensor chosen = ad_below(ad_slice(uniform, 1, 0, 1), own->from_noise);
    *r = ad_where(chosen, ad_slice(uniform, 1, 1, 1), *r);
    *t = ad_where(chosen, ad_ones_like(*t), *t);
}

/* The target has no noise, so weighing large residuals down biases nothing. It makes a jump near
 * the border of two modes choose one, where a square would land between them. */
static ad_tensor robust_weight(const meanflow_batch *batch, ad_tensor loss)
{
    const options *own = batch->options;
    double unit = *batch->field.model->statistics.squared_speed;
    return ad_pow(ad_affine(loss, 1 / unit, 0.01), -own->robustness);
}

static meanflow_loss jump(const meanflow_batch *batch)
{
    ad_tensor r = batch->r, t = batch->t;
    start_some_from_noise(batch, &r, &t);
    ad_tensor z = manifold_geodesic(batch->space, batch->x, batch->noise, t).point;

    ad_jvp jvp = ad_jvp_begin(ad_tape_of(z), AD_ON_TAPE);
    ad_tensor end = meanflow_jump(&batch->field, z, ad_dual(r, ad_ones_like(r)), t);
    ad_tensor dend_dr = manifold_tangent(batch->space, end);
    ad_jvp_end(jvp);

    end = ad_stop_gradient(end);
    /* A jump that strays from the data meets velocities that nothing has trained, and that can send
     * it further still. */
    ad_tensor flow = meanflow_limit_speed(batch, end, meanflow_predicted_velocity(batch, end, r));
    meanflow_loss loss = meanflow_regress(batch, end, dend_dr, flow);
    loss.weight = robust_weight(batch, loss.rows);
    return loss;
}

const meanflow_objective meanflow_lagrangian = {.name = "lagrangian",
                                                .jump = jump,
                                                .instant = meanflow_flow_matching,
                                                .distils = true,
                                                .settings = settings,
                                                .options_size = sizeof(options)};
