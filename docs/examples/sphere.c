/* MeanFlow on the sphere from ad, nn and manifold alone: it learns a ring around the pole. */
#include <dualtape/manifold.h>
#include <dualtape/nn.h>
#include <stdio.h>

enum { BATCH = 256, STEPS = 1500 };

static manifold sphere;
static nn_mlp mlp;

static ad_tensor velocity(nn_weights weights, ad_tensor z, ad_tensor r, ad_tensor t)
{
    ad_tensor inputs = ad_concat((ad_tensor[]){z, t, ad_sub(t, r)}, 3, -1);
    return manifold_project(&sphere, z, nn_mlp_apply(&mlp, weights, inputs));
}

/* One loss for each row. */
static ad_tensor loss(nn_weights weights, ad_tensor x, ad_tensor noise, ad_tensor r, ad_tensor t)
{
    manifold_motion path = manifold_geodesic(&sphere, x, noise, t);
    ad_tensor z = path.point, v = path.velocity;

    ad_jvp jvp = ad_jvp_begin(weights.tape, AD_OFF_TAPE);
    ad_tensor u = velocity(weights, manifold_dual(&sphere, z, v), r, ad_dual(t, ad_ones_like(t)));
    ad_tensor du_dt = manifold_covariant(&sphere, z, v, u, ad_tangent(u));
    ad_jvp_end(jvp);

    ad_tensor target = ad_stop_gradient(ad_sub(v, ad_mul(ad_sub(t, r), du_dt)));
    return manifold_squared_norm(&sphere, z, ad_sub(u, target));
}

/* Points at height 0.8. */
static ad_tensor ring(ad_tape *tape, ad_key key)
{
    manifold circle = manifold_sphere(1);
    ad_tensor around =
        ad_scale(manifold_sample_prior(&circle, NULL, tape, key, AD_F32, BATCH), 0.6);
    return ad_concat((ad_tensor[]){around, ad_full(tape, AD_F32, AD_SHAPE(BATCH, 1), 0.8)}, 2, -1);
}

/* Resetting the tape clears its error, so the loop looks first. That also catches lasting NaNs. */
static void train(ad_tape *tape, const nn_optimiser *optimiser)
{
    for (int64_t step = 1; step <= STEPS && !ad_tape_error(tape); step++) {
        ad_tape_reset(tape);
        ad_key key = ad_seed((uint64_t)step);
        ad_tensor x = ring(tape, ad_fold(key, 0));
        ad_tensor noise =
            manifold_sample_prior(&sphere, NULL, tape, ad_fold(key, 1), AD_F32, BATCH);
        ad_tensor times = ad_uniform(tape, ad_fold(key, 2), AD_F32, AD_SHAPE(BATCH, 2));
        ad_tensor t = ad_max(times, -1),
                  r = ad_slice(times, -1, 0, 1); /* half of the rows have r = t */

        ad_tensor mean = ad_mean_all(
            loss((nn_weights){.tape = tape, .block = optimiser->weights}, x, noise, r, t));
        ad_backward(mean, optimiser->weights, optimiser->gradients);
        nn_optimiser_step(optimiser, tape, step);
    }
}

static double height_of_samples(nn_weights weights)
{
    ad_tensor noise = manifold_sample_prior(&sphere, NULL, weights.tape, ad_seed(0), AD_F32, 1000);
    ad_tensor one = ad_full(weights.tape, AD_F32, AD_SHAPE(1000, 1), 1);
    ad_tensor samples =
        manifold_exp(&sphere, noise, ad_neg(velocity(weights, noise, ad_zeros_like(one), one)));
    return ad_item(ad_mean_all(ad_slice(samples, -1, 2, 1)));
}

int main(void)
{
    sphere = manifold_sphere(2);
    nn_parameters parameters = {0};
    nn_mlp_declare(&mlp, &parameters, nn_named("mlp"), 5, 64, 3, 3);
    nn_optimiser optimiser = {
        .settings = {.rate = 5e-3, .warmup = 50, .steps = STEPS, .clip = 1},
        .parameters = &parameters,
    };
    ad_error error;
    ad_tape *tape = ad_tape_create(ad_cpu(), &error);
    bool ok =
        tape &&
        nn_initialise(&parameters, ad_cpu(), AD_F32, ad_seed(0), &optimiser.weights, &error) &&
        nn_optimiser_create(&optimiser, &error);
    if (ok) {
        ad_tape_set_threads(tape, 0);
        train(tape, &optimiser);
        double height = height_of_samples((nn_weights){.tape = tape, .block = optimiser.weights});
        ok = ad_tape_ok(tape, &error);
        if (ok)
            printf("mean height of one-step samples: %.1f\n", height);
    }
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    nn_optimiser_destroy(&optimiser);
    ad_block_destroy(&optimiser.weights);
    nn_parameters_destroy(&parameters);
    ad_tape_destroy(tape);
    return ok ? 0 : 1;
}
