/* Reverse mode into a block of gradients. */
#include "backward.h"
#include "support.h"

enum { WIDTH = 8, LAYERS = 40, SIZE = LAYERS * WIDTH * WIDTH };

static ad_block weights, gradients;

static void create_blocks(void)
{
    ASSERT_OK(ad_block_create(&weights, ad_cpu(), AD_F64, SIZE, &error) &&
              ad_block_create(&gradients, ad_cpu(), AD_F64, SIZE, &error));
    ad_block_assign(weights, ad_scale(ad_normal(tape, ad_seed(1), AD_F64, AD_SHAPE(SIZE)), 0.1));
}

static void destroy_blocks(void)
{
    ad_block_destroy(&weights);
    ad_block_destroy(&gradients);
}

/* Seed 0 takes the layers in order. Others reuse and skip them, and join earlier results. */
static ad_tensor random_network(uint64_t seed, ad_tensor layers[LAYERS])
{
    for (int64_t i = 0; i < LAYERS; i++)
        layers[i] = ad_parameter(tape, weights, i * WIDTH * WIDTH, AD_SHAPE(WIDTH, WIDTH));
    ad_tensor x[LAYERS + 1] = {ad_normal(tape, ad_seed(2), AD_F64, AD_SHAPE(1000, WIDTH))};
    for (int64_t i = 0; i < LAYERS; i++) {
        ad_tensor weight = layers[seed ? ad_random_index(ad_seed(seed), i, LAYERS) : i];
        ad_tensor y =
            i % 2 ? ad_linear(x[i], weight, AD_NONE, AD_GELU) : ad_sin(ad_matmul(x[i], weight));
        x[i + 1] = ad_add(
            y, x[seed && i % 7 == 0 ? ad_random_index(ad_seed(seed), LAYERS + i, i + 1) : i]);
    }
    return ad_mean_all(ad_square(x[LAYERS]));
}

TEST_EACH(freeing_cotangents_on_the_way_changes_no_gradient, 5)
{
    create_blocks();
    ad_tensor layers[LAYERS], expected[LAYERS], loss = random_network((uint64_t)_i, layers);
    ad_backward(loss, weights, gradients);

    ad_vjp(loss, ad_ones_like(loss), layers, LAYERS, AD_OFF_TAPE, expected);
    ASSERT_CLOSE(ad_block_constant(tape, gradients, 0, AD_SHAPE(SIZE)),
                 ad_concat(expected, LAYERS, 0), 1e-12);

    destroy_blocks();
}

static void note_memory(void *most, int64_t start, int64_t end)
{
    (void)start, (void)end;
    *(double *)most = fmax(*(double *)most, (double)ad_tape_mark(tape).device_memory);
}

TEST(a_pass_needs_a_small_part_of_the_forward_memory)
{
    create_blocks();
    ad_tensor layers[LAYERS], loss = random_network(0, layers);
    double forward = (double)ad_tape_mark(tape).device_memory, most = 0;
    ad_backward_in_turn(loss, weights, gradients, (ad_turns){note_memory, &most});
    ck_assert(most > forward && most < 1.15 * forward);
    destroy_blocks();
}

typedef struct {
    double seen[SIZE];
    int64_t start, end, widest;
} watcher;

/* Whatever changed since the last call lies in what the calls announced. */
static void watch(void *context, int64_t start, int64_t end)
{
    watcher *w = context;
    static double now[SIZE];
    ad_block_read(gradients, now, NULL);
    for (int64_t i = 0; i < SIZE; i++)
        if (now[i] != w->seen[i] && (i < w->start || i >= w->end))
            ck_abort_msg("element %lld changed out of turn", (long long)i);
    ck_assert_int_le(end, w->end);
    memcpy(w->seen, now, sizeof now);
    w->start = start;
    w->end = end;
    w->widest = end - start > w->widest ? end - start : w->widest;
}

TEST_EACH(a_pass_adds_only_where_it_said_it_would, 5)
{
    create_blocks();
    static watcher w = {.start = SIZE, .end = SIZE};
    ad_tensor layers[LAYERS];
    ad_backward_in_turn(random_network((uint64_t)_i, layers), weights, gradients,
                        (ad_turns){watch, &w});
    watch(&w, 0, 0);
    ck_assert_double_gt(ad_block_dot(tape, gradients, gradients), 0);
    ck_assert(_i > 0 || w.widest == (int64_t)WIDTH * WIDTH);
    destroy_blocks();
}
