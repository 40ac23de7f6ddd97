/* Measures of a model's quality. */
#ifndef DUALTAPE_MEANFLOW_METRICS_H
#define DUALTAPE_MEANFLOW_METRICS_H

#include <dualtape/meanflow/sampler.h>

AD_BEGIN_API

/* ---- Maximum mean discrepancy from held-out rows ---- */

/* What a draw compares with the test rows. Each takes its conditions from random training rows. */
typedef enum {
    MEANFLOW_SAMPLES,
    MEANFLOW_TRAINING_ROWS, /* gives the floor */
    MEANFLOW_PRIOR,         /* with any choices, and no jump */
    MEANFLOW_SHUFFLED       /* samples, paired with other rows' conditions */
} meanflow_source;

typedef struct {
    const meanflow_model *model;
    meanflow_data training, test;
    int64_t rows; /* in a draw: this many of the test rows at most, and as many of the source */
    int draws;
    /* If positive, compare (point, condition) pairs, with this weight on the conditions. */
    double given_weight;
    manifold_kernels kernels;
} meanflow_comparison;

/* Sets the kernels to the paper's (geodesic, gamma 1), the coarse and the fine one (chordal, mean
 * 0.3 and 0.03 over 1,500 training rows at most), then on a torus their marginal forms. With
 * `pairs`, it first weights the conditions to count as much as the points. */
bool meanflow_choose_kernels(meanflow_comparison *comparison, bool pairs, ad_pool *pool,
                             ad_error *error);

/* Over the draws, for each kernel. */
typedef struct {
    double mean[MANIFOLD_MAX_KERNELS], deviation[MANIFOLD_MAX_KERNELS];
} meanflow_scores;

bool meanflow_compare(const meanflow_comparison *comparison, meanflow_source source,
                      meanflow_sampling sampling, ad_pool *pool, meanflow_scores *scores,
                      ad_error *error);

/* The median distance from the source's points, or with NULL from the test rows, to the nearest
 * training row. Replayed training rows give 0. */
bool meanflow_nearness(const meanflow_comparison *comparison, const meanflow_sampling *sampling,
                       ad_pool *pool, double *median, ad_error *error);

/* ---- Likelihood ---- */

/* The divergence is exact, at one JVP for each tangent coordinate. */
enum { MEANFLOW_MAX_DENSITY_SIZE = 128 };

/* log p(x), as [rows, 1], under the flow of u(z, t, t) and against the measure of
 * manifold_log_prior. It takes `steps` midpoint steps. With cells, whose flow is far smoother, it
 * takes a quarter of them; an atom counts by its probability, a row with a gap gives NaN, and there
 * is no gradient. */
ad_tensor meanflow_log_density(const meanflow_field *field, ad_tensor x, int64_t steps);

AD_END_API

#endif
