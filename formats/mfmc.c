/* MFMC 2.0, the multi-frame full matrix capture format. A sequence is a list of A-scans, each of
 * which refers to a law that sent it and one that received it; a law refers to elements of probes.
 * The sequence's probes become one, where they stand in the file's global coordinates. */
#include <complex.h>
#include <stdlib.h>
#include <string.h>

#include "formats/correction.h"
#include "formats/geometry.h"
#include "formats/hdf5_store.h"
#include "formats/stated_wedge.h"
#include "model/keys.h"

typedef struct {
    uint64_t *addresses;
    size_t count;
} references;

/* A law or a probe. */
typedef struct {
    uint64_t address;
    char *name;
    size_t first_element, n_elements; /* a probe's, among those of all the probes */
    size_t transmit, receiver;        /* what a law stands for, plus 1; 0 until it is read */
    bool is_inverted;                 /* as a receive law, its weighting is negative */
} object;

typedef struct {
    sono_point origin_m, x, y;
} placement;

typedef struct {
    sono_field sequence;
    double rate_hz, centre_hz;
    object *objects; /* by address */
    size_t n_objects;
    sono_status listing;
    sono_error *err; /* for the listing */

    object *probes; /* copies of the sequence's own, in its order */
    size_t n_probes, n_elements, n_transmits;
    double *positions_m, *normals; /* [element][3] */
    double *delays_s, *weights;    /* [transmit][element], and a row for the law in hand */
    size_t most_transmits;
} mfmc;

static bool is_sequence(sono_field f) { return sono_field_is_labelled(f, "TYPE", "SEQUENCE"); }

static bool recognise(sono_input *input) { return sono_field_is_found(input, is_sequence); }

static sono_status add_object(mfmc *m, const char *name, sono_error *err)
{
    sono_input *s = m->sequence.input;
    if ((m->n_objects & (m->n_objects - 1)) == 0) {
        const object *fewer = m->objects;
        SONO_TRY(SONO_INPUT_SCRATCH(&m->objects, s, 2 * m->n_objects + 1, err));
        if (fewer)
            memcpy(m->objects, fewer, m->n_objects * sizeof *fewer);
    }
    object *o = &m->objects[m->n_objects++];
    *o = (object){.address = sono_hdf5_address(s->store, name), .name = strdup(name)};
    return sono_input_adopt(s, o->name, err);
}

static void list_object(void *context, const char *name)
{
    mfmc *m = context;
    sono_field f = sono_field_at(m->sequence.input, name);
    if (m->listing == SONO_OK &&
        (sono_field_is_labelled(f, "TYPE", "LAW") || sono_field_is_labelled(f, "TYPE", "PROBE")))
        m->listing = add_object(m, name, m->err);
}

static int by_address(const void *a, const void *b)
{
    const object *p = a, *q = b;
    return (p->address > q->address) - (p->address < q->address);
}

/* HDF5 would search the whole file for the name behind each reference. */
static sono_status list_objects(mfmc *m, sono_error *err)
{
    sono_store *store = m->sequence.input->store;
    m->err = err;
    store->class->visit(store, list_object, m);
    SONO_TRY(m->listing);
    if (!m->objects)
        return sono_refuse(err, NULL, "has no group whose TYPE is PROBE or LAW");
    qsort(m->objects, m->n_objects, sizeof *m->objects, by_address);
    return SONO_OK;
}

static sono_status follow(object **out, const mfmc *m, uint64_t address, sono_field from,
                          sono_error *err)
{
    *out = bsearch(&(object){.address = address}, m->objects, m->n_objects, sizeof *m->objects,
                   by_address);
    return *out ? SONO_OK : sono_refuse(err, from.name, "refers to neither a LAW nor a PROBE");
}

static sono_field member(const mfmc *m, const object *o, const char *name)
{
    return sono_field_in(sono_field_at(m->sequence.input, o->name), name);
}

static sono_field attribute(const mfmc *m, const object *o, const char *name)
{
    return sono_field_attribute(sono_field_at(m->sequence.input, o->name), name);
}

static sono_status read_references(references *out, sono_field field, sono_error *err)
{
    *out = (references){0};
    sono_status status =
        sono_hdf5_references(&out->addresses, &out->count, field.input->store, field.name, err);
    if (status == SONO_OK)
        return sono_input_adopt(field.input, out->addresses, err);
    free(out->addresses);
    sono_error_prefix(err, "%s", field.name);
    return status;
}

