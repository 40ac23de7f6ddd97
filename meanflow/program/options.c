#include "options.h"

#include <getopt.h>
#include <stdarg.h>

enum { MOST_KNOWN = 128, FIRST_CODE = 256 };

bool blame_usage(invocation *call)
{
    call->misused = true;
    return false;
}

bool misuse(invocation *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(call->error->message, sizeof call->error->message, format, arguments);
    va_end(arguments);
    return blame_usage(call);
}

static int list_options(const command *c, option known[MOST_KNOWN])
{
    int count = 0;
    for (int i = 0; i < LENGTH(c->options); i++)
        for (const option *o = c->options[i]; o && o->name; o++)
            known[count++] = *o;
    known[count++] = (option){"help", .help = "show this", .letter = 'h'};
    return count;
}

bool parse_options_only(invocation *call, int count, char **words, bool is_joined)
{
    option known[MOST_KNOWN];
    int known_count = list_options(call->command, known);
    meanflow_settings defaults = meanflow_default_settings();
    meanflow_description d;
    for (int i = 0; call->command->takes_settings && meanflow_describe_setting(&defaults, i, &d);
         i++)
        known[known_count++] = (option){d.name, .argument = "VALUE"};

    struct option table[MOST_KNOWN] = {{0}};
    phrase letters = {":"};
    for (int i = 0; i < known_count; i++) {
        table[i] = (struct option){known[i].name, known[i].argument != NULL, NULL,
                                   known[i].letter ? known[i].letter : FIRST_CODE + i};
        if (known[i].letter)
            extend(&letters, "%c%s", known[i].letter, known[i].argument ? ":" : "");
    }
    optind = opterr = 0;
    for (int code; (code = getopt_long(count, words, letters.text, table, NULL)) != -1;
         call->count++) {
        int i = 0;
        while (i < known_count && table[i].val != code)
            i++;
        if (code == ':')
            return misuse(call, "%s needs a value", words[optind - 1]);
        if (i == known_count && optopt > 0 && optopt < FIRST_CODE)
            return misuse(call, "%s has no option -%c", call->command->name, optopt);
        if (i == known_count)
            return misuse(call, "%s has no option %s", call->command->name, words[optind - 1]);
        if (call->count == MOST_OPTIONS || (optarg && !*optarg))
            return misuse(call, "--%s is empty, or one of more than %d options", known[i].name,
                          MOST_OPTIONS);
        const char *earlier =
            option_given(call, known[i].name) ? option_text(call, known[i].name) : optarg;
        if (known[i].once && !is_joined && !same(earlier, optarg))
            return misuse(call, "--%s is given twice, as '%s' and '%s'; it takes one %s",
                          known[i].name, earlier, optarg, known[i].argument);
        if (known[i].is_input && !guard_input(call->guard, optarg, call->error))
            return false;
        call->given[call->count].name = known[i].name;
        call->given[call->count].value = optarg ? optarg : "";
    }
    call->operands = words + optind;
    call->operand_count = count - optind;
    return true;
}

bool parse_options(invocation *call, int count, char **words, bool is_joined)
{
    if (!parse_options_only(call, count, words, is_joined))
        return false;
    for (int i = 0; i < call->operand_count; i++)
        if (!guard_input(call->guard, call->operands[i], call->error))
            return false;
    return option_given(call, "help") ||
           (call->operand_count >= call->command->fewest_operands &&
            call->operand_count <= call->command->most_operands) ||
           misuse(call, "%s takes %s, and got %d operands", call->command->name,
                  call->command->operands, call->operand_count);
}

/* Wraps the text at 100 columns. */
static void print_entry(const char *head, const char *text)
{
    enum { INDENT = 27, ROOM = 72 };
    printf("  %-*s", INDENT - 2, head);
    while (strlen(text) > ROOM) {
        const char *space = memrchr(text, ' ', ROOM);
        int length = space ? (int)(space - text) : ROOM;
        printf(" %.*s\n%*s", length, text, INDENT, "");
        text += length + (space != NULL);
    }
    printf(" %s\n", text);
}

