/* image: frames as PNG pictures. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "base/os/file.h"
#include "base/os/path.h"
#include "formats/pattern.h"
#include "formats/recorder/output_lock.h"
#include "formats/writers/export.h"
#include "pipeline/job.h"
#include "render/picture.h"
#include "render/png.h"
#include "stages/list.h"
#include "stages/sinks/drawing.h"
#include "stages/sinks/earlier.h"

/* Pictures whose sequence numbers are evenly spaced. */
typedef struct {
    size_t n_restarts;
    uint64_t last, step, count;
} pictures;

typedef struct {
    sono_style style;
    const char *path;
    bool overwrite;

    const sono_format *format;
    sono_picture *picture;
    bool numbered;
    const char
        *origin;       /* or NULL; a picture's note is its sequence number, its checksum and this */
    pictures *written; /* so far; just one if they are not numbered */
    size_t n_written;

    /* Of the picture that a job last asked about. */
    char held_path[PATH_MAX];
    uint64_t held_checksum;
} image;

static const sono_option options[] = {
    {SONO_OPTION(image, path), .changes_no_frame = true, .required = true,
     .help = "the PNG; {sequence} or {sequence:04d} stands for the frame's number, and without "
             "it the file shows the latest frame\n"
             "Another format's extension, such as .jpg, is refused. If a producer restarts, "
             "p_7.png is followed by p_7.restart1.png."},
    {SONO_OPTION(image, overwrite), .changes_no_frame = true,
     .help = "replace files that exist\n"
             "Without it, a live run or a job is refused at the start if any of the pattern's "
             "names exists, and other runs stop when they reach one."},
    SONO_STYLE_OPTIONS,
    {0},
};

/* After a producer's restart its numbers come again, so p_7.png is then p_7.restart1.png. */
static sono_status path_for(char out[PATH_MAX], const sono_stage *stage, const image *s,
                            uint64_t sequence, size_t n_restarts, sono_error *err)
{
    char path[PATH_MAX + 1], marked[PATH_MAX + 32];
    sono_pattern_fill(path, s->path, sequence);
    if (!n_restarts)
        return sono_stage_resolve(stage, out, path, err);
    const char *dot = strrchr(sono_path_name(path), '.'), *end = dot ? dot : path + strlen(path);
    snprintf(marked, sizeof marked, "%.*s.restart%zu%s", (int)(end - path), path, n_restarts, end);
    return sono_stage_resolve(stage, out, marked, err);
}

typedef sono_status name_visitor(sono_stage *stage, const char *path, sono_error *err);

/* Visits the name of frame 0, and those of later frames that exist. */
static sono_status visit_names(sono_stage *stage, const image *s, name_visitor *visit,
                               sono_error *err)
{
    char path[PATH_MAX];
    sono_matches files = {0};
    SONO_TRY(sono_stage_resolve(stage, path, s->path, err));
    sono_status status = s->numbered ? sono_pattern_match(&files, path, err) : SONO_OK;
    for (size_t i = 0; i <= files.count && status == SONO_OK; i++)
        if ((status = path_for(path, stage, s, i ? files.list[i - 1].number : 0, 0, err)) ==
            SONO_OK)
            status = visit(stage, path, err);
    sono_matches_free(&files);
    return status;
}

static sono_status check_writable(sono_stage *stage, const char *path, sono_error *err)
{
    SONO_TRY(sono_stage_declare_file(stage, path, err));
    return sono_output_lock_check(path, true, err);
}

static sono_status check_absent(sono_stage *stage, const char *path, sono_error *err)
{
    (void)stage;
    return sono_output_lock_check(path, false, err);
}

static sono_status check_extension(const char *path, sono_error *err)
{
    static const char *const others[] = {".jpg", ".jpeg", ".tif", ".tiff", ".bmp",
                                         ".svg", ".pdf",  ".eps", ".gif",  ".mp4"};
    for (size_t i = 0; i < SONO_COUNT(others); i++)
        if (sono_path_has_extension(path, others[i]))
            return sono_refuse(err, "path",
                               "\"%s\": image writes PNG, so end it in .png; video writes .mp4 and "
                               ".gif",
                               path);
    return SONO_OK;
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    image *s = state;
    (void)out;
    if (sono_format_is_stack(in, SONO_ENSEMBLE))
        return sono_stage_refuse_input(
            stage, "a picture needs one image; add power_doppler or color_doppler, or use video",
            err);
    SONO_TRY(sono_stage_need_picture(stage, in, &s->style, err));
    if (sono_picture_has_history(in))
        sono_stage_need_whole_stream(stage, "input: a spectrogram shows every frame of the run");
    SONO_TRY(check_extension(s->path, err));
    s->format = in;
    if (sono_pattern_check(&s->numbered, s->path, err) != SONO_OK) {
        sono_error_prefix(err, "path");
        return err->status;
    }
    if (s->numbered)
        sono_stage_request_single_frames(stage);
    /* Its job has seen to the files, and other shards may be writing them. */
    if (sono_stage_is_in_shard(stage))
        return SONO_OK;
    if (!s->numbered)
        sono_stage_keep_last_only(stage);
    return visit_names(stage, s, check_writable, err);
}

