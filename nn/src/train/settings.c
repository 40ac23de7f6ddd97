/* Settings, from and to text. */
#include "small.h"

const nn_setting *nn_find_setting(const nn_setting *table, const char *name)
{
    for (; table && table->name; table++)
        if (same(table->name, name))
            return table;
    return NULL;
}

/* The choice at a place; empty past the last. */
static nn_text choice_at(const char *choices, int64_t place)
{
    nn_text choice = {""};
    for (; choices && place > 0; place--) {
        choices = strchr(choices, '|');
        choices = choices ? choices + 1 : NULL;
    }
    if (choices && place == 0)
        nn_append(&choice, "%.*s", (int)strcspn(choices, "|"), choices);
    return choice;
}

static const char *choices_of(const nn_setting *setting)
{
    return setting->type == NN_FLAG ? "no|yes" : setting->choices;
}

static bool set_number(const nn_setting *setting, void *field, const char *text, ad_error *error)
{
    const bool is_whole = setting->type == NN_INTEGER,
               has_range = setting->low != 0 || setting->high != 0;
    const double most = is_whole ? 1e15 : 1e300;
    const double low = has_range ? setting->low : -most, high = has_range ? setting->high : most;
    char *end;
    double number = nn_strtod(text, &end);
    if (end == text || *end != '\0' || !(number >= low && number <= high) ||
        (is_whole && number != floor(number)))
        return ad_error_set(error, "--%s must be a %snumber from %.15g to %.15g, not '%s'",
                            setting->name, is_whole ? "whole " : "", low, high, text);
    if (is_whole)
        *(int64_t *)field = (int64_t)number;
    else
        *(double *)field = number;
    return true;
}

bool nn_set(const nn_setting *setting, void *values, const char *text, ad_error *error)
{
    void *field = (char *)values + setting->offset;
    const char *choices = choices_of(setting);
    int64_t place = 0;
    while (choices && *choice_at(choices, place).text &&
           !same(choice_at(choices, place).text, text))
        place++;
    if (choices && !*choice_at(choices, place).text)
        return ad_error_set(error, "--%s must be %s, not '%s'", setting->name, choices, text);
    switch (setting->type) {
    case NN_CHOICE:
        *(int64_t *)field = place;
        return true;
    case NN_FLAG:
        *(bool *)field = place == 1;
        return true;
    case NN_TEXT:
        *(const char **)field = text;
        return true;
    case NN_WORD:
        if (strlen(text) >= NN_WORD_SIZE)
            return ad_error_set(error, "--%s is longer than %d bytes", setting->name,
                                NN_WORD_SIZE - 1);
        memmove(field, text, strlen(text) + 1);
        return true;
    default:
        return set_number(setting, field, text, error);
    }
}

bool nn_set_defaults(const nn_setting *table, void *values, ad_error *error)
{
    for (; table && table->name; table++)
        if (table->initial && !nn_set(table, values, table->initial, error))
            return false;
    return true;
}

nn_text nn_setting_text(const nn_setting *setting, const void *values)
{
    const void *field = (const char *)values + setting->offset;
    nn_text text = {""};
    switch (setting->type) {
    case NN_CHOICE:
        return choice_at(setting->choices, *(const int64_t *)field);
    case NN_FLAG:
        return choice_at(choices_of(setting), *(const bool *)field);
    case NN_TEXT:
        nn_append(&text, "%s", *(const char *const *)field ? *(const char *const *)field : "");
        break;
    case NN_WORD:
        nn_append(&text, "%.*s", NN_WORD_SIZE, (const char *)field);
        break;
    case NN_INTEGER:
        nn_append(&text, "%lld", (long long)*(const int64_t *)field);
        break;
    case NN_REAL: /* with the fewest digits that give it back */
        for (int digits = 15;
             digits <= 17 && (digits == 15 || nn_strtod(text.text, NULL) != *(const double *)field);
             digits++) {
            text.text[0] = '\0';
            nn_append(&text, "%.*g", digits, *(const double *)field);
        }
    }
    return text;
}
