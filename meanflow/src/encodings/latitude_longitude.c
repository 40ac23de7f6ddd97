/* A place on the globe. */
#include "encoding.h"

static recognition recognise_names(chooser *c)
{
    int64_t found[2];
    if ((c->listed && c->chosen.count != 2) || !find_by_names(c, ROLE_LATITUDE, 2, found))
        return NOT_MINE;
    return add_factor(c, &latitude_longitude_encoding, found, 2);
}

static recognition recognise_count(chooser *c)
{
    if (c->chosen.count != 2)
        return NOT_MINE;
    if (c->table->names && !c->listed)
        return refuse(
            c,
            "the names do not say which column is the latitude; pass --columns LATITUDE,LONGITUDE");
    return add_factor(c, &latitude_longitude_encoding, c->chosen.at, 2);
}

static bool fit(placed_factor f, const nn_table *t, const meanflow_column_options *options,
                ad_error *error)
{
    bool too_large_for_radians = largest_magnitude(t, f.columns, 2) > ABOUT_A_TURN ||
                                 largest_magnitude(t, f.columns, 1) > ABOUT_A_TURN / 4;
    for (int i = 0; i < 2; i++)
        if (!set_angle_unit(&f.columns[i], t, options, too_large_for_radians ? DEGREES : 0, error))
            return false;
    set_angle_range(&f.columns[1], t, true);
    return true;
}

static bool match(placed_factor f, const nn_table *t, int64_t *sources, ad_error *error)
{
    (void)error;
    follow_names(f, t, ROLE_LATITUDE, sources);
    return true;
}

static int64_t size(placed_factor f)
{
    (void)f;
    return 3;
}

static bool encode(placed_factor f, double *s, complaint *fault)
{
    const double latitude = s[0], longitude = s[1], slack = 1 + 1e-6;
    if (fabs(latitude) > AD_PI / 2 * slack)
        return ad_error_set(fault->error, "the latitude %g lies beyond a pole",
                            latitude * f.columns[0].scale);
    fault->column = 1;
    if (fabs(longitude) > 2 * AD_PI * slack)
        return ad_error_set(fault->error, "the longitude %g is more than a whole turn",
                            longitude * f.columns[1].scale);
    s[0] = cos(latitude) * cos(longitude);
    s[1] = cos(latitude) * sin(longitude);
    s[2] = sin(latitude);
    return true;
}

static void decode(placed_factor f, const float *x, double *s)
{
    (void)f;
    s[0] = atan2((double)x[2], hypot((double)x[0], (double)x[1]));
    s[1] = atan2((double)x[1], (double)x[0]);
}

static void add_views(placed_factor f, int64_t first, meanflow_views *views)
{
    (void)first;
    add_view(views, (meanflow_view){.x = &f.columns[1],
                                    .y = &f.columns[0],
                                    .x_label = f.columns[1].name,
                                    .y_label = f.columns[0].name,
                                    .is_map = true});
}

const meanflow_encoding latitude_longitude_encoding = {.name = "latitude and longitude",
                                                       .manifold = "sphere",
                                                       .takes = "latitude and longitude",
                                                       .option = "angles",
                                                       .measure = SPHERE_MEASURE,
                                                       .fewest = 2,
                                                       .most = 2,
                                                       .recognise_names = recognise_names,
                                                       .recognise_count = recognise_count,
                                                       .fit = fit,
                                                       .match = match,
                                                       .size = size,
                                                       .space = sphere_space,
                                                       .encode = encode,
                                                       .decode = decode,
                                                       .describe = describe_angles,
                                                       .add_views = add_views};
