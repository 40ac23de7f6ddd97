/* A convolutional variational autoencoder (Kingma and Welling, 2014) on all cores.
 * Usage: vae IMAGES FOLDER [STEPS]. Stop it and run it again, and it goes on from its checkpoint.
 */
#include <dualtape/nn/io.h>
#include <stdlib.h>

enum { LATENT = 16, WIDTH = 32 };

typedef struct {
    nn_images images;
    ad_shape small; /* of the maps in the middle: a quarter of each side */
    nn_convolution down1, down2, up1, up2;
    nn_linear mean, log_variance, expand;
} vae;

static void declare(vae *v, nn_parameters *p)
{
    const int64_t *sides = v->images.format.shape.dims;
    if (sides[0] % 4 != 0 || sides[1] % 4 != 0)
        nn_refuse(p, "the sides of the images must be multiples of 4");
    v->small = AD_SHAPE(-1, sides[0] / 4, sides[1] / 4, WIDTH);
    const int64_t flat = sides[0] / 4 * (sides[1] / 4) * WIDTH;
    v->down1 = nn_convolution_declare(p, nn_named("down1"), 3, 2, sides[2], WIDTH / 2, 1.4);
    v->down2 = nn_convolution_declare(p, nn_named("down2"), 3, 2, WIDTH / 2, WIDTH, 1.4);
    v->mean = nn_linear_declare(p, nn_named("mean"), flat, LATENT, 1);
    v->log_variance = nn_linear_declare(p, nn_named("log_variance"), flat, LATENT, 0.1);
    v->expand = nn_linear_declare(p, nn_named("expand"), LATENT, flat, 1.4);
    v->up1 = nn_convolution_declare(p, nn_named("up1"), 3, 1, WIDTH, WIDTH / 2, 1.4);
    v->up2 = nn_convolution_declare(p, nn_named("up2"), 3, 1, WIDTH / 2, sides[2], 1);
}

static ad_tensor decode(const vae *v, nn_weights w, ad_tensor z)
{
    ad_tensor h = ad_reshape(nn_linear_apply(&v->expand, w, z, AD_SILU), v->small);
    h = ad_activate(nn_convolution_apply(&v->up1, w, ad_upsample(h, 2)), AD_SILU);
    return ad_tanh(nn_convolution_apply(&v->up2, w, ad_upsample(h, 2)));
}

/* The negative evidence lower bound, up to a constant, for pixels with normal noise. */
static nn_loss bound(const nn_batch *batch)
{
    const double noise_variance = 0.4;
    const vae *v = batch->context;
    const nn_weights w = batch->weights;
    const ad_shape rows = AD_SHAPE(batch->count, -1);
    ad_tensor x =
        nn_images_draw(&v->images, batch->tape, ad_fold_name(batch->key, "images"), batch->count);

    ad_tensor h = ad_activate(nn_convolution_apply(&v->down1, w, x), AD_SILU);
    h = ad_reshape(ad_activate(nn_convolution_apply(&v->down2, w, h), AD_SILU), rows);
    ad_tensor mean = nn_linear_apply(&v->mean, w, h, AD_IDENTITY);
    ad_tensor log_variance = nn_linear_apply(&v->log_variance, w, h, AD_IDENTITY);
    ad_tensor noise =
        ad_normal(batch->tape, ad_fold_name(batch->key, "noise"), AD_F32, ad_shape_of(mean));
    ad_tensor z = ad_mul_add(ad_exp(ad_scale(log_variance, 0.5)), noise, mean);

    ad_tensor miss = ad_reshape(ad_sub(decode(v, w, z), x), rows);
    ad_tensor divergence =
        ad_sub(ad_add(ad_square(mean), ad_exp(log_variance)), ad_shift(log_variance, 1));
    return (nn_loss){.rows = ad_add(ad_scale(ad_dot(miss, miss), 0.5 / noise_variance),
                                    ad_scale(ad_sum(divergence, -1), 0.5))};
}

static bool draw(const vae *v, nn_weights w, const char *folder, ad_error *error)
{
    ad_tensor z = ad_normal(w.tape, ad_seed(1), AD_F32, AD_SHAPE(64, LATENT));
    return nn_write_png_grid(nn_file_in(folder, "samples.png").text, decode(v, w, z), 8, error);
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fprintf(stderr, "Usage: vae IMAGES FOLDER [STEPS]\n");
        return 2;
    }
    const int64_t steps = argc > 3 ? strtoll(argv[3], NULL, 10) : 4000;
    const nn_path checkpoint = nn_file_in(argv[2], "vae.safetensors");
    ad_error error = {""};
    nn_parameters parameters = {0};
    nn_trainer *trainer = NULL;
    vae v = {0};
    if (nn_images_read(&v.images, argv[1], NULL, &error) && nn_make_folder(argv[2], &error)) {
        declare(&v, &parameters);
        const nn_optimiser_settings adam = {.rate = 3e-3, .warmup = 50, .steps = steps};
        const nn_training training = {.parameters = &parameters,
                                      .objectives = {{.function = bound}},
                                      .groups = {{.optimiser = adam}},
                                      .context = &v,
                                      .steps = steps,
                                      .batch = 64,
                                      .shard = 16};
        trainer = nn_trainer_create(&training, &error);
    }
    const nn_loop loop = {.checkpoint = checkpoint.text, .save_every = 2, .progress = stderr};
    bool ok = trainer && nn_trainer_run(trainer, &loop, &error) &&
              draw(&v, nn_trainer_weights(trainer), argv[2], &error);
    if (!ok)
        fprintf(stderr, "vae: %s\n", error.message);
    nn_trainer_destroy(trainer);
    nn_parameters_destroy(&parameters);
    nn_images_destroy(&v.images);
    return !ok;
}
