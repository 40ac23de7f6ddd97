#include "shape.h"

#include <stdio.h>
#include <string.h>

int64_t ad_shape_count(ad_shape shape)
{
    return ad_checked_count(&shape);
}

bool ad_shape_equal(ad_shape a, ad_shape b)
{
    bool equal = a.rank == b.rank;
    for (int i = 0; equal && i < a.rank && i < AD_MAX_RANK; i++)
        equal = a.dims[i] == b.dims[i];
    return equal;
}

ad_type_name ad_describe(ad_dtype dtype, ad_shape shape)
{
    static const char *const names[] = {"float32", "float64", "int32"};
    ad_type_name name;
    char *end =
        name.text + sprintf(name.text, "%s[", ad_dtype_size(dtype) ? names[dtype] : "unknown");
    for (int i = 0; i < shape.rank && i < AD_MAX_RANK; i++)
        end += sprintf(end, "%s%lld", i ? ", " : "", (long long)shape.dims[i]);
    sprintf(end, "%s]", shape.rank > AD_MAX_RANK ? ", ..." : "");
    return name;
}

bool ad_shape_join(ad_shape *shape, const ad_shape *other)
{
    int missing = other->rank - shape->rank;
    if (missing > 0) {
        memmove(shape->dims + missing, shape->dims, (size_t)shape->rank * sizeof(int64_t));
        for (int i = 0; i < missing; i++)
            shape->dims[i] = 1;
        shape->rank = other->rank;
    }
    int64_t *dims = shape->dims + (shape->rank - other->rank);
    for (int i = 0; i < other->rank; i++) {
        if (dims[i] == 1)
            dims[i] = other->dims[i];
        else if (other->dims[i] != 1 && other->dims[i] != dims[i])
            return false;
    }
    return true;
}

bool ad_broadcasts_to(const ad_shape *from, const ad_shape *to)
{
    ad_shape joined = *to;
    return ad_shape_count(*from) >= 0 && ad_shape_count(*to) >= 0 && ad_shape_join(&joined, from) &&
           ad_shape_equal(joined, *to);
}

void ad_strides(const ad_shape *from, int rank, int64_t *strides)
{
    int64_t stride = 1;
    for (int i = rank - 1, axis = from->rank - 1; i >= 0; i--, axis--) {
        int64_t size = axis >= 0 ? from->dims[axis] : 1;
        strides[i] = size == 1 ? 0 : stride;
        stride *= size;
    }
}
