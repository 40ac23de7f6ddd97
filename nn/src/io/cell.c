/* From one cell's text to its number. */
#include "small.h"

#include <ctype.h>
#include <strings.h>

static const char digits[] = "0123456789";

double nn_parse_cell(const char *cell, char decimal)
{
    static const char *const missing[] = {"",    "NA",   "N/A",  "#N/A", "<NA>",
                                          "NaN", "-NaN", "null", "None", "?"};
    if (strncmp(cell, "\xE2\x88\x92", 3) == 0 &&
        isdigit((unsigned char)cell[3])) /* a typeset minus */
        return -nn_parse_cell(cell + 3, decimal);
    char number[64];
    size_t length = strspn(cell, decimal == ',' ? "0123456789+-eED," : "0123456789+-eED.");
    if (length > 0 && length < sizeof number && cell[length] == '\0' && cell[length - 1] != ',') {
        char *comma = strchr(memcpy(number, cell, length + 1), ','), *fortran = strchr(number, 'D'),
             *end;
        if (comma)
            *comma = '.';
        if (fortran && (fortran[1] == '+' || fortran[1] == '-'))
            *fortran = 'E';
        double value = nn_strtod(number, &end);
        return *end == '\0' ? value : INFINITY;
    }
    for (int i = 0; i < LENGTH(missing); i++)
        if (strcasecmp(cell, missing[i]) == 0)
            return NAN;
    return INFINITY;
}

/* The bytes of what sets thousands apart here: the mark that is not the decimal one, an apostrophe
 * or a space, in any of their usual forms. */
static size_t separator_length(const char *text, char decimal)
{
    static const char *const separators[] = {
        ",", ".", " ", "'", "\xA0", "\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x89", "\xE2\x80\x99"};
    for (int i = 0; *text != decimal && i < LENGTH(separators); i++)
        if (strncmp(text, separators[i], strlen(separators[i])) == 0)
            return strlen(separators[i]);
    return 0;
}

double nn_parse_grouped(const char *cell, char decimal)
{
    char plain[64];
    const char *first = cell + (*cell == '-' || *cell == '+'),
               *separator = first + strspn(first, digits);
    if (separator == first || separator > first + 3 || *first == '0' ||
        strlen(cell) >= sizeof plain)
        return INFINITY;
    size_t length = separator_length(separator, decimal), group = 0;
    char *end = mempcpy(plain, cell, (size_t)(separator - cell));
    for (cell = separator; length > 0 && strncmp(cell, separator, length) == 0;
         cell += length + group) {
        group = strspn(cell + length, digits);
        if (group != 3 && !(group == 2 && *separator == ',')) /* India's groups are of two */
            return INFINITY;
        end = mempcpy(end, cell + length, group);
    }
    memcpy(end, cell, strlen(cell) + 1);
    return group == 3 ? nn_parse_cell(plain, decimal) : INFINITY;
}
