#include "latents.h"
#include "data/origin.h"
#include "run_folder.h"
#include "signals.h"

/* ---- Encoding ---- */

typedef struct {
    const nn_pictures *pictures;
    const nn_vae *encoder;
    int64_t side;
} encoding_job;

static bool write_latents(FILE *stream, const void *context, ad_error *error)
{
    const encoding_job *job = context;
    const nn_vae_size size = nn_vae_size_of(job->encoder);
    const int64_t side = job->side / size.shrink, values = side * side * 2 * size.channels,
                  count = job->pictures->count;
    ad_tape *tape = ad_tape_create(ad_cpu(), error);
    if (!tape)
        return false;
    ad_tape_set_threads(tape, 0);
    nn_write_npy_header(stream, "<f4", count, AD_SHAPE(side, side, 2 * size.channels));
    double last_said = ad_clock();
    for (int64_t i = 0; i < count && !ad_tape_error(tape) && !ferror(stream); i++) {
        ad_tape_reset(tape);
        ad_tensor latent =
            nn_vae_encode(job->encoder, nn_read_picture(tape, job->pictures->paths[i], job->side));
        float *row = BUFFER(tape, float, values);
        if (ad_read(latent, AD_F32, row, values))
            fwrite(row, sizeof(float), (size_t)values, stream);
        if (ad_clock() - last_said > 30) {
            say("encoded %lld of %lld pictures", (long long)i + 1, (long long)count);
            last_said = ad_clock();
        }
    }
    const bool ok = ad_tape_ok(tape, error);
    ad_tape_destroy(tape);
    return ok;
}

static void read_one(void *pictures, ad_tape *tape, int64_t i)
{
    nn_read_picture(tape, ((const nn_pictures *)pictures)->paths[i], 1);
}

/* Encoding is slow, so a damaged picture is found before it begins. */
static bool check_pictures(const nn_pictures *pictures, ad_error *error)
{
    ad_pool *pool = ad_pool_create(ad_cpu(), 0, error);
    const bool ok = pool && ad_pool_run(pool, read_one, (void *)pictures, pictures->count, error);
    ad_pool_destroy(pool);
    return ok;
}

static bool read_or_encode(nn_images *set, const encoding_job *job, int64_t vae_checksum,
                           ad_error *error)
{
    const nn_vae_size size = nn_vae_size_of(job->encoder);
    if (job->side % size.shrink != 0)
        return ad_error_set(error, "this VAE needs a --size that is a multiple of %lld",
                            (long long)size.shrink);
    int64_t checksum = 0;
    nn_text name = {""};
    nn_path path;
    if (!nn_pictures_checksum(job->pictures, &checksum, error))
        return false;
    nn_append(&name, "latents-%08llx-%lld-%08llx-%lld.npy", (long long)checksum,
              (long long)job->pictures->count, (long long)vae_checksum, (long long)job->side);
    if (!file_in_cache(name.text, &path, error))
        return false;
    if (!nn_file_exists(path.text)) {
        say("encoding %lld pictures, whose latents are kept in %s", (long long)job->pictures->count,
            path.text);
        expect_write(path.text);
        if (!check_pictures(job->pictures, error) ||
            !nn_write_file(path.text, write_latents, job, error))
            return false;
    }
    set->latent_scale = size.scale;
    if (!nn_images_read(set, path.text, "last", error))
        return ad_error_prefix(error, "delete this file of the cache, to have it made again");
    set->checksum = checksum;
    return true;
}

bool encode_pictures(nn_images *set, const char *pictures, vae_choice vae, int64_t *vae_checksum,
                     ad_error *error)
{
    if (!nn_is_folder(pictures))
        return ad_error_set(error, "%s: --vae needs a folder of pictures", pictures);
    nn_pictures list = {.ignores = is_preview_of_a_run};
    nn_vae *encoder = nn_pictures_list(&list, pictures, error)
                          ? nn_vae_open(vae.folder, NN_VAE_ENCODER, ad_cpu(), error)
                          : NULL;
    bool ok = encoder && nn_checksum_of_file(nn_file_in(vae.folder, NN_VAE_WEIGHTS_FILE).text,
                                             vae_checksum, error);
    if (ok) {
        const int64_t side =
            vae.side > 0 ? vae.side : vae.latent_side * nn_vae_size_of(encoder).shrink;
        ok = read_or_encode(set,
                            &(encoding_job){.pictures = &list, .encoder = encoder, .side = side},
                            *vae_checksum, error);
    }
    set->note = list.note;
    set->labels = list.labels;
    list.labels = (nn_table){0};
    nn_vae_close(encoder);
    nn_pictures_destroy(&list);
    return ok;
}

int64_t checksum_of_pictures(const char *folder)
{
    nn_pictures list = {.ignores = is_preview_of_a_run};
    int64_t checksum = -1;
    if (nn_pictures_list(&list, folder, NULL))
        nn_pictures_checksum(&list, &checksum, NULL);
    nn_pictures_destroy(&list);
    return checksum;
}

/* ---- Decoding ---- */

bool decoder_open(picture_decoder *d, const meanflow_run *run, const char *folder,
                  const char *moved_to, const ad_device *device, int threads, ad_error *error)
{
    d->format = run->schema.image;
    if (!run->origin.paths[MEANFLOW_VAE_FILE])
        return !moved_to || ad_error_set(error, "the run was trained without --vae");
    nn_path vae;
    if (!find_vae(&run->origin, folder, moved_to, &vae, error))
        return false;
    d->vae = nn_vae_open(vae.text, NN_VAE_DECODER, device, error);
    d->tape = d->vae ? ad_tape_create(device, error) : NULL;
    if (!d->tape)
        return false;
    ad_tape_set_threads(d->tape, threads);
    const int64_t *sides = run->schema.image.shape.dims, shrink = nn_vae_size_of(d->vae).shrink;
    d->latent = AD_SHAPE(1, sides[0], sides[1], sides[2]);
    d->format = (nn_image_format){.shape = AD_SHAPE(shrink * sides[0], shrink * sides[1], 3),
                                  .bytes = true,
                                  .offset = 127.5,
                                  .scale = 127.5};
    return ad_tape_ok(d->tape, error);
}

void decoder_close(picture_decoder *d)
{
    ad_tape_destroy(d->tape);
    nn_vae_close(d->vae);
}

/* From the last on, so that no picture overwrites a latent that is still to come. */
bool decode_rows(const picture_decoder *d, double *rows, int64_t count, ad_error *error)
{
    if (!d->vae)
        return true;
    const int64_t size = ad_shape_count(d->format.shape), latent_size = ad_shape_count(d->latent);
    if (latent_size > size)
        return ad_error_set(error, "this VAE's latents are larger than its pictures");
    for (int64_t i = count - 1; i >= 0; i--) {
        ad_tape_reset(d->tape);
        ad_tensor picture = nn_vae_decode(
            d->vae, ad_from_doubles(d->tape, AD_F32, d->latent, rows + i * latent_size));
        if (!isfinite(ad_item(ad_sum_all(picture))))
            ad_fail(d->tape, "the VAE gives a picture that is not finite");
        if (!ad_read(
                ad_round(ad_affine(ad_clamp(picture, -1, 1), d->format.scale, d->format.offset)),
                AD_F64, rows + i * size, size))
            return ad_tape_ok(d->tape, error);
    }
    return true;
}
