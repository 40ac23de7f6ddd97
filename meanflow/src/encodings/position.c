/* The position in a pose, which follows the pose's rotation. Its columns share one scale, so that
 * distances keep their meaning. */
#include "encoding.h"

/* [R | t], with or without a last row of constants. */
static recognition recognise_matrix(chooser *c)
{
    const int64_t *m = c->chosen.at;
    if (add_factor(c, &rotation_matrix_encoding,
                   (int64_t[]){m[0], m[1], m[2], m[4], m[5], m[6], m[8], m[9], m[10]},
                   9) == REFUSED)
        return REFUSED;
    return add_factor(c, &position_encoding,
                      (int64_t[]){m[3], m[7], m[11], m[12], m[13], m[14], m[15]},
                      c->chosen.count - 9);
}

static recognition recognise_pose(chooser *c)
{
    selection *s = &c->chosen;
    int64_t position[3] = {s->at[0], s->at[1], s->at[2]};
    bool named = find_by_names(c, ROLE_X, 3, position);
    if (!named && (s->count == 12 || s->count == 16))
        return recognise_matrix(c);
    if (!named && s->count != 6 && s->count != 7)
        return NOT_MINE;
    /* Otherwise they are the first three that no name claims. */
    for (int i = 0, found = 0; !named && i < s->count && found < 3; i++)
        if (c->roles[s->at[i]] < ROLE_QW)
            position[found++] = s->at[i];
    int kept = 0;
    for (int i = 0; i < s->count; i++)
        if (s->at[i] != position[0] && s->at[i] != position[1] && s->at[i] != position[2])
            s->at[kept++] = s->at[i];
    s->count = kept;
    return recognise_manifold(c, "so3") == TAKEN ? add_factor(c, &position_encoding, position, 3)
                                                 : REFUSED;
}

static bool fit(placed_factor f, const nn_table *t, const meanflow_column_options *options,
                ad_error *error)
{
    (void)options, (void)error;
    standardise(t, f.columns, f.count);
    double squares = 0;
    for (int64_t i = 0; i < f.count; i++)
        squares += f.columns[i].scale * f.columns[i].scale;
    for (int64_t i = 0; i < f.count; i++)
        f.columns[i].scale = f.columns[i].scale > 0 ? sqrt(squares / 3) : 0;
    return true;
}

const meanflow_encoding position_encoding = {
    .name = "position",
    .manifold = "se3",
    .shown_as = "euclidean",
    .takes = "a position and a rotation vector (6) or quaternion (7), or a matrix (12 or 16)",
    .measure = "unit of each Euclidean column",
    .fewest = 1,
    .recognise_count = recognise_pose,
    .fit = fit,
    .can_be_positive = true,
    .is_separable = true,
    .size = flat_size,
    .space = flat_space,
    .encode = flat_encode,
    .log_jacobian = scaling_log_jacobian};
