/* HDF5 dimension scales, by which xarray, netCDF and h5py find the coordinates of a dataset. */
#ifndef SONO_FORMATS_RECORDER_LAYOUT_SCALES_H
#define SONO_FORMATS_RECORDER_LAYOUT_SCALES_H

#include "formats/recorder/layout/builder.h"

/* For the layout of `save`, once all else is built. The frames' scale is /sequence. A file of
 * tables gets none. */
void sono_build_scales(sono_builder *b);

#endif
