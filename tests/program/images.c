/* Each kind of image file, and the commands on images. */
#include "common.h"
#include "shell.h"

#include <png.h>

enum { IMAGES = 60, SIDE = 32, VALUES = SIDE * SIDE * 3 };

/* Class 0 is bright on the left, and class 1 on the right. */
static unsigned char pixel(int image, int y, int x, int channel)
{
    return (unsigned char)((x < SIDE / 2) == (image % 2) ? image + y : 255 - image - 20 * channel);
}

static void put_image(FILE *file, int image, bool planar)
{
    for (int i = 0; i < VALUES; i++)
        fputc(planar ? pixel(image, i / SIDE % SIDE, i % SIDE, i / SIDE / SIDE)
                     : pixel(image, i / 3 / SIDE, i / 3 % SIDE, i % 3),
              file);
}

static void write_png(const char *path, int image, png_uint_32 side)
{
    unsigned char bytes[VALUES];
    for (int i = 0; i < VALUES; i++)
        bytes[i] = pixel(image, i / 3 / SIDE, i / 3 % SIDE, i % 3);
    png_image png = {
        .version = PNG_IMAGE_VERSION, .width = side, .height = side, .format = PNG_FORMAT_RGB};
    ck_assert(png_image_write_to_file(&png, path, 0, bytes, 0, NULL));
}

static void write_all_kinds(void)
{
    RUNS("mkdir -p cifar png/left png/right; touch png/.DS_Store png/left/._0.png");
    FILE *idx = fopen("images.idx", "wb"), *labels = fopen("labels.idx", "wb"),
         *npy = fopen("planar.npy", "wb"), *cifar = fopen("cifar/data_batch_1.bin", "wb");
    fwrite((unsigned char[]){0, 0, 8, 4, 0, 0, 0, IMAGES, 0, 0, 0, SIDE, 0, 0, 0, SIDE, 0, 0, 0, 3},
           1, 20, idx);
    fwrite((unsigned char[]){0, 0, 8, 1, 0, 0, 0, IMAGES}, 1, 8, labels);
    nn_write_npy_header(npy, "|u1", IMAGES, AD_SHAPE(3, SIDE, SIDE));
    for (int i = 0; i < IMAGES; i++) {
        put_image(idx, i, false);
        put_image(npy, i, true);
        fputc(i % 2, labels);
        fputc(i % 2, cifar);
        put_image(cifar, i, true);
        write_png(nn_named("png/%s/%d.png", i % 2 ? "right" : "left", i).text, i, SIDE);
    }
    ck_assert(fclose(idx) == 0 && fclose(labels) == 0 && fclose(npy) == 0 && fclose(cifar) == 0);
    RUNS("gzip -k images.idx");
}

TEST(every_kind_of_file_gives_the_same_images)
{
    write_all_kinds();
    const char *const paths[] = {"images.idx", "images.idx.gz",          "planar.npy",
                                 "cifar",      "cifar/data_batch_1.bin", "png",
                                 "png/"};
    for (int k = 0; k < COUNT(paths); k++) {
        nn_images set = {0};
        ASSERT_OK(nn_images_read(&set, paths[k], NULL, &error) &&
                  nn_holds_images(paths[k], &set.file));
        float point[VALUES];
        nn_images_get(&set, k >= 5 ? IMAGES / 2 + 5 : 11, point);
        int wrong = 0;
        for (int i = 0; i < VALUES; i++)
            wrong +=
                fabs((point[i] + 1) * 127.5 - pixel(11, i / 3 / SIDE, i / 3 % SIDE, i % 3)) > 1e-3;
        ck_assert_msg(wrong == 0, "%s", paths[k]);
        if (k >= 3)
            ck_assert(same(nn_table_cell(&set.labels, IMAGES - 1, 0).text, k >= 5 ? "right" : "1"));
        nn_images_destroy(&set);
    }
}

TEST(damaged_images_are_named)
{
    write_all_kinds();
    FAILS(1, "claims the shape [60, 32, 32, 3]",
          "head -c 5000 images.idx >cut.idx; meanflow inspect cut.idx");
    FAILS(1, "records of 3073 bytes",
          "head -c 5000 cifar/data_batch_1.bin >cut.bin; meanflow inspect cut.bin");
    FAILS(1, "60 images and 9 labels",
          "seq 9 >few.txt; meanflow inspect images.idx --label few.txt");
    FAILS(1, "multiples of 5", "meanflow train images.idx --out run --patch 5");
    write_png("png/left/small.png", 0, 8);
    FAILS(1, "small.png is 8 x 8, but", "meanflow inspect png");
    FAILS(1, "png/left/small.png: ",
          "head -c 20 png/left/0.png >png/left/small.png; meanflow inspect png");
}

