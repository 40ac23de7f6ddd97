#include "commands.h"
#include "data/origin.h"
#include "defaults.h"
#include "progress.h"
#include "ranks.h"
#include "run_folder.h"
#include "signals.h"

#include <float.h>
#include <unistd.h>

// clang-format off
static const nn_setting options[] = {
    {.name = "out", .type = NN_TEXT, .argument = "RUN", .letter = 'o', .help = "the folder for a new run"},
    {.name = "resume", .type = NN_TEXT, .argument = "RUN", .help = "continue a run, with its own data and settings"},
    {.name = "data", .type = NN_TEXT, .argument = "FILE", .once = true, .help = "with --resume: the run's data, if it has moved"},
    {.name = "teacher", .type = NN_TEXT, .argument = "RUN", .once = true, .help = "a run on the same data, for a method that learns from one"},
    {.name = "overwrite", .type = NN_FLAG, .help = "replace a run in that folder, once the new one has finished"},
    {.name = "preset", .type = NN_TEXT, .argument = "A,B,...", .help = "named groups of settings, listed below"},
    {.name = "device", .type = NN_TEXT, .argument = "NAME", .initial = "cpu", .help = "cpu, cuda, or cuda-tf32, whose products are quicker and coarser"},
    {.name = "save-every", .type = NN_TEXT, .argument = "SECONDS", .initial = "30", .help = "between checkpoints"},
    {.name = "profile", .type = NN_FLAG, .help = "print the time that each op took"},
    {.name = "quiet", .type = NN_FLAG, .letter = 'q', .help = "print nothing but errors"},
    {NULL}};
// clang-format on

typedef struct {
    invocation *call;
    training_plan plan;
    run_folder folder;
    job job;
    bool leads;            /* it is rank 0, which alone writes */
    bool is_worth_keeping; /* as a draft: it has a checkpoint from which training can go on */
    const ad_device *device;
    meanflow_run run, teacher;
    dataset data;
    ad_pool *pool;
    nn_trainer *trainer;
    nn_position position;
    progress progress;
    ad_profile *profiles;
} training;

/* ---- Starting ---- */

/* Threads beyond those that the batch can keep busy only add gradients to sum. */
static int64_t default_threads(const training *t, const meanflow_settings *settings)
{
    if (ad_device_batch_factor(t->device) > 1)
        return 1;
    int64_t share_of_host = sysconf(_SC_NPROCESSORS_ONLN) / t->job.on_this_host;
    int64_t busy = settings->batch / t->job.ranks.count / least(settings->shard, 64);
    return (int64_t)fmax(1, (double)least(least(ad_processors(), share_of_host), busy));
}

static bool open_teacher(training *t, const char *folder)
{
    const invocation *call = t->call;
    if (!meanflow_run_load(&t->teacher, folder, call->extensions, t->device, call->error))
        return ad_error_prefix(call->error, "cannot open the teacher");
    t->run.model->teacher = t->teacher.model;
    const meanflow_origin *own = &t->run.origin, *other = &t->teacher.origin;
    if (t->teacher.model->settings.prior != t->run.model->settings.prior)
        return ad_error_set(call->error,
                            "the teacher %s has another --prior, so it starts from other noise; "
                            "train both with --prior fitted",
                            folder);
    if (own->split_seed != other->split_seed ||
        own->rows[MEANFLOW_TRAINING] != other->rows[MEANFLOW_TRAINING])
        return ad_error_set(call->error,
                            "the teacher %s was trained on other data or another split, and may "
                            "know the held-out rows",
                            folder);
    return meanflow_schema_equal(&t->run.schema, &t->teacher.schema) ||
           ad_error_set(call->error,
                        "the teacher %s was trained on other data, or other columns of it", folder);
}

static bool reopen_teacher(training *t)
{
    const meanflow_origin *origin = &t->run.origin;
    const nn_path path = find_file(origin, MEANFLOW_TEACHER_FILE, t->folder.path);
    int64_t checksum = 0;
    return open_teacher(t, nn_folder_of(path.text).text) &&
           nn_checksum_of_file(path.text, &checksum, t->call->error) &&
           is_unchanged(origin, MEANFLOW_TEACHER_FILE, path.text, checksum, t->call->error);
}

