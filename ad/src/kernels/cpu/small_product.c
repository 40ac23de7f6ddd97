/* Float32 products, C = A B, that fit in the cache. On those a library spends much of its time in
 * setting up and in repacking both factors.
 *
 * A *tile* of C stays in registers while it takes a few rows of A times a narrow *panel* of B. */
#include "small_product.h"
#include "vector.h"

enum {
    TILE_ROWS = 6,
    TILE_VECTORS = REGISTERS / 8, /* a tile fills three quarters of the registers */
    PANEL_WIDTH = TILE_VECTORS * LANES,
    PANEL_DEPTH = 512 / TILE_VECTORS /* a panel fits in the first-level cache */
};

/* Element (i, j) is data[i * down + j * across]. One of the two steps is 1. */
typedef struct {
    float *data;
    int64_t rows, columns, down, across;
} block;

static block whole(const ad_matrix *matrix, int64_t rows, int64_t columns)
{
    return (block){matrix->data, rows, columns, matrix->transposed ? 1 : matrix->stride,
                   matrix->transposed ? matrix->stride : 1};
}

/* Cut short at the edges. */
INLINE block part(block x, int64_t row, int64_t rows, int64_t column, int64_t columns)
{
    return (block){x.data + row * x.down + column * x.across, smaller(rows, x.rows - row),
                   smaller(columns, x.columns - column), x.down, x.across};
}

/* ---- Packing ---- */

/* Turns four elements of each of LANES columns into four rows of a panel. */
INLINE void transpose_quads(float *panel, const float *b, int64_t across)
{
    vector x[4];
    for (int64_t i = 0; i < 4; i++)
        x[i] = load_quads(b + i * across, 4 * across);
    vector low01 = VECTOR(unpacklo, x[0], x[1]), low23 = VECTOR(unpacklo, x[2], x[3]);
    vector high01 = VECTOR(unpackhi, x[0], x[1]), high23 = VECTOR(unpackhi, x[2], x[3]);
    vector rows[4] = {VECTOR(shuffle, low01, low23, 0x44), VECTOR(shuffle, low01, low23, 0xEE),
                      VECTOR(shuffle, high01, high23, 0x44), VECTOR(shuffle, high01, high23, 0xEE)};
    for (int64_t i = 0; i < 4; i++)
        VECTOR(store, panel + i * PANEL_WIDTH, rows[i]);
}

/* Fills whole vectors, with zeros past the edge. */
static block pack_panel(float *panel, block b)
{
    if (b.across == 1) {
        for (int64_t p = 0; p < b.rows; p++)
            for (int64_t j = 0; j < b.columns; j += LANES)
                VECTOR(store, panel + p * PANEL_WIDTH + j,
                       load_first(b.data + p * b.down + j, b.columns - j));
    } else {
        for (int64_t j = 0; j < b.columns; j += LANES) {
            int64_t p = 0, lanes = smaller(LANES, b.columns - j);
            for (; lanes == LANES && p + 4 <= b.rows; p += 4)
                transpose_quads(panel + p * PANEL_WIDTH + j, b.data + j * b.across + p, b.across);
            for (; p < b.rows; p++) {
                VECTOR(store, panel + p * PANEL_WIDTH + j, (vector){0});
                for (int64_t lane = j; lane < j + lanes; lane++)
                    panel[p * PANEL_WIDTH + lane] = b.data[lane * b.across + p];
            }
        }
    }
    return (block){panel, b.rows, b.columns, PANEL_WIDTH, 1};
}

/* ---- Tiles ---- */

typedef struct {
    block a, b, c;
    bool accumulate;
} tile;

/* `rows` and `vectors` are constants at each call, so the sums stay in registers. */
INLINE void multiply_tile(const tile *t, int64_t rows, int64_t vectors)
{
    const block a = t->a, b = t->b, c = t->c;
    const bool accumulate = t->accumulate;
    vector sums[TILE_ROWS][TILE_VECTORS];
#pragma GCC unroll 6
    for (int64_t i = 0; i < rows; i++) {
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++) {
            sums[i][v] = (vector){0};
            __builtin_prefetch(c.data + i * c.down + v * LANES, 1);
        }
    }
    const float *column = a.data, *row = b.data;
#pragma GCC unroll 2
    for (int64_t p = 0; p < b.rows; p++, column += a.across, row += b.down) {
#pragma GCC unroll 6
        for (int64_t i = 0; i < rows; i++) {
            vector factor = VECTOR(set1, column[i * a.down]);
#pragma GCC unroll 4
            for (int64_t v = 0; v < vectors; v++)
                sums[i][v] = VECTOR(fmadd, factor, VECTOR(loadu, row + v * LANES), sums[i][v]);
        }
    }
#pragma GCC unroll 6
    for (int64_t i = 0; i < rows; i++) {
#pragma GCC unroll 4
        for (int64_t v = 0; v < vectors; v++) {
            float *to = c.data + i * c.down + v * LANES;
            int64_t count = v + 1 < vectors ? LANES : c.columns - v * LANES;
            if (accumulate)
                sums[i][v] += load_first(to, count);
            store_first(to, sums[i][v], count);
        }
    }
}

#define SIZES(F, rows) F(rows, 1) F(rows, 2) F(rows, 3) F(rows, 4)
#define TILES(F) SIZES(F, 1) SIZES(F, 2) SIZES(F, 3) SIZES(F, 4) SIZES(F, 5) SIZES(F, 6)
#define DEFINE_TILE(rows, vectors)                     \
    static void tile_##rows##_##vectors(const tile *t) \
    {                                                  \
        if ((vectors) <= TILE_VECTORS)                 \
            multiply_tile(t, rows, vectors);           \
    }
#define LIST_TILE(rows, vectors) [(rows)-1][(vectors)-1] = tile_##rows##_##vectors,
TILES(DEFINE_TILE)
static void (*const tile_of_size[TILE_ROWS][4])(const tile *) = {TILES(LIST_TILE)};

/* All rows of A times one panel. */
static void multiply_strip(tile strip)
{
    const int64_t vectors = parts_of(strip.c.columns, LANES);
    tile t = strip;
    for (int64_t i = 0; i < strip.c.rows; i += TILE_ROWS) {
        tile_of_size[smaller(TILE_ROWS, strip.c.rows - i) - 1][vectors - 1](&t);
        t.a.data += TILE_ROWS * t.a.down;
        t.c.data += TILE_ROWS * t.c.down;
    }
}

void KERNEL(small_product)(const ad_product_task *task)
{
    _Alignas(AD_ALIGNMENT) float panel[PANEL_DEPTH * PANEL_WIDTH];
    const block a = whole(&task->a, task->m, task->k), b = whole(&task->b, task->k, task->n),
                c = whole(&task->c, task->m, task->n);
    const int64_t depth =
        task->k <= PANEL_DEPTH ? task->k : parts_of(task->k, parts_of(task->k, PANEL_DEPTH));
    for (int64_t p = 0; p < task->k; p += depth) {
        for (int64_t j = 0; j < task->n; j += PANEL_WIDTH) {
            const block from = part(b, p, depth, j, PANEL_WIDTH);
            const bool in_place = from.across == 1 && from.columns % LANES == 0 &&
                                  (task->m <= TILE_ROWS || from.down <= PANEL_WIDTH);
            multiply_strip((tile){part(a, 0, task->m, p, depth),
                                  in_place ? from : pack_panel(panel, from),
                                  part(c, 0, task->m, j, PANEL_WIDTH), task->accumulate || p > 0});
        }
    }
}