TEST(a_dit_learns_two_classes_of_images)
{
    write_all_kinds();
    RUNS("meanflow train planar.npy --label labels.idx --out run --width 48 --depth 1 --patch 4 "
         "--batch 8 --steps 250 --warmup 10 --rate 5e-3 --threads 1 && "
         "test -s run/preview.png && meanflow sample run -n 3 --class 1 -o s.npy && meanflow "
         "sample run -n 4 -o s.png && meanflow plot run -o p.png && "
         "meanflow eval run --json");
    ck_assert_double_eq(reported("all", "classifier's accuracy", "value"), 1);
    ck_assert_double_eq(reported("all", "label agreement", "value"), 1);
    RUNS("meanflow eval run");
    ck_assert(!strstr(err, "training the classifier"));

    nn_images set = {0};
    ASSERT_OK(nn_images_read(&set, "s.npy", NULL, &error));
    ck_assert(set.format.channels_first && set.format.bytes &&
              ad_shape_equal(set.pixels.shape, AD_SHAPE(3, SIDE, SIDE, 3)));
    nn_images_destroy(&set);
    FAILS(2, "images need -o", "meanflow sample run -n 1");
    FAILS(1, "has changed since the run began",
          "printf x | dd of=planar.npy bs=1 seek=999 conv=notrunc; meanflow eval run");
}

TEST(a_unet_trains_without_labels)
{
    write_all_kinds();
    RUNS("meanflow train images.idx --out run --model unet --width 8 --levels 1,1,1 --batch 4 "
         "--steps 2 --threads 1");
    FAILS(1, "pass --label FILE", "meanflow eval run");
    RUNS("meanflow eval run --label labels.idx --json");
    ck_assert_double_gt(reported("all", "frechet distance", "value"),
                        reported("all", "frechet distance", "floor"));
}

TEST(a_cifar_folder_must_be_whole)
{
    write_all_kinds();
    FAILS(1, "data_batch_3.bin is missing",
          "cd cifar; for i in 2 4 5; do cp data_batch_1.bin data_batch_$i.bin; done; meanflow "
          "inspect .");
    FAILS(1, "data_batch_5.bin is missing",
          "cd cifar; mv data_batch_5.bin data_batch_3.bin; meanflow inspect .");
}

/* One row of two pixels, which the file says are in linear light. */
static void write_linear_png(const char *path, int type, int depth, const unsigned char *row)
{
    FILE *file = fopen(path, "wb");
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    png_set_IHDR(png, info, 2, 1, depth, type, PNG_INTERLACE_NONE, 0, 0);
    png_set_gAMA(png, info, 1);
    png_write_info(png, info);
    png_write_row(png, row);
    png_write_end(png, info);
    png_destroy_write_struct(&png, &info);
    fclose(file);
}

static ad_tensor stored_values(const char *path, bool as_in_0_1)
{
    nn_images set = {.as_in_0_1 = as_in_0_1};
    ASSERT_OK(nn_images_read(&set, path, NULL, &error));
    float point[64];
    nn_images_get(&set, 0, point);
    ad_tensor values = ad_affine(ad_from(tape, AD_F32, set.format.shape, point), set.format.scale,
                                 set.format.offset);
    nn_images_destroy(&set);
    return values;
}

TEST(a_png_gives_its_stored_values)
{
    RUNS("mkdir png");
    write_linear_png("png/0.png", PNG_COLOR_TYPE_GRAY, 8, (unsigned char[]){64, 255});
    ASSERT_VALUES(stored_values("png", false), 1e-3, 64, 255);
    ASSERT_VALUES(stored_values("png", true), 1e-3, 136, 255);
    write_linear_png("png/0.png", PNG_COLOR_TYPE_GRAY, 16, (unsigned char[]){1, 2, 1, 3});
    ASSERT_VALUES(stored_values("png", false), 1e-3, 258, 259);
    write_linear_png("png/0.png", PNG_COLOR_TYPE_RGBA, 8,
                     (unsigned char[]){0, 0, 0, 0, 0, 0, 0, 255});
    ASSERT_VALUES(stored_values("png", false), 1e-3, 0, 0, 0, 0, 0, 0, 0, 255);
    write_linear_png("png/0.png", PNG_COLOR_TYPE_GA, 8, (unsigned char[]){7, 255, 9, 255});
    ASSERT_VALUES(stored_values("png", false), 1e-3, 7, 9);
    write_linear_png("png/1.png", PNG_COLOR_TYPE_GA, 16, (unsigned char[8]){0});
    ASSERT_VALUES(stored_values("png", false), 1e-2, 7 * 257, 65535, 9 * 257, 65535);
}

