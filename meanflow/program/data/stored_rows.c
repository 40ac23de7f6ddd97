/* Keeping a run's rows, and finding them again. */
#include "dataset.h"
#include "run_folder.h"

#include <sys/stat.h>

/* The file holds one matrix, in the order of the parts. A row is a point, its given values, and its
 * label if there are classes. */
typedef struct {
    nn_parameters layout;
    ad_block block;
    float *values;
    int64_t rows, width;
    phrase note; /* ties the file to its run */
} matrix;

static bool matrix_create(matrix *m, const meanflow_run *run, const meanflow_domain *domain,
                          int64_t most_bytes, ad_error *error)
{
    const int64_t *rows = run->origin.rows;
    *m = (matrix){.rows = rows[0] + rows[1] + rows[2],
                  .width = domain->space.point_size + domain->given + (domain->classes > 0)};
    extend(&m->note, "data %08llx, split %lld",
           (long long)run->origin.checksums[MEANFLOW_DATA_FILE], (long long)run->origin.split_seed);
    nn_declare(&m->layout, nn_named("rows"), AD_SHAPE(m->rows, m->width), (nn_start){0});
    if (m->layout.failed)
        return ad_error_set(error, "%s", m->layout.error.message);
    if (m->layout.size > most_bytes / (int64_t)sizeof(float))
        return ad_error_set(error, "%s is too short for the run's rows", ROWS_FILE);
    m->values = allocate(m->layout.size, sizeof(float), error);
    return m->values && ad_block_create(&m->block, ad_cpu(), AD_F32, m->layout.size, error);
}

static void matrix_destroy(matrix *m)
{
    nn_parameters_destroy(&m->layout);
    ad_block_destroy(&m->block);
    free(m->values);
}

bool dataset_save(const dataset *data, const meanflow_run *run, const char *folder, ad_error *error)
{
    const meanflow_domain *domain = &data->domain;
    if (domain->image.rank > 0)
        return true;
    const int64_t size = domain->space.point_size;
    matrix m;
    bool ok = matrix_create(&m, run, domain, INT64_MAX, error);
    float *row = m.values;
    for (const meanflow_data *part = data->parts; ok && part < data->parts + MEANFLOW_PARTS;
         part++) {
        for (int64_t i = 0; i < part->rows; i++, row += m.width) {
            int64_t stored = meanflow_stored_row(part, i);
            memcpy(row, part->points + stored * size, (size_t)size * sizeof(float));
            memcpy(row + size, part->given + stored * domain->given,
                   (size_t)domain->given * sizeof(float));
            if (domain->classes > 0)
                row[m.width - 1] = (float)part->labels[stored];
        }
    }
    ok = ok && ad_block_write(m.block, m.values, error) &&
         nn_save(meanflow_file_in(folder, ROWS_FILE).text, &m.layout, &(nn_group){"", m.block}, 1,
                 m.note.text, error);
    matrix_destroy(&m);
    return ok;
}

static bool unpack(dataset *data, const matrix *m, const meanflow_origin *origin, ad_error *error)
{
    const meanflow_domain *domain = &data->domain;
    const int64_t size = domain->space.point_size;
    row_store *rows = &data->main.rows;
    if (!row_store_create(rows, domain, m->rows, error) ||
        !ad_block_read(m->block, m->values, error))
        return false;
    for (int64_t i = 0; i < m->rows; i++) {
        const float *row = m->values + i * m->width;
        memcpy(rows->points + i * size, row, (size_t)size * sizeof(float));
        memcpy(rows->given + i * domain->given, row + size, (size_t)domain->given * sizeof(float));
        if (domain->classes > 0 &&
            !(row[m->width - 1] >= 0 && row[m->width - 1] < (float)domain->classes))
            return ad_error_set(error, "%s has a label that is no class", ROWS_FILE);
        rows->labels[i] = domain->classes > 0 ? (int32_t)row[m->width - 1] : 0;
    }
    for (int64_t part = 0, first = 0; part < MEANFLOW_PARTS; first += origin->rows[part++])
        data->parts[part] = row_store_view(rows, domain, first, origin->rows[part]);
    return true;
}

static bool load_table(dataset *data, const meanflow_run *run, const char *folder, ad_error *error)
{
    meanflow_path_name path = meanflow_file_in(folder, ROWS_FILE);
    nn_archive *archive = nn_archive_open(path.text, error);
    struct stat status = {0};
    stat(path.text, &status);
    matrix m = {0};
    bool ok = archive && matrix_create(&m, run, &data->domain, status.st_size, error) &&
              (same(nn_archive_note(archive), m.note.text) || !*nn_archive_note(archive) ||
               ad_error_set(error, "%s is damaged, or belongs to another run", path.text)) &&
              nn_archive_read(archive, &m.layout, (nn_group){"", m.block}, error) &&
              unpack(data, &m, &run->origin, error);
    matrix_destroy(&m);
    nn_archive_close(archive);
    return ok;
}

static bool is_unchanged(const meanflow_origin *origin, int file, int64_t checksum, ad_error *error)
{
    return !origin->paths[file] || origin->checksums[file] == checksum ||
           ad_error_set(error, "%s has changed since the run began; restore it, or train anew",
                        origin->paths[file]);
}

static bool reopen_as_set(source *s, const meanflow_run *run, int file, ad_error *error)
{
    const meanflow_origin *origin = &run->origin;
    source_options options = {origin->paths[file], origin->paths[file + 1]};
    return (source_open(s, &run->schema, &run->model->domain, &options, error) ||
            ad_error_prefix(error, "the run needs its images where they were")) &&
           is_unchanged(origin, file, s->checksum, error) &&
           is_unchanged(origin, file + 1, s->label_checksum, error);
}

/* The checksum tells which reading of the files the run was trained on. */
static bool reopen_images(source *s, const meanflow_run *run, int file, ad_error *error)
{
    if (!run->origin.paths[file] || reopen_as_set(s, run, file, error))
        return true;
    source_destroy(s);
    *s = (source){.images.as_in_0_1 = true};
    return reopen_as_set(s, run, file, NULL);
}

bool dataset_load(dataset *data, const meanflow_run *run, const char *folder, ad_error *error)
{
    data->domain = run->model->domain;
    if (data->domain.image.rank == 0)
        return load_table(data, run, folder, error);
    return reopen_images(&data->main, run, MEANFLOW_DATA_FILE, error) &&
           reopen_images(&data->test, run, MEANFLOW_TEST_FILE, error) &&
           dataset_split(data, &run->origin, error);
}

bool check_tables_unchanged(const meanflow_run *run, ad_error *error)
{
    bool ok = true;
    for (int file = 0; ok && run->schema.image.shape.rank == 0 && file < MEANFLOW_FILES; file++) {
        const char *path = run->origin.paths[file];
        if (!path || path[0] != '/' || !file_exists(path))
            continue;
        int64_t checksum;
        ok = checksum_of_file(path, &checksum, error) &&
             is_unchanged(&run->origin, file, checksum, error);
    }
    return ok;
}
