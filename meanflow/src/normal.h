/* The standard normal distribution, on the host. */
#ifndef MEANFLOW_NORMAL_H
#define MEANFLOW_NORMAL_H

#include "small.h"

static inline double normal_log_density(double z)
{
    return -0.5 * (z * z + log(2 * AD_PI));
}

static inline double normal_cdf(double z)
{
    return 0.5 * erfc(-z * M_SQRT1_2);
}

/* Halley's steps from the approximation 26.2.22 of Abramowitz and Stegun. It is most accurate for a
 * small p. */
static inline double normal_quantile(double p)
{
    const double tail = fmax(fmin(p, 1 - p), 1e-300), t = sqrt(-2 * log(tail));
    double z = (2.30753 + 0.27061 * t) / (1 + t * (0.99229 + 0.04481 * t)) - t;
    for (int i = 0; i < 2; i++) {
        double newton = (normal_cdf(z) - tail) / exp(normal_log_density(z));
        z -= newton / (1 + z * newton / 2);
    }
    return p < 0.5 ? z : -z;
}

#endif
