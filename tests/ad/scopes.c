/* Scopes change memory and nothing else. The oracle is the same function, called plainly. */
#include "support.h"

#include <dualtape/nn.h>

static ad_tensor layer(const ad_tensor *inputs, const void *context)
{
    const ad_tensor *weight = context;
    ad_tensor inner = ad_cos(ad_linear(inputs[0], *weight, AD_NONE, AD_SILU));
    return ad_mul_add(inner, ad_scalar_like(inner, 0.1), inputs[0]);
}

typedef enum { PLAIN, SCOPED, RECOMPUTED } style;

static ad_tensor chain(ad_tensor x, ad_tensor weight, style how)
{
    for (int i = 0; i < 30; i++) {
        const ad_scope scope = {.name = "layer",
                                .number = i + 1,
                                .function = layer,
                                .context = &weight,
                                .context_bytes = sizeof weight,
                                .recompute = how == RECOMPUTED};
        x = how == PLAIN ? layer(&x, &weight) : ad_run_scope(&scope, &x, 1);
    }
    return x;
}

static ad_tensor flat(ad_tensor x)
{
    return ad_reshape(x, AD_SHAPE(-1));
}

enum {
    TANGENT,
    GRADIENT_BESIDE_A_TANGENT,
    GRADIENT_OF_A_TANGENT,
    TANGENT_OF_A_GRADIENT,
    SECOND_GRADIENT,
    KINDS
};

static ad_tensor derive(ad_tape *own, int kind, style how)
{
    ad_tensor weight =
        ad_variable(ad_scale(ad_normal(own, ad_seed(1), AD_F64, AD_SHAPE(8, 8)), 0.3));
    ad_tensor x = ad_normal(own, ad_seed(2), AD_F64, AD_SHAPE(500, 8));
    if (kind == SECOND_GRADIENT) {
        ad_tensor first = ad_grad(ad_mean_all(chain(x, weight, how)), weight, AD_ON_TAPE);
        return ad_grad(ad_sum_all(ad_square(first)), weight, AD_OFF_TAPE);
    }
    ad_jvp jvp = ad_jvp_begin(own, kind == GRADIENT_OF_A_TANGENT ? AD_ON_TAPE : AD_OFF_TAPE);
    ad_tensor y = chain(ad_dual(x, ad_cos(x)), weight, how);
    ad_tensor dy = ad_tangent(kind == TANGENT_OF_A_GRADIENT
                                  ? ad_grad(ad_mean_all(ad_square(y)), weight, AD_OFF_TAPE)
                                  : y);
    ad_jvp_end(jvp);
    if (kind == GRADIENT_BESIDE_A_TANGENT)
        return ad_grad(ad_mean_all(ad_mul(y, ad_stop_gradient(dy))), weight, AD_OFF_TAPE);
    if (kind == GRADIENT_OF_A_TANGENT)
        return ad_grad(ad_mean_all(ad_square(dy)), weight, AD_OFF_TAPE);
    return flat(dy);
}

TEST_EACH(every_kind_of_derivative_is_that_of_a_plain_call, KINDS)
{
    ad_tensor expected = derive(tape, _i, PLAIN);
    ck_assert_double_gt(largest(expected), 1e-3);
    for (style how = SCOPED; how <= RECOMPUTED; how++) {
        ad_tape *own = ad_tape_create(other_device(), NULL);
        ASSERT_CLOSE(derive(own, _i, how), expected, 1e-11 * largest(expected));
        ad_tape_destroy(own);
    }
}

TEST(inner_tangents_take_no_memory)
{
    ad_tape *own = ad_tape_create(ad_cpu(), NULL);
    ASSERT_CLOSE(derive(own, TANGENT, SCOPED), derive(tape, TANGENT, PLAIN), 0);
    ck_assert_uint_lt(ad_tape_capacity(own), ad_tape_capacity(tape) * 5 / 6);
    ad_tape_destroy(own);
}

TEST(an_error_names_its_scope)
{
    chain(MATRIX(1, 1, 2), MATRIX(3, 1, 2, 3), SCOPED);
    ASSERT_TAPE_ERROR("layer 1");
}

/* The bytes that a DiT's pass needs. It takes the gradient if there is a place for it. */
static size_t dit_memory(int64_t depth, nn_weights weights, ad_tensor *gradient)
{
    nn_parameters parameters = {0};
    nn_dit dit;
    nn_dit_declare(
        &dit, &parameters, nn_named("dit"),
        (nn_dit_size){.channels = 1, .patch = 2, .width = 32, .depth = depth, .heads = 2});
    for (int i = 0; i < parameters.count; i++) /* or every block would start as the identity */
        parameters.entries[i].start.deviation = 0.1;
    ad_block sum;
    ASSERT_OK(nn_initialise(&parameters, ad_cpu(), AD_F32, ad_seed(0), &weights.block, &error) &&
              ad_block_create(&sum, ad_cpu(), AD_F32, parameters.size, &error));
    ad_tape *own = weights.tape = ad_tape_create(ad_cpu(), NULL);
    ad_tensor y =
        nn_dit_apply(&dit, weights, ad_normal(own, ad_seed(1), AD_F32, AD_SHAPE(16, 32, 32, 1)),
                     ad_normal(own, ad_seed(2), AD_F32, AD_SHAPE(16, 32)));
    if (gradient) {
        ad_backward(ad_mean_all(ad_square(y)), weights.block, sum);
        *gradient = ad_from(tape, AD_F32, AD_SHAPE(sum.count), sum.memory);
    }
    ASSERT_OK(ad_tape_ok(own, &error));
    size_t bytes = ad_tape_capacity(own);
    ad_tape_destroy(own);
    ad_block_destroy(&sum);
    ad_block_destroy(&weights.block);
    nn_parameters_destroy(&parameters);
    return bytes;
}

