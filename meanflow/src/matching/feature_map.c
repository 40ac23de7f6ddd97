#include "feature_map.h"
#include "parts.h"

enum { WAVES = 127 };

/* ---- Points that are no images ---- */

static void declare_waves(feature_map *map)
{
    map->waves = nn_linear_declare(&map->parameters, nn_named("waves"),
                                   map->domain.space.feature_size + map->domain.given, WAVES, 1);
    map->size += WAVES;
}

static ad_tensor coordinates_of(const feature_map *map, meanflow_rows rows)
{
    return ad_concat(
        (ad_tensor[]){manifold_features(&map->domain.space, rows.points), rows.condition.given}, 2,
        1);
}

static void assign(const feature_map *map, nn_parameter parameter, ad_tensor values)
{
    ad_block_assign(ad_block_slice(map->weights, parameter.offset, ad_shape_count(parameter.shape)),
                    values);
}

/* The kernels run from one that joins most pairs of rows to one that joins a few in a hundred. */
static bool draw_waves(const feature_map *map, const feature_lesson *l, ad_tape *tape,
                       ad_error *error)
{
    enum { ROWS = 1000 };
    ad_tensor x =
        coordinates_of(map, meanflow_fetch_random(&map->domain, l->data, l->key,
                                                  least(ROWS, l->data->rows), tape, AD_F64));
    const manifold flat = manifold_euclidean(map->waves.weight.shape.dims[0]);
    const double widest = manifold_kernel_scale(&flat, x, 0.6),
                 narrowest = manifold_kernel_scale(&flat, x, 0.02);
    ad_tensor gamma = ad_exp(ad_linspace(tape, l->dtype, log(widest), log(narrowest), WAVES));
    ad_tensor directions =
        ad_normal(tape, ad_fold_name(l->key, "waves"), l->dtype, map->waves.weight.shape);
    assign(map, map->waves.weight, ad_mul(directions, ad_sqrt(ad_scale(gamma, 2))));
    assign(map, map->waves.bias,
           ad_scale(ad_uniform(tape, ad_fold_name(l->key, "phases"), l->dtype, AD_SHAPE(WAVES)),
                    2 * AD_PI));
    return ad_tape_ok(tape, error);
}

/* ---- Either ---- */

void feature_map_declare(feature_map *map, const meanflow_domain *domain)
{
    *map = (feature_map){.domain = *domain, .size = 1};
    if (domain->image.rank > 0)
        declare_feature_network(map);
    else
        declare_waves(map);
    if (domain->classes > 0) {
        map->label = nn_embedding_declare(&map->parameters, nn_named("label"), label_count(domain),
                                          LABEL_WIDTH, 1);
        map->size += LABEL_WIDTH;
    }
}

bool feature_map_fit(feature_map *map, const feature_lesson *lesson, ad_error *error)
{
    ad_tape *tape = ad_pool_tape(lesson->pool, 0);
    ad_tape_reset(tape);
    if (!nn_initialise(&map->parameters, ad_tape_device(tape), lesson->dtype, lesson->key,
                       &map->weights, error))
        return false;
    return map->map_count > 0 ? train_feature_network(map, lesson, error)
                              : draw_waves(map, lesson, tape, error);
}

ad_tensor features_of(const feature_map *map, meanflow_rows rows)
{
    const nn_weights weights = {
        .tape = ad_tape_of(rows.points), .block = map->weights, .frozen = true};
    enum { OWN = POOLED_MAPS, GIVEN, LABEL, CONSTANT, PARTS };
    ad_tensor parts[PARTS] = {[CONSTANT] = meanflow_time(rows.points, 1)};
    if (map->map_count > 0) {
        parts[OWN] = apply_feature_network(map, weights, rows.points, parts);
        parts[GIVEN] = rows.condition.given;
    } else {
        parts[OWN] =
            ad_cos(nn_linear_apply(&map->waves, weights, coordinates_of(map, rows), AD_IDENTITY));
    }
    if (map->domain.classes > 0)
        parts[LABEL] = nn_embedding_apply(&map->label, weights, rows.condition.labels);
    return ad_concat(parts, PARTS, 1);
}
