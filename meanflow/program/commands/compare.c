/* Trains and evaluates every case on every data set, through the commands that a user would run. */
#include "commands.h"
#include "comparison/results.h"
#include "defaults.h"
#include "evaluation.h"
#include "log.h"
#include "ranks.h"
#include "run_folder.h"

#include <ctype.h>
#include <popt.h>
#include <regex.h>

static const option options[] = {
    {"out", "FOLDER", NULL,
     "for the runs, table.md, table.csv and chart.png; finished runs in it are reused", 'o'},
    {"case", "'NAME: OPTIONS'", NULL,
     "options of train to compare; repeat it. A bare name is a method. fm and meanflow if not "
     "given"},
    {"train", "'OPTIONS'", NULL, "of train, for every case"},
    {"eval", "'OPTIONS'", NULL, "of eval, for every case"},
    {"nfe", "A,B,...", "1", "numbers of network calls"},
    {"seeds", "N", "1", "runs of each case, whose seeds count up from its --seed or 0"},
    {"only", "REGEX", NULL, "leave out the pairs whose DATA/CASE does not match"},
    {"metrics", "A,B,...",
     "mmd fine,mmd coarse,frechet distance,precision,recall,label agreement,microseconds per "
     "row,steps,training seconds",
     "in the table; the chart shows the first. Also any other that eval prints, and conflict "
     "share"},
    {"published", "'DATA|CASE|METRIC|VALUE'", NULL, "a figure to show beside ours; repeat it"},
    {NULL}};

/* ---- Running commands ---- */

typedef struct {
    char *words[MOST_OPTIONS];
    int count;
    int shared;   /* its first options, which every case has */
    json_t *text; /* the words, to compare with those of an earlier run */
} line;

static bool add_word(line *l, const char *word, ad_error *error)
{
    if (l->count == MOST_OPTIONS - 1)
        return ad_error_set(error, "a case has too many options");
    json_array_append_new(l->text, json_string(printable(word).text));
    l->words[l->count] = duplicate(word, error);
    return l->words[l->count++] != NULL;
}

/* Splits as a shell would. */
static bool add_words(line *l, const char *text, ad_error *error)
{
    int count = 0;
    const char **words = NULL;
    int status = text && text[strspn(text, " ")] ? poptParseArgvString(text, &count, &words) : 0;
    bool ok =
        status == 0 || ad_error_set(error, "cannot split '%s': %s", text, poptStrerror(status));
    for (int i = 0; ok && i < count; i++)
        ok = add_word(l, words[i], error);
    free(words);
    return ok;
}

static void line_destroy(line *l)
{
    for (int i = 0; i < l->count; i++)
        free(l->words[i]);
    json_decref(l->text);
}

static invocation within(const invocation *outer, const command *c)
{
    return (invocation){c, outer->extensions, .guard = outer->guard, .error = outer->error};
}

/* Parsing reorders the words, so it takes a copy of their list. */
typedef struct {
    invocation call;
    char *words[MOST_OPTIONS];
} parsed_line;

static bool parse_line(parsed_line *parsed, invocation *outer, const command *c, const line *l)
{
    parsed->call = within(outer, c);
    parsed->call.shared = l->shared;
    memcpy(parsed->words, l->words, sizeof l->words);
    return parse_options(&parsed->call, l->count, parsed->words, true) || blame_usage(outer);
}

/* One part of a command line may override another, but not itself. */
static bool add_part(line *l, invocation *outer, const command *c, const char *text)
{
    int first = l->count;
    if (!add_words(l, text, outer->error))
        return false;
    char *words[MOST_OPTIONS] = {l->words[0]};
    memcpy(words + 1, l->words + first, (size_t)(l->count - first) * sizeof(char *));
    invocation part = within(outer, c);
    if (!parse_options_only(&part, 1 + l->count - first, words, false))
        return blame_usage(outer);
    l->shared = text == option_text(outer, "train") ? part.count : l->shared;
    return true;
}

/* ---- One run ---- */

typedef struct {
    invocation *call;
    const entry *data, *variant;
    int64_t seed;
    meanflow_path_name folder, record;
    line train, eval;
    json_t *stored; /* {"train": words, "eval": words and checksums, "report": eval's JSON} */
} trial;

