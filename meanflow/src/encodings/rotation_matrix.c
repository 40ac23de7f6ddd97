/* A rotation as its matrix, row by row. */
#include "encoding.h"

static recognition recognise_count(chooser *c)
{
    return rotation_of_count(c, &rotation_matrix_encoding, 9);
}

static bool encode(placed_factor f, double *s, complaint *fault)
{
    (void)f;
    double wxyz[4], nearest[9];
    manifold_wxyz_from_matrix(s, wxyz);
    manifold_wxyz_to_matrix(wxyz, nearest);
    for (int i = 0; i < 9; i++)
        if (!(fabs(s[i] - nearest[i]) <= TOLERANCE))
            return ad_error_set(
                fault->error,
                "the matrix is no rotation: it must be orthogonal, with determinant 1");
    for (int i = 0; i < 4; i++)
        s[i] = wxyz[i];
    return true;
}

static void decode(placed_factor f, const float *x, double *s)
{
    double wxyz[4];
    rotation_to_wxyz(f, x, wxyz);
    manifold_wxyz_to_matrix(wxyz, s);
}

const meanflow_encoding rotation_matrix_encoding = {.name = "rotation matrix",
                                                    .manifold = "so3",
                                                    .measure = ROTATION_MEASURE,
                                                    .size = rotation_size,
                                                    .space = rotation_space,
                                                    .add_views = rotation_views,
                                                    .encode = encode,
                                                    .decode = decode,
                                                    .takes = "a matrix (9)",
                                                    .fewest = 9,
                                                    .most = 9,
                                                    .recognise_count = recognise_count,
                                                    .describe = describe_by_name};
