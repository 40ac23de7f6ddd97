/* Finding a column's outliers, step, atoms, bounds and knots, from its sorted values. */
#include "columns.h"
#include "normal.h"

enum { FEW_VALUES = 30, MOST_SPIKES = 100, MOST_KNOTS = 48 };

typedef struct {
    double *at;
    int64_t count;
} sorted;

/* The end of the run of equal values that begins at i. */
static int64_t run_end(sorted v, int64_t i)
{
    if (i + 1 == v.count || v.at[i + 1] != v.at[i])
        return i + 1;
    return i + count_below(v.at + i, v.count - i, nextafter(v.at[i], INFINITY));
}

static int64_t longest_run(sorted v)
{
    int64_t longest = 0;
    for (int64_t i = 0; i < v.count; i = run_end(v, i))
        longest = run_end(v, i) - i > longest ? run_end(v, i) - i : longest;
    return longest;
}

static double quantile(sorted v, double share)
{
    const double place = fmin(fmax(share * (double)v.count - 0.5, 0), (double)v.count - 1);
    const int64_t i = (int64_t)place;
    return v.at[i] + (place - (double)i) * (v.at[least(i + 1, v.count - 1)] - v.at[i]);
}

static nn_tally tally_of(sorted v)
{
    nn_tally tally = {0};
    for (int64_t i = 0; i < v.count; i++)
        nn_tally_add(&tally, v.at[i]);
    return tally;
}

/* The number from `near` to `far` that has the fewest digits. */
static double roundest(double near, double far)
{
    for (int power = (int)ceil(log10(fmax(fabs(near), fabs(far)) + 1e-300)); power > -300;
         power--) {
        const double unit = pow(10, abs(power)), scaled = power < 0 ? near * unit : near / unit;
        const double whole = far > near ? ceil(scaled) : floor(scaled);
        const double round = power < 0 ? whole / unit : whole * unit;
        if (round >= fmin(near, far) && round <= fmax(near, far))
            return round + 0.0;
    }
    return near;
}

/* ---- Outliers: the outer 2% at most, beyond a gap ten times as wide as all the rest ---- */

static void find_fences(meanflow_margin *m, sorted v)
{
    const int64_t outer = 1 + v.count / 50;
    if (v.count < 10)
        return;
    int64_t low = outer, high = v.count - 1 - outer;
    /* In a column that is nearly all one or two values, the others are what it is for. */
    if (run_end(v, low) > high || run_end(v, run_end(v, low)) > high)
        return;
    for (bool grew = true; grew;) {
        const double reach = 10 * (v.at[high] - v.at[low]);
        const bool down = low > 0 && v.at[low] - v.at[low - 1] <= reach,
                   up = high < v.count - 1 && v.at[high + 1] - v.at[high] <= reach;
        low -= down;
        high += up;
        grew = down || up;
    }
    const double extent = v.at[high] - v.at[low];
    if (low > 0)
        m->lower_fence = roundest(v.at[low] - 2 * extent, v.at[low] - 5 * extent);
    if (high < v.count - 1)
        m->upper_fence = roundest(v.at[high] + 2 * extent, v.at[high] + 5 * extent);
}

static sorted within_fences(const meanflow_margin *m, sorted v)
{
    const int64_t first = count_below(v.at, v.count, m->lower_fence),
                  end = count_below(v.at, v.count, nextafter(m->upper_fence, INFINITY));
    return (sorted){v.at + first, end - first};
}

/* ---- The step ---- */

/* The least power of ten that makes all but `exceptions` of the values whole; infinity if none
 * does. */
static double digits_of(sorted v, int64_t exceptions)
{
    const double largest = fmax(fabs(v.at[0]), fabs(v.at[v.count - 1]));
    for (int power = 0; power <= 10 && largest * pow(10, power) <= 1e13; power++) {
        const double digits = pow(10, power);
        int64_t misses = 0;
        for (int64_t i = 0; i < v.count && misses <= exceptions; i++)
            misses +=
                fabs(v.at[i] * digits - round(v.at[i] * digits)) > 1e-15 * fabs(v.at[i] * digits);
        if (misses <= exceptions)
            return digits;
    }
    return INFINITY;
}

static double common_divisor(double a, double b)
{
    return b == 0 ? a : common_divisor(b, fmod(a, b));
}