/* Different names give different files. */
static void extend_file_name(phrase *file, const char *name)
{
    for (; *name; name++) {
        bool plain = isalnum((unsigned char)*name) || strchr(" -=,", *name);
        extend(file, plain ? "%c" : "%%%02x", *name == ' ' ? '_' : (unsigned char)*name);
    }
    extend(file, ".");
}

/* The seeds count up from any that the user's options give. */
static bool add_seed(trial *t)
{
    parsed_line so_far;
    meanflow_settings settings;
    if (!parse_line(&so_far, t->call, &train_command, &t->train) ||
        !choose_settings(&so_far.call, NULL, NULL, &settings))
        return blame_usage(t->call);
    t->seed += settings.seed;
    phrase word = {""};
    extend(&word, "--seed=%lld", (long long)t->seed);
    return add_word(&t->train, word.text, t->call->error);
}

/* Makes the command lines and the names of the files. */
static bool compose(trial *t)
{
    invocation *call = t->call;
    ad_error *error = call->error;
    bool ok =
        add_word(&t->train, "train", error) &&
        add_part(&t->train, call, &train_command, option_text(call, "train")) &&
        (t->data->is_bare ? add_word(&t->train, t->data->words, error)
                          : add_part(&t->train, call, &train_command, t->data->words)) &&
        (t->variant->is_bare ? add_word(&t->train, "--method", error) &&
                                   add_words(&t->train, t->variant->words, error)
                             : add_part(&t->train, call, &train_command, t->variant->words)) &&
        add_seed(t) && add_word(&t->eval, "eval", error) && add_word(&t->eval, "--nfe", error) &&
        add_word(&t->eval, option_text(call, "nfe"), error) &&
        add_part(&t->eval, call, &eval_command, option_text(call, "eval"));
    phrase name = {""};
    extend_file_name(&name, t->data->name);
    extend_file_name(&name, t->variant->name);
    extend(&name, "%lld", (long long)t->seed);
    t->folder = meanflow_file_in(option_text(call, "out"), name.text);
    extend(&name, ".json");
    t->record = meanflow_file_in(option_text(call, "out"), name.text);
    return ok;
}

static bool write_json(FILE *stream, const void *value, ad_error *error)
{
    return json_dumpf(value, stream, JSON_INDENT(1)) == 0 || ferror(stream) ||
           ad_error_set(error, "out of memory for a report");
}

static bool write_record(const trial *t)
{
    output kind = {.is_ours = begins_with(t->record.text, "{\n \"train\": [")};
    return may_write(t->call->guard, t->record.text, kind, t->call->error) &&
           nn_write_file(t->record.text, write_json, t->stored, t->call->error);
}

static bool resume(trial *t)
{
    line l = {.text = json_array()};
    parsed_line parsed;
    bool ok = add_words(&l, "train --quiet --resume", t->call->error) &&
              add_word(&l, t->folder.text, t->call->error) &&
              parse_line(&parsed, t->call, &train_command, &l) && train_command.run(&parsed.call);
    line_destroy(&l);
    return ok;
}

static bool train_or_resume(trial *t)
{
    ad_error *error = t->call->error;
    bool exists = is_run(t->folder.text);
    t->stored = exists ? json_load_file(t->record.text, 0, NULL)
                       : json_pack("{s:o}", "train", json_deep_copy(t->train.text));
    bool same_words = json_equal(json_object_get(t->stored, "train"), t->train.text);
    parsed_line parsed;
    if (!add_words(&t->train, "--quiet --out", error) ||
        !add_word(&t->train, t->folder.text, error) ||
        !parse_line(&parsed, t->call, &train_command, &t->train))
        return false;
    if (!same_words)
        ad_error_set(error, "%s was trained with other options", t->folder.text);
    if (exists && (!same_words || !check_same_training(&parsed.call, t->folder.text)))
        return ad_error_prefix(error, "cannot reuse a run; delete it, or choose another --out");
    say("%s, %s, seed %lld%s", t->data->name, t->variant->name, (long long)t->seed,
        exists ? ": reusing the run that is there" : "");
    return exists ? resume(t) : write_record(t) && train_command.run(&parsed.call);
}

