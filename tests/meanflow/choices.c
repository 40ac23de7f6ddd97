/* Models that choose first and then jump. */
#include "spaces.h"
#include "support.h"

#include <dualtape/meanflow.h>

enum { ROWS = 1500, MOST_SIZE = 16 };

static float points[ROWS * MOST_SIZE], given[ROWS];
static const meanflow_data data = {.rows = ROWS, .points = points, .given = given};
static meanflow_model *model;

static meanflow_settings short_settings(const meanflow_domain *domain)
{
    meanflow_settings settings = meanflow_settings_with_cells(domain, ROWS);
    settings.width = 16;
    settings.depth = 2;
    settings.batch = 64;
    settings.steps = settings.choice_steps = 150;
    settings.warmup = 10;
    settings.rate = 0.02;
    settings.cells = 24;
    settings.bins = 0;
    settings.threads = 1;
    return settings;
}

static void train_on(const ad_device *device, const meanflow_domain *domain,
                     meanflow_settings settings)
{
    meanflow_model_destroy(model);
    model = meanflow_model_create(&settings, domain, NULL, device, AD_F32, &error);
    ad_pool *pool = ad_pool_create(device, 1, &error);
    ASSERT_OK(model && pool && meanflow_model_fit(model, &data, &error));
    nn_trainer *trainer = meanflow_trainer_create(model, &data, pool, NULL, &error);
    ASSERT_OK(trainer && nn_trainer_run(trainer, &(nn_loop){0}, &error));
    nn_trainer_destroy(trainer);
    ad_pool_destroy(pool);
}

static ad_tensor sample(meanflow_sampling sampling, meanflow_condition condition, int64_t count)
{
    return ad_cast(meanflow_sample(model, tape, sampling, condition, ad_seed(9), count), AD_F64);
}

static ad_tensor log_density(ad_tensor x, meanflow_condition condition)
{
    const meanflow_field field = meanflow_trained_field(model, tape, condition);
    return ad_cast(meanflow_log_density(&field, ad_cast(x, AD_F32), 40), AD_F64);
}

/* Two clumps, three to one, with flat tops, so that the jump has something to learn. */
static ad_tensor draw_clumps(const manifold *space, double width)
{
    ad_tensor centres = manifold_sample_prior(space, NULL, tape, ad_seed(5), AD_F64, 2);
    ad_tensor which =
        ad_cast(ad_below(ad_uniform(tape, ad_seed(1), AD_F64, AD_SHAPE(ROWS)), 0.25), AD_I32);
    ad_tensor x = ad_gather(centres, which);
    ad_tensor noise =
        ad_affine(ad_uniform(tape, ad_seed(2), AD_F64, AD_SHAPE(ROWS, space->tangent_size)),
                  2 * width, -width);
    ck_assert(ad_read(manifold_exp(space, x, manifold_project(space, x, noise)), AD_F32, points,
                      ROWS * space->point_size));
    return centres;
}

TEST_EACH(two_clumps_keep_their_shares_and_the_gap_between_them, SPACES)
{
    const meanflow_domain domain = {.space = space_number(_i)};
    ad_tensor centres = draw_clumps(&domain.space, 0.02);
    train_on(ad_cpu(), &domain, short_settings(&domain));
    ad_tensor x = sample((meanflow_sampling){0}, (meanflow_condition){0}, 2000);
    ASSERT_CLOSE(manifold_project_point(&domain.space, x), x, 1e-4);
    ad_tensor rows =
        ad_cast(meanflow_fetch(&domain, &data, NULL, ROWS, tape, AD_F32).points, AD_F64);
    const double reach =
        3 * largest(ad_max(ad_neg(manifold_pairwise(&domain.space, rows, centres)), 1));
    ASSERT_VALUES(ad_mean(ad_below(manifold_pairwise(&domain.space, x, centres), reach), 0), 0.04,
                  0.75, 0.25);
}

