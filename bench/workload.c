/* One model on synthetic rows, driven from standard input, for timing and for checks against peers.
 *
 *   workload sphere|HxWxC CLASSES f32|f64 [SETTING=VALUE]...
 *
 * The variable DEVICE names the device. It prints a line after its first step, and one for each
 * command: time SECONDS     the seconds of each step sample ROWS N    the seconds of each of N
 * draws of ROWS one-step samples trace DIR STEPS  writes what a peer needs to repeat the next
 * steps, and their results sgemm            the FLOP/s of large products on all threads */
#include <dualtape/meanflow.h>

#include <stdlib.h>
#include <string.h>

enum { ROWS = 256 };

static ad_error error;
static const ad_device *device;
static meanflow_model *model;
static meanflow_data data;
static ad_pool *pool;
static nn_trainer *trainer;
static ad_tape *tape;
static int64_t step;

static void require(bool ok)
{
    if (ok && (!tape || ad_tape_ok(tape, &error)))
        return;
    fprintf(stderr, "workload: %s\n", error.message);
    exit(EXIT_FAILURE);
}

static meanflow_domain parse_domain(char *text, const char *classes)
{
    meanflow_domain domain = {manifold_sphere(2), .classes = strtoll(classes, NULL, 10)};
    if (strcmp(text, "sphere") == 0)
        return domain;
    for (; text && domain.image.rank < 3; domain.image.rank++)
        domain.image.dims[domain.image.rank] = strtoll(strsep(&text, "x"), NULL, 10);
    domain.space = manifold_euclidean(ad_shape_count(domain.image));
    return domain;
}

static void make_rows(void)
{
    static int32_t labels[ROWS];
    int64_t size = model->domain.space.point_size;
    float *points = malloc((size_t)(ROWS * size) * sizeof(float));
    for (int i = 0; i < ROWS; i++) {
        ad_tape_reset(tape);
        require(points && ad_read(meanflow_noise(model, tape, ad_skip_rows(ad_seed(1), i), 1),
                                  AD_F32, points + i * size, size));
        labels[i] = (int32_t)ad_random_index(ad_seed(2), i, model->domain.classes);
    }
    data = (meanflow_data){ROWS, points, .labels = labels};
}

/* Zero gates would hide most of a network from a check. */
static void disturb_weights(void)
{
    for (int i = 0; i < model->parameters.count; i++) {
        nn_parameter p = model->parameters.entries[i].parameter;
        ad_tensor noise =
            ad_normal(tape, ad_fold(ad_seed(3), (uint64_t)i), model->weights.dtype, p.shape);
        ad_block_assign(ad_block_slice(model->weights, p.offset, ad_count(noise)),
                        ad_add(ad_block_constant(tape, model->weights, p.offset, p.shape),
                               ad_scale(noise, 0.02)));
        require(true);
        ad_tape_reset(tape);
    }
}

static double take_step(void)
{
    nn_report report;
    require(nn_trainer_step(trainer, ++step, &report, &error) &&
            (!report.skipped || ad_error_set(&error, "the loss is not finite")));
    return report.loss;
}

static void time_steps(double seconds)
{
    for (double start = ad_clock(), began = start; began - start < seconds; began = ad_clock()) {
        take_step();
        printf("%.9f ", ad_clock() - began);
    }
}

static void time_sampling(int64_t rows, int64_t draws)
{
    for (int64_t i = 0; i < draws; i++) {
        double began = ad_clock();
        ad_tape_reset(tape);
        meanflow_condition condition = {
            model->domain.classes ? ad_full(tape, AD_I32, AD_SHAPE(rows), 0) : AD_NONE};
        ad_item(ad_sum_all(meanflow_sample(model, tape, (meanflow_sampling){0}, condition,
                                           ad_seed((uint64_t)i), rows)));
        printf("%.9f ", ad_clock() - began);
        require(true);
    }
}

enum { SIDE = 2048 };

static void multiply(void *context, ad_tape *own, int64_t member)
{
    ad_tensor x = ad_full(own, AD_F32, AD_SHAPE(SIDE, SIDE), 1e-3);
    ad_mark mark = ad_tape_mark(own);
    for (int i = 0; i < 12; i++) {
        double began = ad_clock(), *best = (double *)context + member;
        ad_item(ad_slice(ad_reshape(ad_matmul(x, x), AD_SHAPE(-1)), 0, 0, 1));
        double rate = 2.0 * SIDE * SIDE * SIDE / (ad_clock() - began);
        *best = rate > *best ? rate : *best;
        ad_tape_release(mark, NULL, 0);
    }
}

static void time_sgemm(void)
{
    double rates[AD_MAX_THREADS] = {0}, sum = 0;
    require(ad_pool_run(pool, multiply, rates, ad_pool_size(pool), &error));
    for (int i = 0; i < ad_pool_size(pool); i++)
        sum += rates[i];
    printf("%g", sum);
}