/* Adds what the training cost, and how often PCGrad's gradients conflicted, to the results. */
static bool add_training_results(const trial *t, json_t *report)
{
    evaluation e = {.results = json_object_get(report, "results")};
    add_result(&e, "all", "steps", 0, json_number_value(json_object_get(report, "steps")));
    add_result(&e, "all", "training seconds", 0,
               json_number_value(json_object_get(report, "seconds")));
    training_log log = {0};
    bool ok = log_read(&log, t->folder.text, INT64_MAX, t->call->error);
    double share = 0;
    for (int64_t i = 0; i < log.count; i++)
        share += log.rows[i][LOG_CONFLICTS] / (double)log.count;
    if (log.count > 0 && !isnan(share))
        add_result(&e, "all", "conflict share", 0, share);
    free(log.rows);
    return ok;
}

/* All that a report depends on: the words of eval, and the contents of the files that it reads. */
static json_t *describe_evaluation(const trial *t, const invocation *eval)
{
    meanflow_path_name checkpoint = meanflow_file_in(t->folder.text, MEANFLOW_CHECKPOINT_FILE);
    const char *const paths[] = {checkpoint.text, option_text(eval, "data"),
                                 option_text(eval, "label"), option_text(eval, "classifier")};
    json_t *description = json_deep_copy(t->eval.text);
    json_array_remove(description, json_array_size(description) - 1); /* the folder may move */
    for (int i = 0; i < LENGTH(paths); i++) {
        image_set images = {0};
        if (paths[i] && is_folder(paths[i]))
            image_set_open(&images, paths[i], NULL, NULL);
        else if (paths[i])
            checksum_of_file(paths[i], &images.checksum, NULL);
        json_array_append_new(description, json_integer(images.checksum));
        image_set_destroy(&images);
    }
    return description;
}

static bool evaluate_once(trial *t)
{
    parsed_line parsed;
    if (!add_word(&t->eval, t->folder.text, t->call->error) ||
        !parse_line(&parsed, t->call, &eval_command, &t->eval))
        return false;
    json_t *description = describe_evaluation(t, &parsed.call);
    bool is_known = json_equal(json_object_get(t->stored, "eval"), description);
    json_object_set_new(t->stored, "eval", description);
    if (is_known)
        return true;
    json_t *report = evaluate(&parsed.call);
    json_object_set_new(t->stored, "report", report);
    return report && add_training_results(t, report) && write_record(t);
}

/* Without results to add to, it only checks the options, and makes the inputs known to the guard.
 */
static bool run_trial(invocation *call, results *r, const entry *data, const entry *variant,
                      int64_t seed)
{
    trial t = {call, data, variant, seed, .train.text = json_array(), .eval.text = json_array()};
    bool ok = (compose(&t) && (!r || (train_or_resume(&t) && evaluate_once(&t)))) ||
              ad_error_prefix(call->error, "%s, %s", data->name, variant->name);
    json_t *found = json_object_get(json_object_get(t.stored, "report"), "results"), *result;
    size_t i;
    json_array_foreach (found, i, result) {
        json_object_update_new(result, json_pack("{s:s, s:s, s:I}", "data", data->name, "case",
                                                 variant->name, "seed", (json_int_t)t.seed));
        if (r)
            json_array_append(r->records, result);
    }
    json_decref(t.stored);
    line_destroy(&t.train);
    line_destroy(&t.eval);
    return ok;
}

/* ---- The plan ---- */

static bool add_entry(invocation *call, entry *entries, int *count, const char *text)
{
    if (*count == MOST_NAMES)
        return misuse(call, "a comparison has at most %d data sets and as many cases", MOST_NAMES);
    const char *colon = strstr(text, ": "), *slash = strrchr(text, '/');
    const char *name = colon || !slash || !slash[1] ? text : slash + 1;
    entry *e = &entries[(*count)++];
    *e = (entry){.words = colon ? colon + 2 : text, .is_bare = !colon};
    snprintf(e->name, sizeof e->name, "%.*s",
             (int)least(colon ? colon - text : INT32_MAX, sizeof e->name - 1), name);
    snprintf(e->name, sizeof e->name, "%.63s", printable(e->name).text);
    for (const entry *other = entries; other < e; other++)
        if (same(other->name, e->name))
            return misuse(call, "the name '%s' is used twice; write 'NAME: ...' to choose another",
                          e->name);
    return true;
}

