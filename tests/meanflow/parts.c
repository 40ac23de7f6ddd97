/* What a part may declare: settings, extra heads and a teacher. And paths that end at data. */
#include "models.h"

typedef struct {
    int64_t level;
} options;

/* The runs in tests/stored/own-part-* were trained before their method had this setting. */
static const nn_setting settings[] = {{.name = "level",
                                       .type = NN_INTEGER,
                                       .offset = offsetof(options, level),
                                       .initial = "5",
                                       .formerly = "1",
                                       .high = 9},
                                      {NULL}};
static const meanflow_objective own = {.name = "own",
                                       .instant = meanflow_flow_matching,
                                       .sampler = &meanflow_euler,
                                       .settings = settings,
                                       .options_size = sizeof(options)};
static const meanflow_objective headed = {
    .name = "headed", .instant = meanflow_flow_matching, .extra_heads = 2};
static const meanflow_objective taught = {
    .name = "taught", .instant = meanflow_flow_matching, .needs_teacher = true};
static const meanflow_extensions parts = {
    .objectives = (const meanflow_objective *const[]){&own, &headed, &taught, NULL}};

static int64_t level_of(const meanflow_model *model)
{
    return ((const options *)model->options)->level;
}

TEST_EACH(a_run_of_each_format_opens_after_its_part_gains_a_setting, MEANFLOW_RUN_FORMAT)
{
    meanflow_run run = {0};
    nn_path folder =
        nn_file_in(getenv("TEST_SOURCES"), nn_named("stored/own-part-%d", _i + 1).text);
    ASSERT_OK(meanflow_run_load(&run, folder.text, &parts, ad_cpu(), &error));
    ck_assert_int_eq(run.format, _i + 1);
    ck_assert_int_eq(level_of(run.model), 1);
    ck_assert_int_eq(run.model->settings.width, 4);
    meanflow_run_destroy(&run);
}

TEST(a_setting_of_a_part_has_a_default_a_range_and_a_known_name)
{
    const meanflow_domain plane = {.space = manifold_euclidean(2)};
    meanflow_model *usual = make_model(settings_with("method=own patch=2"), plane, &parts, AD_F32);
    meanflow_model *asked = make_model(settings_with("method=own level=7"), plane, &parts, AD_F32);
    ck_assert(level_of(usual) == 5 && level_of(asked) == 7);
    ck_assert_int_eq(usual->settings.own_count, 1);
    meanflow_model_destroy(usual);
    meanflow_model_destroy(asked);

    const char *const mistakes[][2] = {{"method=own level=10", "from 0 to 9"},
                                       {"levl=1", "no setting 'levl'"}};
    for (int i = 0; i < COUNT(mistakes); i++) {
        meanflow_settings wrong = settings_with("%s", mistakes[i][0]);
        ASSERT_REFUSED(meanflow_model_create(&wrong, &plane, &parts, ad_cpu(), AD_F32, &error),
                       mistakes[i][1]);
    }
}

static const char *const networks[] = {"mlp", "wide-mlp", "dit patch=2", "unet levels=1,2"};

/* With weights far from their start, where many layers give 0. */
static meanflow_model *image_model(const char *network, const char *more)
{
    const meanflow_domain images = {
        .space = manifold_euclidean(32), .image = AD_SHAPE(4, 4, 2), .classes = 3};
    meanflow_model *model =
        make_model(settings_with("model=%s ema=0 %s", network, more), images, &parts, AD_F64);
    for (int64_t i = 0; i < model->weights.count; i++)
        ((double *)model->weights.memory)[i] = 0.1 * ad_random_normal(ad_seed(3), i);
    return model;
}

TEST_EACH(every_network_gives_extra_heads_and_follows_a_changed_condition, COUNT(networks))
{
    meanflow_model *model = image_model(networks[_i], "method=headed");
    ad_tensor z = ad_normal(tape, ad_seed(0), AD_F64, AD_SHAPE(5, 32)), t = meanflow_time(z, 0.5);
    const meanflow_condition first = {ad_full(tape, AD_I32, AD_SHAPE(5), 0)},
                             second = {ad_full(tape, AD_I32, AD_SHAPE(5), 1)};
    meanflow_field plain = meanflow_trained_field(model, tape, first),
                   encoded = meanflow_encode_condition(plain);
    meanflow_heads heads = meanflow_apply(&encoded, z, t, t);
    ck_assert(ad_shape_equal(ad_shape_of(heads.extra), AD_SHAPE(5, 64)));
    ck_assert_double_gt(difference(ad_slice(heads.extra, 1, 0, 32), heads.velocity), 1e-3);
    ASSERT_CLOSE(heads.velocity, meanflow_velocity(&plain, z, t, t), 0);

    plain.condition = encoded.condition = second;
    ck_assert_double_gt(difference(meanflow_velocity(&plain, z, t, t), heads.velocity), 1e-6);
    ASSERT_CLOSE(meanflow_velocity(&encoded, z, t, t), meanflow_velocity(&plain, z, t, t), 0);
    meanflow_model_destroy(model);
}

TEST_EACH(recomputation_changes_no_step, COUNT(networks) * COUNT(methods))
{
    ad_tensor weights[2];
    for (int i = 0; i < 2; i++) {
        meanflow_model *model =
            image_model(networks[_i % COUNT(networks)],
                        nn_named("method=%s steps=1 batch=4 recompute=%s",
                                 methods[_i / COUNT(networks)], i ? "yes" : "no")
                            .text);
        const meanflow_data data = random_rows(&model->domain, 20);
        train(model, &data, 1, NULL);
        weights[i] = block_values(model->weights);
        meanflow_model_destroy(model);
    }
    ASSERT_CLOSE(weights[1], weights[0], 1e-8);
}

TEST(a_missing_teacher_is_refused)
{
    const meanflow_domain plane = {.space = manifold_euclidean(2)};
    meanflow_model *model = make_model(settings_with("method=taught"), plane, &parts, AD_F32);
    const meanflow_data data = random_rows(&plane, 8);
    ASSERT_REFUSED(meanflow_trainer_create(model, &data, NULL, NULL, &error), "needs a teacher");
    meanflow_model_destroy(model);
}

/* Each row is its end turned by a right angle, so both sets are the same normal cloud, and only the
 * pairing can teach the turn. */
TEST(paired_ends_teach_the_map_between_them)
{
    enum { ROWS = 1000 };
    const meanflow_domain plane = {.space = manifold_euclidean(2)};
    const meanflow_data ends = random_rows(&plane, ROWS);
    static float turned[ROWS][2];
    for (int64_t i = 0; i < ROWS; i++) {
        turned[i][0] = -ends.points[2 * i + 1];
        turned[i][1] = ends.points[2 * i];
    }
    const meanflow_data data = {.rows = ROWS, .points = turned[0], .ends = &ends, .paired = true};
    meanflow_model *model =
        make_model(settings_with("width=32 batch=128 steps=1500 rate=0.01"), plane, NULL, AD_F32);
    train(model, &data, 1, NULL);
    ad_tensor found =
        meanflow_transport(model, ad_cast(MATRIX(2, 1, 0, 0.5, -1), AD_F32), (meanflow_sampling){0},
                           (meanflow_condition){0}, ad_seed(0));
    ASSERT_VALUES(found, 0.1, 0, 1, 1, 0.5);
    meanflow_model_destroy(model);
}
