/* Dates and times of day, as seconds since 1970. A zone is kept as text, and not applied. */
#include "columns.h"

#include <time.h>

static const struct {
    const char *pattern;
    date_order order;
} days[] = {{"%Y-%m-%d"},
            {"%Y/%m/%d"},
            {"%Y%m%d"},
            {"%Y-%m"},
            {"%d.%m.%Y"},
            {"%d/%m/%Y", DAY_FIRST},
            {"%m/%d/%Y", MONTH_FIRST},
            {"%d-%m-%Y", DAY_FIRST},
            {"%m-%d-%Y", MONTH_FIRST},
            {""}};
static const char *const times[] = {"",       " %H:%M:%S", "T%H:%M:%S", " %H:%M",
                                    "T%H:%M", "%H:%M:%S",  "%H:%M"};

/* Returns what follows the date and any decimals of its seconds, or NULL if there is none. */
static const char *parse(const char *cell, const char *pattern, double *seconds, int *decimals)
{
    struct tm parts = {.tm_year = 70, .tm_mday = 1};
    const char *rest = strptime(cell, pattern, &parts);
    const int day = parts.tm_mday, year = 1900 + parts.tm_year;
    *seconds = (double)timegm(&parts);
    /* Digits alone must be all eight, and of a likely year. */
    bool is_bare = strncmp(pattern, "%Y%m", 4) == 0;
    if (!rest || parts.tm_mday != day || year < 1000 ||
        (is_bare && (strspn(cell, "0123456789") != 8 || year < 1800 || year > 2200)))
        return NULL;
    *decimals = 0;
    if (*rest != '.' || !strstr(pattern, "%S"))
        return rest;
    *decimals = (int)strspn(rest + 1, "0123456789");
    *seconds += nn_strtod(rest, NULL);
    return rest + 1 + *decimals;
}

double read_date(const meanflow_form *form, const char *cell)
{
    double seconds = 0;
    int decimals = 0;
    return same(parse(cell, form->pattern, &seconds, &decimals), form->suffix) ? seconds : INFINITY;
}

void write_date(nn_text *text, const meanflow_form *form, double seconds)
{
    const double first = -30610224000, last = 253402300799; /* of the years 1000 and 9999 */
    const double parts_of_second = pow(10, form->decimals);
    seconds = round(fmin(fmax(seconds, first), last) * parts_of_second) / parts_of_second;
    const time_t whole = (time_t)floor(seconds);
    struct tm parts;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    strftime(text->text, sizeof text->text, form->pattern, gmtime_r(&whole, &parts));
#pragma GCC diagnostic pop
    if (form->decimals > 0)
        nn_append(text, ".%0*.0f", form->decimals, (seconds - (double)whole) * parts_of_second);
    nn_append(text, "%s", form->suffix);
}

static bool is_zone(const char *text)
{
    const char *digits = text + strspn(text, " ");
    return same(text, "") || same(text, "Z") || same(text, " UTC") ||
           ((*digits == '+' || *digits == '-') && strlen(text) <= 7 && strlen(digits) >= 5 &&
            digits[1 + strspn(digits + 1, "0123456789:")] == '\0');
}

/* Whether every cell has the form's pattern and one zone. It notes the zone and the decimals. */
static bool fits_all(meanflow_form *form, const nn_table *t, int64_t column)
{
    const int64_t first = first_filled_row(t, column);
    for (int64_t row = first; row < t->rows; row++) {
        if (isnan(nn_table_value(t, row, column)))
            continue;
        const nn_text cell = nn_table_cell(t, row, column);
        double seconds = 0;
        int decimals = 0;
        const char *rest = parse(cell.text, form->pattern, &seconds, &decimals);
        if (!rest || !is_zone(rest) || (*rest && !strstr(form->pattern, "%H")))
            return false;
        if (row == first)
            snprintf(form->suffix, sizeof form->suffix, "%s", rest);
        if (!same(rest, form->suffix))
            return false;
        form->decimals = (int)fmax(form->decimals, fmin(decimals, 6));
    }
    return first < t->rows;
}

/* Dates that all begin a month stay so. */
static void fix_first_days(meanflow_form *form, const nn_table *t, int64_t column)
{
    meanflow_form monthly = *form;
    char *day = strstr(monthly.pattern, "%d");
    if (!day)
        return;
    day[0] = '0';
    day[1] = '1';
    if (t->rows >= 6 && fits_all(&monthly, t, column))
        *form = monthly;
}

date_finding recognise_dates(meanflow_form *form, const nn_table *t, int64_t column,
                             date_order order)
{
    meanflow_form found = {0};
    for (int i = 0; i < LENGTH(days); i++) {
        if (order != ANY_ORDER && days[i].order != ANY_ORDER && days[i].order != order)
            continue;
        for (int j = 0; j < LENGTH(times); j++) {
            /* A time of day has a separator just when it follows a day. */
            if ((*days[i].pattern == '\0') != (*times[j] == '%'))
                continue;
            meanflow_form tried = {.kind = MEANFLOW_DATE};
            snprintf(tried.pattern, sizeof tried.pattern, "%s%s", days[i].pattern, times[j]);
            if (!fits_all(&tried, t, column))
                continue;
            if (found.kind == MEANFLOW_DATE)
                return AMBIGUOUS_DATE;
            found = tried;
        }
    }
    if (found.kind != MEANFLOW_DATE)
        return NO_DATE;
    fix_first_days(&found, t, column);
    *form = found;
    return IS_DATE;
}
