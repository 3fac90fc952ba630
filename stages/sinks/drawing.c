#include "stages/sinks/drawing.h"

#include "render/picture.h"
#include "stages/input.h"

sono_status sono_stage_need_picture(const sono_stage *stage, const sono_format *format,
                                    sono_style *style, sono_error *err)
{
    if (!sono_picture_takes(format))
        SONO_TRY(sono_stage_need_images(stage, NULL,
                                        "put it after beamform, accumulate and log_compress", err));
    if (format->dtype != SONO_F32)
        return sono_stage_refuse_input(
            stage, "a picture needs real values; add log_compress or envelope", err);
    return sono_style_settle(style, format, sono_stage_input_name(stage), err);
}
