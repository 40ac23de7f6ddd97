/* Tables as people have them: every useful column comes back in its own form. */
#include "shell.h"

#define QUICK "--out run --cells 64 --choice-steps 400 --most-steps 200"

static double normal(uint64_t stream, int64_t row)
{
    return ad_random_normal(ad_seed(stream), row);
}

static double uniform(uint64_t stream, int64_t row)
{
    return ad_random_uniform(ad_seed(stream), row);
}

/* The share of the rows of samples.csv for which an awk condition holds. */
static double share_where(const char *condition)
{
    RUNS("LC_ALL=C awk -F , 'NR > 1 { n += (%s) } END { print n / (NR - 1) }' samples.csv",
         condition);
    return strtod(out, NULL);
}

static ad_tensor sampled_column(int64_t column)
{
    return ad_slice(numbers_in("samples.csv"), 1, column, 1);
}

TEST(outliers_in_a_condition_spoil_nothing_and_are_named)
{
    FILE *file = fopen("data.csv", "w");
    fputs("p,x\n", file);
    for (int64_t i = 0; i < 2000; i++)
        fprintf(file, "%.5f,%.5f\n", 10 * uniform(1, i),
                i % 200 == 7 ? 1e7 : 10 * uniform(1, i) + 0.1 * normal(2, i));
    fclose(file);
    RUNS("meanflow train data.csv --given x " QUICK);
    ASSERT_CONTAINS(err, "line 9 has an outlier, taken as missing: x is 10000000");
    ASSERT_CONTAINS(err, "10 outliers above");
    RUNS("printf 'x\\n2\\n' >given.csv; meanflow sample run -n 4000 --given given.csv -o "
         "samples.csv");
    ASSERT_VALUES(ad_mean_all(sampled_column(0)), 0.03, 2);
    ASSERT_VALUES(ad_sqrt(ad_mean_all(ad_square(ad_shift(sampled_column(0), -2)))), 0.03, 0.1);
}

TEST(one_wild_temperature_is_never_drawn_and_scores_lowest)
{
    FILE *file = fopen("data.csv", "w");
    fputs("temperature\n1e9\n", file);
    for (int64_t i = 0; i < 3000; i++)
        fprintf(file, "%.2f\n", (i % 2 ? 15 : 25) + normal(1, i));
    fclose(file);
    RUNS("meanflow train data.csv " QUICK " && meanflow sample run -n 4000 -o samples.csv");
    ASSERT_CONTAINS(err, "1 outlier above");
    ck_assert_double_gt(share_where("$1 > 12 && $1 < 18"), 0.46);
    ck_assert_double_gt(share_where("$1 > 22 && $1 < 28"), 0.46);
    RUNS("head -n 3 data.csv >two.csv; meanflow score run two.csv | tail -n 2");
    char *second = NULL;
    ck_assert(strtod(out, &second) < -1e6 && strtod(second, NULL) > -8);
}

static void write_patients(void)
{
    FILE *file = fopen("data.csv", "w");
    fputs("patient_id,month,cost,seen,born,rate,fee,sex,smokes,note,zip\n", file);
    for (int i = 0; i < 1500; i++) {
        const bool smokes = uniform(3, i) < (i % 3 ? 0.1 : 0.7);
        const int month = 1 + (int)(12 * uniform(1, i)), day = 1 + (int)(28 * uniform(4, i));
        fprintf(
            file, "%d,%d,%.3f,2020%02d%02d,%d-%02d-%02d,%d%%,$%.2f,%s,%s,\"call %d, later\",%05d\n",
            7000 + i / 2, month, uniform(2, i) < 0.4 ? 0 : exp(normal(5, i)), month, day,
            1950 + (int)(40 * uniform(6, i)), month, day, (int)(101 * uniform(7, i)),
            3.5 * exp(normal(8, i)), i % 3 ? "F" : "M", smokes ? "yes" : "no", i, 501 * (i % 4));
    }
    fclose(file);
}

TEST(each_column_comes_back_in_its_own_form)
{
    write_patients();
    RUNS("meanflow train data.csv " QUICK
         " && meanflow sample run -n 5000 -o samples.csv && head -n 1 samples.csv");
    ASSERT_CONTAINS(err, "not used: patient_id (an identifier), note (identifiers or free text)");
    ck_assert_str_eq(out, "month,cost,seen,born,rate,fee,sex,smokes,zip\n");
    RUNS("! tail -n +2 samples.csv | grep -Ev "
         "'^([1-9]|1[012]),[0-9]+[.][0-9]{3},20(19|20|21)[01][0-9][0-3][0-9],"
         "19[4-9][0-9]-[01][0-9]-[0-3][0-9],([0-9]{1,2}|100)%%,[$][0-9]+[.][0-9]{2},[FM],(yes|no),"
         "0(0000|0501|1002|1503)$' >&2");
    ck_assert_double_eq_tol(share_where("$2 == 0"), 0.4, 0.04);
    ck_assert_double_eq_tol(share_where("$7 == \"M\" && $8 == \"yes\""), 0.7 / 3, 0.04);
    ck_assert_double_gt(share_where("($1 - substr($3, 5, 2)) ^ 2 <= 1"), 0.9);
    RUNS("meanflow score run samples.csv | grep -Ec 'NA|inf'; meanflow plot run -o a.png");
    ck_assert_str_eq(out, "0\n");
}

