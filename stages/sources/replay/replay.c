/* replay: frames from a file. */
#include "stages/sources/replay/replay.h"

#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/checksum.h"
#include "base/os/clock.h"
#include "base/os/path.h"
#include "model/json/image_axes.h"
#include "pipeline/job.h"
#include "stages/list.h"
#include "stages/sources/attaching.h"
#include "stages/sources/fields.h"
#include "stages/sources/skipping.h"
#include "stages/sources/source.h"
#include "stages/stored_values.h"

typedef struct {
    const char *path, *variable, *dtype, *quantity;
    const cJSON *acquisition, *shape, *axes, *wavelength, *buffer, *subsequence, *subsequences,
        *grid, *poses;
    size_t header_bytes;
    int byte_order;
    double rate_hz;
    bool loop, allow_wedge, allow_gaps, allow_changes, undo_gain, skip_non_finite;

    char resolved[PATH_MAX];
    cJSON *whole_acquisition; /* the config's, with the values that it leaves in files */
    sono_read_request request;
    sono_reader *reader;
    sono_acquisition *parsed;
    sono_wavelength_order light;
    sono_pose *given_poses, *stamped_poses; /* [frame] */
    bool samples_only;
    bool follows_spans; /* the file's format changes on the way */
    size_t span;        /* whose format the engine has */

    /* The file's own stamps go on rising when it loops or seeks. */
    sono_stamp first, last, offset;

    void *checked_frame; /* room for one, in a job that is resumed */
} replay;

static const char *const byte_orders[] = {"little", "big", NULL};

static const sono_option options[] = {
    {SONO_OPTION(replay, path), .changes_no_frame = true, .required = true,
     .help = "the file, or with {sequence} or * a numbered series; the format is recognised by "
             "content\n"
             "{sequence} matches digits, however they are padded. * matches any text, and a "
             "file's number is the last one in or beside it. A file that has that literal name "
             "is read alone."},
    {SONO_ACQUISITION_OPTION(replay),
     .help = "gives or overrides what the file says; {\"variable\": NAME} in place of a value "
             "takes it from the file"},
    {SONO_OPTION(replay, variable),
     .help = "an array, or a group of numbered ones, in a MAT, HDF5 or .npz file; or one of "
             "several UFF objects, zea tracks or MFMC sequences\n"
             "Dots or slashes reach into structs and groups, as in scan.data. It is not needed "
             "if the file has just one array beside single numbers and lists, or if just one "
             "array or numbered set fits the acquisition's transmits and channels. Of several "
             "UFF objects or MFMC sequences, the default is the first by name, with a warning."},
    {SONO_OPTION(replay, dtype), .help = "the type of a raw file's samples, by NumPy's name"},
    {SONO_OPTION(replay, shape), .json_types = "array",
     .help = "the shape of one frame of a raw file: [transmit, channel, sample], or as in axes\n"
             "It is in the stored order, and includes repeat and wavelength. The file must hold "
             "a whole number of frames, which come one after another unless axes puts frame "
             "elsewhere."},
    {SONO_OPTION(replay, axes), .json_types = "array",
     .help = "the order of the array's axes, slowest first: frame, transmit, channel, sample, iq "
             "for I, Q pairs, and repeat and wavelength for further frames\n"
             "See docs/reference/files.md#axes."},
    {SONO_IMAGE_GRID_OPTION(replay)},
    {SONO_IMAGE_QUANTITY_OPTION(replay)},
    {SONO_OPTION(replay, poses), .json_types = "array object",
     .help =
         "where the probe stood for each frame: a 4 x 4 matrix or a position [x, y, z] each, or "
         "{\"path\": FILE, \"variable\": NAME} for such an array"},
    {SONO_OPTION(replay, wavelength), .json_types = "number",
     .help = "the only one of a file's wavelengths to read, from 0; default each in turn\n"
             "An ensemble needs it."},
    {SONO_OPTION(replay, header_bytes), .max = 1e15,
     .help = "the bytes to skip at the start of a raw file"},
    {SONO_OPTION(replay, byte_order), .choices = byte_orders,
     .help = "the byte order of a raw file"},
    {SONO_OPTION(replay, buffer), .json_types = "number",
     .help = "which receive buffer of a Verasonics workspace; 0 is RcvData{1}\n"
             "It is needed if several hold data."},
    {SONO_SUBSEQUENCE_OPTION(replay)},
    {SONO_SUBSEQUENCES_OPTION(replay)},
    {SONO_OPTION(replay, allow_wedge),
     .help =
         "read a file that states its wedge only in part; beamform then needs layers or tables"},
    {SONO_OPTION(replay, undo_gain),
     .help = "divide the samples by the gain curve that a zea or MFMC file states\n"
             "That is zea's tgc_gain_curve or MFMC's DAC_CURVE, which otherwise stays in the "
             "samples. Integers become floats."},
    {SONO_OPTION(replay, skip_non_finite), .changes_no_frame = true,
     .help = "skip and count a frame with a NaN or infinite sample, instead of stopping\n"
             "A sample beyond 1e30 counts as such. The other frames keep their numbers, and "
             "--frames counts both kinds."},
    {SONO_OPTION(replay, allow_gaps),
     .help = "read a recording that lacks some of its parts\n"
             "It warns, and reads the parts that remain. Otherwise a part that is missing, or is "
             "another run's, is an error."},
    {SONO_OPTION(replay, allow_changes), .def = 1,
     .help = "false refuses a recording whose acquisition or grid changes on the way\n"
             "That is the default of `sonopipe.read` and `sonopipe send`. There, take fewer "
             "frames, give a later part, or set it to true to use the first frame's geometry."},
    {SONO_RATE_OPTION(replay)},
    {SONO_OPTION(replay, loop), .help = "start again at the end, with sequence numbers going on"},
    {0},
};

