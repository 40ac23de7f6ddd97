#include "defaults.h"

static bool is_setting(const char *name)
{
    meanflow_settings defaults = meanflow_default_settings();
    meanflow_description d;
    for (int i = 0; meanflow_describe_setting(&defaults, i, &d); i++)
        if (same(d.name, name))
            return true;
    return false;
}

static bool apply_presets(invocation *call, meanflow_settings *settings)
{
    bool ok = true;
    for (int i = 0; ok && i < call->count; i++) {
        word_list presets;
        if (!split_list(&presets, same(call->given[i].name, "preset") ? call->given[i].value : NULL,
                        ',', call->error))
            ok = false;
        for (int j = 0; ok && j < presets.count; j++)
            ok =
                meanflow_apply_preset(settings, presets.items[j], call->error) || blame_usage(call);
        word_list_destroy(&presets);
    }
    return ok;
}

/* An option that nothing would read is a mistake. A program's own part may read any setting. */
static bool check_all_are_read(invocation *call, const meanflow_settings *s, const dataset *data,
                               const meanflow_schema *schema)
{
    const meanflow_domain *domain = &data->domain;
    bool has_angles = false, has_quaternions = false;
    for (int i = 0; i < schema->factor_count; i++) {
        meanflow_encoding encoding = schema->factors[i].encoding;
        has_angles |= encoding == MEANFLOW_ANGLES || encoding == MEANFLOW_LATITUDE_LONGITUDE ||
                      encoding == MEANFLOW_ROTATION_VECTOR;
        has_quaternions |= encoding == MEANFLOW_WXYZ;
    }
    bool own_model = !meanflow_find_network(NULL, s->model, NULL);
    bool own_method = !meanflow_find_objective(NULL, s->method, NULL);
    const meanflow_objective *objective =
        meanflow_find_objective(call->extensions, s->method, NULL);
    const struct {
        const char *names, *reader;
        bool is_read;
    } rules[] = {
        {"angles", "a manifold with angles; see --manifold", has_angles},
        {"quaternion", "a manifold with quaternions; see --manifold", has_quaternions},
        {"channels", "an array of images", domain->image.rank > 0},
        {"delimiter|decimal|header|first-row|last-row", "a text table",
         data->main.is_text || data->test.is_text},
        {"test-label", "--test", option_given(call, "test")},
        {"heads|patch", "--model dit", own_model || same(s->model, "dit")},
        {"levels|dropout", "--model unet", own_model || same(s->model, "unet")},
        {"from-noise|robustness", "--method lagrangian",
         own_method || same(s->method, "lagrangian")},
        {"jump-share", "a method that learns both jumps and velocities",
         objective->jump && objective->instant},
        {"weight-power|weight-offset", "a method that takes the adaptive weight",
         !objective->unweighted},
        {"time-mean|time-deviation", "--times logit-normal", s->times == MEANFLOW_LOGIT_NORMAL},
        {"label-dropout", "data with labels", domain->classes > 0},
        {"guidance-from|guidance-to", "--guidance", s->guidance != 1 || s->kappa != 0}};
    for (int i = call->shared; i < call->count; i++) {
        const char *name = call->given[i].name;
        for (int j = 0; j < LENGTH(rules); j++)
            if (!rules[j].is_read && is_listed(name, strlen(name), rules[j].names))
                return misuse(call, "--%s would have no effect: it is for %s", name,
                              rules[j].reader);
    }
    return true;
}

bool choose_settings(invocation *call, const dataset *data, const meanflow_schema *schema,
                     meanflow_settings *settings)
{
    const meanflow_domain *domain = data ? &data->domain : NULL;
    *settings = data ? meanflow_settings_for(domain, data->parts[MEANFLOW_TRAINING].rows)
                     : meanflow_default_settings();
    if (domain && domain->image.rank > 0 && same(option_text(call, "model"), "unet"))
        meanflow_apply_preset(settings, "small-unet", NULL);
    if (!apply_presets(call, settings))
        return false;
    for (int i = 0; i < call->count; i++)
        if (is_setting(call->given[i].name) &&
            !meanflow_set(settings, call->given[i].name, call->given[i].value, call->error))
            return blame_usage(call);
    if (!meanflow_check_settings(settings, call->error) ||
        !meanflow_find_objective(call->extensions, settings->method, call->error) ||
        !meanflow_find_network(call->extensions, settings->model, call->error))
        return blame_usage(call);
    return !domain || check_all_are_read(call, settings, data, schema);
}