static void find_step(meanflow_margin *m, sorted v, meanflow_kind kind)
{
    /* A few values with many more digits than the rest have only passed through float32. The
     * largest spike, such as 0, says nothing either way. */
    const double of_all = digits_of(v, 0), of_most = digits_of(v, (v.count - longest_run(v)) / 25);
    const double digits = of_all >= 1e4 * of_most ? of_most : of_all;
    if (isinf(digits))
        return;
    m->digits = digits;
    for (int64_t i = 0; digits < of_all && i < v.count; i++)
        v.at[i] = round(v.at[i] * digits) / digits;
    double divisor = 0;
    int64_t differences = 0;
    for (int64_t i = run_end(v, 0); i < v.count; i = run_end(v, i), differences++)
        divisor = common_divisor(round((v.at[i] - v.at[i - 1]) * m->digits), divisor);
    if (differences < 10) /* a few values share a divisor by chance */
        divisor = kind == MEANFLOW_DATE ? common_divisor(divisor, 86400) : 1;
    m->step = divisor / m->digits;
    m->origin = fmod(round(v.at[0] * m->digits), divisor) / m->digits;
}

/* ---- Atoms ---- */

static bool has_few_values(sorted v)
{
    int64_t distinct = 0, lone = 0;
    for (int64_t i = 0; i < v.count; i = run_end(v, i), distinct++)
        lone += run_end(v, i) == i + 1;
    return distinct <= FEW_VALUES && lone <= v.count / 10 && lone <= distinct / 2;
}

/* Whether a run of values is far longer than those of the three steps on either side. */
static bool is_spike(const meanflow_margin *m, sorted v, int64_t first, int64_t fewest_rows)
{
    const int64_t end = run_end(v, first), count = end - first;
    const double value = v.at[first], reach = 3.5 * m->step;
    if (count < 5 || count < (value == 0 ? fewest_rows / 4 : fewest_rows))
        return false;
    /* The longest of those runs is left out, since it may be a spike too. */
    int64_t others = 0, longest = 0;
    for (int64_t i = count_below(v.at, first, value - reach);
         i < v.count && v.at[i] < value + reach; i = run_end(v, i)) {
        const int64_t length = i == first ? 0 : run_end(v, i) - i;
        others += length;
        longest = length > longest ? length : longest;
    }
    const double usual = (double)(others - longest) / (first > 0 && end < v.count ? 5 : 2);
    return (double)count > 2 * usual + 4 * sqrt(usual) + 3;
}

static int64_t count_spikes(const meanflow_margin *m, sorted v, int64_t fewest_rows)
{
    int64_t count = 0;
    for (int64_t i = 0; i < v.count; i = run_end(v, i))
        count += is_spike(m, v, i, fewest_rows);
    return count;
}

/* A small spike is better left among the numbers, where it keeps its ties to other columns. It must
 * have 0.4% of the rows outside the largest one. */
static int64_t fewest_rows_of_spike(const meanflow_margin *m, sorted v)
{
    int64_t fewest = (v.count - longest_run(v)) / 250;
    while (count_spikes(m, v, fewest) > MOST_SPIKES)
        fewest += 1 + fewest / 8;
    return fewest;
}

static void take_all_as_atoms(meanflow_margin *m, sorted v)
{
    m->only_atoms = true;
    m->step = 0;
    m->atom_count = 0;
    for (int64_t i = 0; i < v.count; i = run_end(v, i)) {
        const double middle = (double)(i + run_end(v, i)) / 2 / (double)v.count;
        m->atom_scores[m->atom_count] = (float)normal_quantile(middle);
        m->atoms[m->atom_count++] = v.at[i];
    }
}

/* Makes atoms of the largest spikes, and returns the other values, which it moves together. */
static sorted take_spikes(meanflow_margin *m, sorted v)
{
    const int64_t fewest_rows = fewest_rows_of_spike(m, v);
    int64_t others = 0, kept = 0;
    for (int64_t i = 0; i < v.count; i = run_end(v, i)) {
        if (is_spike(m, v, i, fewest_rows))
            m->atoms[m->atom_count++] = v.at[i];
        else
            others++;
    }
    if (others < 2) {
        take_all_as_atoms(m, v);
        return v;
    }
    for (int64_t i = 0; i < v.count; i++)
        if (atom_of_value(m, v.at[i]) < 0)
            v.at[kept++] = v.at[i];
    return (sorted){v.at, kept};
}

/* ---- Bounds ---- */

/* If the values are about as dense at this end as in their middle, a round number just beyond it;
 * otherwise infinity. */
static double hard_edge(const meanflow_margin *m, sorted v, int side)
{
    const int64_t outer = 15 + v.count / 200, end = side < 0 ? 0 : v.count - 1;
    if (v.count < 200)
        return side * HUGE_VAL;
    const double spacing = (fabs(v.at[end] - v.at[end - side * outer])) / (double)outer,
                 usual = (quantile(v, 0.75) - quantile(v, 0.25)) / (0.5 * (double)v.count);
    if (spacing > (v.count < 2000 ? 1.7 : 3) * usual && (spacing > 0 || usual > 0))
        return side * HUGE_VAL;
    /* Rounded values that crowd at the end may just be a wide step in a thin tail. */
    if (m->step > 6 * usual * (double)outer && usual > 0)
        return side * HUGE_VAL;
    return roundest(v.at[end], v.at[end] + side * 6 * spacing);
}

