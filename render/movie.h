/* MP4 and GIF files, which the program ffmpeg encodes from pictures. */
#ifndef SONO_RENDER_MOVIE_H
#define SONO_RENDER_MOVIE_H

#include "formats/writers/export.h"
#include "render/style.h"

typedef struct {
    sono_style style; /* settled */
    double frame_rate_hz;
    double range_db; /* of complex images */
} sono_movie_options;

/* It takes those options. */
extern const sono_export_format sono_export_movie;

/* The format of the pictures that such frames give. An ensemble, or images along the axis "time",
 * gives one for each image, and complex images are drawn in decibels. It shares the lists of `f`.
 */
sono_format sono_movie_still(const sono_format *f, double range_db);

#endif
