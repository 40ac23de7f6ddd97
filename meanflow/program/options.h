/* Command lines. */
#ifndef PROGRAM_OPTIONS_H
#define PROGRAM_OPTIONS_H

#include "guard.h"

typedef struct {
    const char *name;
    const char *argument; /* what its value is called; NULL for a flag */
    const char *initial;  /* its default, or NULL */
    const char *help;
    char letter;
    bool is_input; /* its value may name a file that is read */
    bool once;     /* it says what the data is, so a second value cannot just replace the first */
} option;

typedef struct invocation invocation;

typedef struct {
    const char *name, *operands, *summary;
    bool (*run)(invocation *call);
    int fewest_operands, most_operands;
    const option *options[3]; /* lists, each ending with a NULL name */
    bool takes_settings;
} command;

enum { MOST_OPTIONS = 512 };

struct invocation {
    const command *command;
    const meanflow_extensions *extensions;
    char **operands;
    int operand_count, count;
    struct {
        const char *name, *value;
    } given[MOST_OPTIONS];
    int shared; /* the first this many options are for every case of a comparison, so this one may
                   ignore them */
    file_guard *guard; /* it gains the operands and the options that are inputs */
    bool misused;      /* the error is one of usage */
    ad_error *error;
};

/* Parses the words after the command's name. It may reorder them. A command line that was joined
 * from several parts, each of which has been through parse_options_only, may repeat any option. */
bool parse_options(invocation *call, int count, char **words, bool is_joined);
/* The same, for a part, with no regard to operands. */
bool parse_options_only(invocation *call, int count, char **words, bool is_joined);
void print_help(const invocation *call, const char *program);

/* Records a usage error and returns false. */
AD_PRINTF(2) bool misuse(invocation *call, const char *format, ...);
/* Marks the error that is already set as one of usage. */
bool blame_usage(invocation *call);

bool option_given(const invocation *call, const char *name);
/* The last value given, or the default, or NULL. */
const char *option_text(const invocation *call, const char *name);
bool option_real(invocation *call, const char *name, double low, double high, double *value);
bool option_integer(invocation *call, const char *name, int64_t low, int64_t high, int64_t *value);
/* Whether the option is absent or one of the words in `choices`, which are separated by '|'. */
bool option_is_one_of(invocation *call, const char *name, const char *choices);

/* Comma-separated items, trimmed of spaces. */
typedef struct {
    char *text; /* from malloc */
    char **items;
    int count;
} word_list;

/* NULL text gives an empty list. */
bool split_list(word_list *list, const char *text, char separator, ad_error *error);
void word_list_destroy(word_list *list);

#endif
