#include "commands.h"
#include "defaults.h"
#include "progress.h"
#include "ranks.h"
#include "run_folder.h"
#include "signals.h"

#include <unistd.h>

static const option options[] = {
    {"out", "RUN", NULL, "the folder for a new run", 'o'},
    {"resume", "RUN", NULL, "continue a run, with its own data and settings"},
    {"overwrite", NULL, NULL, "replace a run in that folder, once the new one has finished"},
    {"preset", "A,B,...", NULL, "named groups of settings, listed below"},
    {"device", "NAME", "cpu", "cpu, cuda, or cuda-tf32, whose products are quicker and coarser"},
    {"save-every", "SECONDS", "30", "between checkpoints"},
    {"profile", NULL, NULL, "print the time that each op took"},
    {"quiet", NULL, NULL, "print nothing but errors", 'q'},
    {NULL}};

typedef struct {
    invocation *call;
    run_folder folder;
    job job;
    bool leads;            /* it is rank 0, which alone writes */
    bool is_worth_keeping; /* as a draft: it has a checkpoint from which training can go on */
    const ad_device *device;
    meanflow_run run;
    dataset data;
    meanflow_team *team;
    meanflow_trainer *trainer;
    progress progress;
    ad_profile *profiles;
} training;

/* ---- Starting ---- */

/* Threads beyond those that the batch can keep busy only add gradients to sum. */
static int64_t default_threads(const training *t, const meanflow_settings *settings)
{
    if (ad_device_breadth(t->device) > 1)
        return 1;
    int64_t share_of_host = sysconf(_SC_NPROCESSORS_ONLN) / t->job.on_this_host;
    int64_t busy = settings->batch / t->job.ranks.count / least(settings->shard, 64);
    return (int64_t)fmax(1, (double)least(least(meanflow_processors(), share_of_host), busy));
}

static bool create_trainer(training *t, int64_t threads)
{
    ad_error *error = t->call->error;
    t->team = meanflow_team_create(
        t->device, (int)(threads ? threads : default_threads(t, &t->run.model->settings)), error);
    t->trainer = t->team ? meanflow_trainer_create(t->run.model, &t->data.parts[MEANFLOW_TRAINING],
                                                   t->team, &t->job.ranks, error)
                         : NULL;
    return t->trainer != NULL;
}

static bool save(training *t)
{
    if (!t->leads)
        return true;
    ad_error *error = t->call->error;
    if (!meanflow_run_save(&t->run, t->folder.work.text, meanflow_trainer_optimiser(t->trainer),
                           error))
        return false;
    t->is_worth_keeping = t->run.step > 0;
    return true;
}

/* A run that is there already stays until this one has finished. */
static bool publish_if_due(training *t)
{
    bool is_due = !t->folder.replaces_a_run || t->run.step == t->run.model->settings.steps;
    return !t->leads || !t->folder.is_draft || !is_due ||
           run_folder_publish(&t->folder, t->call->error);
}

static bool read_command_line(invocation *call, dataset *data, meanflow_run *run,
                              meanflow_settings *settings)
{
    if (call->operand_count != 1 || !option_given(call, "out"))
        return misuse(call, "train needs DATA and --out RUN, or --resume RUN");
    return choose_settings(call, NULL, NULL, settings) &&
           dataset_read(data, run, call, call->operands[0]) &&
           choose_settings(call, data, &run->schema, settings);
}

/* Nothing is written until the data and the settings have proved sound. */
static bool start_anew(training *t)
{
    invocation *call = t->call;
    meanflow_settings settings = {0};
    if (!read_command_line(call, &t->data, &t->run, &settings))
        return false;
    settings.threads = settings.threads ? settings.threads : default_threads(t, &settings);
    t->run.model = meanflow_model_create(&settings, &t->data.domain, call->extensions, t->device,
                                         AD_F32, call->error);
    if (!t->run.model ||
        !meanflow_model_fit(t->run.model, &t->data.parts[MEANFLOW_TRAINING], call->error) ||
        !create_trainer(t, settings.threads))
        return false;
    defer_signals(true);
    return !t->leads ||
           (run_folder_claim(&t->folder, call->guard, option_given(call, "overwrite"),
                             t->data.domain.image.rank > 0, call->error) &&
            dataset_save(&t->data, &t->run, t->folder.work.text, call->error) && save(t));
}

