/* video: frames as an MP4 or GIF movie. */
#include "formats/pattern.h"
#include "render/movie.h"
#include "stages/list.h"
#include "stages/sinks/drawing.h"
#include "stages/sinks/exporter.h"

typedef struct {
    sono_movie_options movie;
    const char *path;
    bool overwrite;

    sono_exporter exporter;
} video;

static const sono_option options[] = {
    {SONO_OPTION(video, path), .changes_no_frame = true, .required = true,
     .help = "the .mp4 or .gif file; its name cannot hold {sequence}"},
    {SONO_OPTION(video, overwrite), .changes_no_frame = true,
     .help = "replace the file if it exists"},
    {SONO_OPTION(sono_movie_options, frame_rate_hz), .def = 25, .min = 0.01, .max = 240,
     .help = "pictures a second, as it plays"},
    {SONO_OPTION(sono_movie_options, range_db), .def = 40, .min = 1, .max = 300,
     .help = "how far below their peak complex images and ensembles are shown"},
    SONO_STYLE_OPTIONS,
    {0},
};

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    video *v = state;
    const sono_format still = sono_movie_still(in, v->movie.range_db);
    (void)out;
    SONO_TRY(sono_stage_need_picture(stage, &still, &v->movie.style, err));
    SONO_TRY(sono_pattern_forbid(v->path, err));
    v->movie.style.is_movie = true;
    v->exporter.request.file_format = &sono_export_movie;
    v->exporter.request.options = &v->movie;
    sono_stage_request_single_frames(stage);
    return sono_exporter_configure(&v->exporter, stage, v->path, in, err);
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    video *v = state;
    sono_exporter_complete_request(&v->exporter, stage, v->overwrite);
    return sono_export_create(&v->exporter.file, &v->exporter.request, err);
}

static sono_status retune(sono_stage *stage, void *state, const void *new_state,
                          const sono_format *in, sono_error *err)
{
    (void)stage, (void)new_state, (void)in, (void)err;
    ((video *)state)->exporter.is_outdated = true;
    return SONO_OK;
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    (void)stage;
    return sono_exporter_process(&((video *)state)->exporter, work, err);
}

static sono_status finish(sono_stage *stage, void *state, sono_error *err)
{
    return sono_exporter_finish(&((video *)state)->exporter, stage, err);
}

static void release(void *state) { sono_export_destroy(&((video *)state)->exporter.file); }

/* It needs the whole stream, so it is never part of a job, and has no `job`. */
const sono_stage_class sono_stage_video = {
    .name = "video",
    .help = "An MP4 or GIF movie of images or ensembles, encoded by FFmpeg\n"
            "It draws frames as image does, and needs `ffmpeg` on the PATH. An .mp4 is H.264, "
            "and a GIF takes up to 50 pictures a second. The heading shows the scan's own "
            "time.\n\n"
            "It also plays complex images, ensembles and displacement image by image. To avoid "
            "flicker, an ensemble has one scale, and a linear scale never shrinks. Overlapping "
            "ensembles show each image once. This shows what a clutter filter leaves:\n\n"
            "  sonopipe replay scan.mat --preset power -o blood.mp4 --set movie.input=blood",
    .state_bytes = sizeof(video),
    .options = options,
    .role = SONO_SINK,
    .writes_files = true,
    .commits_later = true,
    .configure = configure,
    .start = start,
    .retune = retune,
    .process = process,
    .finish = finish,
    .release = release,
};
