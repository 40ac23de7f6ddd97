/* Guidance that is chosen when sampling. */
#include "models.h"

#define S AD_SHAPE

/* Two classes on a line, which overlap: normal about -0.5 and 0.5. */
static meanflow_data two_classes(void)
{
    enum { ROWS = 4000 };
    static float points[ROWS];
    static int32_t labels[ROWS];
    for (int i = 0; i < ROWS; i++) {
        labels[i] = i % 2;
        points[i] = (float)(labels[i] - 0.5 + ad_random_normal(ad_seed(0), i));
    }
    return (meanflow_data){.rows = ROWS, .points = points, .labels = labels};
}

static const meanflow_domain *line(void)
{
    static meanflow_domain domain;
    domain = (meanflow_domain){.space = manifold_euclidean(1), .classes = 2};
    return &domain;
}

static double mean_of_class_1(const meanflow_model *model, meanflow_sampling sampling)
{
    const meanflow_condition condition = {.labels = ad_full(tape, AD_I32, S(4000), 1)};
    return ad_item(
        ad_mean_all(meanflow_sample(model, tape, sampling, condition, ad_seed(1), 4000)));
}

/* The exact guided flow takes the mean to 0.93 at scale 2. The target leans on the network's own
 * prediction, and so is learned the more slowly the larger the scale. */
TEST_EACH(one_model_gives_every_scale_in_one_call, 2)
{
    meanflow_model *model =
        make_model(settings_with("method=%s most-guidance=4 guided-share=%g label-dropout=0.3 "
                                 "jump-share=0.5 width=32 batch=128 steps=1200 rate=0.01",
                                 _i ? "imf-full" : "meanflow", _i ? 1 : 0.5),
                   *line(), NULL, AD_F32);
    const meanflow_data data = two_classes();
    train(model, &data, 1, NULL);
    const double plain = mean_of_class_1(model, (meanflow_sampling){0}),
                 twice = mean_of_class_1(model, (meanflow_sampling){.guidance = 2}),
                 thrice = mean_of_class_1(model, (meanflow_sampling){.guidance = 3});
    ck_assert_double_eq_tol(plain, 0.5, 0.1);
    ck_assert_double_eq_tol(twice, 0.93, 0.15);
    ck_assert_double_gt(thrice, twice + 0.08);
    ck_assert_double_lt(
        mean_of_class_1(
            model, (meanflow_sampling){.guidance = 3, .guidance_from = 0.4, .guidance_to = 0.6}),
        twice);
    ASSERT_REFUSED(meanflow_resolve_sampling(model, &(meanflow_sampling){.guidance = 5}, &error),
                   "from 1 to 4, not 5");
    meanflow_sampling by_euler = {.sampler = &meanflow_euler, .guidance = 2, .guidance_to = 0.7};
    ASSERT_REFUSED(meanflow_resolve_sampling(model, &by_euler, &error),
                   "only be guided at all times");
    meanflow_model_destroy(model);
}

TEST(scales_and_intervals_are_drawn_as_in_the_paper)
{
    meanflow_model *model =
        make_model(settings_with("most-guidance=8 guided-share=0.25"), *line(), NULL, AD_F64);
    const meanflow_data data = two_classes();
    ck_assert(ad_is_none(meanflow_draw_batch(model, &data, tape, 3, 0, 9, true).field.controls));
    for (int jumps = 0; jumps < 2; jumps++) {
        const meanflow_batch batch = meanflow_draw_batch(model, &data, tape, 4, 0, 20000, jumps);
        ASSERT_VALUES(ad_mean_all(ad_log(batch.guidance.scale)), 0.02, log(8) / 2);
        ASSERT_VALUES(ad_mean(batch.field.controls, 0), 0.01, 1 - 7 / (8 * log(8)), 0.25 * jumps,
                      0.25 * jumps);
    }
    meanflow_model_destroy(model);
}

TEST(a_fixed_guidance_or_no_labels_leave_nothing_to_choose)
{
    meanflow_model *models[] = {
        make_model(settings_with("most-guidance=4 guidance=2"), *line(), NULL, AD_F32),
        make_model(settings_with("most-guidance=4"), (meanflow_domain){.space = line()->space},
                   NULL, AD_F32)};
    for (int i = 0; i < COUNT(models); i++) {
        ASSERT_REFUSED(
            meanflow_resolve_sampling(models[i], &(meanflow_sampling){.guidance = 2}, &error),
            "cannot be chosen");
        meanflow_model_destroy(models[i]);
    }
}
