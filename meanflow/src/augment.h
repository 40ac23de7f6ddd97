/* Changing training images at random. They are rows [count, height * width * channels]. */
#ifndef MEANFLOW_AUGMENT_H
#define MEANFLOW_AUGMENT_H

#include "small.h"

/* As meanflow_fetch, but the points follow the distribution that the model is to learn: latents are
 * drawn about their means, and with `flips` half of the images are mirrored. */
meanflow_rows fetch_for_training(const meanflow_model *model, const meanflow_data *data,
                                 const int64_t *rows, int64_t count, ad_tape *tape, ad_key key);

/* The augmentation of Karras et al. (2022, appendix F.2), without its rotations. A *change* is a
 * row of CHANGE_SIZE numbers, of which zeros change nothing: whether to mirror, the zoom, the
 * stretch as a vector, and the move across and down. */
enum { CHANGE_SIZE = 6 };

/* Half are mirrored, and each other kind of change has this chance. */
ad_tensor draw_changes(ad_tensor rows, double chance, ad_key key);
ad_tensor apply_changes(ad_tensor rows, ad_shape image, ad_tensor changes);

#endif
