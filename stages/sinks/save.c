/* save and record: frames to HDF5, in our own layout or as UFF. By its extension, a path of `save`
 * may ask for another program's kind of file instead. */
#include <stdatomic.h>

#include "base/json.h"
#include "base/os/clock.h"
#include "formats/pattern.h"
#include "formats/recorder/job_output.h"
#include "pipeline/job.h"
#include "render/movie.h"
#include "stages/list.h"
#include "stages/sinks/earlier.h"
#include "stages/sinks/exporter.h"

typedef struct {
    const char *path;
    size_t max_file_bytes;
    bool overwrite, enabled;

    char resolved[PATH_MAX];
    char first[PATH_MAX]; /* the output's own file, where `resolved` is a link or a shard's */
    sono_write_request request;
    sono_writer *writer;
    atomic_bool has_file;
    bool is_outdated;   /* the writer has not been told of the newest format or config */
    double next_look_s; /* at the disk */
    bool has_frames;

    sono_job_output job; /* of the stage that stands for a whole job */

    sono_exporter exporter; /* in place of the writer, if it has a file format */
} save;

static bool exports(const save *s) { return s->exporter.request.file_format; }

static const sono_option options[] = {
    {SONO_OPTION(save, path), .changes_no_frame = true, .required = true,
     .help = "the file to write; its name cannot hold {sequence}"},
    {SONO_OPTION(save, max_file_bytes), .changes_no_frame = true, .min = 1, .max = 1e15,
     .help = "go on in a new, numbered part beyond this; default no limit\n"
             "images.h5 goes on in images.part0001.h5. Each part is a complete file within this "
             "size. Replaying the first reads them all, and replaying a later one reads it "
             "alone. To rename a recording, rename every part. A new part costs five syncs, so "
             "on a spinning disk let one last a second or more."},
    {SONO_OPTION(save, overwrite), .changes_no_frame = true,
     .help = "replace the file if it exists\n"
             "See docs/reference/output.md#overwriting."},
    {SONO_OPTION(save, enabled), .live = true, .def = 1,
     .help = "false stores no frames until it is set to true\n"
             "Give it as false in the config to record only when told."},
    {0},
};

static sono_status claim_part(void *stage, const char *path, sono_error *err)
{
    return sono_stage_declare_file(stage, path, err);
}

static void count_committed(void *stage, int64_t n_frames)
{
    sono_stage_count_committed(stage, n_frames);
}

static void fail(void *stage, sono_error *err) { sono_stage_fail_run(stage, err); }

static void warn(void *stage, const char *message) { sono_stage_warn(stage, "%s", message); }

static sono_status configure(sono_stage *stage, save *s, const sono_format *in,
                             sono_file_layout layout, sono_error *err)
{
    if (!s->enabled && !sono_stage_is_controlled(stage)) {
        sono_stage_bypass(stage);
        return SONO_OK;
    }
    SONO_TRY(sono_pattern_forbid(s->path, err));
    if (sono_export_format_takes(&sono_export_movie, s->path))
        return sono_refuse(err, "path", "\"%s\": for a movie, use the stage video", s->path);
    const sono_export_format *other = s->exporter.request.file_format =
        sono_export_format_of(s->path);
    if (other && layout == SONO_FILE_UFF)
        return sono_refuse(err, "path", "\"%s\": record writes UFF; for a %s file, use save",
                           s->path, other->name);
    if (other && !s->max_file_bytes)
        return sono_exporter_configure(&s->exporter, stage, s->path, in, err);
    SONO_TRY(sono_stage_resolve(stage, s->resolved, s->path, err));
    SONO_TRY(sono_stage_declare_file(stage, s->resolved, err));
    SONO_TRY(sono_path_resolve(s->first, s->resolved, err));
    bool is_shard = sono_stage_is_in_shard(stage);
    if (is_shard)
        sono_shard_path(s->resolved, s->first, sono_stage_keep_from(stage),
                        sono_stage_generation(stage));
    else
        SONO_TRY(sono_parts_visit(s->first, claim_part, stage, err));
    if (other)
        return sono_refuse(err, "max_file_bytes", "a %s file has no parts; an .h5 file has",
                           other->name);
    /* A file that exists is refused at the start: it is no fault of the config's. */
    s->request = (sono_write_request){.path = s->resolved,
                                      .layout = layout,
                                      .format = in,
                                      .config = sono_stage_config(stage),
                                      .max_file_bytes = s->max_file_bytes,
                                      .overwrite = true,
                                      .may_change = sono_stage_is_controlled(stage),
                                      .is_only_checked = true,
                                      .is_for_job = is_shard,
                                      .permissions_path = s->first,
                                      .warn = warn,
                                      .context = stage};
    return sono_stage_is_muted(stage) ? SONO_OK : sono_writer_check(&s->request, err);
}

