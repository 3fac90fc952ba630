/* What a stage is, and what the engine does for it. A stage is an option table and a few
 * callbacks; the engine adds the stage's name to every error. */
#ifndef SONO_PIPELINE_STAGE_H
#define SONO_PIPELINE_STAGE_H

#include <limits.h>

#include "base/options.h"
#include "base/target.h"
#include "model/frames.h"

typedef struct sono_stage sono_stage;

/* Where a frame stands in its source's stream. */
typedef struct {
    uint64_t serial;  /* frames that the source sent before it, repeats included */
    uint64_t run;     /* from 1; a seek, a loop or a producer's restart begins the next */
    uint64_t index;   /* its sequence number less that of the run's first frame */
    uint64_t origin;  /* the index of the first frame after the run's latest pause, or 0 */
    size_t n_to_come; /* of a look back, after this frame */

    /* Below a stage that may emit several frames for one: which of them it is, from 0. */
    bool has_parts;
    uint32_t part;

    double order; /* see sono_stage_set_order */

    /* While the scanner's clock contradicts the stated frame rate: the spacing that it shows, and
     * from how many steps between frames. */
    double other_spacing_s;
    uint64_t n_steps;
} sono_position;

/* One call's work: whole frames, or one group of the transmits of a single frame. */
typedef struct {
    sono_frames in, out; /* the start of the frames, whatever the group; only `process` has out */
    size_t first_transmit, n_transmits;
    const sono_frames *others;      /* of a join: the matching frames of its other inputs */
    const sono_position *positions; /* [frame] */
    uint64_t generation;            /* differs after a live change to the stage or its input */
    const sono_target *target;
    sono_stream stream; /* on a GPU, all work is queued here */
    size_t n_dropped;   /* set by a sink: the last frames, which it let go or did not get to */
    size_t n_taken;     /* starts as 1; `consume` may raise it, before it emits, to take more */
} sono_work;

typedef sono_status sono_consume_fn(sono_stage *stage, void *state, sono_work *work,
                                    sono_error *err);

/* The values that a call covers lie in one run, which starts this far into `frames`... */
static inline size_t sono_work_first(const sono_work *work, const sono_frames *frames)
{
    return work->first_transmit * sono_format_transmit_size(frames->format);
}

static inline void *sono_work_data(const sono_work *work, const sono_frames *frames)
{
    return (char *)frames->data +
           sono_work_first(work, frames) * sono_dtype_bytes(frames->format->dtype);
}

/* ...and is this long, in the input. */
static inline size_t sono_work_size(const sono_work *work)
{
    return work->in.n_frames * work->n_transmits * sono_format_transmit_size(work->in.format);
}

/* What a stage's float64 reference is asked. */
typedef struct {
    sono_frames in;            /* one frame, or a whole window */
    const sono_frames *others; /* of a join */
    sono_frames earlier;       /* see reference_reads_earlier */
    const size_t *indices; /* into the output frame, rising; NULL = all. A complex value is one */
    size_t n_values;
    double (*values)[2]; /* the answer: real and imaginary parts, which start as zero */
    size_t n_rows;       /* of a table, whose values are [row][column]: how many it has */
    double tolerance_db; /* starts as float32's; a stage that rounds more raises it */
    double term_power;   /* if the values are sums that may cancel: of all their terms, about */
    bool is_rounding; /* set if they are as small as the rounding of the input, and so unchecked */
    double level;     /* for decibels: what 0 dB is; starts as an earlier frame's, or 0 */
} sono_query;

/* What the planner settled. */
typedef struct {
    const sono_target *target;
    size_t batch_frames;    /* the most frames in one call */
    size_t group_transmits; /* in one call; all of them if frames come whole */
    size_t n_frames;        /* the most that will come; SIZE_MAX if there is no telling */
    bool deterministic;
    bool exact_samples; /* see sono_stage_request_exact_samples */
    sono_space out_space;
    size_t n_buffers;  /* of its output, that it and its receivers can hold at once */
    size_t free_bytes; /* left in the target's space for this stage's own use */
} sono_plan;

enum { SONO_MAX_INPUTS = 3, SONO_MAX_OUTPUTS = 4 };

