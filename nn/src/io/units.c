/* Telling a unit from a name or a value. */
#include "readers.h"

#include <ctype.h>

static size_t count_letters(const char *text)
{
    size_t length = 0;
    while (isalpha((unsigned char)text[length]))
        length++;
    return length;
}

static bool is_unit_word(const char *word, size_t length)
{
    const char *symbols =
        "m|g|s|a|k|c|f|n|j|w|v|l|t|h|d|hz|pa|mol|ev|cal|bar|rad|ohm|wh|ah|nm|b|da|sv|gy";
    const char *words =
        "deg|degs|degree|degrees|degc|degf|radian|radians|north|east|per|sec|secs|second|seconds|"
        "min|mins|"
        "minute|minutes|hr|hour|hours|day|days|week|weeks|month|months|yr|year|years|metre|metres|"
        "meter|meters|"
        "gram|grams|kelvin|celsius|fahrenheit|percent|pct|ppm|ppb|psu|psi|atm|rpm|bpm|beats|db|in|"
        "inch|"
        "inches|ft|feet|mi|"
        "miles|mph|kph|kt|knots|lb|lbs|oz|mmhg|angstrom|au|usd|eur|gbp|count|counts|px|pixels|"
        "unit|units|unitless|dimensionless";
    bool prefixed =
        length > 1 && strchr("fpnumcdhkMGT", *word) && nn_is_listed(word + 1, length - 1, symbols);
    return prefixed || nn_is_listed(word, length, symbols) || nn_is_listed(word, length, words);
}

bool nn_is_unit(const char *cell)
{
    size_t size = strlen(cell);
    if (size > 1 && strchr("[(", cell[0]) && strchr("])", cell[size - 1]))
        return true;
    bool has_letter = false;
    for (const char *c = cell; *c; c++)
        has_letter |= isalpha((unsigned char)*c) != 0;
    /* A number with something around it, as in <0.5 or 5 m, is a value. */
    if (strpbrk(cell, "0123456789") && !same(cell, "1") && strncmp(cell, "1/", 2) != 0)
        if (!has_letter || strchr("0123456789<>~-+.", cell[0]))
            return false;
    while (*cell) {
        size_t length = count_letters(cell);
        if (length > 0 && !is_unit_word(cell, length))
            return false;
        cell += length ? length : 1;
    }
    return true;
}
