/* The network that gives the features of images, and its training. */
#include "feature_map.h"
#include "parts.h"

enum { HIDDEN = 191, EXEMPLARS = 256, MOST_STEPS = 1000, LAST_SIDE = 4, THUMBNAIL_SIDE = 14 };
enum { GRAIN, BLUR, FLAWS };

void declare_feature_network(feature_map *map)
{
    const meanflow_domain *domain = &map->domain;
    int64_t height = domain->image.dims[0], width = domain->image.dims[1],
            channels = domain->image.dims[2];
    for (int i = 0; i < POOLED_MAPS || height > LAST_SIDE || width > LAST_SIDE; i++) {
        const int64_t stride = i == 0 ? 1 : 2, out = 16 << least(i, 2);
        map->maps[map->map_count++] = nn_convolution_declare(
            &map->parameters, nn_named("map.%d", i), 3, stride, channels, out, sqrt(2));
        height = (height + stride - 1) / stride;
        width = (width + stride - 1) / stride;
        channels = out;
        map->size += i < POOLED_MAPS ? out : 0;
    }
    map->hidden = nn_linear_declare(&map->parameters, nn_named("hidden"), height * width * channels,
                                    HIDDEN, sqrt(2));
    map->likeness =
        nn_linear_declare(&map->parameters, nn_named("likeness"), HIDDEN, EXEMPLARS, 0.1);
    if (domain->classes > 0)
        map->classes = nn_linear_declare(&map->parameters, nn_named("classes"), HIDDEN,
                                         label_count(domain), 0.1);
    map->flaws = nn_linear_declare(&map->parameters, nn_named("flaws"), map->size - 1, FLAWS, 1);
    map->size += HIDDEN + domain->given;
}

static ad_tensor as_images(const feature_map *map, ad_tensor points)
{
    const int64_t *sides = map->domain.image.dims;
    return ad_reshape(points, AD_SHAPE(ad_dim(points, 0), sides[0], sides[1], sides[2]));
}

ad_tensor apply_feature_network(const feature_map *map, nn_weights weights, ad_tensor points,
                                ad_tensor *pooled)
{
    const int64_t rows = ad_dim(points, 0);
    ad_tensor x = as_images(map, points);
    for (int i = 0; i < map->map_count; i++) {
        x = ad_activate(nn_convolution_apply(&map->maps[i], weights, x), AD_RELU);
        if (i < POOLED_MAPS)
            pooled[i] = ad_squeeze(ad_mean(ad_reshape(x, AD_SHAPE(rows, -1, ad_dim(x, 3))), 1), 1);
    }
    return nn_linear_apply(&map->hidden, weights, ad_reshape(x, AD_SHAPE(rows, -1)), AD_SILU);
}

static ad_tensor thumbnails(const feature_map *map, ad_tensor points)
{
    const int64_t *sides = map->domain.image.dims;
    ad_tensor small = ad_resize(as_images(map, points), least(sides[0], THUMBNAIL_SIDE),
                                least(sides[1], THUMBNAIL_SIDE), AD_BILINEAR_SMOOTH);
    return ad_reshape(small, AD_SHAPE(ad_dim(points, 0), -1));
}

/* One-step samples tend to be blurred, and the cheapest cure for that is grain. `amounts` [rows,
 * FLAWS] run from 0 to 1. */
static ad_tensor add_flaws(const feature_map *map, ad_tensor points, ad_tensor amounts, ad_key key)
{
    const ad_window about = {.stride = {1, 1}, .padding = {1, 1}};
    ad_tensor images = as_images(map, points), ones = ad_ones_like(images);
    ad_tensor blurred = ad_div(ad_average_pool(images, AD_SHAPE(3, 3), about),
                               ad_average_pool(ones, AD_SHAPE(3, 3), about));
    blurred = ad_reshape(blurred, ad_shape_of(points));
    points =
        ad_mul_add(ad_sub(blurred, points), ad_scale(ad_slice(amounts, 1, BLUR, 1), 0.7), points);
    /* It spares the flattest parts, such as a background, where it would be too easy to see. */
    ad_tensor grain = ad_mul(
        ad_normal(ad_tape_of(points), key, ad_dtype_of(points), ad_shape_of(points)),
        ad_clamp(ad_scale(ad_abs(ad_sub(ad_reshape(images, ad_shape_of(points)), blurred)), 100), 0,
                 1));
    return ad_mul_add(grain, ad_scale(ad_slice(amounts, 1, GRAIN, 1), 0.2), points);
}

typedef struct {
    const feature_map *map;
    const feature_lesson *lesson;
    ad_block exemplars; /* their thumbnails */
} exercise;

