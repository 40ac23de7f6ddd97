/* A step has three rounds for the team: differentiate the shards, sum the gradients, and update. In
 * the last two, each member works on its own part of the flat blocks. */
#include "sums.h"

#include <dualtape/meanflow.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { LOSS, WEIGHTED_LOSS, LOSS_SUMS };
enum { MAIN, RIVAL };

typedef struct {
    double losses[LOSS_SUMS];
    double products[3]; /* main.main, main.rival and rival.rival, over its part */
    char padding[64];   /* members write at once, so they must not share cache lines */
} member;

struct meanflow_trainer {
    meanflow_model *model;
    meanflow_data data;
    meanflow_team *team;
    meanflow_ranks ranks;
    nn_optimiser optimiser;
    ad_block gradients[MEANFLOW_MOST_TOTALS]; /* MAIN is the optimiser's */
    meanflow_sums *sums;
    void *exchange; /* a block's worth of host memory, for the ranks' sum */
    int size, gradient_count;
    int64_t group, jump_rows;

    int64_t step;
    double norm, pcgrad[2];
    member members[];
};

/* Any other shapes would broadcast to a wrong sum. */
static void check_loss(const meanflow_objective *objective, meanflow_loss loss, ad_tape *tape,
                       int64_t rows)
{
    if (ad_tape_of(loss.rows) != tape || ad_count(loss.rows) != rows)
        ad_fail(tape, "the objective %s must give one loss for each row", objective->name);
    if (!ad_is_none(loss.rival) && (!objective->has_rival || ad_count(loss.rival) != rows))
        ad_fail(tape,
                "the objective %s must give a rival only with has_rival, and then one for each row",
                objective->name);
    if (!ad_is_none(loss.weight) && ad_count(loss.weight) != 1 &&
        !ad_shape_equal(ad_shape_of(loss.weight), ad_shape_of(loss.rows)))
        ad_fail(tape,
                "the objective %s gives the losses %s and the weight %s, which must be one "
                "number or have their shape",
                objective->name, ad_describe(ad_dtype_of(loss.rows), ad_shape_of(loss.rows)).text,
                ad_describe(ad_dtype_of(loss.weight), ad_shape_of(loss.weight)).text);
}

static void differentiate_shard(meanflow_trainer *trainer, int index, ad_tape *tape, int64_t first,
                                int64_t count, bool jumps)
{
    const meanflow_model *model = trainer->model;
    const meanflow_settings *settings = &model->settings;
    const meanflow_objective *objective = model->objective;
    meanflow_batch batch =
        meanflow_draw_batch(model, &trainer->data, tape, trainer->step, first, count, jumps);
    meanflow_loss loss = (jumps ? objective->jump : objective->instant)(&batch);
    check_loss(objective, loss, tape, count);

    /* In units of the paths' squared speed, the gradient's size does not depend on the data's. */
    double power = objective->unweighted ? 0 : settings->weight_power,
           mean = 1 / (double)settings->batch;
    double unit = pow(*model->statistics.squared_speed, power - 1);
    ad_tensor weighted = meanflow_adaptive_weight(
        loss.rows, power, settings->weight_offset * *model->statistics.squared_speed);
    weighted = ad_scale(ad_sum_all(ad_is_none(loss.weight)
                                       ? weighted
                                       : ad_mul(weighted, ad_stop_gradient(loss.weight))),
                        mean);
    meanflow_sums_add(trainer->sums, index, MAIN, ad_scale(weighted, unit));
    if (objective->has_rival && !ad_is_none(loss.rival))
        meanflow_sums_add(trainer->sums, index, RIVAL,
                          ad_scale(ad_sum_all(loss.rival), mean * unit));
    member *m = &trainer->members[index];
    m->losses[LOSS] += mean * ad_item(ad_sum_all(loss.rows));
    m->losses[WEIGHTED_LOSS] += ad_item(weighted);
}

typedef struct {
    int64_t first, count;
} span;

static span cut(span whole, int64_t part, int64_t parts)
{
    int64_t start = whole.count * part / parts;
    return (span){whole.first + start, whole.count * (part + 1) / parts - start};
}

/* Cuts this member's share of `rows` rows, from `first` on, into nearly equal shards of whole
 * groups. */
static void differentiate_share(meanflow_trainer *trainer, int64_t index, ad_tape *tape,
                                int64_t first, int64_t rows, bool jumps)
{
    int64_t group = trainer->group;
    span share = cut(cut((span){0, rows / group}, trainer->ranks.rank, trainer->ranks.count), index,
                     trainer->size);
    int64_t most = meanflow_shard_rows(trainer->model) > group
                       ? meanflow_shard_rows(trainer->model) / group
                       : 1;
    int64_t shards = (share.count + most - 1) / most;
    for (int64_t i = 0; i < shards && !ad_tape_error(tape); i++) {
        span shard = cut(share, i, shards);
        ad_tape_reset(tape);
        differentiate_shard(trainer, (int)index, tape, first + shard.first * group,
                            shard.count * group, jumps);
    }
}