static sono_status open_part(sono_lazy_array **out, void *context, size_t index, sono_error *err)
{
    const sono_field *parts = context;
    return sono_store_open(out, parts->input->store, parts[index].name, err);
}

static sono_status use_samples(sono_field sequence, sono_error *err)
{
    const sono_axis_order order = {3, {SONO_AXIS_FRAME, SONO_AXIS_CHANNEL, SONO_AXIS_SAMPLE}};
    sono_input *s = sequence.input;
    sono_field parts[] = {sono_field_in(sequence, "MFMC_DATA"),
                          sono_field_in(sequence, "MFMC_DATA_IM")};
    SONO_TRY(sono_field_open_samples(parts[0], err));
    if (!sono_field_exists(parts[1]))
        return sono_field_use_samples(parts[0], order, err);
    sono_lazy_destroy(&s->array);
    sono_status status = sono_lazy_create_stack(&s->array, "iq", 2, open_part, parts, err);
    if (status != SONO_OK) {
        sono_error_prefix(err, "%s", parts[1].name);
        return status;
    }
    return sono_field_use_samples(parts[0], order, err);
}

/* MFMC states no mixer. Analytic RF has none, and shows itself by turning at about the centre
 * frequency; for anything else the user has to say. */
static sono_status put_mixer(const mfmc *m, sono_error *err)
{
    sono_input *s = m->sequence.input;
    sono_numbers re, im;
    double complex turn = 0;
    SONO_TRY(sono_field_first_values(&re, sono_field_in(m->sequence, "MFMC_DATA"), 1, err));
    SONO_TRY(sono_field_first_values(&im, sono_field_in(m->sequence, "MFMC_DATA_IM"), 1, err));
    for (size_t i = 1; i < im.count; i++)
        turn += (re.values[i] + I * im.values[i]) * (re.values[i - 1] - I * im.values[i - 1]);
    double found_hz = carg(turn) / (2 * SONO_PI) * m->rate_hz;
    if (fabs(found_hz / m->centre_hz - 1) < 0.5)
        SONO_TRY(sono_input_put_number(s, "demodulation_frequency_hz", 0, err));
    return sono_input_note(s, err,
                           "the first A-scan's spectrum lies at %.3g Hz; complex samples are read "
                           "as analytic RF if that is near the centre frequency",
                           found_hz);
}

static sono_status put_sampling(mfmc *m, sono_error *err)
{
    enum { SHEAR, LONGITUDINAL };
    sono_field sequence = m->sequence;
    sono_field step = sono_field_attribute(sequence, "TIME_STEP");
    sono_field velocity = sono_field_attribute(sequence, "SPECIMEN_VELOCITY");
    double step_s, *speeds = NULL;
    SONO_TRY(sono_field_number(&step_s, step, err));
    m->rate_hz = 1 / step_s;
    SONO_TRY(sono_field_state(&m->rate_hz, "sample_rate_hz", step, SONO_REQUIRED, err));
    SONO_TRY(sono_field_table(&speeds, velocity,
                              (sono_table_shape){1, 2, INFINITY, "", SONO_OPTIONAL}, err));
    double speed = speeds ? speeds[LONGITUDINAL] : NAN;
    if (speeds && speeds[SHEAR] > speed &&
        !sono_json_get(sequence.input->request->acquisition, "sound_speed_m_per_s"))
        return sono_refuse(err, velocity.name,
                           "need [shear, longitudinal], the faster last, got [%g, %g]; give "
                           "acquisition.sound_speed_m_per_s in its place",
                           speeds[SHEAR], speed);
    return sono_field_state(&speed, "sound_speed_m_per_s", velocity, SONO_REQUIRED, err);
}