static bool create_trainer(training *t, int64_t threads)
{
    ad_error *error = t->call->error;
    t->pool = ad_pool_create(
        t->device, (int)(threads ? threads : default_threads(t, &t->run.model->settings)), error);
    t->trainer = t->pool ? meanflow_trainer_create(t->run.model, &t->data.parts[MEANFLOW_TRAINING],
                                                   t->pool, &t->job.ranks, error)
                         : NULL;
    return t->trainer != NULL;
}

static nn_path checkpoint_of(const training *t)
{
    return nn_file_in(t->folder.work.text, MEANFLOW_CHECKPOINT_FILE);
}

/* A run that is there already stays until this one has finished. */
static bool publish_if_due(training *t)
{
    bool is_due = !t->folder.replaces_a_run || t->run.step == t->run.model->settings.steps;
    return !t->leads || !t->folder.is_draft || !is_due ||
           run_folder_publish(&t->folder, t->call->error);
}

/* Reads the data, and gives the run its origin and a model that is not yet fitted. */
static bool prepare(training *t)
{
    invocation *call = t->call;
    meanflow_settings settings = {0};
    data_request request;
    if (!choose_settings(call, NULL, NULL, &settings) ||
        !data_request_of(call, t->plan.data, &request))
        return false;
    apply_presets_to_data(call, &request);
    request.main.columns.plain = settings.prior != MEANFLOW_CELLS;
    if (!dataset_read(&t->data, &t->run, &request, call->error) ||
        !choose_settings(call, &t->data, &t->run.schema, &settings))
        return false;
    settings.seed += t->plan.seed_offset;
    settings.threads = settings.threads ? settings.threads : default_threads(t, &settings);
    t->run.model = meanflow_model_create(&settings, &t->data.domain, call->extensions, t->device,
                                         AD_F32, call->error);
    if (!t->run.model || !check_all_apply(call, &settings, t->run.model))
        return false;
    if (!t->run.model->objective->needs_teacher)
        return true;

    const char *teacher = option_text(call, "teacher");
    if (!teacher)
        return misuse(call, "the method %s needs --teacher RUN", settings.method);
    const nn_path checkpoint = nn_file_in(teacher, MEANFLOW_CHECKPOINT_FILE);
    int64_t checksum = 0;
    return open_teacher(t, teacher) && guard_input(call->guard, checkpoint.text, call->error) &&
           nn_checksum_of_file(checkpoint.text, &checksum, call->error) &&
           note_file(&t->run.origin, MEANFLOW_TEACHER_FILE, checkpoint.text, checksum, call->error);
}

/* Nothing is written until the data and the settings have proved sound. */
static bool start_anew(training *t)
{
    invocation *call = t->call;
    /* Learning the choices takes a while, so what can be seen of the folder is checked first. */
    if (!prepare(t) ||
        (t->leads &&
         !run_folder_is_free(t->folder.path, option_given(call, "overwrite"), call->error)))
        return false;
    if (!t->plan.quiet && t->leads)
        describe_data(stderr, &t->run);
    if (t->run.model->chooser)
        say("learning the cells and the choices");
    if (t->run.model->matcher)
        say("learning the features in which the last steps match samples to the data");
    const double began = ad_clock();
    if (!meanflow_model_fit(t->run.model, &t->data.parts[MEANFLOW_TRAINING], call->error) ||
        !create_trainer(t, t->run.model->settings.threads))
        return false;
    if (t->run.model->chooser || t->run.model->matcher)
        t->run.seconds = t->position.seconds = ad_clock() - began;
    defer_signals(true);
    return !t->leads || (run_folder_claim(&t->folder, call->guard, option_given(call, "overwrite"),
                                          t->data.domain.image.rank > 0, call->error) &&
                         make_paths_relative(&t->run.origin, t->folder.path, call->error) &&
                         meanflow_run_save(&t->run, t->folder.work.text,
                                           nn_trainer_optimiser(t->trainer), call->error));
}

