/* Natural ways to use the API either work or are errors. None trains wrongly in silence. */
#include "models.h"

static nn_parameters parameters;
static nn_parameter w;
static nn_optimiser optimiser;

static void release(void)
{
    nn_optimiser_destroy(&optimiser);
    ad_block_destroy(&optimiser.weights);
    nn_parameters_destroy(&parameters);
}

/* Two weights of 1, of which `w` is the first. */
static bool create(nn_optimiser_settings settings)
{
    release();
    w = nn_declare(&parameters, nn_named("w"), AD_SHAPE(1), (nn_start){.mean = 1});
    nn_declare(&parameters, nn_named("unused"), AD_SHAPE(1), (nn_start){.mean = 1});
    optimiser = (nn_optimiser){.settings = settings, .parameters = &parameters};
    return nn_initialise(&parameters, ad_cpu(), AD_F32, ad_seed(0), &optimiser.weights, &error) &&
           nn_optimiser_create(&optimiser, &error);
}

static ad_tensor weight(void)
{
    return nn_get((nn_weights){.tape = tape, .block = optimiser.weights}, w);
}

static bool take_step(int64_t step, double factor)
{
    ad_tape_reset(tape);
    ad_backward(ad_scale(weight(), factor), optimiser.weights, optimiser.gradients);
    return nn_optimiser_step(&optimiser, tape, step);
}

static double correlation(ad_tensor a, ad_tensor b)
{
    a = ad_layer_norm(ad_reshape(a, AD_SHAPE(-1)), AD_NONE, AD_NONE, 0);
    return ad_item(
        ad_mean_all(ad_mul(a, ad_layer_norm(ad_reshape(b, AD_SHAPE(-1)), AD_NONE, AD_NONE, 0))));
}

TEST_EACH(what_is_drawn_from_a_key_is_independent_of_its_folds, 3)
{
    enum { N = 20000 };
    const ad_shape shape = AD_SHAPE(N, 1);
    const ad_key key = ad_seed(3), other = _i < 2 ? ad_fold(key, (uint64_t)_i) : key;
    const manifold line = manifold_euclidean(1), product = manifold_product(&line, 1);
    nn_declare(&parameters, nn_named("w"), shape, (nn_start){.deviation = 1});
    ASSERT_OK(nn_initialise(&parameters, ad_cpu(), AD_F32, key, &optimiser.weights, &error));
    static double on_host[2][N];
    for (int64_t i = 0; i < N; i++) {
        on_host[0][i] = ad_random_normal(key, i);
        on_host[1][i] = ad_random_uniform(other, i);
    }
    ad_tensor uniform = ad_uniform(tape, other, AD_F32, shape),
              normal = ad_normal(tape, other, AD_F32, shape);
    const ad_tensor pairs[][2] = {
        {ad_normal(tape, key, AD_F32, shape), uniform},
        {ad_dropout(ad_ones_like(uniform), key, 0.5), uniform},
        {ad_block_constant(tape, optimiser.weights, 0, shape), normal},
        {manifold_sample_prior(&product, NULL, tape, key, AD_F32, N), normal},
        {ad_from(tape, AD_F64, shape, on_host[0]), ad_from(tape, AD_F64, shape, on_host[1])}};
    for (int i = 0; i < COUNT(pairs); i++) {
        ad_tensor a = pairs[i][0], b = pairs[i][1];
        ASSERT_VALUES(VECTOR(correlation(a, b), correlation(ad_square(a), b),
                             correlation(a, ad_cos(ad_scale(b, 2 * AD_PI)))),
                      0.03, 0, 0, 0);
    }
}

TEST(a_parameter_can_be_fetched_again_to_differentiate_by)
{
    ASSERT_OK(create((nn_optimiser_settings){.rate = 1}));
    ad_tensor first = weight(), loss = ad_scale(ad_mul(first, weight()), 3);
    ASSERT_VALUES(ad_grad(loss, weight(), AD_OFF_TAPE), 0, 6);
    ASSERT_VALUES(ad_grad(loss, first, AD_OFF_TAPE), 0, 6);
    ad_tensor both = ad_parameter(tape, optimiser.weights, 0, AD_SHAPE(2));
    ASSERT_VALUES(ad_grad(loss, both, AD_OFF_TAPE), 0, 6, 0);
    ASSERT_VALUES(ad_grad(ad_sum_all(ad_square(both)), weight(), AD_OFF_TAPE), 0, 2);
    ASSERT_VALUES(ad_grad(ad_grad(loss, weight(), AD_ON_TAPE), weight(), AD_OFF_TAPE), 0, 6);
    ad_grad(loss, ad_variable(weight()), AD_OFF_TAPE);
    ASSERT_TAPE_ERROR("the tensor that it was made of");
}

