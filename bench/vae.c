/* Runs one half of a VAE on an array, on all processors, and prints the seconds of each time.
 *
 *   vae FOLDER encode|decode IN.npy OUT.npy TIMES */
#include <dualtape/nn/io.h>
#include <stdlib.h>
#include <string.h>

static bool run(ad_tape *tape, const nn_vae *vae, bool encodes, char **argv, ad_error *error)
{
    ad_tape_set_threads(tape, 0);
    ad_tensor result = AD_NONE;
    for (long i = strtol(argv[5], NULL, 10); i > 0; i--) {
        ad_tape_reset(tape);
        ad_tensor x = nn_read_array(tape, argv[3], AD_F32);
        const double began = ad_clock();
        result = encodes ? nn_vae_encode(vae, x) : nn_vae_decode(vae, x);
        ad_item(ad_sum_all(result));
        printf("%.6f\n", ad_clock() - began);
    }
    return nn_write_npy(argv[4], result, error);
}

int main(int argc, char **argv)
{
    ad_error error = {"usage: vae FOLDER encode|decode IN.npy OUT.npy TIMES"};
    const bool encodes = argc == 6 && strcmp(argv[2], "encode") == 0;
    nn_vae *vae = argc == 6 ? nn_vae_open(argv[1], encodes ? NN_VAE_ENCODER : NN_VAE_DECODER,
                                          ad_cpu(), &error)
                            : NULL;
    ad_tape *tape = vae ? ad_tape_create(ad_cpu(), &error) : NULL;
    const bool ok = tape && run(tape, vae, encodes, argv, &error);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    ad_tape_destroy(tape);
    nn_vae_close(vae);
    return ok ? 0 : 1;
}