/* The stored run was trained on a black and a white pixel, as which version 0.1 saw this picture.
 */
TEST(a_run_on_transparent_pictures_from_the_first_version_still_finds_them)
{
    RUNS("mkdir png && cp -r \"$TEST_SOURCES/stored/images-1\" run");
    write_linear_png("png/0.png", PNG_COLOR_TYPE_GA, 8, (unsigned char[]){255, 0, 255, 255});
    RUNS("meanflow train --resume run");
}

TEST(booleans_are_minus_1_and_1_and_come_back_as_booleans)
{
    FILE *file = fopen("masks.npy", "wb");
    nn_write_npy_header(file, "|b1", 2, AD_SHAPE(8, 8));
    for (int i = 0; i < 128; i++)
        fputc(i % 2, file);
    fclose(file);
    nn_images set = {0};
    float point[64];
    ASSERT_OK(nn_images_read(&set, "masks.npy", NULL, &error));
    nn_images_get(&set, 0, point);
    ck_assert(point[0] == -1 && point[1] == 1);
    nn_images_destroy(&set);
    RUNS("meanflow train masks.npy --out run " TINY
         " && meanflow sample run -n 1 -o s.npy && grep -qaF '|b1' s.npy && "
         "tail -c 64 s.npy | od -An -v -tu1 -w1 | sort -u | xargs");
    ck_assert_str_eq(out, "0 1\n");
}

static void write_two_classes(void)
{
    FILE *file = fopen("x.npy", "wb");
    nn_write_npy_header(file, "|u1", IMAGES, AD_SHAPE(8, 8));
    for (int i = 0; i < IMAGES * 64; i++)
        fputc(pixel(i / 64, i / 8 % 8, i % 8 * 4, 0), file);
    fclose(file);
    RUNS("seq 0 %d | awk '{print $1 %% 2}' >labels.csv", IMAGES - 1);
}

#define SMALL_DIT "x.npy --label labels.csv --width 8 --depth 1 --batch 8 --threads 1 "

TEST(a_run_that_is_stopped_while_it_matches_resumes_to_the_same_bits)
{
    write_two_classes();
    RUNS("meanflow train " SMALL_DIT "--steps 600 --matching 0.95 --out whole");
    RUNS("meanflow train " SMALL_DIT "--steps 600 --matching 0.95 --out run & "
         "until [[ -e run/log.csv ]]; do sleep 0.002; done; "
         "kill $!; wait; meanflow train --resume run");
    ASSERT_CONTAINS(err, "stopped and saved");
    RUNS("for r in whole run; do meanflow sample $r -n 50 -o $r.npy; done; cmp whole.npy run.npy");
}

TEST(guidance_is_chosen_when_sampling_unless_it_was_fixed)
{
    write_two_classes();
    RUNS("meanflow train " SMALL_DIT "--steps 20 --out run && meanflow sample run -n 9 -o 1.npy && "
         "meanflow sample run -n 9 -o 3.npy --guidance 3 && ! cmp -s 1.npy 3.npy");
    FAILS(2, "guidance from 1 to 4, not 5", "meanflow plot run -o a.png --guidance 5");
    FAILS(2, "without --guidance", "meanflow eval run --guidance-to 0.7");
    RUNS("meanflow train " SMALL_DIT
         "--steps 2 --guidance 2 --out fixed && meanflow inspect fixed");
    ASSERT_CONTAINS(out, "--matching 0\n");
    FAILS(2, "cannot be chosen", "meanflow sample fixed -n 1 -o a.npy --guidance 2");
    FAILS(2, "--matching would have no effect",
          "meanflow train " SMALL_DIT "--method fm --matching 0.3 --out no");
    FAILS(2, "--guided-share would have no effect",
          "meanflow train x.npy --guided-share 0.3 --out no");
    FAILS(1, "flips and augment are for images", "meanflow train spiral --flips --out no");
}

TEST(the_papers_presets_follow_their_data)
{
    RUNS("mkdir -p png/a png/b");
    for (int i = 0; i < 40; i++)
        write_png(nn_named("png/%c/%d.png", 'a' + i % 2, i).text, i, 8);
    RUNS("meanflow train png --preset paper-cifar --depth 1 --out cifar " TINY);
    ASSERT_CONTAINS(err, "40 for training, 0 for validation");
    ck_assert(!strstr(err, "classes"));
    RUNS("for set in swiss-roll spiral; do meanflow train $set --preset paper-riemannian -o "
         "$set.run " TINY " && meanflow inspect $set.run | grep jump-share; done | xargs");
    ck_assert_str_eq(out, "--jump-share 0.9 --jump-share 0.25\n");
}
