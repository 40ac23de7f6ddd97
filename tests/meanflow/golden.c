/* A DiT with non-zero gates, over several optimiser steps. The figures are JAX's, in float64, as
 * tests/peers/test_against_jax.py prints them for the same weights and batches. */
#include "shell.h"

#include <dualtape/nn.h>

static const double jax_losses[] = {386.34421535028883, 388.6938985217296,  398.59708810652415,
                                    394.0257831818109,  375.46212680518147, 398.9579059725427};
static const double jax_squared_u = 2.6419280090159605, jax_squared_du_dt = 3.4279600345069294;

TEST_EACH(a_dit_trains_as_it_does_in_jax, 2)
{
    RUNS("echo 'trace . 6' | \"$WORKLOAD\" 8x12x2 3 %s images method=meanflow model=dit width=16 "
         "depth=2 batch=8 shard=3 heads=2 patch=4 "
         "jump-share=0.25 times=uniform time-power=1 optimiser=adamw rate=1e-4 beta2=0.99 "
         "weight-decay=0.01 warmup=0 final-rate=1 clip=0 "
         "weight-power=0 label-dropout=0 matching=0 threads=2 | tail -n 1 >losses",
         _i ? "f64" : "f32");
    ASSERT_CLOSE(numbers_in("losses"),
                 ad_from(tape, AD_F64, AD_SHAPE(COUNT(jax_losses)), jax_losses), _i ? 1e-8 : 1e-3);

    nn_parameters layout = {0};
    ad_block block;
    nn_declare(&layout, nn_named("u"), AD_SHAPE(2, 192), (nn_start){0});
    nn_declare(&layout, nn_named("du_dt"), AD_SHAPE(2, 192), (nn_start){0});
    nn_archive *first_batch = nn_archive_open("batch0.safetensors", &error);
    ASSERT_OK(first_batch && ad_block_create(&block, ad_cpu(), AD_F64, layout.size, &error) &&
              nn_archive_read(first_batch, &layout, (nn_group){"", block}, &error));
    ASSERT_VALUES(ad_sum(ad_square(ad_block_constant(tape, block, 0, AD_SHAPE(2, 384))), 1),
                  _i ? 1e-10 : 1e-4, jax_squared_u, jax_squared_du_dt);
    ad_block_destroy(&block);
    nn_archive_close(first_batch);
    nn_parameters_destroy(&layout);
}
