#include "stages/described_output.h"

static sono_status alter(cJSON *description, const char *text, sono_error *err)
{
    cJSON *changes;
    SONO_TRY(sono_json_parse(&changes, text, strlen(text), err));
    sono_status status = cJSON_IsObject(changes)
                             ? sono_json_merge(description, changes, err)
                             : sono_json_mismatch(err, NULL, "a JSON object", changes);
    cJSON_Delete(changes);
    for (cJSON *member = description->child, *next; member; member = next) {
        next = member->next;
        if (cJSON_IsNull(member))
            cJSON_Delete(cJSON_DetachItemViaPointer(description, member));
    }
    return status;
}

static sono_status parse_output(sono_described_output *kept, sono_format *out, cJSON *description,
                                const char *text, sono_error *err)
{
    SONO_TRY(alter(description, text, err));
    sono_status status = sono_format_parse(out, description, err);
    kept->format = *out;
    SONO_TRY(status);
    if (!sono_format_is_channels(out))
        return SONO_OK;
    return sono_format_attach(&kept->acquisition, out, sono_json_get(description, "acquisition"),
                              err);
}

/* An image that it makes of channel data can go on to Doppler. */
static void carry_rates(sono_format *out, const sono_acquisition *a)
{
    out->frame_rate_hz = out->frame_rate_hz ? out->frame_rate_hz : fmax(a->frame_rate_hz, 0);
    out->center_frequency_hz =
        out->center_frequency_hz ? out->center_frequency_hz : fmax(a->center_frequency_hz, 0);
    out->sound_speed_m_per_s =
        out->sound_speed_m_per_s ? out->sound_speed_m_per_s : fmax(a->sound_speed_m_per_s, 0);
    out->one_way |= a->wave == SONO_WAVE_NONE;
}

sono_status sono_described_output_read(sono_described_output *kept, sono_format *out,
                                       const sono_format *in, const char *text, sono_error *err)
{
    cJSON *description = sono_format_describe(in);
    sono_status status =
        description ? parse_output(kept, out, description, text, err) : sono_fail_memory(err);
    cJSON_Delete(description);
    if (status != SONO_OK)
        sono_error_prefix(err, "the output that it describes");
    else if (sono_format_is_channels(in) && !sono_format_is_channels(out))
        carry_rates(out, in->acquisition);
    return status;
}

void sono_described_output_free(sono_described_output *kept)
{
    sono_acquisition_destroy(&kept->acquisition);
    sono_format_free(&kept->format);
    *kept = (sono_described_output){0};
}