static sono_read_request make_request(const replay *r, const char *path)
{
    return (sono_read_request){
        .path = path,
        .variable = r->variable,
        .dtype = r->dtype,
        .shape = r->shape,
        .axes = r->axes,
        .grid = r->grid,
        .quantity = r->quantity,
        .wavelength = r->wavelength,
        .header_bytes = r->header_bytes,
        .big_endian = r->byte_order == 1,
        .allow_wedge = r->allow_wedge,
        .allow_gaps = r->allow_gaps,
        .undo_gain = r->undo_gain,
        .buffer = r->buffer,
        .subsequence = r->subsequence,
        .subsequences = r->subsequences,
        .purpose = r->samples_only ? SONO_READ_AS_SENT : SONO_READ_FRAMES,
        .acquisition = r->acquisition,
    };
}

sono_status sono_replay_parse(sono_read_request *out, const cJSON *keys, sono_error *err)
{
    replay r = {0};
    SONO_TRY(sono_options_parse(&r, options, NULL, keys, "", err));
    *out = make_request(&r, r.path);
    return SONO_OK;
}

/* The stage is NULL after the first span. */
static sono_status attach_acquisition(sono_acquisition **out, sono_format *format,
                                      const sono_stage *stage, const replay *r,
                                      const cJSON *from_file, sono_error *err)
{
    const sono_contents *contents = sono_reader_contents(r->reader);
    const size_t lengths[] = {contents->series ? 1 : contents->n_frames, format->n_transmits,
                              format->n_channels, format->n_samples};
    sono_unnamed_array array = {lengths, SONO_COUNT(lengths), sono_dtype_is_complex(format->dtype),
                                r->shape};
    for (; array.rank > 2 && array.lengths[0] <= 1; array.rank--)
        array.lengths++;
    /* A file that states its acquisition also states its axes. */
    const bool is_named = r->axes || (from_file && from_file->child);
    const sono_status status = sono_source_attach(out, format, stage, from_file, r->acquisition,
                                                  is_named ? NULL : &array, err);
    if (status == SONO_OK)
        return SONO_OK;
    /* A long path must not push the snippet out of the message. */
    const size_t for_callers = 128;
    const bool has_room =
        strlen(r->resolved) + strlen(err->message) + for_callers < sizeof err->message;
    sono_error_prefix(err, "\"%s\"", has_room ? r->resolved : sono_path_name(r->resolved));
    return status;
}

