/* The presets against the papers' own code: Gsunshine/meanflow, Gsunshine/py-meanflow and
 * haolsun/Riemannian_MeanFlow. */
#include "augment.h"
#include "models.h"

#define S AD_SHAPE

/* A deviation of 0 stands for uniform, nested times. */
static const struct {
    const char *preset;
    double mean, deviation, jump_share, power, offset, guided;
} papers[] = {
    {"paper", -0.4, 1, 0.25, 1, 0.01, 0},
    {"paper-imagenet", -0.4, 1, 0.25, 1, 0.01, 1},
    {"paper-cifar", -2, 2, 0.75, 0.75, 0.001, 0},
    {"paper-riemannian", 0, 0, 0.25, 0, 1, 0},
};

/* u = a z + b t + c (the second time) + d label */
static const double a = 0.8, b = -0.3, c = 0.5, d = 0.2;

static void declare(void *layers, nn_parameters *parameters, const meanflow_settings *settings,
                    const meanflow_domain *domain)
{
    (void)settings, (void)domain;
    *(nn_parameter *)layers = nn_declare(parameters, nn_named("a"), S(1), (nn_start){.mean = a});
}

static ad_tensor apply(const void *layers, nn_weights weights, const meanflow_inputs *in)
{
    ad_tensor label = ad_unsqueeze(ad_cast(in->condition.labels, AD_F64), 1);
    return ad_add(
        ad_mul(in->features, nn_get(weights, *(const nn_parameter *)layers)),
        ad_add(ad_dot(in->times, ad_from_doubles(weights.tape, AD_F64, S(2), DOUBLES(b, c))),
               ad_scale(label, d)));
}

static meanflow_domain images(int64_t side, int64_t channels, int64_t classes)
{
    return (meanflow_domain){.space = manifold_euclidean(side * side * channels),
                             .image = S(side, side, channels),
                             .classes = classes};
}

static meanflow_settings preset_for_images(const char *preset, const meanflow_domain *domain)
{
    meanflow_settings settings = meanflow_settings_for(domain, 1000);
    ASSERT_OK(meanflow_apply_preset(&settings, preset, &error));
    return settings;
}

static meanflow_model *known_field_under(const char *preset)
{
    static const meanflow_network network = {.name = "known",
                                             .size = sizeof(nn_parameter),
                                             .declare = declare,
                                             .apply = apply,
                                             .takes_controls = true};
    static const meanflow_network *const networks[] = {&network, NULL};
    const meanflow_domain domain = images(2, 1, 3);
    meanflow_settings settings = preset_for_images(preset, &domain);
    strcpy(settings.model, "known");
    settings.batch = 40;
    return make_model(settings, domain, &(meanflow_extensions){.networks = networks}, AD_F64);
}

static double share_below(ad_tensor times, double time)
{
    return ad_item(ad_mean_all(ad_below(times, time)));
}

TEST_EACH(the_times_have_the_papers_distribution, COUNT(papers))
{
    meanflow_model *model = known_field_under(papers[_i].preset);
    const meanflow_data data = random_rows(&model->domain, 5);
    const meanflow_batch jumps = meanflow_draw_batch(model, &data, tape, 1, 0, 20000, true),
                         instants = meanflow_draw_batch(model, &data, tape, 2, 0, 20000, false);
    ASSERT_CLOSE(instants.r, instants.t, 0);
    for (int tenth = 1; tenth < 10; tenth++) {
        const double x = tenth / 10.0;
        double of_t = x, of_r = x - x * log(x);
        if (papers[_i].deviation > 0) { /* the larger and the smaller of two */
            const double one =
                erfc((papers[_i].mean - log(x / (1 - x))) / papers[_i].deviation / sqrt(2)) / 2;
            of_t = one * one;
            of_r = one * (2 - one);
        }
        ck_assert_double_eq_tol(share_below(jumps.t, x), of_t, 0.012);
        ck_assert_double_eq_tol(share_below(instants.t, x), of_t, 0.012);
        ck_assert_double_eq_tol(share_below(jumps.r, x), of_r, 0.012);
    }
    meanflow_model_destroy(model);
}

/* The sum of the weighted losses, as the papers' code has them. The released guidance is omega = 1
 * and kappa = 0.5. */
