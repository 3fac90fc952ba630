#include "formats/recorder/held_format.h"

#include <stdlib.h>
#include <string.h>

#include "formats/recorder/differences.h"

sono_status sono_held_format_create(sono_held_format **out, const sono_format *format,
                                    sono_file_layout layout, sono_error *err)
{
    sono_held_format *held = *out = calloc(1, sizeof *held);
    const sono_acquisition *a = sono_format_is_channels(format) ? format->acquisition : NULL;
    if (!held)
        return sono_fail_memory(err);
    SONO_TRY(sono_format_copy(&held->format, format, err));
    if (a)
        SONO_TRY(sono_acquisition_create(&held->acquisition, a->json, format->n_transmits,
                                         format->n_channels, !isnan(a->demodulation_frequency_hz),
                                         err));
    held->format.acquisition = held->acquisition;
    if (!(held->description = sono_description_flatten(sono_format_describe_briefly(format))))
        return sono_fail_memory(err);
    if (layout != SONO_FILE_UFF)
        return SONO_OK;
    if (sono_format_is_channels(format))
        SONO_TRY(a ? sono_acquisition_need_geometry(a, err)
                   : sono_refuse(err, "acquisition", "missing"));
    return sono_uff_rows_init(&held->uff, &held->format, err);
}

void sono_held_format_destroy(sono_held_format **held)
{
    if (!*held)
        return;
    sono_uff_rows_free(&(*held)->uff);
    cJSON_Delete((*held)->description);
    sono_acquisition_destroy(&(*held)->acquisition);
    sono_format_free(&(*held)->format);
    free(*held);
    *held = NULL;
}

sono_status sono_held_format_check(const sono_held_format *held, const sono_held_format *next,
                                   sono_error *err)
{
    const sono_uff_rows *a = &held->uff, *b = &next->uff;
    SONO_TRY(sono_differences_check(&held->format, &next->format, err));
    if (a->trace_of &&
        (memcmp(a->shape, b->shape, sizeof a->shape) != 0 || a->is_plain != b->is_plain ||
         memcmp(a->trace_of, b->trace_of, a->shape[0] * a->shape[1] * sizeof *a->trace_of) != 0))
        return sono_refuse(err, "acquisition",
                           "the element of each trace cannot change within a recording");
    return SONO_OK;
}
