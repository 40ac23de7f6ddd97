#ifndef AD_PROCESSORS_H
#define AD_PROCESSORS_H

/* How many processors' worth of time a container allows; infinity if there is no limit.
 * `membership` is /proc/self/cgroup and `groups` is /sys/fs/cgroup. */
double ad_processor_quota(const char *membership, const char *groups);

#endif