static sono_status list_probes(mfmc *m, sono_error *err)
{
    sono_field field = sono_field_in(m->sequence, "PROBE_LIST");
    references list;
    SONO_TRY(read_references(&list, field, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&m->probes, field.input, list.count, err));
    for (; m->n_probes < list.count; m->n_probes++) {
        object *probe = NULL;
        sono_numbers centres;
        SONO_TRY(follow(&probe, m, list.addresses[m->n_probes], field, err));
        if (probe->n_elements)
            return sono_refuse(err, field.name, "lists %s twice", probe->name);
        SONO_TRY(sono_field_numbers(&centres, member(m, probe, "ELEMENT_POSITION"), err));
        probe->first_element = m->n_elements;
        m->n_elements += probe->n_elements = centres.count / 3;
        m->probes[m->n_probes] = *probe;
    }
    return SONO_OK;
}

static sono_point point_at(const double *table, size_t row)
{
    return (sono_point){table[3 * row], table[3 * row + 1], table[3 * row + 2]};
}

/* [placement][probe] */
static sono_status read_placements(placement **out, size_t *n_placements, const mfmc *m,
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

/* Whether each probe of b is that of a, turned no further and moved by shift_m. */
static bool are_shifted(const placement *a, const placement *b, size_t n, sono_point shift_m)
{
    const double rounding = 1e-6;
    for (size_t i = 0; i < n; i++)
        if (sono_distance(sono_step(a[i].origin_m, 1, shift_m), b[i].origin_m) > rounding ||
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
        if (i && p != *out && !are_shifted(*out, p, g->n_probes, (sono_point){0, 0, 0}))
            return sono_refuse(err, g->field.name,
                               "a probe moves within a frame, which is not read");
        *out = p;
    }
    return SONO_OK;
}

/* A user who states the probe asks for images that move with it. */
static bool is_probe_given(const sono_input *s)
{
    const cJSON *probe = sono_json_get(s->request->acquisition, "probe");
    return sono_json_get(probe, "positions_m") || sono_json_get(probe, "pitch_m");
}

static sono_status check_frame(bool *has_moved, const placing *g, const placement *first,
                               size_t frame, sono_error *err)
{
    sono_input *s = g->field.input;
    const placement *p = first;
    sono_numbers indices;
    SONO_TRY(sono_field_row(&indices, g->field, frame, err));
    sono_status status = indices.count == s->contents.format.n_channels
                             ? find_placement(&p, g, indices.values, err)
                             : sono_refuse(err, g->field.name, "need [frame][A-scan]");
    free(indices.values);
    SONO_TRY(status);
    if (are_shifted(first, p, g->n_probes, (sono_point){0, 0, 0}))
        return SONO_OK;
    if (g->n_probes > 1 &&
        !are_shifted(first, p, g->n_probes, sono_step(p->origin_m, -1, first->origin_m)))
        return sono_refuse(err, g->field.name,
                           "the probes turn, or move apart, between frames, which is not read");
    *has_moved = true;
    if (is_probe_given(s))
        return SONO_OK;
    return sono_input_lack(s, err, "acquisition.probe",
                           "%s: the probe moves between frames (%.3g mm and %.3g degrees by frame "
                           "%zu), and all frames share one probe, so their images would be in the "
                           "wrong place. To image each frame in the probe's own coordinates, give "
                           "acquisition.probe.pitch_m or positions_m",
                           g->field.name, 1e3 * sono_distance(p->origin_m, first->origin_m),
                           acos(fmin(fmin(sono_dot(p->x, first->x), sono_dot(p->y, first->y)), 1)) *
                               180 / SONO_PI,
                           frame);
}

static sono_status choose_placement(const placement **out, const mfmc *m, sono_error *err)
{
    static const placement own_coordinates = {{0, 0, 0}, {1, 0, 0}, {0, 1, 0}};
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
    bool may_move = false, has_moved = false;
    for (size_t i = 0; i < g.n_placements; i++)
        may_move |= !are_shifted(*out, all + i * m->n_probes, m->n_probes, (sono_point){0, 0, 0});
    for (size_t frame = 1;
         may_move && frame < contents->n_frames && !(has_moved && m->n_probes == 1); frame++)
        SONO_TRY(check_frame(&has_moved, &g, *out, frame, err));
    if (has_moved && m->n_probes == 1)
        *out = &own_coordinates;
    return SONO_OK;
}

static sono_point cross(sono_point a, sono_point b)
{
    return (sono_point){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

static sono_point turn(sono_point from, const placement *p, sono_point by)
{
    return sono_step(sono_step(sono_step(from, by.x, p->x), by.y, p->y), by.z, cross(p->x, p->y));
}

static sono_status place_probe(mfmc *m, const object *probe, const placement *p, sono_error *err)
{
    const sono_point zero = {0, 0, 0};
    double *centres_m = NULL, *majors_m = NULL, *minors_m = NULL;
    sono_table_shape shape = {probe->n_elements, 3, INFINITY, "", SONO_REQUIRED};
    SONO_TRY(sono_field_table(&centres_m, member(m, probe, "ELEMENT_POSITION"), shape, err));
    shape.need = SONO_OPTIONAL;
    SONO_TRY(sono_field_table(&majors_m, member(m, probe, "ELEMENT_MAJOR"), shape, err));
    SONO_TRY(sono_field_table(&minors_m, member(m, probe, "ELEMENT_MINOR"), shape, err));
    for (size_t e = 0; e < probe->n_elements; e++) {
        sono_point normal = sono_unit_vector(
            majors_m && minors_m ? cross(point_at(majors_m, e), point_at(minors_m, e)) : zero);
        /* Writers differ in the hand of the two axes; a probe faces its own +z. */
        normal = sono_step(zero, normal.z < 0 ? -1 : 1, normal);
        size_t at = 3 * (probe->first_element + e);
        sono_store_point(&m->positions_m[at], turn(p->origin_m, p, point_at(centres_m, e)));
        sono_store_point(&m->normals[at], turn(zero, p, normal));
    }
    return SONO_OK;
}

static sono_status add_dead_elements(double *dead, size_t *n_dead, const mfmc *m,
                                     const object *probe, sono_error *err)
{
    double *flags = NULL;
    SONO_TRY(sono_field_table(&flags, member(m, probe, "DEAD_ELEMENT"),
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
static sono_status read_wedge(sono_stated_wedge *out, bool *has_wedge, const mfmc *m,
                              const object *probe, const placement *p, sono_error *err)
{
    sono_field point = attribute(m, probe, "WEDGE_SURFACE_POINT");
    SONO_TRY(read_vector(&out->point_m, point, err));
    SONO_TRY(read_vector(&out->normal, attribute(m, probe, "WEDGE_SURFACE_NORMAL"), err));
    bool has_normal = sono_length(out->normal) > 0;
    *has_wedge = sono_length(out->point_m) > 0 ||
                 (has_normal && sono_length(out->point_m) == 0 && out->sound_speed_m_per_s > 0);
    if (*has_wedge) {
        out->field = point;
        out->no_surface = has_normal ? NULL : "the file lacks WEDGE_SURFACE_NORMAL";
    } else {
        double *centres_m = NULL;
        sono_table_shape shape = {probe->n_elements, 3, INFINITY, "", SONO_REQUIRED};
        SONO_TRY(sono_field_table(&centres_m, member(m, probe, "ELEMENT_POSITION"), shape, err));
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
           sono_length(cross(a->normal, b->normal)) < 10 * rounding &&
           fabs(sono_dot(sono_step(a->point_m, -1, b->point_m), a->normal)) < rounding;
}

static sono_status put_wedge(const mfmc *m, const placement *placements, sono_error *err)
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

static sono_status put_probes(mfmc *m, sono_error *err)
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
    SONO_TRY(sono_put_probe(NULL, member(m, &m->probes[0], "ELEMENT_POSITION"), m->positions_m,
                            m->normals, m->n_elements, err));
    if (n_dead)
        SONO_TRY(sono_put_list(s, "probe.dead_elements", dead, n_dead, err));
    SONO_TRY(put_wedge(m, placements, err));
    return sono_field_put(&m->centre_hz, "center_frequency_hz",
                          attribute(m, &m->probes[0], "CENTRE_FREQUENCY"), SONO_REQUIRED, err);
}

/* Fills the spare rows of delays and weights; the elements that a law leaves out have NAN and 0. */
static sono_status read_law(size_t *n_used, const mfmc *m, const object *law, sono_error *err)
{
    double *delays_s = m->delays_s + m->n_transmits * m->n_elements;
    double *amplitudes = m->weights + m->n_transmits * m->n_elements;
    sono_field probe_field = member(m, law, "PROBE"), element_field = member(m, law, "ELEMENT");
    references probes;
    double *elements = NULL, *stated_s = NULL, *weights = NULL;
    sono_numbers all;
    SONO_TRY(read_references(&probes, probe_field, err));
    SONO_TRY(sono_field_numbers(&all, element_field, err));
    size_t n = probes.count == 1 ? all.count : probes.count;
    sono_table_shape shape = {1, n, INFINITY, "", SONO_REQUIRED};
    SONO_TRY(sono_field_table(&elements, element_field, shape, err));
    shape = (sono_table_shape){1, n, 1e6, "weights", SONO_OPTIONAL};
    SONO_TRY(sono_field_table(&weights, member(m, law, "WEIGHTING"), shape, err));
    shape = (sono_table_shape){1, n, SONO_LONGEST_TIME_S / 10, "seconds", SONO_OPTIONAL};
    SONO_TRY(sono_field_table(&stated_s, member(m, law, "DELAY"), shape, err));
    for (size_t e = 0; e < m->n_elements; e++) {
        delays_s[e] = NAN;
        amplitudes[e] = 0;
    }
    *n_used = 0;
    for (size_t i = 0; i < n; i++) {
        object *probe = NULL;
        SONO_TRY(follow(&probe, m, probes.addresses[i % probes.count], probe_field, err));
        if (!probe->n_elements)
            return sono_refuse(err, probe_field.name, "refers to no probe of PROBE_LIST");
        if (!(elements[i] >= 1 && elements[i] <= (double)probe->n_elements))
            return sono_refuse(err, element_field.name, "need 1 to %zu, got %g", probe->n_elements,
                               elements[i]);
        if (weights && weights[i] == 0)
            continue;
        size_t e = probe->first_element + (size_t)elements[i] - 1;
        delays_s[e] = stated_s ? stated_s[i] : 0;
        amplitudes[e] = weights ? weights[i] : 1;
        ++*n_used;
    }
    return *n_used ? SONO_OK : sono_refuse(err, law->name, "every element is silent");
}

/* Laws that say the same are one transmit: some writers make a law for every A-scan. */
static sono_status find_transmit(mfmc *m, object *law, sono_error *err)
{
    size_t n = m->n_elements, n_used = 0, t = 0;
    const double *row = m->delays_s + m->n_transmits * n,
                 *weights = m->weights + m->n_transmits * n;
    SONO_TRY(read_law(&n_used, m, law, err));
    while (memcmp(m->delays_s + t * n, row, n * sizeof *row) != 0 ||
           memcmp(m->weights + t * n, weights, n * sizeof *weights) != 0)
        t++;
    if (t == m->n_transmits && m->n_transmits++ == m->most_transmits)
        return sono_refuse(err, law->name, "is one of more than %zu transmit laws",
                           m->most_transmits);
    law->transmit = t + 1;
    return SONO_OK;
}

static sono_status find_receiver(mfmc *m, object *law, sono_error *err)
{
    size_t n_used = 0, e = 0;
    const double *row = m->delays_s + m->n_transmits * m->n_elements;
    SONO_TRY(read_law(&n_used, m, law, err));
    if (n_used > 1)
        return sono_refuse(err, law->name,
                           "as a RECEIVE_LAW it sums %zu elements, so its A-scans are not channel "
                           "data",
                           n_used);
    while (isnan(row[e]))
        e++;
    if (row[e] != 0)
        return sono_refuse(err, member(m, law, "DELAY").name,
                           "a delay in a RECEIVE_LAW is not read");
    law->receiver = e + 1;
    law->is_inverted = m->weights[m->n_transmits * m->n_elements + e] < 0;
    return SONO_OK;
}

static sono_status read_laws(sono_pair *pairs, mfmc *m, bool are_sending, sono_error *err)
{
    sono_field field = sono_field_in(m->sequence, are_sending ? "TRANSMIT_LAW" : "RECEIVE_LAW");
    size_t n_traces = field.input->contents.format.n_channels;
    references laws;
    SONO_TRY(read_references(&laws, field, err));
    if (laws.count != n_traces)
        return sono_refuse(err, field.name, "has %zu entries, but there are %zu A-scans",
                           laws.count, n_traces);
    for (size_t i = 0; i < n_traces; i++) {
        object *law = NULL;
        SONO_TRY(follow(&law, m, laws.addresses[i], field, err));
        if (!(are_sending ? law->transmit : law->receiver))
            SONO_TRY(are_sending ? find_transmit(m, law, err) : find_receiver(m, law, err));
        if (are_sending)
            pairs[i].transmit = law->transmit - 1;
        else
            pairs[i].element = law->receiver - 1;
        if (!are_sending && law->is_inverted)
            SONO_TRY(sono_correction_invert(field.input->state, field.input, i, err));
    }
    return SONO_OK;
}

/* MFMC leaves it to the writer whether START_TIME counts from a delay of 0 or from the first
 * firing. Mostly they are the same. */
static sono_status check_time_zero(const mfmc *m, double start_s, sono_error *err)
{
    sono_input *s = m->sequence.input;
    for (size_t t = 0; t < m->n_transmits && !sono_json_get(s->request->acquisition, "t0_s"); t++) {
        double first_s = INFINITY;
        for (size_t e = 0; e < m->n_elements; e++)
            first_s = fmin(first_s, m->delays_s[t * m->n_elements + e]);
        if (!sono_is_same_time(s, first_s, 0))
            return sono_input_lack(
                s, err, "acquisition.t0_s",
                "missing (a transmit law first fires at a DELAY of %g s, and MFMC does not say "
                "whether START_TIME counts from then or from a DELAY of 0). START_TIME is %g s; "
                "t0_s counts from a DELAY of 0, or with single elements from the firing",
                first_s, start_s);
    }
    return SONO_OK;
}

static sono_status put_traces(mfmc *m, sono_error *err)
{
    sono_input *s = m->sequence.input;
    size_t n_traces = s->contents.format.n_channels, n = m->n_elements;
    sono_pair *pairs = NULL;
    double start_s, *t0_s = NULL;
    m->most_transmits = SONO_MIN(SONO_MIN(n_traces, m->n_objects), SONO_MAX_TRACES / n);
    SONO_TRY(SONO_INPUT_SCRATCH(&pairs, s, n_traces, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&m->delays_s, s, (m->most_transmits + 1) * n, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&m->weights, s, (m->most_transmits + 1) * n, err));
    SONO_TRY(read_laws(pairs, m, true, err));
    SONO_TRY(read_laws(pairs, m, false, err));
    SONO_TRY(sono_field_scalar(&start_s, sono_field_attribute(m->sequence, "START_TIME"),
                               SONO_LONGEST_TIME_S, "seconds", SONO_REQUIRED, err));
    SONO_TRY(check_time_zero(m, start_s, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&t0_s, s, m->n_transmits, err));
    for (size_t t = 0; t < m->n_transmits; t++)
        t0_s[t] = start_s;
    SONO_TRY(sono_input_note(s, err,
                             "t0_s = %g s (START_TIME), which counts from the firing; the file "
                             "states no pulse delay",
                             start_s));
    SONO_TRY(
        sono_put_firings(s, (sono_firings){m->n_transmits, n, m->delays_s, t0_s, m->weights}, err));
    return sono_put_traces(s, pairs, m->n_transmits, n, err);
}

static sono_status open_mfmc(sono_input *s, sono_error *err)
{
    mfmc m = {.sequence = sono_field_choose(s, is_sequence, "sequences")};
    SONO_TRY(use_samples(m.sequence, err));
    SONO_TRY(list_objects(&m, err));
    SONO_TRY(list_probes(&m, err));
    SONO_TRY(put_sampling(&m, err));
    SONO_TRY(put_probes(&m, err));
    if (sono_dtype_is_complex(s->contents.format.dtype))
        SONO_TRY(put_mixer(&m, err));
    SONO_TRY(put_traces(&m, err));
    return sono_correction_undo_gain(s->state, sono_field_in(m.sequence, "DAC_CURVE"), err);
}

static sono_status read_mfmc(sono_input *s, const sono_frame_order *order, sono_error *err)
{
    return sono_correction_read(s->state, s, order, err);
}

static void release(sono_input *input) { sono_correction_free(input->state); }

const sono_file_format sono_file_mfmc = {
    .name = "MFMC",
    .takes = SONO_TAKES_VARIABLE | SONO_TAKES_UNDO_GAIN,
    .state_bytes = sizeof(sono_correction),
    .recognise = recognise,
    .open = open_mfmc,
    .read = read_mfmc,
    .release = release,
};