bool check_same_training(invocation *call, const char *folder)
{
    dataset data = {0};
    meanflow_run asked = {0}, stored = {0};
    meanflow_settings settings = {0};
    bool was_muted = mute(true);
    bool ok = read_command_line(call, &data, &asked, &settings) &&
              meanflow_run_load(&stored, folder, call->extensions, ad_cpu(), call->error);
    mute(was_muted);
    if (ok && (memcmp(asked.origin.checksums, stored.origin.checksums,
                      sizeof stored.origin.checksums) != 0 ||
               memcmp(asked.origin.rows, stored.origin.rows, sizeof stored.origin.rows) != 0))
        ok = ad_error_set(call->error, "%s was trained on other data", folder);
    meanflow_description wanted, found;
    for (int i = 0; ok && meanflow_describe_setting(&settings, i, &wanted); i++) {
        meanflow_describe_setting(&stored.model->settings, i, &found);
        if (!same(wanted.value, found.value) && !same(wanted.name, "threads"))
            ok = ad_error_set(call->error, "%s was trained with other options: --%s %s", folder,
                              found.name, found.value);
    }
    dataset_destroy(&data);
    meanflow_run_destroy(&asked);
    meanflow_run_destroy(&stored);
    return ok;
}

static bool resume(training *t)
{
    invocation *call = t->call;
    ad_error *error = call->error;
    for (int i = 0; i < call->count; i++) {
        const char *name = call->given[i].name;
        if (!is_listed(name, strlen(name), "resume|threads|device|save-every|profile|quiet"))
            return misuse(call, "--resume keeps the run's data and settings, so it takes no --%s",
                          name);
    }
    if (call->operand_count > 0)
        return misuse(call, "--resume keeps the run's data, so it takes no DATA");
    t->is_worth_keeping = true;
    const char *work = t->folder.work.text;
    if ((t->leads && !run_folder_reopen(&t->folder, error)) ||
        !meanflow_run_load(&t->run, work, call->extensions, t->device, error))
        return false;
    if (t->folder.replaces_a_run)
        say("going on with the new run in %s, which will replace the one in %s", work,
            t->folder.path);
    int64_t threads = t->run.model->settings.threads;
    return option_integer(call, "threads", 0, MEANFLOW_MAX_THREADS, &threads) &&
           guard_data_of(call->guard, &t->run, error) &&
           may_write_run(&t->folder, call->guard, t->run.schema.image.shape.rank > 0, error) &&
           check_tables_unchanged(&t->run, error) && dataset_load(&t->data, &t->run, work, error) &&
           create_trainer(t, threads) &&
           meanflow_run_load_optimiser(&t->run, work, meanflow_trainer_optimiser(t->trainer),
                                       error);
}

/* Each rank reads the data, or the run, for itself. */
static bool check_ranks_agree(const training *t)
{
    const meanflow_ranks *ranks = &t->job.ranks;
    const meanflow_origin *origin = &t->run.origin;
    const double own[] = {(double)origin->checksums[MEANFLOW_DATA_FILE],
                          (double)origin->checksums[MEANFLOW_LABEL_FILE], (double)t->run.step,
                          (double)t->run.model->parameters.size};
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
    describe_data(stderr, &t->run);
    phrase ranks = {""};
    if (t->job.ranks.count > 1)
        extend(&ranks, " on each of %d ranks", t->job.ranks.count);
    say("training %s: %s with %lld parameters, batch %lld, %d thread%s%s", model->settings.method,
        model->settings.model, (long long)model->parameters.size, (long long)model->settings.batch,
        meanflow_team_size(t->team), meanflow_team_size(t->team) > 1 ? "s" : "", ranks.text);
}

/* ---- Training ---- */

static void profile(const training *t, bool on)
{
    for (int i = 0; t->profiles && i < meanflow_team_size(t->team); i++)
        ad_tape_profile(meanflow_team_tape(t->team, i), on ? &t->profiles[i] : NULL);
}

static void print_profile(const training *t, double thread_seconds)
{
    ad_profile all = {0};
    for (int i = 0; i < meanflow_team_size(t->team); i++)
        ad_profile_merge(&all, &t->profiles[i]);
    double rest = thread_seconds;
    printf("%-14s %10s %10s %10s %6s\n", "op", "calls", "forward s", "backward s", "share");
    for (const ad_profile_row *row = all.rows; row < all.rows + all.count; row++) {
        double seconds = row->forward_seconds + row->backward_seconds;
        printf("%-14s %10lld %10.3f %10.3f %5.1f%%\n", row->op, (long long)row->calls,
               row->forward_seconds, row->backward_seconds, 100 * seconds / thread_seconds);
        rest -= seconds;
    }
    printf("%-47s %5.1f%%\n", "the tape itself, drawing batches, and waiting",
           100 * rest / thread_seconds);
}

