/* A direction, in any number of dimensions. */
#include "encoding.h"

bool normalise(double *s, int64_t count, const char *what, ad_error *error)
{
    double length = 0;
    for (int64_t i = 0; i < count; i++)
        length = hypot(length, s[i]);
    for (int64_t i = 0; i < count; i++)
        s[i] /= length;
    return fabs(length - 1) <= TOLERANCE ||
           ad_error_set(error, "the %s has length %g, not 1", what, length);
}

static recognition recognise_names(chooser *c)
{
    int64_t found[3];
    if (c->listed || has_role(c, ROLE_W) || !find_by_names(c, ROLE_X, 3, found))
        return NOT_MINE;
    return add_factor(c, &unit_vector_encoding, found, 3);
}

static recognition recognise_count(chooser *c)
{
    if (c->chosen.count < 3 || (!c->listed && c->table->names && c->chosen.count > 3))
        return NOT_MINE;
    return add_factor(c, &unit_vector_encoding, c->chosen.at, c->chosen.count);
}

bool sphere_space(placed_factor f, const meanflow_extensions *extensions, manifold *made,
                  ad_error *error)
{
    (void)extensions, (void)error;
    *made = manifold_sphere(size_of_factor(f) - 1);
    return true;
}

static bool encode(placed_factor f, double *s, complaint *fault)
{
    return normalise(s, f.count, "vector", fault->error);
}

static void itself(const float *x, int axis, double xyz[3])
{
    (void)axis;
    for (int i = 0; i < 3; i++)
        xyz[i] = x[i];
}

static void add_views(placed_factor f, int64_t first, meanflow_views *views)
{
    if (f.count == 3)
        add_view(views, (meanflow_view){.x_label = "longitude",
                                        .y_label = "latitude",
                                        .direction = itself,
                                        .first = first,
                                        .is_map = true});
    else
        add_pairs(f, views);
}

const meanflow_encoding unit_vector_encoding = {.name = "unit vector",
                                                .manifold = "sphere",
                                                .takes = "a unit vector",
                                                .measure = SPHERE_MEASURE,
                                                .fewest = 2,
                                                .recognise_names = recognise_names,
                                                .recognise_count = recognise_count,
                                                .space = sphere_space,
                                                .encode = encode,
                                                .describe = describe_by_name,
                                                .add_views = add_views};
