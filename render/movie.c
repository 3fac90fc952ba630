#include "render/movie.h"

#include <complex.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/os/child.h"
#include "base/os/locale.h"
#include "render/picture.h"

typedef struct {
    sono_format still;
    sono_picture *picture;
    float *decibels; /* of a complex image */
    bool has_encoder;
    sono_child encoder;
    uint64_t last_sequence; /* of the last frame */
} movie;

static bool is_series(const sono_format *f)
{
    return sono_format_is_stack(f, SONO_ENSEMBLE) || sono_format_is_stack(f, "time");
}

sono_format sono_movie_still(const sono_format *f, double range_db)
{
    sono_format still = *f;
    if (is_series(f))
        sono_format_stack(&still, NULL, 1);
    if (f->dtype == SONO_C64 && sono_format_has_grid(f)) {
        still.dtype = SONO_F32;
        sono_format_set_quantity(&still, SONO_DECIBELS);
        still.range_db = range_db;
        still.of_power = false;
    }
    return still;
}

static bool is_gif(const char *path) { return sono_path_has_extension(path, ".gif"); }

static sono_status check(const sono_export_request *request, sono_error *err)
{
    const double most_gif_hz = 50;
    const sono_movie_options *options = request->options;
    if (!sono_export_format_takes(&sono_export_movie, request->path))
        return sono_refuse(err, "path", "\"%s\": must end in .mp4 or .gif", request->path);
    if (is_gif(request->path) && options->frame_rate_hz > most_gif_hz)
        return sono_refuse(err, "frame_rate_hz", "a GIF plays at most %g frames a second, got %g",
                           most_gif_hz, options->frame_rate_hz);
    return SONO_OK;
}

/* "file:" keeps ffmpeg from taking a path for an option or for an address. */
static int start_encoder(sono_export *e)
{
    const sono_movie_options *options = e->request.options;
    movie *m = e->state;
    const sono_canvas *canvas = sono_picture_canvas(m->picture);
    bool in_colour = sono_canvas_n_parts(canvas) > 1;
    char size[32], rate[32], path[sizeof "file:" + sizeof e->lock.draft];
    void *locale = sono_locale_use_plain();
    snprintf(size, sizeof size, "%dx%d", sono_canvas_whole(canvas).width,
             sono_canvas_whole(canvas).height);
    snprintf(rate, sizeof rate, "%.6f", options->frame_rate_hz);
    snprintf(path, sizeof path, "file:%s", e->lock.draft);
    sono_locale_restore(locale);
    // clang-format off
#define READ_PICTURES                                                                              \
    "ffmpeg", "-loglevel", "error", "-xerror", "-y", "-f", "rawvideo", "-video_size", size,        \
    "-pixel_format", in_colour ? "rgb24" : "gray", "-framerate", rate, "-i", "pipe:0"

    /* Players need H.264 with even sides and subsampled colour. */
    const char *mp4[] = {READ_PICTURES,
        "-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2,scale=out_color_matrix=bt709,format=yuv420p",
        "-colorspace", "bt709", "-c:v", "libx264", "-preset", "veryfast", "-crf", "18",
        "-movflags", "+faststart", "-f", "mp4", path, NULL};

    /* Each picture has its own palette, since one for all would hold them all in memory. */
    const char *gif[] = {READ_PICTURES,
        "-vf", in_colour ? "split[a][b];[a]palettegen=stats_mode=single[p];"
                           "[b][p]paletteuse=new=1:dither=none" : "format=gray",
        "-f", "gif", path, NULL};
    // clang-format on
    m->has_encoder = true;
    return sono_child_start_installed(&m->encoder, is_gif(e->request.path) ? gif : mp4);
}

static sono_status begin(sono_export *e, sono_error *err)
{
    const sono_movie_options *options = e->request.options;
    movie *m = e->state;
    m->still = sono_movie_still(e->request.format, options->range_db);
    SONO_TRY(sono_picture_create(&m->picture, &m->still, &options->style, err));
    if (e->request.format->dtype == SONO_C64 &&
        !(m->decibels = malloc(sono_format_bytes(&m->still))))
        return sono_fail_memory(err);
    int errnum = start_encoder(e);
    if (errnum == ENOENT)
        return sono_refuse(err, "path",
                           "\"%s\": a movie needs the program ffmpeg, which is not on the PATH; "
                           "install it, as with \"apt install ffmpeg\"",
                           e->request.path);
    return errnum ? sono_fail_errno(err, errnum, "path", "ffmpeg") : SONO_OK;
}

