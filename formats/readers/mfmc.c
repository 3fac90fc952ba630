/* MFMC 2.0, the multi-frame full matrix capture format. A sequence is a list of A-scans, each of
 * which refers to a law that sent it and one that received it; a law refers to elements of probes.
 * The sequence's probes become one, where they stand in the file's global coordinates. */
#include "formats/readers/mfmc.h"

#include <complex.h>
#include <stdlib.h>
#include <string.h>

#include "formats/containers/hdf5_store.h"
#include "formats/correction.h"
#include "formats/geometry.h"
#include "model/keys.h"

typedef struct {
    uint64_t *addresses;
    size_t count;
} references;

static bool is_sequence(sono_field f) { return sono_field_is_labelled(f, "TYPE", "SEQUENCE"); }

static bool recognise(sono_input *input) { return sono_field_is_found(input, is_sequence); }

static sono_status add_object(sono_mfmc *m, const char *name, sono_error *err)
{
    sono_input *s = m->sequence.input;
    if ((m->n_objects & (m->n_objects - 1)) == 0) {
        const sono_mfmc_object *fewer = m->objects;
        SONO_TRY(SONO_INPUT_SCRATCH(&m->objects, s, 2 * m->n_objects + 1, err));
        if (fewer)
            memcpy(m->objects, fewer, m->n_objects * sizeof *fewer);
    }
    sono_mfmc_object *o = &m->objects[m->n_objects++];
    *o = (sono_mfmc_object){.address = sono_hdf5_address(s->store, name), .name = strdup(name)};
    return sono_input_adopt(s, o->name, err);
}

static void list_object(void *context, const char *name)
{
    sono_mfmc *m = context;
    sono_field f = sono_field_at(m->sequence.input, name);
    if (m->listing == SONO_OK &&
        (sono_field_is_labelled(f, "TYPE", "LAW") || sono_field_is_labelled(f, "TYPE", "PROBE")))
        m->listing = add_object(m, name, m->err);
}

static int by_address(const void *a, const void *b)
{
    const sono_mfmc_object *p = a, *q = b;
    return (p->address > q->address) - (p->address < q->address);
}

/* HDF5 would search the whole file for the name behind each reference. */
static sono_status list_objects(sono_mfmc *m, sono_error *err)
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

static sono_status follow(sono_mfmc_object **out, const sono_mfmc *m, uint64_t address,
                          sono_field from, sono_error *err)
{
    *out = bsearch(&(sono_mfmc_object){.address = address}, m->objects, m->n_objects,
                   sizeof *m->objects, by_address);
    return *out ? SONO_OK : sono_refuse(err, from.name, "refers to neither a LAW nor a PROBE");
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
static sono_status put_mixer(const sono_mfmc *m, sono_error *err)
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

static sono_status put_sampling(sono_mfmc *m, sono_error *err)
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

static sono_status list_probes(sono_mfmc *m, sono_error *err)
{
    sono_field field = sono_field_in(m->sequence, "PROBE_LIST");
    references list;
    SONO_TRY(read_references(&list, field, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&m->probes, field.input, list.count, err));
    for (; m->n_probes < list.count; m->n_probes++) {
        sono_mfmc_object *probe = NULL;
        sono_numbers centres;
        SONO_TRY(follow(&probe, m, list.addresses[m->n_probes], field, err));
        if (probe->n_elements)
            return sono_refuse(err, field.name, "lists %s twice", probe->name);
        SONO_TRY(sono_field_numbers(&centres, sono_mfmc_member(m, probe, "ELEMENT_POSITION"), err));
        probe->first_element = m->n_elements;
        m->n_elements += probe->n_elements = centres.count / 3;
        m->probes[m->n_probes] = *probe;
    }
    return SONO_OK;
}

/* Fills the spare rows of delays and weights; the elements that a law leaves out have NAN and 0. */
static sono_status read_law(size_t *n_used, const sono_mfmc *m, const sono_mfmc_object *law,
                            sono_error *err)
{
    double *delays_s = m->delays_s + m->n_transmits * m->n_elements;
    double *amplitudes = m->weights + m->n_transmits * m->n_elements;
    sono_field probe_field = sono_mfmc_member(m, law, "PROBE"),
               element_field = sono_mfmc_member(m, law, "ELEMENT");
    references probes;
    double *elements = NULL, *stated_s = NULL, *weights = NULL;
    sono_numbers all;
    SONO_TRY(read_references(&probes, probe_field, err));
    SONO_TRY(sono_field_numbers(&all, element_field, err));
    size_t n = probes.count == 1 ? all.count : probes.count;
    sono_table_shape shape = {1, n, INFINITY, "", SONO_REQUIRED};
    SONO_TRY(sono_field_table(&elements, element_field, shape, err));
    shape = (sono_table_shape){1, n, 1e6, "weights", SONO_OPTIONAL};
    SONO_TRY(sono_field_table(&weights, sono_mfmc_member(m, law, "WEIGHTING"), shape, err));
    shape = (sono_table_shape){1, n, SONO_LONGEST_TIME_S / 10, "seconds", SONO_OPTIONAL};
    SONO_TRY(sono_field_table(&stated_s, sono_mfmc_member(m, law, "DELAY"), shape, err));
    for (size_t e = 0; e < m->n_elements; e++) {
        delays_s[e] = NAN;
        amplitudes[e] = 0;
    }
    *n_used = 0;
    for (size_t i = 0; i < n; i++) {
        sono_mfmc_object *probe = NULL;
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
static sono_status find_transmit(sono_mfmc *m, sono_mfmc_object *law, sono_error *err)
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

static sono_status find_receiver(sono_mfmc *m, sono_mfmc_object *law, sono_error *err)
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
        return sono_refuse(err, sono_mfmc_member(m, law, "DELAY").name,
                           "a delay in a RECEIVE_LAW is not read");
    law->receiver = e + 1;
    law->is_inverted = m->weights[m->n_transmits * m->n_elements + e] < 0;
    return SONO_OK;
}

static sono_status read_laws(sono_pair *pairs, sono_mfmc *m, bool are_sending, sono_error *err)
{
    sono_field field = sono_field_in(m->sequence, are_sending ? "TRANSMIT_LAW" : "RECEIVE_LAW");
    size_t n_traces = field.input->contents.format.n_channels;
    references laws;
    SONO_TRY(read_references(&laws, field, err));
    if (laws.count != n_traces)
        return sono_refuse(err, field.name, "has %zu entries, but there are %zu A-scans",
                           laws.count, n_traces);
    for (size_t i = 0; i < n_traces; i++) {
        sono_mfmc_object *law = NULL;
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
static sono_status check_time_zero(const sono_mfmc *m, double start_s, sono_error *err)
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

static sono_status put_traces(sono_mfmc *m, sono_error *err)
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
    sono_mfmc m = {.sequence = sono_field_choose(s, is_sequence, "sequences")};
    SONO_TRY(use_samples(m.sequence, err));
    SONO_TRY(list_objects(&m, err));
    SONO_TRY(list_probes(&m, err));
    SONO_TRY(put_sampling(&m, err));
    SONO_TRY(sono_mfmc_put_probes(&m, err));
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
