/* Where the probes of an MFMC sequence stand, and the wedge that they stand on. */
#include "base/free_bytes.h"
#include "formats/geometry.h"
#include "formats/readers/mfmc.h"
#include "formats/readers/stated_wedge.h"
#include "model/keys.h"

typedef struct {
    sono_point origin_m, x, y;
} placement;

static sono_point point_at(const double *table, size_t row)
{
    return (sono_point){table[3 * row], table[3 * row + 1], table[3 * row + 2]};
}

/* [placement][probe] */
static sono_status read_placements(placement **out, size_t *n_placements, const sono_mfmc *m,
                                   sono_error *err)
{
    static const char *const names[] = {"PROBE_POSITION", "PROBE_X_DIRECTION", "PROBE_Y_DIRECTION"};
    double *tables[3] = {0};
    sono_numbers all;
    SONO_TRY(sono_field_numbers(&all, sono_field_in(m->sequence, names[0]), err));
    *n_placements = SONO_MAX(all.count / (3 * m->n_probes), 1);
    size_t n = *n_placements * m->n_probes;
    for (size_t k = 0; k < 3; k++)
        SONO_TRY(sono_field_table(&tables[k], sono_field_in(m->sequence, names[k]),
                                  (sono_table_shape){n, 3, SONO_MAX_DISTANCE_M,
                                                     k ? "a direction" : "metres", SONO_REQUIRED},
                                  err));
    SONO_TRY(SONO_INPUT_SCRATCH(out, m->sequence.input, n, err));
    for (size_t i = 0; i < n; i++) {
        sono_point x = point_at(tables[1], i), y = point_at(tables[2], i);
        if (!(fabs(sono_dot(x, y)) < 1e-3 * sono_length(x) * sono_length(y)))
            return sono_refuse(err, sono_field_in(m->sequence, names[2]).name,
                               "is not at right angles to %s", names[1]);
        (*out)[i] = (placement){point_at(tables[0], i), sono_unit_vector(x), sono_unit_vector(y)};
    }
    return SONO_OK;
}

/* Whether each probe of b stands as that of a does. */
static bool are_alike(const placement *a, const placement *b, size_t n)
{
    const double rounding = 1e-6;
    for (size_t i = 0; i < n; i++)
        if (sono_distance(a[i].origin_m, b[i].origin_m) > rounding ||
            sono_distance(a[i].x, b[i].x) > rounding || sono_distance(a[i].y, b[i].y) > rounding)
            return false;
    return true;
}

typedef struct {
    sono_field field; /* PROBE_PLACEMENT_INDEX */
    const placement *all;
    size_t n_placements, n_probes;
} placing;

/* Where the probes stand for all the A-scans of one frame. */
static sono_status find_placement(const placement **out, const placing *g, const double *indices,
                                  sono_error *err)
{
    for (size_t i = 0; i < g->field.input->contents.format.n_channels; i++) {
        if (!(indices[i] >= 1 && indices[i] <= (double)g->n_placements))
            return sono_refuse(err, g->field.name, "need 1 to %zu, got %g", g->n_placements,
                               indices[i]);
        const placement *p = g->all + ((size_t)indices[i] - 1) * g->n_probes;
        if (i && p != *out && !are_alike(*out, p, g->n_probes))
            return sono_refuse(err, g->field.name,
                               "a probe moves within a frame, which is not read");
        *out = p;
    }
    return SONO_OK;
}

static sono_pose pose_of(const placement *p) { return sono_pose_of(p->origin_m, p->x, p->y); }

/* Where a probe stands in the coordinates of the first. */
static placement relative_to(const placement *first, const placement *p)
{
    const sono_pose pose = pose_of(first), back = sono_pose_inverse(&pose);
    return (placement){sono_pose_apply(&back, p->origin_m), sono_pose_turn(&back, p->x),
                       sono_pose_turn(&back, p->y)};
}

static sono_status place_frame(const placement **out, const placing *g, const placement *first,
                               size_t frame, sono_error *err)
{
    sono_numbers indices;
    SONO_TRY(sono_field_row(&indices, g->field, frame, err));
    sono_status status = indices.count == g->field.input->contents.format.n_channels
                             ? find_placement(out, g, indices.values, err)
                             : sono_refuse(err, g->field.name, "need [frame][A-scan]");
    free(indices.values);
    SONO_TRY(status);
    for (size_t i = 1; i < g->n_probes; i++) {
        const placement before = relative_to(first, first + i), now = relative_to(*out, *out + i);
        if (!are_alike(&before, &now, 1))
            return sono_refuse(err, g->field.name,
                               "the probes move apart between frames, which is not read");
    }
    return SONO_OK;
}

/* If the probes move, they are stated in the first one's own coordinates, and its placement is each
 * frame's pose. */
