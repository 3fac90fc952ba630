/* The HDF5 format of IPASC, the International Photoacoustic Standardisation Consortium. */
#include <string.h>

#include "formats/geometry.h"

#define SAMPLES "binary_time_series_data"
#define DETECTORS "meta_data_device/detectors"

static bool recognise(sono_input *input)
{
    return input->store && sono_field_exists(sono_field_at(input, SAMPLES)) &&
           sono_field_exists(sono_field_at(input, "meta_data"));
}

/* The consortium's own writer stores a value that it lacks as the text "None". So an optional field
 * that holds no numbers counts as absent. */
static sono_status read_optional(sono_numbers *out, sono_field field, sono_error *err)
{
    sono_status status = sono_field_numbers(out, field, err);
    if (status == SONO_ERR_INPUT)
        *out = (sono_numbers){0};
    return status == SONO_ERR_INPUT ? SONO_OK : status;
}

static bool are_all_equal(sono_numbers numbers)
{
    for (size_t i = 1; i < numbers.count; i++)
        if (numbers.values[i] != numbers.values[0])
            return false;
    return true;
}

static sono_status use_samples(sono_input *s, sono_error *err)
{
    sono_axis_order order = {
        4, {SONO_AXIS_CHANNEL, SONO_AXIS_SAMPLE, SONO_AXIS_WAVELENGTH, SONO_AXIS_FRAME}};
    sono_field samples = sono_field_at(s, SAMPLES);
    SONO_TRY(sono_field_open_samples(samples, err));
    if (s->array->rank < 2 || s->array->rank > order.count || s->array->is_complex)
        return sono_refuse(err, SAMPLES,
                           "need real numbers as [detector, sample, wavelength, frame], got %s",
                           sono_lazy_describe(s->array).text);
    /* Writers leave out the last axes if their length is 1. */
    order.count = s->array->rank;
    return sono_field_use_samples(samples, order, err);
}

typedef struct {
    char text[64];
} detector_name;

typedef struct {
    detector_name *names;
    size_t count, capacity;
} detector_list;

static void list_detector(void *context, const char *path)
{
    static const char group[] = DETECTORS "/";
    detector_list *list = context;
    if (strncmp(path, group, strlen(group)) != 0)
        return;
    const char *name = path + strlen(group);
    if (strchr(name, '/') || strlen(name) >= sizeof list->names->text)
        return;
    if (list->count < list->capacity)
        memcpy(list->names[list->count].text, name, strlen(name) + 1);
    list->count++;
}

/* By the number in the name, whether or not that is padded with zeros. */
static int by_number(const void *a, const void *b)
{
    size_t left = strlen(a), right = strlen(b);
    return left == right ? strcmp(a, b) : left < right ? -1 : 1;
}

/* A detector whose orientation is absent or zero leaves them all to be worked out. */
static sono_status read_detector(double *position_m, double *normal, bool *has_normals,
                                 sono_field detector, sono_error *err)
{
    double *found;
    sono_numbers facing;
    SONO_TRY(sono_field_table(&found, sono_field_in(detector, "detector_position"),
                              (sono_table_shape){1, 3, INFINITY, "metres", SONO_REQUIRED}, err));
    memcpy(position_m, found, 3 * sizeof *found);
    SONO_TRY(read_optional(&facing, sono_field_in(detector, "detector_orientation"), err));
    if (facing.count == 3)
        sono_store_point(normal,
                         (sono_point){facing.values[0], facing.values[1], facing.values[2]});
    *has_normals &= isnormal(sono_length((sono_point){normal[0], normal[1], normal[2]}));
    return SONO_OK;
}

