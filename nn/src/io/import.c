/* Filling a block of weights from an archive. Every parameter is first matched with a stored
 * tensor, so that a mistake leaves the block as it was. */
#include "safetensors.h"

/* Where one parameter's values come from. */
typedef struct {
    const nn_stored *stored; /* NULL if it keeps its values */
    bool is_reversed;        /* it is [out, in, size...], where ours is [size..., in, out] */
    int part, parts;
} source;

/* Their shape in our order of axes. Sides of size 1 are dropped for a linear layer. */
static ad_shape in_our_order(const source *s, int our_rank)
{
    const ad_shape theirs = s->stored->shape;
    if (!s->is_reversed)
        return theirs;
    ad_shape shape = {0};
    for (int axis = 2; axis < theirs.rank; axis++)
        if (our_rank > 2 || theirs.dims[axis] != 1)
            shape.dims[shape.rank++] = theirs.dims[axis];
    shape.dims[shape.rank++] = theirs.dims[1];
    shape.dims[shape.rank++] = theirs.dims[0];
    return shape;
}

static ad_shape in_their_order(ad_shape ours)
{
    ad_shape shape = ours;
    for (int axis = 0; axis < ours.rank && ours.rank >= 2; axis++)
        shape.dims[axis] = ours.dims[axis < 2 ? ours.rank - 1 - axis : axis - 2];
    return shape;
}

static nn_text shape_text(ad_shape shape)
{
    nn_text text = {""};
    nn_append(&text, "%s", strchr(ad_describe(AD_F32, shape).text, '['));
    return text;
}

static bool check_source(const source *s, const nn_entry *entry, ad_error *error)
{
    const nn_item *item = (const nn_item *)s->stored;
    if (!nn_check_item(item, true, error))
        return false;
    ad_shape whole = entry->parameter.shape;
    if (s->parts < 1 || s->part < 0 || s->part >= s->parts || (s->parts > 1 && whole.rank == 0))
        return ad_error_set(error, "%s cannot be part %d of %d", entry->name.text, s->part,
                            s->parts);
    if (s->parts > 1)
        whole.dims[whole.rank - 1] *= s->parts;
    if (ad_shape_equal(in_our_order(s, whole.rank), whole))
        return true;
    const bool suits_as_is = s->is_reversed && ad_shape_equal(s->stored->shape, whole);
    return ad_error_set(error, "%s: %s is %s, and the parameter %s needs %s%s", item->shard->path,
                        s->stored->name, shape_text(s->stored->shape).text, entry->name.text,
                        shape_text(s->is_reversed ? in_their_order(whole) : whole).text,
                        suits_as_is ? ", or as_is" : "");
}

static ad_tensor load(const nn_archive *archive, ad_tape *tape, const source *s, ad_shape shape)
{
    ad_tensor x = nn_archive_tensor(archive, tape, s->stored->name);
    if (s->is_reversed) {
        const int rank = s->stored->shape.rank;
        int order[AD_MAX_RANK] = {0};
        for (int axis = 0; axis < rank; axis++)
            order[axis] = axis < rank - 2 ? axis + 2 : rank - 1 - axis;
        x = ad_reshape(ad_permute(x, order), in_our_order(s, shape.rank));
    }
    if (s->parts == 1)
        return x;
    const int64_t width = shape.dims[shape.rank - 1];
    return ad_slice(x, -1, s->part * width, width);
}

static bool fill(const nn_archive *archive, const nn_parameters *parameters, ad_block block,
                 const source *sources, ad_error *error)
{
    ad_tape *tape = ad_tape_create(block.device, error);
    bool ok = tape != NULL;
    for (int i = 0; ok && i < parameters->count; i++) {
        const nn_parameter *p = &parameters->entries[i].parameter;
        if (sources[i].stored)
            ad_block_assign(ad_block_slice(block, p->offset, ad_shape_count(p->shape)),
                            load(archive, tape, &sources[i], p->shape));
        ok = ad_tape_ok(tape, error);
        ad_tape_reset(tape);
    }
    ad_tape_destroy(tape);
    return ok || ad_error_prefix(error, "%s", archive->path);
}

/* Zeroed, for the caller to free; NULL on failure. */
static source *new_sources(const nn_archive *archive, const nn_parameters *parameters,
                           ad_block block, ad_error *error)
{
    source *sources = nn_block_fits(parameters, block, error)
                          ? nn_allocate(parameters->count + 1, sizeof(source), error)
                          : NULL;
    if (!sources)
        ad_error_prefix(error, "%s", archive->path);
    return sources;
}