typedef enum { SONO_FILTER, SONO_SOURCE, SONO_SINK } sono_role;

typedef enum {
    SONO_ON_HOST,
    SONO_ON_TARGET, /* on the GPU if the graph has one */
    SONO_TO_DEVICE,
    SONO_TO_HOST,
} sono_placement;

/* What a live source has received and not yet sent. */
typedef struct {
    size_t n_frames;
    bool is_full; /* The producer has more to come, and must wait or skip. */
} sono_backlog;

/* All callbacks are optional but `configure` and the one that does the work. `state` starts zeroed,
 * with the options filled in. */
typedef struct sono_stage_class {
    const char *name, *help;
    size_t state_bytes;
    const sono_option *options;
    const char *size_key; /* the option that sets the size of its frames, for errors to name */
    sono_role role;
    sono_placement placement;
    bool takes_groups;  /* it can start on a frame whose later transmits are still to come */
    bool watches;       /* a sink that must change nothing else: see sono_stage_set_watched */
    bool writes_files;  /* such a sink has a `job` */
    bool commits_later; /* and may count its frames with sono_stage_count_committed */
    const struct sono_job_class *job; /* see pipeline/job.h */

    /* A filter that names several input ports is a join, and is never fused. A config may leave the
     * last ones out. If they come from one source, it is called for the frames that all of them
     * have. Otherwise it is called for each frame of its lead input, with the newest frame of each
     * other input that is no later. */
    const char *inputs[SONO_MAX_INPUTS];
    size_t lead_input;

    /* A filter with `consume` may name its output ports, from port 0 on. A config takes one as
     * "STAGE:NAME" or "STAGE:NUMBER". See sono_stage_output_format. */
    const char *outputs[SONO_MAX_OUTPUTS];

    /* A source's port N is the same stage with this key set to N, and has a state of its own. Each
     * port of a file runs `produce` on its own thread. Of a live source only the stage itself runs
     * it, and it sends on every port in the order of time. See sono_stage_has_ports. */
    const char *port_key;

    /* The state carries something from frame to frame, as it always does with `consume`. It then
     * lasts the whole run, and a paused source's repeats never reach it. Unless the stage has
     * `retune`, a live change writes its keys into that state. See sono_stage_declare_lead_in. */
    bool has_memory;

    /* `consume` accounts for the frames that it takes with sono_stage_count_use. Otherwise they all
     * count as used. */
    bool counts_use;

    /* `consume` emits one frame or none for each that it takes, and there is no `flush`. Its frames
     * keep their positions, so a window below it sees a missing one as a frame that was lost. */
    bool emits_at_most_one;

    bool may_keep_input; /* see sono_stage_keep_input */

    /* A join that names two inputs may ask for a third: whatever the second is made from. It is
     * shown the type and the keys of the second. */
    bool (*wants_earlier_input)(const struct sono_stage_class *other, const cJSON *other_keys);

    /* Checks the options against the input (NULL for a source) and gives the output (NULL for a
     * sink), which starts as a copy of the input. Both last as long as the stage. Creates nothing
     * outside the process. */
    sono_status (*configure)(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err);

    /* Makes the choices that depend on the plan, and declares the memory that start will take. */
    sono_status (*prepare)(sono_stage *stage, void *state, sono_error *err);

    /* Allocates, binds and opens. Sources start after filters, and sinks that write files last. */
    sono_status (*start)(sono_stage *stage, void *state, sono_error *err);

    /* A live change gives each stage that it touches a second state, with the new options. A
     * filter's is configured, prepared and started, and takes over at the change's first frame.
     * Sinks, and filters with this callback, keep the running state instead, and are shown the new
     * one here, on their own thread, before that frame. It and `in` last until the next call. A
     * sink's is never configured. Formats in sono_work are always those of the frames at hand. */
    sono_status (*retune)(sono_stage *stage, void *state, const void *new_state,
                          const sono_format *in, sono_error *err);

    /* May refuse that change, on the thread that asks for it, while the stage runs. */
    sono_status (*approve)(sono_stage *stage, const void *state, const void *new_state,
                           sono_error *err);

    /* Before each frame or batch. On a GPU it follows all work on the one before, and precedes
     * every group, so a stage whose groups share scratch memory has one. */
    sono_status (*begin)(void *state, const sono_work *work, sono_error *err);

    /* A sink's work, or a filter's in the short form: one frame out for each frame in. It allocates
     * nothing. */
    sono_status (*process)(sono_stage *stage, void *state, sono_work *work, sono_error *err);

    /* After each frame or batch that came whole. On a GPU it follows every group. */
    sono_status (*end)(void *state, const sono_work *work, sono_error *err);

    /* The long form, in place of those three. `consume` takes the first of some whole frames, and
     * emits none or more with sono_stage_emit. `flush` may emit more once the input has ended, at
     * the end of the stream or after a stop, unless no frame came or this stage failed. */
    sono_consume_fn *consume, *flush;

    /* For a stage that declares windows: as `consume`, for the frames that a paused source sends
     * again to show a change. It must not alter what `consume` goes on from. */
    sono_consume_fn *look_back;

    /* For verify: some values of one output frame, in float64, from input on the host. It needs
     * configure alone. A complex input may also come as SONO_C128, and a real one as SONO_F64. */
    sono_status (*reference)(sono_stage *stage, const void *state, sono_query *query,
                             sono_error *err);

    /* The reference of a pixel reads no other pixel but the brightest, so its input may be an image
     * of a list of points. Errors can then be followed through the stage, from the source. */
    bool reference_by_pixel;

    /* The reference also reads the run's input frames before the one at hand, oldest first. */
    bool reference_reads_earlier;

    /* A source sends frames until it has no more or sono_stage_take gives NULL. */
    sono_status (*produce)(sono_stage *stage, void *state, sono_error *err);

    /* A live one has these two as well, which any thread may call from its start to its release.
     * When the run stops, it is told, perhaps often, to receive no more. It then sends the rest of
     * its backlog before `produce` returns. */
    void (*stop_receiving)(void *state);
    sono_backlog (*backlog)(void *state);

    /* Or else a source is handed arrays on the caller's thread: the first one before configure too,
     * through `preview`. `split` checks one, and gives it as [frame][transmit][channel][sample] and
     * whether it had the first of those axes. `accept` sends the first frames of that, as many as
     * fit a buffer, with the stamps of sono_graph_push. A refused frame does not stop the graph. */
    void (*preview)(void *state, const sono_array *frames);
    sono_status (*split)(const void *state, sono_array *out, bool *has_frame_axis,
                         const sono_array *frames, sono_error *err);
    sono_status (*accept)(sono_stage *stage, void *state, const sono_array *frames,
                          const sono_stamp *stamps, sono_error *err);

    /* A source that lends its own memory gets each piece back here, in any order and on any
     * thread, abandoned ones too. It must not wait or call the engine. */
    void (*reclaim)(void *state, const sono_frames *frames);

    /* After the last frame, unless another stage failed before any frame came. If this stage
     * failed, it is called only while frames that it took are neither committed nor counted as
     * dropped. */
    sono_status (*finish)(sono_stage *stage, void *state, sono_error *err);

    /* Always runs, last, after a failed configure too. */
    void (*release)(void *state);
} sono_stage_class;

