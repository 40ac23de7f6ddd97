/* The meanflow program with an objective that has a setting, an extra head and a teacher. One jump
 * learns to land where several steps of a trained model do.
 *
 *   distil train spiral --method fm --prior fitted --out teacher
 *   distil train spiral --method distil --teacher teacher --teacher-steps 4 --out student */
#include <dualtape/meanflow.h>

typedef struct {
    int64_t teacher_steps;
} options;

static const nn_setting settings[] = {
    {.name = "teacher-steps",
     .type = NN_INTEGER,
     .offset = offsetof(options, teacher_steps),
     .initial = "8",
     .low = 1,
     .high = 100,
     .help = "midpoint steps that the teacher takes for one jump"},
    {NULL}};

static ad_tensor follow_teacher(const meanflow_batch *batch, ad_tensor z)
{
    const options *own = batch->options;
    const double steps = (double)own->teacher_steps;
    for (int64_t i = own->teacher_steps; i > 0; i--)
        z = meanflow_midpoint.step(&batch->teacher, z, (double)(i - 1) / steps, (double)i / steps,
                                   batch->key);
    return z;
}

/* The extra head gives the logarithm of the variance of each coordinate's error. The loss is then a
 * normal likelihood, in which places that the network cannot fit count for less. */
static meanflow_loss jump(const meanflow_batch *batch)
{
    ad_tensor z = batch->noise;
    ad_tensor target = ad_neg(manifold_log(batch->space, z, follow_teacher(batch, z)));
    meanflow_heads heads =
        meanflow_apply(&batch->field, z, meanflow_time(z, 0), meanflow_time(z, 1));
    ad_tensor log_variance = ad_scale(ad_tanh(heads.extra), 3);
    ad_tensor misses =
        ad_mul(ad_square(ad_sub(heads.velocity, target)), ad_exp(ad_neg(log_variance)));
    return (meanflow_loss){.rows = ad_sum(ad_add(misses, log_variance), 1)};
}

static const meanflow_objective distil = {.name = "distil",
                                          .jump = jump,
                                          .unweighted = true,
                                          .settings = settings,
                                          .options_size = sizeof(options),
                                          .extra_heads = 1,
                                          .needs_teacher = true};

int main(int argc, char **argv)
{
    const meanflow_extensions parts = {.objectives =
                                           (const meanflow_objective *const[]){&distil, NULL}};
    return meanflow_main(argc, argv, &parts);
}
