/* One table of settings drives parsing, checking, help and storage. */
#include <dualtape/meanflow.h>

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    size_t offset;
    enum { IS_WORD, IS_CHOICE, IS_INTEGER, IS_REAL } type;
    const char *initial, *help;
    double low, high;
    const char *choices[5];
} setting;

#define AT(field) offsetof(meanflow_settings, field)
#define WORD(name, field, initial, help)        \
    {                                           \
        name, AT(field), IS_WORD, initial, help \
    }
#define CHOICE(name, field, initial, help, ...)                               \
    {                                                                         \
        name, AT(field), IS_CHOICE, initial, help, .choices = { __VA_ARGS__ } \
    }
#define INTEGER(name, field, initial, low, high, help)         \
    {                                                          \
        name, AT(field), IS_INTEGER, #initial, help, low, high \
    }
#define REAL(name, field, initial, low, high, help)         \
    {                                                       \
        name, AT(field), IS_REAL, #initial, help, low, high \
    }

// clang-format off
static const setting settings_table[] = {
    WORD("method", method, "lagrangian", "the objective: fm, meanflow, meanflow-mt, imf, eulerian, lagrangian, semigroup, alpha-flow or consistency"),
    WORD("model", model, "mlp", "the network: mlp, wide-mlp, dit or unet"),
    INTEGER("width", width, 64, 1, 65536, "of the hidden layers"),
    INTEGER("depth", depth, 4, 1, NN_MAX_DEPTH, "hidden layers, DiT blocks, or U-Net blocks at each level"),
    INTEGER("heads", heads, 0, 0, 1024, "of a DiT's attention; 0 means about one for each 32 of the width"),
    INTEGER("patch", patch, 4, 1, 1024, "the side of a DiT's patches"),
    WORD("levels", levels, "1,2,2", "a U-Net's channels at each level, in widths"),
    REAL("dropout", dropout, 0, 0, 0.99, "in a U-Net"),
    CHOICE("time-inputs", time_inputs, "t,gap", "what the network sees, where gap is t - r: t,gap or t,r or t,r,gap or gap", "t,gap", "t,r", "t,r,gap", "gap"),
    CHOICE("prior", prior, "fitted", "fitted to the data, or standard: uniform or standard normal", "fitted", "standard"),
    CHOICE("scaling", scaling, "fitted", "of the network's inputs and outputs and of the loss: fitted or none", "fitted", "none"),

    INTEGER("steps", steps, 16000, 1, 1e12, "of training"),
    INTEGER("batch", batch, 512, 1, 1e8, "rows in a step, over all threads and ranks"),
    INTEGER("shard", shard, 256, 1, 65536, "the most rows that a thread runs at once; memory follows this, not the batch"),
    INTEGER("seed", seed, 0, 0, 1e15, "of the weights, batches and noise"),
    INTEGER("threads", threads, 0, 0, MEANFLOW_MAX_THREADS, "in each process; 0 means all processors, up to one for each shard"),
    CHOICE("optimiser", optimiser, "muon", "adamw or muon", "adamw", "muon"),
    REAL("rate", rate, 0.01, 0, 1e30, "the peak learning rate"),
    INTEGER("warmup", warmup, 200, 0, 1e12, "steps in which the rate rises"),
    REAL("final-rate", final_rate, 0, 0, 1, "the share of the peak at which the cosine ends; 1 keeps the rate constant"),
    REAL("beta2", beta2, 0.99, 0, 0.999999, "of AdamW"),
    REAL("weight-decay", weight_decay, 0, 0, 10, "decoupled"),
    REAL("clip", clip, 1, 0, 1e30, "the largest norm of the gradient; 0 for none"),
    REAL("ema", ema, 0.995, 0, 0.9999999, "the decay of the moving average, from which samples come; 0 keeps none"),

    REAL("jump-share", jump_share, 0.25, 0, 1, "the share of rows with r < t"),
    REAL("from-noise", from_noise, 0.75, 0, 1, "for lagrangian: the share of those that start at t = 1"),
    REAL("robustness", robustness, 0.5, 0, 1, "for lagrangian: the power of a weight against their large residuals"),
    CHOICE("times", times, "uniform", "how r and t are drawn: uniform or logit-normal", "uniform", "logit-normal"),
    REAL("time-power", time_power, 2.5, 0.1, 10, "raises the times of rows with r = t to this power; above 1 favours fine detail"),
    REAL("time-mean", time_mean, -0.4, -10, 10, "of logit-normal times"),
    REAL("time-deviation", time_deviation, 1, 0, 10, "of logit-normal times"),
    REAL("weight-power", weight_power, 0, 0, 2, "p in each row's weight, 1 / (loss + c)^p"),
    REAL("weight-offset", weight_offset, 0.01, 1e-12, 1e6, "c in that weight, in the loss's unit"),
    REAL("label-dropout", label_dropout, 0.1, 0, 1, "the share of rows that lose their label"),
    REAL("guidance", guidance, 1, 0, 100, "the effective scale of trained-in guidance; 1 is off"),
    REAL("kappa", kappa, 0, 0, 0.99, "the conditional field's share in the guided velocity"),
    REAL("guidance-from", guidance_from, 0, 0, 1, "the lowest t that is guided"),
    REAL("guidance-to", guidance_to, 1, 0, 1, "the highest t that is guided"),
};

