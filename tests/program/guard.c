/* No command loses a user's file. */
#include "shell.h"

#include <png.h>

#define QUICK_COMPARISON "--case fm --train '" TINY "' --eval '--draws 2 --rows 50'"
#define TINY_DIT TINY " --depth 1"

static void write_pictures(void)
{
    RUNS("mkdir -p home/pictures/a");
    for (int i = 0; i < 4; i++) {
        unsigned char pixels[64] = {(unsigned char)(50 * i)};
        png_image png = {.version = PNG_IMAGE_VERSION, .width = 8, .height = 8};
        char path[64];
        snprintf(path, sizeof path, "home/pictures/a/%d.png", i);
        ck_assert(png_image_write_to_file(&png, path, 0, pixels, 0, NULL));
    }
}

/* The command fails, and every file is as it was. */
#define SPARES(message, command)                                            \
    do {                                                                    \
        RUNS("find home -type f | sort | xargs cksum >before");             \
        FAILS(1, message, "cd home; " command);                             \
        RUNS("find home -type f | sort | xargs cksum | diff before - >&2"); \
    } while (0)

TEST(no_command_writes_over_what_it_reads)
{
    RUNS("mkdir -p home/c home/p; cd home; seq 100 | tee c/table.csv >p/log.csv; ln -s c/table.csv "
         "link.csv");
    SPARES("c/table.csv is an input", "meanflow compare c/table.csv --out c " QUICK_COMPARISON);
    SPARES("c/table.csv is an input", "meanflow compare 'x: link.csv' --out c " QUICK_COMPARISON);
    SPARES("c/table.csv is an input", "meanflow compare spiral --out c --eval '--data link.csv'");
    SPARES("p/log.csv is an input", "meanflow train p/log.csv --out p --overwrite " TINY);

    RUNS("cd home; meanflow train spiral --out run " TINY " --cells 4 --steps 400");
    SPARES("run/log.csv is an input",
           "meanflow train run/log.csv --columns loss --out run --overwrite " TINY);
    RUNS("cd home; meanflow train knot --out other " TINY "; ln -s run/log.csv alias.csv");
    SPARES("or of another", "meanflow sample other -n 1 -o run/log.csv");
    SPARES("or of another", "meanflow sample other -n 1 -o alias.csv");
    SPARES("or of another", "meanflow plot other -o run/preview.png");
}

TEST(only_our_own_files_are_replaced)
{
    RUNS("mkdir -p home/app home/c; cd home; echo '{\"theme\": 1}' >app/settings.json; echo mine "
         ">c/table.md");
    SPARES("settings.json is in the way", "meanflow train spiral --out app --overwrite " TINY);
    SPARES("is not empty", "meanflow train spiral --out app " TINY);
    SPARES("table.md is in the way", "meanflow compare spiral --out c " QUICK_COMPARISON);
    RUNS("cd home; mv c/table.md c/spiral.fm.0.json");
    SPARES("0.json is in the way", "meanflow compare spiral --out c " QUICK_COMPARISON);

    RUNS("cd home; meanflow train spiral --out run " TINY " && echo mine >run/preview.png && "
         "meanflow train knot --out run --overwrite " TINY " && mv run/preview.png run/log.csv");
    SPARES("log.csv is in the way", "meanflow train spiral --out run --overwrite " TINY);
}

TEST(only_our_own_temporary_files_are_removed)
{
    RUNS("mkdir -p home/run; cd home/run; touch log.csv_2025.partial log.csv.2025.partial "
         ".log.csv.partial");
    SPARES("is not empty", "meanflow train spiral --out run " TINY);
    RUNS("cd home; touch run/.log.csv.dualtape-77.partial; meanflow train spiral --out run "
         "--overwrite " TINY " && meanflow train --resume run && LC_ALL=C ls -A run | xargs");
    ck_assert_str_eq(
        out,
        ".log.csv.partial checkpoint.safetensors choices.safetensors log.csv log.csv.2025.partial "
        "log.csv_2025.partial settings.json\n");
    RUNS("cd home; echo old >big.csv; set -m; meanflow sample run -n 2000000000 -o big.csv & "
         "until test -s .big.csv.*; do sleep 0.01; done; kill -INT $!; wait; ls -A; cat big.csv");
    ck_assert_str_eq(out, "big.csv\nrun\nold\n");
}

TEST(data_is_known_after_it_has_moved)
{
    write_pictures();
    RUNS("cd home; mkdir a; seq 100 >a/data.csv; meanflow train a/data.csv --out a/run " TINY
         " && mv a b && cp b/data.csv b/copy.csv && echo 101 >>b/data.csv");
    SPARES("is an input", "meanflow sample b/run -n 1 -o b/data.csv");
    SPARES("is an input", "meanflow sample b/run -n 1 -o b/copy.csv");
    RUNS("cd home; meanflow sample b/run -n 1 -o b/s.csv && meanflow sample b/run -n 2 -o b/s.csv");

    RUNS("cd home; meanflow train pictures --out run " TINY_DIT);
    SPARES("among the images", "meanflow sample run -n 1 -o pictures/a/0.png");
    SPARES("among the images", "meanflow plot run -o pictures/new.png");
    RUNS("cd home; mv pictures renamed");
    SPARES("is an input", "meanflow sample run -n 1 -o renamed/a/0.png");
}

TEST(a_run_may_lie_among_its_pictures)
{
    write_pictures();
    RUNS("cd home; meanflow train pictures --out pictures/run " TINY_DIT
         " && test -s pictures/run/preview.png && meanflow train --resume pictures/run");
    ASSERT_CONTAINS(err, "rows: 4 for training");
    SPARES("among the images", "meanflow train pictures --out pictures --overwrite " TINY_DIT);
    RUNS("cd home; meanflow train pictures --out pictures/a --overwrite " TINY_DIT
         " && meanflow train --resume pictures/a");
    SPARES("among the images", "meanflow compare pictures --out pictures/new/c");
}

TEST(a_good_run_stays_until_its_replacement_has_finished)
{
    RUNS("mkdir home; cd home; meanflow train spiral --out run " TINY);
    SPARES("diverged", "meanflow train clusters --out run --overwrite --steps 100 --rate 1e25 "
                       "--warmup 0 --save-every 0");
    SPARES("File too large", "ulimit -f 4; meanflow train clusters --out run --overwrite " TINY);

    FAILS(1, "the old run stays",
          "cd home; set -m; meanflow train knot --out run --overwrite " TINY
          " --cells 4 --steps 4000 & "
          "until test -e run/.dualtape-draft/settings.json; do sleep 0.002; done; kill -INT $!; "
          "wait $!");
    RUNS("cd home; meanflow sample run -n 1 && meanflow train --resume run && meanflow sample run "
         "-n 1 && ls -A run");
    ASSERT_CONTAINS(out, "latitude,longitude\n");
    ASSERT_CONTAINS(out, "phi,psi\n");
    ck_assert(!strstr(out, "dualtape"));
}

TEST(a_trainer_that_died_while_publishing_is_finished_by_the_next)
{
    RUNS("meanflow train spiral --out run " TINY
         " && meanflow train knot --out run/.dualtape-draft " TINY
         " && mv run/.dualtape-draft/checkpoint.safetensors run && meanflow train --resume run && "
         "meanflow sample run -n 1");
    ASSERT_CONTAINS(out, "phi,psi\n");
}
