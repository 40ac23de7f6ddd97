#include "run_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

/* The settings go first, so that what is left after a crash is no run. */
static const char *const run_files[] = {MEANFLOW_SETTINGS_FILE, MEANFLOW_CHECKPOINT_FILE, ROWS_FILE,
                                        LOG_FILE, PREVIEW_FILE};

bool is_run(const char *folder)
{
    return file_exists(meanflow_file_in(folder, MEANFLOW_SETTINGS_FILE).text);
}

bool is_file_of_run(const char *path, const char *folder)
{
    for (int i = 0; i < LENGTH(run_files); i++)
        if (is_same_file(path, meanflow_file_in(folder, run_files[i]).text))
            return true;
    return false;
}

static bool is_leftover(const char *name)
{
    for (int i = 0; i < LENGTH(run_files); i++)
        if (strncmp(name, run_files[i], strlen(run_files[i])) == 0 &&
            has_extension(name, "partial"))
            return true;
    return false;
}

/* Removes what a killed trainer was writing, and counts the rest. */
static int tidy(const char *folder)
{
    int others = 0;
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (is_leftover(entry->d_name))
            unlinkat(dirfd(entries), entry->d_name, 0);
        else
            others += entry->d_name[0] != '.';
    }
    if (entries)
        closedir(entries);
    return others;
}

bool lock_folder(const char *folder, int *lock, ad_error *error)
{
    *lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*lock < 0 || flock(*lock, LOCK_EX | LOCK_NB) != 0) {
        ad_error_set(error, "%s: %s", folder,
                     errno == EWOULDBLOCK ? "another trainer is using it" : strerror(errno));
        if (*lock >= 0)
            close(*lock);
        *lock = -1;
        return false;
    }
    tidy(folder);
    return true;
}

bool claim_folder(const char *folder, bool overwrite, int *lock, ad_error *error)
{
    if (!make_folder(folder, error) || !lock_folder(folder, lock, error))
        return false;
    if (!overwrite && tidy(folder) > 0)
        return is_run(folder)
                   ? ad_error_set(error,
                                  "%s holds a run already: continue it with --resume, or replace "
                                  "it with --overwrite",
                                  folder)
                   : ad_error_set(error,
                                  "%s is not empty: choose another folder, or pass --overwrite",
                                  folder);
    for (int i = 0; i < LENGTH(run_files); i++)
        if (unlinkat(*lock, run_files[i], 0) != 0 && errno != ENOENT)
            return ad_error_set(error, "cannot remove %s/%s: %s", folder, run_files[i],
                                strerror(errno));
    return true;
}
