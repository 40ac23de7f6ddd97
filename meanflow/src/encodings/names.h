/* What a column's usual name says about it. */
#ifndef MEANFLOW_NAMES_H
#define MEANFLOW_NAMES_H

#include "small.h"

typedef enum {
    ROLE_NONE,
    ROLE_LATITUDE,
    ROLE_LONGITUDE,
    ROLE_X,
    ROLE_Y,
    ROLE_Z,
    ROLE_W, /* a bare x, y or z is also a position */
    ROLE_QW,
    ROLE_QX,
    ROLE_QY,
    ROLE_QZ,
    ROLE_RX,
    ROLE_RY,
    ROLE_RZ,
    ROLE_TORSION,
    ROLE_EULER,
    ROLE_INDEX,     /* a row number or an id */
    ROLE_IDENTIFIER /* of something that the row belongs to, as patient_id is */
} role;

/* Fills roles [columns]. */
void find_roles(const nn_table *t, role *roles);
/* Degrees in a radian, or 1, if the name or the row of units states a unit; otherwise 0. */
double stated_angle_unit(const nn_table *t, int64_t column);

#endif
