/* Which records of a text file are its header, its units and its first row. */
#ifndef NN_HEADER_H
#define NN_HEADER_H

#include "records.h"

enum { SAMPLED_RECORDS = 200 };

typedef struct {
    const record_list *list;
    int64_t columns;
    bool numeric[NN_MAX_COLUMNS]; /* judged by the last records, which are surely data */
    const record *header, *units, *first;
} layout;

/* Sets which columns are numeric. Call it first. */
void nn_judge_columns(layout *l);
/* Sets the header, the units and the first row. */
bool nn_place_header(layout *l, nn_dialect d, ad_error *error);
bool nn_is_data(const layout *l, const record *r);

static inline bool is_number(const char *cell)
{
    return isfinite(nn_parse_cell(cell, '.')) || isfinite(nn_parse_cell(cell, ',')) ||
           isfinite(nn_parse_grouped(cell, '.')) || isfinite(nn_parse_grouped(cell, ','));
}

static inline bool is_word(const char *cell)
{
    return !is_number(cell) && !isnan(nn_parse_cell(cell, '.'));
}

static inline int64_t count_cells(const record_list *list, const record *r,
                                  bool (*test)(const char *))
{
    int64_t count = 0;
    for (int64_t i = 0; i < r->count; i++)
        count += test(record_cell(list, r, i));
    return count;
}

#endif
