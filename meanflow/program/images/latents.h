/* Pictures that a model knows only as a VAE's latents. */
#ifndef PROGRAM_LATENTS_H
#define PROGRAM_LATENTS_H

#include "common.h"

typedef struct {
    const char *folder; /* of the VAE; NULL for none */
    int64_t side;       /* of the pictures; 0 if `latent_side` says it */
    int64_t latent_side;
} vae_choice;

/* Fills the set with the latents of a folder of pictures, and its labels. They are encoded once,
 * and then kept in the user's cache folder. */
bool encode_pictures(nn_images *set, const char *pictures, vae_choice vae, int64_t *vae_checksum,
                     ad_error *error);
/* -1 if they cannot be read. */
int64_t checksum_of_pictures(const char *folder);

/* From a run's samples to pictures. Start from a zeroed one, and always close it. */
typedef struct {
    nn_vae *vae; /* NULL for a run without one */
    ad_tape *tape;
    ad_shape latent;
    nn_image_format format; /* of the pictures, or of the run's own images */
} picture_decoder;

/* `moved_to` is where the user says that the VAE is now, or NULL. */
bool decoder_open(picture_decoder *d, const meanflow_run *run, const char *folder,
                  const char *moved_to, const ad_device *device, int threads, ad_error *error);
void decoder_close(picture_decoder *d);
/* Replaces `count` rows of latents with as many pictures, for which the memory has room. It does
 * nothing without a VAE. */
bool decode_rows(const picture_decoder *d, double *rows, int64_t count, ad_error *error);

#endif