static void find_bounds(meanflow_margin *m, sorted v, const meanflow_form *form)
{
    const double lowest = v.at[0], highest = v.at[v.count - 1];
    m->least = hard_edge(m, v, -1);
    m->most = hard_edge(m, v, 1);
    const bool is_time_of_day = strncmp(form->pattern, "%H", 2) == 0;
    if (is_time_of_day)
        m->most = fmin(m->most, 86400 - m->step);
    if (form->kind == MEANFLOW_DATE && !is_time_of_day)
        return;
    if (lowest >= 0)
        m->least = fmax(m->least, 0);
    if (highest <= 0)
        m->most = fmin(m->most, 0);
    /* Shares and percentages. */
    if (lowest >= 0 && highest <= 1 && highest > 0.8)
        m->most = fmin(m->most, 1);
    if (lowest >= 0 && highest <= 100 && (highest > 90 || strchr(form->suffix, '%')))
        m->most = fmin(m->most, 100);
}

/* Moves a bound inwards to the nearest value that the column can have. */
static double on_a_step(const meanflow_margin *m, double bound, int side)
{
    if (m->step == 0 || isinf(bound))
        return bound;
    const double steps = side * floor(side * (bound - m->origin) / m->step + 1e-3);
    return round((m->origin + m->step * steps) * m->digits) / m->digits + 0.0;
}

/* ---- Knots ---- */

/* Moves the values to the closed line, and spreads equal ones evenly over their step. */
static void spread_out(const meanflow_margin *m, sorted v)
{
    for (int64_t first = 0, end = 0; first < v.count; first = end) {
        end = run_end(v, first);
        const double place = close_holes(m, v.at[first]);
        for (int64_t i = first; i < end; i++)
            v.at[i] = place + m->step * (((double)(i - first) + 0.5) / (double)(end - first) - 0.5);
    }
}

/* Neither skewed nor heavy in its tails. A straight map then suits it, and keeps straight any
 * relation to other columns. */
static bool is_tame(sorted v)
{
    const double median = quantile(v, 0.5), up = quantile(v, 0.98) - median,
                 down = median - quantile(v, 0.02);
    const double reach = 3 * (quantile(v, 0.75) - quantile(v, 0.25)); /* a normal's needs 2.3 */
    return v.count < 20 || (up < 2 * down && down < 2 * up && quantile(v, 0.999) - median < reach &&
                            median - quantile(v, 0.001) < reach);
}

static void add_knot(meanflow_margin *m, double place, double score)
{
    const double previous = m->knot_count > 0 ? m->knots[m->knot_count - 1] : closed_bound(m, -1);
    if (place > previous && place < closed_bound(m, 1)) {
        m->knots[m->knot_count] = place;
        m->knot_scores[m->knot_count++] = score;
    }
}

/* At evenly spaced normal scores. A knot lies between two values, so that it gives none away, and
 * has several values between it and the next, so that its slope is no accident. */
static void place_knots_at_quantiles(meanflow_margin *m, sorted v)
{
    const int count = (int)fmin(MOST_KNOTS, sqrt((double)v.count)), apart = 6;
    const double n = (double)v.count, outermost = -normal_quantile(1 / n);
    int64_t previous = -apart;
    for (int i = 0; i < count; i++) {
        const int64_t rank = llround(n * normal_cdf(outermost * (2.0 * i / (count - 1) - 1)));
        if (i == count - 1 || (rank - previous >= apart && rank < v.count - apart)) {
            add_knot(m, quantile(v, (double)rank / n), normal_quantile((double)rank / n));
            previous = rank;
        }
    }
}

static void place_two_knots(meanflow_margin *m, sorted v)
{
    const nn_tally all = tally_of(v);
    const double deviation = sqrt(all.squares / all.count);
    m->knot_count = 0;
    for (int side = -1; side <= 1; side += 2) {
        const double room = fabs(closed_bound(m, side) - all.mean) / deviation;
        const double score = side * fmin(4, fmax(room - 0.25, 0.75 * room));
        add_knot(m, all.mean + score * deviation, score);
    }
}

