#include "matcher.h"
#include "augment.h"
#include "keys.h"

#define GAP_NAME "matching.gap"

enum { MOST_TARGET_ROWS = 60000, TARGET_VALUES_AT_ONCE = 1 << 17 };

/* One batch tells little of the samples' moments, so the gap is a moving average over steps. Plain
 * descent on a squared error is just that, and lets the trainer sum it over threads and ranks. Its
 * loss is made small, so as to leave the gradient's norm to the network. */
static const double gap_decay = 0.9, gap_loss_scale = 1e-6;

bool matcher_create(meanflow_model *model, ad_error *error)
{
    meanflow_matcher *m = model->matcher = nn_allocate(1, sizeof *m, error);
    if (!m)
        return false;
    feature_map_declare(&m->map, &model->domain);
    m->gap = nn_declare(&model->parameters, nn_named(GAP_NAME), AD_SHAPE(m->map.size, m->map.size),
                        (nn_start){0});
    return true;
}

static void forget_fit(meanflow_matcher *m)
{
    ad_block_destroy(&m->map.weights);
    ad_block_destroy(&m->balance);
    ad_block_destroy(&m->target);
}

void matcher_destroy(meanflow_matcher *matcher)
{
    if (!matcher)
        return;
    forget_fit(matcher);
    nn_parameters_destroy(&matcher->map.parameters);
    free(matcher);
}

nn_parameter_group group_of_gap(void)
{
    return (nn_parameter_group){
        .names = GAP_NAME, .optimiser = {.rate = (1 - gap_decay) / gap_loss_scale, .plain = true}};
}

/* ---- The target ---- */

static ad_key key_of(const meanflow_model *model)
{
    return ad_fold(ad_seed((uint64_t)model->settings.seed), KEY_MATCHING);
}

static ad_tensor second_moments(const meanflow_model *model, const meanflow_data *data,
                                int64_t rows, ad_tape *tape)
{
    const feature_map *map = &model->matcher->map;
    const int64_t most = least(512, 1 + TARGET_VALUES_AT_ONCE / model->domain.space.point_size);
    const ad_mark mark = ad_tape_mark(tape);
    ad_tensor sum = ad_full(tape, AD_F64, AD_SHAPE(map->size, map->size), 0);
    for (int64_t first = 0; first < rows && !ad_tape_error(tape); first += most) {
        const int64_t count = least(most, rows - first);
        int64_t *chosen = BUFFER(tape, int64_t, count);
        for (int64_t i = 0; chosen && i < count; i++) /* evenly spaced, since rows may be sorted */
            chosen[i] = (first + i) * data->rows / rows;
        const meanflow_rows real = fetch_for_training(model, data, chosen, count, tape,
                                                      ad_skip_rows(key_of(model), first));
        ad_tensor f = ad_cast(features_of(map, real), AD_F64);
        sum = ad_add(sum, ad_einsum("ri,rj", (ad_tensor[]){f, f}, 2));
        ad_tape_release(mark, &sum, 1);
    }
    return ad_scale(sum, 1 / (double)rows);
}

/* The linear map that centres the features, gives each a deviation of 1, and then takes some of
 * their correlation away, so that the few directions in which they vary most do not decide all. A
 * power of 0.5 takes all of it. */
static ad_tensor balance_for(ad_tensor moments, double power)
{
    const double least_variance = 1e-4, ridge = 0.03, weight_of_means = 2;
    const int64_t n = ad_dim(moments, 0) - 1; /* the last is the constant */
    ad_tensor mean = ad_slice(ad_slice(moments, 0, n, 1), 1, 0, n);
    ad_tensor covariance = ad_sub(ad_slice(ad_slice(moments, 0, 0, n), 1, 0, n),
                                  ad_mul(ad_transpose(mean, 0, 1), mean));
    ad_tensor unit = ad_pow(ad_shift(ad_diagonal(covariance), least_variance), -0.5), vectors;
    ad_tensor values = ad_eigh(ad_mul(ad_mul(covariance, unit), ad_unsqueeze(unit, 1)), &vectors);
    ad_tensor whiten = ad_matmul(ad_mul(vectors, ad_pow(ad_shift(values, ridge), -power)),
                                 ad_transpose(vectors, 0, 1));
    ad_tensor linear = ad_mul(ad_unsqueeze(unit, 1), whiten);
    ad_tensor last_row = ad_pad_value(ad_neg(ad_matmul(mean, linear)), 1, 0, 1, weight_of_means);
    return ad_concat((ad_tensor[]){ad_pad(linear, 1, 0, 1), last_row}, 2, 0);
}

