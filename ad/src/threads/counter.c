#include "counter.h"

#include <dualtape/ad.h>
#include <sched.h>

void ad_counter_init(ad_counter *counter)
{
    atomic_init(&counter->value, 0);
    atomic_init(&counter->sleepers, 0);
    pthread_mutex_init(&counter->lock, NULL);
    pthread_cond_init(&counter->changed, NULL);
}

void ad_counter_destroy(ad_counter *counter)
{
    pthread_mutex_destroy(&counter->lock);
    pthread_cond_destroy(&counter->changed);
}

void ad_counter_set(ad_counter *counter, int64_t value)
{
    counter->value = value;
    if (counter->sleepers == 0)
        return;
    pthread_mutex_lock(&counter->lock);
    pthread_cond_broadcast(&counter->changed);
    pthread_mutex_unlock(&counter->lock);
}

/* Waking a sleeper takes longer than a small step, so wait awake at first. Yielding meanwhile, and
 * then sleeping, leaves the processor to any other program that wants it. */
void ad_counter_await(ad_counter *counter, int64_t value)
{
    const double busy_seconds = 1e-5, awake_seconds = 1e-3;
    if (counter->value >= value)
        return;
    const double began = ad_clock();
    double waited = 0;
    while (waited < awake_seconds) {
        if (counter->value >= value)
            return;
        if (waited > busy_seconds)
            sched_yield();
        waited = ad_clock() - began;
    }
    pthread_mutex_lock(&counter->lock);
    counter->sleepers++;
    while (counter->value < value)
        pthread_cond_wait(&counter->changed, &counter->lock);
    counter->sleepers--;
    pthread_mutex_unlock(&counter->lock);
}