/* Of an acquisition, complex images keep what a velocity follows from. */
static sono_status override_rates(sono_format *format, const replay *r, sono_error *err)
{
    typedef struct {
        double frame_rate_hz, center_frequency_hz;
    } rates;
    static const sono_option keys[] = {
        {SONO_OPTION(rates, frame_rate_hz), .min = 1e-6, .max = 1e9},
        {SONO_OPTION(rates, center_frequency_hz), .min = 1, .max = 1e11},
        {0},
    };
    rates given = {0};
    if (!r->acquisition || sono_format_is_channels(format) || r->grid)
        return SONO_OK;
    if (format->dtype != SONO_C64)
        return sono_refuse(err, "acquisition", "\"%s\" holds images, not channel data",
                           r->resolved);
    if (sono_options_parse(&given, keys, NULL, r->acquisition, "acquisition.", err) != SONO_OK) {
        sono_error_prefix(err, "\"%s\" holds images, not channel data", r->resolved);
        return SONO_ERR_INPUT;
    }
    format->frame_rate_hz = given.frame_rate_hz ? given.frame_rate_hz : format->frame_rate_hz;
    format->center_frequency_hz =
        given.center_frequency_hz ? given.center_frequency_hz : format->center_frequency_hz;
    return SONO_OK;
}

static sono_status read_poses(replay *r, const sono_value_files *files, sono_error *err)
{
    cJSON *stored = NULL;
    if (cJSON_IsObject(r->poses))
        SONO_TRY(sono_read_stored_values(&stored, files, r->poses, "poses", err));
    sono_status status = sono_poses_parse(&r->given_poses, stored ? stored : r->poses,
                                          sono_reader_contents(r->reader)->n_frames, "poses", err);
    cJSON_Delete(stored);
    return status;
}

/* A file of ours has its poses in its stamps. If one cannot be read, they are not known beforehand,
 * and the run tells of the fault when that frame's turn comes. */
static sono_status list_stamped_poses(replay *r, sono_error *err)
{
    enum { AT_ONCE = 64, MOST_FRAMES = 1 << 18 };
    const sono_contents *contents = sono_reader_contents(r->reader);
    if (!contents->has_stamps || contents->poses || contents->n_frames > MOST_FRAMES ||
        !sono_format_field(&contents->format, sono_field_pose.name))
        return SONO_OK;
    if (!(r->stamped_poses = calloc(contents->n_frames + 1, sizeof *r->stamped_poses)))
        return sono_fail_memory(err);
    sono_stamp stamps[AT_ONCE];
    const sono_frames frames = {.format = &contents->format, .stamps = stamps};
    for (size_t i = 0; i < contents->n_frames; i++) {
        const size_t n = SONO_MIN(contents->n_frames - i, (size_t)AT_ONCE);
        if (i % AT_ONCE == 0 && sono_reader_read(r->reader, NULL, stamps, NULL, i, n, NULL, err)) {
            free(r->stamped_poses);
            r->stamped_poses = NULL;
            return err->status == SONO_ERR_INPUT ? SONO_OK : err->status;
        }
        r->stamped_poses[i] = sono_frames_pose(&frames, i % AT_ONCE);
    }
    return SONO_OK;
}

/* The user's take the place of the file's. */
static sono_status declare_poses(sono_format *format, const replay *r, sono_error *err)
{
    const sono_contents *contents = sono_reader_contents(r->reader);
    format->poses = r->given_poses    ? r->given_poses
                    : contents->poses ? contents->poses
                                      : r->stamped_poses;
    format->n_poses = format->poses ? contents->n_frames : 0;
    return r->given_poses ? sono_format_add_field(format, &sono_field_pose, err) : SONO_OK;
}

