/* A rotation as its axis times its angle. */
#include "encoding.h"

static recognition recognise_names(chooser *c)
{
    int64_t found[3];
    if ((c->listed && c->chosen.count != 3) || !find_by_names(c, ROLE_RX, 3, found))
        return NOT_MINE;
    return add_factor(c, &rotation_vector_encoding, found, 3);
}

static recognition recognise_count(chooser *c)
{
    return rotation_of_count(c, &rotation_vector_encoding, 3);
}

static bool fit(placed_factor f, const nn_table *t, const meanflow_column_options *options,
                ad_error *error)
{
    /* Its length is an angle in radians by definition. */
    const double evident = largest_magnitude(t, f.columns, 3) <= ABOUT_A_TURN ? 1 : 0;
    for (int i = 0; i < 3; i++)
        if (!set_angle_unit(&f.columns[i], t, options, evident, error))
            return false;
    return true;
}

static bool encode(placed_factor f, double *s, complaint *fault)
{
    (void)f, (void)fault;
    manifold_wxyz_from_rotation_vector((double[]){s[0], s[1], s[2]}, s);
    return true;
}

static void decode(placed_factor f, const float *x, double *s)
{
    double wxyz[4];
    rotation_to_wxyz(f, x, wxyz);
    manifold_wxyz_to_rotation_vector(wxyz, s);
}

const meanflow_encoding rotation_vector_encoding = {.name = "rotation vector",
                                                    .manifold = "so3",
                                                    .measure = ROTATION_MEASURE,
                                                    .size = rotation_size,
                                                    .space = rotation_space,
                                                    .add_views = rotation_views,
                                                    .encode = encode,
                                                    .decode = decode,
                                                    .takes = "a rotation vector (3)",
                                                    .option = "angles",
                                                    .fewest = 3,
                                                    .most = 3,
                                                    .recognise_names = recognise_names,
                                                    .recognise_count = recognise_count,
                                                    .fit = fit,
                                                    .describe = describe_angles};