/* An array of real numbers in a file. Its axes come slowest first. */
typedef struct {
    const char *name;
    bool is_optional;
    size_t rank, shape[4];
    const char *axes[4];
} sono_wanted_array;

/* Sets *out, for the caller to free, unless the array is optional and absent. */
typedef sono_status sono_array_reader(double **out, const char *path, const sono_wanted_array *want,
                                      sono_error *err);

/* Sets *out, for the caller to delete, to an array of any shape as a config would list it. Complex
 * values are pairs. `variable` may be NULL for a file that holds one array. */
typedef sono_status sono_list_reader(cJSON **out, const char *path, const char *variable,
                                     sono_error *err);

/* Reads a sound-speed map (model/map/speed_map.h), whose speeds the caller frees after a failure
 * too. `variable` may be NULL. */
struct sono_stored_map;
typedef sono_status sono_map_reader(struct sono_stored_map *out, const char *path,
                                    const char *variable, sono_error *err);

/* Two neighbouring stages, of which one is to do the work of both. */
typedef struct {
    sono_stage *runner;
    void *runner_state;
    const void *absorbed_state; /* lasts as long as the runner's */
    bool is_required;           /* after a live change, since the plan stands */
} sono_fusion;

/* Stages after their runners are absorbed first. sono_stage_plan holds only for the others. */
typedef enum { SONO_ABSORBED_AFTER, SONO_ABSORBED_BEFORE } sono_fusion_side;