static void score_spikes(meanflow_margin *m)
{
    for (int64_t i = 0; i < m->atom_count; i++) {
        const double score = score_along(m, close_holes(m, m->atoms[i]) - m->step / 2);
        m->atom_scores[i] = (float)fmin(fmax(score, -4), 4);
        /* A score must name its atom, and no plain value should hit it. */
        const float before = i > 0 ? m->atom_scores[i - 1] : -INFINITY;
        m->atom_scores[i] = fmaxf(m->atom_scores[i], before) + 1e-6F;
    }
}

/* ---- The whole ---- */

static void fit_values(meanflow_column *column, sorted v, const decision *asked, bool is_given)
{
    meanflow_margin *m = column->margin;
    const bool is_free = is_given || asked->kind == AS_REAL;
    if (v.at[0] == v.at[v.count - 1] || column->form.kind == MEANFLOW_CATEGORY ||
        (!is_free && asked->kind != AS_WHOLE && has_few_values(v))) {
        take_all_as_atoms(m, v);
        return;
    }
    if (!is_free)
        find_step(m, v, column->form.kind);
    if (asked->kind == AS_WHOLE) {
        m->step = m->digits = 1;
        m->origin = 0;
    }
    if (!is_free)
        v = take_spikes(m, v);
    if (m->only_atoms)
        return;
    if (!is_given)
        find_bounds(m, v, &column->form);
    m->least = on_a_step(m, asked->has_bounds && !is_given ? asked->least : m->least, -1);
    m->most = on_a_step(m, asked->has_bounds && !is_given ? asked->most : m->most, 1);
    spread_out(m, v);
    if (!is_tame(v))
        place_knots_at_quantiles(m, v);
    if (m->knot_count < 2)
        place_two_knots(m, v);
    score_spikes(m);
}

static bool create_margin(meanflow_column *column, ad_error *error)
{
    meanflow_margin *m = column->margin = nn_allocate(1, sizeof *m, error);
    if (!m)
        return false;
    const int64_t atoms = MOST_SPIKES + 1 + column->form.name_count;
    *m = (meanflow_margin){.atoms = nn_allocate(atoms, sizeof(double), error),
                           .atom_scores = nn_allocate(atoms, sizeof(float), error),
                           .digits = 1,
                           .least = -INFINITY,
                           .most = INFINITY,
                           .knots = nn_allocate(MOST_KNOTS, sizeof(double), error),
                           .knot_scores = nn_allocate(MOST_KNOTS, sizeof(double), error),
                           .lower_fence = -INFINITY,
                           .upper_fence = INFINITY};
    return m->atoms && m->atom_scores && m->knots && m->knot_scores;
}

static bool fit_sorted(meanflow_column *column, sorted all, const decision *asked, bool is_given,
                       ad_error *error)
{
    column->offset = all.count > 0 ? all.at[0] : 0;
    column->scale = 0;
    const bool is_constant = all.count == 0 || all.at[0] == all.at[all.count - 1];
    if (all.count == 0 || (is_constant && (is_given || column->gaps == 0)) ||
        (is_given && column->form.kind == MEANFLOW_CATEGORY))
        return true;
    if (!create_margin(column, error))
        return false;
    meanflow_margin *m = column->margin;
    if (asked->has_bounds) {
        m->lower_fence = asked->least;
        m->upper_fence = asked->most;
    } else if (column->form.kind != MEANFLOW_CATEGORY) {
        find_fences(m, all);
    }
    const sorted v = within_fences(m, all);
    if (v.count <= all.count / 2)
        return ad_error_set(error, "most values of %s lie outside its --bounds", column->name);
    m->outliers = all.count - v.count;
    column->gaps += m->outliers;
    const nn_tally tally = tally_of(v);
    column->offset = tally.mean;
    column->scale = tally.squares > 0 ? sqrt(tally.squares / tally.count) : 1;
    fit_values(column, v, asked, is_given);
    return m->only_atoms || m->knot_count >= 2 ||
           ad_error_set(error, "the values of %s differ by too little to be modelled",
                        column->name);
}

bool fit_margin(meanflow_column *column, const nn_table *t, const decision *asked, bool is_given,
                ad_error *error)
{
    sorted all = {nn_allocate(t->rows, sizeof(double), error), 0};
    if (!all.at)
        return false;
    /* Unreadable cells are reported when the rows are read. */
    for (int64_t row = 0; row < t->rows; row++) {
        const double value = meanflow_read_cell(&column->form, t, row, column->source);
        if (fabs(value) < 1e150)
            all.at[all.count++] = asked->kind == AS_WHOLE ? round(value) : value;
    }
    qsort(all.at, (size_t)all.count, sizeof(double), ascending);
    const bool ok = fit_sorted(column, all, asked, is_given, error);
    free(all.at);
    return ok;
}
