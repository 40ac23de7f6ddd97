#include "neighbours.h"

enum { QUERY_TILE = 128, TILE = 512 };

typedef struct {
    vectors queries, among;
    int count;
    neighbour *found;
} search;

static void offer(neighbour *best, int count, neighbour other)
{
    int place = count - 1;
    for (; place > 0 && other.distance < best[place - 1].distance; place--)
        best[place] = best[place - 1];
    best[place] = other;
}

static ad_tensor tile_of(vectors v, int64_t first, int64_t count, ad_tape *tape)
{
    return ad_from(tape, AD_F32, AD_SHAPE(count, v.width), v.at + first * v.width);
}

/* In many dimensions the search's own distances are too coarse to show an exact copy. */
static double exact_distance(const float *a, const float *b, int64_t width)
{
    double sum = 0;
    for (int64_t i = 0; i < width; i++)
        sum += ((double)a[i] - b[i]) * ((double)a[i] - b[i]);
    return sqrt(sum);
}

static void search_tile(void *context, ad_tape *tape, int64_t tile)
{
    const search *s = context;
    const int64_t first = tile * QUERY_TILE, count = least(QUERY_TILE, s->queries.rows - first),
                  width = s->among.width;
    const manifold flat = manifold_euclidean(width);
    neighbour *found = s->found + first * s->count;
    for (int64_t i = 0; i < count * s->count; i++)
        found[i] = (neighbour){.distance = INFINITY};
    ad_tensor queries = tile_of(s->queries, first, count, tape);
    float *squares = BUFFER(tape, float, QUERY_TILE *TILE);
    const ad_mark mark = ad_tape_mark(tape);
    for (int64_t start = 0; start < s->among.rows; start += TILE) {
        const int64_t others = least(TILE, s->among.rows - start);
        if (!ad_read(manifold_pairwise(&flat, queries, tile_of(s->among, start, others, tape)),
                     AD_F32, squares, count * others))
            return;
        for (int64_t i = 0; i < count; i++) {
            neighbour *best = found + i * s->count;
            const int64_t itself = s->queries.at == s->among.at ? first + i - start : -1;
            for (int64_t j = 0; j < others; j++)
                if (squares[i * others + j] < best[s->count - 1].distance && j != itself)
                    offer(best, s->count,
                          (neighbour){.row = start + j, .distance = squares[i * others + j]});
        }
        ad_tape_release(mark, NULL, 0);
    }
    for (int64_t i = 0; i < count * s->count; i++)
        found[i].distance = exact_distance(s->queries.at + (first + i / s->count) * width,
                                           s->among.at + found[i].row * width, width);
}

neighbour *find_neighbours(vectors queries, vectors among, int count, ad_pool *pool,
                           ad_error *error)
{
    search s = {.queries = queries,
                .among = among,
                .count = count,
                .found = nn_allocate(queries.rows * count, sizeof(neighbour), error)};
    if (s.found &&
        ad_pool_run(pool, search_tile, &s, (queries.rows + QUERY_TILE - 1) / QUERY_TILE, error))
        return s.found;
    free(s.found);
    return NULL;
}
