/* One PNG or JPEG picture, as a viewer shows it. */
#include "readers.h"

#include <libexif/exif-data.h>
#include <png.h>
#include <turbojpeg.h>

/* Its pixels are in the tape's host memory. */
typedef struct {
    int64_t width, height;
    unsigned char *pixels; /* red, green, blue, and a fourth byte */
    int orientation;       /* EXIF's, from 1 to 8; anything else means upright */
} picture;

enum { PIXEL = 4 };

static bool make_room(picture *p, ad_tape *tape, int64_t width, int64_t height, ad_error *error)
{
    if (width < 1 || height < 1 || width * height > NN_MAX_PICTURE_PIXELS)
        return ad_error_set(error, "it is %lld x %lld, and a picture has 1 to %d pixels",
                            (long long)width, (long long)height, NN_MAX_PICTURE_PIXELS);
    *p = (picture){.width = width,
                   .height = height,
                   .pixels = ad_tape_buffer(tape, (size_t)(width * height * PIXEL))};
    return p->pixels || ad_error_set(error, "out of memory");
}

static bool read_png(picture *p, ad_tape *tape, nn_mapping file, ad_error *error)
{
    png_image image = {.version = PNG_IMAGE_VERSION};
    bool ok = png_image_begin_read_from_memory(&image, file.bytes, file.size) &&
              make_room(p, tape, image.width, image.height, error);
    image.format = PNG_FORMAT_RGBA;
    image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
    ok = ok && png_image_finish_read(&image, NULL, p->pixels, 0, NULL);
    png_image_free(&image);
    if (image.warning_or_error & PNG_IMAGE_ERROR)
        return ad_error_set(error, "%s", image.message);
    for (int64_t i = 0; ok && i < p->width * p->height; i++) {
        unsigned char *pixel = p->pixels + i * PIXEL;
        for (int c = 0; c < 3; c++)
            pixel[c] = (unsigned char)(255 - ((255 - pixel[c]) * pixel[3] + 127) / 255);
    }
    return ok;
}

static int orientation_of(nn_mapping file)
{
    ExifData *data =
        exif_data_new_from_data(file.bytes, (unsigned)least((int64_t)file.size, INT32_MAX));
    const ExifEntry *entry =
        data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : NULL;
    const int orientation =
        entry && entry->size >= 2 ? exif_get_short(entry->data, exif_data_get_byte_order(data)) : 1;
    exif_data_unref(data);
    return orientation;
}

/* A file that is cut short gives only a warning, so warnings fail too. Inks are stored inverted. */
static bool read_jpeg(picture *p, ad_tape *tape, nn_mapping file, ad_error *error)
{
    tjhandle decoder = tjInitDecompress();
    int width = 0, height = 0, sampling = 0, colours = 0;
    bool decodes = decoder && tjDecompressHeader3(decoder, file.bytes, file.size, &width, &height,
                                                  &sampling, &colours) == 0;
    const bool has_room = decodes && make_room(p, tape, width, height, error),
               inks = colours == TJCS_CMYK || colours == TJCS_YCCK;
    if (has_room)
        decodes = tjDecompress2(decoder, file.bytes, file.size, p->pixels, width, 0, height,
                                inks ? TJPF_CMYK : TJPF_RGBX,
                                TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS) == 0;
    if (!decodes)
        ad_error_set(error, "%s", tjGetErrorStr2(decoder));
    if (decoder)
        tjDestroy(decoder);
    if (!decodes || !has_room)
        return false;
    for (int64_t i = 0; inks && i < p->width * p->height; i++) {
        unsigned char *pixel = p->pixels + i * PIXEL;
        for (int c = 0; c < 3; c++)
            pixel[c] = (unsigned char)((pixel[c] * pixel[3] + 127) / 255);
    }
    p->orientation = orientation_of(file);
    return true;
}

/* The contents tell which it is, since a PNG file is often named as a JPEG. */
static bool read_file(picture *p, ad_tape *tape, const char *path, ad_error *error)
{
    nn_mapping file;
    if (!nn_map(&file, path, error))
        return false;
    bool ok = false;
    if (file.size >= 8 && png_sig_cmp(file.bytes, 0, 8) == 0)
        ok = read_png(p, tape, file, error);
    else if (file.size >= 2 && file.bytes[0] == 0xFF && file.bytes[1] == 0xD8)
        ok = read_jpeg(p, tape, file, error);
    else
        ad_error_set(error, "it is neither a PNG nor a JPEG picture");
    nn_unmap(&file);
    return ok || ad_error_prefix(error, "%s", path);
}

static ad_tensor middle_square(const picture *p, ad_tape *tape)
{
    const int64_t side = least(p->width, p->height), top = (p->height - side) / 2,
                  left = (p->width - side) / 2;
    float *values = ad_tape_buffer(tape, (size_t)(side * side * 3) * sizeof(float));
    for (int64_t y = 0; values && y < side; y++)
        for (int64_t x = 0; x < side; x++)
            for (int c = 0; c < 3; c++)
                values[(y * side + x) * 3 + c] =
                    (float)p->pixels[((top + y) * p->width + left + x) * PIXEL + c] / 127.5F - 1;
    return ad_from(tape, AD_F32, AD_SHAPE(1, side, side, 3), values);
}

static ad_tensor upright(ad_tensor image, int orientation)
{
    if (orientation >= 5 && orientation <= 8)
        image = ad_transpose(image, 1, 2);
    if (orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7)
        image = ad_flip(image, 2);
    if (orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8)
        image = ad_flip(image, 1);
    return image;
}

ad_tensor nn_read_picture(ad_tape *tape, const char *path, int64_t side)
{
    const ad_mark mark = ad_tape_mark(tape);
    picture p = {0};
    ad_error error;
    if (!read_file(&p, tape, path, &error))
        return ad_fail(tape, "%s", error.message);
    ad_tensor image =
        upright(ad_resize(middle_square(&p, tape), side, side, AD_BILINEAR_SMOOTH), p.orientation);
    ad_tape_release(mark, &image, 1);
    return image;
}
