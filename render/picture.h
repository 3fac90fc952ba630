/* An image as a PNG with true aspect, axes in mm and a colour bar. */
#ifndef SONO_RENDER_PICTURE_H
#define SONO_RENDER_PICTURE_H

#include "model/format.h"

typedef struct sono_picture sono_picture;

/* For float32 images and overlays. A volume is shown
 * as its maxima along x, y and z. The colours of a velocity end at +-fastest_m_per_s or, if that is
 * 0, at the Nyquist limit. The format outlives the picture. */
sono_status sono_picture_create(sono_picture **out, const sono_format *format,
                                double fastest_m_per_s, sono_error *err);
void sono_picture_destroy(sono_picture **picture);

/* Draws one frame; `level` is what 0 dB stands for. The file appears whole or not at all, and
 * replaces one that exists only with `overwrite`. The note (render/png.h) may be NULL. If the
 * folder cannot be synced, the call fails although *is_written is set. */
sono_status sono_picture_write(sono_picture *picture, bool *is_written, const char *path,
                               bool overwrite, const float *pixels, float level, uint64_t sequence,
                               const char *note, sono_error *err);

#endif