TEST(a_variable_that_comes_too_late_is_an_error)
{
    ad_tensor x = VECTOR(1, 2), y = ad_square(x), late = ad_variable(x);
    ASSERT_VALUES(ad_grad(ad_sum_all(ad_variable(VECTOR(3))), late, AD_OFF_TAPE), 0, 0, 0);
    ASSERT_VALUES(ad_grad(ad_sum_all(ad_stop_gradient(y)), late, AD_OFF_TAPE), 0, 0, 0);
    ASSERT_VALUES(ad_grad(ad_sum_all(ad_mul(y, late)), late, AD_OFF_TAPE), 0, 1, 4);
    ad_grad(ad_sum_all(y), late, AD_OFF_TAPE);
    ASSERT_TAPE_ERROR("call ad_variable first");
}

TEST_EACH(an_optimiser_needs_only_a_rate, 2)
{
    ASSERT_OK(create((nn_optimiser_settings){.rate = 0.01, .beta1 = 0.9 * _i}));
    for (int64_t step = 1; step <= 50; step++)
        ck_assert(take_step(step, 7));
    ASSERT_VALUES(block_values(optimiser.weights), 1e-5, 0.5, 1);
    ASSERT_VALUES(block_values(optimiser.second_moment), 1e-4, 49 * (1 - pow(0.999, 50)), 0);
}

TEST(senseless_optimisers_are_refused)
{
    const struct {
        nn_optimiser_settings settings;
        const char *message;
    } cases[] = {{{.steps = 5}, "no rate"},
                 {{.rate = -1}, "rate must be"},
                 {{.rate = NAN}, "rate must be"},
                 {{.rate = 1, .beta1 = 1}, "beta1 must be"},
                 {{.rate = 1, .beta2 = 99}, "beta2 must be"},
                 {{.rate = 1, .epsilon = -1}, "epsilon must be"},
                 {{.rate = 1, .weight_decay = -1}, "weight_decay must be"},
                 {{.rate = 1, .average_decay = 1.5}, "average_decay must be"},
                 {{.rate = 1, .final_share = -1}, "final_share must be"},
                 {{.rate = 1, .warmup = -1}, "cannot be negative"}};
    for (int i = 0; i < COUNT(cases); i++)
        ASSERT_REFUSED(create(cases[i].settings), cases[i].message);
    ASSERT_OK(create((nn_optimiser_settings){.rate = 1, .steps = 5}));
    ck_assert(!take_step(0, 1));
    ASSERT_TAPE_ERROR("steps count from 1");
    ck_assert(!take_step(6, 1));
    ASSERT_TAPE_ERROR("lies past the last");
    ASSERT_VALUES(block_values(optimiser.weights), 0, 1, 1);
}

TEST_EACH(gradients_that_stay_bad_are_an_error, 3)
{
    const int64_t steps = _i == 1 ? 3 : NN_PATIENCE;
    ASSERT_OK(create((nn_optimiser_settings){.rate = 1, .steps = _i == 1 ? steps : 1000}));
    for (int64_t step = 1; step <= steps; step++)
        ck_assert(!ad_tape_error(tape) && !take_step(step, _i == 2 ? 1e25 : NAN));
    ASSERT_TAPE_ERROR("huge or not finite in steps 1 to");
    ASSERT_VALUES(block_values(optimiser.weights), 0, 1, 1);
}

TEST_EACH(a_gradient_through_changed_weights_is_an_error, 4)
{
    ASSERT_OK(create((nn_optimiser_settings){.rate = 0.5}));
    ad_tensor kept = ad_reshape(weight(), AD_SHAPE(1, 1)), loss = ad_square(kept);
    ad_block_fill(tape, ad_block_slice(optimiser.weights, 1, 1), 9);
    ad_backward(loss, optimiser.weights, optimiser.gradients);
    ASSERT_VALUES(block_values(optimiser.gradients), 0, 2, 0);

    ad_tape *other = ad_tape_create(ad_cpu(), NULL);
    if (_i < 2)
        nn_optimiser_step(&optimiser, _i ? other : tape, 1);
    else if (_i == 2)
        ad_block_write(optimiser.weights, (float[]){0.5F, 0}, NULL);
    else
        ad_block_assign(ad_block_slice(optimiser.weights, 0, 1), VECTOR(0.5));
    ad_tape_destroy(other);
    ASSERT_VALUES(ad_grad(ad_square(kept), weight(), AD_OFF_TAPE), 1e-6, 1);
    ad_backward(loss, optimiser.weights, optimiser.gradients);
    ASSERT_TAPE_ERROR("block has changed");
}

TEST(destroyed_and_foreign_blocks_are_errors)
{
    ASSERT_OK(create((nn_optimiser_settings){.rate = 1}));
    ad_backward(ad_square(weight()), optimiser.first_moment, optimiser.gradients);
    ASSERT_TAPE_ERROR("no parameter in this block");
    ad_backward(ad_square(weight()), optimiser.weights, optimiser.weights);
    ASSERT_TAPE_ERROR("are one block");

    ad_tensor view = ad_reshape(weight(), AD_SCALAR);
    ASSERT_OK(create((nn_optimiser_settings){.rate = 1}));
    ck_assert(isnan(ad_item(view)));
    ASSERT_TAPE_ERROR("its block was destroyed");
}

