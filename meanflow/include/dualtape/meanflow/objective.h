/* Objectives: functions from some rows of a batch to a loss for each row. */
#ifndef DUALTAPE_MEANFLOW_OBJECTIVE_H
#define DUALTAPE_MEANFLOW_OBJECTIVE_H

#include <dualtape/meanflow/model.h>

AD_BEGIN_API

typedef struct {
    const manifold *space;
    meanflow_field field;   /* the live weights, which take the gradient */
    meanflow_field frozen;  /* the same weights, as constants */
    meanflow_field average; /* their moving average, as constants */
    ad_tensor x, noise;     /* points */
    ad_tensor r, t;         /* [rows, 1] */
    ad_key key;             /* for draws of the objective's own; it counts these rows */
    int64_t step;           /* from 1 */
    double progress;        /* (step - 1) / steps */
    const void *options;    /* the objective's own settings */
    meanflow_field teacher; /* with needs_teacher: a trained model, as constants */
    /* [rows, 1] each: the scale of guidance that the controls ask for, and the times at which it
     * holds; or AD_NONE. meanflow_path takes care of them. */
    struct {
        ad_tensor scale, from, to;
    } guidance;
} meanflow_batch;

typedef struct {
    ad_tensor rows;   /* [rows, 1] */
    ad_tensor second; /* a second loss, or AD_NONE */
    ad_tensor
        weight; /* a constant factor after the adaptive weight: [rows, 1], one number or AD_NONE */
    ad_tensor auxiliary; /* [rows, 1], which gets an adaptive weight of its own and is added; or
                            AD_NONE */
} meanflow_loss;

typedef meanflow_loss (*meanflow_loss_function)(const meanflow_batch *batch);

/* The trainer passes rows with r < t to `jump` and rows with r = t to `instant`, in shares that the
 * settings fix. Without one of the two, the other gets every row. Threads call them at once. */
struct meanflow_objective {
    const char *name;
    meanflow_loss_function jump, instant;
    const meanflow_sampler *sampler; /* NULL for meanflow_jumps */
    bool unweighted;                 /* it takes no adaptive weight */
    bool distils;      /* `jump` learns from u(z, t, t) alone, so it needs rows with r = t */
    bool has_second;   /* PCGrad joins the gradients of the two losses */
    int64_t group;     /* rows come in multiples of this; 0 means 1 */
    bool couples_rows; /* each function gets all of its rows at once, on one thread */
    const nn_setting *settings; /* its own, whose fields lie in a struct of `options_size` bytes */
    size_t options_size;
    int64_t extra_heads; /* that the network must have; see meanflow_apply */
    bool needs_teacher;
    bool has_instant_head; /* the first extra head predicts the velocity at time t, whatever r is */
};

/* One time for each element of `like`, drawn as the settings say. */
ad_tensor meanflow_draw_times(const meanflow_settings *settings, ad_tensor like, ad_key key);
/* The point at time t between x and the noise, and its velocity: the guided one, under guidance. */
manifold_motion meanflow_path(const meanflow_batch *batch, ad_tensor t);
/* The velocity at time t, as a constant: u(z, t, t), or what an instant head gives there. */
ad_tensor meanflow_predicted_velocity(const meanflow_batch *batch, ad_tensor z, ad_tensor t);
/* The tangent v at z, shortened to the speed of the fastest path. The true field is a mean of the
 * paths' velocities, so this leaves a target without noise alone once it is right, and keeps it
 * from running away before. */
ad_tensor meanflow_limit_speed(const meanflow_batch *batch, ad_tensor z, ad_tensor v);
/* |u(z, t, t) - v|^2: the `instant` of most objectives. */
meanflow_loss meanflow_flow_matching(const meanflow_batch *batch);

typedef struct {
    ad_tensor u, du_dt;
    ad_tensor instant; /* as in meanflow_heads */
} meanflow_derivative;

/* u(z, r, t) and its covariant derivative as z moves along w and t grows. One JVP, off the tape. */
meanflow_derivative meanflow_differentiate(const meanflow_batch *batch, ad_tensor z, ad_tensor r,
                                           ad_tensor t, ad_tensor w);
/* |u - stop_gradient(target)|^2, for tangents at z. */
meanflow_loss meanflow_regress(const meanflow_batch *batch, ad_tensor z, ad_tensor u,
                               ad_tensor target);

/* loss / stop_gradient(loss + offset)^power. Unless the power is 0, a negative loss is an error. */
ad_tensor meanflow_adaptive_weight(ad_tensor loss, double power, double offset);

AD_END_API

#endif
