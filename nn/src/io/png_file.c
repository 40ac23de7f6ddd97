#include "png_file.h"

#include <errno.h>
#include <png.h>

static void fail(png_structp png, png_const_charp message)
{
    ad_error_set(png_get_error_ptr(png), "%s", message);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, png_const_charp message)
{
    (void)png, (void)message;
}

static png_form form_of(png_structp png, png_infop info)
{
    int type = png_get_color_type(png, info);
    return (png_form){.width = png_get_image_width(png, info),
                      .height = png_get_image_height(png, info),
                      .colour = type & PNG_COLOR_MASK_COLOR,
                      .alpha =
                          (type & PNG_COLOR_MASK_ALPHA) || png_get_valid(png, info, PNG_INFO_tRNS),
                      .deep = png_get_bit_depth(png, info) == 16};
}

static void read_rows(png_structp png, png_infop info, const png_form *form, unsigned char *values)
{
    png_set_expand(png);
    if (form->colour)
        png_set_gray_to_rgb(png);
    if (form->alpha)
        png_set_add_alpha(png, 0xFFFF, PNG_FILLER_AFTER);
    if (form->deep)
        png_set_expand_16(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    int64_t row_bytes = form->width * png_channels(form) * (form->deep ? 2 : 1);
    if ((int64_t)png_get_rowbytes(png, info) != row_bytes ||
        form_of(png, info).height != form->height)
        png_error(png, "it changed while it was being read");
    for (int64_t row = 0; row < passes * form->height; row++)
        png_read_row(png, values + row % form->height * row_bytes, NULL);
}

/* libpng reports an error by a jump back to here. */
static bool decode(png_structp png, png_infop info, png_form *form, unsigned char *values)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_read_info(png, info);
    if (values)
        read_rows(png, info, form, values);
    else
        *form = form_of(png, info);
    return true;
}

/* Without `values` it sets the form. */
static bool read_png(const char *path, png_form *form, unsigned char *values, ad_error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return ad_error_set(error, "%s: %s", path, strerror(errno));
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, error, fail, ignore_warning);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    bool ok = info ? decode(png, info, form, values) : ad_error_set(error, "out of memory");
    png_destroy_read_struct(&png, &info, NULL);
    fclose(file);
    return ok || ad_error_prefix(error, "%s", path);
}

bool nn_png_read_form(const char *path, png_form *form, ad_error *error)
{
    return read_png(path, form, NULL, error);
}

bool nn_is_png_of_size(const char *path, int64_t height, int64_t width)
{
    png_form form = {0};
    return nn_png_read_form(path, &form, NULL) && form.height == height && form.width == width;
}

bool nn_png_read_values(const char *path, const png_form *form, unsigned char *values,
                        ad_error *error)
{
    png_form wanted = *form;
    return read_png(path, &wanted, values, error);
}

bool nn_png_read_as_shown(const char *path, const png_form *form, unsigned char *values,
                          ad_error *error)
{
    png_image image = {.version = PNG_IMAGE_VERSION};
    bool ok = png_image_begin_read_from_file(&image, path) && image.width == form->width &&
              image.height == form->height;
    image.format = form->colour ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
    image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
    ok = ok && png_image_finish_read(&image, &(png_color){0}, values, 0, NULL);
    png_image_free(&image);
    return ok || ad_error_set(error, "%s: %s", path, image.message);
}
