/* Taking points apart into options and offsets, and putting them together again. */
#include "chooser.h"
#include "normal.h"

bool pieces_create(pieces *p, const meanflow_chooser *c, ad_tape *tape, int64_t count)
{
    *p = (pieces){.chooser = c,
                  .tape = tape,
                  .count = count,
                  .points = ZEROED(tape, float, count * c->domain.space.point_size),
                  .given = ZEROED(tape, float, count * c->domain.given),
                  .labels = ZEROED(tape, int32_t, count),
                  .options = ZEROED(tape, int32_t, count * c->choice_count),
                  .offsets = ZEROED(tape, float, count * c->flow_size),
                  .cell_points = ZEROED(tape, float, count * c->cell_space.space.point_size),
                  .log_factors = ZEROED(tape, double, count)};
    return !ad_tape_error(tape);
}

bool pieces_read_condition(pieces *p, meanflow_condition condition)
{
    const meanflow_domain *domain = &p->chooser->domain;
    if ((domain->classes > 0) == ad_is_none(condition.labels) ||
        (domain->given > 0) == ad_is_none(condition.given) ||
        (domain->classes > 0 && !ad_read(condition.labels, AD_I32, p->labels, p->count)) ||
        (domain->given > 0 &&
         !ad_read(condition.given, AD_F32, p->given, p->count * domain->given)))
        ad_fail(p->tape,
                "the condition must have labels and given values just where the model does");
    return !ad_tape_error(p->tape);
}

bool pieces_fetch(pieces *p, const meanflow_chooser *c, ad_tape *tape, const meanflow_data *data,
                  int64_t first, int64_t count)
{
    const meanflow_rows rows = meanflow_fetch_range(&c->domain, data, first, count, tape, AD_F32);
    return !ad_tape_error(tape) && pieces_create(p, c, tape, ad_dim(rows.points, 0)) &&
           ad_read(rows.points, AD_F32, p->points, ad_count(rows.points)) &&
           pieces_read_condition(p, rows.condition);
}

bool is_absent(const meanflow_chooser *c, const int32_t *options, const slot *s)
{
    if (s->choice < 0)
        return false;
    const choice *made = &c->choices[s->choice];
    const int32_t option = options[s->choice];
    return !made->is_flag && (option < made->atoms || option == made->atoms + made->bins);
}

/* ---- Bins. Both directions work in the lower half, where small probabilities are exact. ---- */

/* Beyond this, an outer bin's offset is the score itself, to within a hundredth. */
static const double far_out = 30;

static double offset_in_bin(double score, int64_t bins, int64_t *bin)
{
    if (score > 0) {
        const double mirrored = offset_in_bin(-score, bins, bin);
        *bin = bins - 1 - *bin;
        return -mirrored;
    }
    *bin = 0;
    if (bins == 1 || score < -far_out)
        return score;
    const double place = (double)bins * normal_cdf(score);
    *bin = (int64_t)place;
    return normal_quantile(fmax(place - (double)*bin, *bin > 0 ? 1e-6 : 0));
}

static double score_in_bin(double offset, int64_t bins, int64_t bin)
{
    if (2 * bin >= bins)
        return -score_in_bin(-offset, bins, bins - 1 - bin);
    if (bins == 1 || (bin == 0 && offset < -far_out))
        return offset;
    return normal_quantile(((double)bin + normal_cdf(offset)) / (double)bins);
}

/* ---- Apart ---- */

static void take_coordinate(const pieces *p, int64_t row, const slot *s, float value)
{
    const meanflow_chooser *c = p->chooser;
    int64_t atom = 0, bin = 0;
    while (atom < s->is.atom_count && s->is.atoms[atom] != value)
        atom++;
    const bool is_number = atom == s->is.atom_count && !isnan(value);
    if (s->in_cell >= 0)
        p->cell_points[row * c->cell_space.space.point_size + s->in_cell] = is_number ? value : NAN;
    if (s->in_cell < 0 && s->offset >= 0 && is_number) {
        const double offset = offset_in_bin(value, c->bins, &bin);
        p->offsets[row * c->flow_size + s->offset] = (float)offset;
        p->log_factors[row] += log((double)c->bins) + (offset * offset - (double)value * value) / 2;
    }
    if (is_number ? s->is.only_atoms : isnan(value) && !s->is.has_gaps && s->in_cell < 0)
        ad_fail(p->tape, "coordinate %lld cannot be %g", (long long)(s - c->slots), value);
    else if (s->choice >= 0)
        p->options[row * c->choice_count + s->choice] =
            (int32_t)(isnan(value) ? c->choices[s->choice].options - 1 : atom + bin);
}

void take_apart(const pieces *p)
{
    const meanflow_chooser *c = p->chooser;
    const int64_t size = c->domain.space.point_size;
    for (int64_t row = 0; row < p->count; row++) {
        memcpy(p->cell_points + row * c->cell_space.space.point_size,
               p->given + row * c->domain.given, (size_t)c->cell_space.given * sizeof(float));
        for (int64_t j = 0; j < size; j++)
            take_coordinate(p, row, &c->slots[j], p->points[row * size + j]);
    }
}

static int32_t *cells_of(const pieces *p)
{
    int32_t *cell = BUFFER(p->tape, int32_t, p->count);
    for (int64_t row = 0; cell && row < p->count; row++)
        cell[row] = p->options[row * p->chooser->choice_count + p->chooser->cell_choice];
    return cell;
}

/* Of the chart's coordinates. */
static void mark_absent(const pieces *p, int64_t row, bool *absent)
{
    const meanflow_chooser *c = p->chooser;
    memset(absent, 0, (size_t)c->cell_space.size);
    for (const slot *s = c->slots; c->is_masked && s < c->slots + c->domain.space.point_size; s++)
        if (s->in_cell >= 0 && s->offset >= 0)
            absent[c->cell_space.given + s->offset] =
                is_absent(c, p->options + row * c->choice_count, s);
}

