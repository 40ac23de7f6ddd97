/* Loads a run once and samples from it, in the data's units.
 *
 *   embed RUN [GIVEN_VALUE]... */
#include <dualtape/meanflow.h>
#include <stdlib.h>

enum { MOST = 64 };

static bool print_samples(meanflow_generator *generator, char **values, int count, ad_error *error)
{
    const meanflow_schema *schema = &meanflow_generator_run(generator)->schema;
    int64_t size = meanflow_generator_row_size(generator);
    if (size > MOST || count != schema->given)
        return ad_error_set(error, "this needs a small table's run, and its %d given values",
                            (int)schema->given);
    double given[MOST], row[MOST];
    for (int i = 0; i < count; i++) {
        char *end;
        given[i] = strtod(values[i], &end);
        if (end == values[i] || *end != '\0')
            return ad_error_set(error, "'%s' is not a number", values[i]);
    }

    for (uint64_t seed = 0; seed < 3; seed++) {
        meanflow_request request = {.count = 1, .seed = seed, .given = count > 0 ? given : NULL};
        if (!meanflow_generator_draw(generator, &request, row, NULL, error))
            return false;
        for (const meanflow_column *column = schema->columns; column < schema->columns + size;
             column++)
            printf("%s=%.4g ", column->name, row[column->position]);
        printf("\n");
    }
    return true;
}

int main(int argc, char **argv)
{
    ad_error error = {"usage: embed RUN [GIVEN_VALUE]..."};
    meanflow_generator *generator =
        argc > 1 ? meanflow_generator_open(argv[1], NULL, ad_cpu(), 1, &error) : NULL;
    bool ok = generator && print_samples(generator, argv + 2, argc - 2, &error);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    meanflow_generator_close(generator);
    return ok ? 0 : 1;
}