static void differentiate(void *context, ad_tape *tape, int64_t index)
{
    meanflow_trainer *trainer = context;
    member *m = &trainer->members[index];
    m->losses[LOSS] = m->losses[WEIGHTED_LOSS] = 0;
    differentiate_share(trainer, index, tape, 0, trainer->jump_rows, true);
    differentiate_share(trainer, index, tape, trainer->jump_rows,
                        trainer->model->settings.batch - trainer->jump_rows, false);
    meanflow_sums_finish(trainer->sums, (int)index);
}

static ad_block part_of(const meanflow_trainer *trainer, int gradient, int64_t index)
{
    return nn_block_part(trainer->gradients[gradient], (int)index, trainer->size);
}

static void measure(void *context, ad_tape *tape, int64_t index)
{
    meanflow_trainer *trainer = context;
    double *products = trainer->members[index].products;
    ad_block main = part_of(trainer, MAIN, index), rival = part_of(trainer, RIVAL, index);
    products[0] = ad_block_dot(tape, main, main);
    products[1] = rival.memory ? ad_block_dot(tape, main, rival) : 0;
    products[2] = rival.memory ? ad_block_dot(tape, rival, rival) : 0;
}

static void gather(void *context, ad_tape *tape, int64_t index)
{
    meanflow_trainer *trainer = context;
    meanflow_sums_gather(trainer->sums, (int)index, tape);
    if (trainer->ranks.count == 1)
        measure(context, tape, index);
}

static void join_rivals(void *context, ad_tape *tape, int64_t index)
{
    const meanflow_trainer *trainer = context;
    ad_block_drain(tape, part_of(trainer, MAIN, index), trainer->pcgrad[0],
                   part_of(trainer, RIVAL, index), trainer->pcgrad[1]);
}

static void update(void *context, ad_tape *tape, int64_t index)
{
    const meanflow_trainer *trainer = context;
    nn_optimiser_step_part(&trainer->optimiser, tape, trainer->step, trainer->norm, (int)index,
                           trainer->size);
}

static bool run_round(meanflow_trainer *trainer, meanflow_job job, ad_error *error)
{
    return meanflow_team_run(trainer->team, job, trainer, trainer->size, error);
}

static bool sum_over_ranks(meanflow_trainer *trainer, double losses[LOSS_SUMS], ad_error *error)
{
    for (int gradient = 0; gradient < trainer->gradient_count; gradient++) {
        ad_block block = trainer->gradients[gradient];
        if (!ad_block_read(block, trainer->exchange, error) ||
            !trainer->ranks.sum(trainer->exchange, block.dtype, block.count, error) ||
            !ad_block_write(block, trainer->exchange, error))
            return false;
    }
    return trainer->ranks.sum(losses, AD_F64, LOSS_SUMS, error) &&
           run_round(trainer, measure, error);
}

bool meanflow_trainer_gradient(meanflow_trainer *trainer, int64_t step, meanflow_report *report,
                               ad_error *error)
{
    trainer->step = step;
    if (!run_round(trainer, differentiate, error) || !run_round(trainer, gather, error))
        return false;
    double losses[LOSS_SUMS] = {0}, products[3] = {0}, *f = trainer->pcgrad;
    for (int i = 0; i < trainer->size; i++)
        for (int j = 0; j < LOSS_SUMS; j++)
            losses[j] += trainer->members[i].losses[j];
    if (trainer->ranks.count > 1 && !sum_over_ranks(trainer, losses, error))
        return false;
    for (int i = 0; i < trainer->size; i++)
        for (int j = 0; j < 3; j++)
            products[j] += trainer->members[i].products[j];

    meanflow_pcgrad(products, f);
    double squared_norm =
        f[0] * f[0] * products[0] + 2 * f[0] * f[1] * products[1] + f[1] * f[1] * products[2];
    /* Weights can run away for thousands of steps before anything overflows. */
    double top_speed = *trainer->model->statistics.top_speed,
           highest_loss = top_speed > 0 ? 1e6 * top_speed * top_speed : INFINITY;
    trainer->norm = losses[LOSS] < highest_loss && isfinite(losses[LOSS] + losses[WEIGHTED_LOSS])
                        ? sqrt(fabs(squared_norm))
                        : NAN;
    if (report)
        *report =
            (meanflow_report){losses[LOSS], losses[WEIGHTED_LOSS], trainer->norm,
                              products[2] > 0 ? products[1] / sqrt(products[0] * products[2]) : NAN,
                              !isfinite(trainer->norm)};
    return trainer->gradient_count == 1 || run_round(trainer, join_rivals, error);
}

