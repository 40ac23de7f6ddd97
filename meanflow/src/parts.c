/* Finding parts by name. */
#include "parts.h"

#include <string.h>

static const meanflow_objective *const objectives[] = {&meanflow_fm,
                                                       &meanflow_meanflow,
                                                       &meanflow_meanflow_mt,
                                                       &meanflow_imf,
                                                       &meanflow_imf_full,
                                                       &meanflow_eulerian,
                                                       &meanflow_lagrangian,
                                                       &meanflow_semigroup,
                                                       &meanflow_alpha_flow,
                                                       &meanflow_consistency,
                                                       NULL};
static const meanflow_network *const networks[] = {
    &meanflow_mlp, &meanflow_wide_mlp, &meanflow_timed_mlp, &meanflow_dit, &meanflow_unet, NULL};
static const meanflow_sampler *const samplers[] = {&meanflow_jumps,    &meanflow_euler,
                                                   &meanflow_midpoint, &meanflow_renoise,
                                                   &meanflow_no_jump,  NULL};
static const meanflow_space *const spaces[] = {NULL};

typedef struct {
    const char *wanted;
    const void *found;
    int matches;
    char known[600];
} search;

static void consider(search *s, const char *name, const void *part)
{
    size_t used = strlen(s->known);
    snprintf(s->known + used, sizeof s->known - used, "%s%s", used ? ", " : "", name);
    if (strcmp(name, s->wanted) == 0) {
        s->found = part;
        s->matches++;
    }
}

static const void *conclude(const search *s, const char *kind, ad_error *error)
{
    if (s->matches == 0)
        ad_error_set(error, "this program has no %s '%s'; it has %s", kind, s->wanted,
                     s->known[0] ? s->known : "none of its own");
    if (s->matches > 1)
        ad_error_set(error, "this program has more than one %s named '%s'", kind, s->wanted);
    return s->matches == 1 ? s->found : NULL;
}

#define DEFINE_FIND(part, list, kind)                                                  \
    const meanflow_##part *meanflow_find_##part(const meanflow_extensions *extensions, \
                                                const char *name, ad_error *error)     \
    {                                                                                  \
        search s = {name};                                                             \
        for (int i = 0; (list)[i]; i++)                                                \
            consider(&s, (list)[i]->name, (list)[i]);                                  \
        for (int i = 0; extensions && extensions->list && extensions->list[i]; i++)    \
            consider(&s, extensions->list[i]->name, extensions->list[i]);              \
        return conclude(&s, kind, error);                                              \
    }

DEFINE_FIND(objective, objectives, "method")
DEFINE_FIND(network, networks, "model")
DEFINE_FIND(sampler, samplers, "sampler")
DEFINE_FIND(space, spaces, "further manifold")

bool meanflow_describe_part(const meanflow_extensions *extensions, int index, meanflow_part *part)
{
    const meanflow_objective *const *all_objectives[] = {
        objectives, extensions ? extensions->objectives : NULL};
    const meanflow_network *const *all_networks[] = {networks,
                                                     extensions ? extensions->networks : NULL};
    int count = 0;
    for (int list = 0; list < 2; list++) {
        for (const meanflow_objective *const *o = all_objectives[list]; o && *o; o++)
            if (count++ == index)
                *part = (meanflow_part){
                    .kind = "method", .name = (*o)->name, .settings = (*o)->settings};
        for (const meanflow_network *const *n = all_networks[list]; n && *n; n++)
            if (count++ == index)
                *part = (meanflow_part){
                    .kind = "model", .name = (*n)->name, .settings = (*n)->settings};
    }
    return index >= 0 && index < count;
}
