#include "stages/sources/attaching.h"

#include "model/json/advice.h"
#include "model/override.h"
#include "pipeline/trial.h"
#include "stages/list.h"

static bool feeds_velocities(const sono_stage *stage)
{
    static const sono_stage_class *const types[] = {
        &sono_stage_color_doppler, &sono_stage_vector_doppler, &sono_stage_spectral_doppler,
        &sono_stage_track};
    for (size_t i = 0; i < SONO_COUNT(types); i++)
        if (sono_stage_feeds(stage, types[i]))
            return true;
    return false;
}

/* Transmits are summed. The rows of a photoacoustic array are far more often frames or wavelengths,
 * unless the acquisition tells them apart, as it does for a multiplexer. */
static sono_status check_flashes(const sono_acquisition *a, sono_error *err)
{
    const cJSON *elements = sono_json_get(a->json, "channel_elements");
    if (a->wave != SONO_WAVE_NONE || a->n_transmits == 1 ||
        cJSON_IsArray(sono_json_get(a->json, "t0_s")) ||
        (elements && cJSON_IsArray(elements->child)))
        return SONO_OK;
    return sono_refuse(err, "axes",
                       "missing (the array has %zu photoacoustic records in a row); name that axis "
                       "\"frame\" or \"wavelength\" for an image of each, or \"transmit\" for one "
                       "image of them all, as in \"axes\": [\"frame\", \"channel\", \"sample\"]",
                       a->n_transmits);
}

static sono_status attach(sono_acquisition **out, sono_format *format, const sono_stage *stage,
                          const cJSON *json, const sono_unnamed_array *unnamed, sono_error *err)
{
    /* A user's own stage may make the images, and need none of the geometry. */
    if (stage && feeds_velocities(stage) && sono_stage_feeds(stage, &sono_stage_beamform))
        SONO_TRY(
            sono_acquisition_check_for_velocity(json, sono_dtype_is_complex(format->dtype), err));
    const sono_status status = sono_format_attach(out, format, json, err);
    if (!unnamed)
        return status;
    if (status == SONO_OK)
        return unnamed->is_stated ? SONO_OK : check_flashes(*out, err);
    sono_acquisition_suggest_axes(err, json, *unnamed);
    return status;
}

sono_status sono_source_attach(sono_acquisition **out, sono_format *format, const sono_stage *stage,
                               const cJSON *from_file, const cJSON *given,
                               const sono_unnamed_array *unnamed, sono_error *err)
{
    if (!from_file)
        return attach(out, format, stage, given, unnamed, err);
    cJSON *json = NULL;
    sono_status status = sono_acquisition_override(&json, from_file, given, err);
    if (status == SONO_OK)
        status = attach(out, format, stage, json, unnamed, err);
    cJSON_Delete(json);
    return status;
}