bool nn_archive_read(const nn_archive *archive, const nn_parameters *parameters, nn_group group,
                     ad_error *error)
{
    source *sources = new_sources(archive, parameters, group.block, error);
    bool ok = sources != NULL;
    for (int i = 0; ok && i < parameters->count; i++) {
        const nn_text name = name_in(group, &parameters->entries[i]);
        sources[i] = (source){.stored = nn_archive_find(archive, name.text), .parts = 1};
        ok = sources[i].stored
                 ? check_source(&sources[i], &parameters->entries[i], error)
                 : ad_error_set(error, "%s: it has no tensor %s", archive->path, name.text);
    }
    ok = ok && fill(archive, parameters, group.block, sources, error);
    free(sources);
    return ok;
}

/* ---- PyTorch's names ---- */

/* Whether the rule fits this name of ours; if so, it sets theirs. */
static bool rename_by(const nn_rename *rule, const char *name, nn_text *theirs)
{
    const char *starred = "";
    int starred_length = 0;
    for (const char *pattern = rule->ours; *pattern; pattern++) {
        if (*pattern == '*') {
            starred = name;
            while (*name && *name != '.' && *name != pattern[1])
                name++;
            starred_length = (int)(name - starred);
        } else if (*pattern != *name++) {
            return false;
        }
    }
    if (*name != '.' && *name != '\0')
        return false;
    const char *star = strchr(rule->theirs, '*');
    *theirs = (nn_text){""};
    if (star)
        nn_append(theirs, "%.*s%.*s", (int)(star - rule->theirs), rule->theirs, starred_length,
                  starred);
    nn_append(theirs, "%s", star ? star + 1 : rule->theirs);
    nn_append(theirs, "%s", name + (*name == '.' && theirs->text[0] == '\0'));
    return true;
}

static const nn_stored *find_with_prefix(const nn_archive *archive, const char *prefix,
                                         const char *name)
{
    nn_text full = {""};
    nn_append(&full, "%s%s", prefix ? prefix : "", name);
    const nn_stored *stored = nn_archive_find(archive, full.text);
    return stored ? stored : nn_archive_find(archive, name);
}

static bool match(source *s, const nn_archive *archive, const nn_entry *entry,
                  const nn_import *import, ad_error *error)
{
    nn_text name = {""};
    nn_rename rule = {0};
    for (int i = 0; i < import->rename_count && !rule.ours; i++)
        if (rename_by(&import->renames[i], entry->name.text, &name))
            rule = import->renames[i];
    if (!rule.ours)
        nn_append(&name, "%s", entry->name.text);
    *s = (source){.stored = find_with_prefix(archive, import->prefix, name.text),
                  .part = rule.part,
                  .parts = rule.parts ? rule.parts : 1};
    char *last = strrchr(name.text, '.');
    if (!s->stored && (same(last, ".gain") || same(last, ".table"))) {
        *last = '\0';
        nn_append(&name, ".weight");
        s->stored = find_with_prefix(archive, import->prefix, name.text);
    }
    if (!s->stored)
        return nn_is_named(import->not_stored, entry->name.text) ||
               ad_error_set(error, "%s: it has no tensor %s, for the parameter %s", archive->path,
                            name.text, entry->name.text);
    s->is_reversed = entry->start.is_map && !rule.as_is && s->stored->shape.rank >= 2;
    return check_source(s, entry, error);
}

/* The first part of a stored tensor that no parameter takes; -1 if all are taken. */
static int first_part_left(const nn_stored *stored, const source *sources, int count)
{
    for (int part = 0, parts = 1; part < parts; part++) {
        int i = 0;
        while (i < count && (sources[i].stored != stored || sources[i].part != part))
            i++;
        if (i == count)
            return part;
        parts = sources[i].parts;
    }
    return -1;
}

/* What is left over usually means a layer or a bias that our model lacks. */
static bool check_all_used(const nn_archive *archive, const source *sources, int count,
                           const char *unused, ad_error *error)
{
    for (int i = 0; i < archive->count; i++) {
        const nn_stored *stored = &archive->items[i].stored;
        const int part = first_part_left(stored, sources, count);
        if (part >= 0 && !nn_is_named(unused, stored->name))
            return ad_error_set(
                error,
                "%s: no parameter takes %s, or its part %d; declare one, or list it as unused",
                archive->path, nn_printable(stored->name).text, part);
    }
    return true;
}

bool nn_archive_import(const nn_archive *archive, const nn_parameters *parameters, ad_block weights,
                       const nn_import *import, ad_error *error)
{
    source *sources = new_sources(archive, parameters, weights, error);
    bool ok = sources != NULL;
    for (int i = 0; ok && i < parameters->count; i++)
        ok = match(&sources[i], archive, &parameters->entries[i], import, error);
    ok = ok && check_all_used(archive, sources, parameters->count, import->unused, error) &&
         fill(archive, parameters, weights, sources, error);
    free(sources);
    return ok;
}