TEST(options_override_what_was_found)
{
    write_patients();
    RUNS("meanflow inspect data.csv --kind patient_id=whole,month=category,seen=real --bounds "
         "cost=:50 --ignore rate..fee,9-10 --given sex,born");
    ASSERT_CONTAINS(out, "euclidean: patient_id, month, cost, seen, zip\n");
    ASSERT_CONTAINS(out, "month: categories 1, 2, 3, 4, 5 and 7 more");
    ASSERT_CONTAINS(out, "cost: numbers in steps of 0.001, at most 50.000; often exactly 0.000\n");
    ASSERT_CONTAINS(out, "given: sex, born\n  sex: categories F, M\n  born: dates like 19");
    ASSERT_CONTAINS(err, "rate (ignored), fee (ignored), smokes (ignored), note (ignored)");
    FAILS(1, "note has more than 1000 categories", "meanflow inspect data.csv --columns note");
    RUNS("meanflow train data.csv --prior fitted --out run " TINY);
    ASSERT_CONTAINS(err, "sex (text, which needs --prior cells)");
}

TEST(categories_are_conditions_too)
{
    write_patients();
    RUNS("meanflow train data.csv --columns smokes,fee --given sex,month,born " QUICK
         " && printf 'born,sex,month\\n1970-05-06,M,5\\n' >given.csv && meanflow sample run -n "
         "2000 --given given.csv -o samples.csv");
    ck_assert_double_eq(share_where("$1 == 5 && $2 == \"1970-05-06\" && $4 == \"M\""), 1);
    ck_assert_double_eq_tol(share_where("$5 == \"yes\""), 0.7, 0.15);
    FAILS(1, "line 2, column 2 (sex): 'X' is not a category",
          "sed -i s/,M,/,X,/ given.csv; meanflow sample run -n 1 --given given.csv");
}

static const char *const dates[][2] = {
    {"2021-03-%02d 07:05", "2021-03-[0-9]{2} 07:05"},
    {"2021-03-%02dT23:59:58.250Z", "2021-03-[0-9]{2}T23:59:58.250Z"},
    {"%02d.03.2021", "[0-9]{2}.03.2021"},
    {"3/%d/2021", "03/[0-9]{2}/2021"},
    {"%d/3/2021", "[0-9]{2}/03/2021"},
    {"19%02d-07-01", "19[0-9]{2}-07-01"},
    {"08:%02d", "08:[0-9]{2}"},
    {"-€%d", "-€[0-9]+"},
    {"\"$1,0%02d.50\"", "[$]10[0-9]{2}.50"},
    {"%d kg", "[0-9]+ kg"}};

TEST_EACH(dates_and_units_keep_their_forms, COUNT(dates))
{
    RUNS("(echo x,when; for i in $(seq 100); do printf '%%d.5,%s\\n' $i $((1 + i %% 25)); done) "
         ">data.csv && "
         "meanflow train data.csv --out run " TINY
         " && meanflow sample run -n 50 | grep -Ec -- ',%s$'",
         dates[_i][0], dates[_i][1]);
    ck_assert_str_eq(out, "50\n");
}

TEST(dates_in_doubt_are_left_out_until_the_order_is_given)
{
    write_text("data.csv", "x,when\n1,01/02/2020\n2,03/04/2020\n4,03/05/2020\n");
    RUNS("meanflow inspect data.csv");
    ASSERT_CONTAINS(err, "when (dates that need --kind COLUMN=day-first");
    RUNS("meanflow inspect data.csv --kind when=day-first");
    ASSERT_CONTAINS(out, "when: dates like");
}

TEST(values_of_single_rows_stay_out_of_the_samples)
{
    FILE *file = fopen("data.csv", "w");
    fputs("email,refund,paid,code,region\n", file);
    for (int i = 0; i < 400; i++) {
        fprintf(file, i % 5 ? "unknown" : "user%d@example.org", i);
        fprintf(file, ",%.2f,%s,%s,%s\n", i % 25 ? 0 : 100 * exp(normal(1, i)), i % 2 ? "yes" : "",
                (const char *[]){"007", "07", "7"}[i % 3],
                (const char *[]){"NA", "EU", "AS", ""}[i / 7 % 4]);
    }
    fclose(file);
    RUNS("meanflow train data.csv " QUICK
         " && meanflow sample run -n 4000 --gaps -o samples.csv && head -n 1 samples.csv");
    ck_assert_str_eq(out, "refund,paid,code,region\n");
    ck_assert_double_eq_tol(share_where("$2 == \"\""), 0.5, 0.06);
    ck_assert_double_eq_tol(share_where("$3 \"\" == \"07\""), 1.0 / 3, 0.06);
    ck_assert_double_eq_tol(share_where("$4 == \"NA\""), 0.25, 0.06);
    RUNS("cut -d, -f1 samples.csv | sort -u | wc -l");
    ck_assert_double_gt(strtod(out, NULL), 80);
    FAILS(1, "email holds identifiers or free text", "meanflow inspect data.csv --columns email");
}

