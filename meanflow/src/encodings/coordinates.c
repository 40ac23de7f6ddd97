/* The columns as they stand, on a manifold that the program has added. */
#include "encoding.h"

static bool space(placed_factor f, const meanflow_extensions *extensions, manifold *made,
                  ad_error *error)
{
    const meanflow_space *own = meanflow_find_space(extensions, f.factor->space, error);
    if (!own)
        return false;
    *made = own->make(f.count);
    return made->point_size == f.count ||
           ad_error_set(error, "the manifold %s cannot have %lld coordinates", own->name,
                        (long long)f.count);
}

const meanflow_encoding coordinates_encoding = {.name = "coordinates",
                                                .measure = "unit of the manifold's volume",
                                                .fewest = 1,
                                                .space = space,
                                                .describe = describe_by_name};
