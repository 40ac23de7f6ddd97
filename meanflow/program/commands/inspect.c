#include "commands.h"
#include "run_folder.h"

static bool inspect_run(invocation *call, meanflow_run *run)
{
    if (!meanflow_run_load(run, call->line.operands[0], call->extensions, ad_cpu(), call->error))
        return false;
    const meanflow_model *model = run->model;
    printf("data: %s\n", run->origin.paths[MEANFLOW_DATA_FILE]
                             ? nn_printable(run->origin.paths[MEANFLOW_DATA_FILE]).text
                             : "not recorded");
    describe_data(stdout, run);
    if (run->step >= 0)
        printf("trained: %lld of %lld steps, in %.1f s\n", (long long)run->step,
               (long long)model->settings.steps, run->seconds);
    if (model->chooser)
        printf("choices: %s\n", meanflow_describe_choices(model).text);
    printf("parameters: %lld\n", (long long)meanflow_network_size(model));
    meanflow_description d;
    for (int i = 0; meanflow_describe_setting(&model->settings, i, &d); i++)
        printf("  --%s %s\n", d.name, nn_printable(d.value).text);
    return true;
}

static bool run(invocation *call)
{
    meanflow_run stored = {0};
    dataset data = {0};
    bool of_run = is_run(call->line.operands[0]);
    data_request request;
    bool ok = of_run ? inspect_run(call, &stored)
                     : data_request_of(call, call->line.operands[0], &request) &&
                           dataset_read(&data, &stored, &request, call->error);
    if (ok && !of_run)
        describe_data(stdout, &stored);
    dataset_destroy(&data);
    meanflow_run_destroy(&stored);
    return ok;
}

const command inspect_command = {"inspect",
                                 "DATA|RUN",
                                 "Say how a data file is understood, or what a run holds.",
                                 run,
                                 1,
                                 1,
                                 {column_options, data_options, reading_options}};