static void look_for_spans(sono_stage *stage, replay *r)
{
    size_t n_alike = 0;
    sono_reader_span(r->reader, 0, &n_alike);
    if (n_alike == sono_reader_contents(r->reader)->n_frames)
        return;
    r->follows_spans = !r->samples_only;
    if (r->samples_only && r->allow_changes)
        sono_stage_warn(stage,
                        "\"%s\" changes its acquisition at frame %zu, but only samples are sent",
                        r->resolved, n_alike);
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    replay *r = state;
    (void)in;
    SONO_TRY(sono_stage_resolve(stage, r->resolved, r->path, err));
    SONO_TRY(sono_stage_declare_file(stage, r->resolved, err));
    const sono_value_files files = {.stage = stage, .own_path = r->resolved};
    SONO_TRY(sono_read_stored_acquisition(&r->whole_acquisition, &files, r->acquisition, err));
    r->acquisition = r->whole_acquisition;
    /* A config that takes several subsequences needs no warning that there are others. */
    static const cJSON zero = {.type = cJSON_Number};
    if (!r->subsequence && sono_stage_has_ports(stage))
        r->subsequence = &zero;
    r->request = make_request(r, r->resolved);
    r->request.keeps_checksums = sono_stage_stands_in(stage);
    SONO_TRY(sono_reader_create(&r->reader, &r->request, err));
    const sono_contents *contents = sono_reader_contents(r->reader);
    for (size_t i = 0; contents->series && i < contents->series->count; i++)
        SONO_TRY(sono_stage_declare_file(stage, contents->series->list[i].path, err));
    for (size_t i = 0; i < contents->n_parts; i++)
        SONO_TRY(sono_stage_declare_file(stage, contents->part_paths[i], err));
    *out = contents->format;
    if (sono_format_is_channels(out) && !r->samples_only)
        SONO_TRY(attach_acquisition(&r->parsed, out, stage, r, contents->acquisition, err));
    SONO_TRY(override_rates(out, r, err));
    SONO_TRY(r->poses ? read_poses(r, &files, err) : list_stamped_poses(r, err));
    SONO_TRY(declare_poses(out, r, err));
    r->light = (sono_wavelength_order){
        .n_in_a_row = contents->n_per_wavelength,
        .chosen = r->wavelength ? (size_t)lround(r->wavelength->valuedouble) + 1 : 0};
    SONO_TRY(sono_wavelength_declare(out, &r->light, err));
    if (*contents->warning)
        sono_stage_warn(stage, "%s", contents->warning);
    look_for_spans(stage, r);
    sono_source_traits traits = {.n_frames =
                                     r->loop && contents->n_frames ? SIZE_MAX : contents->n_frames,
                                 .takes_turns = true,
                                 .rate_hz = r->rate_hz,
                                 .n_positions = contents->n_frames};
    sono_stage_describe_source(stage, &traits);
    sono_stage_declare_memory(stage, SONO_HOST, contents->held_bytes);
    sono_stage_note(stage, "%s: %s, %zu frame%s", r->resolved, contents->format_name,
                    contents->n_frames, contents->n_frames == 1 ? "" : "s");
    return SONO_OK;
}

static sono_status configure_samples(sono_stage *stage, void *state, const sono_format *in,
                                     sono_format *out, sono_error *err)
{
    ((replay *)state)->samples_only = true;
    return configure(stage, state, in, out, err);
}

static void continue_stamp(replay *r, sono_stamp *stamp, uint64_t n_before, bool has_jumped)
{
    if (n_before == 0)
        r->first = *stamp;
    if (n_before && has_jumped) {
        double step_s = n_before > 1
                            ? (r->last.timestamp_s - r->first.timestamp_s) / (double)(n_before - 1)
                            : 0;
        r->offset.sequence = r->last.sequence + 1 - stamp->sequence;
        r->offset.timestamp_s = r->last.timestamp_s + step_s - stamp->timestamp_s;
    }
    stamp->sequence += r->offset.sequence;
    stamp->timestamp_s += r->offset.timestamp_s;
    r->last = *stamp;
}

static void stamp_frames(replay *r, const sono_turn *turn)
{
    const sono_contents *contents = sono_reader_contents(r->reader);
    bool is_numbered = contents->has_stamps || contents->series;
    for (size_t f = 0; f < turn->frames->n_frames; f++) {
        sono_stamp *stamp = &turn->frames->stamps[f];
        bool has_jumped =
            (f == 0 && turn->has_jumped) || (turn->position + f) % contents->n_frames == 0;
        if (is_numbered)
            continue_stamp(r, stamp, turn->n_before + f, has_jumped);
        if (!contents->has_stamps)
            sono_source_stamp(stamp, turn->frames->format,
                              is_numbered ? stamp->sequence : turn->n_before + f);
        sono_wavelength_fill(stamp, turn->frames->format, &r->light,
                             (turn->position + f) % contents->n_frames);
    }
}

/* Where a frame stands among those of all subsequences. It goes on rising when a Verasonics file
 * loops. The stamp is still the file's own. */