/* A picture that is in the way is found now, where it would otherwise stop a live run or a job.
 * Any other run checks its first picture, so that it can add later ones to a folder. */
static sono_status check_names(sono_stage *stage, const image *s, bool checks_all, sono_error *err)
{
    char path[PATH_MAX];
    if (s->overwrite || sono_stage_may_overwrite(stage))
        return SONO_OK;
    if (checks_all)
        return visit_names(stage, s, check_absent, err);
    SONO_TRY(path_for(path, stage, s, 0, 0, err));
    return check_absent(stage, path, err);
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    image *s = state;
    bool is_shard = sono_stage_is_in_shard(stage);
    if (!is_shard)
        SONO_TRY(check_names(stage, s, sono_stage_is_live(stage), err));
    s->overwrite |= sono_stage_may_overwrite(stage) || (is_shard && !s->numbered);
    SONO_TRY(sono_stage_origin(&s->origin, stage, err));
    return sono_picture_create(&s->picture, s->format, &s->style, err);
}

static sono_status retune(sono_stage *stage, void *state, const void *new_state,
                          const sono_format *in, sono_error *err)
{
    image *s = state;
    (void)stage, (void)new_state;
    if (sono_picture_has_history(in))
        return SONO_OK;
    sono_picture_destroy(&s->picture);
    return sono_picture_create(&s->picture, in, &s->style, err);
}

/* Notes the next picture, and gives the number of restarts before it. */
static sono_status note_picture(size_t *n_restarts, image *s, uint64_t sequence, sono_error *err)
{
    pictures *p = s->n_written ? &s->written[s->n_written - 1] : NULL;
    if (p && !s->numbered)
        return SONO_OK;
    *n_restarts = p ? p->n_restarts + (sequence <= p->last) : 0;
    if (p && sequence > p->last && (p->count == 1 || sequence - p->last == p->step)) {
        *p = (pictures){*n_restarts, sequence, sequence - p->last, p->count + 1};
        return SONO_OK;
    }
    if (!(p = SONO_LIST_EXTEND(s->written, s->n_written)))
        return sono_fail_memory(err);
    *p = (pictures){*n_restarts, sequence, 0, 1};
    return SONO_OK;
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    image *s = state;
    const sono_frames *in = &work->in;
    for (size_t f = 0; f < in->n_frames; f++) {
        const sono_frames frame = sono_frames_part(in, f, 1);
        char path[PATH_MAX], note[SONO_PICTURE_NOTE_BYTES];
        uint64_t sequence = in->stamps[f].sequence;
        size_t n_restarts = 0;
        sono_picture_remember(s->picture, &frame);
        if (sequence < sono_stage_keep_from(stage) || (!s->numbered && f + 1 < in->n_frames))
            continue;
        snprintf(note, sizeof note, "%" PRIu64 " %016" PRIx64 " %s", sequence,
                 in->stamps[f].checksum, s->origin ? s->origin : "");
        work->n_dropped = in->n_frames - f;
        bool overwrite = s->overwrite || (s->n_written && !s->numbered);
        SONO_TRY(note_picture(&n_restarts, s, sequence, err));
        SONO_TRY(path_for(path, stage, s, sequence, n_restarts, err));
        const float *level = sono_frames_levels(&frame);
        SONO_TRY(sono_picture_draw(s->picture, &frame, level ? *level : 0, err));
        bool is_written = false;
        sono_status status = sono_canvas_write_png(sono_picture_canvas(s->picture), &is_written,
                                                   path, overwrite, s->origin ? note : NULL, err);
        work->n_dropped -= is_written;
        SONO_TRY(status);
    }
    work->n_dropped = 0;
    return SONO_OK;
}

