/* The autoencoder of Stable Diffusion (Rombach et al., 2022), which turns pictures into *latents*:
 * small images, on which a generative model is cheaper to train. It reads a folder as diffusers
 * saves an AutoencoderKL, such as stabilityai/sd-vae-ft-mse. */
#ifndef DUALTAPE_NN_VAE_H
#define DUALTAPE_NN_VAE_H

#include <dualtape/nn/files.h>

AD_BEGIN_API

#define NN_VAE_WEIGHTS_FILE "diffusion_pytorch_model.safetensors"
/* What that VAE's latents are multiplied by, to have a deviation of about 1. */
#define NN_VAE_USUAL_SCALE 0.18215

typedef enum { NN_VAE_ENCODER, NN_VAE_DECODER } nn_vae_half;
/* One half, with its float32 weights. Threads may share it. */
typedef struct nn_vae nn_vae;

/* NULL on failure, with an error that names the file. */
nn_vae *nn_vae_open(const char *folder, nn_vae_half half, const ad_device *device, ad_error *error);
/* Accepts NULL. */
void nn_vae_close(nn_vae *vae);

typedef struct {
    int64_t channels; /* of a latent */
    int64_t shrink;   /* a picture's sides are this many times a latent's */
    double scale;     /* as NN_VAE_USUAL_SCALE */
} nn_vae_size;

nn_vae_size nn_vae_size_of(const nn_vae *vae);

/* Pictures [batch, height, width, 3], from -1 to 1 -> [batch, height / shrink, width / shrink,
 * 2 channels]: the means of their latents, and then the deviations. Neither is scaled. */
ad_tensor nn_vae_encode(const nn_vae *encoder, ad_tensor pictures);
/* Latents [batch, height, width, channels], not scaled -> pictures, from about -1 to 1. */
ad_tensor nn_vae_decode(const nn_vae *decoder, ad_tensor latents);

AD_END_API

#endif
