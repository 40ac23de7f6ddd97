/* From a cell's text to its value, and back. */
#include "columns.h"

#include <ctype.h>

static const char digits[] = "0123456789";

int64_t first_filled_row(const nn_table *t, int64_t column)
{
    int64_t row = 0;
    while (row < t->rows && isnan(nn_table_value(t, row, column)))
        row++;
    return row;
}

/* ---- Numbers with a currency or a unit ---- */

/* As in -$1,200.50, $-3 or 12 %. */
static double read_affixed(const meanflow_form *form, const char *cell, char decimal)
{
    const size_t before = strlen(form->prefix), after = strlen(form->suffix);
    const bool negative = *cell == '-' && before > 0;
    cell += negative;
    const size_t length = strlen(cell);
    char number[64];
    if (length <= before + after || length >= sizeof number ||
        strncmp(cell, form->prefix, before) != 0 || !same(cell + length - after, form->suffix))
        return INFINITY;
    snprintf(number, sizeof number, "%.*s", (int)(length - before - after), cell + before);
    double value = nn_parse_cell(number, decimal);
    if (!isfinite(value))
        value = nn_parse_grouped(number, decimal);
    if (!isfinite(value)) /* the table's plain numbers may not have shown its decimal mark */
        value = nn_parse_cell(number, decimal == ',' ? '.' : ',');
    if (!isfinite(value))
        return INFINITY;
    return negative ? -value : value;
}

bool recognise_affixes(meanflow_form *form, const nn_table *t, int64_t column)
{
    const int64_t first = first_filled_row(t, column);
    if (!t->cells || first == t->rows)
        return false;
    const char *cell = nn_table_text(t, first, column);
    cell += *cell == '-';
    const size_t before = strcspn(cell, "0123456789-");
    const char *suffix = cell + strlen(cell);
    while (suffix > cell && !isdigit((unsigned char)suffix[-1]))
        suffix--;
    meanflow_form tried = {0};
    if (!nn_is_listed(cell, before, "|$|€|£|¥|₹|$ |€ |£ |US$|R$") ||
        strlen(suffix) >= sizeof tried.suffix || (before == 0 && !*suffix))
        return false;
    memcpy(tried.prefix, cell, before);
    memcpy(tried.suffix, suffix, strlen(suffix));
    for (int64_t row = first; row < t->rows; row++)
        if (isinf(meanflow_read_cell(&tried, t, row, column)))
            return false;
    *form = tried;
    return true;
}

void recognise_digits(meanflow_form *form, const nn_table *t, int64_t column)
{
    const int64_t first = first_filled_row(t, column);
    size_t width = 0, decimals = 0;
    bool same_width = true, same_decimals = true, has_leading_zero = false;
    for (int64_t row = first; t->cells && row < t->rows && (same_width || same_decimals); row++) {
        if (isnan(nn_table_value(t, row, column)))
            continue;
        const char *cell = nn_table_text(t, row, column), *mark = strchr(cell, t->dialect.decimal);
        const size_t own_width = strspn(cell, digits), own = mark ? strspn(mark + 1, digits) : 0;
        width = row == first ? own_width : width;
        decimals = row == first ? own : decimals;
        same_width &= own_width == width && cell[width] == '\0';
        same_decimals &= own == decimals && (own == 0 || same(mark + 1 + own, form->suffix));
        has_leading_zero |= *cell == '0';
    }
    form->width = same_width && has_leading_zero && width <= 20 ? (int)width : 0;
    form->decimals = same_decimals && decimals <= 10 ? (int)decimals : 0;
}

/* ---- Any form ---- */

double meanflow_read_cell(const meanflow_form *form, const nn_table *t, int64_t row, int64_t column)
{
    const double plain = nn_table_value(t, row, column);
    if (form->kind == MEANFLOW_CATEGORY)
        return read_category(form, t, row, column);
    if (isnan(plain))
        return NAN;
    if (form->kind == MEANFLOW_DATE)
        return read_date(form, nn_table_cell(t, row, column).text);
    if (isinf(plain) && t->cells && (*form->prefix || *form->suffix))
        return read_affixed(form, nn_table_text(t, row, column), t->dialect.decimal);
    return plain;
}

/* All that were read, or those that float32 gives a sample. */
static int significant_digits(const meanflow_column *column)
{
    const meanflow_margin *m = column->margin;
    if (column->scale == 0 || (m && (m->step > 0 || m->only_atoms)))
        return 15;
    return column->positive ? 9
                            : (int)fmin(17, 9 + log10(1 + fabs(column->offset) / column->scale));
}

static void write_number(nn_text *text, const meanflow_column *column, double value)
{
    const meanflow_form *form = &column->form;
    /* An angle must not be rounded up to the end of its range. */
    if (column->period > 0 && value > column->lowest + column->period * (1 - 1e-8))
        value = column->lowest;
    if (*form->prefix) {
        nn_append(text, "%s%s", value < 0 ? "-" : "", form->prefix);
        value = fabs(value);
    }
    const bool is_atom = column->margin && atom_of_value(column->margin, value) >= 0;
    if (form->decimals > 0 || form->width > 0)
        nn_append(text, "%0*.*f%s", form->width, form->decimals, value + 0.0, form->suffix);
    else
        nn_append(text, "%.*g%s", is_atom ? 15 : significant_digits(column), value + 0.0,
                  form->suffix);
}

static bool has_name(const meanflow_form *form, const char *name)
{
    for (int64_t i = 0; i < form->name_count; i++)
        if (same(form->names[i], name))
            return true;
    return false;
}

nn_text meanflow_write_cell(const meanflow_column *column, double value)
{
    const meanflow_form *form = &column->form;
    nn_text text;
    text.text[0] = '\0';
    const bool is_name = value >= 0 && value < (double)form->name_count;
    if (!isfinite(value) || (form->kind == MEANFLOW_CATEGORY && !is_name))
        nn_append(&text, "%s", has_name(form, "NA") ? "" : "NA");
    else if (form->kind == MEANFLOW_CATEGORY)
        nn_append(&text, "%s", form->names[(int64_t)value]);
    else if (form->kind == MEANFLOW_DATE)
        write_date(&text, form, value);
    else
        write_number(&text, column, value);
    return text;
}
