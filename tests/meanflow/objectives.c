/* Each objective against its formula, on fields that are known in closed form. */
#include "models.h"

typedef ad_tensor (*closed_form)(ad_tensor z, ad_tensor t, ad_tensor gap, ad_tensor parameters,
                                 ad_tensor labels);

static closed_form field_in_use;
static meanflow_model *model;

static void declare(void *layers, nn_parameters *parameters, const meanflow_settings *settings,
                    const meanflow_domain *domain)
{
    (void)settings, (void)domain;
    *(nn_parameter *)layers = nn_declare(parameters, nn_named("abc"), AD_SHAPE(3), (nn_start){0});
}

static ad_tensor apply(const void *layers, nn_weights weights, const meanflow_inputs *in)
{
    return field_in_use(in->features, ad_slice(in->times, 1, 0, 1), ad_slice(in->times, 1, 1, 1),
                        nn_get(weights, *(const nn_parameter *)layers), in->condition.labels);
}

static void use_field(closed_form field, meanflow_domain domain, const char *method,
                      const char *more)
{
    static const meanflow_network network = {"known", sizeof(nn_parameter), declare, apply};
    static const meanflow_network *const networks[] = {&network, NULL};
    meanflow_model_destroy(model);
    field_in_use = field;
    model = make_model(
        settings_with(
            "model=known scaling=none prior=standard from-noise=0 robustness=0 method=%s %s",
            method, more),
        domain, &(meanflow_extensions){.networks = networks}, AD_F64);
}

/* One row whose path passes through z at time t, with velocity v. */
static meanflow_batch batch_through(ad_tensor z, ad_tensor v, double r, double t)
{
    const manifold *space = &model->domain.space;
    return (meanflow_batch){space,
                            {model, {tape, model->weights}},
                            {model, {tape, model->weights, true}},
                            .x = manifold_exp(space, z, ad_scale(v, -t)),
                            .noise = manifold_exp(space, z, ad_scale(v, 1 - t)),
                            .r = ROW(r),
                            .t = ROW(t),
                            .progress = 0.5,
                            .options = model->options};
}

static ad_tensor gradient_of(ad_tensor loss)
{
    ad_block_fill(tape, model->average, 0);
    ad_backward(loss, model->weights, model->average);
    return block_values(model->average);
}

/* ---- u = a z + b t + c (t - r), in flat space ---- */

static ad_tensor linear_field(ad_tensor z, ad_tensor t, ad_tensor gap, ad_tensor parameters,
                              ad_tensor labels)
{
    (void)labels;
    return ad_dot(ad_concat((ad_tensor[]){z, t, gap}, 3, 1), parameters);
}

static const double a = 2, b = 3, c = 0.7, z = 1, v = 2, t = 0.5, r = 0.125, gap = t - r;

static double u_at(double at, double from, double to)
{
    return a * at + b * to + c * (to - from);
}

static meanflow_batch linear_batch(const char *method, const char *more)
{
    use_field(linear_field, (meanflow_domain){manifold_euclidean(1)}, method, more);
    ad_block_write(model->weights, DOUBLES(a, b, c), NULL);
    return batch_through(ROW(z), ROW(v), r, t);
}

/* The loss is |u - target|^2 with a constant target. */
static void expect_target(const meanflow_batch *batch, double target)
{
    ad_tensor loss = model->objective->jump(batch).rows;
    double miss = u_at(z, r, t) - target;
    ASSERT_VALUES(loss, 1e-12, miss * miss);
    ASSERT_VALUES(gradient_of(loss), 1e-12, 2 * miss * z, 2 * miss * t, 2 * miss * gap);
}

TEST(fm_regresses_on_the_path)
{
    meanflow_batch batch = linear_batch("fm", "");
    double miss = u_at(z, t, t) - v;
    ASSERT_VALUES(gradient_of(model->objective->instant(&batch).rows), 1e-12, 2 * miss * z,
                  2 * miss * t, 0);
}

