/* Neural networks on top of <dualtape/ad.h>.
 *
 * A layer is a plain value that records where its parameters lie in a flat block. Declare it once,
 * then apply it to any block of that layout: the live weights, or their moving average. Errors of
 * declaring stick to the nn_parameters, and errors of applying stick to the tape. Networks
 * run in scopes, so a network must stay where it is until its gradients have been taken. */
#ifndef DUALTAPE_NN_H
#define DUALTAPE_NN_H

#include <dualtape/nn/archive.h>
#include <dualtape/nn/dit.h>
#include <dualtape/nn/files.h>
#include <dualtape/nn/images.h>
#include <dualtape/nn/layers.h>
#include <dualtape/nn/ode.h>
#include <dualtape/nn/optimiser.h>
#include <dualtape/nn/parameters.h>
#include <dualtape/nn/settings.h>
#include <dualtape/nn/table.h>
#include <dualtape/nn/text.h>
#include <dualtape/nn/trainer.h>
#include <dualtape/nn/transformer.h>
#include <dualtape/nn/unet.h>
#include <dualtape/nn/vae.h>

#endif
