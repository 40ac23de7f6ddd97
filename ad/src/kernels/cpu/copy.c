/* Moving elements between strided arrays, as a sequence of matrices. */
#include "shape.h"
#include "tiles.h"

/* Copies move integers, so that no bit pattern changes. */
typedef real_bits __attribute__((may_alias)) word;
typedef real_bits quad
    __attribute__((vector_size(4 * sizeof(real)), aligned(sizeof(real)), may_alias));

enum { NARROW = 8, BLOCK = 32, SQUARE = 16 };

/* Element (i, j) is data[i * down + j * across]. */
typedef struct {
    word *data;
    int64_t across, down;
} matrix;

REAL_FUNCTION void repeat_column(word *restrict to, const word *restrict column, int64_t rows,
                                 int64_t times)
{
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < times; j++)
            to[i * times + j] = column[i];
}

/* Each copy doubles what is there. */
static void repeat_row(word *to, const word *row, int64_t times, int64_t columns)
{
    memcpy(to, row, (size_t)columns * sizeof(word));
    for (int64_t done = 1; done < times; done *= 2)
        memcpy(to + done * columns, to,
               (size_t)(smaller(done, times - done) * columns) * sizeof(word));
}

static void copy_by_columns(matrix to, matrix from, int64_t rows, int64_t columns)
{
    for (int64_t j = 0; j < columns; j++)
        for (int64_t i = 0; i < rows; i++)
            to.data[i * to.down + j * to.across] = from.data[i * from.down + j * from.across];
}

static inline matrix from_place(matrix x, int64_t row, int64_t column)
{
    x.data += row * x.down + column * x.across;
    return x;
}

static inline void transpose_four(matrix to, matrix from)
{
    quad x[4];
    for (int64_t j = 0; j < 4; j++)
        x[j] = *(const quad *)(from.data + j * from.across);
    const quad low01 = __builtin_shufflevector(x[0], x[1], 0, 4, 1, 5),
               low23 = __builtin_shufflevector(x[2], x[3], 0, 4, 1, 5);
    const quad high01 = __builtin_shufflevector(x[0], x[1], 2, 6, 3, 7),
               high23 = __builtin_shufflevector(x[2], x[3], 2, 6, 3, 7);
    *(quad *)to.data = __builtin_shufflevector(low01, low23, 0, 1, 4, 5);
    *(quad *)(to.data + to.down) = __builtin_shufflevector(low01, low23, 2, 3, 6, 7);
    *(quad *)(to.data + 2 * to.down) = __builtin_shufflevector(high01, high23, 0, 1, 4, 5);
    *(quad *)(to.data + 3 * to.down) = __builtin_shufflevector(high01, high23, 2, 3, 6, 7);
}

/* In blocks, so that both sides use whole cache lines. */
static void transpose(matrix to, matrix from, int64_t rows, int64_t columns)
{
    const int64_t whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
    for (int64_t top = 0; top < whole_rows; top += SQUARE)
        for (int64_t left = 0; left < whole_columns; left += SQUARE)
            for (int64_t i = top; i < smaller(top + SQUARE, whole_rows); i += 4)
                for (int64_t j = left; j < smaller(left + SQUARE, whole_columns); j += 4)
                    transpose_four(from_place(to, i, j), from_place(from, i, j));
    if (whole_columns < columns)
        copy_by_columns(from_place(to, 0, whole_columns), from_place(from, 0, whole_columns),
                        whole_rows, columns - whole_columns);
    if (whole_rows < rows)
        copy_by_columns(from_place(to, whole_rows, 0), from_place(from, whole_rows, 0),
                        rows - whole_rows, columns);
}

/* Short rows go in pieces of a fixed size, the last of which overlaps, since a call would take
 * longer. */
static inline void copy_row(word *restrict to, const word *restrict from, int64_t columns)
{
    if (columns > 16L * NARROW) {
        memcpy(to, from, (size_t)columns * sizeof(word));
        return;
    }
    for (int64_t j = 0; j + NARROW < columns; j += NARROW) {
        memcpy(to + j, from + j, NARROW * sizeof(word));
        __asm__(""); /* or the compiler makes the loop a call again */
    }
    memcpy(to + columns - NARROW, from + columns - NARROW, NARROW * sizeof(word));
}

REAL_FUNCTION void fill_in_pieces(word *restrict to, word value, int64_t columns, int64_t piece)
{
    for (int64_t j = 0; j + piece < columns; j += piece)
        for (int64_t lane = 0; lane < piece; lane++)
            to[j + lane] = value;
    for (int64_t lane = 0; lane < piece; lane++)
        to[columns - piece + lane] = value;
}

