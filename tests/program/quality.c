/* Short trainings whose samples must be good. */
#include "data/builtin.h"
#include "data/dataset.h"
#include "shell.h"

/* These test the objectives, which cells would leave little to do. */
#define SHORT "--prior fitted --out run --width 32 --depth 3 --batch 256 --steps 1200 --threads 1"

TEST(clusters_keep_their_shares)
{
    RUNS("meanflow train clusters " SHORT " && meanflow sample run -n 10000 -o samples.npy");
    ad_tensor nearness =
        ad_matmul(numbers_in("samples.npy"), MATRIX(2, 1, -0.5, -0.5, 0, sqrt(0.75), -sqrt(0.75)));
    ASSERT_VALUES(ad_mean(ad_equal(nearness, ad_max(nearness, 1)), 0), 0.03, 0.6, 0.3, 0.1);
}

/* The same two clusters, in one town, and far from the origin at very different scales. */
TEST_EACH(small_regions_and_odd_scales_come_out_as_well_as_any, 2)
{
    FILE *file = fopen("data.csv", "w");
    fputs(_i ? "a,b\n" : "lat,lon\n", file);
    for (int64_t i = 0; i < 6000; i++) {
        double x = 4 * (i % 3 == 0) + ad_random_normal(ad_seed(1), i),
               y = x / 2 + ad_random_normal(ad_seed(2), i);
        fprintf(file, "%.15g,%.15g\n", _i ? 1e9 + 1e-2 * x : 48.1 + 0.01 * x,
                _i ? 1e7 * y : 11.5 + 0.01 * y);
    }
    fclose(file);
    RUNS("meanflow train data.csv " SHORT " && meanflow eval run --draws 20 --json");
    ck_assert_double_lt(reported("all", "mmd fine", "ratio"), 1.2);
    ck_assert_double_gt(reported("all", "mmd fine", "prior"),
                        1.25 * reported("all", "mmd fine", "floor"));
}

TEST(a_small_labelled_table_trains_with_the_default_network)
{
    FILE *file = fopen("data.csv", "w");
    for (int64_t i = 0; i < 340; i++) {
        for (int64_t j = 0; j < 5; j++)
            fprintf(file, "%.3f,",
                    3.0 * (double)((i + j) % 3) + ad_random_normal(ad_seed((uint64_t)j), i));
        fprintf(file, "%d\n", (int)(i % 3));
    }
    fclose(file);
    RUNS("meanflow train data.csv --label 6 --out run --steps 800 --final-rate 1 && meanflow eval "
         "run --draws 20 --json");
    ck_assert_double_lt(reported("all", "mmd coarse", "ratio"), 1.25);
}

TEST(poses_follow_a_condition_that_training_never_saw)
{
    nn_table all = {0};
    ASSERT_OK(read_table(&all, "grasps", (nn_dialect){0}, &error));
    FILE *file = fopen("grasps.csv", "w");
    fputs("x,y,z,qw,qx,qy,qz,radius\n", file);
    for (int64_t i = 0; i < 5000L * 8; i++)
        if (fabs(nn_table_value(&all, i / 8, 7) - 0.07) > 0.01)
            fprintf(file, "%.6f%c", all.values[i], i % 8 == 7 ? '\n' : ',');
    fclose(file);
    nn_table_destroy(&all);

    write_text("unseen.csv", "0.07\n");
    RUNS("meanflow train grasps.csv --manifold se3 --given radius " SHORT
         " && meanflow sample run -n 1000 --given unseen.csv -o poses.csv");
    ad_tensor place = ad_slice(numbers_in("poses.csv"), 1, 0, 2),
              reach = ad_sqrt(ad_dot(place, place));
    ASSERT_VALUES(ad_mean_all(reach), 0.006, 0.08);
    RUNS("meanflow eval run --draws 6 --json");
    ck_assert_double_gt(reported("with conditions", "mmd fine", "shuffled"),
                        1.05 * reported("with conditions", "mmd fine", "value"));
}

