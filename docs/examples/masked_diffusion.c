/* Masked discrete diffusion (Sahoo et al., 2024) on the bytes of a text. A transformer learns to
 * fill in hidden bytes, and then writes lines by revealing them one at a time, in a random order.
 * Usage: masked_diffusion TEXT [STEPS] */
#include <dualtape/nn.h>
#include <stdlib.h>

enum { BYTES = 256, MASK = BYTES, LENGTH = 32, WIDTH = 64, DEPTH = 3, LINES = 8 };

typedef struct {
    nn_mapping text;
    nn_embedding embedding;
    nn_transformer_block blocks[DEPTH];
    nn_norm norm;
    nn_linear head;
} model;

static void declare(model *m, nn_parameters *p)
{
    const nn_transformer_options options = {.width = WIDTH, .heads = 4, .rotary_base = 100};
    if (m->text.size < LENGTH)
        nn_refuse(p, "the text must have at least %d bytes", LENGTH);
    m->embedding = nn_embedding_declare(p, nn_named("embedding"), BYTES + 1, WIDTH, 1);
    for (int i = 0; i < DEPTH; i++)
        m->blocks[i] = nn_transformer_block_declare(p, nn_named("block.%d", i), options);
    m->norm = nn_layer_norm_declare(p, nn_named("norm"), WIDTH);
    m->head = nn_linear_declare(p, nn_named("head"), WIDTH, BYTES, 0.1);
}

/* int32 [rows, LENGTH] -> [rows, LENGTH, BYTES] */
static ad_tensor logits(const model *m, nn_weights w, ad_tensor tokens)
{
    ad_tensor h = nn_embedding_apply(&m->embedding, w, tokens);
    for (int i = 0; i < DEPTH; i++)
        h = nn_transformer_block_apply(&m->blocks[i], w, h);
    return nn_linear_apply(&m->head, w, nn_norm_apply(&m->norm, w, h), AD_IDENTITY);
}

/* The mean cross-entropy at 1 to LENGTH hidden places, which bounds the nats per byte. */
static nn_loss bound(const nn_batch *batch)
{
    const model *m = batch->context;
    ad_tape *tape = batch->tape;
    int32_t *bytes = ad_tape_buffer(tape, (size_t)batch->count * LENGTH * sizeof(int32_t));
    for (int64_t row = 0; bytes && row < batch->count; row++) {
        const int64_t start = ad_random_index(batch->key, row, (int64_t)m->text.size - LENGTH + 1);
        for (int i = 0; i < LENGTH; i++)
            bytes[row * LENGTH + i] = m->text.bytes[start + i];
    }
    const ad_shape shape = AD_SHAPE(batch->count, LENGTH);
    ad_tensor text = ad_from(tape, AD_I32, shape, bytes);
    ad_tensor count =
        ad_random_integers(tape, batch->key, AD_SHAPE(batch->count, 1), 1, LENGTH + 1);
    ad_tensor order = ad_argsort(ad_uniform(tape, batch->key, AD_F32, shape), -1, AD_ASCENDING);
    ad_tensor hidden = ad_cast(ad_less(order, count), AD_F32);

    ad_tensor guess = logits(m, batch->weights, ad_masked_fill(text, hidden, MASK));
    ad_tensor total = ad_dot(ad_cross_entropy(guess, text), hidden);
    return (nn_loss){.rows = ad_div(total, ad_cast(count, AD_F32))};
}

static bool write_lines(const model *m, nn_weights w, ad_error *error)
{
    const ad_shape shape = AD_SHAPE(LINES, LENGTH);
    ad_tensor order = ad_argsort(ad_uniform(w.tape, ad_seed(1), AD_F32, shape), -1, AD_ASCENDING);
    ad_tensor text = ad_full(w.tape, AD_I32, shape, MASK);
    const ad_mark mark = ad_tape_mark(w.tape);
    for (int i = 0; i < LENGTH; i++) {
        ad_tensor drawn = ad_categorical(ad_fold(ad_seed(2), i), logits(m, w, text));
        ad_tensor place = ad_slice(order, -1, i, 1);
        text = ad_put_along(text, place, ad_take_along(drawn, place, -1), -1);
        ad_tape_release(mark, &text, 1);
    }
    int32_t bytes[LINES * LENGTH];
    if (!ad_read(text, AD_I32, bytes, ad_shape_count(shape)))
        return ad_tape_ok(w.tape, error);
    for (int i = 0; i < LINES * LENGTH; i++)
        printf("%c%s", bytes[i] < ' ' ? ' ' : bytes[i], (i + 1) % LENGTH == 0 ? "\n" : "");
    return true;
}

int main(int argc, char **argv)
{
    const int64_t steps = argc > 2 ? strtoll(argv[2], NULL, 10) : 20000;
    ad_error error = {"usage: masked_diffusion TEXT [STEPS]"};
    nn_parameters parameters = {0};
    nn_trainer *trainer = NULL;
    model m = {0};
    if (argc > 1 && nn_map(&m.text, argv[1], &error)) {
        declare(&m, &parameters);
        const nn_optimiser_settings adam = {
            .rate = 1e-2, .warmup = 50, .steps = steps, .muon = true};
        const nn_training training = {.parameters = &parameters,
                                      .objectives = {{.function = bound}},
                                      .groups = {{.optimiser = adam}},
                                      .context = &m,
                                      .steps = steps,
                                      .batch = 32};
        trainer = nn_trainer_create(&training, &error);
    }
    bool ok = trainer && nn_trainer_run(trainer, &(nn_loop){.progress = stderr}, &error) &&
              write_lines(&m, nn_trainer_weights(trainer), &error);
    if (!ok)
        fprintf(stderr, "masked_diffusion: %s\n", error.message);
    nn_trainer_destroy(trainer);
    nn_parameters_destroy(&parameters);
    nn_unmap(&m.text);
    return !ok;
}