static inline void fill_row(word *restrict to, word value, int64_t columns)
{
    if (columns >= BLOCK)
        fill_in_pieces(to, value, columns, BLOCK);
    else
        fill_in_pieces(to, value, columns, NARROW);
}

static void copy_matrix(matrix to, matrix from, int64_t rows, int64_t columns)
{
    const bool is_dense = to.across == 1 && to.down == columns;
    if (is_dense && from.across == 0 && from.down == 1 && columns < NARROW)
        WITH_NARROW(columns, repeat_column, to.data, from.data, rows);
    else if (is_dense && from.across == 1 && from.down == 0 && rows > 4 && rows * columns <= TILE)
        repeat_row(to.data, from.data, rows, columns);
    else if (to.across == 1 && from.across > 1 && from.down == 1)
        transpose(to, from, rows, columns);
    else if (columns < NARROW || to.across != 1 || from.across > 1)
        copy_by_columns(to, from, rows, columns);
    else if (from.across == 1)
        for (int64_t i = 0; i < rows; i++)
            copy_row(to.data + i * to.down, from.data + i * from.down, columns);
    else
        for (int64_t i = 0; i < rows; i++)
            fill_row(to.data + i * to.down, from.data[i * from.down], columns);
}

static matrix matrix_of(const strided_walk *walk, int array, const void *data)
{
    return (matrix){(word *)data + walk->offset[array], walk->strides[array][0],
                    walk->strides[array][1]};
}

const real *KERNEL(read_strided)(real *tile, const real *data, strided_walk *walk, int64_t first,
                                 int64_t count)
{
    const int64_t columns = walk->dims[0], rows = walk->dims[1];
    int64_t row = first / columns, column = first % columns;
    if (walk->rank > 2) {
        walk_to(walk, row / rows);
        row %= rows;
    }
    if (walk->strides[0][0] == 1 && column + count <= columns)
        return (const real *)from_place(matrix_of(walk, 0, data), row, column).data;
    for (int64_t done = 0; done < count;) {
        const int64_t width = smaller(columns - column, count - done);
        const int64_t height = width < columns ? 1 : smaller(rows - row, (count - done) / columns);
        copy_matrix((matrix){(word *)tile + done, 1, width},
                    from_place(matrix_of(walk, 0, data), row, column), height, width);
        done += height * width;
        column = 0;
        row += height;
        if (row == rows) {
            walk_next(walk);
            row = 0;
        }
    }
    return tile;
}

/* ---- The kernel. An item is a band of rows of one matrix, or a stretch of its only row. ---- */

typedef struct {
    const ad_copy_task *task;
    strided_walk walk;
    int cut_axis;
    int64_t band, bands;
} copying;

static void copy_bands(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    (void)stream;
    const copying *c = context;
    strided_walk walk = c->walk;
    walk_to(&walk, first / c->bands);
    for (int64_t item = first, band = first % c->bands; item < end; band = 0) {
        const int64_t bands = smaller(c->bands - band, end - item);
        int64_t start[2] = {0, 0}, size[2] = {walk.dims[0], walk.dims[1]};
        start[c->cut_axis] = band * c->band;
        size[c->cut_axis] = smaller(bands * c->band, size[c->cut_axis] - band * c->band);
        copy_matrix(from_place(matrix_of(&walk, 0, c->task->to), start[1], start[0]),
                    from_place(matrix_of(&walk, 1, c->task->from), start[1], start[0]), size[1],
                    size[0]);
        item += bands;
        walk_next(&walk);
    }
}

static void swap(int64_t *list, int a, int b)
{
    const int64_t kept = list[a];
    list[a] = list[b];
    list[b] = kept;
}

void KERNEL(copy)(ad_stream *stream, const ad_copy_task *task)
{
    const int64_t count = ad_elements(&task->shape);
    if (count == 0)
        return;
    copying c = {task, walk_begin(&task->shape,
                                  (const int64_t *[]){task->to_strides, task->from_strides}, 2)};
    /* The axis along which the source is contiguous becomes the rows. */
    for (int axis = 2; axis < c.walk.rank && c.walk.strides[1][0] > 1; axis++) {
        if (c.walk.strides[1][axis] == 1) {
            swap(c.walk.dims, 1, axis);
            swap(c.walk.strides[0], 1, axis);
            swap(c.walk.strides[1], 1, axis);
        }
    }
    c.cut_axis = c.walk.dims[1] > 1;
    c.band = c.cut_axis ? BLOCK : TILE;
    c.bands = parts_of(c.walk.dims[c.cut_axis], c.band);
    ad_spread(stream, copy_bands, &c, count / (c.walk.dims[0] * c.walk.dims[1]) * c.bands,
              2 * (double)count);
}