static double find_order(const sono_contents *contents, uint64_t position, const sono_stamp *stamp)
{
    const sono_receive_buffer *buffer = contents->receive_buffer;
    if (buffer)
        return sono_receive_buffer_order(buffer, position / buffer->n_repeats,
                                         position % buffer->n_repeats);
    if (contents->has_stamps)
        return stamp->timestamp_s;
    double rate_hz = cJSON_GetNumberValue(sono_json_get(contents->acquisition, "frame_rate_hz"));
    return (double)(position % contents->n_frames) /
           (rate_hz > 0 ? rate_hz : (double)contents->n_frames);
}

static void add_checksums(const sono_frames *frames, sono_threads *threads)
{
    size_t bytes = sono_format_bytes(frames->format);
    for (size_t f = 0; f < frames->n_frames; f++)
        frames->stamps[f].checksum = sono_checksum(
            frames->stamps[f].sequence, (char *)frames->data + f * bytes, bytes, threads);
}

static sono_status fill(replay *r, const sono_turn *turn, sono_threads *threads, sono_error *err)
{
    const sono_frames *frames = turn->frames;
    size_t n_in_file = sono_reader_contents(r->reader)->n_frames;
    for (size_t done = 0, n; done < frames->n_frames; done += n) {
        size_t first = (turn->position + done) % n_in_file;
        n = SONO_MIN(frames->n_frames - done, n_in_file - first);
        SONO_TRY(sono_reader_read(
            r->reader, (char *)frames->data + done * sono_format_bytes(frames->format),
            frames->stamps + done,
            sono_frames_levels(frames) ? sono_frames_levels(frames) + done : NULL, first, n,
            threads, err));
        for (size_t i = 0; r->given_poses && i < n; i++)
            sono_stamp_set_pose(&frames->stamps[done + i], frames->format,
                                &r->given_poses[first + i]);
    }
    return SONO_OK;
}

/* With the user's keys over the file's. The caller destroys *parsed, after a failure too. */
static sono_status find_format(sono_format *out, sono_acquisition **parsed, const replay *r,
                               size_t span, sono_error *err)
{
    cJSON *from_file = NULL;
    sono_status status = sono_reader_span_format(out, &from_file, r->reader, span, err);
    if (status == SONO_OK && from_file)
        status = attach_acquisition(parsed, out, NULL, r, from_file, err);
    if (status == SONO_OK)
        status = override_rates(out, r, err);
    if (status == SONO_OK)
        status = declare_poses(out, r, err);
    if (status == SONO_OK && r->light.is_derived)
        status = sono_format_add_field(out, &sono_field_wavelength, err);
    cJSON_Delete(from_file);
    return status;
}

static sono_status enter_span(sono_stage *stage, replay *r, size_t span, sono_error *err)
{
    sono_format format;
    sono_acquisition *parsed = NULL;
    sono_status status = find_format(&format, &parsed, r, span, err);
    if (status == SONO_OK)
        status = sono_stage_reformat(stage, &format, err);
    sono_acquisition_destroy(&parsed);
    r->span = span;
    return status;
}

static sono_status describe_span(cJSON **out, const replay *r, size_t span, sono_error *err)
{
    sono_format format;
    sono_acquisition *parsed = NULL;
    sono_status status = find_format(&format, &parsed, r, span, err);
    if (status == SONO_OK && !(*out = sono_format_describe_briefly(&format)))
        status = sono_fail_memory(err);
    sono_acquisition_destroy(&parsed);
    return status;
}

static sono_status refuse_change(const replay *r, size_t frame, size_t span, sono_error *err)
{
    cJSON *first = NULL, *next = NULL;
    sono_status status = describe_span(&first, r, 0, err);
    if (status == SONO_OK)
        status = describe_span(&next, r, span, err);
    if (status == SONO_OK && !sono_json_equal(first, next))
        status = sono_refuse(
            err, "path",
            "\"%s\": changes its %s at frame %zu, so the first frame's would be wrong from there "
            "on; take only the frames before that, replay the file in a graph, which follows the "
            "change, or set allow_changes",
            r->resolved,
            sono_json_get(first, "acquisition") ? "acquisition" : "grid, sound speed or range",
            frame);
    cJSON_Delete(first);
    cJSON_Delete(next);
    return status;
}