static sono_status configure_save(sono_stage *stage, void *state, const sono_format *in,
                                  sono_format *out, sono_error *err)
{
    (void)out;
    return configure(stage, state, in, SONO_FILE_SAVED, err);
}

static sono_status configure_record(sono_stage *stage, void *state, const sono_format *in,
                                    sono_format *out, sono_error *err)
{
    (void)out;
    if (sono_format_is_channels(in) && !sono_format_holds(in, SONO_SIGNAL))
        return sono_stage_refuse_input(stage, "UFF channel data is RF or IQ; use save", err);
    return configure(stage, state, in, SONO_FILE_UFF, err);
}

static sono_status open_if_enabled(save *s, sono_error *err)
{
    if (!s->enabled || s->has_file)
        return SONO_OK;
    s->has_file = true;
    return exports(s) ? sono_export_create(&s->exporter.file, &s->exporter.request, err)
                      : sono_writer_create(&s->writer, &s->request, err);
}

static void complete_request(sono_stage *stage, save *s)
{
    size_t n_frames = sono_stage_plan(stage)->n_frames;
    s->request.n_frames = n_frames == SIZE_MAX ? 0 : n_frames;
    s->request.overwrite =
        !s->request.is_for_job && (s->overwrite || sono_stage_may_overwrite(stage));
    s->request.is_only_checked = false;
}

static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    save *s = state;
    if (exports(s)) {
        sono_exporter_complete_request(&s->exporter, stage, s->overwrite);
        return open_if_enabled(s, err);
    }
    complete_request(stage, s);
    s->request.count = count_committed;
    s->request.fail = fail;
    if (sono_stage_keep_from(stage) == SONO_NO_FRAME)
        return SONO_OK;
    SONO_TRY(sono_stage_origin(&s->request.origin, stage, err));
    return open_if_enabled(s, err);
}

static sono_status approve(sono_stage *stage, const void *state, const void *new_state,
                           sono_error *err)
{
    const save *s = state;
    (void)stage;
    if (!((const save *)new_state)->enabled || s->has_file)
        return SONO_OK;
    sono_status status = exports(s) ? sono_export_check(&s->exporter.request, err)
                                    : sono_writer_check(&s->request, err);
    /* The file in the way may be our own, from a change that has only now reached the stage. */
    return s->has_file ? SONO_OK : status;
}

static sono_status retune(sono_stage *stage, void *state, const void *new_state,
                          const sono_format *in, sono_error *err)
{
    save *s = state;
    (void)stage;
    (void)in;
    s->enabled = ((const save *)new_state)->enabled;
    s->is_outdated = s->exporter.is_outdated = true;
    return open_if_enabled(s, err);
}

static sono_status note_change(save *s, const sono_change *change, sono_error *err)
{
    char *value = cJSON_PrintUnformatted(change->value);
    sono_status status =
        value ? sono_writer_note_change(s->writer, change->sequence, change->key, value, err)
              : sono_fail_memory(err);
    cJSON_free(value);
    return status;
}

/* Until there is a file, the changes wait in the engine. */
static sono_status follow_changes(sono_stage *stage, save *s, const sono_format *format,
                                  sono_error *err)
{
    for (const sono_change *c; s->writer && (c = sono_stage_next_change(stage));) {
        SONO_TRY(note_change(s, c, err));
        s->is_outdated = true;
    }
    if (!s->is_outdated || !s->writer)
        return SONO_OK;
    s->is_outdated = false;
    char *config = sono_stage_config_in_force(stage);
    sono_status status =
        config ? sono_writer_restate(s->writer, format, config, err) : sono_fail_memory(err);
    cJSON_free(config);
    return status;
}

/* Passes on the status of the stage's last call to its writer. */
static sono_status count_lost(sono_stage *stage, const save *s, sono_status status)
{
    if (status != SONO_OK && s->writer)
        sono_stage_count_dropped(stage, sono_writer_count_lost(s->writer));
    return status;
}

static sono_status store(sono_stage *stage, save *s, sono_work *work, size_t first, sono_error *err)
{
    const double look_interval_s = 0.25;
    const sono_frames in = sono_frames_part(&work->in, first, work->in.n_frames - first);
    work->n_dropped = in.n_frames;
    SONO_TRY(follow_changes(stage, s, in.format, err));
    if (!s->enabled) {
        sono_stage_tally(stage, SONO_TALLY_SWITCHED_OFF, in.n_frames);
        sono_stage_count_committed(stage, (int64_t)in.n_frames);
        work->n_dropped = 0;
        return SONO_OK;
    }
    if (exports(s))
        return sono_exporter_process(&s->exporter, work, err);
    size_t n_written = 0;
    sono_status status =
        sono_writer_append(s->writer, &n_written, &in, sono_stage_threads(stage), err);
    work->n_dropped -= n_written;
    s->has_frames |= n_written > 0;
    if (sono_now_s() >= s->next_look_s) {
        sono_stage_set_disk_free(stage, sono_writer_free_bytes(s->writer));
        s->next_look_s = sono_now_s() + look_interval_s;
    }
    return status;
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    size_t first = 0;
    while (first < work->in.n_frames &&
           work->in.stamps[first].sequence < sono_stage_keep_from(stage))
        first++;
    sono_stage_count_committed(stage, (int64_t)first);
    return first == work->in.n_frames
               ? SONO_OK
               : count_lost(stage, state, store(stage, state, work, first, err));
}

