/* The initial values of parameters. */
#include "small.h"

nn_start nn_map_start(ad_shape shape, nn_scaling scaling, nn_distribution distribution)
{
    /* A convolution's taps count on both sides. */
    const double count = (double)ad_shape_count(shape);
    const double in = shape.rank > 1 ? count / (double)shape.dims[shape.rank - 1] : count;
    const double out = shape.rank > 1 ? count / (double)shape.dims[shape.rank - 2] : count;
    const double variances[] = {
        [NN_LECUN] = 1 / in, [NN_HE] = 2 / in, [NN_XAVIER] = 2 / (in + out)};
    return (nn_start){.deviation = (unsigned)scaling <= NN_XAVIER ? sqrt(variances[scaling]) : NAN,
                      .is_map = true,
                      .distribution = distribution};
}

void nn_set_start(nn_parameters *parameters, const char *names, nn_start start)
{
    bool found = false;
    for (nn_entry *e = parameters->entries; e < parameters->entries + parameters->count; e++) {
        if (!nn_is_named(names, e->name.text))
            continue;
        start.is_map = e->start.is_map;
        e->start = start;
        found = true;
    }
    if (!found)
        nn_refuse(parameters, "no parameter is named %s", names);
}

void nn_set_map_start(nn_parameters *parameters, const char *names, nn_scaling scaling,
                      nn_distribution distribution)
{
    bool found = false;
    for (nn_entry *e = parameters->entries; e < parameters->entries + parameters->count; e++) {
        if (!e->start.is_map || !nn_is_named(names, e->name.text))
            continue;
        e->start = nn_map_start(e->parameter.shape, scaling, distribution);
        found = true;
    }
    if (!found)
        nn_refuse(parameters, "no map is named %s", names);
}

/* ---- Draws of mean 0 and deviation 1 ---- */

/* Each round draws again those beyond the cut, which are 1 in 22. */
static ad_tensor truncated_normal(ad_tape *tape, ad_key key, ad_dtype dtype, ad_shape shape)
{
    const double cut = 2, deviation_after_cut = 0.8796256610342398;
    const ad_mark mark = ad_tape_mark(tape);
    ad_tensor x = ad_normal(tape, key, dtype, shape);
    for (uint64_t round = 0; round < 5; round++) {
        x = ad_where(ad_below(ad_abs(x), cut), x,
                     ad_normal(tape, ad_fold(key, round), dtype, shape));
        ad_tape_release(mark, &x, 1);
    }
    return ad_scale(ad_clamp(x, -cut, cut), 1 / deviation_after_cut);
}

/* The signs of r make q uniform among orthogonal matrices (Mezzadri, 2007). */
static ad_tensor orthogonal(ad_tape *tape, ad_key key, ad_dtype dtype, ad_shape shape)
{
    const int64_t out = shape.rank > 0 ? shape.dims[shape.rank - 1] : 1;
    const int64_t in = ad_shape_count(shape) / out, shorter = least(in, out),
                  longer = in + out - shorter;
    ad_tensor r, q = ad_qr(ad_normal(tape, key, dtype, AD_SHAPE(longer, shorter)), &r);
    q = ad_scale(ad_mul(q, ad_sign(ad_diagonal(r))), sqrt((double)longer));
    return ad_reshape(in < out ? ad_transpose(q, 0, 1) : q, shape);
}

static ad_tensor draw(ad_tape *tape, ad_key key, ad_dtype dtype, const nn_entry *entry)
{
    const ad_shape shape = entry->parameter.shape;
    if (ad_shape_count(shape) == 0)
        return ad_full(tape, dtype, shape, 0);
    if (!isfinite(entry->start.mean + entry->start.deviation))
        return ad_fail(tape, "the start of %s is not finite", entry->name.text);
    switch (entry->start.distribution) {
    case NN_NORMAL:
        return ad_normal(tape, key, dtype, shape);
    case NN_UNIFORM:
        return ad_affine(ad_uniform(tape, key, dtype, shape), 2 * sqrt(3), -sqrt(3));
    case NN_TRUNCATED_NORMAL:
        return truncated_normal(tape, key, dtype, shape);
    case NN_ORTHOGONAL:
        return orthogonal(tape, key, dtype, shape);
    }
    return ad_fail(tape, "the start of %s has no known distribution", entry->name.text);
}

bool nn_initialise(const nn_parameters *parameters, const ad_device *device, ad_dtype dtype,
                   ad_key key, ad_block *weights, ad_error *error)
{
    *weights = (ad_block){0};
    if (parameters->failed)
        return ad_error_set(error, "%s", parameters->error.message);
    key = ad_fold_name(key, "initial weights");
    ad_tape *tape = ad_tape_create(device, error);
    bool ok = tape && ad_block_create(weights, device, dtype, parameters->size, error);
    for (int i = 0; ok && i < parameters->count; i++) {
        const nn_entry *entry = &parameters->entries[i];
        ad_block part = ad_block_slice(*weights, entry->parameter.offset,
                                       ad_shape_count(entry->parameter.shape));
        ad_tensor standard = draw(tape, ad_fold(key, (uint64_t)i), dtype, entry);
        ad_block_assign(part, ad_affine(standard, entry->start.deviation, entry->start.mean));
        ok = ad_tape_ok(tape, error);
        ad_tape_reset(tape);
    }
    ad_tape_destroy(tape);
    if (!ok)
        ad_block_destroy(weights);
    return ok;
}