TEST(meanflow_differentiates_along_the_path)
{
    meanflow_batch batch = linear_batch("meanflow", "");
    expect_target(&batch, v - gap * (a * v + b + c));

    ad_block_write(model->weights, DOUBLES(2, 3, 0), NULL);
    batch.r = ROW(0.25);
    ASSERT_VALUES(ad_slice(gradient_of(model->objective->jump(&batch).rows), 0, 0, 2), 1e-12, 6.5,
                  3.25);
}

TEST(meanflow_mt_splits_the_same_gradient_in_two)
{
    meanflow_batch batch = linear_batch("meanflow-mt", "");
    meanflow_loss loss = model->objective->jump(&batch);
    double first = 2 * (u_at(z, r, t) - v), second = 2 * gap * (a * v + b + c);
    ASSERT_VALUES(gradient_of(loss.rows), 1e-12, first * z, first * t, first * gap);
    ASSERT_VALUES(gradient_of(loss.second), 1e-12, second * z, second * t, second * gap);
}

TEST(imf_differentiates_along_the_prediction)
{
    meanflow_batch batch = linear_batch("imf", "");
    expect_target(&batch, v - gap * (a * u_at(z, t, t) + b + c));
}

TEST(eulerian_uses_the_prediction_throughout)
{
    meanflow_batch batch = linear_batch("eulerian", "");
    expect_target(&batch, u_at(z, t, t) - gap * (a * u_at(z, t, t) + b + c));
}

TEST(lagrangian_passes_its_gradient_through_the_jvp)
{
    meanflow_batch batch = linear_batch("lagrangian", "");
    ad_tensor loss = model->objective->jump(&batch).rows;
    double miss = u_at(z, r, t) + gap * c - u_at(z - gap * u_at(z, r, t), r, r);
    ASSERT_VALUES(loss, 1e-12, miss * miss);
    ASSERT_VALUES(gradient_of(loss), 1e-12, 2 * miss * z, 2 * miss * t, 2 * miss * 2 * gap);
}

TEST(lagrangian_can_start_from_noise_and_weigh_residuals_down)
{
    meanflow_batch batch = linear_batch("lagrangian", "from-noise=1 robustness=0.5");
    double own = ad_item(ad_slice(ad_uniform(tape, batch.key, AD_F64, AD_SHAPE(1, 2)), 1, 1, 1)),
           noise = ad_item(batch.noise);
    double u = u_at(noise, own, 1),
           miss = u + (1 - own) * c - u_at(noise - (1 - own) * u, own, own);
    ASSERT_VALUES(model->objective->jump(&batch).weight, 1e-12, 1 / sqrt(miss * miss + 0.01));
}

TEST(lagrangians_target_is_no_faster_than_the_fastest_path)
{
    meanflow_batch batch = linear_batch("lagrangian", "");
    *model->statistics.top_speed = 0.25;
    ASSERT_VALUES(model->objective->jump(&batch).rows, 1e-12,
                  pow(u_at(z, r, t) + gap * c + 0.25, 2));
}

TEST(semigroup_averages_two_half_jumps)
{
    meanflow_batch batch = linear_batch("semigroup", "");
    double s = (r + t) / 2, first = u_at(z, s, t);
    expect_target(&batch, (first + u_at(z - gap / 2 * first, r, s)) / 2);
}

TEST(alpha_flow_anneals_into_meanflow)
{
    meanflow_batch batch = linear_batch("alpha-flow", "");
    expect_target(&batch, 0.5 * v + 0.5 * u_at(z - gap / 2 * v, r, t - gap / 2));
    ck_assert_double_eq(ad_item(model->objective->jump(&batch).weight), 2);
    batch.progress = 0.9;
    expect_target(&batch, v - gap * (a * v + b + c));
    batch = linear_batch("alpha-flow", "weight-power=1");
    ck_assert_double_eq(ad_item(model->objective->jump(&batch).weight), 0.5);
}

