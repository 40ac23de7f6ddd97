#include "builtin.h"

/* One row's random numbers. */
typedef struct {
    double u[4], n[6]; /* uniform, normal */
} draws;

static const double degrees = 180 / AD_PI;

/* A band that winds from pole to pole. */
static void spiral(const draws *d, double *row)
{
    double latitude = asin(1.9 * d->u[0] - 0.95),
           longitude = 7 * latitude + 0.04 * d->n[1] / cos(latitude);
    row[0] = (latitude + 0.04 * d->n[0]) * degrees;
    row[1] = remainder(longitude, 2 * AD_PI) * degrees;
}

/* Three clusters with 60%, 30% and 10% of the rows. */
static void clusters(const draws *d, double *row)
{
    double angle = 2 * AD_PI / 3 * ((d->u[0] > 0.6) + (d->u[0] > 0.9));
    row[0] = 2 * cos(angle) + 0.25 * d->n[0];
    row[1] = 2 * sin(angle) + 0.25 * d->n[1];
}

static void checkerboard(const draws *d, double *row)
{
    row[0] = 4 * d->u[0] - 2;
    row[1] = d->u[1] - 2 + 2 * (d->u[2] < 0.5) + fmod(floor(4 * d->u[0]), 2);
}

/* A (2, 3) knot on the torus. */
static void knot(const draws *d, double *row)
{
    for (int i = 0; i < 2; i++)
        row[i] = remainder((2 + i) * 2 * AD_PI * d->u[0] + 0.1 * d->n[i], 2 * AD_PI) * degrees;
}

/* The shortest rotation from (0, 1, 0) to a point on a spiral. */
static void swiss_roll(const draws *d, double *row)
{
    double a = 3 * AD_PI * d->u[0], x = a * cos(a) + 0.01 * d->n[0],
           z = a * sin(a) + 0.01 * d->n[1];
    double radius = hypot(x, z), angle = atan2(radius, 10);
    manifold_wxyz_from_rotation_vector((double[]){angle * z / radius, 0, -angle * x / radius}, row);
}

/* A hand that faces a cylinder from any side, at the cylinder's radius and a little more. */
static void grasps(const draws *d, double *row)
{
    double radius = 0.02 + 0.08 * d->u[0], side = 2 * AD_PI * d->u[1] - AD_PI,
           reach = radius + 0.01 + 0.002 * d->n[0];
    row[0] = reach * cos(side);
    row[1] = reach * sin(side);
    row[2] = 0.1 * d->u[2];
    manifold_wxyz_from_rotation_vector((double[]){0.05 * d->n[1], 0.05 * d->n[2], side}, row + 3);
    row[7] = radius;
}

static const struct {
    const char *name, *manifold;
    void (*make)(const draws *d, double *row);
    int64_t rows;
    const char *columns[9];
} sets[] = {
    {"spiral", "sphere", spiral, 20000, {"latitude", "longitude"}},
    {"clusters", "euclidean", clusters, 20000, {"x", "y"}},
    {"checkerboard", "euclidean", checkerboard, 20000, {"x", "y"}},
    {"knot", "torus", knot, 20000, {"phi", "psi"}},
    {"swiss-roll", "so3", swiss_roll, 40000, {"qw", "qx", "qy", "qz"}},
    {"grasps", "se3", grasps, 20000, {"x", "y", "z", "qw", "qx", "qy", "qz", "radius"}},
};

static int index_of(const char *name)
{
    int i = LENGTH(sets) - 1;
    while (i >= 0 && !same(sets[i].name, name))
        i--;
    return i;
}

/* A file of the same name wins. A folder, such as a run named after the set, does not. */
bool is_builtin(const char *name)
{
    return index_of(name) >= 0 && (!nn_file_exists(name) || nn_is_folder(name));
}

nn_text builtin_names(void)
{
    nn_text names = {""};
    for (int i = 0; i < LENGTH(sets); i++)
        nn_append(&names, "%s%s", i ? ", " : "", sets[i].name);
    return names;
}

const char *builtin_manifold(const char *name)
{
    return is_builtin(name) ? sets[index_of(name)].manifold : NULL;
}

static bool generate(nn_table *t, const char *name, ad_error *error)
{
    int set = index_of(name);
    t->path = name;
    while (sets[set].columns[t->columns])
        t->columns++;
    t->rows = sets[set].rows;
    t->row_shape = AD_SHAPE(t->columns);
    t->names = nn_allocate(t->columns, sizeof(char *), error);
    t->values = nn_allocate(t->rows * t->columns, sizeof(double), error);
    if (!t->names || !t->values)
        return false;
    memcpy(t->names, sets[set].columns, (size_t)t->columns * sizeof(char *));
    nn_append(&t->format, "built in");
    for (int64_t row = 0; row < t->rows; row++) {
        draws d;
        for (int i = 0; i < LENGTH(d.u); i++)
            d.u[i] = ad_random_uniform(ad_seed(1), row * LENGTH(d.u) + i);
        for (int i = 0; i < LENGTH(d.n); i++)
            d.n[i] = ad_random_normal(ad_seed(2), row * LENGTH(d.n) + i);
        sets[set].make(&d, t->values + row * t->columns);
    }
    return true;
}

bool read_table(nn_table *t, const char *path, nn_dialect d, ad_error *error)
{
    bool ok = is_builtin(path) ? generate(t, path, error) : nn_table_read(t, path, d, error);
    say_note(t->note);
    return ok;
}
