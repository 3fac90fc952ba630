/* The latest spectra of a stream, side by side at their times. */
#ifndef SONO_RENDER_SPECTROGRAM_H
#define SONO_RENDER_SPECTROGRAM_H

#include "render/canvas.h"
#include "render/style.h"

/* Powers along evenly spaced velocities. */
static inline bool sono_format_is_spectrum(const sono_format *f)
{
    return !sono_format_has_grid(f) && f->n_axes == 1 && strcmp(f->axes[0].name, "velocity") == 0 &&
           f->axes[0].is_even && sono_format_holds(f, SONO_POWER);
}

typedef struct sono_spectrogram sono_spectrogram;

/* Gives the picture's size too. Destroy *out after a failure too. */
sono_status sono_spectrogram_create(sono_spectrogram **out, sono_rectangle *whole,
                                    const sono_format *format, const sono_style *style,
                                    sono_error *err);
void sono_spectrogram_destroy(sono_spectrogram **spectrogram);

/* If time goes back, the earlier spectra are forgotten. */
void sono_spectrogram_add(sono_spectrogram *s, const float *powers, double time_s);

/* It needs a spectrum. */
void sono_spectrogram_draw(sono_spectrogram *s, sono_canvas *canvas);

#endif
