/* The network that gives each choice's probabilities, from the conditions and the earlier choices.
 *
 * As in NADE (Larochelle and Murray, 2011), its *state* is a running sum, to which each option that
 * is taken adds an embedding. Shared layers and a head for each choice turn the state into a
 * correction of the options' log-shares, which starts at 0. */
#include "chooser.h"
#include "parts.h"

enum { WIDTH = 128 };

static bool has_conditions(const meanflow_chooser *c)
{
    return c->domain.given > 0 || c->domain.classes > 0;
}

static bool has_head(const meanflow_chooser *c, int64_t i)
{
    return (i > 0 || has_conditions(c)) && c->choices[i].options > 1;
}

static nn_parameter declare(meanflow_chooser *c, int64_t i, const char *name, ad_shape shape,
                            double deviation)
{
    return nn_declare(&c->parameters, nn_named("choice.%lld.%s", (long long)i, name), shape,
                      (nn_start){.deviation = deviation});
}

void declare_network(meanflow_chooser *c)
{
    bool is_needed = false;
    for (int64_t i = 0; i < c->choice_count; i++)
        is_needed |= has_head(c, i);
    if (!is_needed)
        return;
    if (c->domain.classes > 0)
        c->label = nn_embedding_declare(&c->parameters, nn_named("label"), label_count(&c->domain),
                                        WIDTH, 0.5);
    if (c->domain.given > 0)
        nn_mlp_declare(&c->of_conditions, &c->parameters, nn_named("conditions"), c->domain.given,
                       WIDTH, 2, WIDTH);
    for (int i = 0; i < LENGTH(c->shared); i++)
        c->shared[i] =
            nn_linear_declare(&c->parameters, nn_named("shared.%d", i), WIDTH, WIDTH, M_SQRT2);
    for (int64_t i = 0; i < c->choice_count; i++) {
        choice *made = &c->choices[i];
        made->embedding = declare(c, i, "embedding", AD_SHAPE(made->options, WIDTH), 0.1);
        if (made->smooth)
            made->smooth_embedding =
                declare(c, i, "smooth_embedding", AD_SHAPE(SMOOTH_CODE, WIDTH), 0.1);
        if (!has_head(c, i))
            continue;
        made->position = declare(c, i, "position", AD_SHAPE(WIDTH), 0.3);
        made->head = declare(c, i, "head", AD_SHAPE(WIDTH, made->options), 0);
        if (made->smooth)
            made->smooth_head = declare(c, i, "smooth_head", AD_SHAPE(WIDTH, SMOOTH_CODE), 0);
        made->bias = declare(c, i, "bias", AD_SHAPE(made->options), 0);
    }
}

/* ---- One choice after another ---- */

static ad_tensor first_state(const pieces *p, nn_weights weights)
{
    const meanflow_chooser *c = p->chooser;
    if (c->parameters.count == 0)
        return AD_NONE;
    ad_tensor state = ad_full(p->tape, AD_F32, AD_SHAPE(p->count, WIDTH), 0);
    if (c->domain.given > 0)
        state =
            nn_mlp_apply(&c->of_conditions, weights,
                         ad_from(p->tape, AD_F32, AD_SHAPE(p->count, c->domain.given), p->given));
    if (c->domain.classes > 0)
        state = ad_add(state,
                       nn_embedding_apply(&c->label, weights,
                                          ad_from(p->tape, AD_I32, AD_SHAPE(p->count), p->labels)));
    return state;
}

static ad_tensor smooth_codes(const pieces *p, const choice *made)
{
    return ad_from(p->tape, AD_F32, AD_SHAPE(made->options, SMOOTH_CODE), made->smooth);
}

static ad_tensor own_parts(const pieces *p, const choice *made, ad_shape shape)
{
    return ad_from(p->tape, AD_F32, shape, made->own_parts);
}

/* [1, options]; or, for cells that have conditions, each row's own. */
static ad_tensor log_shares(const pieces *p, const choice *made)
{
    const meanflow_chooser *c = p->chooser;
    if (made->coordinate >= 0)
        return ad_from(p->tape, AD_F32, AD_SHAPE(1, made->options), made->log_shares);
    if (c->cell_space.given == 0)
        return ad_from(p->tape, AD_F32, AD_SHAPE(1, made->options), c->cells.log_shares);
    double *scores = BUFFER(p->tape, double, p->count * made->options);
    for (int64_t row = 0; scores && row < p->count; row++)
        cells_gate(&c->cells, p->given + row * c->domain.given, scores + row * made->options);
    return ad_from_doubles(p->tape, AD_F32, AD_SHAPE(p->count, made->options), scores);
}

/* Each mixture keeps its share. The training rows alone would favour the finest. */
static ad_tensor share_out(const cells *c, ad_tensor logits)
{
    ad_tensor *parts = BUFFER(ad_tape_of(logits), ad_tensor, c->count);
    int count = 0;
    for (int64_t first = 0, end = 0; parts && first < c->count; first = end) {
        double share = 0;
        end = mixture_end(c, first, &share);
        parts[count++] =
            ad_shift(ad_log_softmax(ad_slice(logits, 1, first, end - first)), log(share));
    }
    return parts ? ad_concat(parts, count, 1) : logits;
}

