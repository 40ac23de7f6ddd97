/* The built-in objectives and networks. */
#ifndef MEANFLOW_PARTS_H
#define MEANFLOW_PARTS_H

#include <dualtape/meanflow.h>

extern const meanflow_objective meanflow_fm, meanflow_meanflow, meanflow_meanflow_mt, meanflow_imf,
    meanflow_imf_full, meanflow_eulerian, meanflow_lagrangian, meanflow_semigroup,
    meanflow_alpha_flow, meanflow_consistency;

extern const meanflow_network meanflow_mlp, meanflow_wide_mlp, meanflow_timed_mlp, meanflow_dit,
    meanflow_unet;

enum { GUIDANCE_CONTROLS = 3, LABEL_WIDTH = 16 };

static inline bool has_fixed_guidance(const meanflow_settings *settings)
{
    return settings->guidance != 1 || settings->kappa != 0;
}

/* A network's embedding has a row for each class, and one for no class. */
static inline int64_t label_count(const meanflow_domain *domain)
{
    return domain->classes > 0 ? domain->classes + 1 : 0;
}

#endif
