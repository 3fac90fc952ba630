/* A frame as a picture. An image gets true aspect, axes in mm and a colour bar, and a stream of
 * spectra makes a spectrogram. */
#ifndef SONO_RENDER_PICTURE_H
#define SONO_RENDER_PICTURE_H

#include "model/frames.h"
#include "render/canvas.h"
#include "render/style.h"

typedef struct sono_picture sono_picture;

/* Whether such frames can be drawn if they are float32: images, overlays, images of several views,
 * vector flow and spectra. */
bool sono_picture_takes(const sono_format *format);

/* Whether a picture shows earlier frames too, and so must be given every one. */
bool sono_picture_has_history(const sono_format *format);

/* The style has been settled. It and the format outlive the picture. */
sono_status sono_picture_create(sono_picture **out, const sono_format *format,
                                const sono_style *style, sono_error *err);
void sono_picture_destroy(sono_picture **picture);

/* Adds the first of these frames to the history, if the picture has one. */
void sono_picture_remember(sono_picture *picture, const sono_frames *frame);

/* Draws the first of these frames, or the history. `level` is what 0 dB stands for. */
sono_status sono_picture_draw(sono_picture *picture, const sono_frames *frame, float level,
                              sono_error *err);

sono_canvas *sono_picture_canvas(sono_picture *picture);

#endif
