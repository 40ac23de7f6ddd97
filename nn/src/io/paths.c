#include "small.h"

#include <errno.h>
#include <strings.h>
#include <sys/stat.h>

nn_path nn_file_in(const char *folder, const char *name)
{
    /* A path that is cut short here is longer than any system accepts. */
    nn_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

bool nn_has_extension(const char *path, const char *extension)
{
    const char *dot = path ? strrchr(path, '.') : NULL;
    return dot && strcasecmp(dot + 1, extension) == 0;
}

bool nn_file_exists(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0;
}

bool nn_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

const char *nn_file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

nn_path nn_folder_of(const char *path)
{
    nn_path folder = {"."};
    int length = (int)(nn_file_name(path) - path);
    if (length > 0)
        snprintf(folder.text, sizeof folder.text, "%.*s", length > 1 ? length - 1 : 1, path);
    return folder;
}

bool nn_is_same_file(const char *path, const char *other)
{
    struct stat a, b;
    return path && other && stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

bool nn_make_folder(const char *path, ad_error *error)
{
    nn_path folder = nn_file_in(path, "");
    for (char *slash = strchr(folder.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(folder.text, 0777) != 0 && errno != EEXIST)
            return ad_error_set(error, "cannot make the folder %s: %s", folder.text,
                                strerror(errno));
        *slash = '/';
    }
    return true;
}
