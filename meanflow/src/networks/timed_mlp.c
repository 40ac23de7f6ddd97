/* The Riemannian MeanFlow paper's network (arXiv 2603.10718): an MLP that feeds both times to each
 * layer's bias, and to the steepness of each unit's swish. */
#include "parts.h"
#include "small.h"

enum { TIMES = 2, MOST_STEEPNESS_WIDTH = 64 };

/* From one time to a positive number for each unit. */
typedef struct {
    nn_linear hidden, out;
} steepness;

typedef struct {
    int depth;
    nn_embedding label;
    struct {
        nn_linear of_input, of_times;
        steepness steepness[TIMES];
    } layers[NN_MAX_DEPTH + 1];
} timed_layers;

/* Weights and biases start uniform within 1 / sqrt(in), as in PyTorch. */
static nn_linear declare_linear(nn_parameters *parameters, nn_name name, int64_t in, int64_t out)
{
    const nn_linear layer = nn_linear_declare(parameters, name, in, out, 1);
    nn_set_start(parameters, nn_named("%s.weight|%s.bias", name.text, name.text).text,
                 (nn_start){.deviation = 1 / sqrt(3 * (double)in), .distribution = NN_UNIFORM});
    return layer;
}

static void declare(void *memory, nn_parameters *parameters, const meanflow_settings *settings,
                    const meanflow_domain *domain)
{
    timed_layers *net = memory;
    const int64_t width = settings->width, inner = least(MOST_STEEPNESS_WIDTH, 4 * width);
    int64_t in = domain->space.feature_size + domain->given;
    if (meanflow_time_count(settings) != TIMES)
        nn_refuse(parameters, "timed-mlp takes two times, so its time-inputs are t,r or t,gap");
    if (domain->classes > 0) {
        net->label = nn_embedding_declare(parameters, nn_named("label"), label_count(domain),
                                          LABEL_WIDTH, 0.5);
        in += LABEL_WIDTH;
    }
    net->depth = (int)settings->depth;
    for (int i = 0; i <= net->depth; i++, in = width) {
        const int64_t out = i < net->depth ? width : meanflow_output_size(domain);
        net->layers[i].of_input = declare_linear(parameters, nn_named("mlp.%d", i), in, out);
        net->layers[i].of_times =
            nn_linear_declare_without_bias(parameters, nn_named("mlp.%d.times", i), TIMES, out, 0);
        for (int time = 0; i < net->depth && time < TIMES; time++) {
            steepness *s = &net->layers[i].steepness[time];
            s->hidden = declare_linear(parameters, nn_named("mlp.%d.swish%d.0", i, time), 1, inner);
            s->out =
                declare_linear(parameters, nn_named("mlp.%d.swish%d.1", i, time), inner, width);
        }
    }
}

static ad_tensor steepness_at(const steepness *s, nn_weights weights, ad_tensor time)
{
    ad_tensor hidden = ad_softplus(nn_linear_apply(&s->hidden, weights, time, AD_IDENTITY));
    return ad_softplus(nn_linear_apply(&s->out, weights, hidden, AD_IDENTITY));
}

static ad_tensor apply(const void *memory, nn_weights weights, const meanflow_inputs *inputs)
{
    const timed_layers *net = memory;
    ad_tensor label = AD_NONE;
    if (!ad_is_none(inputs->condition.labels))
        label = nn_embedding_apply(&net->label, weights, inputs->condition.labels);
    ad_tensor x = ad_concat((ad_tensor[]){inputs->features, inputs->condition.given, label}, 3, -1);
    for (int i = 0;; i++) {
        x = ad_add(nn_linear_apply(&net->layers[i].of_input, weights, x, AD_IDENTITY),
                   nn_linear_apply(&net->layers[i].of_times, weights, inputs->times, AD_IDENTITY));
        if (i == net->depth)
            return x;
        const steepness *s = net->layers[i].steepness;
        ad_tensor steep = ad_sub(steepness_at(&s[0], weights, ad_slice(inputs->times, 1, 0, 1)),
                                 steepness_at(&s[1], weights, ad_slice(inputs->times, 1, 1, 1)));
        x = ad_mul(x, ad_sigmoid(ad_mul(x, steep)));
    }
}

const meanflow_network meanflow_timed_mlp = {.name = "timed-mlp",
                                             .size = sizeof(timed_layers),
                                             .declare = declare,
                                             .apply = apply,
                                             .takes_controls = true};