/* A finite step can still leave weights that overflow. They must not replace a good checkpoint. */
static bool check_velocities(const training *t, bool *finite)
{
    const meanflow_model *model = t->run.model;
    ad_tape *tape = meanflow_team_tape(t->team, 0);
    ad_tape_reset(tape);
    meanflow_batch b = meanflow_draw_batch(model, &t->data.parts[MEANFLOW_TRAINING], tape, 0, 0,
                                           model->settings.shard < 16 ? 1 : 16, true);
    *finite =
        isfinite(ad_item(ad_sum_all(ad_square(meanflow_velocity(&b.frozen, b.noise, b.r, b.t)))));
    return ad_tape_ok(tape, t->call->error);
}

static bool take_steps(training *t, double save_every, bool *stopped)
{
    ad_error *error = t->call->error;
    meanflow_run *run = &t->run;
    const meanflow_ranks *ranks = &t->job.ranks;
    for (double last_saved = ad_clock(); run->step < run->model->settings.steps && !*stopped;) {
        meanflow_report report = {0};
        double began = ad_clock();
        profile(t, true);
        if (!meanflow_trainer_step(t->trainer, run->step + 1, &report, error)) {
            t->is_worth_keeping &= !report.skipped;
            return false;
        }
        profile(t, false);
        run->step++;
        run->seconds += ad_clock() - began;

        double stops = is_stop_requested();
        if ((ranks->count > 1 && !ranks->sum(&stops, AD_F64, 1, error)) ||
            (t->leads && !progress_update(&t->progress, &report, error)))
            return false;
        bool finished = run->step == run->model->settings.steps;
        *stopped = stops > 0 && !finished;
        bool last = finished || *stopped;
        if (!t->leads || (!last && ad_clock() - last_saved < save_every))
            continue;
        bool sound = false;
        if (!report.skipped && !check_velocities(t, &sound))
            return false;
        if (!sound && last) {
            t->is_worth_keeping = false;
            return ad_error_set(error, "training diverged in its last step; try a lower rate");
        }
        if (sound && !save(t))
            return false;
        last_saved = ad_clock();
    }
    return true;
}

static bool train(training *t, bool quiet, bool *stopped)
{
    invocation *call = t->call;
    double save_every = 0;
    if (!device_of(call, &t->device) || !option_real(call, "save-every", 0, 1e9, &save_every) ||
        !(option_given(call, "resume") ? resume(t) : start_anew(t)) || !check_ranks_agree(t) ||
        !publish_if_due(t))
        return false;
    if (!quiet)
        announce(t);
    if (t->leads &&
        !progress_begin(&t->progress, &t->run, &t->data, t->folder.work.text, t->team, call->error))
        return false;
    if (t->leads && option_given(call, "profile") &&
        !(t->profiles = allocate(meanflow_team_size(t->team), sizeof(ad_profile), call->error)))
        return false;

    defer_signals(true);
    double seconds_before = t->run.seconds;
    bool ok = take_steps(t, save_every, stopped) && publish_if_due(t);
    progress_end(&t->progress);
    if (ok && t->profiles)
        print_profile(t, (t->run.seconds - seconds_before) * meanflow_team_size(t->team));
    if (ok && !*stopped)
        say("%s: %lld steps in %.1f s", t->folder.path, (long long)t->run.step, t->run.seconds);
    return ok;
}

static bool run(invocation *call)
{
    const char *path = option_text(call, option_given(call, "resume") ? "resume" : "out");
    training t = {call, run_folder_at(path ? path : "")};
    if (!job_join(&t.job, call->error))
        return false;
    t.leads = t.job.ranks.rank == 0;
    bool quiet = !t.leads || option_given(call, "quiet"), was_muted = mute(quiet), stopped = false;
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

    free(t.profiles);
    meanflow_trainer_destroy(t.trainer);
    meanflow_team_destroy(t.team);
    dataset_destroy(&t.data);
    meanflow_run_destroy(&t.run);
    return ok;
}

const command train_command = {
    "train",
    "DATA --out RUN",
    "Train a model.\nDATA is a text table, a .npy array, images, or a built-in set: spiral, "
    "clusters, checkerboard,\nknot, swiss-roll or grasps.",
    run,
    0,
    1,
    {options, data_options, reading_options},
    .takes_settings = true};