bool meanflow_trainer_step(meanflow_trainer *trainer, int64_t step, meanflow_report *report,
                           ad_error *error)
{
    return meanflow_trainer_gradient(trainer, step, report, error) &&
           run_round(trainer, update, error);
}

/* ---- Setting up ---- */

static bool plan_rows(meanflow_trainer *trainer, ad_error *error)
{
    const meanflow_objective *objective = trainer->model->objective;
    const meanflow_settings *settings = &trainer->model->settings;
    trainer->group = objective->group > 1 ? objective->group : 1;
    if (trainer->data.rows < 1 || (!objective->jump && !objective->instant))
        return ad_error_set(error, "training needs rows, and an objective with a loss");
    if (settings->batch % trainer->group != 0)
        return ad_error_set(error, "the method %s needs a batch that is a multiple of %lld",
                            objective->name, (long long)trainer->group);
    double share = !objective->jump ? 0 : !objective->instant ? 1 : settings->jump_share;
    int64_t groups = settings->batch / trainer->group;
    trainer->jump_rows =
        (share > 0 ? llround(fmax(1, share * (double)groups)) : 0) * trainer->group;
    return !objective->distils || trainer->jump_rows < settings->batch ||
           ad_error_set(error,
                        "the method %s learns from the data only on rows with r = t; lower the "
                        "jump-share or raise the batch",
                        objective->name);
}

static bool create_blocks(meanflow_trainer *trainer, ad_error *error)
{
    meanflow_model *model = trainer->model;
    const meanflow_settings *s = &model->settings;
    const ad_block weights = model->weights;
    trainer->optimiser = (nn_optimiser){
        .settings = {.rate = fmax(s->rate, DBL_MIN), /* here a 0 is meant, not forgotten */
                     .warmup = s->warmup,
                     .steps = s->steps,
                     .final_share = s->final_rate,
                     .beta1 = 0.9,
                     .beta2 = fmax(s->beta2, DBL_MIN),
                     .weight_decay = s->weight_decay,
                     .clip = s->clip,
                     .average_decay = s->ema,
                     .muon = s->optimiser == MEANFLOW_MUON},
        .parameters = &model->parameters,
        .weights = weights,
        .average = model->average.memory == weights.memory ? (ad_block){0} : model->average};
    if (!nn_optimiser_create(&trainer->optimiser, error))
        return false;
    trainer->gradients[MAIN] = trainer->optimiser.gradients;
    if (model->objective->has_rival && !ad_block_create(&trainer->gradients[RIVAL], weights.device,
                                                        weights.dtype, weights.count, error))
        return false;
    trainer->sums = meanflow_sums_create(model, trainer->gradients, trainer->gradient_count,
                                         trainer->size, error);
    if (!trainer->sums)
        return false;
    if (trainer->ranks.count > 1)
        trainer->exchange = reallocarray(NULL, (size_t)weights.count, ad_dtype_size(weights.dtype));
    return trainer->ranks.count == 1 || trainer->exchange ||
           ad_error_set(error, "out of memory for the ranks' gradients");
}

meanflow_trainer *meanflow_trainer_create(meanflow_model *model, const meanflow_data *data,
                                          meanflow_team *team, const meanflow_ranks *ranks,
                                          ad_error *error)
{
    int size = meanflow_team_size(team);
    meanflow_trainer *trainer = calloc(1, sizeof *trainer + (size_t)size * sizeof(member));
    if (!trainer) {
        ad_error_set(error, "out of memory for the trainer");
        return NULL;
    }
    *trainer =
        (meanflow_trainer){model,        *data,
                           team,         ranks ? *ranks : (meanflow_ranks){.count = 1},
                           .size = size, .gradient_count = model->objective->has_rival ? 2 : 1};
    if (plan_rows(trainer, error) && create_blocks(trainer, error))
        return trainer;
    meanflow_trainer_destroy(trainer);
    return NULL;
}

void meanflow_trainer_destroy(meanflow_trainer *trainer)
{
    if (!trainer)
        return;
    nn_optimiser_destroy(&trainer->optimiser);
    ad_block_destroy(&trainer->gradients[RIVAL]);
    meanflow_sums_destroy(trainer->sums);
    free(trainer->exchange);
    free(trainer);
}

const nn_optimiser *meanflow_trainer_optimiser(const meanflow_trainer *trainer)
{
    return &trainer->optimiser;
}
