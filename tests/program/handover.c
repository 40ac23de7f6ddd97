/* A run holds the model alone, and finds its data again. */
#include "shell.h"

static void train_in_project(const char *options)
{
    RUNS("mkdir -p project/data && seq 200 | awk 'BEGIN { print \"notes\\nx;y;size\" } { print "
         "sin($1) \";\" ($1 == 7 ? \"?\" : $1 * $1) \";\" $1 %% 9 }' >project/data/t.txt &&"
         "meanflow train \"$PWD/project/data/t.txt\" --header 2 --missing '?' --given size --out "
         "project/runs/a " TINY " %s",
         options);
}

/* Without the speed, which varies. */
#define SCORES "--draws 2 --rows 50 | grep -v microseconds"

TEST(a_run_holds_no_rows_and_no_absolute_path_and_moves_with_its_data)
{
    train_in_project("");
    RUNS("ls -A project/runs/a; ! grep -rF \"$PWD\" project/runs && grep -c '\"../../data/t.txt\"' "
         "project/runs/a/settings.json");
    ck_assert_str_eq(out,
                     "checkpoint.safetensors\nchoices.safetensors\nlog.csv\nsettings.json\n1\n");
    RUNS("meanflow eval project/runs/a " SCORES
         " >before && mv project moved && cd moved/data && meanflow eval ../runs/a " SCORES
         " | cmp - ../../before");
}

TEST(data_that_has_moved_is_found_beside_the_run_or_by_the_option)
{
    train_in_project("");
    RUNS("meanflow eval project/runs/a " SCORES " >before && mv project/data/t.txt renamed.txt");
    FAILS(1, "name it with --data", "meanflow eval project/runs/a");
    RUNS("meanflow eval project/runs/a --data renamed.txt " SCORES " | cmp - before");
    RUNS("meanflow plot project/runs/a --data renamed.txt -o a.png && meanflow train --resume "
         "project/runs/a --data renamed.txt");
    RUNS("cp renamed.txt project/runs/t.txt && meanflow eval project/runs/a " SCORES
         " | cmp - before");
    FAILS(1, "has changed", "echo '1;2;3' >>project/runs/t.txt && meanflow eval project/runs/a");
}

TEST(eval_without_the_training_data_leaves_out_what_needs_it)
{
    train_in_project("");
    RUNS("sed 1d project/data/t.txt | tail -n +2 | tail -n 90 >new.txt && rm -r project/data && "
         "meanflow eval project/runs/a --data new.txt --draws 2 --rows 50 --nll --json");
    ASSERT_CONTAINS(err, "are left out");
    ck_assert_double_gt(reported("all", "mmd coarse", "value"), 0);
    ASSERT_CONTAINS(out, "negative log-likelihood");
    ck_assert(!strstr(out, "floor") && !strstr(out, "nearest"));
}

TEST(replacing_a_run_of_format_1_removes_its_rows)
{
    RUNS("cp -r \"$TEST_SOURCES/stored/format-1\" run && meanflow train spiral --out run "
         "--overwrite " TINY " && test ! -e run/rows.safetensors");
}

TEST(other_data_is_never_taken_for_the_runs_own)
{
    RUNS("meanflow train clusters --out builtin " TINY);
    FAILS(1, "not trained on checkerboard", "meanflow train --resume builtin --data checkerboard");
    train_in_project("");
    FAILS(1, "not trained on clusters", "meanflow plot project/runs/a --data clusters -o a.png");
    RUNS("meanflow eval project/runs/a " SCORES
         " >before && meanflow eval project/runs/a --data project/data/t.txt " SCORES
         " | cmp - before");
    RUNS("mv project/data/t.txt project/runs/a && seq 9 >t.txt && meanflow eval "
         "project/runs/a " SCORES " | cmp - before");
}
