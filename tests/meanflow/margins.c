/* From a column's values to scores and back, on columns of many shapes. */
#include "normal.h"
#include "support.h"

enum { ROWS = 3000 };
enum {
    NORMAL,
    UNIFORM,
    LOG_NORMAL,
    CAUCHY,
    COUNTS,
    PRICES,
    ZEROS,
    HOURS,
    SENTINEL,
    NEGATIVE,
    TINY_UNITS,
    SHAPES
};

static double draw(int shape, int64_t row)
{
    const double z = ad_random_normal(ad_seed(1), row), u = ad_random_uniform(ad_seed(2), row);
    const double all[SHAPES] = {[NORMAL] = z,
                                [UNIFORM] = 6 * u - 3,
                                [LOG_NORMAL] = exp(2 * z),
                                [CAUCHY] = tan(3.1 * (u - 0.5)),
                                [COUNTS] = floor(20 * exp(z)),
                                [PRICES] = round(20 * 20 * exp(z / 2)) / 20,
                                [ZEROS] = u < 0.4 ? 0 : exp(z),
                                [HOURS] = u < 0.3   ? 40
                                          : u < 0.4 ? 41
                                                    : round(40 + 12 * z),
                                [SENTINEL] = u < 0.1 ? -999 : 50 + z,
                                [NEGATIVE] = -exp(z),
                                [TINY_UNITS] = 1e-12 * (3 + z / 2)};
    return all[shape];
}

static meanflow_schema schema;
static double values[ROWS];

static const meanflow_column *fitted(int shape, meanflow_column_options options)
{
    for (int64_t row = 0; row < ROWS; row++)
        values[row] = draw(shape, row);
    const nn_table table = {
        .path = "", .rows = ROWS, .columns = 1, .values = values, .row_shape = AD_SHAPE(1)};
    options.label_column = -1;
    meanflow_schema_destroy(&schema);
    ASSERT_OK(meanflow_infer_schema(&schema, &table, &options, &error));
    return schema.columns;
}

static bool is_atom(const meanflow_margin *m, double value)
{
    const int64_t i = count_below(m->atoms, m->atom_count, value);
    return i < m->atom_count && m->atoms[i] == value;
}

TEST(the_normal_quantile_undoes_the_distribution)
{
    for (int i = -300; i <= 50; i++)
        ck_assert_double_eq_tol(normal_quantile(normal_cdf(i / 10.0)), i / 10.0, 1e-6);
}

TEST_EACH(every_value_comes_back_and_scores_have_unit_size, SHAPES)
{
    const meanflow_column *c = fitted(_i, (meanflow_column_options){0});
    double squares = 0, count = 0, worst = 0;
    for (int64_t row = 0; row < ROWS; row++) {
        const double moved = meanflow_unround(c, values[row], ad_random_uniform(ad_seed(3), row));
        const float score = (float)meanflow_score_of(c, moved);
        const double miss = fabs(meanflow_value_of(c, score) - values[row]);
        worst = fmax(worst, c->margin->step > 0 ? miss : miss / (fabs(values[row]) + c->scale));
        squares += is_atom(c->margin, values[row]) ? 0 : score * score;
        count += !is_atom(c->margin, values[row]);
    }
    ck_assert_double_le(worst, c->margin->step > 0 ? 0 : 1e-5);
    ck_assert_double_eq_tol(squares / count, 1, 0.1);
    ck_assert_int_eq(c->gaps, 0);
}

TEST_EACH(any_score_gives_a_value_that_the_column_can_have_and_no_atom, SHAPES)
{
    const meanflow_column *c = fitted(_i, (meanflow_column_options){0});
    const bool is_signed =
        _i == NORMAL || _i == UNIFORM || _i == CAUCHY || _i == NEGATIVE || _i == HOURS;
    double before = -INFINITY;
    for (int i = -4000; i <= 4000; i++) {
        const double value = meanflow_value_of(c, i / 499.7);
        if (value < before || !meanflow_is_possible(c, value) || (!is_signed && value < 0) ||
            (_i == NEGATIVE && value > 0) || (_i == UNIFORM && fabs(value) > 3) ||
            ((_i == COUNTS || _i == HOURS) && value != round(value)) ||
            (_i == PRICES && fabs(20 * value - round(20 * value)) > 1e-9) ||
            (_i == HOURS && is_atom(c->margin, value)))
            ck_abort_msg("the score %g gives %.17g", i / 499.7, value);
        before = value;
    }
}

TEST_EACH(the_jacobian_is_the_slope_of_the_scores, SHAPES)
{
    const meanflow_column *c = fitted(_i, (meanflow_column_options){.kinds = "1=real"});
    for (int i = 0; i < 50; i++) {
        const float score = (float)(3 * ad_random_uniform(ad_seed(4), i) - 0.3);
        const double slope =
            (meanflow_value_of(c, score + 1e-7) - meanflow_value_of(c, score - 1e-7)) / 2e-7;
        ck_assert_double_eq_tol(meanflow_log_jacobian(&schema, &score), -log(slope), 1e-4);
    }
}

TEST(spikes_and_steps_are_found_only_where_they_are)
{
    const struct {
        int shape;
        int64_t atoms;
        double first, step;
    } cases[] = {{NORMAL, 0},   {COUNTS, 0, 0, 1}, {PRICES, 0, 0, 0.05},
                 {ZEROS, 1, 0}, {HOURS, 2, 40, 1}, {SENTINEL, 1, -999}};
    for (int i = 0; i < COUNT(cases); i++) {
        const meanflow_margin *m = fitted(cases[i].shape, (meanflow_column_options){0})->margin;
        ck_assert_msg(m->atom_count == cases[i].atoms && m->step == cases[i].step &&
                          (m->atom_count == 0 || m->atoms[0] == cases[i].first),
                      "case %d", i);
    }
}

TEST(given_bounds_hold_and_make_outliers_of_the_rest)
{
    const meanflow_column *c = fitted(NORMAL, (meanflow_column_options){.bounds = "1=-2:"});
    int64_t below = 0;
    for (int64_t row = 0; row < ROWS; row++)
        below += values[row] < -2;
    ck_assert(c->margin->outliers == below && below > 0);
    ck_assert(meanflow_value_of(c, -50) >= -2 && meanflow_value_of(c, 50) > 10);
}
