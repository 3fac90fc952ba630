/* The HDF5 files of PICMUS, the Plane-wave Imaging Challenge in Medical UltraSound. Their time
 * zero is ours: the wave crosses the origin. */
#include "formats/geometry.h"

static sono_field find_dataset(sono_input *input)
{
    return sono_field_at(input, "US/US_DATASET0000");
}

/* The challenge's files of scans, phantoms and images have the same group. */
static bool recognise(sono_input *input)
{
    return input->store && sono_field_exists(sono_field_in(find_dataset(input), "data")) &&
           !sono_field_exists(sono_field_in(find_dataset(input), "scan"));
}

static sono_status put_geometry(sono_field dataset, sono_error *err)
{
    sono_input *s = dataset.input;
    size_t n_waves = s->contents.format.n_transmits, n_elements = s->contents.format.n_channels;
    sono_field geometry = sono_field_in(dataset, "probe_geometry");
    double *angles_rad = NULL, *by_axis_m = NULL, *positions_m = NULL;
    SONO_TRY(sono_field_table(&angles_rad, sono_field_in(dataset, "angles"),
                              (sono_table_shape){1, n_waves, SONO_PI / 2, "radians", SONO_REQUIRED},
                              err));
    SONO_TRY(sono_field_table(&by_axis_m, geometry,
                              (sono_table_shape){3, n_elements, INFINITY, "metres", SONO_REQUIRED},
                              err));
    SONO_TRY(SONO_INPUT_SCRATCH(&positions_m, s, 3 * n_elements, err));
    for (size_t i = 0; i < 3 * n_elements; i++)
        positions_m[i] = by_axis_m[i % 3 * n_elements + i / 3];
    SONO_TRY(sono_put_probe(NULL, geometry, positions_m, NULL, n_elements, err));
    SONO_TRY(sono_input_put(s, "transmits.type", cJSON_CreateString("plane"), err));
    return sono_put_list(s, "transmits.steer_rad", angles_rad, n_waves, err);
}

static sono_status open_picmus(sono_input *s, sono_error *err)
{
    const sono_axis_order order = {
        4, {SONO_AXIS_FRAME, SONO_AXIS_TRANSMIT, SONO_AXIS_CHANNEL, SONO_AXIS_SAMPLE}};
    sono_field dataset = find_dataset(s), samples = sono_field_in(dataset, "data");
    sono_field mixer = sono_field_in(dataset, "modulation_frequency");
    double mixer_hz, rate_hz, speed_m_per_s, t0_s;
    SONO_TRY(sono_field_open_signal(&mixer_hz, samples, mixer, err));
    SONO_TRY(sono_field_use_samples(samples, order, err));
    SONO_TRY(sono_field_put(&rate_hz, "sample_rate_hz",
                            sono_field_in(dataset, "sampling_frequency"), SONO_REQUIRED, err));
    SONO_TRY(sono_field_put(&speed_m_per_s, "sound_speed_m_per_s",
                            sono_field_in(dataset, "sound_speed"), SONO_REQUIRED, err));
    SONO_TRY(put_geometry(dataset, err));
    SONO_TRY(sono_field_scalar(&t0_s, sono_field_in(dataset, "initial_time"), SONO_LONGEST_TIME_S,
                               "seconds", SONO_REQUIRED, err));
    SONO_TRY(sono_input_put_number(s, "t0_s", t0_s, err));
    SONO_TRY(sono_input_note(s, err,
                             "t0_s = %g s (initial_time), which counts from the wave crossing the "
                             "origin; the file states no pulse delay",
                             t0_s));
    if (mixer_hz == 0)
        return sono_input_note(s, err,
                               "the file lacks the centre frequency: give "
                               "acquisition.center_frequency_hz (5.208e6 in the challenge)");
    SONO_TRY(sono_field_state(&mixer_hz, "center_frequency_hz", mixer, SONO_REQUIRED, err));
    return sono_input_put(s, "iq_phase_zero", cJSON_CreateString("flight_time"), err);
}

const sono_file_format sono_file_picmus = {
    .name = "PICMUS",
    .recognise = recognise,
    .open = open_picmus,
};
