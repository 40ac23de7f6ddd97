/* Einstein's summation, as sums, permutations and batched matrix products.
 *
 * A *label* stands for an axis. It is a letter of the formula, or one of the digits that we give to
 * the axes under an ellipsis, counting from the last. */
#include "ops.h"

#include <stdio.h>
#include <string.h>

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
static const char ellipsis_labels[] = "543210";

/* No list of labels has more than all of them, or than two tensors can hold. */
typedef struct {
    char text[sizeof letters + sizeof ellipsis_labels];
} labels;

typedef struct {
    ad_tensor x;
    labels axes;
} term;

static bool has(const labels *list, char label)
{
    return strchr(list->text, label) != NULL;
}

static int count_of(const labels *list)
{
    return (int)strlen(list->text);
}

static void append(labels *list, char label)
{
    const size_t count = strlen(list->text);
    if (count + 1 < sizeof list->text)
        list->text[count] = label;
}

/* Those of a, and then the new ones of b. */
static labels either(labels a, const labels *b)
{
    for (const char *label = b->text; *label; label++)
        if (!has(&a, *label))
            append(&a, *label);
    return a;
}

/* Those of a that b has, or that it lacks. */
static labels filtered(const labels *a, const labels *b, bool in_b)
{
    labels result = {""};
    for (const char *label = a->text; *label; label++)
        if (has(b, *label) == in_b)
            append(&result, *label);
    return result;
}

/* ---- The formula ---- */

/* Reads one list, up to a comma or an arrow. An ellipsis stands for what `rank` leaves, or with a
 * negative rank for -rank - 1 axes. False if the text is no such list. */
static bool read_labels(const char **text, int rank, labels *list)
{
    const size_t length = strcspn(*text, ",-");
    int named = 0;
    for (size_t i = 0; i < length; i++)
        named += strchr(letters, (*text)[i]) != NULL;
    const int unnamed = rank < 0 ? -rank - 1 : rank - named;
    bool has_ellipsis = false;
    *list = (labels){""};
    for (const char *end = *text + length; *text < end; (*text)++) {
        if (strchr(letters, **text)) {
            append(list, **text);
        } else if (strncmp(*text, "...", 3) == 0 && !has_ellipsis && unnamed >= 0) {
            for (int i = AD_MAX_RANK - unnamed; i < AD_MAX_RANK; i++)
                append(list, ellipsis_labels[i]);
            has_ellipsis = true;
            *text += 2;
        } else if (**text != ' ') {
            return false;
        }
    }
    return rank < 0 || count_of(list) == rank;
}

static int uses_of(char label, const term *terms, int count)
{
    int uses = 0;
    for (int i = 0; i < count; i++)
        for (const char *axis = terms[i].axes.text; *axis; axis++)
            uses += *axis == label;
    return uses;
}

/* Returns what is wrong with the formula, or NULL. */
static const char *read_formula(const char *text, term *terms, int count, labels *output)
{
    for (int i = 0; i < count; i++) {
        if (i > 0 && *text++ != ',')
            return "it has fewer inputs than were given";
        if (!read_labels(&text, ad_shape_of(terms[i].x).rank, &terms[i].axes))
            return "an input needs one letter for each of its axes, or one ellipsis for the rest";
    }
    *output = (labels){""};
    for (const char *label = ellipsis_labels; *label; label++)
        if (uses_of(*label, terms, count) > 0)
            append(output, *label);
    if (*text == '\0') { /* the output is implied: the letters that occur once, in order */
        for (const char *label = letters; *label; label++)
            if (uses_of(*label, terms, count) == 1)
                append(output, *label);
        return NULL;
    }
    if (strncmp(text, "->", 2) != 0)
        return *text == ',' ? "it has more inputs than were given" : "the arrow must be ->";
    text += 2;
    if (!read_labels(&text, -count_of(output) - 1, output) || *text != '\0')
        return "the output must be letters and at most one ellipsis";
    for (const char *label = output->text; *label; label++)
        if (uses_of(*label, terms, count) == 0 || strchr(label + 1, *label))
            return "the output repeats a letter, or has one that no input has";
    return NULL;
}

/* ---- One term ---- */

static int axis_of(const term *t, char label)
{
    return (int)(strchr(t->axes.text, label) - t->axes.text);
}

static void drop_label(term *t, int axis)
{
    memmove(t->axes.text + axis, t->axes.text + axis + 1, sizeof t->axes.text - (size_t)axis - 1);
}

static void swap_axes(term *t, int a, int b)
{
    const char label = t->axes.text[a];
    t->axes.text[a] = t->axes.text[b];
    t->axes.text[b] = label;
    t->x = ad_transpose(t->x, a, b);
}

/* A label that a term has twice means the diagonal. */
static void take_diagonals(term *t)
{
    for (int axis = 0; axis < count_of(&t->axes); axis++) {
        const int twin = axis_of(t, t->axes.text[axis]), last = count_of(&t->axes) - 1;
        if (twin == axis)
            continue;
        if (ad_dim(t->x, axis) != ad_dim(t->x, twin))
            ad_fail(t->x.tape, "the axes %c of one input differ in size", t->axes.text[axis]);
        swap_axes(t, axis, last);
        swap_axes(t, twin, last - 1);
        t->x = ad_diagonal(t->x);
        drop_label(t, last);
        axis = 0;
    }
}

