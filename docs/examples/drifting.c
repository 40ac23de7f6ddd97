/* A drifting model (arXiv 2602.04770), which samples in one call. Each sample is drawn toward
 * nearby data and pushed from nearby samples, and the network learns to follow that drift. The
 * drift is zero once the two distributions are the same. */
#include <dualtape/nn.h>
#include <math.h>

enum { NOISE = 8, BLOBS = 8, STEPS = 3000 };

/* [BLOBS, 2], on a ring. */
static ad_tensor centres(ad_tape *tape)
{
    ad_tensor angle = ad_scale(ad_arange(tape, AD_F32, 0, BLOBS, 1), 2 * AD_PI / BLOBS);
    return ad_scale(ad_stack((ad_tensor[]){ad_cos(angle), ad_sin(angle)}, 2, -1), 2);
}

static ad_tensor draw_data(ad_tape *tape, ad_key key, int64_t count)
{
    ad_tensor blob = ad_random_integers(tape, key, AD_SHAPE(count), 0, BLOBS);
    ad_tensor noise = ad_normal(tape, key, AD_F32, AD_SHAPE(count, 2));
    return ad_add(ad_gather(centres(tape), blob), ad_scale(noise, 0.15));
}

static ad_tensor generate(const nn_mlp *mlp, nn_weights w, ad_key key, int64_t count)
{
    return nn_mlp_apply(mlp, w, ad_normal(w.tape, key, AD_F32, AD_SHAPE(count, NOISE)));
}

/* x [n, 2] and y [m, 2] -> [n, m] */
static ad_tensor distances(ad_tensor x, ad_tensor y)
{
    return ad_squeeze(ad_norm(ad_sub(ad_unsqueeze(x, 1), y), -1), -1);
}

/* For each row of `apart`, the mean of y under the kernel exp(-distance / width). */
static ad_tensor local_mean(ad_tensor apart, ad_tensor y, double width)
{
    return ad_matmul(ad_softmax(ad_scale(apart, -1 / width)), y);
}

/* A sample's drift depends on all the others, so this loss couples the rows. */
static nn_loss drift_loss(const nn_batch *batch)
{
    const int64_t n = batch->count;
    ad_tensor x = generate(batch->context, batch->weights, ad_fold_name(batch->key, "noise"), n);
    ad_tensor data = draw_data(batch->tape, ad_fold_name(batch->key, "data"), n);
    ad_tensor fixed = ad_stop_gradient(x), target = fixed;
    ad_tensor to_data = distances(fixed, data);
    ad_tensor to_others =
        ad_masked_fill(distances(fixed, fixed), ad_eye(batch->tape, AD_F32, n), INFINITY);
    const double widths[] = {0.1, 0.4, 1.6};
    for (int i = 0; i < 3; i++) {
        ad_tensor drift =
            ad_sub(local_mean(to_data, data, widths[i]), local_mean(to_others, fixed, widths[i]));
        target = ad_add(target, drift);
    }
    ad_tensor miss = ad_sub(x, target);
    return (nn_loss){.rows = ad_dot(miss, miss)};
}

static bool report(const nn_mlp *mlp, nn_weights w, ad_error *error)
{
    ad_tensor apart = distances(generate(mlp, w, ad_seed(1), 10000), centres(w.tape));
    ad_tensor nearest = ad_squeeze(ad_argmin(apart, -1), -1);
    ad_tensor shares = ad_mean(ad_one_hot(nearest, BLOBS, AD_F32), 0);
    printf("near a blob %.3f (of the data, 0.989), smallest share %.3f (0.125)\n",
           ad_item(ad_mean_all(ad_below(ad_min(apart, -1), 0.45))), ad_item(ad_min(shares, -1)));
    return ad_tape_ok(w.tape, error);
}

int main(void)
{
    nn_mlp mlp;
    nn_parameters parameters = {0};
    nn_mlp_declare(&mlp, &parameters, nn_named("generator"), NOISE, 128, 3, 2);
    const nn_training training = {
        .parameters = &parameters,
        .objectives = {{.function = drift_loss, .couples_rows = true}},
        .groups = {{.optimiser = {.rate = 1e-2, .steps = STEPS, .muon = true}}},
        .context = &mlp,
        .steps = STEPS,
        .batch = 256};
    ad_error error;
    nn_trainer *trainer = nn_trainer_create(&training, &error);
    bool ok = trainer && nn_trainer_run(trainer, &(nn_loop){.progress = stderr}, &error) &&
              report(&mlp, nn_trainer_weights(trainer), &error);
    if (!ok)
        fprintf(stderr, "drifting: %s\n", error.message);
    nn_trainer_destroy(trainer);
    nn_parameters_destroy(&parameters);
    return !ok;
}
