/* Measures of a model's quality. */
#ifndef DUALTAPE_MEANFLOW_METRICS_H
#define DUALTAPE_MEANFLOW_METRICS_H

#include <dualtape/meanflow/sampler.h>
#include <dualtape/meanflow/team.h>

AD_BEGIN_API

/* ---- Maximum mean discrepancy ---- */

enum { MEANFLOW_MAX_KERNELS = 6 };

/* exp(-gamma distance^2). A marginal kernel, for tori, is the mean of one such for each angle.
 *
 * A chordal kernel takes the straight distance between the points' features in place of the
 * geodesic one. Only that is positive definite on every manifold: otherwise unlike sets can score
 * 0. */
typedef struct {
    double gamma;
    bool marginal, chordal;
} meanflow_kernel;

typedef struct {
    int count;
    meanflow_kernel each[MEANFLOW_MAX_KERNELS];
} meanflow_kernels;

/* sqrt(mean k(x, x') + mean k(y, y') - 2 mean k(x, y)) for each kernel, with the diagonals, and
 * clamped at 0. NaN after an error on the tape. */
void meanflow_mmd(const manifold *space, const meanflow_kernels *kernels, ad_tensor x, ad_tensor y,
                  double *mmd);
/* The gamma at which the geodesic kernel's mean over pairs of different rows of `points` is `mean`.
 * Pairs of equal points are left out if they alone would reach it. */
double meanflow_kernel_scale(const manifold *space, ad_tensor points, double mean);

/* What a draw compares with the test rows. Each takes its conditions from random training rows. */
typedef enum {
    MEANFLOW_SAMPLES,
    MEANFLOW_TRAINING_ROWS, /* gives the floor */
    MEANFLOW_PRIOR,
    MEANFLOW_SHUFFLED /* samples, paired with other rows' conditions */
} meanflow_source;

typedef struct {
    const meanflow_model *model;
    meanflow_data training, test;
    int64_t rows; /* in a draw: this many of the test rows at most, and as many of the source */
    int draws;
    /* If positive, compare (point, condition) pairs, with this weight on the conditions. */
    double given_weight;
    meanflow_kernels kernels;
} meanflow_comparison;

/* Sets the kernels to the paper's (geodesic, gamma 1), the coarse and the fine one (chordal, mean
 * 0.3 and 0.03 over 1,500 training rows at most), then on a torus their marginal forms. With
 * `pairs`, it first weights the conditions to count as much as the points. */
bool meanflow_choose_kernels(meanflow_comparison *comparison, bool pairs, meanflow_team *team,
                             ad_error *error);

/* Over the draws, for each kernel. */
typedef struct {
    double mean[MEANFLOW_MAX_KERNELS], deviation[MEANFLOW_MAX_KERNELS];
} meanflow_scores;

bool meanflow_compare(const meanflow_comparison *comparison, meanflow_source source,
                      meanflow_sampling sampling, meanflow_team *team, meanflow_scores *scores,
                      ad_error *error);

/* The median distance from the source's points, or with NULL from the test rows, to the nearest
 * training row. Replayed training rows give 0. */
bool meanflow_nearness(const meanflow_comparison *comparison, const meanflow_sampling *sampling,
                       meanflow_team *team, double *median, ad_error *error);

/* ---- Likelihood ---- */

/* The divergence is exact, at one JVP for each tangent coordinate. */
enum { MEANFLOW_MAX_DENSITY_SIZE = 128 };

/* log p(x), as [rows, 1], under the flow of u(z, t, t) and against the measure of
 * manifold_log_prior. It takes `steps` midpoint steps. */
ad_tensor meanflow_log_density(const meanflow_field *field, ad_tensor x, int64_t steps);

AD_END_API

#endif