static void sum_all_but(term *t, const labels *needed)
{
    for (int axis = count_of(&t->axes) - 1; axis >= 0; axis--) {
        if (!has(needed, t->axes.text[axis])) {
            t->x = ad_squeeze(ad_sum(t->x, axis), axis);
            drop_label(t, axis);
        }
    }
}

static ad_tensor in_order(const term *t, const labels *wanted)
{
    int order[AD_MAX_RANK] = {0};
    if (strcmp(t->axes.text, wanted->text) == 0 || ad_tape_error(t->x.tape))
        return t->x;
    for (int i = 0; i < count_of(wanted); i++)
        order[i] = axis_of(t, wanted->text[i]);
    return ad_permute(t->x, order);
}

static int64_t size_of(const term *t, const labels *list)
{
    int64_t size = 1;
    for (const char *label = list->text; *label; label++)
        size *= ad_dim(t->x, axis_of(t, *label));
    return size;
}

/* ---- Two terms ---- */

/* An axis of size 1 broadcasts against the other term's, so it is as if the term lacked it. */
static void drop_broadcast_axes(term *t, const term *other)
{
    for (int axis = count_of(&t->axes) - 1; axis >= 0; axis--) {
        const char label = t->axes.text[axis];
        if (!has(&other->axes, label))
            continue;
        const int64_t own = ad_dim(t->x, axis), theirs = ad_dim(other->x, axis_of(other, label));
        if (own == 1 && theirs != 1) {
            t->x = ad_squeeze(t->x, axis);
            drop_label(t, axis);
        } else if (own != theirs && theirs != 1) {
            ad_fail(t->x.tape, "the axis %s has the sizes %lld and %lld",
                    strchr(letters, label) ? (char[]){label, '\0'} : "under the ellipsis",
                    (long long)own, (long long)theirs);
        }
    }
}

/* The term as matrices [batch, rows, columns], or transposed if it lies so already. */
static ad_tensor as_matrices(const term *t, const labels *batch, const labels *rows,
                             const labels *columns, bool *transposed)
{
    const labels flipped = either(either(*batch, columns), rows);
    *transposed = strcmp(t->axes.text, flipped.text) == 0;
    if (*transposed)
        return ad_reshape(t->x, AD_SHAPE(size_of(t, batch), size_of(t, columns), size_of(t, rows)));
    const labels upright = either(either(*batch, rows), columns);
    return ad_reshape(in_order(t, &upright),
                      AD_SHAPE(size_of(t, batch), size_of(t, rows), size_of(t, columns)));
}

/* The product, summed over all labels that are not needed later. */
static term contract(term a, term b, const labels *later)
{
    drop_broadcast_axes(&a, &b);
    drop_broadcast_axes(&b, &a);
    labels needed = either(*later, &b.axes);
    sum_all_but(&a, &needed);
    needed = either(*later, &a.axes);
    sum_all_but(&b, &needed);

    const labels shared = filtered(&a.axes, &b.axes, true);
    const labels batch = filtered(&shared, later, true), inner = filtered(&shared, later, false);
    const labels left = filtered(&a.axes, &shared, false),
                 right = filtered(&b.axes, &shared, false);
    term result = {.axes = either(either(batch, &left), &right)};
    if (count_of(&result.axes) > AD_MAX_RANK)
        ad_fail(a.x.tape, "a product would have more than %d axes", AD_MAX_RANK);
    if (ad_tape_error(a.x.tape))
        return (term){.x = ad_failed(a.x.tape)};
    ad_shape shape = {0};
    for (const char *label = result.axes.text; *label; label++) {
        const term *owner = has(&a.axes, *label) ? &a : &b;
        shape.dims[shape.rank++] = ad_dim(owner->x, axis_of(owner, *label));
    }
    bool flip_a, flip_b;
    ad_tensor x = as_matrices(&a, &batch, &left, &inner, &flip_a);
    ad_tensor y = as_matrices(&b, &batch, &inner, &right, &flip_b);
    result.x = ad_reshape(ad_transposed_product(x, flip_a, y, flip_b), shape);
    return result;
}

static ad_tensor evaluate(const char *formula, term *terms, int count)
{
    labels output;
    const char *fault = read_formula(formula, terms, count, &output);
    if (fault)
        return ad_fail(terms[0].x.tape, "%s", fault);
    for (int i = 0; i < count; i++)
        take_diagonals(&terms[i]);
    term result = terms[0];
    for (int i = 1; i < count; i++) {
        labels later = output;
        for (int j = i + 1; j < count; j++)
            later = either(later, &terms[j].axes);
        result = contract(result, terms[i], &later);
    }
    sum_all_but(&result, &output);
    return in_order(&result, &output);
}

ad_tensor ad_einsum(const char *formula, const ad_tensor *inputs, int count)
{
    ad_tape *tape = count > 0 ? inputs[0].tape : NULL;
    term *terms = ad_tape_buffer(tape, (size_t)count * sizeof(term));
    if (!terms)
        return ad_failed(tape);
    for (int i = 0; i < count; i++) {
        if (inputs[i].tape != tape)
            return ad_fail(tape, "einsum: input %d is AD_NONE or on another tape", i + 1);
        terms[i] = (term){.x = inputs[i]};
    }
    char label[96];
    snprintf(label, sizeof label, "einsum \"%.80s\"", formula);
    ad_label_begin(tape, label);
    const ad_tensor y = evaluate(formula, terms, count);
    ad_label_end(tape);
    return y;
}
