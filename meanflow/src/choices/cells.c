/* The cells' memory, and their charts. */
#include "cells.h"

/* ---- The space ---- */

/* The trace of the projection on the tangent space, at any point. */
static int64_t dimension_of(const manifold *m, ad_tape *tape)
{
    if (!m->maps->project)
        return m->tangent_size;
    ad_tensor x = manifold_sample_prior(m, NULL, tape, ad_seed(0), AD_F64, 1);
    double trace = 0;
    for (int64_t i = 0; i < m->tangent_size; i++) {
        ad_tensor axis = ad_pad(meanflow_time(x, 1), 1, i, m->tangent_size - i - 1);
        trace += ad_item(ad_slice(manifold_project(m, x, axis), 1, i, 1));
    }
    return isfinite(trace) ? llround(trace) : m->tangent_size;
}

/* On a flat space or a torus, the coordinates' own axes serve everywhere. */
static bool has_basis(const cell_space *in, int factor)
{
    const manifold_maps *maps = in->factors[factor].maps;
    return maps != manifold_euclidean(1).maps && maps != manifold_torus(1).maps;
}

void cell_space_add(cell_space *in, manifold factor, ad_tape *tape)
{
    const int i = in->space.factor_count;
    in->factors[i] = factor;
    in->dimensions[i] = dimension_of(&factor, tape);
    in->size += in->dimensions[i];
    in->basis_size += has_basis(in, i) ? 2 * in->dimensions[i] * factor.tangent_size : 0;
    in->space = manifold_product(in->factors, i + 1);
}

/* A factor, and where its numbers begin. */
typedef struct {
    int index;
    int64_t point, tangent, chart, basis;
} part;

static void next_part(const cell_space *in, part *p)
{
    const manifold *m = &in->factors[p->index];
    p->point += m->point_size;
    p->tangent += m->tangent_size;
    p->chart += in->dimensions[p->index];
    p->basis += has_basis(in, p->index) ? 2 * in->dimensions[p->index] * m->tangent_size : 0;
    p->index++;
}

#define EACH_PART(p, in) \
    for (part p = {0}; (p).index < (in)->space.factor_count; next_part(in, &(p)))

/* ---- Memory ---- */

bool cells_create(cells *c, const cell_space *in, int64_t count, ad_error *error)
{
    *c = (cells){.in = in,
                 .count = count,
                 .log_shares = nn_allocate(count, sizeof(float), error),
                 .anchors = nn_allocate(count * in->space.point_size, sizeof(float), error),
                 .bases = nn_allocate(count * in->basis_size, sizeof(float), error),
                 .mixtures = nn_allocate(count, sizeof(float), error),
                 .roots = nn_allocate(count * in->size * in->size, sizeof(float), error),
                 .inverses = nn_allocate(count * in->size * in->size, sizeof(float), error),
                 .constants = nn_allocate(2 * count, sizeof(double), error)};
    return c->log_shares && c->anchors && c->bases && c->mixtures && c->roots && c->inverses &&
           c->constants;
}

void cells_destroy(cells *c)
{
    free(c->log_shares);
    free(c->anchors);
    free(c->bases);
    free(c->mixtures);
    free(c->roots);
    free(c->inverses);
    free(c->constants);
    *c = (cells){0};
}

static void copy_row(float *to, int64_t place, const float *from, int64_t row, int64_t size)
{
    memmove(to + place * size, from + row * size, (size_t)size * sizeof(float));
}

void cells_copy_one(cells *to, int64_t place, const cells *from, int64_t cell)
{
    const cell_space *in = from->in;
    to->log_shares[place] = from->log_shares[cell];
    copy_row(to->anchors, place, from->anchors, cell, in->space.point_size);
    copy_row(to->bases, place, from->bases, cell, in->basis_size);
    copy_row(to->roots, place, from->roots, cell, in->size * in->size);
    copy_row(to->inverses, place, from->inverses, cell, in->size * in->size);
    memmove(to->constants + 2 * place, from->constants + 2 * cell, 2 * sizeof(double));
}

/* ---- Mixtures ---- */

int64_t mixture_end(const cells *c, int64_t first, double *share)
{
    int64_t end = first;
    for (*share = 0; end < c->count && c->mixtures[end] == c->mixtures[first]; end++)
        *share += expf(c->log_shares[end]);
    return end;
}

void cells_share_out(const cells *c, double *scores)
{
    for (int64_t first = 0; first < c->count;) {
        double share = 0;
        const int64_t end = mixture_end(c, first, &share);
        const double shift = log(share) - log_sum_exp(scores + first, end - first);
        for (; first < end; first++)
            scores[first] += shift;
    }
}

/* ---- Charts ---- */

