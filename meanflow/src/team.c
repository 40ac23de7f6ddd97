#include "counter.h"

#include <dualtape/meanflow.h>
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <pmmintrin.h>
#endif

typedef struct {
    meanflow_team *team;
    ad_tape *tape;
    pthread_t thread;
    meanflow_counter rounds_ended;
} member;

struct meanflow_team {
    int size, started; /* `started` counts the caller too */
    meanflow_counter rounds_begun;

    meanflow_job job; /* NULL dismisses the team */
    void *context;
    int64_t items;
    member members[];
};

static void take_share(meanflow_team *team, const member *m)
{
#ifdef __x86_64__
    /* Decaying moments become subnormal, and many processors are a hundred times slower on those.
     */
    unsigned control = _mm_getcsr();
    _mm_setcsr(control | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#endif
    ad_tape_reset(m->tape);
    for (int64_t item = m - team->members; item < team->items && !ad_tape_error(m->tape);
         item += team->size) {
        ad_tape_reset(m->tape);
        team->job(team->context, m->tape, item);
    }
#ifdef __x86_64__
    _mm_setcsr(control);
#endif
}

static void *serve(void *argument)
{
    member *m = argument;
    for (int64_t round = 1;; round++) {
        meanflow_counter_await(&m->team->rounds_begun, round);
        if (!m->team->job)
            return NULL;
        take_share(m->team, m);
        meanflow_counter_set(&m->rounds_ended, round);
    }
}

bool meanflow_team_run(meanflow_team *team, meanflow_job job, void *context, int64_t items,
                       ad_error *error)
{
    team->job = job;
    team->context = context;
    team->items = items;
    int64_t round = team->rounds_begun.value + 1;
    meanflow_counter_set(&team->rounds_begun, round);
    take_share(team, &team->members[0]);
    for (int i = 1; i < team->size; i++)
        meanflow_counter_await(&team->members[i].rounds_ended, round);
    for (int i = 0; i < team->size; i++)
        if (!ad_tape_ok(team->members[i].tape, error))
            return false;
    return true;
}

static bool recruit(meanflow_team *team, const ad_device *device, ad_error *error)
{
    for (int i = 0; i < team->size; i++) {
        member *m = &team->members[i];
        m->team = team;
        m->tape = ad_tape_create(device, error);
        if (!m->tape)
            return false;
        int failure = i > 0 ? pthread_create(&m->thread, NULL, serve, m) : 0;
        if (failure)
            return ad_error_set(error, "cannot start thread %d of %d: %s", i + 1, team->size,
                                strerror(failure));
        team->started++;
    }
    return true;
}

meanflow_team *meanflow_team_create(const ad_device *device, int size, ad_error *error)
{
    size = size == 0 ? meanflow_processors() : size;
    if (size < 1 || size > MEANFLOW_MAX_THREADS) {
        ad_error_set(error, "cannot make a team of %d threads; the most is %d", size,
                     MEANFLOW_MAX_THREADS);
        return NULL;
    }
    meanflow_team *team = calloc(1, sizeof *team + (size_t)size * sizeof(member));
    if (!team) {
        ad_error_set(error, "out of memory for a team of threads");
        return NULL;
    }
    team->size = size;
    meanflow_counter_init(&team->rounds_begun);
    for (int i = 0; i < size; i++)
        meanflow_counter_init(&team->members[i].rounds_ended);
    if (recruit(team, device, error))
        return team;
    meanflow_team_destroy(team);
    return NULL;
}

void meanflow_team_destroy(meanflow_team *team)
{
    if (!team)
        return;
    team->job = NULL;
    meanflow_counter_set(&team->rounds_begun, INT64_MAX);
    for (int i = 1; i < team->started; i++)
        pthread_join(team->members[i].thread, NULL);
    for (int i = 0; i < team->size; i++) {
        ad_tape_destroy(team->members[i].tape);
        meanflow_counter_destroy(&team->members[i].rounds_ended);
    }
    meanflow_counter_destroy(&team->rounds_begun);
    free(team);
}

int meanflow_team_size(const meanflow_team *team)
{
    return team->size;
}

ad_tape *meanflow_team_tape(const meanflow_team *team, int member_index)
{
    return team->members[member_index].tape;
}
