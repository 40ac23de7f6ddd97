/* Changing training images at random. They are rows [count, height * width * channels]. */
#ifndef MEANFLOW_AUGMENT_H
#define MEANFLOW_AUGMENT_H

#include "small.h"

/* Mirrors each from left to right, with chance 1/2. */
ad_tensor flip_some(ad_tensor rows, ad_shape image, ad_key key);

/* The augmentation of Karras et al. (2022, appendix F.2), without its rotations. A *change* is a
 * row of CHANGE_SIZE numbers, of which zeros change nothing: whether to mirror, the zoom, the
 * stretch as a vector, and the move across and down. */
enum { CHANGE_SIZE = 6 };

/* Half are mirrored, and each other kind of change has this chance. */
ad_tensor draw_changes(ad_tensor rows, double chance, ad_key key);
ad_tensor apply_changes(ad_tensor rows, ad_shape image, ad_tensor changes);

#endif