static bool read_plan(invocation *call, results *r)
{
    bool ok = true;
    for (int i = 0; ok && i < call->operand_count; i++)
        ok = add_entry(call, r->data, &r->data_count, call->operands[i]);
    for (int i = 0; ok && i < call->count; i++)
        ok = !same(call->given[i].name, "case") ||
             add_entry(call, r->cases, &r->case_count, call->given[i].value);
    if (r->case_count == 0)
        ok = ok && add_entry(call, r->cases, &r->case_count, "fm") &&
             add_entry(call, r->cases, &r->case_count, "meanflow");
    for (int i = 0; ok && i < r->data_count * r->case_count; i++)
        ok = run_trial(call, NULL, &r->data[i / r->case_count], &r->cases[i % r->case_count], 0);
    return ok && split_list(&r->metrics, option_text(call, "metrics"), ',', call->error);
}

static bool run_plan(invocation *call, results *r, int64_t seeds)
{
    regex_t only;
    if (regcomp(&only, option_given(call, "only") ? option_text(call, "only") : ".",
                REG_EXTENDED | REG_NOSUB) != 0)
        return misuse(call, "--only is no regular expression");
    bool ok = true;
    for (int64_t seed = 0; seed < seeds; seed++) {
        for (const entry *data = r->data; data < r->data + r->data_count; data++) {
            for (const entry *variant = r->cases; ok && variant < r->cases + r->case_count;
                 variant++) {
                phrase pair = {""};
                extend(&pair, "%s/%s", data->name, variant->name);
                ok = regexec(&only, pair.text, 0, NULL, 0) != 0 ||
                     run_trial(call, r, data, variant, seed);
            }
        }
    }
    regfree(&only);
    return ok && (json_array_size(r->records) > 0 || misuse(call, "--only matches no DATA/CASE"));
}

/* A chart has no text to know it by, but is always written after its table. */
static bool may_write_summaries(const invocation *call, const char *folder)
{
    const meanflow_path_name csv = meanflow_file_in(folder, "table.csv"),
                             markdown = meanflow_file_in(folder, "table.md");
    const output with_table = {.is_ours = is_records_table(csv.text)};
    return may_write(call->guard, csv.text, with_table, call->error) &&
           may_write(call->guard, meanflow_file_in(folder, "chart.png").text, with_table,
                     call->error) &&
           may_write(call->guard, markdown.text,
                     (output){.is_ours = is_markdown_table(markdown.text)}, call->error);
}

static bool run(invocation *call)
{
    const char *folder = option_text(call, "out");
    int64_t seeds = 1;
    if (!folder)
        return misuse(call, "compare needs --out FOLDER");
    if (is_one_of_several())
        return misuse(call,
                      "compare runs in one process; only train can share its work among ranks");
    results r = {.call = call, .records = json_array()};
    ad_error *error = call->error;
    bool ok = option_integer(call, "seeds", 1, 1000, &seeds) && read_plan(call, &r) &&
              may_write_summaries(call, folder) && make_folder(folder, error) &&
              run_plan(call, &r, seeds) && may_write_summaries(call, folder) &&
              nn_write_file(meanflow_file_in(folder, "table.csv").text, write_records, &r, error) &&
              nn_write_file(meanflow_file_in(folder, "table.md").text, write_markdown, &r, error) &&
              draw_chart(meanflow_file_in(folder, "chart.png").text, &r, error) &&
              nn_write_file(NULL, write_markdown, &r, error);
    word_list_destroy(&r.metrics);
    json_decref(r.records);
    return ok;
}

const command compare_command = {
    "compare",
    "DATA... --out FOLDER",
    "Train and evaluate several methods or settings, and tabulate the results.\n"
    "Each DATA is a file, a built-in set, or 'NAME: FILE OPTIONS' with options of train.",
    run,
    1,
    MOST_NAMES,
    {options}};
