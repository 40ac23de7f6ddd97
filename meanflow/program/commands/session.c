#include "commands.h"
#include "run_folder.h"

const option machine_options[] = {
    {"threads", "N", "0", "0 means all processors"},
    {"device", "NAME", "cpu", "cpu, cuda, or cuda-tf32, whose products are quicker and coarser"},
    {NULL}};

bool device_of(invocation *call, const ad_device **device)
{
    return option_is_one_of(call, "device", "cpu|cuda|cuda-tf32") &&
           (*device = ad_device_open(option_text(call, "device"), call->error));
}

bool sampler_of(invocation *call, meanflow_sampling *sampling)
{
    const char *name = option_text(call, "sampler");
    *sampling = (meanflow_sampling){
        name ? meanflow_find_sampler(call->extensions, name, call->error) : NULL};
    return !name || sampling->sampler || blame_usage(call);
}

bool take_note_of_run(invocation *call, const meanflow_run *run)
{
    if (run->step >= 0 && run->step < run->model->settings.steps)
        say("%s has taken only %lld of its %lld steps", call->operands[0], (long long)run->step,
            (long long)run->model->settings.steps);
    return guard_data_of(call->guard, run, call->error);
}

bool session_open(session *s, invocation *call, bool with_rows)
{
    const ad_device *device;
    int64_t threads = 0;
    if (!device_of(call, &device) ||
        !option_integer(call, "threads", 0, MEANFLOW_MAX_THREADS, &threads) ||
        !meanflow_run_load(&s->run, call->operands[0], call->extensions, device, call->error) ||
        !take_note_of_run(call, &s->run))
        return false;
    s->team = meanflow_team_create(device, (int)threads, call->error);
    return s->team &&
           (!with_rows || dataset_load(&s->data, &s->run, call->operands[0], call->error));
}

void session_close(session *s)
{
    dataset_destroy(&s->data);
    meanflow_team_destroy(s->team);
    meanflow_run_destroy(&s->run);
}