static ad_tensor anchors_of(const cells *c, ad_tape *tape, const int32_t *cell, int64_t count)
{
    const int64_t size = c->in->space.point_size;
    float *anchors = BUFFER(tape, float, count *size);
    for (int64_t i = 0; anchors && i < count; i++)
        for (int64_t j = 0; j < size; j++)
            anchors[i * size + j] = c->anchors[cell[i] * size + j];
    return ad_from(tape, AD_F32, AD_SHAPE(count, size), anchors);
}

static float dot(const float *a, const float *b, int64_t size)
{
    float sum = 0;
    for (int64_t i = 0; i < size; i++)
        sum += a[i] * b[i];
    return sum;
}

float *cells_chart(const cells *c, ad_tape *tape, const float *points, const int32_t *cell,
                   int64_t count)
{
    const cell_space *in = c->in;
    const int64_t point_size = in->space.point_size, tangent_size = in->space.tangent_size;
    float *tangents = BUFFER(tape, float, count *tangent_size),
          *charts = BUFFER(tape, float, count * in->size);
    if (!ad_read(manifold_log(&in->space, anchors_of(c, tape, cell, count),
                              ad_from(tape, AD_F32, AD_SHAPE(count, point_size), points)),
                 AD_F32, tangents, count * tangent_size))
        return NULL;
    EACH_PART (p, in) {
        const manifold *m = &in->factors[p.index];
        const int64_t dimension = in->dimensions[p.index];
        const bool in_basis = has_basis(in, p.index);
        for (int64_t i = 0; i < count; i++) {
            const float *v = tangents + i * tangent_size + p.tangent,
                        *x = points + i * point_size + p.point,
                        *dual = c->bases + cell[i] * in->basis_size + p.basis +
                                dimension * m->tangent_size;
            float *chart = charts + i * in->size + p.chart;
            for (int64_t j = 0; j < dimension; j++) {
                chart[j] = in_basis ? dot(dual + j * m->tangent_size, v, m->tangent_size) : v[j];
                chart[j] = isnan(x[in_basis ? 0 : j]) ? NAN : chart[j];
            }
        }
    }
    return charts;
}

double *cells_score_all(const cells *c, ad_tape *tape, const float *points, int64_t count)
{
    const int64_t size = c->in->size;
    int32_t *same_cell = BUFFER(tape, int32_t, count);
    double *scratch = BUFFER(tape, double, size *size),
           *scores = BUFFER(tape, double, count * c->count);
    const ad_mark mark = ad_tape_mark(tape);
    for (int32_t cell = 0; scores && cell < c->count; cell++) {
        for (int64_t i = 0; i < count; i++)
            same_cell[i] = cell;
        float *charts = cells_chart(c, tape, points, same_cell, count);
        if (!charts)
            return NULL;
        for (int64_t i = 0; i < count; i++)
            scores[i * c->count + cell] = cell_score(c, cell, charts + i * size, NULL, scratch);
        ad_tape_release(mark, NULL, 0);
    }
    return scores;
}

/* With NULL charts, every row is that of the chart's axis. */
static ad_tensor tangents_of(const cells *c, ad_tape *tape, const float *charts, int64_t axis,
                             const int32_t *cell, int64_t count)
{
    const cell_space *in = c->in;
    const int64_t tangent_size = in->space.tangent_size;
    float *tangents = ZEROED(tape, float, count *tangent_size);
    if (!tangents)
        return ad_fail(tape, "out of memory");
    EACH_PART (p, in) {
        const bool in_basis = has_basis(in, p.index);
        const int64_t size = in->factors[p.index].tangent_size;
        for (int64_t i = 0; i < count; i++) {
            float *v = tangents + i * tangent_size + p.tangent;
            const float *basis = c->bases + cell[i] * in->basis_size + p.basis;
            for (int64_t j = 0; j < in->dimensions[p.index]; j++) {
                const float along =
                    charts ? charts[i * in->size + p.chart + j] : (float)(p.chart + j == axis);
                if (!in_basis)
                    v[j] = along;
                for (int64_t k = 0; in_basis && k < size; k++)
                    v[k] += along * basis[j * size + k];
            }
        }
    }
    return ad_from(tape, AD_F32, AD_SHAPE(count, tangent_size), tangents);
}

ad_tensor cells_place(const cells *c, ad_tape *tape, const float *charts, const int32_t *cell,
                      int64_t count)
{
    const manifold *space = &c->in->space;
    return manifold_project_point(space,
                                  manifold_exp(space, anchors_of(c, tape, cell, count),
                                               tangents_of(c, tape, charts, 0, cell, count)));
}