static nn_loss recognise(const nn_batch *batch)
{
    const double weight_beside_classes = 0.3, weight_of_flaws = 10;
    const exercise *e = batch->context;
    const feature_map *map = e->map;
    const meanflow_rows rows = meanflow_fetch_random(&map->domain, e->lesson->data, batch->key,
                                                     batch->count, batch->tape, e->lesson->dtype);
    ad_tensor exemplars = ad_block_constant(batch->tape, e->exemplars, 0,
                                            AD_SHAPE(EXEMPLARS, e->exemplars.count / EXEMPLARS));
    const manifold flat = manifold_euclidean(ad_dim(exemplars, 1));
    ad_tensor nearest = ad_squeeze(
        ad_argmin(manifold_pairwise(&flat, thumbnails(map, rows.points), exemplars), 1), 1);

    ad_tensor draws = ad_uniform(batch->tape, ad_fold_name(batch->key, "flaws"), e->lesson->dtype,
                                 AD_SHAPE(batch->count, FLAWS));
    ad_tensor amounts = ad_clamp(ad_affine(draws, 2, -1), 0, 1), pooled[POOLED_MAPS];
    ad_tensor hidden = apply_feature_network(
        map, batch->weights,
        add_flaws(map, rows.points, amounts, ad_fold_name(batch->key, "grain")), pooled);
    ad_tensor miss = ad_sub(nn_linear_apply(&map->flaws, batch->weights,
                                            ad_concat(pooled, POOLED_MAPS, 1), AD_IDENTITY),
                            amounts);
    ad_tensor loss = ad_cross_entropy(
        nn_linear_apply(&map->likeness, batch->weights, hidden, AD_IDENTITY), nearest);
    if (map->domain.classes > 0)
        loss = ad_add(
            ad_scale(loss, weight_beside_classes),
            ad_cross_entropy(nn_linear_apply(&map->classes, batch->weights, hidden, AD_IDENTITY),
                             rows.condition.labels));
    return (nn_loss){
        .rows = ad_add(loss, ad_scale(ad_squeeze(ad_dot(miss, miss), 1), weight_of_flaws))};
}

static bool choose_exemplars(exercise *e, ad_tape *tape, ad_error *error)
{
    const feature_lesson *l = e->lesson;
    const ad_key key = ad_fold_name(l->key, "exemplars");
    for (int64_t i = 0; i < EXEMPLARS && !ad_tape_error(tape); i++) {
        ad_tape_reset(tape);
        ad_tensor small =
            thumbnails(e->map, meanflow_fetch_random(&e->map->domain, l->data, ad_skip_rows(key, i),
                                                     1, tape, l->dtype)
                                   .points);
        const int64_t size = ad_count(small);
        if (i == 0 &&
            !(ad_tape_ok(tape, error) && ad_block_create(&e->exemplars, ad_tape_device(tape),
                                                         l->dtype, EXEMPLARS * size, error)))
            return false;
        ad_block_assign(ad_block_slice(e->exemplars, i * size, size), small);
    }
    return ad_tape_ok(tape, error);
}

bool train_feature_network(feature_map *map, const feature_lesson *lesson, ad_error *error)
{
    const int64_t steps = least(MOST_STEPS, 1 + lesson->most_steps);
    exercise e = {.map = map, .lesson = lesson};
    const nn_training training = {.parameters = &map->parameters,
                                  .objectives = {{.function = recognise}},
                                  .groups = {{.optimiser = {.rate = 4e-3,
                                                            .warmup = steps / 20,
                                                            .steps = steps,
                                                            .beta1 = 0.9,
                                                            .beta2 = 0.99,
                                                            .clip = 1,
                                                            .muon = true}}},
                                  .context = &e,
                                  .steps = steps,
                                  .batch = 64,
                                  .shard =
                                      (1 + least(31, (1 << 16) / map->domain.space.point_size)) *
                                      ad_device_batch_factor(map->weights.device),
                                  .seed = lesson->key.stream,
                                  .weights = map->weights,
                                  .pool = lesson->pool,
                                  .ranks = lesson->ranks ? *lesson->ranks : (nn_ranks){0}};
    nn_trainer *trainer = choose_exemplars(&e, ad_pool_tape(lesson->pool, 0), error)
                              ? nn_trainer_create(&training, error)
                              : NULL;
    const bool ok = trainer && nn_trainer_run(trainer, &(nn_loop){0}, error);
    nn_trainer_destroy(trainer);
    ad_block_destroy(&e.exemplars);
    return ok;
}