/* A rule is tried where the first of its two stages feeds only the second. `apply` sets the runner
 * up and returns true, or else leaves the two apart. */
typedef struct {
    const sono_stage_class *runner, *absorbed;
    sono_fusion_side side;
    bool (*apply)(const sono_fusion *pair);
} sono_fusion_rule;

/* The stage types that a config may name. The first match wins. */
typedef struct sono_catalog {
    const sono_stage_class *const *classes; /* NULL-terminated */
    const struct sono_catalog *more;
    sono_array_reader *read_array; /* lent to them all by a catalog that knows files */
    sono_list_reader *read_list;
    sono_map_reader *read_map;
    const sono_fusion_rule *fusion_rules; /* ends with an empty row */
} sono_catalog;

/* The planner's own stages, which a config may name too. */
extern const sono_stage_class sono_stage_upload, sono_stage_download;

/* The keys of a config itself. */
extern const sono_option sono_config_options[];

/* The keys that a stage of this type has beside its own. */
const sono_option *sono_common_options(const sono_stage_class *type);

/* ---- At any time ---- */

const sono_stage_class *sono_stage_type(const sono_stage *stage);
const sono_target *sono_stage_graph_target(const sono_stage *stage);
const char *sono_stage_input_name(const sono_stage *stage); /* as the config has it */
const char *sono_stage_config(const sono_stage *stage);     /* the whole graph's JSON text */
void *sono_stage_context(const sono_stage *stage);          /* from sono_graph_options */
bool sono_stage_may_overwrite(const sono_stage *stage);     /* the run as a whole may */
sono_threads *sono_stage_threads(const sono_stage *stage);

/* Whether its frames come from a live source, and so cannot be had again. */
bool sono_stage_is_live(const sono_stage *stage);

/* Whether it is below a join or a stage with `consume`, where a sequence number may bring no frame.
 */
bool sono_stage_is_sparse(const sono_stage *stage);

/* Whether the config takes several ports of this source. */
bool sono_stage_has_ports(const sono_stage *stage);

/* For such a further port: the state of the stage itself, which is configured first. Else NULL. */
void *sono_stage_owner_state(const sono_stage *stage);