/* A change counts only if the run reaches it, and the user's keys do not undo it. */
static sono_status start(sono_stage *stage, void *state, sono_error *err)
{
    const replay *r = state;
    size_t n_frames =
        SONO_MIN(sono_stage_plan(stage)->n_frames, sono_reader_contents(r->reader)->n_frames);
    for (size_t frame = 0, n_alike = 0; frame < n_frames && !r->allow_changes; frame += n_alike) {
        size_t span = sono_reader_span(r->reader, frame, &n_alike);
        if (span)
            SONO_TRY(refuse_change(r, frame, span, err));
    }
    return SONO_OK;
}

/* Ends the turn's frames where their format does. If it is not the one that the engine has, the
 * turn is given up, to be taken again with the right one. */
static sono_status fit_to_span(bool *is_given_up, sono_stage *stage, replay *r,
                               const sono_turn *turn, sono_error *err)
{
    size_t first = turn->position % sono_reader_contents(r->reader)->n_frames, n_alike = 0;
    size_t span = sono_reader_span(r->reader, first, &n_alike);
    turn->frames->n_frames = SONO_MIN(turn->frames->n_frames, n_alike);
    *is_given_up = span != r->span;
    sono_status status = *is_given_up ? enter_span(stage, r, span, err) : SONO_OK;
    if (status != SONO_OK)
        sono_error_prefix(err, "the change at the file's frame %zu", first);
    return status;
}

static sono_status produce(sono_stage *stage, void *state, sono_error *err)
{
    replay *r = state;
    bool warned = false;
    sono_skipper skipper = {0};
    size_t n_in_file = sono_reader_contents(r->reader)->n_frames;
    for (sono_turn turn; sono_stage_take_turn(&turn, stage);) {
        bool is_given_up = false;
        if (r->follows_spans)
            SONO_TRY(fit_to_span(&is_given_up, stage, r, &turn, err));
        if (is_given_up)
            continue;
        double begin_s = sono_now_s();
        sono_frames *frames = turn.frames;
        sono_skipper_limit(&skipper, &turn);
        SONO_TRY(fill(r, &turn, sono_stage_threads(stage), err));
        bool is_skipped = r->skip_non_finite && sono_skipper_screen(&skipper, stage, &turn);
        for (size_t f = 0; sono_stage_has_ports(stage) && f < frames->n_frames; f++)
            sono_stage_set_order(
                stage, f,
                find_order(sono_reader_contents(r->reader), turn.position + f, &frames->stamps[f]));
        if (!turn.repeats)
            stamp_frames(r, &turn);
        if (sono_stage_needs_checksums(stage))
            add_checksums(frames, sono_stage_threads(stage));
        sono_stage_count_busy(stage, begin_s, frames->stamps[0].sequence);
        sono_status status = is_skipped ? sono_skipper_skip(&skipper, stage, &turn, n_in_file, err)
                                        : sono_source_send_checked(stage, frames, &warned, err);
        if (status == SONO_ERR_INPUT) {
            sono_error why = *err;
            return sono_refuse(
                err, "path",
                "\"%s\": %s; set skip_non_finite to true to skip and count such frames",
                r->resolved, why.message);
        }
        SONO_TRY(status);
    }
    return SONO_OK;
}

static sono_status number(void *state, size_t position, sono_stamp *stamps, size_t *n,
                          size_t *format, sono_error *err)
{
    const replay *r = state;
    const sono_contents *contents = sono_reader_contents(r->reader);
    size_t n_alike = 0;
    *format = sono_reader_span(r->reader, position, &n_alike);
    *n = SONO_MIN(*n, n_alike);
    if (contents->has_stamps || contents->series)
        return sono_reader_read(r->reader, NULL, stamps, NULL, position, *n, NULL, err);
    for (size_t i = 0; i < *n; i++)
        stamps[i].sequence = position + i;
    return SONO_OK;
}

/* Frames spread evenly from the first on, as many as cost little to read. One that would stop the
 * run is passed over here, and is told of when its turn comes. */
