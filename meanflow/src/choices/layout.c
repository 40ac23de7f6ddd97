/* What is chosen for a domain, and where each coordinate goes. */
#include "chooser.h"
#include "normal.h"

/* More conditions than this are left to the networks. */
enum { MOST_GIVEN_IN_CELLS = 64 };

static bool is_flat(const manifold *m)
{
    return m->maps == manifold_euclidean(1).maps;
}

static const manifold *factors_of(const manifold *space, int *count)
{
    *count = space->factor_count > 0 ? space->factor_count : 1;
    return space->factor_count > 0 ? space->factors : space;
}

/* The cells see the conditions, the curved factors and the flat numbers, in that order. */
static void place_curved_factors(meanflow_chooser *c, ad_tape *tape)
{
    cell_space *in = &c->cell_space;
    const int64_t real = c->domain.given - c->domain.given_flags;
    in->given = real <= MOST_GIVEN_IN_CELLS ? real : 0;
    if (in->given > 0)
        cell_space_add(in, manifold_euclidean(in->given), tape);
    int count = 0;
    const manifold *factors = factors_of(&c->domain.space, &count);
    slot *s = c->slots;
    for (const manifold *m = factors; m < factors + count; m++) {
        for (int64_t j = 0; j < m->point_size; j++, s++)
            *s = (slot){.is = c->domain.coordinates ? c->domain.coordinates[s - c->slots]
                                                    : (meanflow_coordinate){0},
                        .choice = -1,
                        .offset = -1,
                        .in_cell = is_flat(m) ? -1 : in->space.point_size + j};
        if (!is_flat(m))
            cell_space_add(in, *m, tape);
    }
    c->curved = in->size - in->given;
}

static void place_flat_numbers(meanflow_chooser *c, ad_tape *tape)
{
    slot *const end = c->slots + c->domain.space.point_size;
    for (slot *s = c->slots; s < end; s++)
        if (s->in_cell < 0 && !s->is.only_atoms)
            s->offset = c->curved + c->flat++;
    /* Bins would cut the ties between a pose's position and its rotation. */
    c->may_bin = c->flat > 0 && c->flat <= MOST_BINNED && (c->curved == 0 || c->domain.coordinates);
    if (c->flat > MOST_FLAT_IN_CELLS)
        c->bins = 1;
    for (slot *s = c->slots; c->bins == 0 && s < end; s++)
        if (s->offset >= 0)
            s->in_cell = c->cell_space.space.point_size + s->offset - c->curved;
    if (c->bins == 0 && c->flat > 0)
        cell_space_add(&c->cell_space, manifold_euclidean(c->flat), tape);
}

/* This must not depend on the bins, because the flow is made before they are known. */
static void place_codes(meanflow_chooser *c)
{
    c->condition_size = c->domain.given;
    for (slot *s = c->slots; s < c->slots + c->domain.space.point_size; s++) {
        s->code = c->condition_size;
        if (s->is.atom_count > 0)
            s->code_size = s->is.is_ordered ? 4 : least(8, s->is.atom_count);
        else
            s->code_size = s->offset >= 0 && c->may_bin;
        c->condition_size += s->code_size;
        c->is_masked |= s->offset >= 0 && (s->is.atom_count > 0 || s->is.has_gaps);
    }
    /* If everything is chosen, the flow has one coordinate, which is always absent. */
    c->is_masked |= c->curved + c->flat == 0;
    c->flow_size = c->curved + c->flat > 0 ? c->curved + c->flat : 1;
    c->cell_code = c->condition_size;
    c->condition_size += CELL_CODE + (c->is_masked ? c->flow_size : 0);
}

meanflow_chooser *chooser_create(const meanflow_domain *domain, int64_t bins, ad_error *error)
{
    if (domain->image.rank > 0 || domain->space.factor_count > MEANFLOW_MAX_FACTORS) {
        ad_error_set(error, "cells are for tables, of at most %d factors", MEANFLOW_MAX_FACTORS);
        return NULL;
    }
    meanflow_chooser *c = nn_allocate(1, sizeof *c, error);
    ad_tape *tape = ad_tape_create(ad_cpu(), error);
    bool ok = c && tape && (c->slots = nn_allocate(domain->space.point_size, sizeof(slot), error));
    if (ok) {
        c->domain = *domain;
        c->bins = bins;
        c->cell_choice = -1;
        place_curved_factors(c, tape);
        place_flat_numbers(c, tape);
        place_codes(c);
        ok = ad_tape_ok(tape, error) &&
             (c->cell_space.size <= MOST_CELL_DIMENSIONS ||
              ad_error_set(error, "cells have at most %d dimensions; pass --prior fitted",
                           MOST_CELL_DIMENSIONS));
    }
    ad_tape_destroy(tape);
    if (!ok)
        chooser_destroy(c);
    return ok ? c : NULL;
}

void chooser_destroy(meanflow_chooser *c)
{
    if (!c)
        return;
    for (int64_t i = 0; i < c->choice_count; i++) {
        free(c->choices[i].log_shares);
        free(c->choices[i].codes);
        free(c->choices[i].smooth);
        free(c->choices[i].own_parts);
    }
    flow_rows_destroy(&c->flow_rows);
    cells_destroy(&c->cells);
    nn_parameters_destroy(&c->parameters);
    ad_block_destroy(&c->weights);
    free(c->choices);
    free(c->slots);
    free(c);
}

