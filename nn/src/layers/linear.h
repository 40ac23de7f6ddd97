#ifndef NN_LINEAR_H
#define NN_LINEAR_H

#include <dualtape/nn.h>

/* A weight that maps its leading axes to its last, and a bias. */
nn_linear nn_declare_map(nn_parameters *parameters, nn_name name, ad_shape shape, double gain);

#endif
