#include "stages/input.h"

#include <stdio.h>

static sono_status need(const sono_stage *stage, const sono_format *wanted, const char *hint,
                        sono_error *err)
{
    char cause[256];
    snprintf(cause, sizeof cause, "%s needs %s; %s", sono_stage_type(stage)->name,
             sono_format_noun(wanted), hint);
    return sono_stage_refuse_input(stage, cause, err);
}

sono_status sono_stage_need_channels(const sono_stage *stage, const char *hint, sono_error *err)
{
    return sono_format_is_channels(sono_stage_input(stage, 0))
               ? SONO_OK
               : need(stage, &(sono_format){.n_samples = 1}, hint, err);
}

sono_status sono_stage_need_images(const sono_stage *stage, const char *axis, const char *hint,
                                   sono_error *err)
{
    if (axis ? sono_format_is_stack(sono_stage_input(stage, 0), axis)
             : sono_format_is_image(sono_stage_input(stage, 0)))
        return SONO_OK;
    sono_format wanted = {.grid.x.count = 1};
    sono_format_stack(&wanted, axis, 1);
    return need(stage, &wanted, hint, err);
}
