/* Columns of names. */
#include "columns.h"

static int natural_order(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* pandas writes 1 as 1.0 once a column has a gap. */
static nn_text name_in(const nn_table *t, int64_t row, int64_t column)
{
    nn_text name = nn_table_cell(t, row, column);
    char *point = strchr(name.text, '.');
    if (point && same(point, ".0") && isfinite(nn_table_value(t, row, column)))
        *point = '\0';
    return name;
}

/* Among names, "None" and "?" are more often answers than gaps. */
static bool is_gap(const nn_table *t, int64_t row, int64_t column, const char *name)
{
    return isnan(nn_table_value(t, row, column)) &&
           (t->dialect.missing || !(same(name, "None") || same(name, "none") || same(name, "?")));
}

static char **find_name(const meanflow_form *form, const char *name)
{
    return bsearch(&name, form->names, (size_t)form->name_count, sizeof(char *), natural_order);
}

double read_category(const meanflow_form *form, const nn_table *t, int64_t row, int64_t column)
{
    const nn_text name = name_in(t, row, column);
    char **found = find_name(form, name.text);
    if (found)
        return (double)(found - form->names);
    return isnan(nn_table_value(t, row, column)) ? NAN : INFINITY;
}

/* Among short codes in capitals, such as DE and ZA or EU and APAC, NA is one more. */
static bool are_codes(const meanflow_form *form)
{
    bool any_of_two = false;
    for (int64_t i = 0; i < form->name_count; i++) {
        const char *name = form->names[i];
        size_t length = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
        if (name[length] != '\0' || length < 2 || length > 5 || same(name, "YES"))
            return false;
        any_of_two |= length == 2 || nn_is_listed(name, length, "EMEA|APAC");
    }
    return any_of_two;
}

static bool add_name(meanflow_form *form, const char *name, ad_error *error)
{
    char *copy = nn_duplicate(name, error);
    if (!copy)
        return false;
    int64_t at = form->name_count++;
    for (; at > 0 && strverscmp(form->names[at - 1], copy) > 0; at--)
        form->names[at] = form->names[at - 1];
    form->names[at] = copy;
    return true;
}

bool meanflow_find_categories(meanflow_form *form, const nn_table *t, int64_t column, int64_t most,
                              ad_error *error)
{
    form->kind = MEANFLOW_CATEGORY;
    form->names = nn_allocate(least(most, t->rows) + 2, sizeof(char *), error);
    bool ok = form->names != NULL, has_na = false;
    for (int64_t row = 0; ok && row < t->rows && form->name_count <= most; row++) {
        const nn_text name = name_in(t, row, column);
        if (strlen(name.text) > MEANFLOW_LONGEST_NAME) {
            ad_error_set(error, "a category's name has at most %d bytes", MEANFLOW_LONGEST_NAME);
            return nn_table_blame(t, row, column, error);
        }
        if (is_gap(t, row, column, name.text))
            has_na |= same(name.text, "NA") && !t->dialect.missing;
        else if (!find_name(form, name.text))
            ok = add_name(form, name.text, error);
    }
    return ok && (!has_na || !are_codes(form) || add_name(form, "NA", error));
}

bool make_flag(meanflow_form *form, const nn_table *t, int64_t column, ad_error *error)
{
    meanflow_form_destroy(form);
    if (!meanflow_find_categories(form, t, column, MEANFLOW_MAX_CATEGORIES, error))
        return false;
    for (int64_t row = 0; row < t->rows; row++)
        if (isnan(read_category(form, t, row, column)))
            return add_name(form, name_in(t, row, column).text, error);
    return true;
}

void meanflow_form_destroy(meanflow_form *form)
{
    for (int64_t i = 0; i < form->name_count; i++)
        free(form->names[i]);
    free(form->names);
    *form = (meanflow_form){0};
}
