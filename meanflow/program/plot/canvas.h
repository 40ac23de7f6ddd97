/* Axes, dots and lines, on Cairo. */
#ifndef PROGRAM_CANVAS_H
#define PROGRAM_CANVAS_H

#include "common.h"

#include <cairo.h>

typedef void (*painter)(cairo_t *cairo, const void *context);
/* In the format that the path's extension names. */
bool draw_picture(const char *path, int width, int height, painter paint, const void *context,
                  ad_error *error);

typedef struct {
    nn_text label;
    double low, high; /* with low above high, it is empty and grows to fit */
    bool logarithmic;
    double tick; /* the distance between ticks; 0 chooses, and below 0 there are none */
    const meanflow_column *column; /* if any, dates and categories are written in its form */
} axis;

axis empty_axis(const char *label, bool logarithmic);
void axis_include(axis *a, double value);
/* Leaves a margin at both ends. */
void axis_pad(axis *a);

/* A box on the picture, margins included. */
typedef struct {
    double left, top, width, height;
    axis x, y;
} panel;

double panel_x(const panel *p, double value);
double panel_y(const panel *p, double value);
bool panel_holds(const panel *p, double x, double y);
void draw_axes(cairo_t *cairo, const panel *p, const char *title);

/* Colour -1 is grey. */
void set_colour(cairo_t *cairo, int64_t index, double opacity);
/* `alignment` runs from 0, for text that starts at x, to 1, for text that ends there. */
void draw_text(cairo_t *cairo, double x, double y, double alignment, const char *text);
double text_width(cairo_t *cairo, const char *text);
/* Cut, with dots at its end, to fit a width. */
nn_text shortened(cairo_t *cairo, const char *text, double width);
void draw_dot(cairo_t *cairo, double x, double y, double radius);
/* Through points x[i * stride], y[i * stride], leaving out those that are not finite. */
void draw_curve(cairo_t *cairo, const panel *p, const double *x, const double *y, int64_t count,
                int64_t stride);
/* Raises the top of the y axis, so that a legend of so many entries covers no curve. */
void make_room_for_legend(panel *p, int entries);
/* Entry `place` of the legend, in the current colour. */
void draw_legend(cairo_t *cairo, const panel *p, int place, const char *text);

#endif
