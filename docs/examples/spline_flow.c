/* A neural spline flow (Durkan et al., 2019), trained by exact likelihood on a ring of eight blobs.
 * Each layer bends one coordinate by a monotone spline, whose knots an MLP takes from the other. */
#include <dualtape/nn.h>

enum { LAYERS = 4, BINS = 12, STEPS = 1500 };
static const double edge = 5; /* beyond it a layer is the identity */

static ad_tensor draw_data(ad_tape *tape, ad_key key, int64_t count)
{
    ad_tensor blob = ad_random_integers(tape, key, AD_SHAPE(count, 1), 0, 8);
    ad_tensor angle = ad_scale(ad_cast(blob, AD_F32), AD_PI / 4);
    ad_tensor centre = ad_concat((ad_tensor[]){ad_cos(angle), ad_sin(angle)}, 2, -1);
    ad_tensor noise = ad_normal(tape, key, AD_F32, AD_SHAPE(count, 2));
    return ad_add(ad_scale(centre, 2), ad_scale(noise, 0.2));
}

/* [rows, BINS] numbers -> [rows, BINS + 1] knots that rise from -edge to edge. */
static ad_tensor knots(ad_tensor raw)
{
    ad_tensor shares = ad_affine(ad_softmax(raw), 0.99, 0.01 / BINS);
    return ad_affine(ad_pad(ad_cumsum(shares, -1), -1, 1, 0), 2 * edge, -edge);
}

/* The rational-quadratic spline of the paper's equations 4 and 5, at x [rows, 1]. */
static ad_tensor spline(ad_tensor x, ad_tensor raw, ad_tensor *log_slope)
{
    ad_tensor parts[3];
    ad_split(raw, -1, 3, parts);
    ad_tensor xs = knots(parts[0]), ys = knots(parts[1]), inside = ad_clamp(x, -edge, edge);
    ad_tensor slopes = ad_pad_value(ad_exp(ad_slice(parts[2], -1, 0, BINS - 1)), -1, 1, 1, 1);
    ad_tensor end = ad_clamp(ad_searchsorted(xs, inside, AD_RIGHT), 1, BINS);
    ad_tensor bin = ad_shift(end, -1);
    ad_tensor x0 = ad_take_along(xs, bin, -1), width = ad_sub(ad_take_along(xs, end, -1), x0);
    ad_tensor y0 = ad_take_along(ys, bin, -1), height = ad_sub(ad_take_along(ys, end, -1), y0);
    ad_tensor d0 = ad_take_along(slopes, bin, -1), d1 = ad_take_along(slopes, end, -1);

    ad_tensor s = ad_div(height, width), twice_s = ad_scale(s, 2);
    ad_tensor a = ad_div(ad_sub(inside, x0), width), b = ad_affine(a, -1, 1), ab = ad_mul(a, b);
    ad_tensor below = ad_mul_add(ad_sub(ad_add(d0, d1), twice_s), ab, s);
    ad_tensor rise = ad_div(ad_mul_add(s, ad_square(a), ad_mul(d0, ab)), below);
    ad_tensor above =
        ad_mul_add(d1, ad_square(a), ad_mul_add(twice_s, ab, ad_mul(d0, ad_square(b))));
    *log_slope = ad_log(ad_mul(above, ad_square(ad_div(s, below))));
    return ad_add(ad_mul_add(height, rise, y0), ad_sub(x, inside));
}

/* [rows, 2] -> [rows, 1] */
static ad_tensor log_density(const nn_mlp *layers, nn_weights w, ad_tensor x)
{
    ad_tensor z[2], sum = ad_scalar_like(x, -1.8378770664), log_slope; /* -log(2 pi) */
    ad_split(x, -1, 2, z);
    for (int i = 0; i < LAYERS; i++) {
        z[i % 2] = spline(z[i % 2], nn_mlp_apply(&layers[i], w, z[1 - i % 2]), &log_slope);
        sum = ad_add(sum, log_slope);
    }
    return ad_sub(sum, ad_scale(ad_add(ad_square(z[0]), ad_square(z[1])), 0.5));
}

static nn_loss surprise(const nn_batch *batch)
{
    ad_tensor x = draw_data(batch->tape, batch->key, batch->count);
    return (nn_loss){.rows = ad_neg(log_density(batch->context, batch->weights, x))};
}

static bool report(const nn_mlp *layers, nn_weights w, ad_error *error)
{
    ad_tensor held_out = draw_data(w.tape, ad_seed(1), 10000);
    ad_tensor side = ad_linspace(w.tape, AD_F32, -4, 4, 201);
    ad_tensor across = ad_broadcast(side, AD_SHAPE(201, 201));
    ad_tensor grid = ad_stack((ad_tensor[]){across, ad_transpose(across, 0, 1)}, 2, -1);
    ad_tensor density = ad_exp(log_density(layers, w, ad_reshape(grid, AD_SHAPE(-1, 2))));
    printf("nats %.3f (the data's entropy is 1.698), total mass %.3f\n",
           -ad_item(ad_mean_all(log_density(layers, w, held_out))),
           ad_item(ad_sum_all(density)) * 0.04 * 0.04);
    return ad_tape_ok(w.tape, error);
}

int main(void)
{
    static nn_mlp layers[LAYERS];
    nn_parameters parameters = {0};
    for (int i = 0; i < LAYERS; i++)
        nn_mlp_declare(&layers[i], &parameters, nn_named("layer%d", i), 1, 48, 2, 3L * BINS);
    const nn_training training = {.parameters = &parameters,
                                  .objectives = {{.function = surprise}},
                                  .groups = {{.optimiser = {.rate = 3e-3, .steps = STEPS}}},
                                  .context = layers,
                                  .steps = STEPS,
                                  .batch = 256,
                                  .shard = 128};
    ad_error error;
    nn_trainer *trainer = nn_trainer_create(&training, &error);
    bool ok = trainer && nn_trainer_run(trainer, &(nn_loop){.progress = stderr}, &error) &&
              report(layers, nn_trainer_weights(trainer), &error);
    if (!ok)
        fprintf(stderr, "spline_flow: %s\n", error.message);
    nn_trainer_destroy(trainer);
    nn_parameters_destroy(&parameters);
    return !ok;
}