#define PAPER "prior=standard scaling=none  times=logit-normal time-mean=-0.4 time-deviation=1 weight-power=1 weight-offset=0.01 time-power=1 jump-share=0.25 from-noise=0 robustness=0"
#define PLAIN_ADAM "optimiser=adamw final-rate=1 clip=0 weight-decay=0 method=meanflow "
#define DIT(size, depth, width, heads) \
    {"dit-" #size "2", "a named size of DiT", "model=dit patch=2 shard=1 depth=" #depth " width=" #width " heads=" #heads}, \
    {"dit-" #size "4", "a named size of DiT", "model=dit patch=4 shard=2 depth=" #depth " width=" #width " heads=" #heads}

static const struct {
    const char *name, *help, *values;
} presets[] = {
    {"long", "for fine detail in tables", "steps=100000"},
    {"paper", "the papers' weight, times and prior", PAPER},
    {"wide", "the defaults for a table of 9 to 160 dimensions", "model=wide-mlp width=128 depth=4 steps=12000 rate=0.005 robustness=0 time-power=1"},
    {"wider", "after that, for up to 768", "depth=3 steps=4000"},
    {"widest", "and after that, for more", "width=384 depth=1 batch=256 shard=128 optimiser=adamw rate=0.003"},
    {"images", "the defaults for images", "method=imf model=dit width=96 depth=4 batch=64 shard=8 steps=5000 warmup=100 rate=0.01 prior=standard scaling=none jump-share=0.5 times=logit-normal time-mean=0.4 time-power=1 weight-power=1"},
    {"small-unet", "the defaults for --model unet on images", "model=unet width=16 levels=1,2,4 depth=1 shard=4 batch=32 steps=2500"},
    {"paper-imagenet", "MeanFlow's DiT-B/4 on latents", PLAIN_ADAM PAPER " model=dit patch=4 depth=12 width=768 heads=12 batch=256 shard=4 steps=400000 rate=1e-4 warmup=0 beta2=0.95 ema=0.9999"},
    {"paper-cifar", "MeanFlow's U-Net on CIFAR-10", PLAIN_ADAM PAPER " model=unet width=128 levels=2,2,2 depth=4 dropout=0.2 batch=1024 shard=1 steps=800000 rate=6e-4 warmup=10000 beta2=0.999 ema=0.99995 jump-share=0.75 time-mean=-2 time-deviation=2 weight-power=0.75"},
    DIT(s, 12, 384, 6), DIT(b, 12, 768, 12), DIT(m, 16, 1024, 16), DIT(l, 24, 1024, 16), DIT(xl, 28, 1152, 16),
};
// clang-format on

enum {
    SETTINGS = sizeof settings_table / sizeof *settings_table,
    PRESETS = sizeof presets / sizeof *presets
};

/* Numbers are written with a point, whatever locale the embedding program has set. */
static locale_t enter_c_locale(void)
{
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void leave_c_locale(locale_t previous)
{
    freelocale(uselocale(previous));
}

static double parse_number(const char *text)
{
    locale_t previous = enter_c_locale();
    char *end;
    double number = strtod(text, &end);
    leave_c_locale(previous);
    return end > text && *end == '\0' ? number : NAN;
}

/* With the fewest digits that give the number back. */
static void format_number(double number, char *text)
{
    locale_t previous = enter_c_locale();
    for (int digits = 15; digits <= 17; digits++)
        if (snprintf(text, MEANFLOW_WORD, "%.*g", digits, number) > 0 &&
            strtod(text, NULL) == number)
            break;
    leave_c_locale(previous);
}

static bool set_choice(const setting *s, int64_t *field, const char *value, ad_error *error)
{
    for (int i = 0; s->choices[i]; i++) {
        if (strcmp(s->choices[i], value) == 0) {
            *field = i;
            return true;
        }
    }
    return ad_error_set(error, "%s cannot be '%s' (%s)", s->name, value, s->help);
}

static bool set_field(const setting *s, void *field, const char *value, ad_error *error)
{
    if (s->type == IS_CHOICE)
        return set_choice(s, field, value, error);
    if (s->type == IS_WORD) {
        if (strlen(value) >= MEANFLOW_WORD)
            return ad_error_set(error, "%s is longer than %d bytes", s->name, MEANFLOW_WORD - 1);
        snprintf(field, MEANFLOW_WORD, "%s", value);
        return true;
    }
    double number = parse_number(value);
    if (!(number >= s->low && number <= s->high) ||
        (s->type == IS_INTEGER && number != floor(number)))
        return ad_error_set(error, "%s must be a %snumber from %g to %g, not '%s'", s->name,
                            s->type == IS_INTEGER ? "whole " : "", s->low, s->high, value);
    if (s->type == IS_INTEGER)
        *(int64_t *)field = (int64_t)number;
    else
        *(double *)field = number;
    return true;
}

bool meanflow_set(meanflow_settings *settings, const char *name, const char *value, ad_error *error)
{
    for (const setting *s = settings_table; s < settings_table + SETTINGS; s++)
        if (strcmp(s->name, name) == 0)
            return set_field(s, (char *)settings + s->offset, value, error);
    return ad_error_set(error, "there is no setting '%s'", name);
}

meanflow_settings meanflow_default_settings(void)
{
    meanflow_settings settings = {0};
    for (const setting *s = settings_table; s < settings_table + SETTINGS; s++)
        set_field(s, (char *)&settings + s->offset, s->initial, NULL);
    return settings;
}

bool meanflow_apply_preset(meanflow_settings *settings, const char *name, ad_error *error)
{
    for (int i = 0; i < PRESETS; i++) {
        if (strcmp(presets[i].name, name) != 0)
            continue;
        char key[MEANFLOW_WORD], value[MEANFLOW_WORD];
        int length = 0;
        for (const char *rest = presets[i].values;
             sscanf(rest, " %47[^=]=%47s%n", key, value, &length) == 2; rest += length)
            if (!meanflow_set(settings, key, value, error))
                return false;
        return true;
    }
    return ad_error_set(error, "there is no preset '%s'; 'meanflow train --help' lists them", name);
}

meanflow_settings meanflow_settings_for(const meanflow_domain *domain, int64_t rows)
{
    meanflow_settings settings = meanflow_default_settings();
    if (domain->image.rank > 0) {
        meanflow_apply_preset(&settings, "images", NULL);
        return settings;
    }
    const int64_t size = domain->space.tangent_size;
    if (size <= 8)
        return settings;
    meanflow_apply_preset(&settings, "wide", NULL);
    if (size > 160)
        meanflow_apply_preset(&settings, "wider", NULL);
    if (size > 768)
        meanflow_apply_preset(&settings, "widest", NULL);
    /* This network has the room to learn a few rows by heart, so it gets less time with them. */
    double steps_for_a_row = fmin(3, 100 / (double)size);
    settings.steps =
        (int64_t)fmin((double)settings.steps, fmax(2000, steps_for_a_row * (double)rows));
    return settings;
}

bool meanflow_describe_setting(const meanflow_settings *settings, int index,
                               meanflow_description *description)
{
    if (index < 0 || index >= SETTINGS)
        return false;
    const setting *s = &settings_table[index];
    const void *field = (const char *)settings + s->offset;
    *description = (meanflow_description){s->name, s->help,
                                          .is_number = s->type == IS_INTEGER || s->type == IS_REAL};
    char *text = description->value;
    if (s->type == IS_WORD) {
        memcpy(text, field, MEANFLOW_WORD);
    } else if (s->type == IS_CHOICE) {
        uint64_t choice = (uint64_t) * (const int64_t *)field;
        snprintf(text, MEANFLOW_WORD, "%s",
                 choice < 4 && s->choices[choice] ? s->choices[choice] : "?");
    } else {
        format_number(s->type == IS_REAL ? *(const double *)field : (double)*(const int64_t *)field,
                      text);
    }
    return true;
}

bool meanflow_describe_preset(int index, meanflow_description *description)
{
    if (index < 0 || index >= PRESETS)
        return false;
    *description = (meanflow_description){presets[index].name, presets[index].help};
    snprintf(description->value, sizeof description->value, "%s", presets[index].values);
    return true;
}

bool meanflow_check_settings(const meanflow_settings *settings, ad_error *error)
{
    meanflow_settings copy = *settings;
    meanflow_description d;
    for (int i = 0; meanflow_describe_setting(settings, i, &d); i++)
        if (!meanflow_set(&copy, d.name, d.value, error))
            return false;
    return settings->guidance_from <= settings->guidance_to ||
           ad_error_set(error, "guidance-from lies above guidance-to");
}
