#include "stages/beamform/tables.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* The transmit or the receive legs of one file. */
typedef struct {
    size_t n_legs;
    double *times_s; /* [leg][pixel] */
    float *weights;  /* likewise, over the heaviest; NULL if the file has none */
    double heaviest;
    void *device_times_s, *device_weights;
} side;

typedef struct {
    side transmit, receive;
    bool is_reciprocal; /* the two are the same */
} file;

struct sono_tables {
    pthread_mutex_t lock;
    bool is_placed;
    sono_grid grid;
    size_t n_pixels; /* as kernels count them */
    size_t n_files;
    file files[];
};

typedef struct {
    sono_stage *stage;
    const char *path;
    const sono_grid *grid;
    const sono_arrangement *arranged;
    size_t n_pixels;
} reading;

static sono_wanted_array describe(const reading *r, const char *name, size_t n_legs, bool sends)
{
    const sono_grid *g = r->grid;
    sono_wanted_array want = {
        .name = name, .rank = 1, .shape = {n_legs}, .axes = {sends ? "transmit" : "element"}};
    const size_t counts[] = {g->z.count, g->y.count, g->x.count};
    static const char *const axes[][3] = {[SONO_GRID_CARTESIAN] = {"z", "y", "x"},
                                          [SONO_GRID_SECTOR] = {"r", "", "angle"},
                                          [SONO_GRID_POINTS] = {"", "", "point"}};
    for (size_t i = 0; i < SONO_COUNT(counts); i++)
        if (*axes[g->kind][i] && (i != 1 || counts[i] > 1)) {
            want.axes[want.rank] = axes[g->kind][i];
            want.shape[want.rank++] = counts[i];
        }
    return want;
}

static sono_status check_values(const double *values, const sono_wanted_array *want, size_t n,
                                bool are_times, sono_error *err)
{
    const double limit = are_times ? 1 : 1e12;
    size_t i = 0;
    while (i < n && fabs(values[i]) <= limit)
        i++;
    if (i == n)
        return SONO_OK;
    char place[160] = "";
    for (size_t axis = 0, at = 0, step = n; axis < want->rank; axis++) {
        step /= want->shape[axis];
        at += (size_t)snprintf(place + at, sizeof place - at, "%s%s %zu", axis ? ", " : "",
                               want->axes[axis], i / step % want->shape[axis]);
    }
    if (isfinite(values[i]))
        return sono_refuse(err, want->name, "has %g at %s; need %s", values[i], place,
                           are_times ? "seconds" : "weights of at most 1e12");
    return sono_refuse(err, want->name,
                       "has %s at %s; where there is no path, give a finite time and weight 0",
                       isnan(values[i]) ? "NaN" : "infinity", place);
}

static sono_status arrange(double **values, const reading *r, size_t n_legs, sono_error *err)
{
    const size_t n_listed = sono_grid_size(r->grid);
    double *ordered = calloc(n_legs * r->n_pixels, sizeof *ordered);
    if (!ordered)
        return sono_fail_memory(err);
    for (size_t leg = 0; leg < n_legs; leg++)
        for (size_t i = 0; i < r->n_pixels; i++)
            ordered[leg * r->n_pixels + i] = (*values)[leg * n_listed + r->arranged->points[i]];
    free(*values);
    *values = ordered;
    return SONO_OK;
}

/* The caller frees *out, after a failure too. */
static sono_status read_array(double **out, const reading *r, size_t n_legs, bool sends,
                              bool are_times, sono_error *err)
{
    static const char *const names[2][2] = {{"/receive_weight", "/receive_s"},
                                            {"/transmit_weight", "/transmit_s"}};
    sono_wanted_array want = describe(r, names[sends][are_times], n_legs, sends);
    want.is_optional = !are_times;
    SONO_TRY(sono_stage_read_array(out, r->stage, r->path, &want, err));
    if (!*out)
        return SONO_OK;
    SONO_TRY(check_values(*out, &want, n_legs * sono_grid_size(r->grid), are_times, err));
    return r->arranged->places ? arrange(out, r, n_legs, err) : SONO_OK;
}

