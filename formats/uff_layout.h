/* The layout of `record`: a uff.channel_data or uff.beamformed_data object, as USTB defines it. */
#ifndef SONO_FORMATS_UFF_LAYOUT_H
#define SONO_FORMATS_UFF_LAYOUT_H

#include "formats/builder.h"

/* USTB takes a source for one behind the probe only if it is further back than this. */
#define SONO_UFF_BEHIND_M 1e-3

/* Whether UFF can describe these frames. */
sono_status sono_uff_check(const sono_format *format, sono_error *err);

void sono_uff_build_layout(sono_builder *b);

#endif