static ad_tensor in_float32(const ad_call *call, int input, ad_tensor d)
{
    (void)call, (void)input;
    return ad_cast(d, AD_F32);
}

TEST(a_rule_that_changes_the_type_is_an_error)
{
    static const ad_op op = {.name = "narrow", .jvp = in_float32, .vjp = in_float32};
    ad_jvp_begin(tape, AD_OFF_TAPE);
    ad_apply(&op, (ad_tensor[]){ad_dual(VECTOR(1, 2), VECTOR(1, 1))}, 1, NULL, 0);
    ASSERT_TAPE_ERROR("its JVP returned float32[2]");
    ad_tensor x = ad_variable(VECTOR(1));
    ad_grad(ad_apply(&op, &x, 1, NULL, 0), x, AD_OFF_TAPE);
    ASSERT_TAPE_ERROR("its VJP returned float32[1]");
}

static meanflow_loss shifted(const meanflow_batch *batch)
{
    return (meanflow_loss){.rows = ad_shift(meanflow_flow_matching(batch).rows, -1e6)};
}

static meanflow_loss with_flat_weight(const meanflow_batch *batch)
{
    return (meanflow_loss){.rows = meanflow_flow_matching(batch).rows,
                           .weight = ad_reshape(batch->t, AD_SHAPE(-1))};
}

static meanflow_loss with_flat_times(const meanflow_batch *batch)
{
    manifold_geodesic(batch->space, batch->x, batch->noise, ad_reshape(batch->t, AD_SHAPE(-1)));
    return meanflow_flow_matching(batch);
}

TEST_EACH(losses_that_would_train_wrongly_are_refused, 3)
{
    const meanflow_loss_function losses[] = {shifted, with_flat_weight, with_flat_times};
    const char *const messages[] = {"a loss is negative", "the weight float32[16]",
                                    "times are [rows, 1]"};
    const meanflow_objective objective = {.name = "own", .instant = losses[_i]};
    const meanflow_extensions parts = {.objectives =
                                           (const meanflow_objective *const[]){&objective, NULL}};
    meanflow_domain domain = {manifold_euclidean(16)};
    meanflow_model *model =
        make_model(settings_with("method=own weight-power=1"), domain, &parts, AD_F32);
    meanflow_data data = random_rows(&domain, 20);
    ad_pool *pool = ad_pool_create(ad_cpu(), 1, NULL);
    nn_trainer *trainer = meanflow_trainer_create(model, &data, pool, NULL, NULL);
    ASSERT_REFUSED(nn_trainer_step(trainer, 1, NULL, &error), messages[_i]);
    nn_trainer_destroy(trainer);
    ad_pool_destroy(pool);
    meanflow_model_destroy(model);
}

TEST_EACH(a_convolution_divides_the_sides_by_its_stride, 5 * 3)
{
    const int64_t size = 1 + _i / 3, stride = 1 + _i % 3;
    nn_convolution layer =
        nn_convolution_declare(&parameters, nn_named("c"), size, stride, 1, 1, 1);
    ASSERT_OK(nn_initialise(&parameters, ad_cpu(), AD_F32, ad_seed(0), &optimiser.weights, &error));
    ad_tensor y =
        nn_convolution_apply(&layer, (nn_weights){.tape = tape, .block = optimiser.weights},
                             ad_full(tape, AD_F32, AD_SHAPE(1, 28, 27, 1), 1));
    ck_assert_int_eq(ad_dim(y, 1), (28 + stride - 1) / stride);
    ck_assert_int_eq(ad_dim(y, 2), (27 + stride - 1) / stride);
}

static ad_tensor pairwise(const ad_tensor *inputs, const void *space)
{
    return manifold_pairwise(space, manifold_project_point(space, inputs[0]),
                             manifold_project_point(space, inputs[1]));
}

TEST_EACH(pairwise_distances_have_derivatives_at_every_size, 4 * 3)
{
    const int64_t size = (int64_t[]){7, 8, 32, 33}[_i % 4];
    const manifold space = _i < 4   ? manifold_euclidean(size)
                           : _i < 8 ? manifold_torus(size)
                                    : manifold_sphere(size - 1);
    const ad_tensor points[] = {manifold_sample_prior(&space, NULL, tape, ad_seed(1), AD_F64, 3),
                                manifold_sample_prior(&space, NULL, tape, ad_seed(2), AD_F64, 2)};
    ASSERT_OK(ad_check_gradients(&(ad_check){pairwise, &space, points, 2, .step = 1e-6}, &error));

    ad_jvp_begin(tape, AD_OFF_TAPE);
    ad_tensor x = ad_dual(ad_slice(points[0], 0, 0, 1), ad_slice(points[1], 0, 0, 1));
    ASSERT_VALUES(ad_tangent(manifold_pairwise(&space, x, x)), 1e-12, 0);
}