static sono_status follow_probes(const placement **first, const placing *g, sono_error *err)
{
    sono_input *s = g->field.input;
    const size_t n_frames = s->contents.n_frames;
    size_t *rows = NULL;
    bool has_moved = false;
    SONO_TRY(sono_host_check_free_bytes(n_frames, sizeof *rows, g->field.name, "frames", err));
    SONO_TRY(SONO_INPUT_SCRATCH(&rows, s, n_frames, err));
    for (size_t frame = 0; frame < n_frames; frame++) {
        const placement *p = *first;
        SONO_TRY(place_frame(&p, g, *first, frame, err));
        rows[frame] = (size_t)(p - g->all);
        has_moved |= !are_alike(*first, p, g->n_probes);
    }
    if (!has_moved)
        return SONO_OK;
    SONO_TRY(sono_input_create_poses(s, err));
    for (size_t frame = 0; frame < n_frames; frame++)
        s->contents.poses[frame] = pose_of(&g->all[rows[frame]]);
    placement *own = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&own, s, g->n_probes, err));
    own[0] = (placement){{0, 0, 0}, {1, 0, 0}, {0, 1, 0}};
    for (size_t i = 1; i < g->n_probes; i++)
        own[i] = relative_to(*first, *first + i);
    *first = own;
    return sono_input_note(s, err,
                           "the probe moves, so it is stated in its own coordinates, and "
                           "each frame's placement is its pose");
}

static sono_status choose_placement(const placement **out, const sono_mfmc *m, sono_error *err)
{
    placing g = {.field = sono_field_in(m->sequence, "PROBE_PLACEMENT_INDEX"),
                 .n_probes = m->n_probes};
    const sono_contents *contents = &g.field.input->contents;
    placement *all = NULL;
    sono_numbers indices;
    SONO_TRY(read_placements(&all, &g.n_placements, m, err));
    SONO_TRY(sono_field_first_values(&indices, g.field, 1, err));
    if (indices.count != contents->format.n_channels)
        return sono_refuse(err, g.field.name, "has %zu entries a frame, but there are %zu A-scans",
                           indices.count, contents->format.n_channels);
    *out = g.all = all;
    SONO_TRY(find_placement(out, &g, indices.values, err));
    bool may_move = false;
    for (size_t i = 0; i < g.n_placements; i++)
        may_move |= !are_alike(*out, all + i * m->n_probes, m->n_probes);
    return may_move ? follow_probes(out, &g, err) : SONO_OK;
}

static sono_point turn(sono_point from, const placement *p, sono_point by)
{
    return sono_step(sono_step(sono_step(from, by.x, p->x), by.y, p->y), by.z,
                     sono_cross(p->x, p->y));
}

static sono_status place_probe(sono_mfmc *m, const sono_mfmc_object *probe, const placement *p,
                               sono_error *err)
{
    const sono_point zero = {0, 0, 0};
    double *centres_m = NULL, *majors_m = NULL, *minors_m = NULL;
    sono_table_shape shape = {probe->n_elements, 3, INFINITY, "", SONO_REQUIRED};
    SONO_TRY(
        sono_field_table(&centres_m, sono_mfmc_member(m, probe, "ELEMENT_POSITION"), shape, err));
    shape.need = SONO_OPTIONAL;
    SONO_TRY(sono_field_table(&majors_m, sono_mfmc_member(m, probe, "ELEMENT_MAJOR"), shape, err));
    SONO_TRY(sono_field_table(&minors_m, sono_mfmc_member(m, probe, "ELEMENT_MINOR"), shape, err));
    for (size_t e = 0; e < probe->n_elements; e++) {
        sono_point normal = sono_unit_vector(
            majors_m && minors_m ? sono_cross(point_at(majors_m, e), point_at(minors_m, e)) : zero);
        /* Writers differ in the hand of the two axes; a probe faces its own +z. */
        normal = sono_step(zero, normal.z < 0 ? -1 : 1, normal);
        size_t at = 3 * (probe->first_element + e);
        sono_store_point(&m->positions_m[at], turn(p->origin_m, p, point_at(centres_m, e)));
        sono_store_point(&m->normals[at], turn(zero, p, normal));
    }
    return SONO_OK;
}

static sono_status add_dead_elements(double *dead, size_t *n_dead, const sono_mfmc *m,
                                     const sono_mfmc_object *probe, sono_error *err)
{
    double *flags = NULL;
    SONO_TRY(sono_field_table(&flags, sono_mfmc_member(m, probe, "DEAD_ELEMENT"),
                              (sono_table_shape){1, probe->n_elements, 1, "flags", SONO_OPTIONAL},
                              err));
    for (size_t e = 0; flags && e < probe->n_elements; e++)
        if (flags[e] != 0)
            dead[(*n_dead)++] = (double)(probe->first_element + e);
    return SONO_OK;
}

/* Absent, or left blank with NAN, gives NAN. */
static sono_status read_vector(sono_point *out, sono_field field, sono_error *err)
{
    double *xyz = NULL;
    SONO_TRY(
        sono_field_table(&xyz, field, (sono_table_shape){1, 3, INFINITY, "", SONO_OPTIONAL}, err));
    *out = xyz ? point_at(xyz, 0) : (sono_point){NAN, NAN, NAN};
    return SONO_OK;
}

