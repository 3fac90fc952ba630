#ifndef SONO_STAGES_SINKS_DRAWING_H
#define SONO_STAGES_SINKS_DRAWING_H

#include "pipeline/stage.h"
#include "render/style.h"

/* In configure: refuses the input unless frames of this format can be drawn, and settles the style.
 */
sono_status sono_stage_need_picture(const sono_stage *stage, const sono_format *format,
                                    sono_style *style, sono_error *err);

#endif