static sono_status finish(sono_stage *stage, void *state, sono_error *err)
{
    const image *s = state;
    char path[PATH_MAX];
    sono_file_info info;
    if (!s->n_written && !sono_stage_is_in_shard(stage)) {
        SONO_TRY(path_for(path, stage, s, 0, 0, err));
        return sono_path_exists(path) ? sono_stage_leave_earlier(stage, path, err) : SONO_OK;
    }
    for (size_t i = 0; i < s->n_written; i++)
        for (uint64_t k = s->written[i].count; k--;) {
            const pictures *p = &s->written[i];
            SONO_TRY(path_for(path, stage, s, p->last - k * p->step, p->n_restarts, err));
            if (sono_file_inspect_path(&info, path) || !info.bytes)
                return sono_fail(err, SONO_ERR_IO, "path",
                                 "\"%s\": was moved, removed or emptied by another program during "
                                 "the run",
                                 path);
        }
    return SONO_OK;
}

static sono_status open_job(sono_stage *stage, void *state, bool resumes, uint64_t end_sequence,
                            sono_error *err)
{
    (void)end_sequence;
    return resumes ? SONO_OK : check_names(stage, state, true, err);
}

static sono_status holds(bool *out, sono_stage *stage, void *state, uint64_t sequence,
                         sono_error *err)
{
    image *s = state;
    char note[SONO_PICTURE_NOTE_BYTES], *rest;
    *out = false;
    SONO_TRY(path_for(s->held_path, stage, s, sequence, 0, err));
    int errnum = sono_png_read_note(note, s->held_path);
    if (errnum)
        return errnum == ENOENT ? SONO_OK : sono_fail_errno(err, errnum, "path", s->held_path);
    *out = strtoull(note, &rest, 10) == sequence;
    s->held_checksum = strtoull(rest, &rest, 16);
    return sono_stage_check_origin(stage, *rest ? rest + 1 : NULL, s->held_path, err);
}

static sono_status stored_checksum(uint64_t *out, const char **path, sono_stage *stage, void *state,
                                   uint64_t sequence, sono_error *err)
{
    const image *s = state;
    (void)stage, (void)sequence, (void)err;
    *out = s->held_checksum;
    *path = s->held_path;
    return SONO_OK;
}

static const sono_job_class job = {
    .open = open_job, .holds = holds, .stored_checksum = stored_checksum};

static void release(void *state)
{
    image *s = state;
    sono_picture_destroy(&s->picture);
    free(s->written);
}

const sono_stage_class sono_stage_image = {
    .name = "image",
    .help = "A PNG with true aspect, axes in mm and a colour bar\n"
            "Depth runs downwards, and the longer side has 640 to 1600 pixels. Where grid "
            "points share a pixel, the strongest or fastest is shown, so no point target is "
            "lost. Values are interpolated linearly, except across a flow's edge or an aliasing "
            "jump. NaN is drawn as the background.\n\n"
            "A sector is scan-converted, a volume is three maximum intensity projections, and a "
            "list of points is dots. Up to 64 TFM views are drawn side by side on one scale, "
            "with the part's outline in light blue. These are the default colours and limits:\n\n"
            "- Decibels are grey, or hot for a power, from -range_db to 0.\n"
            "- A magnitude is grey and a power is hot, from 0 to the frame's peak.\n"
            "- Signed values are grey, and displacement is red for +z, up to the peak either "
            "way.\n"
            "- Velocity is red towards the probe and blue away, up to the Nyquist limit.\n"
            "- Counts from density are hot, by their square root, up to the 99.5th percentile "
            "of those above 0.\n"
            "- Speed, and vector flow under its arrows, are a rainbow up to the 99th "
            "percentile.\n"
            "- Depth from gate is a rainbow from the least to the greatest, and is never "
            "blended.\n"
            "- Spectra are hot, over 40 dB. The last 4,096 are shown.\n\n"
            "For a figure in a paper, set title, colormap, background, limits or bare:\n\n"
            "  sonopipe replay scan.uff -o figure.png --set png.background=light --set "
            "png.title=Carotid\n\n"
            "A picture appears whole or not at all, and a missing one gives exit status 1. Its "
            "text chunk `sonopipe` has the sequence number, and the checksums for --resume.",
    .state_bytes = sizeof(image),
    .options = options,
    .role = SONO_SINK,
    .writes_files = true,
    .job = &job,
    .configure = configure,
    .start = start,
    .retune = retune,
    .process = process,
    .finish = finish,
    .release = release,
};
