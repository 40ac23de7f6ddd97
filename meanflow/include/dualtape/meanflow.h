/* Generative models that sample in one step, on any manifold.
 *
 * Data lies at t = 0 and noise at t = 1, and r <= t. A network u(z, r, t) gives the average
 * velocity between two times, so that Exp_z(-(t - r) u) jumps from time t back to time r. */
#ifndef DUALTAPE_MEANFLOW_H
#define DUALTAPE_MEANFLOW_H

#include <dualtape/meanflow/column.h>
#include <dualtape/meanflow/data.h>
#include <dualtape/meanflow/generator.h>
#include <dualtape/meanflow/metrics.h>
#include <dualtape/meanflow/model.h>
#include <dualtape/meanflow/objective.h>
#include <dualtape/meanflow/program.h>
#include <dualtape/meanflow/run.h>
#include <dualtape/meanflow/sampler.h>
#include <dualtape/meanflow/schema.h>
#include <dualtape/meanflow/settings.h>
#include <dualtape/meanflow/trainer.h>

#endif