static sono_status put_detectors(sono_input *s, sono_error *err)
{
    size_t n = s->contents.format.n_channels;
    sono_field group = sono_field_at(s, DETECTORS);
    detector_list list = {.capacity = n};
    double *positions_m, *normals;
    bool has_normals = true;
    SONO_TRY(SONO_INPUT_SCRATCH(&list.names, s, n, err));
    s->store->class->visit(s->store, list_detector, &list);
    if (!list.count)
        return sono_input_note(s, err, "the file lists no detectors: give acquisition.probe");
    if (list.count != n)
        return sono_refuse(err, DETECTORS,
                           "lists %zu detectors, but " SAMPLES
                           " is %s, whose first axis counts them",
                           list.count, sono_lazy_describe(s->array).text);
    qsort(list.names, n, sizeof *list.names, by_number);
    SONO_TRY(SONO_INPUT_SCRATCH(&positions_m, s, 3 * n, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&normals, s, 3 * n, err));
    for (size_t e = 0; e < n; e++)
        SONO_TRY(read_detector(positions_m + 3 * e, normals + 3 * e, &has_normals,
                               sono_field_in(group, list.names[e].text), err));
    return sono_put_probe(NULL, group, positions_m, has_normals ? normals : NULL, n, err);
}

static sono_status put_sound_speed(sono_input *s, sono_error *err)
{
    sono_field field = sono_field_at(s, "meta_data/speed_of_sound");
    sono_numbers speeds;
    SONO_TRY(read_optional(&speeds, field, err));
    if (speeds.count && are_all_equal(speeds))
        return sono_field_state(speeds.values, "sound_speed_m_per_s", field, SONO_OPTIONAL, err);
    return sono_input_note(s, err, "the file states %s: give acquisition.sound_speed_m_per_s",
                           speeds.count ? "a map of sound speeds" : "no sound speed");
}

static sono_status put_wavelengths(sono_input *s, sono_error *err)
{
    sono_numbers found;
    SONO_TRY(
        read_optional(&found, sono_field_at(s, "meta_data/acquisition_optical_wavelengths"), err));
    if (!found.count)
        SONO_TRY(read_optional(&found, sono_field_at(s, "meta_data/acquisition_wavelengths"), err));
    bool fits = found.count == (s->array->rank > 2 ? s->array->shape[2] : 1);
    for (double *value = found.values; fits && value < found.values + found.count; value++) {
        /* The standard says metres, and some files have nanometres. No light is 10 m long. */
        if (*value >= 10)
            *value /= 1e9;
        fits = *value >= SONO_LEAST_LIGHT_M && *value <= SONO_MOST_LIGHT_M;
    }
    if (!fits)
        return sono_input_note(
            s, err, "the file does not list a wavelength of light for each one recorded");
    const cJSON *chosen = s->request->wavelength;
    return sono_put_list(s, "optical_wavelengths_m",
                         found.values + (chosen ? (size_t)lround(chosen->valuedouble) : 0),
                         chosen ? 1 : found.count, err);
}

static sono_status put_field_of_view(sono_input *s, sono_error *err)
{
    const double widest_m = 1;
    sono_numbers ends;
    SONO_TRY(read_optional(&ends, sono_field_at(s, "meta_data_device/general/field_of_view"), err));
    bool fits = ends.count == 6, has_size = false;
    for (size_t i = 0; fits && i < ends.count; i += 2) {
        fits = fabs(ends.values[i]) <= widest_m && fabs(ends.values[i + 1]) <= widest_m;
        has_size |= ends.values[i] != ends.values[i + 1];
    }
    if (fits && has_size)
        return sono_put_list(s, "field_of_view_m", ends.values, ends.count, err);
    return ends.count ? sono_input_note(
                            s, err, "field_of_view is not three ranges in metres, and is not used")
                      : SONO_OK;
}

static sono_status open_ipasc(sono_input *s, sono_error *err)
{
    double rate_hz;
    SONO_TRY(use_samples(s, err));
    SONO_TRY(sono_field_put(&rate_hz, "sample_rate_hz",
                            sono_field_at(s, "meta_data/ad_sampling_rate"), SONO_REQUIRED, err));
    SONO_TRY(put_sound_speed(s, err));
    SONO_TRY(sono_input_put_number(s, "t0_s", 0, err));
    SONO_TRY(
        sono_input_note(s, err, "t0_s = 0 s, since in this format the first sample is the flash"));
    SONO_TRY(put_detectors(s, err));
    SONO_TRY(sono_input_put(s, "transmits.type", cJSON_CreateString("none"), err));
    SONO_TRY(put_wavelengths(s, err));
    return put_field_of_view(s, err);
}

const sono_file_format sono_file_ipasc = {
    .name = "IPASC",
    .takes = SONO_TAKES_WAVELENGTH,
    .recognise = recognise,
    .open = open_ipasc,
};