static void save_tensors(const char *path, const char *const *names, const ad_tensor *tensors,
                         int count)
{
    nn_parameters layout = {0};
    ad_block block;
    for (int i = 0; i < count; i++)
        nn_declare(&layout, nn_named("%s", names[i]), ad_shape_of(tensors[i]), (nn_start){0});
    require(ad_block_create(&block, device, model->weights.dtype, layout.size, &error));
    for (int i = 0; i < count; i++)
        ad_block_assign(
            ad_block_slice(block, layout.entries[i].parameter.offset, ad_count(tensors[i])),
            tensors[i]);
    require(nn_save(path, &layout, &(nn_group){"", block}, 1, NULL, &error));
    ad_block_destroy(&block);
    nn_parameters_destroy(&layout);
}

static ad_tensor both(ad_tensor jumps, ad_tensor instants)
{
    return ad_concat((ad_tensor[]){jumps, instants}, 2, 0);
}

/* The next step's batch, whose first quarter jumps, with u and du/dt on that quarter. */
static void save_batch(const char *path)
{
    int64_t rows = model->settings.batch;
    ad_tape_reset(tape);
    meanflow_batch a = meanflow_draw_batch(model, &data, tape, step + 1, 0, rows / 4, true);
    meanflow_batch b =
        meanflow_draw_batch(model, &data, tape, step + 1, rows / 4, rows - rows / 4, false);
    manifold_motion motion = meanflow_path(&a, a.t);
    meanflow_derivative d = meanflow_differentiate(&a, motion.point, a.r, a.t, motion.velocity);
    ad_tensor labels = model->domain.classes
                           ? both(a.field.condition.labels, b.field.condition.labels)
                           : ad_full(tape, AD_I32, AD_SHAPE(rows), 0);
    save_tensors(path, (const char *[]){"x", "noise", "r", "t", "labels", "u", "du_dt"},
                 (ad_tensor[]){both(a.x, b.x), both(a.noise, b.noise), both(a.r, b.r),
                               both(a.t, b.t), labels, d.u, d.du_dt},
                 7);
}

static void save_block(const char *folder, const char *name, ad_block block)
{
    require(nn_save(nn_file_in(folder, name).text, &model->parameters, &(nn_group){"", block}, 1,
                    NULL, &error));
}

/* Prints each step's loss. */
static void trace(const char *folder, int64_t steps)
{
    const nn_optimiser *optimiser = nn_trainer_optimiser(trainer);
    disturb_weights();
    ad_block_fill(tape, optimiser->first_moment, 0);
    ad_block_fill(tape, optimiser->second_moment, 0);
    step = 0;
    save_block(folder, "weights.safetensors", model->weights);
    require(nn_trainer_gradient(trainer, 0, 1, NULL, &error));
    save_block(folder, "gradient.safetensors", optimiser->gradients);
    ad_block_fill(tape, optimiser->gradients, 0);
    while (step < steps) {
        save_batch(nn_file_in(folder, nn_named("batch%d.safetensors", (int)step).text).text);
        printf("%.17g ", take_step());
    }
}

static void obey(char *line)
{
    const char *name = strsep(&line, " \n"), *first = line ? strsep(&line, " \n") : "";
    int64_t second = line ? strtoll(line, NULL, 10) : 0;
    if (strcmp(name, "time") == 0)
        time_steps(strtod(first, NULL));
    else if (strcmp(name, "sample") == 0)
        time_sampling(strtoll(first, NULL, 10), second);
    else if (strcmp(name, "trace") == 0)
        trace(first, second);
    else if (strcmp(name, "sgemm") == 0)
        time_sgemm();
    else
        require(ad_error_set(&error, "there is no command %s", name));
}

int main(int argc, char **argv)
{
    require(
        argc >= 4 ||
        ad_error_set(&error, "usage: workload sphere|HxWxC CLASSES f32|f64 [SETTING=VALUE]..."));
    meanflow_domain domain = parse_domain(argv[1], argv[2]);
    require((device = ad_device_open(getenv("DEVICE") ? getenv("DEVICE") : "cpu", &error)));
    meanflow_settings settings = meanflow_default_settings();
    for (int i = 4; i < argc; i++) {
        char *value = argv[i], *name = strsep(&value, "=");
        require(value ? meanflow_set(&settings, name, value, &error)
                      : meanflow_apply_preset(&settings, name, &error));
    }
    require((tape = ad_tape_create(device, &error)) &&
            (model = meanflow_model_create(&settings, &domain, NULL, device,
                                           strcmp(argv[3], "f64") == 0 ? AD_F64 : AD_F32, &error)));
    make_rows();
    require((pool = ad_pool_create(device, (int)settings.threads, &error)) &&
            (trainer = meanflow_trainer_create(model, &data, pool, NULL, &error)));

    char line[4096];
    printf("%g\n", take_step());
    while (fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
        obey(line);
        printf("\n");
    }
    nn_trainer_destroy(trainer);
    ad_pool_destroy(pool);
    return EXIT_SUCCESS;
}
