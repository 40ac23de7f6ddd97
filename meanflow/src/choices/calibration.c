/* Training stops early and decays the weights, which leaves the options' frequencies in samples a
 * little off. A few rounds of iterative scaling put them right. */
#include "chooser.h"

enum { TILE = 128, MOST_TILES = 256, ROUNDS = 3 };

typedef struct {
    const meanflow_chooser *chooser;
    const meanflow_data *data;
    ad_key key;
    int64_t options;  /* of all the choices */
    double *expected; /* [tiles, options] */
} drawing;

static void draw_tile(void *context, ad_tape *tape, int64_t tile)
{
    const drawing *d = context;
    const meanflow_rows rows =
        meanflow_fetch_random(&d->chooser->domain, d->data,
                              ad_skip_rows(ad_fold(d->key, 0), tile * TILE), TILE, tape, AD_F32);
    pieces p;
    if (pieces_create(&p, d->chooser, tape, TILE) && pieces_read_condition(&p, rows.condition))
        draw_options(&p, ad_skip_rows(ad_fold(d->key, 1), tile * TILE), true,
                     d->expected + tile * d->options);
}

static void correct(meanflow_chooser *c, const drawing *d, int64_t tiles, const float *wanted)
{
    for (int64_t i = 0, first = 0; i < c->choice_count; first += c->choices[i++].options) {
        for (int64_t k = 0; i != c->cell_choice && k < c->choices[i].options; k++) {
            double share = 0;
            for (int64_t tile = 0; tile < tiles; tile++)
                share += d->expected[tile * d->options + first + k] / (double)(tiles * TILE);
            c->choices[i].log_shares[k] +=
                (float)fmin(fmax(wanted[first + k] - log(share), -0.5), 0.5);
        }
    }
}

bool calibrate(meanflow_chooser *c, const meanflow_data *data, ad_key key, ad_pool *pool,
               ad_error *error)
{
    drawing d = {.chooser = c, .data = data, .key = key};
    for (int64_t i = 0; i < c->choice_count; i++)
        d.options += c->choices[i].options;
    const int64_t tiles =
        least(least(MOST_TILES, 16 + data->rows / 16), 32 + 4096 / c->choice_count);
    float *wanted = nn_allocate(d.options, sizeof(float), error);
    d.expected = nn_allocate(tiles * d.options, sizeof(double), error);
    bool ok = wanted && d.expected;
    for (int64_t i = 0, first = 0; ok && i < c->choice_count; first += c->choices[i++].options)
        memcpy(wanted + first, c->choices[i].log_shares,
               (size_t)c->choices[i].options * sizeof(float));
    for (int round = 0; ok && round < ROUNDS; round++) {
        memset(d.expected, 0, (size_t)(tiles * d.options) * sizeof(double));
        ok = ad_pool_run(pool, draw_tile, &d, tiles, error);
        correct(c, &d, tiles, wanted);
    }
    free(wanted);
    free(d.expected);
    return ok;
}