/* Kernels take a leg's gain for the most that it weighs. */
static sono_status keep_weights(side *s, const double *weights, size_t n, sono_error *err)
{
    s->weights = calloc(n, sizeof *s->weights);
    if (!s->weights)
        return sono_fail_memory(err);
    s->heaviest = 0;
    for (size_t i = 0; i < n; i++)
        s->heaviest = SONO_MAX(s->heaviest, fabs(weights[i]));
    for (size_t i = 0; i < n && s->heaviest > 0; i++)
        s->weights[i] = (float)(weights[i] / s->heaviest);
    return SONO_OK;
}

static sono_status read_side(side *s, const reading *r, size_t n_legs, bool sends, sono_error *err)
{
    *s = (side){.n_legs = n_legs, .heaviest = 1};
    SONO_TRY(read_array(&s->times_s, r, n_legs, sends, true, err));
    double *weights = NULL;
    sono_status status = read_array(&weights, r, n_legs, sends, false, err);
    if (status == SONO_OK && weights)
        status = keep_weights(s, weights, n_legs * r->n_pixels, err);
    free(weights);
    return status;
}

static bool are_same(const side *a, const side *b, size_t n_pixels)
{
    if (a->n_legs != b->n_legs || !a->weights != !b->weights)
        return false;
    for (size_t i = 0; i < a->n_legs * n_pixels; i++)
        if (a->times_s[i] != b->times_s[i] || (a->weights && a->weights[i] != b->weights[i]))
            return false;
    return true;
}

static sono_status read_file(file *f, const reading *r, const sono_acquisition *a, sono_error *err)
{
    SONO_TRY(read_side(&f->transmit, r, a->n_transmits, true, err));
    SONO_TRY(read_side(&f->receive, r, a->probe.n_elements, false, err));
    f->is_reciprocal = are_same(&f->transmit, &f->receive, r->n_pixels);
    return SONO_OK;
}

sono_status sono_tables_read(sono_tables **out, sono_stage *stage, const cJSON *paths,
                             const sono_acquisition *a, const sono_grid *grid,
                             const sono_arrangement *arranged, sono_error *err)
{
    sono_tables *t = *out = calloc(1, sizeof *t + sono_json_length(paths) * sizeof(file));
    if (!t)
        return sono_fail_memory(err);
    pthread_mutex_init(&t->lock, NULL);
    t->grid = *grid;
    t->n_pixels = sono_grid_size(arranged->places ? &arranged->grid : grid);
    for (const cJSON *item = paths->child; item; item = item->next) {
        char path[PATH_MAX];
        if (!cJSON_IsString(item) || !*item->valuestring)
            return sono_json_mismatch(err, "tables", "the paths of HDF5 files", item);
        SONO_TRY(sono_stage_resolve(stage, path, item->valuestring, err));
        SONO_TRY(sono_stage_declare_file(stage, path, err));
        const reading r = {stage, path, grid, arranged, t->n_pixels};
        if (read_file(&t->files[t->n_files++], &r, a, err) != SONO_OK) {
            sono_error_prefix(err, "tables: \"%s\"", path);
            return err->status;
        }
    }
    return SONO_OK;
}

static void destroy_side(side *s)
{
    free(s->times_s);
    free(s->weights);
    sono_memory_destroy(s->device_times_s, SONO_DEVICE);
    sono_memory_destroy(s->device_weights, SONO_DEVICE);
}

void sono_tables_destroy(sono_tables **tables)
{
    sono_tables *t = *tables;
    if (!t)
        return;
    for (file *f = t->files; f < t->files + t->n_files; f++) {
        destroy_side(&f->transmit);
        destroy_side(&f->receive);
    }
    pthread_mutex_destroy(&t->lock);
    free(t);
    *tables = NULL;
}