TEST(a_deep_dit_needs_little_memory_when_recomputed_or_frozen)
{
    ad_tensor expected = AD_NONE, found = AD_NONE;
    size_t plain = dit_memory(24, (nn_weights){0}, &expected);
    size_t recomputed = dit_memory(24, (nn_weights){.recompute = true}, &found);
    size_t frozen = dit_memory(24, (nn_weights){.frozen = true}, NULL);
    size_t one_block = dit_memory(1, (nn_weights){.frozen = true}, NULL);
    printf("MiB for 24 blocks: %zu plain, %zu recomputed, %zu frozen; %zu for one frozen block\n",
           plain >> 20, recomputed >> 20, frozen >> 20, one_block >> 20);
    ck_assert_uint_lt(recomputed, plain / 3);
    ck_assert_uint_lt(frozen, one_block * 3 / 2);
    ASSERT_CLOSE(found, expected, 1e-5 * largest(expected));
}

/* ---- An op with many inputs, a saved value and one rule for them all: their product ---- */

static void product_value(const ad_call *call)
{
    double *kept = ad_save(call, AD_F64, AD_SCALAR), product = 1;
    for (int i = 0; i < call->count; i++)
        product *= ad_element(call->operand[i], 0);
    ad_set_element(&call->result, 0, product);
    if (kept)
        *kept = product;
}

static void product_vjp(const ad_call *call, ad_tensor d, const bool *wanted, ad_tensor *shares)
{
    for (int i = 0; i < call->count; i++)
        if (wanted[i])
            shares[i] = ad_div(ad_mul(d, ad_saved(call)), call->in[i]);
}

TEST(an_op_takes_any_number_of_inputs_and_saves_what_it_needs)
{
    static const ad_op product = {
        .name = "product", .value = product_value, .joint_vjp = product_vjp};
    ad_tensor x = ad_variable(NUMBER(2)), inputs[12];
    for (int i = 0; i < COUNT(inputs); i++)
        inputs[i] = i % 2 ? x : NUMBER(1);
    ad_tensor y = ad_apply(&product, inputs, COUNT(inputs), NULL, 0);
    ASSERT_VALUES(y, 0, 64);
    ASSERT_VALUES(ad_grad(y, x, AD_OFF_TAPE), 0, 6 * 32);
}

/* ---- Recomputation beside tangents ---- */

static ad_tensor sine(const ad_tensor *x, const void *context)
{
    (void)context;
    return ad_sin(*x);
}

static ad_tensor slope_of_sine(const ad_tensor *x, const void *context)
{
    return ad_tangent(sine(x, context));
}

static ad_tensor slope_along_input(const ad_tensor *x, const void *context)
{
    const ad_jvp jvp = ad_jvp_begin(tape, AD_OFF_TAPE);
    ad_tensor slope = slope_of_sine((ad_tensor[]){ad_dual(NUMBER(0), *x)}, context);
    ad_jvp_end(jvp);
    return slope;
}

static ad_tensor recomputed(ad_function function, ad_tensor x)
{
    return ad_run_scope(&(ad_scope){.function = function, .recompute = true}, &x, 1);
}

static ad_tensor recomputed_wave(const ad_tensor *x, const void *frequency)
{
    return recomputed(sine, ad_mul(*x, *(const ad_tensor *)frequency));
}

TEST(recomputation_loses_no_path_through_a_tangent)
{
    ad_tensor x = ad_variable(NUMBER(2)), frequency = ad_variable(NUMBER(3));
    const ad_jvp jvp = ad_jvp_begin(tape, AD_ON_TAPE);
    ad_tensor slope = recomputed(slope_of_sine, ad_dual(x, NUMBER(1)));
    ad_jvp_end(jvp);
    ASSERT_VALUES(ad_grad(slope, x, AD_OFF_TAPE), 1e-15, -sin(2));
    ASSERT_VALUES(ad_laplacian(recomputed_wave, &frequency, x, 0, AD_OFF_TAPE), 1e-14, -9 * sin(6));
    ASSERT_VALUES(ad_hessian(recomputed_wave, &frequency, x, 0, AD_OFF_TAPE), 1e-14, -9 * sin(6));
    ad_grad(recomputed(slope_along_input, x), x, AD_OFF_TAPE);
    ASSERT_TAPE_ERROR("computed off the tape");
}