/* The inner products [count, dimension^2] of the velocities of Exp along one factor's axes. */
static ad_tensor gram_matrices(const cells *c, part p, ad_tensor anchors, ad_tensor tangents,
                               const int32_t *cell)
{
    const manifold *m = &c->in->factors[p.index];
    const int64_t dimension = c->in->dimensions[p.index], count = ad_dim(anchors, 0);
    ad_tape *tape = ad_tape_of(anchors);
    ad_tensor *velocities = BUFFER(tape, ad_tensor, dimension),
              *products = BUFFER(tape, ad_tensor, dimension * dimension), end = AD_NONE;
    if (!products)
        return ad_fail(tape, "out of memory");
    for (int64_t j = 0; j < dimension; j++) {
        ad_tensor axis = tangents_of(c, tape, NULL, p.chart + j, cell, count);
        ad_jvp jvp = ad_jvp_begin(tape, AD_OFF_TAPE);
        end = manifold_exp(m, ad_slice(anchors, 1, p.point, m->point_size),
                           ad_slice(ad_dual(tangents, axis), 1, p.tangent, m->tangent_size));
        velocities[j] = manifold_tangent(m, end);
        ad_jvp_end(jvp);
    }
    for (int64_t j = 0; j < dimension * dimension; j++)
        products[j] = manifold_inner(m, end, velocities[j / dimension], velocities[j % dimension]);
    return ad_concat(products, (int)(dimension * dimension), 1);
}

void cells_add_log_volume(const cells *c, ad_tape *tape, const float *charts, const int32_t *cell,
                          int64_t count, double *sums)
{
    EACH_PART (p, c->in) {
        if (!has_basis(c->in, p.index))
            continue;
        const int64_t dimension = c->in->dimensions[p.index], square = dimension * dimension;
        double *gram = BUFFER(tape, double, count *square);
        if (!ad_read(gram_matrices(c, p, anchors_of(c, tape, cell, count),
                                   tangents_of(c, tape, charts, 0, cell, count), cell),
                     AD_F64, gram, count * square))
            return;
        for (int64_t i = 0; i < count; i++) {
            cholesky_in_place(gram + i * square, dimension);
            for (int64_t j = 0; j < dimension; j++)
                sums[i] += log(gram[i * square + j * dimension + j]);
        }
    }
}

/* Writes after the basis B its dual (B B')^-1 B, whose products with a tangent are its coordinates.
 */
static void write_dual(float *basis, int64_t count, int64_t size, ad_tape *tape)
{
    double *gram = BUFFER(tape, double, count *count), column[MOST_CELL_DIMENSIONS];
    if (!gram)
        return;
    for (int64_t i = 0; i < count * count; i++)
        gram[i] = dot(basis + i / count * size, basis + i % count * size, size);
    cholesky_in_place(gram, count);
    for (int64_t k = 0; k < size; k++) {
        for (int64_t j = 0; j < count; j++)
            column[j] = basis[j * size + k];
        solve_lower(gram, column, count);
        solve_lower_transposed(gram, column, count);
        for (int64_t j = 0; j < count; j++)
            basis[(count + j) * size + k] = (float)column[j];
    }
}

/* By Gram and Schmidt's method. */
static void orthonormalise(float *vectors, int64_t count, int64_t size)
{
    for (float *v = vectors; v < vectors + count * size; v += size) {
        for (const float *earlier = vectors; earlier < v; earlier += size) {
            const float shared = dot(earlier, v, size);
            for (int64_t k = 0; k < size; k++)
                v[k] -= shared * earlier[k];
        }
        const float length = sqrtf(dot(v, v, size));
        for (int64_t k = 0; k < size; k++)
            v[k] /= length;
    }
}

/* Transport keeps lengths and angles, so a covariance means the same in the new chart, and all
 * cells measure volume alike. */
void cells_move(cells *c, int32_t cell, const float *chart, ad_tape *tape)
{
    const cell_space *in = c->in;
    ad_tensor from = anchors_of(c, tape, &cell, 1), to = cells_place(c, tape, chart, &cell, 1);
    ad_read(to, AD_F32, c->anchors + cell * in->space.point_size, in->space.point_size);
    EACH_PART (p, in) {
        if (!has_basis(in, p.index))
            continue;
        const manifold *m = &in->factors[p.index];
        const ad_shape shape = AD_SHAPE(in->dimensions[p.index], m->tangent_size),
                       of_points = AD_SHAPE(shape.dims[0], m->point_size);
        float *basis = c->bases + cell * in->basis_size + p.basis;
        ad_tensor x = ad_broadcast(ad_slice(from, 1, p.point, m->point_size), of_points),
                  y = ad_broadcast(ad_slice(to, 1, p.point, m->point_size), of_points);
        const bool is_new = dot(basis, basis, m->tangent_size) == 0;
        ad_tensor moved = is_new ? ad_normal(tape, ad_seed(0), AD_F32, shape)
                                 : manifold_transport(m, x, y, ad_from(tape, AD_F32, shape, basis));
        if (!ad_read(manifold_project(m, y, moved), AD_F32, basis, ad_shape_count(shape)))
            return;
        if (is_new)
            orthonormalise(basis, shape.dims[0], shape.dims[1]);
        write_dual(basis, shape.dims[0], shape.dims[1], tape);
    }
}
