/* Settings on a command line, and their help. */
#include "small.h"

#include <getopt.h>

/* getopt_long's codes: 1 is an operand, letters are themselves, and other options count on from
 * here. */
enum { OPERAND = 1, FIRST_CODE = 256, MOST_KNOWN = 512 };

typedef struct {
    const nn_setting *settings[MOST_KNOWN];
    struct option long_options[MOST_KNOWN + 1];
    nn_text letters;
    int count;
} known_options;

/* Several tables may have a setting of one name. The first stands for them all. */
static bool list_options(known_options *known, const nn_setting *const *tables, ad_error *error)
{
    nn_append(&known->letters, "-:");
    for (; *tables; tables++) {
        for (const nn_setting *s = *tables; s->name; s++) {
            bool is_new = true;
            for (int i = 0; i < known->count; i++)
                is_new &= !same(known->settings[i]->name, s->name);
            if (!is_new)
                continue;
            if (known->count == MOST_KNOWN)
                return ad_error_set(error, "a program has at most %d options", MOST_KNOWN);
            known->long_options[known->count] =
                (struct option){.name = s->name,
                                .has_arg = s->type != NN_FLAG,
                                .val = s->letter ? s->letter : FIRST_CODE + known->count};
            known->settings[known->count++] = s;
            if (s->letter)
                nn_append(&known->letters, "%c%s", s->letter, s->type == NN_FLAG ? "" : ":");
        }
    }
    return true;
}

static bool add_option(nn_options *options, int first, const nn_setting *setting, const char *value,
                       ad_error *error)
{
    if (!*value)
        return ad_error_set(error, "--%s is empty", setting->name);
    for (int i = first; setting->once && i < options->count; i++)
        if (options->given[i].setting == setting && !same(options->given[i].value, value))
            return ad_error_set(error, "--%s is given twice, as '%s' and '%s'; it takes one %s",
                                setting->name, options->given[i].value, value,
                                setting->argument ? setting->argument : "value");
    options->given[options->count].setting = setting;
    options->given[options->count++].value = value;
    return true;
}

bool nn_parse_options(nn_options *options, int count, char *const *words,
                      const nn_setting *const *tables, ad_error *error)
{
    known_options known = {0};
    if (count > NN_MAX_OPTIONS - options->count - options->operand_count)
        return ad_error_set(error, "a command line has at most %d words", NN_MAX_OPTIONS);
    if (!list_options(&known, tables, error))
        return false;
    const int first = options->count;
    optind = opterr = 0;
    for (int code;
         (code = getopt_long(count, words, known.letters.text, known.long_options, NULL)) != -1;) {
        int i = 0;
        while (i < known.count && known.long_options[i].val != code)
            i++;
        if (code == OPERAND)
            options->operands[options->operand_count++] = optarg;
        else if (code == ':')
            return ad_error_set(error, "%s needs a value", words[optind - 1]);
        else if (i == known.count && optopt > 0 && optopt < FIRST_CODE)
            return ad_error_set(error, "there is no option -%c", optopt);
        else if (i == known.count)
            return ad_error_set(error, "there is no option %s", words[optind - 1]);
        else if (!add_option(options, first, known.settings[i], optarg ? optarg : "yes", error))
            return false;
    }
    while (optind < count) /* after -- */
        options->operands[options->operand_count++] = words[optind++];
    return true;
}

const char *nn_option(const nn_options *options, const char *name)
{
    for (int i = options->count - 1; i >= 0; i--)
        if (same(options->given[i].setting->name, name))
            return options->given[i].value;
    return NULL;
}

bool nn_apply_options(const nn_options *options, const nn_setting *table, void *values,
                      ad_error *error)
{
    if (!nn_set_defaults(table, values, error))
        return false;
    for (; table->name; table++) {
        const char *value = nn_option(options, table->name);
        if (value && !nn_set(table, values, value, error))
            return false;
    }
    return true;
}

/* ---- Help ---- */

/* Wraps the text at 100 columns. */
void nn_print_entry(FILE *stream, const char *head, const char *text)
{
    enum { INDENT = 27, ROOM = 72 };
    fprintf(stream, "  %-*s", INDENT - 2, head);
    while (strlen(text) > ROOM) {
        const char *space = memrchr(text, ' ', ROOM);
        int length = space ? (int)(space - text) : ROOM;
        fprintf(stream, " %.*s\n%*s", length, text, INDENT, "");
        text += length + (space != NULL);
    }
    fprintf(stream, " %s\n", text);
}

void nn_print_settings(FILE *stream, const nn_setting *table)
{
    for (const nn_setting *s = table; s && s->name; s++) {
        nn_text head = {""}, text = {""};
        if (s->letter)
            nn_append(&head, "-%c, ", s->letter);
        const char *argument = s->type == NN_INTEGER || s->type == NN_REAL ? "N" : "NAME";
        nn_append(&head, "--%s %s", s->name,
                  s->type == NN_FLAG ? ""
                  : s->argument      ? s->argument
                                     : argument);
        nn_append(&text, "%s", s->help ? s->help : "");
        if (s->initial && s->type != NN_FLAG)
            nn_append(&text, " [%s]", s->initial);
        nn_print_entry(stream, head.text, text.text);
    }
}
