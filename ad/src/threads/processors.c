/* How many threads can run at once. A container often sees all of its host's processors, but may
 * use only a few of them, and threads beyond that quota just wait on each other. */
#include "processors.h"

#include <dualtape/ad.h>
#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The number that a file holds at this place among its words; 0 if there is none, as in "max". */
static double number_in(const char *folder, const char *name, int place)
{
    char words[2][32] = {"", ""};
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    int count = fscanf(file, "%31s %31s", words[0], words[1]);
    fclose(file);
    return place < count ? (double)strtoll(words[place], NULL, 10) : 0;
}

static double quota_of(const char *group, bool unified)
{
    double time = number_in(group, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    double period = number_in(group, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    return time > 0 && period > 0 ? time / period : INFINITY;
}

double ad_processor_quota(const char *membership, const char *groups)
{
    double quota = INFINITY;
    FILE *file = fopen(membership, "re");
    /* A line is ID:CONTROLLERS:PATH. Version 2 of cgroups has one line, without controllers. */
    for (char line[4096]; file && fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *path = strsep(&rest, "\n");
        bool unified = path && !*controllers;
        if (!path || !(unified || strcmp(controllers, "cpu") == 0 || strstr(controllers, "cpu,")))
            continue;
        /* The groups above it limit it too. */
        char group[PATH_MAX];
        snprintf(group, sizeof group, "%s/%s/%s", groups, unified ? "" : "cpu", path);
        for (char *slash = strchr(group, '\0'); slash > group + strlen(groups);
             slash = strrchr(group, '/')) {
            *slash = '\0';
            quota = fmin(quota, quota_of(group, unified));
        }
    }
    if (file)
        fclose(file);
    return quota;
}

int ad_processors(void)
{
    cpu_set_t allowed;
    int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    return (int)fmin(count, ceil(ad_processor_quota("/proc/self/cgroup", "/sys/fs/cgroup")));
}
