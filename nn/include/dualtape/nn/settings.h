/* Settings. One table says what a struct's fields are called, and what they may hold. It gives
 * their defaults, their options on a command line, their help, and their text for storage. */
#ifndef DUALTAPE_NN_SETTINGS_H
#define DUALTAPE_NN_SETTINGS_H

#include <dualtape/nn/text.h>
#include <stdio.h>

AD_BEGIN_API

enum { NN_WORD_SIZE = 48 };

/* The type of the field. */
typedef enum {
    NN_INTEGER, /* int64_t */
    NN_REAL,    /* double */
    NN_CHOICE,  /* int64_t: the place of a word among `choices` */
    NN_WORD,    /* char[NN_WORD_SIZE] */
    NN_FLAG,    /* bool; its option takes no value, and its text is "yes" or "no" */
    NN_TEXT     /* const char *, which borrows the text that it was set from */
} nn_setting_type;

/* A table is an array of these that ends with a NULL name. */
typedef struct {
    const char *name; /* with hyphens, as in --weight-decay */
    nn_setting_type type;
    size_t offset;       /* of the field */
    const char *initial; /* the default, as text; NULL leaves the field as it is */
    const char *help;
    double low, high;    /* the range of a number; if both are 0, any is allowed */
    const char *choices; /* separated by '|'; for a word or text, NULL allows any */
    /* What a stored model means that was made before this setting was. Never change it. NULL means
     * `initial`, which then must not change either. */
    const char *formerly;

    const char *argument; /* what the help calls the value; NULL for N or NAME */
    char letter;          /* of a short option */
    bool once;            /* a second value on a command line is an error, rather than the winner */
} nn_setting;

/* NULL if the table, which may be NULL, has none of that name. */
const nn_setting *nn_find_setting(const nn_setting *table, const char *name);
/* Parses and checks one value. `values` is the struct. */
bool nn_set(const nn_setting *setting, void *values, const char *text, ad_error *error);
/* Sets every field that has a default. */
bool nn_set_defaults(const nn_setting *table, void *values, ad_error *error);
/* Text that nn_set turns back into the same value. */
nn_text nn_setting_text(const nn_setting *setting, const void *values);
/* A line or more of help for each setting. */
void nn_print_settings(FILE *stream, const nn_setting *table);
void nn_print_entry(FILE *stream, const char *head, const char *text);

/* ---- Command lines ---- */

enum { NN_MAX_OPTIONS = 256 };

/* What a command line gave, in its order. It borrows the words. Start from a zeroed one. */
typedef struct {
    struct {
        const nn_setting *setting;
        const char *value;
    } given[NN_MAX_OPTIONS];
    const char *operands[NN_MAX_OPTIONS];
    int count, operand_count;
} nn_options;

/* Adds what the words after words[0] give. `tables` ends with NULL. Options that an earlier call
 * added may be overridden. It uses getopt_long, and so is for one thread at a time. */
bool nn_parse_options(nn_options *options, int count, char *const *words,
                      const nn_setting *const *tables, ad_error *error);
/* The last value given for this name, or NULL. */
const char *nn_option(const nn_options *options, const char *name);
/* Sets the table's fields to their defaults, and then to the options of their names. */
bool nn_apply_options(const nn_options *options, const nn_setting *table, void *values,
                      ad_error *error);

AD_END_API

#endif
