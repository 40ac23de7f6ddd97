#include "guard.h"
#include "data/builtin.h"
#include "data/origin.h"
#include "run_folder.h"
#include "signals.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

void guard_destroy(file_guard *guard)
{
    for (int i = 0; i < guard->count; i++)
        free(guard->inputs[i].path);
    free(guard->inputs);
    *guard = (file_guard){0};
}

static bool add_input(file_guard *guard, const char *path, int64_t checksum, ad_error *error)
{
    guarded_input *grown = reallocarray(guard->inputs, (size_t)guard->count + 1, sizeof *grown);
    if (!grown)
        return ad_error_set(error, "out of memory for the list of inputs");
    guard->inputs = grown;
    grown[guard->count] = (guarded_input){nn_duplicate(path, error), checksum};
    return grown[guard->count++].path != NULL;
}

bool guard_input(file_guard *guard, const char *path, ad_error *error)
{
    if (!nn_file_exists(path) || is_builtin(path) || is_run(path))
        return true;
    for (int i = 0; i < guard->count; i++)
        if (nn_is_same_file(path, guard->inputs[i].path))
            return true;
    return add_input(guard, path, -1, error);
}

bool guard_data_of(file_guard *guard, const meanflow_run *run, const char *folder, ad_error *error)
{
    guard->image = run->schema.image.shape;
    struct stat settings;
    if (run->origin.paths[MEANFLOW_VAE_FILE] &&
        !nn_file_exists(find_file(&run->origin, MEANFLOW_DATA_FILE, folder).text) &&
        stat(nn_file_in(folder, MEANFLOW_SETTINGS_FILE).text, &settings) == 0)
        guard->lost_pictures_before = settings.st_mtime + 1;
    for (int i = 0; i < MEANFLOW_FILES; i++) {
        const nn_path path = find_file(&run->origin, i, folder);
        if (*path.text && !is_builtin(path.text) &&
            !add_input(guard, path.text, run->origin.checksums[i], error))
            return false;
    }
    return true;
}

bool begins_with(const char *path, const char *text)
{
    char start[256];
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    ssize_t length = read(file, start, sizeof start);
    close(file);
    return length >= (ssize_t)strlen(text) && memcmp(start, text, strlen(text)) == 0;
}

/* ---- Rule 1 ---- */

/* A run's data that is no longer where it was is known by its name. */
static bool is_input(const guarded_input *input, const char *path)
{
    return nn_is_same_file(path, input->path) ||
           (!nn_file_exists(input->path) && nn_file_exists(path) &&
            same(nn_file_name(path), nn_file_name(input->path)));
}

/* Whether the path, which need not exist, leads into the input at any depth. */
static bool lies_in(const guarded_input *input, const char *path)
{
    nn_path existing = nn_folder_of(path), full;
    while (!nn_file_exists(existing.text) && strchr(existing.text, '/'))
        existing = nn_folder_of(existing.text);
    if (!realpath(nn_file_exists(existing.text) ? existing.text : ".", full.text))
        return false;
    for (; !is_input(input, full.text); full = nn_folder_of(full.text))
        if (same(full.text, "/"))
            return false;
    return nn_folder_would_read(full.text, nn_file_name(path));
}

/* No picture of ours has just the size of one image. */
static bool is_training_image(const file_guard *guard, const char *path)
{
    return guard->image.rank > 0 &&
           nn_is_png_of_size(path, guard->image.dims[0], guard->image.dims[1]);
}

/* Under another name, a run's data is known by its contents. */
static bool check_contents(const file_guard *guard, const char *path, bool *is_data,
                           ad_error *error)
{
    struct stat status;
    bool has_checksums = false;
    for (int i = 0; i < guard->count; i++)
        has_checksums |= guard->inputs[i].checksum >= 0;
    if (!has_checksums || stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size == 0)
        return true;
    if (status.st_mtime < guard->lost_pictures_before && nn_has_extension(path, "png"))
        return ad_error_set(error,
                            "%s is no newer than the run, and may be one of its pictures, which "
                            "have moved; write elsewhere",
                            path);
    int64_t checksum;
    if (!nn_checksum_of_file(path, &checksum, error))
        return ad_error_prefix(error, "cannot tell whether the output is the run's data");
    for (int i = 0; i < guard->count; i++)
        *is_data |= guard->inputs[i].checksum == checksum;
    *is_data |= is_training_image(guard, path);
    return true;
}

static bool spares_inputs(const file_guard *guard, const char *path, bool in_a_run, ad_error *error)
{
    bool is_data = false;
    for (int i = 0; i < guard->count; i++) {
        const guarded_input *input = &guard->inputs[i];
        is_data |= is_input(input, path);
        /* The reader of a folder passes over the previews of the runs in it. */
        bool is_passed_over = in_a_run && !is_input(input, nn_folder_of(path).text);
        if (!is_passed_over && lies_in(input, path))
            return ad_error_set(error,
                                "%s lies among the images that are an input of this run; "
                                "write elsewhere",
                                path);
    }
    if (!is_data && !in_a_run && !check_contents(guard, path, &is_data, error))
        return false;
    return !is_data || ad_error_set(error, "%s is an input of this run; write elsewhere", path);
}

bool may_write(const file_guard *guard, const char *path, output kind, ad_error *error)
{
    if (!spares_inputs(guard, path, kind.of_a_run, error))
        return false;
    if (kind.named_by_user && is_reserved_by_a_run(path))
        return ad_error_set(error, "%s is an input of this run, or of another; write elsewhere",
                            path);
    if (!kind.named_by_user && !kind.is_ours && nn_file_exists(path))
        return ad_error_set(error,
                            "%s is in the way, and does not look like a file that this "
                            "program made; move it, or choose another --out",
                            path);
    expect_write(path);
    return true;
}
