/* GPT-2, from a folder of Hugging Face's, such as distilbert/distilgpt2.
 * Usage: gpt2 FOLDER PROMPT [TOKENS [TEMPERATURE [LOGITS.npy]]]
 * Temperature 0 takes the likeliest token. The last file gets the logits of the prompt. */
#include <dualtape/nn/io.h>
#include <stdlib.h>

typedef struct {
    int depth;
    nn_embedding tokens, positions;
    nn_transformer_block blocks[NN_MAX_DEPTH];
    nn_norm norm;
} gpt2;

static bool declare(gpt2 *g, nn_parameters *p, const char *folder, ad_error *error)
{
    enum { WORDS, PLACES, WIDTH, HEADS, DEPTH, SIZES };
    const char *keys[SIZES] = {"vocab_size", "n_positions", "n_embd", "n_head", "n_layer"};
    int64_t size[SIZES];
    for (int i = 0; i < SIZES; i++) {
        double number;
        if (!nn_read_json_number(nn_file_in(folder, "config.json").text, keys[i], &number, error))
            return false;
        if (number < 1 || number > (i == DEPTH ? NN_MAX_DEPTH : 1e9))
            return ad_error_set(error, "%s cannot be %g", keys[i], number);
        size[i] = (int64_t)number;
    }
    g->tokens = nn_embedding_declare(p, nn_named("wte"), size[WORDS], size[WIDTH], 0.02);
    g->positions = nn_embedding_declare(p, nn_named("wpe"), size[PLACES], size[WIDTH], 0.01);
    const nn_transformer_options block = {
        .width = size[WIDTH], .heads = size[HEADS], .causal = true};
    for (g->depth = 0; g->depth < size[DEPTH]; g->depth++)
        g->blocks[g->depth] = nn_transformer_block_declare(p, nn_named("h.%d", g->depth), block);
    g->norm = nn_layer_norm_declare(p, nn_named("ln_f"), size[WIDTH]);
    return true;
}

static bool load(const nn_parameters *p, ad_block *weights, const char *folder, ad_error *error)
{
    static const nn_rename renames[] = {
        {.ours = "h.*.attention_norm", .theirs = "h.*.ln_1"},
        {"h.*.attention.query", "h.*.attn.c_attn", .part = 0, .parts = 3, .as_is = true},
        {"h.*.attention.key", "h.*.attn.c_attn", .part = 1, .parts = 3, .as_is = true},
        {"h.*.attention.value", "h.*.attn.c_attn", .part = 2, .parts = 3, .as_is = true},
        {"h.*.attention.out", "h.*.attn.c_proj", .as_is = true},
        {.ours = "h.*.mlp_norm", .theirs = "h.*.ln_2"},
        {"h.*.expand", "h.*.mlp.c_fc", .as_is = true},
        {"h.*.contract", "h.*.mlp.c_proj", .as_is = true}};
    const nn_import import = {.renames = renames,
                              .rename_count = sizeof renames / sizeof renames[0],
                              .prefix = "transformer.",
                              .unused = "*.attn.bias|*.attn.masked_bias"};
    nn_archive *archive = nn_archive_open(folder, error);
    bool ok = archive && ad_block_create(weights, ad_cpu(), AD_F32, p->size, error) &&
              nn_archive_import(archive, p, *weights, &import, error);
    nn_archive_close(archive);
    return ok;
}

/* int32 [tokens] -> the logits [last, words] that follow each of the last tokens. */
static ad_tensor logits(const gpt2 *g, nn_weights w, ad_tensor tokens, int64_t last)
{
    const int64_t count = ad_count(tokens);
    ad_tensor h =
        nn_embedding_apply(&g->positions, w, ad_arange(w.tape, AD_I32, 0, (double)count, 1));
    h = ad_unsqueeze(ad_add(h, nn_embedding_apply(&g->tokens, w, tokens)), 0);
    for (int i = 0; i < g->depth; i++)
        h = nn_transformer_block_apply(&g->blocks[i], w, h);
    h = nn_norm_apply(&g->norm, w, ad_slice(h, 1, count - last, last));
    return ad_einsum("bte,we->tw", (ad_tensor[]){h, nn_get(w, g->tokens.table)}, 2);
}

static bool generate(const gpt2 *g, nn_weights w, const nn_tokeniser *words, int argc, char **argv,
                     ad_error *error)
{
    const long count = argc > 3 ? strtol(argv[3], NULL, 10) : 40;
    const double temperature = argc > 4 ? strtod(argv[4], NULL) : 0.7;
    ad_tape_set_threads(w.tape, 0);
    const ad_mark mark = ad_tape_mark(w.tape);
    ad_tensor tokens = nn_tokenise(words, w.tape, *argv[2] ? argv[2] : "<|endoftext|>");
    if (argc > 5 && !nn_write_npy(argv[5], logits(g, w, tokens, ad_count(tokens)), error))
        return false;
    fputs(argv[2], stdout);
    for (long i = 0; i < count && !ad_tape_error(w.tape); i++) {
        ad_tensor scores = logits(g, w, tokens, 1), next = ad_squeeze(ad_argmax(scores, -1), -1);
        if (temperature > 0)
            next = ad_categorical(ad_fold(ad_seed(0), i), ad_scale(scores, 1 / temperature));
        nn_write_tokens(words, stdout, next);
        fflush(stdout);
        tokens = ad_concat((ad_tensor[]){tokens, next}, 2, 0);
        ad_tape_release(mark, &tokens, 1);
    }
    putchar('\n');
    return ad_tape_ok(w.tape, error);
}

int main(int argc, char **argv)
{
    static gpt2 g;
    ad_error error = {"usage: gpt2 FOLDER PROMPT [TOKENS [TEMPERATURE [LOGITS.npy]]]"};
    nn_parameters parameters = {0};
    nn_weights w = {.tape = ad_tape_create(ad_cpu(), &error), .frozen = true};
    nn_tokeniser *words = w.tape && argc > 2 ? nn_tokeniser_open(argv[1], &error) : NULL;
    bool ok = words && declare(&g, &parameters, argv[1], &error) &&
              load(&parameters, &w.block, argv[1], &error) &&
              generate(&g, w, words, argc, argv, &error);
    if (!ok)
        fprintf(stderr, "gpt2: %s\n", error.message);
    nn_tokeniser_close(words);
    ad_block_destroy(&w.block);
    ad_tape_destroy(w.tape);
    nn_parameters_destroy(&parameters);
    return !ok;
}