/* If q is the standard prior, the mean of p / q over q is 1 for any density p. */
TEST_EACH(the_density_integrates_to_1, 4)
{
    const meanflow_domain domain = {.space = space_number((int[]){FLAT, SPHERE, TORUS, SO3}[_i])};
    draw_clumps(&domain.space, _i == 0 ? 0.6 : 1.1);
    meanflow_settings settings = short_settings(&domain);
    settings.cells = 4;
    train_on(ad_cpu(), &domain, settings);
    double sum = 0;
    for (uint64_t i = 0; i < 20; i++) {
        ad_tape_reset(tape);
        ad_tensor x = manifold_sample_prior(&domain.space, NULL, tape, ad_seed(i), AD_F64, 1000);
        sum += ad_item(ad_mean_all(ad_exp(ad_sub(log_density(x, (meanflow_condition){0}),
                                                 manifold_log_prior(&domain.space, NULL, x)))));
    }
    ck_assert_double_eq_tol(sum / 20, 1, 0.06);
}

/* A category; a number that is exactly 0 in most rows of the first; and one that follows both. */
static meanflow_domain mixed_domain(void)
{
    static const float names[] = {-1, 1}, zero[] = {0};
    static const meanflow_coordinate coordinates[] = {
        {.atoms = names, .atom_count = 2, .only_atoms = true},
        {.atoms = zero, .atom_count = 1, .is_ordered = true},
        {0}};
    for (int64_t i = 0; i < ROWS; i++) {
        float *x = points + 3 * i;
        x[0] = ad_random_uniform(ad_seed(1), i) < 0.3 ? -1 : 1;
        x[1] = ad_random_uniform(ad_seed(2), i) < (x[0] < 0 ? 0.8 : 0.1)
                   ? 0
                   : (float)ad_random_normal(ad_seed(3), i);
        x[2] = 0.4F * x[0] + 0.6F * x[1] + 0.6F * (float)ad_random_normal(ad_seed(4), i);
    }
    return (meanflow_domain){.space = manifold_euclidean(3), .coordinates = coordinates};
}

/* The probability of a category, with the second coordinate at its atom or not, on a grid. */
static double integrate(float category, bool at_atom)
{
    enum { SIDE = 150 };
    const double step = 9.0 / SIDE;
    static float grid[SIDE * SIDE][3];
    const int count = at_atom ? SIDE : SIDE * SIDE;
    for (int i = 0; i < count; i++) {
        const int row = i / SIDE;
        grid[i][0] = category;
        grid[i][1] = at_atom ? 0 : (float)((row + 0.5) * step - 4.5);
        grid[i][2] = (float)((i % SIDE + 0.5) * step - 4.5);
    }
    ad_tensor densities = ad_exp(
        log_density(ad_from(tape, AD_F32, AD_SHAPE(count, 3), grid), (meanflow_condition){0}));
    return ad_item(ad_sum_all(densities)) * (at_atom ? step : step * step);
}

TEST_EACH(atoms_come_out_exactly_and_count_by_their_probability, 2)
{
    const meanflow_domain domain = mixed_domain();
    meanflow_settings settings = short_settings(&domain);
    settings.bins = _i ? 12 : 0;
    if (_i) /* with one cell and a square, bins must win */
        for (int64_t i = 0; i < ROWS; i++)
            points[3 * i + 2] =
                1.5F * fabsf(points[3 * i + 1]) - 1 + 0.4F * (float)ad_random_normal(ad_seed(4), i);
    settings.cells = _i ? 1 : 24;
    settings.choice_steps = 300;
    train_on(ad_cpu(), &domain, settings);
    ck_assert((strstr(meanflow_describe_choices(model).text, "bins") != NULL) == _i);

    ad_tensor x = sample((meanflow_sampling){0}, (meanflow_condition){0}, 5000);
    ad_tensor first = ad_equal(ad_slice(x, 1, 0, 1), NUMBER(-1)),
              at_atom = ad_equal(ad_slice(x, 1, 1, 1), NUMBER(0));
    const double both = ad_item(ad_mean_all(ad_mul(first, at_atom)));
    ASSERT_CLOSE(ad_abs(ad_slice(x, 1, 0, 1)), ad_ones_like(first), 0);
    ck_assert_double_eq_tol(both, 0.3 * 0.8, 0.04);
    ck_assert_double_eq_tol(integrate(-1, true), both, 0.025);
    ck_assert_double_eq_tol(integrate(-1, true) + integrate(-1, false) + integrate(1, true) +
                                integrate(1, false),
                            1, 0.03);
}

