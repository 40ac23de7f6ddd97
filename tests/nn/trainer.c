/* The trainer, on losses whose gradients and minima are known. */
#include "support.h"

#include <dualtape/nn.h>

typedef struct {
    nn_parameters parameters;
    nn_parameter weight, gain;
} toy;

static toy declared(void)
{
    toy t = {0};
    t.weight =
        nn_declare(&t.parameters, nn_named("layer.weight"), AD_SHAPE(1), (nn_start){.mean = 1});
    t.gain = nn_declare(&t.parameters, nn_named("norm.gain"), AD_SHAPE(1), (nn_start){.mean = 1});
    return t;
}

static ad_tensor noise(const nn_batch *batch)
{
    return ad_normal(batch->tape, batch->key, AD_F32, AD_SHAPE(batch->count, 1));
}

static ad_tensor values_of(ad_block block)
{
    return ad_from(tape, block.dtype, AD_SHAPE(block.count), block.memory);
}

/* The variance of weight * noise over the batch, which no row knows alone. */
static nn_loss variance(const nn_batch *batch)
{
    const toy *t = batch->context;
    ad_tensor y = ad_mul(noise(batch), nn_get(batch->weights, t->weight));
    return (nn_loss){.rows = ad_mean_all(ad_square(ad_sub(y, ad_mean_all(y))))};
}

static nn_loss regression(const nn_batch *batch)
{
    const toy *t = batch->context;
    ad_tensor y = ad_mul_add(noise(batch), nn_get(batch->weights, t->weight),
                             nn_get(batch->weights, t->gain));
    return (nn_loss){.rows = ad_square(ad_sub(y, ad_affine(noise(batch), 3, -2)))};
}

TEST_EACH(a_gradient_does_not_depend_on_how_the_batch_is_cut, 2)
{
    toy t = declared();
    ad_tensor gradients[3];
    for (int i = 0; i < 3; i++) {
        ad_pool *pool = ad_pool_create(ad_cpu(), i + 1, &error);
        const nn_training training = {
            .parameters = &t.parameters,
            .objectives = {{.function = _i ? variance : regression, .couples_rows = _i}},
            .groups = {{.optimiser = {.rate = 0.1}}},
            .context = &t,
            .batch = 37,
            .shard = 64 >> 3 * i,
            .pool = pool};
        nn_trainer *trainer = nn_trainer_create(&training, &error);
        nn_report report;
        ASSERT_OK(trainer && nn_trainer_gradient(trainer, 0, 1, &report, &error));
        gradients[i] = values_of(nn_trainer_optimiser(trainer)->gradients);
        ASSERT_CLOSE(gradients[i], gradients[0], 1e-5);
        if (_i) /* the variance goes as the square of the weight, which is 1 */
            ASSERT_VALUES(gradients[i], 1e-5, 2 * report.loss, 0);
        nn_trainer_destroy(trainer);
        ad_pool_destroy(pool);
    }
    ck_assert_double_gt(largest(gradients[0]), 1);
    nn_parameters_destroy(&t.parameters);
}

static ad_tensor trained(toy *t, nn_training training, nn_loop loop)
{
    training.parameters = &t->parameters;
    training.context = t;
    training.batch = 16;
    nn_trainer *trainer = nn_trainer_create(&training, &error);
    ASSERT_OK(trainer && nn_trainer_run(trainer, &loop, &error));
    ad_tensor weights = values_of(nn_trainer_optimiser(trainer)->weights);
    nn_trainer_destroy(trainer);
    return weights;
}

static nn_loss flat_loss(const nn_batch *batch)
{
    const toy *t = batch->context;
    return (nn_loss){.rows = ad_scale(ad_mul(noise(batch), nn_get(batch->weights, t->weight)), 0)};
}

TEST(each_group_has_its_own_decay_or_is_frozen)
{
    toy t = declared();
    nn_training training = {.objectives = {{.function = flat_loss}},
                            .groups = {{.names = "*.bias|*.gain", .optimiser = {.rate = 0.1}},
                                       {.optimiser = {.rate = 0.1, .weight_decay = 1}}},
                            .steps = 3};
    ASSERT_VALUES(trained(&t, training, (nn_loop){0}), 1e-6, 0.9 * 0.9 * 0.9, 1);
    training = (nn_training){.objectives = {{.function = regression}},
                             .groups = {{.names = "layer.*", .frozen = true},
                                        {.optimiser = {.rate = 0.1, .steps = 500}}},
                             .steps = 500};
    ad_tensor weights = trained(&t, training, (nn_loop){0});
    ASSERT_VALUES(ad_slice(weights, 0, 0, 1), 0, 1);
    ASSERT_VALUES(ad_slice(weights, 0, 1, 1), 0.2, -2);
    nn_parameters_destroy(&t.parameters);
}

