/* A number that one thread sets and others wait on. */
#ifndef AD_COUNTER_H
#define AD_COUNTER_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

typedef struct {
    _Atomic int64_t value;
    atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} ad_counter;

/* It starts at 0. */
void ad_counter_init(ad_counter *counter);
void ad_counter_destroy(ad_counter *counter);
void ad_counter_set(ad_counter *counter, int64_t value);
/* Returns once the counter is at least `value`. */
void ad_counter_await(ad_counter *counter, int64_t value);

#endif