static void print_option(const option *o)
{
    phrase head = {""}, text = {""};
    if (o->letter)
        extend(&head, "-%c, ", o->letter);
    extend(&head, "--%s %s", o->name, o->argument ? o->argument : "");
    extend(&text, "%s", o->help);
    if (o->initial)
        extend(&text, " [%s]", o->initial);
    print_entry(head.text, text.text);
}

/* The lists of a meanflow_extensions differ in type. */
#define PRINT_NAMES(flag, list)               \
    for (int i = 0; (list) && (list)[i]; i++) \
    printf("  %s %s\n", flag, (list)[i]->name)

static void print_extensions(const meanflow_extensions *own)
{
    printf("\nThis program also has:\n");
    PRINT_NAMES("--method", own->objectives);
    PRINT_NAMES("--model", own->networks);
    PRINT_NAMES("--sampler", own->samplers);
    PRINT_NAMES("--manifold", own->spaces);
}

void print_help(const invocation *call, const char *program)
{
    const command *c = call->command;
    printf("Usage: %s %s %s [OPTIONS]\n\n%s\n\nOptions, with [defaults]:\n", program, c->name,
           c->operands, c->summary);
    option known[MOST_KNOWN];
    for (int i = 0, count = list_options(c, known); i < count; i++)
        print_option(&known[i]);
    if (call->extensions)
        print_extensions(call->extensions);
    if (!c->takes_settings)
        return;
    meanflow_settings defaults = meanflow_default_settings();
    meanflow_description d;
    printf("\nSettings, with [defaults for narrow tables]; other data starts from its presets:\n");
    for (int i = 0; meanflow_describe_setting(&defaults, i, &d); i++)
        print_option(&(option){d.name, d.is_number ? "N" : "NAME", d.value, .help = d.help});
    printf("\nPresets, which apply in order, before the settings that you give:\n");
    for (int i = 0; meanflow_describe_preset(i, &d); i++) {
        phrase text = {""};
        extend(&text, "%s: %s", d.help, d.value);
        print_entry(d.name, text.text);
    }
}

bool option_given(const invocation *call, const char *name)
{
    for (int i = 0; i < call->count; i++)
        if (same(call->given[i].name, name))
            return true;
    return false;
}

const char *option_text(const invocation *call, const char *name)
{
    for (int i = call->count - 1; i >= 0; i--)
        if (same(call->given[i].name, name))
            return call->given[i].value;
    option known[MOST_KNOWN];
    for (int i = 0, count = list_options(call->command, known); i < count; i++)
        if (same(known[i].name, name))
            return known[i].initial;
    return NULL;
}

bool option_real(invocation *call, const char *name, double low, double high, double *value)
{
    const char *text = option_text(call, name);
    if (!text)
        return true;
    char *end;
    *value = strtod(text, &end);
    return (*end == '\0' && *value >= low && *value <= high) ||
           misuse(call, "--%s must be a number from %.15g to %.15g, not '%s'", name, low, high,
                  text);
}

bool option_integer(invocation *call, const char *name, int64_t low, int64_t high, int64_t *value)
{
    double number = (double)*value;
    if (!option_real(call, name, (double)low, (double)high, &number))
        return false;
    *value = (int64_t)number;
    return (double)*value == number || misuse(call, "--%s must be a whole number", name);
}

bool option_is_one_of(invocation *call, const char *name, const char *choices)
{
    const char *text = option_text(call, name);
    bool in_lower_case = text && strstr(choices, text);
    return !text || (in_lower_case && is_listed(text, strlen(text), choices)) ||
           misuse(call, "--%s must be %s, not '%s'", name, choices, text);
}

bool split_list(word_list *list, const char *text, char separator, ad_error *error)
{
    *list = (word_list){0};
    if (!text)
        return true;
    list->text = duplicate(text, error);
    list->items = allocate((int64_t)strlen(text) + 1, sizeof(char *), error);
    if (!list->text || !list->items)
        return false;
    for (char *rest = list->text; rest;) {
        char *item = strsep(&rest, (char[]){separator, '\0'});
        item += strspn(item, " ");
        for (size_t length = strlen(item); length > 0 && item[length - 1] == ' ';)
            item[--length] = '\0';
        list->items[list->count++] = item;
    }
    return true;
}

void word_list_destroy(word_list *list)
{
    free(list->text);
    free(list->items);
    *list = (word_list){0};
}