/* y = 2 x + noise, and y is missing wherever x is high: the complete rows alone would mislead. */
TEST(gaps_are_filled_by_what_the_other_columns_say)
{
    static const meanflow_coordinate coordinates[] = {{0}, {.has_gaps = true}};
    const meanflow_domain domain = {.space = manifold_euclidean(2), .coordinates = coordinates};
    for (int64_t i = 0; i < ROWS; i++) {
        points[2 * i] = (float)ad_random_normal(ad_seed(1), i);
        points[2 * i + 1] = points[2 * i] > 0.52
                                ? NAN
                                : 2 * points[2 * i] + 0.3F * (float)ad_random_normal(ad_seed(2), i);
    }
    train_on(ad_cpu(), &domain, short_settings(&domain));
    ad_tensor x = sample((meanflow_sampling){0}, (meanflow_condition){0}, 5000);
    ASSERT_VALUES(ad_mean(x, 0), 0.2, 0, 0);
    ASSERT_VALUES(ad_sqrt(ad_mean_all(ad_square(ad_matmul(x, MATRIX(2, 2, -1))))), 0.08, 0.3);
    x = sample((meanflow_sampling){.gaps = true}, (meanflow_condition){0}, 5000);
    ASSERT_VALUES(ad_mean(ad_equal(x, x), 0), 0.04, 1, 0.7);
    ck_assert(isnan(ad_item(log_density(ROW(1, NAN), (meanflow_condition){0}))));
}

/* x is normal about 3 c, with deviation 0.5. */
TEST(a_linear_response_has_its_closed_form_density)
{
    const meanflow_domain domain = {.space = manifold_euclidean(1), .given = 1};
    for (int64_t i = 0; i < ROWS; i++) {
        given[i] = (float)ad_random_normal(ad_seed(1), i);
        points[i] = 3 * given[i] + 0.5F * (float)ad_random_normal(ad_seed(2), i);
    }
    meanflow_settings settings = short_settings(&domain);
    settings.steps = 0;
    settings.most_steps = 200;
    settings.rate = 0.003;
    train_on(ad_cpu(), &domain, settings);
    ck_assert(model->settings.steps >= 1 && model->settings.steps <= 200);
    const meanflow_condition at = {.given = ad_cast(MATRIX(3, -1, 0, 1), AD_F32)};
    const double peak = -log(0.5 * sqrt(2 * AD_PI));
    ASSERT_VALUES(log_density(MATRIX(3, -3, 0.5, 3), at), 0.1, peak, peak - 0.5, peak);
}

TEST(the_choices_do_not_depend_on_the_device_and_the_cells_not_on_the_threads)
{
    const meanflow_domain domain = {.space = space_number(SPHERE)};
    draw_clumps(&domain.space, 0.3);
    const meanflow_sampling no_jump = {.sampler = &meanflow_no_jump};
    meanflow_settings settings = short_settings(&domain);
    settings.steps = 2;
    settings.threads = 3;
    train_on(ad_cpu(), &domain, settings);
    ad_tensor expected = sample(no_jump, (meanflow_condition){0}, 100);
    settings.threads = 1;
    train_on(other_device(), &domain, settings);
    ad_tape *there = ad_tape_create(other_device(), &error);
    ASSERT_CLOSE(meanflow_sample(model, there, no_jump, (meanflow_condition){0}, ad_seed(9), 100),
                 expected, getenv("TEST_DEVICE") ? 1e-2 : 0);
    ad_tape_destroy(there);
}

TEST(what_does_not_suit_cells_is_refused)
{
    const meanflow_domain domain = mixed_domain();
    meanflow_settings settings = meanflow_default_settings();
    ASSERT_REFUSED(meanflow_model_create(&settings, &domain, NULL, ad_cpu(), AD_F32, &error),
                   "need a model with cells");
    settings = short_settings(&domain);
    model = meanflow_model_create(&settings, &domain, NULL, ad_cpu(), AD_F32, &error);
    sample((meanflow_sampling){0}, (meanflow_condition){0}, 1);
    ASSERT_TAPE_ERROR("must be fitted");
    meanflow_noise(model, tape, ad_seed(0), 1);
    ASSERT_TAPE_ERROR("is its flow's");
    points[0] = 0.5F;
    ASSERT_REFUSED(meanflow_model_fit(model, &data, &error), "coordinate 0 cannot be 0.5");
}
