/* The layout of `record`: a uff.channel_data or uff.beamformed_data object, as USTB defines it. */
#ifndef SONO_FORMATS_RECORDER_UFF_LAYOUT_H
#define SONO_FORMATS_RECORDER_UFF_LAYOUT_H

#include "formats/recorder/layout/builder.h"

/* USTB's rule is z < 0. UFF stores a source by its angles, mostly in single precision, and their
 * rounding alone must not put one that lies on z = 0 behind it. */
#define SONO_UFF_ROUNDING_RAD 1e-6
static inline bool sono_uff_is_behind(sono_point source_m)
{
    return source_m.z < -SONO_UFF_ROUNDING_RAD * sono_length(source_m);
}

/* An attribute of our channel data. Recordings that lack it follow USTB's older rule, z < -1 mm. */
#define SONO_UFF_RULE_NAME "diverging_if"
#define SONO_UFF_RULE "z < 0"

/* Whether UFF can describe these frames. */
sono_status sono_uff_check(const sono_format *format, sono_error *err);

void sono_uff_build_layout(sono_builder *b);

#endif
