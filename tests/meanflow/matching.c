/* The last stage, which matches distributions. */
#include "models.h"

#define S AD_SHAPE

/* Rows near one point of the space, far from the prior's spread. */
static meanflow_data huddle(const meanflow_domain *domain, int64_t count)
{
    const manifold *space = &domain->space;
    ad_tensor centre = ad_broadcast(manifold_sample_prior(space, NULL, tape, ad_seed(1), AD_F32, 1),
                                    S(count, space->point_size));
    ad_tensor steps = manifold_project(
        space, centre, ad_normal(tape, ad_seed(2), AD_F32, S(count, space->tangent_size)));
    float *points = ad_tape_buffer(tape, (size_t)(count * space->point_size) * sizeof(float));
    ck_assert(ad_read(manifold_exp(space, centre, ad_scale(steps, 0.5)), AD_F32, points,
                      count * space->point_size));
    return (meanflow_data){.rows = count, .points = points};
}

static double mmd_from(const meanflow_data *data, const meanflow_domain *domain, ad_tensor points)
{
    const manifold_kernels kernel = {.count = 1, .each = {{.gamma = 0.5, .chordal = true}}};
    double mmd = NAN;
    manifold_mmd(&domain->space, &kernel, ad_cast(points, AD_F64),
                 meanflow_fetch(domain, data, NULL, data->rows, tape, AD_F64).points, &mmd);
    return mmd;
}

/* The objective has too few steps, at too low a rate, to learn anything. */
TEST_EACH(matching_alone_learns_a_distribution, 4)
{
    const meanflow_domain domains[] = {{.space = manifold_sphere(2)},
                                       {.space = manifold_torus(2)},
                                       {.space = manifold_so3()},
                                       {.space = manifold_euclidean(4), .image = S(2, 2, 1)}};
    const meanflow_domain *domain = &domains[_i];
    const meanflow_data data = huddle(domain, 400);
    meanflow_model *model =
        make_model(settings_with("prior=standard width=32 batch=32 steps=300 rate=1e-9 "
                                 "matching=0.99 matching-rate=0.004 ema=0"),
                   *domain, NULL, AD_F32);
    train(model, &data, 2, NULL);
    const double before = mmd_from(&data, domain, meanflow_noise(model, tape, ad_seed(3), 400));
    const double after = mmd_from(&data, domain,
                                  meanflow_sample(model, tape, (meanflow_sampling){0},
                                                  (meanflow_condition){0}, ad_seed(3), 400));
    ck_assert_msg(after < before / 2, "%g became %g", before, after);
    meanflow_model_destroy(model);
}

TEST(the_stage_does_not_depend_on_how_the_batch_is_cut)
{
    const meanflow_domain domain = {
        .space = manifold_euclidean(36), .image = S(6, 6, 1), .classes = 2, .given = 1};
    const meanflow_data data = random_rows(&domain, 40);
    ad_tensor weights[2];
    for (int i = 0; i < 2; i++) {
        meanflow_model *model = make_model(
            settings_with("steps=6 matching=0.5 shard=%d", i ? 3 : 16), domain, NULL, AD_F64);
        ck_assert_double_gt(train(model, &data, 1 + i, NULL).figure, 0);
        weights[i] = block_values(model->weights);
        meanflow_model_destroy(model);
    }
    ASSERT_CLOSE(weights[0], weights[1], 1e-6);
}

TEST(with_flips_it_matches_the_mirrored_images_too)
{
    const meanflow_domain domain = {.space = manifold_euclidean(4), .image = S(2, 2, 1)};
    float points[4 * 200];
    ck_assert(ad_read(
        ad_add(ad_scale(ad_normal(tape, ad_seed(0), AD_F64, S(200, 4)), 0.5), ROW(1, -1, 1, -1)),
        AD_F32, points, COUNT(points)));
    meanflow_model *model =
        make_model(settings_with("prior=standard scaling=none batch=32 steps=200 matching=0.5 "
                                 "matching-rate=0.004 flips=yes ema=0"),
                   domain, NULL, AD_F32);
    train(model, &(meanflow_data){.rows = 200, .points = points}, 1, NULL);
    ASSERT_VALUES(ad_mean(meanflow_sample(model, tape, (meanflow_sampling){0},
                                          (meanflow_condition){0}, ad_seed(3), 1000),
                          0),
                  0.35, 0, 0, 0, 0);
    meanflow_model_destroy(model);
}

TEST(the_rate_starts_again)
{
    const nn_optimiser_settings schedule = {
        .rate = 1, .steps = 10, .restart = {.rate = 0.1, .warmup = 2, .steps = 6}};
    ASSERT_VALUES(VECTOR(nn_rate_at(&schedule, 6), nn_rate_at(&schedule, 11),
                         nn_rate_at(&schedule, 13), nn_rate_at(&schedule, 15)),
                  1e-12, 0.5, 0.05, 0.1, 0.05);
}