static void training_destroy(training *t)
{
    free(t->profiles);
    nn_trainer_destroy(t->trainer);
    ad_pool_destroy(t->pool);
    dataset_destroy(&t->data);
    meanflow_run_destroy(&t->run);
    meanflow_run_destroy(&t->teacher);
}

static bool check_same_run(const meanflow_run *asked, const meanflow_run *stored,
                           const char *folder, ad_error *error)
{
    const meanflow_origin *a = &asked->origin, *b = &stored->origin;
    if (memcmp(a->checksums, b->checksums, sizeof a->checksums) != 0)
        return ad_error_set(error, "%s was trained on other data", folder);
    if (memcmp(a->rows, b->rows, sizeof a->rows) != 0 || a->split_seed != b->split_seed ||
        !meanflow_schema_equal(&asked->schema, &stored->schema))
        return ad_error_set(error, "%s was trained with other options for its data", folder);
    meanflow_description wanted, found;
    for (int i = 0; meanflow_describe_setting(&asked->model->settings, i, &wanted) &&
                    meanflow_describe_setting(&stored->model->settings, i, &found);
         i++)
        if (!same(wanted.value, found.value) && !same(wanted.name, "threads") &&
            !(same(wanted.name, "steps") && same(wanted.value, "0")))
            return ad_error_set(error, "%s was trained with other options: --%s %s", folder,
                                found.name, found.value);
    return true;
}

bool check_same_training(invocation *call, training_plan plan)
{
    training t = {.call = call,
                  .plan = plan,
                  .device = ad_cpu(),
                  .job = {.ranks.count = 1, .on_this_host = 1}};
    meanflow_run stored = {0};
    bool was_muted = mute(true);
    bool ok = prepare(&t) &&
              meanflow_run_load(&stored, plan.folder, call->extensions, ad_cpu(), call->error) &&
              check_same_run(&t.run, &stored, plan.folder, call->error);
    mute(was_muted);
    meanflow_run_destroy(&stored);
    training_destroy(&t);
    return ok;
}

static bool resume(training *t)
{
    invocation *call = t->call;
    ad_error *error = call->error;
    t->is_worth_keeping = true;
    const char *work = t->folder.work.text, *folder = t->folder.path;
    if ((t->leads && !run_folder_reopen(&t->folder, error)) ||
        !meanflow_run_load(&t->run, work, call->extensions, t->device, error))
        return false;
    if (t->folder.replaces_a_run)
        say("going on with the new run in %s, which will replace the one in %s", work, folder);
    int64_t threads = t->run.model->settings.threads;
    if (option_given(call, "threads") &&
        !option_integer(call, "threads", 0, AD_MAX_THREADS, &threads))
        return false;
    if (!guard_data_of(call->guard, &t->run, folder, error) ||
        !may_write_run(&t->folder, call->guard, t->run.schema.image.shape.rank > 0, error))
        return false;
    if (has_stored_rows(&t->run, folder) && !check_absolute_files(&t->run.origin, error))
        return false;
    if (t->run.origin.paths[MEANFLOW_TEACHER_FILE] && !reopen_teacher(t))
        return false;
    t->data.skips_test_file = true;
    return dataset_load(&t->data, &t->run, folder, t->plan.data, error) &&
           create_trainer(t, threads) &&
           nn_checkpoint_load(checkpoint_of(t).text, nn_trainer_optimiser(t->trainer), &t->position,
                              error);
}

/* Each rank reads the data, or the run, for itself. */
static bool check_ranks_agree(const training *t)
{
    const nn_ranks *ranks = &t->job.ranks;
    const meanflow_origin *origin = &t->run.origin;
    const double own[] = {(double)origin->checksums[MEANFLOW_DATA_FILE],
                          (double)origin->checksums[MEANFLOW_LABEL_FILE], (double)t->run.step,
                          (double)t->run.model->parameters.size,
                          (double)t->run.model->settings.steps};
    double sums[LENGTH(own)];
    memcpy(sums, own, sizeof own);
    if (ranks->count > 1 && !ranks->sum(sums, AD_F64, LENGTH(own), t->call->error))
        return false;
    for (int i = 0; i < LENGTH(own); i++)
        if (sums[i] != own[i] * ranks->count)
            return ad_error_set(
                t->call->error,
                "the ranks see different data or checkpoints; give every host the same files");
    return true;
}

