/* A chooser as a safetensors file: the network's parameters, then the cells and the shares. */
#include "chooser.h"

typedef struct {
    nn_parameters layout;
    float *values;
    ad_block block;
} contents;

typedef enum { DECLARE, PACK, UNPACK } action;

static void visit(contents *file, action what, int *entry, nn_name name, ad_shape shape, float *own)
{
    const size_t bytes = (size_t)ad_shape_count(shape) * sizeof(float);
    if (bytes == 0)
        return;
    if (what == DECLARE) {
        nn_declare(&file->layout, name, shape, (nn_start){0});
        return;
    }
    float *stored = file->values + file->layout.entries[(*entry)++].parameter.offset;
    memcpy(what == PACK ? stored : own, what == PACK ? own : stored, bytes);
}

static void visit_arrays(contents *file, const meanflow_chooser *c, action what)
{
    const cells *all = &c->cells;
    const cell_space *in = &c->cell_space;
    int entry = c->parameters.count;
    visit(file, what, &entry, nn_named("cells.log_shares"), AD_SHAPE(all->count), all->log_shares);
    visit(file, what, &entry, nn_named("cells.mixtures"), AD_SHAPE(all->count), all->mixtures);
    visit(file, what, &entry, nn_named("cells.anchors"), AD_SHAPE(all->count, in->space.point_size),
          all->anchors);
    visit(file, what, &entry, nn_named("cells.bases"), AD_SHAPE(all->count, in->basis_size),
          all->bases);
    visit(file, what, &entry, nn_named("cells.roots"), AD_SHAPE(all->count, in->size, in->size),
          all->roots);
    for (int64_t i = 0; i < c->choice_count; i++)
        if (i != c->cell_choice)
            visit(file, what, &entry, nn_named("choice.%lld.log_shares", (long long)i),
                  AD_SHAPE(c->choices[i].options), c->choices[i].log_shares);
}

/* The network's parameters come first, so they have the places that they have in its own block. */
static bool contents_create(contents *file, const meanflow_chooser *c, ad_error *error)
{
    for (int i = 0; i < c->parameters.count; i++) {
        const nn_entry *e = &c->parameters.entries[i];
        nn_declare(&file->layout, e->name, e->parameter.shape, e->start);
    }
    visit_arrays(file, c, DECLARE);
    if (file->layout.count == 0) /* a file cannot be empty */
        nn_declare(&file->layout, nn_named("nothing"), AD_SHAPE(1), (nn_start){0});
    if (file->layout.failed)
        return ad_error_set(error, "%s", file->layout.error.message);
    return ad_block_create(&file->block, ad_cpu(), AD_F32, file->layout.size, error) &&
           (file->values = nn_allocate(file->layout.size, sizeof(float), error));
}

static void contents_destroy(contents *file)
{
    nn_parameters_destroy(&file->layout);
    ad_block_destroy(&file->block);
    free(file->values);
}

bool chooser_save(const meanflow_chooser *c, const char *path, const char *note, ad_error *error)
{
    contents file = {0};
    bool ok = contents_create(&file, c, error) &&
              (c->parameters.count == 0 || ad_block_read(c->weights, file.values, error));
    if (ok)
        visit_arrays(&file, c, PACK);
    ok =
        ok && ad_block_write(file.block, file.values, error) &&
        nn_save(path, &file.layout, &(nn_group){.prefix = "", .block = file.block}, 1, note, error);
    contents_destroy(&file);
    return ok;
}

bool chooser_load(meanflow_chooser *c, const char *path, const char *note, const ad_device *device,
                  ad_error *error)
{
    contents file = {0};
    nn_archive *archive = nn_archive_open(path, error);
    bool ok = archive &&
              (same(nn_archive_note(archive), note) || !*nn_archive_note(archive) ||
               ad_error_set(error, "%s belongs to another run", path)) &&
              contents_create(&file, c, error) &&
              nn_archive_read(archive, &file.layout, (nn_group){.prefix = "", .block = file.block},
                              error) &&
              ad_block_read(file.block, file.values, error) &&
              (c->parameters.count == 0 ||
               (ad_block_create(&c->weights, device, AD_F32, c->parameters.size, error) &&
                ad_block_write(c->weights, file.values, error)));
    if (ok)
        visit_arrays(&file, c, UNPACK);
    for (int64_t cell = 0; ok && cell < c->cells.count; cell++)
        cells_prepare(&c->cells, cell);
    nn_archive_close(archive);
    contents_destroy(&file);
    return ok;
}
