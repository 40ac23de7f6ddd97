#include "support.h"

#include <dualtape/nn/io.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static nn_parameters parameters;
static ad_block saved, loaded;

static void save_example(ad_dtype loaded_type)
{
    nn_linear_declare(&parameters, nn_named("layer"), 3, 2, 1);
    ASSERT_OK(
        nn_initialise(&parameters, ad_cpu(), AD_F32, ad_seed(1), &saved, &error) &&
        ad_block_create(&loaded, ad_cpu(), loaded_type, parameters.size, &error) &&
        nn_save("w.safetensors", &parameters, &(nn_group){"live.", saved}, 1, "step 7", &error));
}

static void finish(void)
{
    ad_block_destroy(&saved);
    ad_block_destroy(&loaded);
    nn_parameters_destroy(&parameters);
}

static bool load(const char *path, const char *prefix)
{
    nn_archive *archive = nn_archive_open(path, &error);
    bool ok = archive && nn_archive_read(archive, &parameters, (nn_group){prefix, loaded}, &error);
    nn_archive_close(archive);
    return ok;
}

static ad_tensor whole(ad_block block)
{
    return ad_block_constant(tape, block, 0, AD_SHAPE(block.count));
}

TEST_EACH(weights_come_back_in_either_type, 2)
{
    save_example(_i);
    ASSERT_OK(load("w.safetensors", "live."));
    ASSERT_CLOSE(whole(loaded), whole(saved), 0);
    ASSERT_REFUSED(load("w.safetensors", "other."),
                   "w.safetensors: it has no tensor other.layer.weight");
    ASSERT_REFUSED(load("absent", ""), "absent: No such file");
    parameters.entries[0].parameter.shape = AD_SHAPE(2, 3);
    ASSERT_REFUSED(load("w.safetensors", "live."),
                   "is [3, 2], and the parameter layer.weight needs [2, 3]");
    finish();
}

TEST(any_damage_is_refused_or_harmless)
{
    save_example(AD_F32);
    size_t size;
    char *bytes = read_file("w.safetensors", &size);
    for (size_t i = 0; i < size; i++) {
        write_bytes("cut", bytes, i);
        ASSERT_REFUSED(load("cut", "live."), "cut: ");
        bytes[i] ^= 1;
        write_bytes("flipped", bytes, size);
        bytes[i] ^= 1;
        if (load("flipped", "live."))
            ASSERT_CLOSE(whole(loaded), whole(saved), 0);
    }
    finish();
}

TEST(a_failed_write_leaves_the_old_file)
{
    save_example(AD_F32);
    const nn_group group = {"a longer prefix.", loaded};
    ASSERT_REFUSED(nn_save("/dev/full", &parameters, &group, 1, NULL, &error), "No space left");

    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, before.rlim_max});
    bool written = nn_save("w.safetensors", &parameters, &group, 1, NULL, &error);
    setrlimit(RLIMIT_FSIZE, &before);
    ASSERT_REFUSED(written, "cannot write w.safetensors: File too large");
    ASSERT_OK(load("w.safetensors", "live."));
    finish();
}

TEST(writing_through_a_link_keeps_the_link)
{
    save_example(AD_F32);
    ck_assert_int_eq(symlink("w.safetensors", "link"), 0);
    ASSERT_OK(nn_save("link", &parameters, &(nn_group){"new.", saved}, 1, NULL, &error) &&
              load("w.safetensors", "new."));
    finish();
}

TEST(a_tensor_comes_back_from_an_array_and_from_a_table)
{
    ad_tensor x = ad_normal(tape, ad_seed(0), AD_F64, AD_SHAPE(5, 2));
    nn_table table = {0};
    ASSERT_OK(nn_write_npy("x.npy", x, &error) &&
              nn_write_csv("x.csv", x, (const char *[]){"=a", "b,c"}, &error) &&
              nn_table_read(&table, "x.csv", (nn_dialect){0}, &error));
    ASSERT_CLOSE(nn_read_array(tape, "x.npy", AD_F64), x, 0);
    ASSERT_CLOSE(nn_table_tensor(&table, tape, AD_F64), x, 0);
    ck_assert_str_eq(table.names[0], "=a");
    ck_assert_str_eq(table.names[1], "b,c");
    nn_table_destroy(&table);
    nn_read_array(tape, "x.csv", AD_F64);
    ASSERT_TAPE_ERROR("x.csv");
}
