/* What objectives share: the path, guidance, regression, and how losses are weighted. */
#include <dualtape/meanflow.h>
#include <math.h>

ad_tensor meanflow_predicted_velocity(const meanflow_batch *batch, ad_tensor z, ad_tensor t)
{
    return ad_stop_gradient(meanflow_velocity(&batch->frozen, z, t, t));
}

/* w v + kappa u(class) + (1 - w - kappa) u(no class), on labelled rows inside the interval. */
static ad_tensor guided(const meanflow_batch *batch, ad_tensor z, ad_tensor t, ad_tensor v)
{
    const meanflow_model *model = batch->field.model;
    const meanflow_settings *s = &model->settings;
    double w = s->guidance * (1 - s->kappa), none = (double)model->domain.classes;
    ad_tensor labels = batch->field.condition.labels;

    meanflow_batch unlabelled = *batch;
    unlabelled.frozen.condition.labels = ad_full_like(labels, none);
    ad_tensor g = ad_add(
        ad_scale(v, w), ad_scale(meanflow_predicted_velocity(&unlabelled, z, t), 1 - w - s->kappa));
    if (s->kappa > 0)
        g = ad_add(g, ad_scale(meanflow_predicted_velocity(batch, z, t), s->kappa));

    ad_tensor labelled =
        ad_below(ad_reshape(ad_cast(labels, ad_dtype_of(t)), ad_shape_of(t)), none);
    ad_tensor inside = ad_equal(t, ad_clamp(t, s->guidance_from, s->guidance_to));
    return ad_where(ad_mul(labelled, inside), g, v);
}

manifold_motion meanflow_path(const meanflow_batch *batch, ad_tensor t)
{
    const meanflow_settings *settings = &batch->field.model->settings;
    manifold_motion path = manifold_geodesic(batch->space, batch->x, batch->noise, t);
    if (settings->guidance != 1 || settings->kappa != 0)
        path.velocity = guided(batch, path.point, t, path.velocity);
    return path;
}

ad_tensor meanflow_limit_speed(const meanflow_batch *batch, ad_tensor z, ad_tensor v)
{
    double limit = *batch->field.model->statistics.top_speed;
    if (limit == 0)
        return v;
    ad_tensor excess = ad_scale(manifold_squared_norm(batch->space, z, v), 1 / (limit * limit));
    return ad_div(v, ad_sqrt(ad_clamp(excess, 1, INFINITY)));
}

meanflow_loss meanflow_regress(const meanflow_batch *batch, ad_tensor z, ad_tensor u,
                               ad_tensor target)
{
    return (meanflow_loss){
        manifold_squared_norm(batch->space, z, ad_sub(u, ad_stop_gradient(target)))};
}

ad_tensor meanflow_adaptive_weight(ad_tensor loss, double power, double offset)
{
    if (power == 0)
        return loss;
    ad_tensor size = ad_shift(ad_stop_gradient(loss), offset);
    if (ad_item(ad_sum_all(ad_below(size, offset / 2))) > 0)
        return ad_fail(ad_tape_of(loss),
                       "a loss is negative, which the adaptive weight would train "
                       "uphill; mark the objective as unweighted, or set weight-power to 0");
    return ad_div(loss, ad_pow(size, power));
}
