/* The networks for tables. */
#include "parts.h"

/* ---- MLP ---- */

typedef struct {
    nn_embedding label;
    nn_mlp mlp;
} mlp_layers;

static void mlp_declare(void *memory, nn_parameters *parameters, const meanflow_settings *settings,
                        const meanflow_domain *domain)
{
    mlp_layers *layers = memory;
    int64_t in = domain->space.feature_size + meanflow_time_count(settings) + domain->given;
    if (domain->classes > 0) {
        layers->label = nn_embedding_declare(parameters, nn_named("label"), label_count(domain),
                                             LABEL_WIDTH, 0.5);
        in += LABEL_WIDTH;
    }
    nn_mlp_declare(&layers->mlp, parameters, nn_named("mlp"), in, settings->width, settings->depth,
                   meanflow_output_size(domain));
}

static ad_tensor mlp_apply(const void *memory, nn_weights weights, const meanflow_inputs *inputs)
{
    const mlp_layers *layers = memory;
    ad_tensor label = AD_NONE;
    if (!ad_is_none(inputs->condition.labels))
        label = nn_embedding_apply(&layers->label, weights, inputs->condition.labels);
    const ad_tensor parts[] = {inputs->features, inputs->times, inputs->condition.given, label};
    return nn_mlp_apply(&layers->mlp, weights, ad_concat(parts, 4, -1));
}

const meanflow_network meanflow_mlp = {.name = "mlp",
                                       .size = sizeof(mlp_layers),
                                       .declare = mlp_declare,
                                       .apply = mlp_apply,
                                       .takes_controls = true};

/* ---- An MLP beside a linear path, for wide tables ----
 *
 * Most of a wide table's field is linear in the point, with gains that change over time: on normal
 * data, all of it. An MLP alone would spend its whole width on passing the noise through. Here the
 * point also goes to the output directly, and through one linear map of limited rank. */

enum { GAIN_WIDTH = 32, RANK_IN_WIDTHS = 4 };

typedef struct {
    mlp_layers mlp;
    nn_linear time, mixed_gains, direct_gains, down, up;
    int64_t extra; /* outputs after the velocity */
    bool direct;   /* a point's features pair up with its tangent's coordinates */
} wide_layers;

static void wide_declare(void *memory, nn_parameters *parameters, const meanflow_settings *settings,
                         const meanflow_domain *domain)
{
    wide_layers *layers = memory;
    int64_t in = domain->space.feature_size, out = meanflow_output_size(domain);
    int64_t rank = out < RANK_IN_WIDTHS * settings->width ? out : RANK_IN_WIDTHS * settings->width;
    mlp_declare(&layers->mlp, parameters, settings, domain);
    layers->time = nn_linear_declare(parameters, nn_named("time"), meanflow_time_count(settings),
                                     GAIN_WIDTH, 4);
    layers->mixed_gains =
        nn_linear_declare(parameters, nn_named("mixed_gains"), GAIN_WIDTH, rank, 1);
    layers->down = nn_linear_declare(parameters, nn_named("down"), in, rank, 0.1);
    layers->up = nn_linear_declare(parameters, nn_named("up"), rank, out, 0);
    layers->direct = in == domain->space.tangent_size;
    layers->extra = out - domain->space.tangent_size;
    if (layers->direct)
        layers->direct_gains =
            nn_linear_declare(parameters, nn_named("direct_gains"), GAIN_WIDTH, in, 0);
}

static ad_tensor wide_apply(const void *memory, nn_weights weights, const meanflow_inputs *inputs)
{
    const wide_layers *layers = memory;
    ad_tensor time = nn_linear_apply(&layers->time, weights, inputs->times, AD_SILU);
    ad_tensor mixed = ad_mul(nn_linear_apply(&layers->down, weights, inputs->features, AD_IDENTITY),
                             nn_linear_apply(&layers->mixed_gains, weights, time, AD_IDENTITY));
    ad_tensor u = ad_add(mlp_apply(&layers->mlp, weights, inputs),
                         nn_linear_apply(&layers->up, weights, mixed, AD_IDENTITY));
    if (!layers->direct)
        return u;
    ad_tensor gains = nn_linear_apply(&layers->direct_gains, weights, time, AD_IDENTITY);
    if (layers->extra > 0)
        return ad_add(u, ad_pad(ad_mul(inputs->features, gains), 1, 0, layers->extra));
    return ad_mul_add(inputs->features, gains, u);
}

const meanflow_network meanflow_wide_mlp = {.name = "wide-mlp",
                                            .size = sizeof(wide_layers),
                                            .declare = wide_declare,
                                            .apply = wide_apply,
                                            .takes_controls = true};
