/* The program gives the same results wherever it runs. */
#include "processors.h"
#include "shell.h"

#include <dualtape/meanflow.h>
#include <locale.h>

TEST(the_hosts_locale_has_no_effect)
{
    RUNS("localedef -i de_DE -f ISO-8859-1 ./de_DE && seq 1.5 60 >data.csv && meanflow train "
         "data.csv --out plain " TINY " --rate 0.5 && meanflow sample plain -n 3 -o plain.csv");
    ck_assert(setenv("LOCPATH", ".", 1) == 0 && setlocale(LC_NUMERIC, "de_DE"));
    char *train[] = {"",          "train",      "data.csv",    "-o",         "run", "--steps=3",
                     "--width=8", "--batch=16", "--threads=1", "--rate=0.5", "-q"};
    char *sample[] = {"", "sample", "run", "-n3", "-osamples.csv"};
    ck_assert(meanflow_main(COUNT(train), train, NULL) == 0 &&
              meanflow_main(COUNT(sample), sample, NULL) == 0);
    ck_assert_int_eq(*localeconv()->decimal_point, ',');
    RUNS("cmp plain.csv samples.csv");
}

TEST(a_launcher_of_one_process_changes_nothing)
{
    RUNS("export PMI_SIZE=1 PMI_RANK=0; meanflow compare spiral --out c --train '" TINY
         "' --eval '--draws 2 --rows 20'");
    RUNS("SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0 meanflow train spiral --out run " TINY);
    FAILS(2, "compare runs in one process", "PMI_SIZE=2 meanflow compare spiral --out d");
}

TEST(threads_follow_a_containers_quota)
{
    RUNS("mkdir -p groups/pod/box groups/cpu/job; echo 0::/pod/box >unified; echo '250000 100000' "
         ">groups/pod/cpu.max; "
         "echo 'max 100000' >groups/pod/box/cpu.max; printf '5:cpuset:/\\n4:cpu,cpuacct:/job\\n' "
         ">split; "
         "echo 50000 >groups/cpu/job/cpu.cfs_quota_us; echo 100000 "
         ">groups/cpu/job/cpu.cfs_period_us; echo 0::/ >root");
    ck_assert_double_eq(ad_processor_quota("unified", "groups"), 2.5);
    ck_assert_double_eq(ad_processor_quota("split", "groups"), 0.5);
    ck_assert(isinf(ad_processor_quota("root", "groups")));
    write_text("groups/cpu.max", "100000 100000\n");
    ck_assert_double_eq(ad_processor_quota("root", "groups"), 1);
}

/* NFS shares a lock only on a file that is open for writing. */
TEST(the_lock_is_on_a_file)
{
    RUNS("meanflow train spiral --out run " TINY);
    FAILS(1, "another trainer is using it", "flock run/.dualtape-lock meanflow train --resume run");
}

TEST(escape_codes_are_shown_as_text)
{
    write_text("data.csv", "a\033[2J,kind\n1,x\033]0;y\a\n2,\xC2\x9Bz\n3,z\n4,z\n");
    FAILS(1, "a\\x1B[2J", "meanflow inspect data.csv --columns absent");
    RUNS("meanflow train data.csv --label kind --out run " TINY);
    ck_assert(!strpbrk(err, "\033\a\x9B"));
    FAILS(1, "x\\x1B]0;y\\x07, z, \\xC2\\x9Bz", "meanflow sample run -n 1 --class absent");
}
