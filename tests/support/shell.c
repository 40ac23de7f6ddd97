#include "shell.h"
#include "common.h"

#include <jansson.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

char *out, *err;

int shell(const char *format, ...)
{
    char body[3000], script[4000];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(body, sizeof body, format, arguments);
    va_end(arguments);
    snprintf(script, sizeof script,
             "set -o pipefail; PATH=${MEANFLOW%%/*}:$PATH; export XDG_CACHE_HOME=$PWD/cache; "
             "(%s\n) >.out 2>.err",
             body);
    pid_t child = 0;
    int status = 0;
    ck_assert(posix_spawnp(&child, "bash", NULL, NULL, (char *[]){"bash", "-c", script, NULL},
                           environ) == 0 &&
              waitpid(child, &status, 0) == child);
    out = read_file(".out", NULL);
    err = read_file(".err", NULL);
    ck_assert_msg(!strstr(err, "Sanitizer") && !strstr(err, "runtime error"), "%.3000s", err);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

ad_tensor numbers_in(const char *path)
{
    nn_table t = {0};
    ASSERT_OK(nn_table_read(&t, path, (nn_dialect){0}, &error));
    ad_tensor numbers = ad_from(tape, AD_F64, AD_SHAPE(t.rows, t.columns), t.values);
    nn_table_destroy(&t);
    return numbers;
}

double reported(const char *subset, const char *metric, const char *key)
{
    json_t *report = json_loads(out, 0, NULL), *result;
    double figure = NAN;
    size_t i;
    json_array_foreach (json_object_get(report, "results"), i, result)
        if (same(json_string_value(json_object_get(result, "subset")), subset) &&
            same(json_string_value(json_object_get(result, "metric")), metric) &&
            json_is_number(json_object_get(result, key)))
            figure = json_number_value(json_object_get(result, key));
    json_decref(report);
    ck_assert_msg(!isnan(figure), "no %s of %s for %s in %.1000s", key, metric, subset, out);
    return figure;
}
