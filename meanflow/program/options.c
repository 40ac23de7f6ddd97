#include "options.h"

#include <stdarg.h>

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

enum { MOST_TABLES = 256 };

static const nn_setting help_option[] = {
    {.name = "help", .type = NN_FLAG, .letter = 'h', .help = "show this"}, {NULL}};

/* The list ends with NULL. */
static void list_tables(const invocation *call, const nn_setting *tables[MOST_TABLES])
{
    const command *c = call->command;
    int count = 0;
    for (int i = 0; i < LENGTH(c->options) && c->options[i]; i++)
        tables[count++] = c->options[i];
    tables[count++] = help_option;
    if (c->takes_settings)
        tables[count++] = meanflow_common_settings;
    meanflow_part part;
    for (int i = 0; c->takes_settings && count < MOST_TABLES - 1 &&
                    meanflow_describe_part(call->extensions, i, &part);
         i++)
        if (part.settings)
            tables[count++] = part.settings;
    tables[count] = NULL;
}

static const nn_setting *find_option(const invocation *call, const char *name)
{
    const nn_setting *tables[MOST_TABLES], *found = NULL;
    list_tables(call, tables);
    for (int i = 0; tables[i] && !found; i++)
        found = nn_find_setting(tables[i], name);
    return found;
}

static bool is_input(const nn_setting *option)
{
    return option->argument && strstr(option->argument, "FILE") && !same(option->name, "out");
}

bool parse_options(invocation *call, int count, char *const *words)
{
    const nn_setting *tables[MOST_TABLES];
    list_tables(call, tables);
    nn_options *line = &call->line;
    if (!nn_parse_options(line, count, words, tables, call->error))
        return blame_usage(call);
    for (int i = 0; i < line->count; i++)
        if (is_input(line->given[i].setting) &&
            !guard_input(call->guard, line->given[i].value, call->error))
            return false;
    for (int i = 0; i < line->operand_count; i++)
        if (!guard_input(call->guard, line->operands[i], call->error))
            return false;
    return true;
}

bool check_operands(invocation *call)
{
    const command *c = call->command;
    const int count = call->line.operand_count;
    return (count >= c->fewest_operands && count <= c->most_operands) ||
           misuse(call, "%s takes %s, and got %d operands", c->name, c->operands, count);
}

void set_option(invocation *call, const char *name, const char *value)
{
    /* Parsing counts words[0] against the limit, so it leaves room for one. */
    call->line.given[call->line.count].setting = find_option(call, name);
    call->line.given[call->line.count++].value = value;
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
    for (int i = 0; i < LENGTH(c->options); i++)
        nn_print_settings(stdout, c->options[i]);
    nn_print_settings(stdout, help_option);
    if (call->extensions)
        print_extensions(call->extensions);
    if (!c->takes_settings)
        return;
    printf("\nSettings, with [defaults for narrow tables]; other data starts from its presets:\n");
    nn_print_settings(stdout, meanflow_common_settings);
    meanflow_part part;
    for (int i = 0; meanflow_describe_part(call->extensions, i, &part); i++) {
        if (part.settings)
            printf("\nSettings of --%s %s:\n", part.kind, part.name);
        nn_print_settings(stdout, part.settings);
    }
    meanflow_description d;
    printf("\nPresets, which apply in order, before the settings that you give:\n");
    for (int i = 0; meanflow_describe_preset(i, &d); i++) {
        nn_text text = {""};
        nn_append(&text, "%s: %s", d.help, d.value);
        nn_print_entry(stdout, d.name, text.text);
    }
}

bool option_given(const invocation *call, const char *name)
{
    return nn_option(&call->line, name) != NULL;
}

const char *option_text(const invocation *call, const char *name)
{
    const nn_setting *option = find_option(call, name);
    if (option_given(call, name))
        return nn_option(&call->line, name);
    return option ? option->initial : NULL;
}

static bool parse_as(invocation *call, nn_setting kind, void *value)
{
    const char *text = option_text(call, kind.name);
    return !text || nn_set(&kind, value, text, call->error) || blame_usage(call);
}

bool option_real(invocation *call, const char *name, double low, double high, double *value)
{
    return parse_as(call, (nn_setting){.name = name, .type = NN_REAL, .low = low, .high = high},
                    value);
}

bool option_integer(invocation *call, const char *name, int64_t low, int64_t high, int64_t *value)
{
    return parse_as(
        call,
        (nn_setting){.name = name, .type = NN_INTEGER, .low = (double)low, .high = (double)high},
        value);
}

bool option_is_one_of(invocation *call, const char *name, const char *choices)
{
    return parse_as(call, (nn_setting){.name = name, .type = NN_CHOICE, .choices = choices},
                    &(int64_t){0});
}