TEST_EACH(consistency_jumps_to_zero_and_clips, 2)
{
    linear_batch("consistency", "");
    double speed = _i ? 300 : v;
    meanflow_batch batch = batch_through(ROW(z), ROW(speed), r, t);
    double own = ad_item(meanflow_draw_times(&model->settings, batch.t, batch.key)),
           at = z + (own - t) * speed;
    double g = fmax(-10, fmin(10, u_at(at, 0, own) - speed + own * (a * speed + b + c)));
    ck_assert((fabs(g) == 10) == _i);
    ASSERT_VALUES(gradient_of(model->objective->jump(&batch).rows), 1e-9, 2 * g * at, 2 * g * own,
                  2 * g * own);
}

/* ---- The flow of v = 2 e3 x z, on the sphere ---- */

static ad_tensor spin(ad_tensor at)
{
    return ad_matmul(at, MATRIX(3, 0, 2, 0, -2, 0, 0, 0, 0, 0));
}

static ad_tensor flow_back(ad_tensor at, ad_tensor duration)
{
    ad_tensor angle = ad_scale(duration, -2), level = ad_mul(at, ROW(1, 1, 0));
    return ad_add(ad_mul_add(ad_cos(angle), level, ad_mul(ad_sin(angle), ad_scale(spin(at), 0.5))),
                  ad_sub(at, level));
}

static ad_tensor towards_the_true_end(ad_tensor at, ad_tensor time, ad_tensor duration,
                                      ad_tensor parameters, ad_tensor labels)
{
    (void)time, (void)parameters, (void)labels;
    return ad_item(duration) == 0
               ? spin(at)
               : ad_div(manifold_log(&model->domain.space, at, flow_back(at, duration)),
                        ad_neg(duration));
}

static ad_tensor transported_average(ad_tensor at, ad_tensor time, ad_tensor duration,
                                     ad_tensor parameters, ad_tensor labels)
{
    (void)time, (void)parameters, (void)labels;
    const int pieces = 400;
    ad_tensor from = flow_back(at, duration), sum = ad_scale(spin(from), 0.5);
    for (int i = pieces - 1; i >= 0; i--) {
        ad_tensor to = flow_back(at, ad_scale(duration, (double)i / pieces));
        sum = ad_add(manifold_transport(&model->domain.space, from, to, sum),
                     ad_scale(spin(to), i == 0 ? 0.5 : 1));
        from = to;
    }
    return ad_scale(sum, 1.0 / pieces);
}

static double residual(closed_form field, const char *method, double colatitude)
{
    use_field(field, (meanflow_domain){manifold_sphere(2)}, method, "");
    ad_tensor start = ROW(sin(colatitude), 0, cos(colatitude));
    meanflow_batch batch = batch_through(start, spin(start), 0, 1);
    return sqrt(ad_item(model->objective->jump(&batch).rows));
}

TEST(only_some_objectives_are_exact_on_a_curved_space)
{
    const char *const exact[] = {"eulerian", "lagrangian", "semigroup"};
    for (int i = 0; i < COUNT(exact); i++)
        ck_assert_double_lt(residual(towards_the_true_end, exact[i], 1), 1e-10);
    ck_assert_double_eq_tol(residual(towards_the_true_end, "meanflow", 1), 1.1, 0.05);
    ck_assert_double_eq_tol(residual(towards_the_true_end, "imf", 1), 1.1, 0.05);
    ck_assert_double_gt(residual(transported_average, "semigroup", 1), 0.05);
}

TEST(along_a_geodesic_the_others_are_exact_too)
{
    const char *const others[] = {"meanflow", "meanflow-mt", "imf", "alpha-flow", "consistency"};
    for (int i = 0; i < COUNT(others); i++)
        ck_assert_double_lt(residual(towards_the_true_end, others[i], AD_PI / 2), 1e-10);
}

TEST(the_meanflow_identity_holds_for_the_transported_average)
{
    ck_assert_double_lt(residual(transported_average, "meanflow", 1), 1e-4);
}

/* ---- Other cases ---- */