static double published_loss(int paper, const meanflow_batch *batch)
{
    const bool sees_r = papers[paper].deviation == 0;
    ad_tensor r = batch->r, t = batch->t, gap = ad_sub(t, r), v = ad_sub(batch->noise, batch->x),
              z = ad_mul_add(t, v, batch->x);
    ad_tensor label = ad_unsqueeze(ad_cast(batch->field.condition.labels, AD_F64), 1);
    v = ad_add(
        v, ad_affine(label, papers[paper].guided * 0.5 * d, papers[paper].guided * -0.5 * d * 3));
    ad_tensor u = ad_add(ad_add(ad_scale(z, a), ad_scale(t, b)),
                         ad_add(ad_scale(sees_r ? r : gap, c), ad_scale(label, d)));
    ad_tensor target = ad_sub(v, ad_mul(gap, ad_affine(v, a, sees_r ? b : b + c)));
    ad_tensor losses = ad_sum(ad_square(ad_sub(u, target)), 1);
    return ad_item(ad_sum_all(
        ad_div(losses, ad_pow(ad_shift(losses, papers[paper].offset), papers[paper].power))));
}

TEST_EACH(the_loss_is_the_papers, COUNT(papers))
{
    meanflow_model *model = known_field_under(papers[_i].preset);
    const meanflow_data data = random_rows(&model->domain, 50);
    const int64_t jumps = llround(40 * papers[_i].jump_share);
    const meanflow_batch first = meanflow_draw_batch(model, &data, tape, 1, 0, jumps, true),
                         rest =
                             meanflow_draw_batch(model, &data, tape, 1, jumps, 40 - jumps, false);
    const double expected = (published_loss(_i, &first) + published_loss(_i, &rest)) / 40;
    model->settings.steps = 1;
    ck_assert_double_eq_tol(train(model, &data, 2, NULL).loss, expected, 1e-10);
    meanflow_model_destroy(model);
}

/* Declares the preset's network without making its weights. The caller destroys the parameters. */
static nn_parameters parameters_of(const char *preset, meanflow_domain domain)
{
    const meanflow_settings settings = preset_for_images(preset, &domain);
    const meanflow_network *network = meanflow_find_network(NULL, settings.model, &error);
    void *layers = calloc(1, network->size);
    for (const nn_setting *s = network->settings; s && s->name; s++) {
        const char *value = meanflow_own_setting(&settings, s->name);
        ASSERT_OK(nn_set(s, layers, value ? value : s->initial, &error));
    }
    domain.given = settings.augment > 0 ? CHANGE_SIZE : 0;
    nn_parameters parameters = {0};
    network->declare(layers, &parameters, &settings, &domain);
    free(layers);
    ck_assert_msg(!parameters.failed, "%s", parameters.error.message);
    return parameters;
}

static void expect_start(const nn_parameters *parameters, const char *name, double deviation)
{
    const nn_entry *e = parameters->entries;
    while (e < parameters->entries + parameters->count - 1 && strcmp(e->name.text, name) != 0)
        e++;
    ck_assert_str_eq(e->name.text, name);
    ck_assert_double_eq_tol(e->start.deviation, deviation, 1e-14);
}

TEST(the_networks_have_the_papers_sizes_and_first_weights)
{
    nn_parameters dit = parameters_of("paper-imagenet", images(32, 4, 1000));
    /* Patches, two times, labels, 12 blocks and the last layer. */
    ck_assert_int_eq(dit.size, 49920 + 2 * 787968 + 768768 + 12 * 10628352 + 1230400);
    expect_start(&dit, "dit.3.attention.key.weight", sqrt(2.0 / (768 + 3 * 768)));
    expect_start(&dit, "dit.3.attention.out.weight", sqrt(2.0 / (768 + 768)));
    expect_start(&dit, "dit.3.modulation.weight", 0);
    expect_start(&dit, "condition.label.table", 0.02);
    expect_start(&dit, "condition.time1.out.weight", 0.02);
    nn_parameters_destroy(&dit);

    nn_parameters unet = parameters_of("paper-cifar", images(32, 3, 0));
    ck_assert_int_eq(unet.size, 55932419);
    expect_start(&unet, "unet.1.second.weight", 1e-5 * sqrt(2.0 / (9 * 512)));
    expect_start(&unet, "unet.5.attention.query.weight", sqrt(0.2 * 2 / (256 + 3 * 256)));
    nn_parameters_destroy(&unet);

    nn_parameters mlp =
        parameters_of("paper-riemannian", (meanflow_domain){.space = manifold_sphere(2)});
    /* Four layers with a bias and two for the times; three swishes with two small MLPs each. */
    ck_assert_int_eq(mlp.size, (3 + 3) * 512 + 2 * (512 + 3) * 512 + (512 + 3) * 3 +
                                   3 * 2 * (128 + 65 * 512));
    expect_start(&mlp, "mlp.1.weight", 1 / sqrt(3 * 512));
    expect_start(&mlp, "mlp.1.times.weight", 0);
    nn_parameters_destroy(&mlp);
}

