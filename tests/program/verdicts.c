/* What `eval` says of samples whose faults are known. */
#include "shell.h"

typedef enum { NO_FAULT, SHUFFLED, DROPPED_MODE, IGNORED_CONDITION, SHIFTED, NEAR_COPIES } fault;

/* y follows x, and z follows c. A tenth of the rows lie in a mode of their own, of kind b. */
static void write_rows(const char *path, uint64_t seed, fault wrong)
{
    FILE *file = fopen(path, "w");
    fputs("x,y,z,kind,c\n", file);
    for (int64_t i = 0; i < 1500; i++) {
        double n[5];
        for (int j = 0; j < 5; j++)
            n[j] = ad_random_normal(ad_fold(ad_seed(seed), (uint64_t)j), i);
        const bool is_rare = i % 10 == 0 && wrong != DROPPED_MODE;
        fprintf(file, "%.4f,%.4f,%.4f,%s,%.4f\n",
                n[0] + 12 * is_rare + (wrong == NEAR_COPIES ? 0.01 * n[4] : 0),
                (wrong == SHUFFLED ? n[4] : n[0]) + 0.3 * n[1] + (wrong == SHIFTED ? 0.5 : 0),
                (wrong == IGNORED_CONDITION ? n[4] : n[3]) + 0.3 * n[2], is_rare ? "b" : "a", n[3]);
    }
    fclose(file);
}

static const struct {
    uint64_t seed; /* 1 is that of the training rows */
    fault wrong;
    const char *verdict;
} cases[] = {{3, NO_FAULT, "Good."},
             {1, NO_FAULT, "Bad. 100% of the samples are exact copies"},
             {1, NEAR_COPIES, "Bad. The samples are near copies"},
             {3, SHUFFLED, "goes with the other columns"},
             {3, DROPPED_MODE, "of the real rows have no sample near them, as at x = 1"},
             {3, IGNORED_CONDITION, "only beside their conditions: z does not follow them"},
             {3, SHIFTED, "The column y has the wrong distribution"}};

TEST_EACH(each_fault_is_named, COUNT(cases))
{
    write_rows("train.csv", 1, NO_FAULT);
    write_rows("test.csv", 2, NO_FAULT);
    write_rows("samples.csv", cases[_i].seed, cases[_i].wrong);
    RUNS("meanflow eval train.csv samples.csv --test test.csv --given c --json");
    ASSERT_CONTAINS(out, cases[_i].verdict);
    ASSERT_CONTAINS(out, _i == 0 ? "\"good\": true" : "\"good\": false");
}

TEST(a_few_absurd_values_are_named)
{
    write_rows("real.csv", 1, NO_FAULT);
    write_rows("other.csv", 2, NO_FAULT);
    RUNS("awk -F , -v OFS=, 'NR %% 50 == 0 { $2 = 1e9 } 1' other.csv >wild.csv; meanflow eval "
         "real.csv wild.csv");
    ASSERT_CONTAINS(out,
                    "Bad. In 2% of the samples, y is unlike any real value, as 1000000000 is.");
}

TEST(two_files_alone_will_do)
{
    write_rows("real.csv", 1, NO_FAULT);
    write_rows("other.csv", 2, NO_FAULT);
    RUNS("meanflow eval real.csv other.csv");
    ASSERT_CONTAINS(out, "\nGood.");
    RUNS("meanflow eval real.csv real.csv");
    ASSERT_CONTAINS(out, "\nBad. 50% of the samples are exact copies");
    FAILS(2, "--nfe would have no effect", "meanflow eval real.csv other.csv --nfe 2");
    FAILS(1, "no column 'y'",
          "cut -d, -f1,3- other.csv >less.csv; meanflow eval real.csv less.csv");
}

/* Of two normals that lie d apart, the best classifier gets Phi(d / 2) right, and the
 * Kolmogorov-Smirnov distance is 2 Phi(d / 2) - 1. */
TEST(the_figures_match_their_closed_forms)
{
    for (uint64_t part = 0; part < 2; part++) {
        FILE *file = fopen(part ? "samples.csv" : "real.csv", "w");
        fputs("x,kind\n", file);
        for (int64_t i = 0; i < 6000; i++)
            fprintf(file, "%.6f,%s\n", ad_random_normal(ad_seed(part), i) + 2 * (double)part,
                    i % 10 < 5 + (int64_t)part ? "a" : "b");
        fclose(file);
    }
    RUNS("meanflow eval real.csv samples.csv --json");
    ck_assert_double_eq_tol(reported("all", "classifier", "value"), 0.8413, 0.02);
    ck_assert_double_eq_tol(reported("all", "classifier", "floor"), 0.5, 0.025);
    ck_assert_double_eq_tol(reported("shape error by column", "x", "value"), 0.6827, 0.025);
    ck_assert_double_eq_tol(reported("shape error by column", "kind", "value"), 0.1, 0.025);
}

TEST(an_untrained_run_is_bad_and_a_trained_one_good)
{
    write_rows("data.csv", 1, NO_FAULT);
    write_rows("test.csv", 2, NO_FAULT);
    RUNS("head -n 11 data.csv | tail -n 10 >>test.csv; meanflow train data.csv --holdout 0 --test "
         "test.csv --out run --steps 1 && "
         "meanflow eval run --draws 2 --json");
    ASSERT_CONTAINS(out, "\"good\": false");
    ck_assert_double_eq(reported("all", "duplicate test rows", "value"), 10);
    RUNS("meanflow train data.csv --test test.csv --out run --overwrite --cells 32 --choice-steps "
         "400 --most-steps 200");
    ASSERT_CONTAINS(err, "held-out classifier 0.");
    RUNS("meanflow eval run --draws 2");
    ASSERT_CONTAINS(out, "\nGood.");
}
