/* A number that one thread sets and others wait on. */
#ifndef MEANFLOW_COUNTER_H
#define MEANFLOW_COUNTER_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

typedef struct {
    _Atomic int64_t value;
    atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} meanflow_counter;

/* It starts at 0. */
void meanflow_counter_init(meanflow_counter *counter);
void meanflow_counter_destroy(meanflow_counter *counter);
void meanflow_counter_set(meanflow_counter *counter, int64_t value);
/* Returns once the counter is at least `value`. */
void meanflow_counter_await(meanflow_counter *counter, int64_t value);

#endif