static sono_status finish(sono_stage *stage, void *state, sono_error *err)
{
    save *s = state;
    if (s->exporter.file)
        return sono_exporter_finish(&s->exporter, stage, err);
    /* A shard's file is named after a frame that it holds. */
    if (!s->writer || (!s->has_frames && s->request.is_for_job))
        return SONO_OK;
    return sono_writer_keeps_earlier(s->writer)
               ? sono_stage_leave_earlier(stage, s->resolved, err)
               : count_lost(stage, s, sono_writer_finish(s->writer, err));
}

static sono_status open_job(sono_stage *stage, void *state, bool resumes, uint64_t end_sequence,
                            sono_error *err)
{
    save *s = state;
    const sono_inventory *kept = &s->job.kept;
    complete_request(stage, s);
    SONO_TRY(sono_job_output_open(&s->job, &s->request, resumes, err));
    for (size_t i = 0; i < kept->count; i++)
        SONO_TRY(sono_stage_check_origin(stage, kept->files[i].origin, kept->files[i].path, err));
    return sono_job_output_check(&s->job, end_sequence, err);
}

static size_t generation(const void *state) { return ((const save *)state)->job.generation; }

static sono_status holds(bool *out, sono_stage *stage, void *state, uint64_t sequence,
                         sono_error *err)
{
    (void)stage, (void)err;
    *out = sono_job_output_find(&((const save *)state)->job, sequence);
    return SONO_OK;
}

static sono_status stored_checksum(uint64_t *out, const char **path, sono_stage *stage, void *state,
                                   uint64_t sequence, sono_error *err)
{
    save *s = state;
    const sono_stored_file *file = sono_job_output_find(&s->job, sequence);
    const sono_stamp *stamp = NULL;
    (void)stage;
    SONO_TRY(sono_job_output_stamp(&stamp, &s->job, file, sequence, err));
    *path = stamp ? file->path : NULL;
    *out = stamp ? stamp->checksum : 0;
    return SONO_OK;
}

static sono_status close_job(sono_stage *stage, void *state, sono_error *err)
{
    save *s = state;
    if (sono_job_output_keeps_earlier(&s->job))
        return sono_stage_leave_earlier(stage, s->resolved, err);
    SONO_TRY(sono_stage_origin(&s->request.origin, stage, err));
    return sono_job_output_merge(&s->job, &s->request, sono_stage_threads(stage), err);
}

static const sono_job_class job = {.open = open_job,
                                   .generation = generation,
                                   .holds = holds,
                                   .stored_checksum = stored_checksum,
                                   .close = close_job};

static void release(void *state)
{
    save *s = state;
    sono_writer_destroy(&s->writer);
    sono_export_destroy(&s->exporter.file);
    sono_job_output_close(&s->job);
}

#define FILE_SINK                                                                                  \
    .state_bytes = sizeof(save), .options = options, .role = SONO_SINK, .writes_files = true,      \
    .start = start, .approve = approve, .retune = retune, .process = process, .finish = finish,    \
    .release = release, .job = &job, .commits_later = true

const sono_stage_class sono_stage_save = {
    .name = "save",
    .help = "Any edge to HDF5, or by its extension to NIfTI, MAT, NumPy or CSV\n"
            "The extensions .nii, .nii.gz, .mat, .npy and .csv choose those formats, and any "
            "other name gives HDF5.",
    .configure = configure_save,
    FILE_SINK,
};

const sono_stage_class sono_stage_record = {
    .name = "record",
    .help = "Channel data with its acquisition, or images with their scan, to UFF\n"
            "It takes images with no axis in front but transmit, ensemble or plane. Channel "
            "data needs a complete acquisition. USTB's `das` ignores the signs of an "
            "apodization, so record a code after decode.\n\n"
            "It refuses these scans, which UFF's readers would image wrongly, so use save for "
            "them:\n\n"
            "- Delays that fit neither a plane nor a point.\n"
            "- A wedge, strip elements and pulse_echo transmits.\n"
            "- Elements whose delay_s differ by more than 1/20 period, or whose gain is "
            "negative.\n"
            "- A focus at z < 0, or at a lesser z than an element that sends. UFF tells the two "
            "sides of a source apart by z alone.\n"
            "- A wave that spreads towards lesser z from a source at z >= 0, as from the far "
            "side of a ring.\n"
            "- IQ with iq_phase_zero \"flight_time\" and a t0_s that differs between transmits.",
    .configure = configure_record,
    FILE_SINK,
};
