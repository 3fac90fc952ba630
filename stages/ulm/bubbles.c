#include "stages/ulm/bubbles.h"

#include "kernels/track/tracker.h"

enum { N_BUBBLE_COLUMNS = 5 };

static const sono_field_spec columns[] = {
    {.name = "sequence", .type = SONO_NUMBER_U64},
    {.name = "x_m", .unit = "m", .type = SONO_NUMBER_F32},
    {.name = "y_m", .unit = "m", .type = SONO_NUMBER_F32},
    {.name = "z_m", .unit = "m", .type = SONO_NUMBER_F32},
    {.name = "amplitude", .type = SONO_NUMBER_F32},
    {.name = "track", .type = SONO_NUMBER_U64},
    {.name = "vx_m_per_s", .unit = "m/s", .type = SONO_NUMBER_F32},
    {.name = "vy_m_per_s", .unit = "m/s", .type = SONO_NUMBER_F32},
    {.name = "vz_m_per_s", .unit = "m/s", .type = SONO_NUMBER_F32},
};

_Static_assert(sizeof(sono_bubble) == 24 && sizeof(sono_track_point) == 48,
               "the structs are the rows of these columns");

static size_t count_columns(bool has_tracks)
{
    return has_tracks ? SONO_COUNT(columns) : N_BUBBLE_COLUMNS;
}

sono_status sono_bubbles_set_table(sono_format *out, const sono_format *in, bool has_tracks,
                                   size_t capacity, sono_error *err)
{
    SONO_TRY(sono_format_set_table(out, columns, count_columns(has_tracks), capacity, err));
    out->sound_speed_m_per_s = in->sound_speed_m_per_s;
    out->center_frequency_hz = in->center_frequency_hz;
    out->n_source_frames = sono_format_is_table(in) ? in->n_source_frames : in->n_transmits;
    out->region_m = sono_format_is_table(in) ? in->region_m : sono_grid_box(&in->grid);
    return SONO_OK;
}

bool sono_format_is_bubbles(const sono_format *f, bool has_tracks)
{
    bool is_like = f->n_source_frames && f->n_columns == count_columns(has_tracks);
    for (size_t i = 0; is_like && i < f->n_columns; i++)
        is_like = sono_field_is_like(&f->columns[i], &columns[i]);
    return is_like;
}

sono_status sono_bubbles_wavelength(double *out_m, const sono_format *f, sono_error *err)
{
    if (!f->center_frequency_hz || !f->sound_speed_m_per_s)
        return sono_refuse(err,
                           f->center_frequency_hz ? "acquisition.sound_speed_m_per_s"
                                                  : "acquisition.center_frequency_hz",
                           "the wavelength follows from it, and the source does not state it");
    *out_m = f->sound_speed_m_per_s / f->center_frequency_hz;
    return SONO_OK;
}
