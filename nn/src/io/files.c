#include <dualtape/nn.h>

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool nn_map(nn_mapping *mapping, const char *path, ad_error *error)
{
    *mapping = (nn_mapping){0};
    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return ad_error_set(error, "%s: %s", path, strerror(errno));
    const char *problem = fstat(file, &status) != 0 ? strerror(errno)
                          : S_ISDIR(status.st_mode) ? "it is a folder"
                          : !S_ISREG(status.st_mode)
                              ? "it is a pipe or device; save it as a file first"
                          : status.st_size == 0 ? "the file is empty"
                                                : NULL;
    if (!problem) {
        void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
        if (bytes == MAP_FAILED)
            problem = strerror(errno);
        else
            *mapping = (nn_mapping){bytes, (size_t)status.st_size};
    }
    close(file);
    return !problem || ad_error_set(error, "%s: %s", path, problem);
}

void nn_unmap(nn_mapping *mapping)
{
    if (mapping->bytes)
        munmap((void *)mapping->bytes, mapping->size);
    *mapping = (nn_mapping){0};
}

static bool cannot_write(const char *path, ad_error *error)
{
    return ad_error_set(error, "cannot write %s: %s", path, strerror(errno));
}

static bool write_stream(FILE *stream, const char *path, nn_writer writer, const void *context,
                         ad_error *error)
{
    return writer(stream, context, error) &&
           ((fflush(stream) == 0 && !ferror(stream)) || cannot_write(path, error));
}

/* A link stays, and the file that it leads to is replaced. */
static nn_path final_path(const char *path)
{
    _Static_assert(sizeof(nn_path) > PATH_MAX, "realpath needs the room");
    nn_path target;
    if (!realpath(path, target.text))
        snprintf(target.text, sizeof target.text, "%s", path);
    return target;
}

nn_path nn_temporary_path(const char *path)
{
    nn_path target = final_path(path), temporary;
    const char *slash = strrchr(target.text, '/'), *name = slash ? slash + 1 : target.text;
    snprintf(temporary.text, sizeof temporary.text, "%.*s.%.200s.dualtape-%ld.partial",
             (int)(name - target.text), target.text, name, (long)getpid());
    return temporary;
}

static bool write_and_rename(const char *path, const struct stat *old, nn_writer writer,
                             const void *context, ad_error *error)
{
    const nn_path target = final_path(path), partial = nn_temporary_path(path);
    unlink(partial.text);
    FILE *stream = old && access(path, W_OK) != 0 ? NULL : fopen(partial.text, "wbxe");
    if (!stream)
        return cannot_write(path, error);
    if (old)
        fchmod(fileno(stream), old->st_mode);
    bool ok = write_stream(stream, path, writer, context, error) &&
              (fsync(fileno(stream)) == 0 || cannot_write(path, error));
    bool closed = fclose(stream) == 0;
    ok = ok && ((closed && rename(partial.text, target.text) == 0) || cannot_write(path, error));
    if (!ok)
        unlink(partial.text);
    return ok;
}

bool nn_write_file(const char *path, nn_writer writer, const void *context, ad_error *error)
{
    if (!path)
        return write_stream(stdout, "to standard output", writer, context, error);
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists || S_ISREG(status.st_mode))
        return write_and_rename(path, exists ? &status : NULL, writer, context, error);
    FILE *stream = fopen(path, "wbe");
    if (!stream)
        return cannot_write(path, error);
    bool ok = write_stream(stream, path, writer, context, error), closed = fclose(stream) == 0;
    return ok && (closed || cannot_write(path, error));
}

float nn_from_float16(uint16_t bits)
{
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = ldexpf((float)(exponent ? 1024 + fraction : 2 * fraction), exponent - 25);
    if (exponent == 31)
        size = fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}