TEST_EACH(each_papers_network_trains_at_a_small_size, COUNT(papers))
{
    const meanflow_domain domain = images(8, 3, 2);
    meanflow_settings settings = preset_for_images(papers[_i].preset, &domain);
    settings.width = 24, settings.depth = 1, settings.batch = settings.shard = 4,
    settings.steps = 2;
    meanflow_model *model = make_model(settings, domain, NULL, AD_F32);
    const meanflow_data data = random_rows(&domain, 9);
    ck_assert_double_gt(train(model, &data, 1, NULL).gradient_norm, 0);
    meanflow_model_destroy(model);
}

/* ---- What happens to the images ---- */

TEST(changes_mirror_zoom_stretch_and_move_as_they_say)
{
    /* Each pixel holds its own place from the centre, which interpolation keeps exact. */
    const ad_shape image = S(9, 16, 2);
    ad_tensor x = ad_broadcast(ad_reshape(ad_arange(tape, AD_F64, -7.5, 8, 1), S(1, 16, 1)),
                               S(9, 16, 1)),
              y = ad_broadcast(ad_reshape(ad_arange(tape, AD_F64, -4, 5, 1), S(9, 1, 1)),
                               S(9, 16, 1));
    ad_tensor rows =
        ad_broadcast(ad_reshape(ad_concat((ad_tensor[]){x, y}, 2, 2), S(1, -1)), S(6, 288));
    ad_tensor changes = MATRIX(6, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 5, 0, 0, 0, 0, 0, 0, 5, 0,
                               0, 0, 0, 0, 0, 5, 0, 0, 0, 0, 0, 0, -4, 0);
    ad_tensor changed = ad_reshape(apply_changes(rows, image, changes), S(6, 144, 2));
    /* The pixel at (1.5, 1). In the last it comes from 9.5, which is reflected at 7.5. */
    ASSERT_VALUES(ad_slice(changed, 1, 5 * 16 + 9, 1), 1e-9, 1.5, 1, -1.5, 1, 0.75, 0.5, 0.75, 2, 3,
                  0.5, 5.5, 1);

    ad_tensor drawn = draw_changes(ad_full(tape, AD_F64, S(40000, 1), 0), 0.12, ad_seed(0));
    ASSERT_VALUES(ad_mean(ad_square(drawn), 0), 0.008, 0.5, 0.12, 0.09, 0.03, 0.12, 0.12);
}

static void read_deviations(const void *source, int64_t row, float *deviations)
{
    (void)source, (void)row;
    memcpy(deviations, (float[]){0, 0, 0.5F, 0.5F}, 4 * sizeof(float));
}

TEST(latents_are_drawn_anew_and_flipped)
{
    meanflow_model *model = known_field_under("paper-imagenet");
    const meanflow_data data = {.rows = 1,
                                .points = (float[]){1, 3, 7, 7},
                                .labels = (int32_t[]){0},
                                .read_deviations = read_deviations};
    ad_tensor x = meanflow_draw_batch(model, &data, tape, 1, 0, 20000, false).x;
    ASSERT_VALUES(ad_mean(x, 0), 0.03, 2, 2, 7, 7);
    ASSERT_VALUES(ad_variance(x, 0, 0), 0.01, 1, 1, 0.25, 0.25);
    meanflow_model_destroy(model);
}
