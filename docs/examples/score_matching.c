/* Exact score matching (Hyvarinen, 2005). A network gives a log density up to a constant, and its
 * gradient by the point is the *score*. The loss needs the trace of its Hessian, which nested
 * forward mode gives, and reverse mode then differentiates that by the weights. */
#include <dualtape/nn.h>

enum { STEPS = 1500 };

/* A banana: x is standard normal, and y is x^2 / 2 plus noise of deviation 1 / 2. */
static ad_tensor draw_data(ad_tape *tape, ad_key key, int64_t count)
{
    ad_tensor xy[2];
    ad_split(ad_normal(tape, key, AD_F32, AD_SHAPE(count, 2)), -1, 2, xy);
    xy[1] = ad_scale(ad_add(ad_square(xy[0]), xy[1]), 0.5);
    return ad_concat(xy, 2, -1);
}

/* Both map points [rows, 2] to [rows]. */
static ad_tensor true_log_density(const ad_tensor *points, const void *context)
{
    (void)context;
    ad_tensor xy[2];
    ad_split(*points, -1, 2, xy);
    ad_tensor noise = ad_sub(ad_scale(xy[1], 2), ad_square(xy[0]));
    return ad_squeeze(ad_scale(ad_add(ad_square(xy[0]), ad_square(noise)), -0.5), -1);
}

static ad_tensor log_density(const ad_tensor *points, const void *context)
{
    const nn_bound_layer *bound = context;
    return ad_squeeze(nn_mlp_apply(bound->layer, bound->weights, *points), -1);
}

/* Up to a constant, its mean is half the squared distance to the true score. */
static nn_loss hyvarinen(const nn_batch *batch)
{
    const nn_bound_layer network = {.layer = batch->context, .weights = batch->weights};
    ad_tensor x = draw_data(batch->tape, batch->key, batch->count);
    ad_tensor score = ad_jacobian(log_density, &network, x, 1, AD_ON_TAPE);
    ad_tensor curvature = ad_laplacian(log_density, &network, x, 1, AD_ON_TAPE);
    return (nn_loss){.rows =
                         ad_add(curvature, ad_scale(ad_squeeze(ad_dot(score, score), -1), 0.5))};
}

static bool report(const nn_mlp *mlp, nn_weights w, ad_error *error)
{
    const nn_bound_layer network = {.layer = mlp, .weights = w};
    ad_tensor x = draw_data(w.tape, ad_seed(1), 10000);
    ad_tensor learned = ad_jacobian(log_density, &network, x, 1, AD_OFF_TAPE);
    ad_tensor truth = ad_jacobian(true_log_density, NULL, x, 1, AD_OFF_TAPE);
    ad_tensor miss =
        ad_div(ad_norm(ad_sub(learned, truth), AD_ALL_AXES), ad_norm(truth, AD_ALL_AXES));
    printf("error %.3f of the true score's size\n", ad_item(miss));
    return ad_tape_ok(w.tape, error);
}

int main(void)
{
    nn_mlp mlp;
    nn_parameters parameters = {0};
    nn_mlp_declare(&mlp, &parameters, nn_named("energy"), 2, 48, 2, 1);
    const nn_training training = {.parameters = &parameters,
                                  .objectives = {{.function = hyvarinen}},
                                  .groups = {{.optimiser = {.rate = 1e-2, .steps = STEPS}}},
                                  .context = &mlp,
                                  .steps = STEPS,
                                  .batch = 256};
    ad_error error;
    nn_trainer *trainer = nn_trainer_create(&training, &error);
    bool ok = trainer && nn_trainer_run(trainer, &(nn_loop){.progress = stderr}, &error) &&
              report(&mlp, nn_trainer_weights(trainer), &error);
    if (!ok)
        fprintf(stderr, "score_matching: %s\n", error.message);
    nn_trainer_destroy(trainer);
    nn_parameters_destroy(&parameters);
    return !ok;
}