meanflow_domain flow_domain(const meanflow_chooser *c)
{
    return (meanflow_domain){.space = manifold_euclidean(c->flow_size),
                             .given = c->condition_size,
                             .classes = c->domain.classes};
}

/* ---- The choices ---- */

/* Numbers of unit size that tell options apart. Stored runs depend on them. */
static float arbitrary_code(int64_t option, int64_t place)
{
    const double golden_angle = 2.399963229728653;
    return (float)(M_SQRT2 *
                   cos(golden_angle * (double)((option + 1) * (place + 1)) + (double)place));
}

static double score_of_option(const choice *made, const slot *s, int64_t option)
{
    if (option < made->atoms)
        return s->is.atoms[option];
    return normal_quantile(((double)(option - made->atoms) + 0.5) / (double)made->bins);
}

/* An ordered option's code begins with its score, and its smooth code is waves along its rank. */
static void write_codes(choice *made, const slot *s, int64_t code_size)
{
    const bool is_ordered = s && (s->is.is_ordered || made->atoms == 0);
    for (int64_t option = 0; option < made->atoms + made->bins; option++) {
        const double score = is_ordered ? score_of_option(made, s, option) : 0;
        for (int64_t k = 0; option < made->atoms && k < code_size; k++)
            made->codes[option * code_size + k] = arbitrary_code(option, k);
        if (is_ordered && code_size > 0)
            made->codes[option * code_size] = (float)score;
        for (int k = 0; made->smooth && k < SMOOTH_CODE; k++)
            made->smooth[option * SMOOTH_CODE + k] =
                (float)(cos(AD_PI * (k + 1) * normal_cdf(score)) / (k + 1));
    }
}

static bool add_choice(meanflow_chooser *c, choice made, ad_error *error)
{
    slot *s = made.coordinate >= 0 ? &c->slots[made.coordinate] : NULL;
    made.options = made.atoms + made.bins + made.has_gap;
    if (s && made.options == 1 && !s->is.only_atoms)
        return true;
    const int64_t code_size = s ? s->code_size : CELL_CODE;
    const bool is_smooth = s && (s->is.is_ordered || made.atoms == 0) && made.atoms + made.bins > 3;
    made.log_shares = nn_allocate(made.options, sizeof(float), error);
    made.codes = nn_allocate(made.options * code_size, sizeof(float), error);
    made.smooth = is_smooth ? nn_allocate(made.options * SMOOTH_CODE, sizeof(float), error) : NULL;
    made.own_parts = nn_allocate(made.options, sizeof(float), error);
    *(s ? &s->choice : &c->cell_choice) = c->choice_count;
    c->choices[c->choice_count++] = made;
    if (!made.log_shares || !made.codes || !made.own_parts || (is_smooth && !made.smooth))
        return false;
    write_codes(&made, s, code_size);
    /* Bins learn together, through their smooth codes. A spike or a gap may have a meaning of its
     * own. */
    for (int64_t k = 0; k < made.options; k++)
        made.own_parts[k] = k >= made.atoms && k < made.atoms + made.bins ? 0.05F
                            : made.bins > 0                               ? 1
                                                                          : 0.3F;
    return true;
}

static bool add_for_slots(meanflow_chooser *c, bool flags, ad_error *error)
{
    for (int64_t j = 0; j < c->domain.space.point_size; j++) {
        const slot *s = &c->slots[j];
        const choice made = {.coordinate = j,
                             .atoms = s->is.atom_count,
                             .bins = s->in_cell >= 0  ? 1
                                     : s->offset >= 0 ? c->bins
                                                      : 0,
                             .has_gap = s->is.has_gaps,
                             .is_flag = s->in_cell >= 0 && s->is.atom_count == 0};
        if (made.is_flag == flags && !add_choice(c, made, error))
            return false;
    }
    return true;
}

/* The flags come last, so that a sample without gaps need not draw them. */
bool list_choices(meanflow_chooser *c, ad_error *error)
{
    c->choices = nn_allocate(c->domain.space.point_size + 1, sizeof(choice), error);
    if (!c->choices || !add_for_slots(c, false, error) ||
        (c->cells.count > 0 &&
         !add_choice(c, (choice){.coordinate = -1, .atoms = c->cells.count}, error)) ||
        !add_for_slots(c, true, error))
        return false;
    declare_network(c);
    return !c->parameters.failed || ad_error_set(error, "%s", c->parameters.error.message);
}

nn_text meanflow_describe_choices(const meanflow_model *model)
{
    const meanflow_chooser *c = model->chooser;
    nn_text text = {""};
    if (!c || !c->choices)
        return text;
    long long columns = 0;
    for (const choice *each = c->choices; each < c->choices + c->choice_count; each++)
        columns += each->coordinate >= 0 && !each->is_flag;
    if (columns > 0)
        nn_append(&text, "%lld column%s", columns, columns > 1 ? "s" : "");
    if (c->bins > 1)
        nn_append(&text, " with %lld bins for each number", (long long)c->bins);
    if (c->cells.count > 1)
        nn_append(&text, "%sone of %lld cells", columns > 0 ? ", then " : "",
                  (long long)c->cells.count);
    if (!*text.text)
        nn_append(&text, "none, since one cell suits the rows");
    return text;
}
