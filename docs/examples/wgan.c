/* A Wasserstein GAN with a gradient penalty (Gulrajani et al., 2017), which learns a ring of radius
 * 2. Its two networks have a loss and an optimiser each, under one trainer. */
#include <dualtape/nn.h>
#include <math.h>

enum { LATENT = 4, STEPS = 15000 };

typedef struct {
    nn_mlp generator, critic;
} gan;

static ad_tensor draw_real(const nn_batch *batch)
{
    ad_tensor direction =
        ad_normal(batch->tape, ad_fold_name(batch->key, "real"), AD_F32, AD_SHAPE(batch->count, 2));
    return ad_scale(ad_div(direction, ad_sqrt(ad_dot(direction, direction))), 2);
}

static ad_tensor generate(const gan *g, nn_weights weights, ad_key key, int64_t count)
{
    ad_tensor z =
        ad_normal(weights.tape, ad_fold_name(key, "latent"), AD_F32, AD_SHAPE(count, LATENT));
    return nn_mlp_apply(&g->generator, weights, z);
}

static nn_loss critic_loss(const nn_batch *batch)
{
    const gan *g = batch->context;
    ad_tensor real = draw_real(batch), fake = generate(g, batch->frozen, batch->key, batch->count);
    ad_tensor gap = ad_sub(nn_mlp_apply(&g->critic, batch->weights, fake),
                           nn_mlp_apply(&g->critic, batch->weights, real));

    /* The penalty is a function of a gradient, so that gradient stays on the tape. */
    ad_tensor share = ad_uniform(batch->tape, ad_fold_name(batch->key, "share"), AD_F32,
                                 AD_SHAPE(batch->count, 1));
    ad_tensor between = ad_variable(ad_mul_add(share, ad_sub(real, fake), fake));
    ad_tensor slope =
        ad_grad(ad_sum_all(nn_mlp_apply(&g->critic, batch->weights, between)), between, AD_ON_TAPE);
    ad_tensor penalty = ad_square(ad_shift(ad_sqrt(ad_shift(ad_dot(slope, slope), 1e-12)), -1));
    return (nn_loss){.rows = ad_add(gap, ad_scale(penalty, 0.1))};
}

static nn_loss generator_loss(const nn_batch *batch)
{
    const gan *g = batch->context;
    ad_tensor fake = generate(g, batch->weights, batch->key, batch->count);
    return (nn_loss){.rows = ad_neg(nn_mlp_apply(&g->critic, batch->frozen, fake))};
}

static bool report(const gan *g, nn_weights weights, ad_error *error)
{
    ad_tensor x = generate(g, weights, ad_seed(1), 4000), radius = ad_sqrt(ad_dot(x, x));
    ad_tensor centre = ad_mean(x, 0);
    double miss = ad_item(ad_mean_all(ad_abs(ad_shift(radius, -2))));
    double off_centre = sqrt(ad_item(ad_dot(centre, centre)));
    if (!ad_tape_ok(weights.tape, error))
        return false;
    printf("distance from the ring %.3f, and of the mean from its centre %.3f\n", miss, off_centre);
    return true;
}

int main(void)
{
    gan g;
    nn_parameters parameters = {0};
    nn_mlp_declare(&g.generator, &parameters, nn_named("generator"), LATENT, 64, 3, 2);
    nn_mlp_declare(&g.critic, &parameters, nn_named("critic"), 2, 64, 3, 1);

    const nn_training training = {
        .parameters = &parameters,
        .objectives = {{.name = "critic", .function = critic_loss},
                       {.name = "generator", .function = generator_loss, .every = 5}},
        .groups = {{.names = "critic.*",
                    .objective = 0,
                    .optimiser = {.rate = 3e-3, .steps = STEPS, .beta1 = 0.5, .beta2 = 0.9}},
                   {.names = "generator.*",
                    .objective = 1,
                    .optimiser = {.rate = 1e-3, .steps = STEPS / 5, .beta1 = 0.5, .beta2 = 0.9}}},
        .context = &g,
        .steps = STEPS,
        .batch = 128};
    ad_error error = {""};
    nn_trainer *trainer = nn_trainer_create(&training, &error);
    bool ok = trainer && nn_trainer_run(trainer, &(nn_loop){.progress = stderr}, &error) &&
              report(&g, nn_trainer_weights(trainer), &error);
    if (!ok)
        fprintf(stderr, "wgan: %s\n", error.message);
    nn_trainer_destroy(trainer);
    nn_parameters_destroy(&parameters);
    return !ok;
}