/* ffmpeg reports some failed writes in words alone. */
static sono_status finish_encoder(sono_export *e, bool has_all, sono_error *err)
{
    char errors[200];
    if (sono_child_finish(&((movie *)e->state)->encoder, errors, sizeof errors) && !*errors &&
        has_all)
        return SONO_OK;
    return sono_fail(err, SONO_ERR_IO, "path", "\"%s\": ffmpeg failed%s%.*s", e->request.path,
                     *errors ? ": " : "", (int)strcspn(errors, "\n"), errors);
}

static sono_status add_picture(sono_export *e, const sono_frames *still, float level,
                               sono_error *err)
{
    movie *m = e->state;
    sono_picture_remember(m->picture, still);
    SONO_TRY(sono_picture_draw(m->picture, still, level, err));
    sono_canvas *canvas = sono_picture_canvas(m->picture);
    sono_rectangle whole = sono_canvas_whole(canvas);
    const sono_bytes pixels = {sono_canvas_pixel(canvas, 0, 0),
                               (size_t)whole.width * (size_t)whole.height *
                                   (size_t)sono_canvas_n_parts(canvas)};
    return sono_child_send(&m->encoder, &pixels, 1, -1) ? SONO_OK : finish_encoder(e, false, err);
}

static float find_peak(const float complex *values, size_t n)
{
    float peak = 0;
    for (size_t i = 0; i < n; i++)
        peak = fmaxf(peak, cabsf(values[i]));
    return peak;
}

static float *compress(movie *m, const float complex *values, float level)
{
    float least = (float)-m->still.range_db;
    for (size_t i = 0, n = sono_format_size(&m->still); i < n; i++) {
        float db = level > 0 ? 20 * log10f(cabsf(values[i]) / level) : least;
        m->decibels[i] = db < least ? least : db;
    }
    return m->decibels;
}

/* An ensemble has the stamp of its last image. Where ensembles overlap, an image is drawn once. */
static sono_status append(sono_export *e, const sono_frames *frame, sono_error *err)
{
    const sono_format *f = frame->format;
    movie *m = e->state;
    size_t n = is_series(f) ? f->n_transmits : 1, n_new = n;
    uint64_t sequence = frame->stamps->sequence;
    if (e->n_frames && sequence > m->last_sequence)
        n_new = SONO_MIN(n, sequence - m->last_sequence);
    m->last_sequence = sequence;
    const float *levels = sono_frames_levels(frame);
    float level = m->decibels ? find_peak(frame->data, sono_format_size(f)) : levels ? *levels : 0;
    for (size_t n_later = n_new; n_later--;) {
        sono_stamp stamp = *frame->stamps;
        sono_frames still = *frame;
        stamp.sequence -= SONO_MIN(n_later, sequence);
        stamp.timestamp_s -= f->frame_rate_hz ? (double)n_later / f->frame_rate_hz : 0;
        still.stamps = &stamp;
        still.data = (char *)frame->data + (n - 1 - n_later) * (sono_format_bytes(f) / n);
        if (m->decibels)
            still.data = compress(m, still.data, level);
        SONO_TRY(add_picture(e, &still, level, err));
    }
    return SONO_OK;
}

static sono_status restate(sono_export *e, const sono_format *format, sono_error *err)
{
    const sono_movie_options *options = e->request.options;
    movie *m = e->state;
    if (sono_picture_has_history(format))
        return SONO_OK;
    sono_rectangle before = sono_canvas_whole(sono_picture_canvas(m->picture));
    sono_picture_destroy(&m->picture);
    m->still = sono_movie_still(format, options->range_db);
    SONO_TRY(sono_picture_create(&m->picture, &m->still, &options->style, err));
    sono_rectangle now = sono_canvas_whole(sono_picture_canvas(m->picture));
    if (now.width == before.width && now.height == before.height)
        return SONO_OK;
    return sono_refuse(
        err, "path", "\"%s\": a movie's pictures have one size, so it ends at this change of grid",
        e->request.path);
}

static sono_status end(sono_export *e, sono_error *err) { return finish_encoder(e, true, err); }

static void release(sono_export *e)
{
    movie *m = e->state;
    if (m->has_encoder)
        sono_child_end(&m->encoder);
    sono_picture_destroy(&m->picture);
    free(m->decibels);
}

const sono_export_format sono_export_movie = {
    .name = "movie",
    .extensions = {".mp4", ".gif"},
    .state_bytes = sizeof(movie),
    .check = check,
    .begin = begin,
    .append = append,
    .restate = restate,
    .end = end,
    .release = release,
};