/* Positions span centimetres, so in raw units their collapse would not show. */
TEST_EACH(collapsing_any_factor_of_a_product_fails_the_metric, 3)
{
    FILE *file = fopen("collapsed.csv", "w");
    nn_table all = {0};
    ASSERT_OK(read_table(&all, "grasps", (nn_dialect){0}, &error));
    const double centre[] = {0, 0, 0.05, 1, 0, 0, 0, 0};
    for (int64_t i = 0; i < 500L * 8; i++)
        fprintf(file, "%.6f%c", (i % 8 < 3 ? 1 : 2) == _i ? centre[i % 8] : all.values[i],
                i % 8 == 7 ? '\n' : ',');
    fclose(file);
    nn_table_destroy(&all);
    RUNS("meanflow train grasps --out run " TINY
         " && meanflow eval run --data collapsed.csv --draws 4 --json");
    double training_rows_against_it = reported("all", "mmd coarse", "floor");
    ck_assert(_i == 0 ? training_rows_against_it < 0.08 : training_rows_against_it > 0.3);
}

TEST(an_untrained_model_is_called_what_it_is)
{
    FILE *file = fopen("angles.csv", "w");
    for (int64_t i = 0; i < 6L * 3000; i++)
        fprintf(file, "%.3f%c",
                90 + 180 * (double)ad_random_index(ad_seed(1), i, 2) +
                    10 * ad_random_normal(ad_seed(2), i),
                i % 6 == 5 ? '\n' : ',');
    fclose(file);
    RUNS("meanflow train angles.csv --manifold torus --out run --steps 1");
    ASSERT_CONTAINS(err, "training has not helped");
    RUNS("meanflow eval run --draws 10 --json");
    ASSERT_CONTAINS(err, "no better than the prior's noise");
    ck_assert_double_gt(reported("all", "mmd coarse", "ratio"), 1);
    ck_assert_double_gt(reported("all", "mmd fine", "ratio"), 1.05);

    RUNS("meanflow train clusters --overwrite " SHORT " && meanflow eval run --draws 10");
    ck_assert(!strstr(err, "no better"));
}

/* Normal columns, each correlated 0.9 with the one before. */
static void write_wide_table(int64_t rows, int64_t columns)
{
    FILE *file = fopen("wide.npy", "wb");
    nn_write_npy_header(file, "<f4", rows, AD_SHAPE(columns));
    float value = 0;
    for (int64_t i = 0; i < rows * columns; i++) {
        double fresh = ad_random_normal(ad_seed(1), i);
        value = (float)(i % columns == 0 ? fresh : 0.9 * value + sqrt(0.19) * fresh);
        fwrite(&value, sizeof value, 1, file);
    }
    fclose(file);
}

TEST_EACH(wide_tables_keep_their_deviations_and_correlations, 2)
{
    const int64_t columns = _i ? 64 : 32;
    write_wide_table(5000, columns);
    RUNS("meanflow train wide.npy --prior fitted --out run --steps 1000 --batch 128 --depth 1 "
         "--warmup 20 "
         "--threads 1 && meanflow sample run -n 5000 -o samples.npy");
    ad_tensor x = numbers_in("samples.npy");
    ASSERT_VALUES(ad_sqrt(ad_mean_all(ad_square(x))), 0.05, 1);
    ad_tensor standard = ad_layer_norm(ad_transpose(x, 0, 1), AD_NONE, AD_NONE, 0);
    ASSERT_VALUES(ad_mean_all(ad_mul(ad_slice(standard, 0, 0, columns - 1),
                                     ad_slice(standard, 0, 1, columns - 1))),
                  0.05, 0.9);
}

/* Without a bound on its target, it diverges within 700 steps on most seeds. */
TEST_EACH(eulerian_survives_a_thin_curve_of_rotations, 2)
{
    RUNS("meanflow train swiss-roll --prior fitted --method eulerian --steps 700 --final-rate 1 "
         "--seed %d "
         "--threads 1 --out run",
         _i);
    ad_tensor losses = ad_slice(numbers_in("run/log.csv"), 1, 2, 1);
    ck_assert_double_lt(ad_item(ad_slice(losses, 0, 6, 1)), 0.3);
}