TEST(the_adaptive_weight_is_applied_once)
{
    ad_tensor miss = ad_variable(VECTOR(3, 4)),
              loss = meanflow_adaptive_weight(ad_dot(miss, miss), 1, 0.01);
    ASSERT_VALUES(loss, 1e-6, 0.999600);
    ASSERT_VALUES(ad_grad(loss, miss, AD_OFF_TAPE), 1e-6, 0.239904, 0.319872);
}

TEST(pcgrad_removes_only_conflicts)
{
    double f[2];
    nn_pcgrad(DOUBLES(1, -1, 2), f);
    ASSERT_VALUES(ad_add(ad_scale(VECTOR(1, 0), f[0]), ad_scale(VECTOR(-1, 1), f[1])), 0, 0.5, 1.5);
    nn_pcgrad(DOUBLES(1, 1, 2), f);
    ASSERT_VALUES(VECTOR(f[0], f[1]), 0, 1, 1);
}

static ad_tensor by_label(ad_tensor at, ad_tensor time, ad_tensor duration, ad_tensor parameters,
                          ad_tensor labels)
{
    (void)at, (void)time, (void)duration, (void)parameters;
    return ad_gather(MATRIX(2, 2, 0.5), labels);
}

TEST(guidance_is_trained_in_and_not_applied_again)
{
    use_field(by_label, (meanflow_domain){manifold_euclidean(1), .classes = 1}, "meanflow",
              "guidance=2 kappa=0.5 guidance-to=0.75");
    meanflow_batch batch = batch_through(ROW(1), ROW(1), 0, 0.5);
    batch.field.condition.labels = batch.frozen.condition.labels = ad_cast(VECTOR(0), AD_I32);
    ASSERT_VALUES(meanflow_path(&batch, ROW(0.5)).velocity, 1e-15, 1.75);
    ASSERT_VALUES(meanflow_path(&batch, ROW(0.8)).velocity, 1e-15, 1);
    ASSERT_VALUES(meanflow_jumps.step(&batch.frozen, ROW(1), 0, 1, ad_seed(0)), 0, -1);
    batch.field.condition.labels = batch.frozen.condition.labels = ad_cast(VECTOR(1), AD_I32);
    ASSERT_VALUES(meanflow_path(&batch, ROW(0.5)).velocity, 1e-15, 1);
}

/* Data N(0, 1/4) under a standard normal prior. */
static ad_tensor gaussian_flow(ad_tensor at, ad_tensor time, ad_tensor duration,
                               ad_tensor parameters, ad_tensor labels)
{
    (void)duration, (void)parameters, (void)labels;
    ad_tensor variance = ad_add(ad_scale(ad_square(ad_shift(time, -1)), 0.25), ad_square(time));
    return ad_div(ad_mul(at, ad_affine(time, 1.25, -0.25)), variance);
}

TEST(the_density_and_the_samplers_follow_a_gaussian_flow)
{
    use_field(gaussian_flow, (meanflow_domain){manifold_euclidean(2)}, "fm", "");
    meanflow_field field = meanflow_trained_field(model, tape, (meanflow_condition){0});
    ASSERT_VALUES(meanflow_log_density(&field, ROW(0.3, -0.8), 100), 1e-3,
                  -2 * 0.73 - log(2 * AD_PI * 0.25));

    ad_tensor fine = meanflow_sample(model, tape, (meanflow_sampling){&meanflow_midpoint, 400},
                                     field.condition, ad_seed(0), 1000);
    ASSERT_VALUES(ad_mean_all(ad_square(fine)), 0.02, 0.25);
    ASSERT_CLOSE(meanflow_sample(model, tape, (meanflow_sampling){&meanflow_midpoint, 20},
                                 field.condition, ad_seed(0), 1000),
                 fine, 0.005);
    ASSERT_CLOSE(
        meanflow_sample(model, tape, (meanflow_sampling){0}, field.condition, ad_seed(0), 1000),
        fine, 0.04);
    meanflow_sample(model, tape, (meanflow_sampling){&meanflow_jumps}, field.condition, ad_seed(0),
                    1);
    ASSERT_TAPE_ERROR("fm does not learn");
}