/* Tells the user something that does not stop the run. */
void sono_stage_warn(sono_stage *stage, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A config's path, relative to the config file, as one to open. With no stage, the path as it is.
 */
sono_status sono_stage_resolve(const sono_stage *stage, char out[PATH_MAX], const char *path,
                               sono_error *err);

/* ---- In configure ---- */

/* The format of one of the ports that the class names. It starts as a copy of the input's. */
sono_format *sono_stage_output_format(sono_stage *stage, size_t port);

/* A join's inputs, counted from 0; NULL past the last. */
const sono_format *sono_stage_input(const sono_stage *stage, size_t input);

/* Whether that input comes from wants_earlier_input, and not from the config. */
bool sono_stage_asked_for_input(const sono_stage *stage, size_t input);

/* These fail with "input: <what the input gives>, but <cause>". */
void sono_stage_set_bad_input(const sono_stage *stage, size_t input, const char *cause,
                              sono_error *err);
#define sono_stage_refuse_input_at(stage, input, cause, err)                                       \
    (sono_stage_set_bad_input(stage, input, cause, err), SONO_ERR_INPUT)
#define sono_stage_refuse_input(stage, cause, err) sono_stage_refuse_input_at(stage, 0, cause, err)

/* A stage with `consume` promises one frame for each whole window of n_frames consecutive inputs,
 * where the next window begins `stride` later. The engine can then tell a caller how many frames to
 * expect, give a shard its lead-in and look back. Fails if the source cannot fill one. */
sono_status sono_stage_gather(sono_stage *stage, size_t n_frames, size_t stride, sono_error *err);

/* After sono_stage_gather: no window spans a pause on the scanner's clock, and the windows start
 * again after one. *rate_hz is the stated frame rate, or 0. Where a file's timestamps give another,
 * it becomes theirs. A file that pauses too often for any window is refused, with this hint. */
sono_status sono_stage_follow_clock(double *rate_hz, sono_stage *stage, const char *hint,
                                    sono_error *err);

/* A stage that `has_memory` says that each output depends on no more than this many earlier inputs.
 * Only then may it run in shards. */
void sono_stage_declare_lead_in(sono_stage *stage, size_t n_frames);

/* The same in the source's sequence numbers, so that it also holds below windows. With
 * SONO_WHOLE_RUN each output sums up the run so far, and supersedes those before it. */
void sono_stage_declare_source_lead_in(sono_stage *stage, size_t n_frames);
#define SONO_WHOLE_RUN SIZE_MAX

/* The stage's result rests on the frame rate of the windows above it. Their plans then say
 * `needs_true_rate`. False if a file's timestamps contradict the stated spacing, and gives both. */
bool sono_stage_need_true_rate(sono_stage *stage, double *stated_s, double *measured_s);

/* Notes a resolved path that the stage reads, or writes if it is a sink, and refuses one that
 * would be written while another stage uses it. A stage may claim many. */
sono_status sono_stage_declare_file(sono_stage *stage, const char *path, sono_error *err);

/* Through the graph's catalog, since the core library reads no files itself. */
sono_status sono_stage_read_array(double **out, sono_stage *stage, const char *path,
                                  const sono_wanted_array *want, sono_error *err);
sono_status sono_stage_read_list(cJSON **out, sono_stage *stage, const char *path,
                                 const char *variable, sono_error *err);
sono_status sono_stage_read_map(struct sono_stored_map *out, sono_stage *stage, const char *path,
                                const char *variable, sono_error *err);

/* For a stage's copy, made for a live change or a side branch: the state of the stage itself, which
 * is configured first and lasts the whole run. Otherwise NULL. */
const void *sono_stage_first_state(const sono_stage *stage);

/* Whether options may be set while this graph runs. */
bool sono_stage_is_controlled(const sono_stage *stage);

/* Whether this sink is only planned, and never starts. */
bool sono_stage_is_muted(const sono_stage *stage);

/* Host memory that it has taken for good, for the plan to show. The planner itself counts an
 * acquisition that the stage makes. */
void sono_stage_declare_held(sono_stage *stage, size_t bytes);

/* The stage has nothing to do: its input is its output, or it is a sink that is switched off. */
void sono_stage_bypass(sono_stage *stage);

/* A stage that is placed SONO_ON_TARGET works on the host in this graph. */
void sono_stage_stay_on_host(sono_stage *stage);

/* A stage that `emits_at_most_one` may leave the format of its output open until it has seen a
 * frame. The stages below it are then planned and started by sono_stage_settle_output. That needs a
 * program that pulls frames, and no window or join with another branch below the stage. */
bool sono_stage_can_defer_output(const sono_stage *stage);
void sono_stage_defer_output(sono_stage *stage);

/* No group of the stage's output is sent before `end`, which may still change it. */
void sono_stage_hold_groups(sono_stage *stage);

/* These two hold for everything that the stage's source feeds. */
void sono_stage_request_groups(sono_stage *stage, size_t n_transmits);
void sono_stage_request_deterministic(sono_stage *stage);

/* The stage looks far below the level of its input, at what changes from frame to frame. So nothing
 * that its source feeds may round a sample to less than float32, or 16 bits from int16 RF. */
void sono_stage_request_exact_samples(sono_stage *stage);

/* The stage is slow with each frame. If it sets the pace, batches would only make a stop long. */
void sono_stage_request_single_frames(sono_stage *stage);

typedef struct {
    size_t n_frames; /* SIZE_MAX if there is no telling */
    bool live;       /* frames come when they come, and their maker does not wait for ever */
    bool lends;      /* it sends its own memory, which it page-locks if out_space is SONO_PINNED */
    bool is_scarce;  /* and it may have less of that than n_buffers asks for */

    bool takes_turns;   /* it uses sono_stage_take_turn, so it can pause */
    double rate_hz;     /* of its timetable; 0 = as fast as frames are taken */
    size_t n_positions; /* the frames among which it can seek */

    size_t n_at_once; /* frames in the caller's first array */
    bool on_device; /* as that array was: it fills GPU memory, and is done with it when it sends */

    /* If all that it feeds is on the GPU, it can fill GPU memory itself, and out_space says so. It
     * then calls sono_stage_mark_queued before each send. */
    bool can_upload;
} sono_source_traits;

void sono_stage_describe_source(sono_stage *stage, const sono_source_traits *traits);

/* ---- From prepare on ---- */

const sono_plan *sono_stage_plan(const sono_stage *stage);

/* The windows that the stage declared, and what the rest of the graph asks of them. */
typedef struct {
    size_t n_frames, stride;
    bool follows_clock, needs_true_rate;
    double stated_spacing_s;
    uint64_t begin, end;   /* windows that begin at other indices are another shard's */
    uint64_t begin_origin; /* of the grid that `begin` lies on */
} sono_window_plan;

sono_window_plan sono_stage_window_plan(const sono_stage *stage);

void sono_stage_declare_memory(sono_stage *stage, sono_space space, size_t bytes);

/* For the report; the name outlives the stage. */
void sono_stage_name_kernel(sono_stage *stage, const char *name);

/* Adds a line to the stage's entry in the printed plan; configure may do so too. */
void sono_stage_note(sono_stage *stage, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* ---- In consume, look_back and flush ---- */

/* Before a stage that deferred its output takes one. It runs `configure` again, which now gives the
 * format, and sets the stages below going. */
sono_status sono_stage_settle_output(sono_stage *stage, sono_error *err);

/* Once in a run, a stage that `may_keep_input` can take the buffer of the frames at hand out of its
 * pool, unless that memory is lent by a source. Nothing overwrites it then. It is for the stage to
 * free with sono_memory_destroy, after the graph has been destroyed. */
bool sono_stage_can_keep_input(const sono_stage *stage);
void *sono_stage_keep_input(sono_stage *stage, sono_space *space);

/* An empty frame for an output port, or NULL if there is no such port. The stage may fill it over
 * many calls, and holds one at a time unless it declares windows. */
sono_frames *sono_stage_take_output(sono_stage *stage, size_t port);

/* Gives up such a frame, and gives it the stamp of the last frame that the stage has taken. What
 * has been emitted is sent when the call returns, or when a port that has emitted is used again.
 * Until then the stage may go on writing it. */
void sono_stage_emit(sono_stage *stage, sono_frames *frames);

/* A hold keeps an emitted frame readable until it is released, which sets *out to NULL. */
void sono_stage_hold_output(sono_frames *out);
void sono_stage_release_output(sono_frames **out);

typedef enum {
    SONO_FRAMES_USED,
    SONO_FRAMES_UNUSED,  /* no output was due to have them */
    SONO_FRAMES_DROPPED, /* they were part of an output that could not be completed */
    SONO_WINDOWS_DROPPED,
} sono_use;

/* Frames that are still not counted at the end count as unused, or as dropped after a failure. */
void sono_stage_count_use(sono_stage *stage, sono_use use, uint64_t n);

/* ---- While running ---- */

/* Waits for an empty buffer; NULL once the run has had its frames, or is stopping and the source
 * is not live. n_frames is its capacity. Before its first send the source lowers that to what it
 * has, fills the stamps and, if it lends, sets data. */
sono_frames *sono_stage_take(sono_stage *stage);

/* Whether a live source, whose buffer has this many whole frames so far, may wait for more: nothing
 * but windows needs them, and none ends among them. For a viewer's sake it waits no longer than
 * SONO_MOST_HOLD_S from the first. */
bool sono_stage_may_hold(sono_stage *stage, size_t n_frames);
#define SONO_MOST_HOLD_S 0.05

typedef struct {
    sono_frames *frames; /* with room for those that are due */
    uint64_t position;   /* of the first, among the source's; it counts on when a file loops */
    uint64_t n_before;   /* frames sent or skipped before it */
    bool has_jumped;     /* the position was set */

    /* These are the last frames again: the source is paused, and a change is to be shown. They are
     * neither counted nor stored. They need no stamps, unless their own show a gap among them. */
    bool repeats;
} sono_turn;

/* sono_stage_take, once a frame is due; false at the end. Only a send or a skip moves on. */
bool sono_stage_take_turn(sono_turn *turn, sono_stage *stage);

/* In place of a send: passes over the turn's first frame, which has its stamp, and gives up the
 * buffer. The frame counts as dropped, and towards any limit on the run's frames. */
void sono_stage_skip_turn(sono_stage *stage);

/* The source's frames have this format from now on, with the same dtype and shape. Its grid's
 * points last as long as the stage. The buffer that was taken is given up. */
sono_status sono_stage_reformat(sono_stage *stage, const sono_format *format, sono_error *err);

/* Before a source with several ports sends: where a frame of its buffer stands in time among those
 * of all the ports. A join of the ports goes by this, which must not need the timestamps. */
void sono_stage_set_order(sono_stage *stage, size_t frame, double order);

/* The first n_transmits of the frame are in place; whole groups among them set off. Once that is
 * all of them, the buffer is no longer the source's. */
sono_status sono_stage_send(sono_stage *stage, size_t n_transmits, sono_error *err);

/* For a source that uploads: its frames are in place once this stream's work is done. */
sono_status sono_stage_mark_queued(sono_stage *stage, sono_stream stream, sono_error *err);

uint64_t sono_stage_n_sent(const sono_stage *stage); /* whole frames */

/* Gives up the buffer, if there is one. Stages that began on it let it go. Nothing is counted. */
void sono_stage_abandon(sono_stage *stage);

/* Frames that a source began to get and could not deliver whole, or that a sink could not commit.
 */
void sono_stage_count_dropped(sono_stage *stage, size_t n_frames);

typedef enum {
    SONO_TALLY_SKIPPED,      /* sequence numbers that the producer never sent */
    SONO_TALLY_BAD_MESSAGES, /* refused, with the stream going on */
    SONO_TALLY_RESTARTS,     /* of the producer */
    SONO_TALLY_DISCONNECTS,  /* producers that left without ending the stream */
    SONO_TALLY_REFUSED_PRODUCERS,
    SONO_TALLY_SWITCHED_OFF, /* frames that passed a sink while it was */
    SONO_TALLY_OVERFLOWED,   /* rows that did not fit its tables; the engine counts them */
    SONO_TALLY_EMPTY_TABLES, /* that it took, with no row */
    SONO_TALLY_BREAKS,       /* times that lost frames or a pause cut what it was following */
    SONO_TALLY_NO_SURFACE,   /* frames in which the surface that it looks for was not seen */
    SONO_N_TALLIES,
} sono_tally;

void sono_stage_tally(sono_stage *stage, sono_tally tally, uint64_t n);

/* A source was at work, not waiting, from begin_s on sono_now_s's clock until now. */
void sono_stage_count_busy(sono_stage *stage, double begin_s, uint64_t sequence);

/* Stops the run with this error, to which it adds the stage's name. The stage goes on working. */
void sono_stage_fail_run(sono_stage *stage, sono_error *err);

bool sono_stage_is_stopping(const sono_stage *stage);

/* False, and sooner, if the run is stopping. */
bool sono_stage_sleep_until(sono_stage *stage, double time_s);

/* A watching sink gets frames, and costs anything, only while this is true; it starts false. Any
 * thread may set it. */
void sono_stage_set_watched(sono_stage *stage, bool watched);

typedef struct {
    const char *key;
    const cJSON *value;
    uint64_t sequence; /* of the first frame that the source sent after it */
} sono_change;

/* In a sink's process: each live change that came before the frames at hand, once, and then NULL.
 */
const sono_change *sono_stage_next_change(sono_stage *stage);

/* There too: sono_stage_config with the options that those frames were made with. The caller frees
 * it with cJSON_free; NULL if memory ran out. */
char *sono_stage_config_in_force(const sono_stage *stage);

/* A sink that `commits_later` has made this many more frames safe, or has no need to. The report
 * counts no others as its output. Any thread may call it. */
void sono_stage_count_committed(sono_stage *stage, int64_t n_frames);

/* The free bytes on a sink's disk, from which the report gives the time left. */
void sono_stage_set_disk_free(sono_stage *stage, size_t bytes);

#endif