static size_t pixel_bytes(const side *s)
{
    return s->n_legs * (sizeof(double) + (s->weights ? sizeof(float) : 0));
}

size_t sono_tables_bytes(const sono_tables *t)
{
    size_t bytes = 0;
    for (const file *f = t->files; f < t->files + t->n_files; f++)
        bytes += t->n_pixels * (pixel_bytes(&f->transmit) + pixel_bytes(&f->receive));
    return bytes;
}

static void use_side(sono_leg *legs, const side *s, size_t n_pixels)
{
    for (size_t i = 0; i < s->n_legs; i++) {
        legs[i].timing = SONO_TIMING_GIVEN;
        legs[i].times_s.host = s->times_s + i * n_pixels;
        legs[i].weights.host = s->weights ? s->weights + i * n_pixels : NULL;
        legs[i].is_shaded = s->weights;
        legs[i].gain *= s->heaviest;
        legs[i].edge_m = 0;
    }
}

static bool is_same_axis(sono_axis a, sono_axis b)
{
    return a.first == b.first && a.last == b.last;
}

sono_status sono_tables_use(sono_das_setup *setup, const sono_tables *t, size_t index,
                            const sono_acquisition *a, const sono_grid *grid, sono_error *err)
{
    if (index >= t->n_files)
        return sono_refuse(err, "table_index", "need 0 to %zu, since tables lists %zu, got %zu",
                           t->n_files - 1, t->n_files, index);
    if (!is_same_axis(grid->x, t->grid.x) || !is_same_axis(grid->y, t->grid.y) ||
        !is_same_axis(grid->z, t->grid.z))
        return sono_refuse(err, "grid", "cannot move, since the tables were made for it");
    const file *f = &t->files[index];
    use_side(setup->legs.transmit, &f->transmit, t->n_pixels);
    use_side(setup->legs.receive, &f->receive, t->n_pixels);
    /* The tables count from time zero, not from the wave's passage. */
    for (size_t i = 0; i < a->n_transmits; i++)
        setup->legs.transmit[i].offset_s -= a->transmits[i].passage_s;
    setup->problem.reciprocal &= f->is_reciprocal;
    return SONO_OK;
}

static sono_status upload_side(side *s, size_t n_pixels, sono_error *err)
{
    const size_t n = s->n_legs * n_pixels;
    SONO_TRY(sono_gpu_duplicate(&s->device_times_s, s->times_s, n * sizeof(double), err));
    return s->weights ? sono_gpu_duplicate(&s->device_weights, s->weights, n * sizeof(float), err)
                      : SONO_OK;
}

static sono_status upload(sono_tables *t, sono_error *err)
{
    for (file *f = t->files; f < t->files + t->n_files; f++) {
        SONO_TRY(upload_side(&f->transmit, t->n_pixels, err));
        SONO_TRY(upload_side(&f->receive, t->n_pixels, err));
    }
    t->is_placed = true;
    return SONO_OK;
}

static void place_side(sono_leg *legs, const side *s, size_t n_pixels)
{
    for (size_t i = 0; i < s->n_legs; i++) {
        legs[i].times_s.device = (double *)s->device_times_s + i * n_pixels;
        legs[i].weights.device = s->weights ? (float *)s->device_weights + i * n_pixels : NULL;
    }
}

sono_status sono_tables_place(sono_das_setup *setup, sono_tables *t, size_t index, sono_error *err)
{
    pthread_mutex_lock(&t->lock);
    sono_status status = t->is_placed ? SONO_OK : upload(t, err);
    pthread_mutex_unlock(&t->lock);
    SONO_TRY(status);
    place_side(setup->legs.transmit, &t->files[index].transmit, t->n_pixels);
    place_side(setup->legs.receive, &t->files[index].receive, t->n_pixels);
    return SONO_OK;
}