/* A probe's wedge, in global coordinates. BRAIN's converter states a standoff in fields of its own.
 * The speed is already in `out`. */
static sono_status read_wedge(sono_stated_wedge *out, bool *has_wedge, const sono_mfmc *m,
                              const sono_mfmc_object *probe, const placement *p, sono_error *err)
{
    sono_field point = sono_mfmc_attribute(m, probe, "WEDGE_SURFACE_POINT");
    SONO_TRY(read_vector(&out->point_m, point, err));
    SONO_TRY(read_vector(&out->normal, sono_mfmc_attribute(m, probe, "WEDGE_SURFACE_NORMAL"), err));
    bool has_normal = sono_length(out->normal) > 0;
    *has_wedge = sono_length(out->point_m) > 0 ||
                 (has_normal && sono_length(out->point_m) == 0 && out->sound_speed_m_per_s > 0);
    if (*has_wedge) {
        out->field = point;
        out->no_surface = has_normal ? NULL : "the file lacks WEDGE_SURFACE_NORMAL";
    } else {
        double *centres_m = NULL;
        sono_table_shape shape = {probe->n_elements, 3, INFINITY, "", SONO_REQUIRED};
        SONO_TRY(sono_field_table(&centres_m, sono_mfmc_member(m, probe, "ELEMENT_POSITION"), shape,
                                  err));
        SONO_TRY(sono_standoff_read(
            out, has_wedge, sono_field_in(m->sequence, "USER_PROBE_STANDOFF"),
            sono_field_in(m->sequence, "USER_PROBE_ANGLE"), point_at(centres_m, 0), err));
    }
    out->point_m = turn(p->origin_m, p, out->point_m);
    out->normal = sono_unit_vector(turn((sono_point){0, 0, 0}, p, out->normal));
    return SONO_OK;
}

static bool share_a_surface(const sono_stated_wedge *a, const sono_stated_wedge *b)
{
    const double rounding = 1e-5;
    return !a->no_surface && !b->no_surface &&
           sono_length(sono_cross(a->normal, b->normal)) < 10 * rounding &&
           fabs(sono_dot(sono_step(a->point_m, -1, b->point_m), a->normal)) < rounding;
}

static sono_status put_wedge(const sono_mfmc *m, const placement *placements, sono_error *err)
{
    sono_stated_wedge blank = {.field = sono_field_attribute(m->sequence, "WEDGE_VELOCITY"),
                               .sound_speed_m_per_s = NAN,
                               .no_surface = "the file lacks WEDGE_SURFACE_POINT"};
    sono_numbers speeds;
    SONO_TRY(sono_field_numbers(&speeds, blank.field, err));
    /* Of shear and longitudinal waves, the second are the faster. */
    for (size_t i = 0; i < speeds.count; i++)
        blank.sound_speed_m_per_s = fmax(blank.sound_speed_m_per_s, speeds.values[i]);
    sono_stated_wedge first = blank;
    size_t n_wedges = 0;
    bool differ = false;
    for (size_t i = 0; i < m->n_probes; i++) {
        sono_stated_wedge wedge = blank;
        bool has_wedge = false;
        SONO_TRY(read_wedge(&wedge, &has_wedge, m, &m->probes[i], &placements[i], err));
        if (has_wedge && !n_wedges++)
            first = wedge;
        differ |= !has_wedge || !share_a_surface(&first, &wedge);
    }
    if (differ && !first.no_surface)
        first.no_surface = "its probes do not stand over one flat surface";
    return n_wedges || blank.sound_speed_m_per_s > 0 ? sono_put_wedge(&first, err) : SONO_OK;
}

sono_status sono_mfmc_put_probes(sono_mfmc *m, sono_error *err)
{
    sono_input *s = m->sequence.input;
    const placement *placements = NULL;
    double *dead = NULL;
    size_t n_dead = 0;
    SONO_TRY(choose_placement(&placements, m, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&m->positions_m, s, 3 * m->n_elements, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&m->normals, s, 3 * m->n_elements, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&dead, s, m->n_elements, err));
    for (size_t i = 0; i < m->n_probes; i++) {
        SONO_TRY(place_probe(m, &m->probes[i], &placements[i], err));
        SONO_TRY(add_dead_elements(dead, &n_dead, m, &m->probes[i], err));
    }
    SONO_TRY(sono_put_probe(NULL, sono_mfmc_member(m, &m->probes[0], "ELEMENT_POSITION"),
                            m->positions_m, m->normals, m->n_elements, err));
    if (n_dead)
        SONO_TRY(sono_put_list(s, "probe.dead_elements", dead, n_dead, err));
    SONO_TRY(put_wedge(m, placements, err));
    return sono_field_put(&m->centre_hz, "center_frequency_hz",
                          sono_mfmc_attribute(m, &m->probes[0], "CENTRE_FREQUENCY"), SONO_REQUIRED,
                          err);
}