bool matcher_fit(meanflow_model *model, const meanflow_data *data, ad_pool *pool,
                 const nn_ranks *ranks, ad_error *error)
{
    meanflow_matcher *m = model->matcher;
    const meanflow_settings *s = &model->settings;
    const ad_block like = model->weights;
    const int64_t steps = s->steps - steps_of_objective(model), size = m->map.size;
    const feature_lesson lesson = {.data = data,
                                   .key = key_of(model),
                                   .most_steps = steps,
                                   .dtype = like.dtype,
                                   .pool = pool,
                                   .ranks = ranks};
    forget_fit(m);
    if (!feature_map_fit(&m->map, &lesson, error) ||
        !ad_block_create(&m->balance, like.device, like.dtype, size * size, error) ||
        !ad_block_create(&m->target, like.device, like.dtype, size * size, error))
        return false;
    ad_tape *tape = ad_tape_create(like.device, error);
    if (!tape)
        return false;
    ad_tape_set_threads(tape, ad_pool_size(pool));
    const int64_t rows =
        least(data->rows, least(MOST_TARGET_ROWS, (1 + least(steps, MOST_TARGET_ROWS)) * s->batch));
    /* Between the modes of a table, whitened waves are huge, and a few strays would decide all. */
    const double whitening = model->domain.image.rank > 0 ? 0.35 : 0;
    ad_tensor moments = second_moments(model, data, rows, tape),
              balance = balance_for(moments, whitening);
    ad_block_assign(m->balance, ad_cast(balance, like.dtype));
    ad_block_assign(
        m->target,
        ad_cast(ad_einsum("ia,ij,jb", (ad_tensor[]){balance, moments, balance}, 3), like.dtype));
    const bool ok = ad_tape_ok(tape, error);
    ad_tape_destroy(tape);
    return ok;
}

/* ---- The loss ---- */

/* f' matrix f, for each row f. */
static ad_tensor quadratic(ad_tensor rows, ad_tensor matrix)
{
    return ad_dot(ad_matmul(rows, matrix), rows);
}

nn_loss matching_loss(const meanflow_batch *batch)
{
    const meanflow_model *model = batch->field.model;
    const meanflow_matcher *m = model->matcher;
    ad_tape *tape = batch->field.weights.tape;
    ad_tensor z = batch->noise;
    ad_tensor samples = meanflow_jump(&batch->field, z, meanflow_time(z, 0), meanflow_time(z, 1));
    if (model->domain.is_clipped)
        samples = ad_clamp(samples, -1, 1);
    ad_tensor f =
        ad_matmul(features_of(&m->map, (meanflow_rows){.points = samples,
                                                       .condition = batch->field.condition}),
                  ad_block_constant(tape, m->balance, 0, m->gap.shape));

    /* With the gap held fixed, this has the gradient of half its squared norm. */
    ad_tensor fixed_gap = nn_get(batch->frozen.weights, m->gap),
              of_network = quadratic(f, fixed_gap);
    /* This is half of |gap - (f f' - target)|^2, but for terms without the gap. */
    ad_tensor gap = nn_get(batch->field.weights, m->gap),
              target = ad_block_constant(tape, m->target, 0, m->gap.shape);
    ad_tensor of_gap = ad_sub(ad_sum_all(ad_mul(gap, ad_add(ad_scale(gap, 0.5), target))),
                              quadratic(ad_stop_gradient(f), gap));
    return (nn_loss){.rows = ad_add(of_network, ad_scale(of_gap, gap_loss_scale)),
                     .figure =
                         ad_broadcast(ad_mean_all(ad_square(fixed_gap)), ad_shape_of(of_network))};
}