static sono_status sample(sono_stage *stage, void *state, char *text, size_t size, sono_error *err)
{
    enum { MOST_FRAMES = 64, MOST_BYTES = 1 << 24 };
    const replay *r = state;
    const sono_contents *contents = sono_reader_contents(r->reader);
    size_t bytes = sono_format_bytes(&contents->format), length = 0;
    size_t n = SONO_MAX(MOST_BYTES / (bytes + contents->held_bytes), 1);
    n = SONO_MIN(n, SONO_MIN(contents->n_frames, (size_t)MOST_FRAMES));
    void *frame = NULL;
    sono_status status = sono_memory_create(&frame, SONO_HOST, bytes, err);
    for (size_t i = 0; i < n && length < size && status == SONO_OK; i++) {
        size_t position = i ? (contents->n_frames - 1) * i / (n - 1) : 0;
        sono_threads *threads = sono_stage_threads(stage);
        if (sono_reader_read(r->reader, frame, NULL, NULL, position, 1, threads, err) ||
            sono_source_check(NULL, frame, &contents->format, 0, contents->format.n_transmits,
                              threads, err))
            status = err->status == SONO_ERR_MEMORY ? SONO_ERR_MEMORY : SONO_OK;
        else
            length += (size_t)snprintf(text + length, size - length, " %zu:%08lx", position,
                                       crc32_z(0, frame, bytes));
    }
    sono_memory_destroy(frame, SONO_HOST);
    return status;
}

static sono_status read_checked_frame(sono_stage *stage, replay *r, size_t position,
                                      sono_error *err)
{
    size_t bytes = sono_format_bytes(&sono_reader_contents(r->reader)->format);
    if (!r->checked_frame)
        SONO_TRY(sono_memory_create(&r->checked_frame, SONO_HOST, bytes, err));
    return sono_reader_read(r->reader, r->checked_frame, NULL, NULL, position, 1,
                            sono_stage_threads(stage), err);
}

static sono_status read_checksum(uint64_t *out, sono_stage *stage, void *state, size_t position,
                                 uint64_t sequence, sono_error *err)
{
    replay *r = state;
    size_t bytes = sono_format_bytes(&sono_reader_contents(r->reader)->format);
    SONO_TRY(read_checked_frame(stage, r, position, err));
    *out = sono_checksum(sequence, r->checked_frame, bytes, sono_stage_threads(stage));
    return SONO_OK;
}

static sono_status skips(bool *out, sono_stage *stage, void *state, size_t position,
                         sono_error *err)
{
    replay *r = state;
    const sono_format *format = &sono_reader_contents(r->reader)->format;
    sono_error why;
    *out = false;
    if (!r->skip_non_finite || sono_dtype_is_integer(format->dtype))
        return SONO_OK;
    SONO_TRY(read_checked_frame(stage, r, position, err));
    *out = sono_source_check(NULL, r->checked_frame, format, 0, format->n_transmits,
                             sono_stage_threads(stage), &why) != SONO_OK;
    return SONO_OK;
}

static const sono_job_class job = {
    .number = number, .sample = sample, .read_checksum = read_checksum, .skips = skips};

static void release(void *state)
{
    replay *r = state;
    sono_reader_destroy(&r->reader);
    sono_memory_destroy(r->checked_frame, SONO_HOST);
    sono_acquisition_destroy(&r->parsed);
    cJSON_Delete(r->whole_acquisition);
    free(r->given_poses);
    free(r->stamped_poses);
}

const sono_stage_class sono_stage_replay = {
    .name = "replay",
    .help = "Frames from a file: raw, NumPy, MAT, HDF5, UFF, PICMUS, zea, MFMC, BRAIN, MUST, "
            "IPASC, Verasonics, or one that save or record wrote\n"
            "A series is read as one stream, in numeric order. Its files are listed at the "
            "start, so later arrivals are not read. Each needs its own number, and the same "
            "format, frame shape and unchanging acquisition. With n frames in each, file k "
            "starts at sequence number k n, and a missing file leaves a gap and a warning. "
            "Files of save and record keep their timestamps, and their own sequence numbers if "
            "those rise.",
    .state_bytes = sizeof(replay),
    .options = options,
    .size_key = "shape",
    .role = SONO_SOURCE,
    .port_key = "subsequence",
    .job = &job,
    .configure = configure,
    .start = start,
    .produce = produce,
    .release = release,
};

const sono_stage_class sono_stage_replay_samples = {
    .name = "replay",
    .help = "The samples in a file",
    .state_bytes = sizeof(replay),
    .options = options,
    .size_key = "shape",
    .role = SONO_SOURCE,
    .configure = configure_samples,
    .start = start,
    .produce = produce,
    .release = release,
};
