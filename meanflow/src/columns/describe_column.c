/* Saying what was decided about a column. */
#include "columns.h"

static void list_values(nn_text *line, const meanflow_column *c, const double *values,
                        int64_t count)
{
    enum { MOST_SHOWN = 5 };
    for (int64_t i = 0; i < least(count, MOST_SHOWN); i++) {
        const nn_text cell = meanflow_write_cell(c, values ? values[i] : (double)i);
        nn_append(line, "%s%.30s", i ? ", " : "", *cell.text ? cell.text : "(empty)");
    }
    if (count > MOST_SHOWN)
        nn_append(line, " and %lld more", (long long)count - MOST_SHOWN);
}

static void describe_numbers(nn_text *line, const meanflow_column *c)
{
    const meanflow_margin *m = c->margin;
    if (c->form.kind == MEANFLOW_DATE)
        nn_append(line, "dates like %s", meanflow_write_cell(c, meanflow_value_of(c, 0)).text);
    else if (m->step == 1 && m->origin == 0)
        nn_append(line, "whole numbers");
    else
        nn_append(line, m->step > 0 ? "numbers in steps of %g" : "real numbers", m->step);
    if (isfinite(m->least))
        nn_append(line, ", at least %s", meanflow_write_cell(c, m->least).text);
    if (isfinite(m->most))
        nn_append(line, ", at most %s", meanflow_write_cell(c, m->most).text);
    if (m->atom_count > 0) {
        nn_append(line, "; often exactly ");
        list_values(line, c, m->atoms, m->atom_count);
    }
}

static void describe_gaps(nn_text *line, const meanflow_column *c)
{
    const meanflow_margin *m = c->margin;
    const long long outliers = m ? m->outliers : 0, missing = c->gaps - outliers;
    if (missing > 0)
        nn_append(line, "%s%lld missing", *line->text ? "; " : "", missing);
    if (outliers == 0)
        return;
    nn_append(line, "; %lld outlier%s", outliers, outliers > 1 ? "s" : "");
    if (isfinite(m->lower_fence))
        nn_append(line, " below %s%s", meanflow_write_cell(c, m->lower_fence).text,
                  isfinite(m->upper_fence) ? " or" : "");
    if (isfinite(m->upper_fence))
        nn_append(line, " above %s", meanflow_write_cell(c, m->upper_fence).text);
    nn_append(line, ", taken as missing");
}

nn_text describe_column(const meanflow_column *c)
{
    const meanflow_margin *m = c->margin;
    nn_text line = {""};
    if (c->form.kind == MEANFLOW_CATEGORY) {
        nn_append(&line, c->form.name_count > 1 ? "categories " : "always ");
        list_values(&line, c, NULL, c->form.name_count);
    } else if (m && m->only_atoms) {
        nn_append(&line, "one of ");
        list_values(&line, c, m->atoms, m->atom_count);
    } else if (m) {
        describe_numbers(&line, c);
    }
    describe_gaps(&line, c);
    return same(line.text, "real numbers") ? (nn_text){""} : nn_printable(line.text);
}
