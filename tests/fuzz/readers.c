/* libFuzzer's entry to each parser of our own. The macro READER names one of the functions. */
#include "data/source.h"
#include "device.h"
#include "run/run_json.h"

#include <sys/mman.h>
#include <unistd.h>

/* The bytes as a file in memory. */
static nn_path as_file(const unsigned char *bytes, size_t size)
{
    static int file = -1;
    file = file < 0 ? memfd_create("input", 0) : file;
    if (ftruncate(file, 0) != 0 || pwrite(file, bytes, size, 0) != (ssize_t)size)
        abort();
    return nn_file_in("/proc/self/fd", nn_named("%d", file).text);
}

/* Text tables, .npy, IDX and CIFAR-10, on to a model's rows. The size chooses the options. */
void data(const unsigned char *bytes, size_t size)
{
    static const char *const manifolds[] = {NULL,  "sphere", "torus",
                                            "so3", "se3",    "sphere:1,2+euclidean"};
    ad_error error;
    meanflow_run run = {0};
    meanflow_domain domain;
    source rows = {0};
    nn_path path = as_file(bytes, size);
    source_options options = {
        path.text, size % 5 ? NULL : "1",
        .columns = {manifolds[size % LENGTH(manifolds)], .quaternion = "wxyz"}};
    mute(true);
    if (source_infer(&rows, &run, &domain, &options, &error)) {
        ad_tape *tape = ad_tape_create(ad_cpu(), NULL);
        meanflow_fetch_range(&domain, &rows.all, rows.all.rows - 1, 1, tape, AD_F32);
        ad_tape_destroy(tape);
    }
    source_destroy(&rows);
    meanflow_run_destroy(&run);

    nn_images cifar = {.file = {bytes, size}};
    nn_images_read(&cifar, "batch.bin", NULL, &error);
    nn_images_destroy(&cifar);
}

void safetensors(const unsigned char *bytes, size_t size)
{
    ad_error error;
    nn_parameters parameters = {0};
    ad_block block;
    nn_linear_declare(&parameters, nn_named("layer"), 3, 2, 1);
    nn_archive *archive = nn_archive_open(as_file(bytes, size).text, &error);
    if (archive && ad_block_create(&block, ad_cpu(), AD_F32, parameters.size, &error)) {
        nn_archive_read(archive, &parameters, (nn_group){nn_archive_note(archive), block}, &error);
        nn_archive_import(archive, &parameters, block, &(nn_import){.not_stored = "*"}, &error);
        ad_block_destroy(&block);
    }
    ad_tape *tape = ad_tape_create(ad_cpu(), NULL);
    for (int i = 0; archive && i < nn_archive_count(archive); i++) {
        nn_archive_tensor(archive, tape, nn_archive_entry(archive, i)->name);
        ad_tape_reset(tape);
    }
    ad_tape_destroy(tape);
    nn_archive_close(archive);
    nn_parameters_destroy(&parameters);
}

static void *allocate_little(size_t bytes)
{
    return bytes < 1 << 20 ? ad_cpu()->allocate(bytes) : NULL;
}

/* A run's settings.json, past its checksum. The device refuses large models, which are slow. */
void settings(const unsigned char *bytes, size_t size)
{
    ad_error error;
    meanflow_run run = {0};
    ad_device small = *ad_cpu();
    small.allocate = allocate_little;
    json_t *root = json_loadb((const char *)bytes, size, 0, NULL);
    if (root && meanflow_migrate(root, (int)json_integer_value(json_object_get(root, "format"))) &&
        meanflow_run_from_json(&run, root, NULL, &small, &error) &&
        run.schema.image.shape.rank == 0) {
        static const float point[NN_MAX_COLUMNS + MEANFLOW_MAX_FACTORS] = {1};
        double row[NN_MAX_COLUMNS];
        meanflow_decode(&run.schema, point, row);
    }
    meanflow_run_destroy(&run);
    json_decref(root);
}

int LLVMFuzzerTestOneInput(const unsigned char *bytes, size_t size)
{
    READER(bytes, size);
    return 0;
}
