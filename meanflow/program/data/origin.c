#include "origin.h"
#include "builtin.h"
#include "images/latents.h"
#include "run_folder.h"

#include <errno.h>

static bool fail_to_resolve(const char *path, ad_error *error)
{
    return ad_error_set(error, "cannot find the full path of %s: %s", path, strerror(errno));
}

/* A VAE's weights are often a link into a hub's cache, which leads away from its other files. */
static bool resolve(int file, const char *path, nn_path *full)
{
    if (file != MEANFLOW_VAE_FILE)
        return realpath(path, full->text) != NULL;
    if (!nn_file_exists(path) || !realpath(nn_folder_of(path).text, full->text))
        return false;
    *full = nn_file_in(full->text, nn_file_name(path));
    return true;
}

bool note_file(meanflow_origin *origin, int file, const char *path, int64_t checksum,
               ad_error *error)
{
    if (!path)
        return true;
    nn_path full = {""};
    origin->paths[file] = is_builtin(path)             ? strdup(path)
                          : resolve(file, path, &full) ? strdup(full.text)
                                                       : NULL;
    origin->checksums[file] = checksum;
    return origin->paths[file] || fail_to_resolve(path, error);
}

/* Both are absolute. The result has a slash, which the name of a built-in set has not. */
static char *relative_path(const char *path, nn_path from)
{
    char steps[2 * sizeof from.text] = "./", *result = NULL;
    size_t length = strlen(from.text), ups = 0;
    while (length > 1 && (strncmp(path, from.text, length) != 0 ||
                          (path[length] != '/' && path[length] != '\0'))) {
        memcpy(steps + 3 * ups++, "../", sizeof "../");
        from = nn_folder_of(from.text);
        length = strlen(from.text);
    }
    const char *rest = path + (length > 1 ? length : 0);
    return asprintf(&result, "%s%s", steps, rest + (*rest == '/')) < 0 ? NULL : result;
}

bool make_paths_relative(meanflow_origin *origin, const char *folder, ad_error *error)
{
    nn_path from;
    if (!realpath(folder, from.text))
        return fail_to_resolve(folder, error);
    for (char **path = origin->paths; path < origin->paths + MEANFLOW_FILES; path++) {
        if (!*path || **path != '/')
            continue;
        char *relative = relative_path(*path, from);
        if (!relative)
            return ad_error_set(error, "out of memory for a path");
        free(*path);
        *path = relative;
    }
    return true;
}

int64_t checksum_of_data(const meanflow_origin *origin, const char *path)
{
    if (origin && origin->paths[MEANFLOW_VAE_FILE] && nn_is_folder(path))
        return checksum_of_pictures(path);
    nn_images images = {.ignores = is_preview_of_a_run};
    bool ok = nn_is_folder(path) ? nn_images_read(&images, path, NULL, NULL)
                                 : nn_checksum_of_file(path, &images.checksum, NULL);
    const int64_t checksum = ok ? images.checksum : -1;
    nn_images_destroy(&images);
    return checksum;
}

nn_path find_file(const meanflow_origin *origin, int file, const char *folder)
{
    const char *stored = origin->paths[file] ? origin->paths[file] : "";
    nn_path where = nn_file_in(folder, stored), full;
    if (stored[0] == '/' || !strchr(stored, '/'))
        snprintf(where.text, sizeof where.text, "%s", stored);
    /* A teacher's or a VAE's weights are known by its folder's name too. */
    nn_path name = nn_file_in(file == MEANFLOW_TEACHER_FILE || file == MEANFLOW_VAE_FILE
                                  ? nn_file_name(nn_folder_of(stored).text)
                                  : ".",
                              nn_file_name(stored));
    if (!strchr(stored, '/'))
        return where;
    if (resolve(file, where.text, &full))
        return full;
    const nn_path places[] = {nn_file_in(folder, name.text),
                              nn_file_in(nn_file_in(folder, "..").text, name.text), name};
    /* Failing a match, the first of that name, which is then reported as changed. */
    for (int i = LENGTH(places) - 1; i >= 0; i--) {
        if (!resolve(file, places[i].text, &full))
            continue;
        where = full;
        if (checksum_of_data(origin, full.text) == origin->checksums[file])
            break;
    }
    return where;
}

bool find_vae(const meanflow_origin *origin, const char *folder, const char *moved_to, nn_path *vae,
              ad_error *error)
{
    const nn_path weights = moved_to ? nn_file_in(moved_to, NN_VAE_WEIGHTS_FILE)
                                     : find_file(origin, MEANFLOW_VAE_FILE, folder);
    *vae = nn_folder_of(weights.text);
    int64_t checksum = 0;
    if (!nn_file_exists(weights.text))
        return ad_error_set(error,
                            "the run needs its VAE, and there is no %s; put its folder beside the "
                            "run, or give it to sample or plot as --vae",
                            weights.text);
    return nn_checksum_of_file(weights.text, &checksum, error) &&
           is_unchanged(origin, MEANFLOW_VAE_FILE, weights.text, checksum, error);
}

bool is_unchanged(const meanflow_origin *origin, int file, const char *path, int64_t checksum,
                  ad_error *error)
{
    return !origin->paths[file] || origin->checksums[file] == checksum ||
           ad_error_set(error, "%s has changed since the run began; restore it, or train anew",
                        path);
}

bool check_absolute_files(const meanflow_origin *origin, ad_error *error)
{
    for (int file = 0; file < MEANFLOW_FILES; file++) {
        const char *path = origin->paths[file];
        int64_t checksum = 0;
        if (path && path[0] == '/' && nn_file_exists(path) &&
            !(nn_checksum_of_file(path, &checksum, error) &&
              is_unchanged(origin, file, path, checksum, error)))
            return false;
    }
    return true;
}
