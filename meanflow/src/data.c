#include "small.h"

void meanflow_read_point(const meanflow_data *data, int64_t size, int64_t row, float *point)
{
    if (data->points)
        memcpy(point, data->points + meanflow_stored_row(data, row) * size,
               (size_t)size * sizeof(float));
    else
        data->read_point(data->source, meanflow_stored_row(data, row), point);
}

meanflow_rows meanflow_fetch(const meanflow_domain *domain, const meanflow_data *data,
                             const int64_t *rows, int64_t count, ad_tape *tape, ad_dtype dtype)
{
    const int64_t size = domain->space.point_size, given_size = domain->given;
    if ((!data->points && !data->read_point) || (given_size > 0 && !data->given) ||
        (domain->classes > 0 && !data->labels))
        return (meanflow_rows){
            ad_fail(tape, "the data lacks the points, conditions or labels that the model needs")};
    if (ad_shape_count(AD_SHAPE(count, size + given_size)) < 0)
        return (meanflow_rows){ad_fail(tape, "cannot fetch %lld rows", (long long)count)};
    float *points = ad_tape_buffer(tape, (size_t)(count * size) * sizeof(float));
    float *given = ad_tape_buffer(tape, (size_t)(count * given_size) * sizeof(float));
    int32_t *labels = ad_tape_buffer(tape, (size_t)count * sizeof(int32_t));

    for (int64_t i = 0; labels && i < count; i++) {
        int64_t row = rows ? rows[i] : i;
        if (row < 0 || row >= data->rows)
            return (meanflow_rows){ad_fail(tape, "the data has no row %lld", (long long)row)};
        meanflow_read_point(data, size, row, points + i * size);
        row = meanflow_stored_row(data, row);
        if (given_size > 0)
            memcpy(given + i * given_size, data->given + row * given_size,
                   (size_t)given_size * sizeof(float));
        labels[i] = domain->classes > 0 ? data->labels[row] : 0;
    }
    meanflow_rows fetched = {ad_cast(ad_from(tape, AD_F32, AD_SHAPE(count, size), points), dtype)};
    if (given_size > 0)
        fetched.condition.given =
            ad_cast(ad_from(tape, AD_F32, AD_SHAPE(count, given_size), given), dtype);
    if (domain->classes > 0)
        fetched.condition.labels = ad_from(tape, AD_I32, AD_SHAPE(count), labels);
    return fetched;
}

meanflow_rows meanflow_fetch_random(const meanflow_domain *domain, const meanflow_data *data,
                                    ad_key key, int64_t count, ad_tape *tape, ad_dtype dtype)
{
    return meanflow_fetch(domain, data, draw_row_numbers(data, key, count, tape), count, tape,
                          dtype);
}

meanflow_rows meanflow_fetch_range(const meanflow_domain *domain, const meanflow_data *data,
                                   int64_t first, int64_t count, ad_tape *tape, ad_dtype dtype)
{
    count = count < data->rows - first ? count : data->rows - first;
    int64_t *rows = ad_shape_count(AD_SHAPE(count)) >= 0
                        ? ad_tape_buffer(tape, (size_t)count * sizeof(int64_t))
                        : NULL;
    for (int64_t i = 0; rows && i < count; i++)
        rows[i] = first + i;
    return meanflow_fetch(domain, data, rows, count, tape, dtype);
}

ad_tensor meanflow_fetch_ends(const meanflow_domain *domain, const meanflow_data *data, ad_key key,
                              int64_t count, ad_tape *tape, ad_dtype dtype)
{
    if (data->ends->rows < 1 || (data->paired && data->ends->rows != data->rows))
        return ad_fail(tape,
                       "the paths' ends need rows, and if they are paired as many as the data");
    const meanflow_domain points_alone = {.space = domain->space};
    return meanflow_fetch_random(&points_alone, data->ends,
                                 data->paired ? key : ad_fold_name(key, "ends"), count, tape, dtype)
        .points;
}

ad_tensor meanflow_fill_gaps(const manifold *space, ad_tensor points)
{
    return manifold_project_point(
        space, ad_where(ad_equal(points, points), points, ad_scalar_like(points, 0.5)));
}

void meanflow_shuffle(int64_t *items, int64_t count, int64_t chosen, ad_key key)
{
    for (int64_t i = 0; i < chosen && i < count; i++) {
        int64_t other = i + ad_random_index(key, i, count - i), item = items[other];
        items[other] = items[i];
        items[i] = item;
    }
}
