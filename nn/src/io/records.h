/* Splitting text into records of cells. */
#ifndef NN_RECORDS_H
#define NN_RECORDS_H

#include "readers.h"

typedef struct {
    int64_t line, first, count; /* its cells are [first, first + count) */
    bool comment;               /* it began with # or %, which is not part of its first cell */
    bool directive;             /* a comment that tells Grace how to plot an .xvg file */
} record;

typedef struct {
    char *text;
    size_t *cells;
    record *records;
    int64_t text_size, cell_count, count;
    int64_t text_capacity, cell_capacity, capacity;
    bool exhausted; /* splitting failed for want of memory, not for anything in the text */
} record_list;

/* Splits up to `most` records that are not comments, and leaves blank lines out. The delimiter ' '
 * stands for any run of spaces and tabs. The caller destroys the list whether or not this succeeds.
 */
bool nn_split_records(record_list *list, const char *text, size_t size, char delimiter,
                      int64_t most, ad_error *error);
void nn_record_list_destroy(record_list *list);

static inline const char *record_cell(const record_list *list, const record *r, int64_t i)
{
    return list->text + list->cells[r->first + i];
}

#endif
