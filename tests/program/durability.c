/* Whatever happens to a run, it ends whole or with a clear error. */
#include "shell.h"

#include <dualtape/meanflow.h>

#define SLOW "--steps 400 --cells 4 --width 16 --batch 32 --threads 2"
/* Starts a trainer as $pid, and waits until it has a run. */
#define IN_BACKGROUND(options) \
    "meanflow train " options  \
    " & pid=$!; until test -e run/settings.json; do kill -0 $pid || exit 9; sleep 0.01; done; "

static void assert_same_state(const char *one, const char *other)
{
    const char *folders[] = {one, other};
    char *bytes[2];
    size_t sizes[2];
    for (int i = 0; i < 2; i++) {
        uint64_t header;
        bytes[i] = read_file(nn_file_in(folders[i], "checkpoint.safetensors").text, &sizes[i]);
        memcpy(&header, bytes[i], sizeof header);
        bytes[i] += 8 + header;
        sizes[i] -= 8 + header;
    }
    ck_assert(sizes[0] == sizes[1] && memcmp(bytes[0], bytes[1], sizes[0]) == 0);
}

TEST(a_trainer_killed_at_random_moments_resumes_to_the_same_bits)
{
    RUNS("meanflow train spiral --out whole " SLOW);
    RUNS(IN_BACKGROUND(
        "spiral --out run --save-every 0 " SLOW) "kill -KILL $pid; wait; meanflow sample run -n 1");
    for (int i = 0; i < 8; i++)
        RUNS("timeout -s KILL %.3f meanflow train --resume run --save-every 0; meanflow sample run "
             "-n 1",
             0.03 + 0.2 * ad_random_uniform(ad_seed(0), i));
    RUNS("meanflow train --resume run && ls run && cut -d, -f1 run/log.csv");
    ck_assert_str_eq(out, "checkpoint.safetensors\nchoices.safetensors\nlog.csv\nsettings."
                          "json\nstep\n100\n200\n300\n400\n");
    assert_same_state("run", "whole");
}

TEST(ctrl_c_saves_and_a_second_trainer_stays_out)
{
    FAILS(1, "stopped and saved at step",
          "set -m; " IN_BACKGROUND("spiral --out run --steps 100000000 --cells 4 --width 8 --batch "
                                   "8") "until test -e run/log.csv; "
                                        "do sleep 0.05; done; "
                                        "meanflow train --resume run "
                                        "2>second; meanflow train "
                                        "spiral --out run "
                                        "--overwrite 2>third; kill "
                                        "-INT $pid; wait $pid");
    ASSERT_CONTAINS(read_file("second", NULL), "another trainer is using it");
    ASSERT_CONTAINS(read_file("third", NULL), "another trainer is using it");
    RUNS("meanflow inspect run");
    ck_assert(!strstr(out, "trained: 0 of"));
}

TEST(a_used_folder_is_never_overwritten_unasked)
{
    RUNS("meanflow train spiral --out run " TINY " && cp -r run copy && echo mine >run/notes.txt");
    FAILS(1, "holds a run already", "meanflow train knot --out run " TINY);
    FAILS(1, "no such file", "meanflow train absent.csv --out run --overwrite " TINY);
    assert_same_state("run", "copy");
    RUNS("meanflow train knot --out run --overwrite " TINY " && cat run/notes.txt");
    FAILS(1, "is not empty", "meanflow train knot --out . " TINY);
}

TEST(resuming_notices_changed_data)
{
    RUNS("seq 100 >data.csv; meanflow train data.csv --out run " TINY
         " && meanflow train --resume run");
    FAILS(1, "data.csv has changed since the run began",
          "seq 101 >data.csv; meanflow train --resume run");
}

TEST(lasting_divergence_keeps_the_last_good_checkpoint)
{
    FAILS(1, "diverged",
          "meanflow train clusters --out run --rate 1e25 --warmup 0 --save-every 0 " SLOW);
    RUNS("meanflow sample run -n 3");
    FAILS(1, "diverged", "meanflow train clusters --out slowly --method fm --rate 30 " SLOW);
}

TEST(failed_writes_are_failures)
{
    RUNS("meanflow train spiral --out run " TINY " && echo old >kept.csv");
    FAILS(1, "No space left", "meanflow sample run -n 5 -o /dev/full");
    FAILS(1, "No space left", "meanflow sample run -n 5 >/dev/full");
    FAILS(1, "No space left", "meanflow inspect run >/dev/full");
    FAILS(1, "Broken pipe", "meanflow sample run -n 1000000000 | head -1");
    FAILS(1, "File too large", "ulimit -f 4; meanflow sample run -n 5000 -o kept.csv");
    ck_assert_str_eq(read_file("kept.csv", NULL), "old\n");
    FAILS(1, "File too large", "ulimit -f 4; meanflow train spiral --out small " TINY);
    FAILS(1, "this is not a run", "meanflow sample small -n 1");

    RUNS("rm -r run; " IN_BACKGROUND("spiral --out run " SLOW
                                     " --steps 100000") "kill -KILL $pid; wait; cp -r run copy");
    FAILS(1, "File too large", "ulimit -f 4; meanflow train --resume run --save-every 0");
    assert_same_state("run", "copy");
}

static const char *const files[] = {"settings.json", "checkpoint.safetensors", "rows.safetensors",
                                    "log.csv"};

TEST_EACH(a_damaged_file_is_named_or_does_no_harm, COUNT(files))
{
    const char *use = "meanflow plot run -n 20 -o p.png && meanflow sample run -n 5 && meanflow "
                      "eval run --draws 1 --rows 20 | grep mmd";
    if (strcmp(files[_i], "rows.safetensors") == 0) {
        use = "meanflow eval run --draws 1 | grep mmd";
        RUNS("cp -r \"$TEST_SOURCES/stored/format-1\" run && %s", use);
    } else {
        RUNS("seq 100 >data.csv; meanflow train data.csv --out run " TINY " && %s", use);
    }
    const char *expected = out;
    nn_path path = nn_file_in("run", files[_i]);
    size_t size;
    char *bytes = read_file(path.text, &size);
    for (int trial = 0; trial < 12; trial++) {
        size_t at = trial == 0 ? 0 : (size_t)ad_random_index(ad_seed(1), trial, (int64_t)size);
        char flip = (char)(trial % 2);
        bytes[at] = (char)(bytes[at] ^ flip);
        write_bytes(path.text, bytes, flip ? size : at);
        bytes[at] = (char)(bytes[at] ^ flip);
        int status = shell("%s", use);
        ck_assert_msg(status == 0 ? strcmp(out, expected) == 0
                                  : status == 1 && strstr(err, files[_i]),
                      "byte %zu, status %d: %s", at, status, err);
    }
}

TEST(a_run_from_a_later_version_is_refused)
{
    RUNS("meanflow train spiral --out run " TINY
         " && sed -i 's/$/\\r/' run/settings.json && meanflow sample run -n 1");
    FAILS(1, "its format is 3",
          "sed -i 's/\"format\": 2/\"format\": 3/' run/settings.json; meanflow sample run -n 1");
}