static void announce(const training *t)
{
    const meanflow_model *model = t->run.model;
    if (t->plan.resumes)
        describe_data(stderr, &t->run);
    if (model->chooser)
        say("choices: %s", meanflow_describe_choices(model).text);
    if (!ad_device_has_precision(ad_tape_device(ad_pool_tape(t->pool, 0)),
                                 (ad_precision)model->settings.precision))
        say("this device has no bfloat16 instructions, so training uses float32");
    nn_text ranks = {""};
    if (t->job.ranks.count > 1)
        nn_append(&ranks, " on each of %d ranks", t->job.ranks.count);
    say("training %s: %s with %lld parameters, batch %lld, %d thread%s%s", model->settings.method,
        model->settings.model, (long long)meanflow_network_size(model),
        (long long)model->settings.batch, ad_pool_size(t->pool),
        ad_pool_size(t->pool) > 1 ? "s" : "", ranks.text);
}

/* ---- Training ---- */

static void profile(const training *t, bool on)
{
    for (int i = 0; t->profiles && i < ad_pool_size(t->pool); i++)
        ad_tape_profile(ad_pool_tape(t->pool, i), on ? &t->profiles[i] : NULL);
}

static void print_profile(const training *t, double thread_seconds)
{
    ad_profile all = {0};
    for (int i = 0; i < ad_pool_size(t->pool); i++)
        ad_profile_merge(&all, &t->profiles[i]);
    double rest = thread_seconds;
    printf("%-14s %10s %10s %10s %6s  %s\n", "op", "calls", "forward s", "backward s", "share",
           "scope");
    for (const ad_profile_row *row = all.rows; row < all.rows + all.count; row++) {
        double seconds = row->forward_seconds + row->backward_seconds;
        printf("%-14s %10lld %10.3f %10.3f %5.1f%%  %s\n", row->op, (long long)row->calls,
               row->forward_seconds, row->backward_seconds, 100 * seconds / thread_seconds,
               row->scope ? row->scope : "");
        rest -= seconds;
    }
    printf("%-47s %5.1f%%\n", "the tape itself, drawing batches, and waiting",
           100 * rest / thread_seconds);
}

/* A finite step can still leave weights that overflow. They must not replace a good checkpoint. */
static bool check_velocities(void *context, bool *finite, ad_error *error)
{
    training *t = context;
    profile(t, false);
    const meanflow_model *model = t->run.model;
    ad_tape *tape = ad_pool_tape(t->pool, 0);
    ad_tape_reset(tape);
    meanflow_batch b = meanflow_draw_batch(model, &t->data.parts[MEANFLOW_TRAINING], tape, 0, 0,
                                           model->settings.shard < 16 ? 1 : 16, true);
    *finite =
        isfinite(ad_item(ad_sum_all(ad_square(meanflow_velocity(&b.frozen, b.noise, b.r, b.t)))));
    profile(t, true);
    t->is_worth_keeping |= *finite;
    return ad_tape_ok(tape, error);
}

static bool watch_step(void *context, const nn_report *reports, nn_text *remark, ad_error *error)
{
    training *t = context;
    t->run.step = t->position.step;
    t->run.seconds = t->position.seconds;
    profile(t, false);
    bool ok = progress_update(&t->progress, &reports[0], remark, error);
    profile(t, true);
    return ok;
}

static bool take_steps(training *t, double save_every, bool quiet, bool *stopped)
{
    const nn_path checkpoint = checkpoint_of(t);
    t->position.settings_checksum = (int64_t)t->run.settings_checksum;
    const nn_loop loop = {.checkpoint = checkpoint.text,
                          .save_every = fmax(save_every, DBL_MIN), /* here 0 means every step */
                          .progress = quiet ? NULL : stderr,
                          .position = &t->position,
                          .context = t,
                          .after_step = watch_step,
                          .before_save = check_velocities,
                          .should_stop = is_stop_requested};
    profile(t, true);
    bool ok = nn_trainer_run(t->trainer, &loop, t->call->error);
    profile(t, false);
    t->is_worth_keeping &= !nn_trainer_diverged(t->trainer);
    t->run.step = t->position.step;
    *stopped = ok && t->run.step < t->run.model->settings.steps;
    return ok;
}