/* It would pull both parameters to the teacher's. */
static nn_loss imitation(const nn_batch *batch)
{
    const toy *t = batch->context;
    ad_tensor a = ad_sub(nn_get(batch->weights, t->weight), nn_get(batch->teacher, t->weight));
    ad_tensor b = ad_sub(nn_get(batch->weights, t->gain), nn_get(batch->teacher, t->gain));
    return (nn_loss){.rows =
                         ad_broadcast(ad_add(ad_square(a), ad_square(b)), AD_SHAPE(batch->count))};
}

TEST(each_objective_moves_only_its_own_groups)
{
    toy t = declared();
    ad_block teacher;
    ASSERT_OK(ad_block_create(&teacher, ad_cpu(), AD_F32, 2, &error) &&
              ad_block_write(teacher, (float[]){7, 5}, &error));
    const nn_training training = {
        .objectives = {{.function = regression}, {.function = imitation, .every = 2}},
        .groups = {{.names = "layer.*", .optimiser = {.rate = 0.1, .steps = 1000}},
                   {.objective = 1, .optimiser = {.rate = 0.1, .steps = 500}}},
        .steps = 1000,
        .teacher = teacher};
    ad_tensor weights = trained(&t, training, (nn_loop){0});
    ASSERT_VALUES(ad_slice(weights, 0, 0, 1), 0.5, 3);
    ASSERT_VALUES(ad_slice(weights, 0, 1, 1), 1e-3, 5);
    ASSERT_VALUES(values_of(teacher), 0, 7, 5);
    ad_block_destroy(&teacher);
    nn_parameters_destroy(&t.parameters);
}

static bool after_seven_steps(void)
{
    static int steps;
    return ++steps % 7 == 0;
}

TEST(training_that_is_broken_off_ends_with_the_same_bits)
{
    toy t = declared();
    const nn_training training = {
        .objectives = {{.function = regression}},
        .groups = {{.optimiser = {.rate = 0.1, .steps = 20, .average_decay = 0.9}}},
        .steps = 20};
    const nn_loop broken = {.checkpoint = "toy.safetensors", .should_stop = after_seven_steps};
    ad_tensor whole = trained(&t, training, (nn_loop){0});
    ck_assert_double_gt(difference(trained(&t, training, broken), whole), 0.01);
    trained(&t, training, broken);
    ASSERT_CLOSE(trained(&t, training, broken), whole, 0);
    nn_parameters_destroy(&t.parameters);
}

TEST(a_parameter_or_objective_that_is_left_out_is_refused)
{
    toy t = declared();
    nn_training training = {.parameters = &t.parameters,
                            .objectives = {{.function = regression}},
                            .groups = {{.names = "layer.*", .optimiser = {.rate = 0.1}}},
                            .batch = 4};
    ASSERT_REFUSED(nn_trainer_create(&training, &error), "norm.gain is in no group");
    training.groups[0].names = NULL;
    training.objectives[1].function = regression;
    ASSERT_REFUSED(nn_trainer_create(&training, &error), "no group is moved by objectives[1]");
    nn_parameters_destroy(&t.parameters);
}

/* The gradient of this length is NaN where the weight is 1, as it is at the start. */
static nn_loss unsafe_length(const nn_batch *batch)
{
    const toy *t = batch->context;
    ad_label_begin(batch->tape, "length");
    ad_tensor length = ad_sqrt(ad_square(ad_shift(nn_get(batch->weights, t->weight), -1)));
    ad_label_end(batch->tape);
    return (nn_loss){.rows = ad_add(length, noise(batch))};
}

static nn_loss overflowing(const nn_batch *batch)
{
    return (nn_loss){.rows = ad_exp(ad_shift(regression(batch).rows, 100))};
}

TEST_EACH(giving_up_names_the_op_that_is_to_blame, 2)
{
    toy t = declared();
    const nn_training training = {.parameters = &t.parameters,
                                  .objectives = {{.function = _i ? overflowing : unsafe_length}},
                                  .groups = {{.optimiser = {.rate = 0.1}}},
                                  .context = &t,
                                  .steps = 100,
                                  .batch = 2};
    nn_trainer *trainer = nn_trainer_create(&training, &error);
    ASSERT_REFUSED(nn_trainer_run(trainer, &(nn_loop){0}, &error), "training diverged");
    ASSERT_CONTAINS(error.message, _i ? "exp(float32[" : "in length: ");
    ASSERT_CONTAINS(error.message, _i ? "its value has the first infinity"
                                      : "while taking the gradient of square");
    ck_assert(nn_trainer_diverged(trainer));
    nn_trainer_destroy(trainer);
    nn_parameters_destroy(&t.parameters);
}
