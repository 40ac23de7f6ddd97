#include "commands.h"
#include "data/given.h"
#include "evaluation.h"

// clang-format off
static const nn_setting options[] = {
    {.name = "label", .type = NN_TEXT, .argument = "FILE", .once = true, .help = "the rows' labels, if labels have a file"},
    {NULL}};
// clang-format on

/* A row with a missing value keeps its place, so that the output lines up with the input. */
static void print_scores(const source *rows, const double *densities)
{
    printf("log_density\n");
    for (int64_t row = 0, next = 0; row < rows->file_rows; row++) {
        const bool is_there = next < rows->all.rows && rows->rows.origins[next] == row;
        const double density = is_there ? densities[next++] : NAN;
        if (isnan(density))
            printf("NA\n");
        else
            printf("%.6g\n", density);
    }
}

static bool run(invocation *call)
{
    session s = {0};
    source rows = {0};
    source_options file = {
        .path = call->line.operands[1], .labels = option_text(call, "label"), .is_scored = true};
    bool ok =
        dialect_of_every_row(call, &file.dialect) &&
        session_open(&s, call, call->line.operands[0]) &&
        (s.run.schema.image.shape.rank == 0 ||
         ad_error_set(call->error, "images have too many dimensions for an exact likelihood")) &&
        source_open(&rows, &s.run.schema, &s.run.model->domain, &file, call->error);
    if (ok)
        mention_unseen_conditions(&s.run, rows.all.given, rows.all.rows, file.path);
    double *densities =
        ok ? log_densities(&s.run, &rows.all, rows.rows.impossible, s.pool, call->error) : NULL;
    if (densities) {
        say("in nats, %s", meanflow_measure(&s.run.schema).text);
        print_scores(&rows, densities);
    }
    ok = densities != NULL;
    free(densities);
    source_destroy(&rows);
    session_close(&s);
    return ok;
}

const command score_command = {
    "score", "RUN FILE", "Print the log-density of each row of a table.", run,
    2,       2,          {options, reading_options, machine_options}};