static bool train(training *t, bool quiet, bool *stopped)
{
    invocation *call = t->call;
    double save_every = 0;
    if (!device_of(call, &t->device) || !option_real(call, "save-every", 0, 1e9, &save_every) ||
        !(t->plan.resumes ? resume(t) : start_anew(t)) || !check_ranks_agree(t) ||
        !publish_if_due(t))
        return false;
    if (!quiet)
        announce(t);
    if (t->leads && !progress_begin(&t->progress, &t->run, &t->data, t->folder.work.text,
                                    call->extensions, t->pool, call->error))
        return false;
    if (t->leads && option_given(call, "profile") &&
        !(t->profiles = nn_allocate(ad_pool_size(t->pool), sizeof(ad_profile), call->error)))
        return false;

    defer_signals(true);
    double seconds_before = t->run.seconds;
    bool ok = take_steps(t, save_every, quiet, stopped) && publish_if_due(t);
    progress_end(&t->progress);
    if (ok && t->profiles)
        print_profile(t, (t->run.seconds - seconds_before) * ad_pool_size(t->pool));
    if (ok && !*stopped)
        say("%s: %lld step%s in %.1f s", t->folder.path, (long long)t->run.step,
            t->run.step > 1 ? "s" : "", t->run.seconds);
    return ok;
}

bool train_model(invocation *call, training_plan plan)
{
    const char *path = plan.folder;
    training t = {.call = call, .plan = plan, .folder = run_folder_at(path)};
    if (!job_join(&t.job, call->error))
        return false;
    t.leads = t.job.ranks.rank == 0;
    bool quiet = !t.leads || plan.quiet, was_muted = mute(quiet), stopped = false;
    bool ok = train(&t, quiet, &stopped);
    progress_end(&t.progress);
    mute(was_muted);
    run_folder_close(&t.folder, !t.is_worth_keeping);
    defer_signals(false);
    job_leave(&t.job, ok ? NULL : call->error);
    if (ok && stopped)
        ok = ad_error_set(
            call->error, "stopped and saved at step %lld%s; continue with: train --resume %s",
            (long long)t.run.step,
            t.folder.is_draft ? ", and the old run stays until this one ends" : "", path);
    training_destroy(&t);
    return ok;
}

static bool run(invocation *call)
{
    const nn_options *line = &call->line;
    const bool quiet = option_given(call, "quiet");
    if (!option_given(call, "resume")) {
        if (line->operand_count != 1 || !option_given(call, "out") || option_given(call, "data"))
            return misuse(call, "train needs DATA and --out RUN, or --resume RUN");
        return train_model(call, (training_plan){.data = line->operands[0],
                                                 .folder = option_text(call, "out"),
                                                 .quiet = quiet});
    }
    for (int i = 0; i < line->count; i++) {
        const char *name = line->given[i].setting->name;
        if (!nn_is_listed(name, strlen(name),
                          "resume|data|threads|device|save-every|profile|quiet"))
            return misuse(call, "--resume keeps the run's data and settings, so it takes no --%s",
                          name);
    }
    if (line->operand_count > 0)
        return misuse(call, "--resume keeps the run's data, so it takes no DATA");
    return train_model(call, (training_plan){.data = option_text(call, "data"),
                                             .folder = option_text(call, "resume"),
                                             .resumes = true,
                                             .quiet = quiet});
}

const command train_command = {
    "train",
    "DATA --out RUN",
    "Train a model.\nDATA is a text table, a .npy array, images, or a built-in set: spiral, "
    "clusters, checkerboard,\nknot, swiss-roll or grasps.",
    run,
    0,
    1,
    {options, column_options, data_options, reading_options},
    .takes_settings = true};