TEST(a_survey_without_numbers_is_a_table)
{
    RUNS("(echo 'Our survey,'; echo colour,pet; for i in $(seq 100); do echo red,cat; echo "
         "'blue,=dog'; done) "
         ">data.csv && "
         "meanflow train data.csv " QUICK " && meanflow sample run -n 1000 -o samples.csv && "
         "meanflow eval run --nll --draws 2 --json");
    ck_assert_double_eq_tol(reported("all", "negative log-likelihood", "value"), log(2), 0.1);
    ck_assert_double_gt(share_where("$0 == \"red,cat\" || $0 == \"blue,\\047=dog\""), 0.97);
}

static const char *const surveys[] = {"colour;pet\nred;cat, old\ndark blue;dog, old\n",
                                      "colour\tpet\nred\tcat, old\ndark blue\tdog; old\n",
                                      "colour,pet\nred,cat\ndark blue,dog; old\n"};

TEST_EACH(words_alone_show_their_delimiter, COUNT(surveys))
{
    write_text("data.csv", surveys[_i]);
    RUNS("for i in $(seq 5); do tail -n 2 data.csv; done >more; cat more >>data.csv; meanflow "
         "inspect data.csv");
    ASSERT_CONTAINS(out, "euclidean: colour, pet\n");
    ASSERT_CONTAINS(out, "colour: categories dark blue, red\n");
}

/* Four columns that move together, and a place; each cell is missing with a chance of 15%. */
TEST(every_row_with_gaps_is_used_and_samples_are_complete)
{
    FILE *file = fopen("data.csv", "w");
    fputs("a,b,c,d,lat,lon\n", file);
    for (int64_t i = 0; i < 2000L * 6; i++) {
        if (uniform(1, i) > 0.15)
            fprintf(file, "%.4f", (i % 6 < 4 ? 0 : 30) + normal(2, i / 6) + 0.3 * normal(3, i));
        fputc(i % 6 == 5 ? '\n' : ',', file);
    }
    fclose(file);
    RUNS("meanflow train data.csv " QUICK " && meanflow sample run -n 4000 -o samples.csv");
    ASSERT_CONTAINS(err, "1600 for training, 200 for validation, 200 for testing");
    ASSERT_VALUES(ad_sqrt(ad_mean_all(
                      ad_square(ad_sub(sampled_column(0), ad_shift(sampled_column(4), -30))))),
                  0.05, 0.3 * M_SQRT2);
    RUNS("meanflow eval run samples.csv | tail -n 1 && meanflow eval run --draws 2 --nll | tail -n "
         "1");
    ck_assert_msg(!strstr(out, "Bad"), "%s", out);
    RUNS("meanflow sample run -n 4000 --gaps -o samples.csv");
    ck_assert_double_eq_tol(share_where("$2 == \"NA\""), 0.15, 0.03);
}

/* Ten skewed columns that depend on each other, with as many rows to test as to train on. */
TEST_EACH(a_few_rows_are_not_handed_back, 2)
{
    const int64_t rows = _i ? 200 : 50;
    for (int64_t part = 0; part < 2; part++) {
        FILE *file = fopen(part ? "test.csv" : "data.csv", "w");
        for (int64_t i = part * rows * 10; i < (part + 1) * rows * 10; i++)
            fprintf(file, "%.4f%c", exp(0.5 * normal(1, i / 10) + 0.4 * normal(2, i)),
                    i % 10 == 9 ? '\n' : ',');
        fclose(file);
    }
    RUNS("meanflow train data.csv --holdout 0 --test test.csv --out run && meanflow eval run "
         "--draws 2 --json");
    ck_assert_double_le(reported("all", "copying", "value"), 0.65);
}

TEST(a_run_whose_choices_are_lost_or_swapped_is_refused)
{
    RUNS("meanflow train spiral --out run " TINY
         " && meanflow train spiral --seed 1 --out other " TINY);
    FAILS(1, "choices.safetensors belongs to another run",
          "cp other/choices.safetensors run; meanflow sample run -n 1");
    FAILS(1, "choices.safetensors", "rm run/choices.safetensors; meanflow sample run -n 1");
    RUNS("meanflow train spiral --prior fitted --out other --overwrite " TINY
         " && test ! -e other/choices.safetensors");
}
