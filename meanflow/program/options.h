/* Command lines. */
#ifndef PROGRAM_OPTIONS_H
#define PROGRAM_OPTIONS_H

#include "guard.h"

typedef struct invocation invocation;

typedef struct {
    const char *name, *operands, *summary;
    bool (*run)(invocation *call);
    int fewest_operands, most_operands;
    /* Their values stay text until they are asked for. One whose argument is a FILE names an input,
     * unless it is --out. */
    const nn_setting *options[5];
    bool takes_settings;
} command;

struct invocation {
    const command *command;
    const meanflow_extensions *extensions;
    nn_options line;
    int shared; /* the first this many options are for every case of a comparison, which may ignore
                   them */
    file_guard *guard; /* it gains the operands and the options that are inputs */
    bool misused;      /* the error is one of usage */
    ad_error *error;
};

/* Adds the options and operands among the words after words[0]. They may override earlier ones. */
bool parse_options(invocation *call, int count, char *const *words);
bool check_operands(invocation *call);
/* Gives an option of the command a value, which is borrowed, as if it had been parsed. */
void set_option(invocation *call, const char *name, const char *value);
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

#endif