void enter_cells(const pieces *p, ad_key key, bool with_volume)
{
    const meanflow_chooser *c = p->chooser;
    const int64_t size = c->cell_space.size, given = c->cell_space.given;
    const int32_t *cell = cells_of(p);
    double *scratch = BUFFER(p->tape, double, size *size),
           *volumes = ZEROED(p->tape, double, p->count);
    float *charts =
        volumes ? cells_chart(&c->cells, p->tape, p->cell_points, cell, p->count) : NULL;
    for (int64_t row = 0; charts && row < p->count; row++) {
        const ad_key own = ad_skip_rows(key, row);
        cell_score(&c->cells, cell[row], charts + row * size, &own, scratch);
    }
    if (charts && with_volume)
        cells_add_log_volume(&c->cells, p->tape, charts, cell, p->count, volumes);
    for (int64_t row = 0; charts && row < p->count; row++) {
        float *chart = charts + row * size, *offsets = p->offsets + row * c->flow_size;
        bool absent[MOST_CELL_DIMENSIONS];
        mark_absent(p, row, absent);
        p->log_factors[row] +=
            cell_whiten(&c->cells, cell[row], chart, absent, scratch) - volumes[row];
        for (int64_t j = given; j < size; j++)
            offsets[j - given] = absent[j] ? offsets[j - given] : chart[j];
    }
}

/* ---- Together ---- */

static void leave_cells(const pieces *p)
{
    const meanflow_chooser *c = p->chooser;
    const int64_t size = c->cell_space.size, given = c->cell_space.given;
    const int32_t *cell = cells_of(p);
    double *scratch = BUFFER(p->tape, double, size *size);
    float *charts = BUFFER(p->tape, float, p->count *size);
    if (!charts)
        return;
    for (int64_t row = 0; row < p->count; row++) {
        float *chart = charts + row * size;
        for (int64_t j = 0; j < size; j++)
            chart[j] = j < given ? p->given[row * c->domain.given + j]
                                 : p->offsets[row * c->flow_size + j - given];
        bool absent[MOST_CELL_DIMENSIONS];
        mark_absent(p, row, absent);
        cell_colour(&c->cells, cell[row], chart, absent, scratch);
    }
    ad_read(cells_place(&c->cells, p->tape, charts, cell, p->count), AD_F32, p->cell_points,
            p->count * c->cell_space.space.point_size);
}

static float make_coordinate(const pieces *p, int64_t row, const slot *s)
{
    const meanflow_chooser *c = p->chooser;
    const int64_t option = s->choice >= 0 ? p->options[row * c->choice_count + s->choice] : 0,
                  bin = option - s->is.atom_count;
    if (bin < 0)
        return s->is.atoms[option];
    if (s->choice >= 0 && bin == c->choices[s->choice].bins)
        return NAN;
    if (s->in_cell >= 0)
        return p->cell_points[row * c->cell_space.space.point_size + s->in_cell];
    return (float)score_in_bin(p->offsets[row * c->flow_size + s->offset], c->bins, bin);
}

ad_tensor put_together(const pieces *p)
{
    const meanflow_chooser *c = p->chooser;
    const int64_t size = c->domain.space.point_size;
    if (c->cells.count > 0)
        leave_cells(p);
    for (int64_t row = 0; row < p->count; row++)
        for (int64_t j = 0; j < size; j++)
            p->points[row * size + j] = make_coordinate(p, row, &c->slots[j]);
    return ad_from(p->tape, AD_F32, AD_SHAPE(p->count, size), p->points);
}

/* ---- What the flow is told ---- */

void write_flow_conditions(const pieces *p, float *conditions)
{
    const meanflow_chooser *c = p->chooser;
    memset(conditions, 0, (size_t)(p->count * c->condition_size) * sizeof(float));
    for (int64_t row = 0; row < p->count; row++) {
        float *to = conditions + row * c->condition_size, *mask = to + c->cell_code + CELL_CODE;
        const int32_t *options = p->options + row * c->choice_count;
        memcpy(to, p->given + row * c->domain.given, (size_t)c->domain.given * sizeof(float));
        if (c->cell_choice >= 0)
            memcpy(to + c->cell_code,
                   c->choices[c->cell_choice].codes + (int64_t)options[c->cell_choice] * CELL_CODE,
                   CELL_CODE * sizeof(float));
        for (int64_t j = 0; c->is_masked && j < c->curved; j++)
            mask[j] = 1;
        for (const slot *s = c->slots; s < c->slots + c->domain.space.point_size; s++) {
            for (int64_t k = 0; s->choice >= 0 && k < s->code_size; k++)
                to[s->code + k] =
                    c->choices[s->choice].codes[options[s->choice] * s->code_size + k];
            if (c->is_masked && s->offset >= 0)
                mask[s->offset] = is_absent(c, options, s) ? 0 : 1;
        }
    }
}

meanflow_condition flow_condition(const pieces *p, ad_dtype dtype)
{
    const meanflow_chooser *c = p->chooser;
    float *conditions = BUFFER(p->tape, float, p->count * c->condition_size);
    if (conditions)
        write_flow_conditions(p, conditions);
    return (meanflow_condition){
        .labels = c->domain.classes > 0 ? ad_from(p->tape, AD_I32, AD_SHAPE(p->count), p->labels)
                                        : AD_NONE,
        .given = ad_cast(
            ad_from(p->tape, AD_F32, AD_SHAPE(p->count, c->condition_size), conditions), dtype)};
}
