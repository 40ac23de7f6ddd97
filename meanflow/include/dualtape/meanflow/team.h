/* Threads that last from step to step, each with a tape. */
#ifndef DUALTAPE_MEANFLOW_TEAM_H
#define DUALTAPE_MEANFLOW_TEAM_H

#include <dualtape/ad.h>

AD_BEGIN_API

typedef struct meanflow_team meanflow_team;

/* How many processors this process may use, within its container's quota. */
int meanflow_processors(void);

/* The caller is the first member, so a team of 1 starts no thread. Size 0 means one for each
 * processor. NULL on failure. */
meanflow_team *meanflow_team_create(const ad_device *device, int size, ad_error *error);
/* Accepts NULL. */
void meanflow_team_destroy(meanflow_team *team);
int meanflow_team_size(const meanflow_team *team);
ad_tape *meanflow_team_tape(const meanflow_team *team, int member_index);

/* The tape has just been reset. A job reports errors on it. */
typedef void (*meanflow_job)(void *context, ad_tape *tape, int64_t item);
/* Runs the job for each item in [0, items), item i on member i % size, and waits for them all. */
bool meanflow_team_run(meanflow_team *team, meanflow_job job, void *context, int64_t items,
                       ad_error *error);

AD_END_API

#endif