static ad_tensor logits_of(const pieces *p, nn_weights weights, ad_tensor state, int64_t i,
                           bool complete)
{
    const meanflow_chooser *c = p->chooser;
    const choice *made = &c->choices[i];
    ad_tensor logits = log_shares(p, made);
    if (has_head(c, i)) {
        ad_tensor hidden = ad_activate(ad_add(state, nn_get(weights, made->position)), AD_SILU),
                  head = nn_get(weights, made->head);
        if (p->dropout > 0)
            hidden = ad_dropout(hidden, ad_fold(p->dropout_key, (uint64_t)i), p->dropout);
        for (int k = 0; k < LENGTH(c->shared); k++)
            hidden = nn_linear_apply(&c->shared[k], weights, hidden, AD_SILU);
        if (made->smooth)
            head = ad_add(ad_mul(head, own_parts(p, made, AD_SHAPE(1, made->options))),
                          ad_matmul(nn_get(weights, made->smooth_head),
                                    ad_transpose(smooth_codes(p, made), 0, 1)));
        logits = ad_add(logits, ad_linear(hidden, head, nn_get(weights, made->bias), AD_IDENTITY));
    }
    if (i == c->cell_choice && has_head(c, i))
        return share_out(&c->cells, logits);
    return complete && made->has_gap ? ad_slice(logits, 1, 0, made->options - 1) : logits;
}

static ad_tensor next_state(const pieces *p, nn_weights weights, ad_tensor state, int64_t i)
{
    const meanflow_chooser *c = p->chooser;
    if (ad_is_none(state) || i + 1 == c->choice_count)
        return state;
    const choice *made = &c->choices[i];
    int32_t *taken = BUFFER(p->tape, int32_t, p->count);
    for (int64_t row = 0; taken && row < p->count; row++)
        taken[row] = p->options[row * c->choice_count + i];
    ad_tensor table = nn_get(weights, made->embedding);
    if (made->smooth)
        table = ad_add(ad_mul(table, own_parts(p, made, AD_SHAPE(made->options, 1))),
                       ad_matmul(smooth_codes(p, made), nn_get(weights, made->smooth_embedding)));
    return ad_add(state, ad_gather(table, ad_from(p->tape, AD_I32, AD_SHAPE(p->count), taken)));
}

static int64_t choices_to_make(const meanflow_chooser *c, bool complete)
{
    int64_t count = c->choice_count;
    while (complete && count > 0 && c->choices[count - 1].is_flag)
        count--;
    return count;
}

ad_tensor log_probability(const pieces *p, nn_weights weights, bool complete)
{
    const meanflow_chooser *c = p->chooser;
    ad_tensor state = first_state(p, weights),
              sum = ad_full(p->tape, AD_F32, AD_SHAPE(p->count, 1), 0);
    for (int64_t i = 0; i < choices_to_make(c, complete); i++) {
        ad_tensor all = ad_log_softmax(logits_of(p, weights, state, i, complete));
        const int64_t options = ad_dim(all, -1), stride = ad_dim(all, 0) > 1 ? options : 0;
        int32_t *places = BUFFER(p->tape, int32_t, p->count);
        for (int64_t row = 0; places && row < p->count; row++)
            places[row] = (int32_t)(row * stride + p->options[row * c->choice_count + i]);
        sum = ad_add(sum, ad_gather(ad_reshape(all, AD_SHAPE(-1, 1)),
                                    ad_from(p->tape, AD_I32, AD_SHAPE(p->count), places)));
        state = next_state(p, weights, state, i);
    }
    return sum;
}

/* ---- Drawing ---- */

static int32_t first_above(const float *rising, int32_t count, float value)
{
    int32_t low = 0;
    for (int32_t left = count; left > 1; left -= left / 2)
        low += rising[low + left / 2 - 1] <= value ? left / 2 : 0;
    return low;
}

static void draw_one(const pieces *p, ad_tensor probabilities, const float *uniform, int64_t i,
                     double *expected)
{
    const int64_t choices = p->chooser->choice_count, rows = ad_dim(probabilities, 0);
    const int32_t options = (int32_t)ad_dim(probabilities, -1);
    float *totals = BUFFER(p->tape, float, rows *options);
    if (!ad_read(probabilities, AD_F32, totals, rows * options))
        return;
    for (int64_t k = 0; expected && k < p->count * options; k++)
        expected[k % options] += totals[k % (rows * options)];
    for (int64_t row = 0; row < p->count; row++) {
        float *own = totals + (rows > 1 ? row * options : 0);
        for (int32_t k = 1; row < rows && k < options; k++)
            own[k] += own[k - 1];
        p->options[row * choices + i] =
            first_above(own, options, uniform[row * choices + i] * own[options - 1]);
    }
}

void draw_options(const pieces *p, ad_key key, bool gaps, double *expected)
{
    const meanflow_chooser *c = p->chooser;
    const nn_weights weights = {.tape = p->tape, .block = c->weights, .frozen = true};
    const ad_shape shape = AD_SHAPE(p->count, c->choice_count);
    const ad_mark start = ad_tape_mark(p->tape);
    float *uniform = BUFFER(p->tape, float, ad_shape_count(shape));
    if (c->choice_count == 0 ||
        !ad_read(ad_uniform(p->tape, key, AD_F32, shape), AD_F32, uniform, ad_shape_count(shape)))
        return;
    const ad_mark mark = ad_tape_mark(p->tape);
    ad_tensor state = first_state(p, weights);
    for (int64_t i = 0; i < choices_to_make(c, !gaps); i++) {
        draw_one(p, ad_softmax(logits_of(p, weights, state, i, !gaps)), uniform, i,
                 i == c->cell_choice ? NULL : expected);
        expected = expected ? expected + c->choices[i].options : NULL;
        state = next_state(p, weights, state, i);
        ad_tape_release(mark, &state, 1);
    }
    ad_tape_release(start, NULL, 0);
}
