/* The network as a vector field on the manifold. */
#include <dualtape/meanflow.h>

int64_t meanflow_time_count(const meanflow_settings *settings)
{
    return settings->time_inputs == MEANFLOW_GAP       ? 1
           : settings->time_inputs == MEANFLOW_T_R_GAP ? 3
                                                       : 2;
}

static ad_tensor time_inputs(int64_t choice, ad_tensor r, ad_tensor t)
{
    const ad_tensor times[] = {choice == MEANFLOW_GAP ? AD_NONE : t,
                               choice == MEANFLOW_T_R || choice == MEANFLOW_T_R_GAP ? r : AD_NONE,
                               choice == MEANFLOW_T_R ? AD_NONE : ad_sub(t, r)};
    return ad_concat(times, 3, -1);
}

static ad_tensor per_column(ad_tensor x, const double *values, int64_t count)
{
    return ad_from_doubles(ad_tape_of(x), ad_dtype_of(x), AD_SHAPE(count), values);
}

meanflow_field meanflow_trained_field(const meanflow_model *model, ad_tape *tape,
                                      meanflow_condition condition)
{
    return (meanflow_field){model, {tape, model->average, .frozen = true}, condition};
}

ad_tensor meanflow_velocity(const meanflow_field *field, ad_tensor z, ad_tensor r, ad_tensor t)
{
    const meanflow_model *model = field->model;
    const manifold *space = &model->domain.space;
    const meanflow_statistics *s = &model->statistics;
    if ((model->domain.classes > 0) == ad_is_none(field->condition.labels) ||
        (model->domain.given > 0) == ad_is_none(field->condition.given))
        return ad_fail(field->weights.tape,
                       "the condition must have labels and given values just where the model does");

    bool scaled = model->settings.scaling == MEANFLOW_FITTED;
    ad_tensor features = manifold_features(space, z);
    if (scaled)
        features = ad_div(ad_sub(features, per_column(z, s->feature_mean, space->feature_size)),
                          per_column(z, s->feature_scale, space->feature_size));
    meanflow_inputs inputs = {features, time_inputs(model->settings.time_inputs, r, t),
                              field->condition, field->dropout, field->dropout_key};
    ad_tensor u = model->network->apply(model->layers, field->weights, &inputs);
    if (!ad_shape_equal(ad_shape_of(u), AD_SHAPE(ad_dim(z, 0), space->tangent_size)))
        return ad_fail(field->weights.tape, "the model %s must give [rows, %lld], not %s",
                       model->network->name, (long long)space->tangent_size,
                       ad_describe(ad_dtype_of(u), ad_shape_of(u)).text);
    return manifold_project(
        space, z, scaled ? ad_mul(u, per_column(z, s->velocity_scale, space->tangent_size)) : u);
}

ad_tensor meanflow_jump(const meanflow_field *field, ad_tensor z, ad_tensor r, ad_tensor t)
{
    return manifold_exp(&field->model->domain.space, z,
                        ad_mul(ad_sub(r, t), meanflow_velocity(field, z, r, t)));
}

ad_tensor meanflow_time(ad_tensor z, double time)
{
    return ad_full(ad_tape_of(z), ad_dtype_of(z), AD_SHAPE(ad_dim(z, 0), 1), time);
}
