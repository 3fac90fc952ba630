#include "tools/viewer/history.h"

#include <string.h>

#include "base/json_build.h"
#include "base/options.h"
#include "base/os/clock.h"
#include "tools/viewer/plane.h"

/* Of one history and of all; a history's newest frame is kept whatever its size. */
static const size_t most_history_bytes = 256 << 20, most_held_bytes = 1 << 30;

/* A page's next request waits behind this one. */
static const double wait_s = 0.05;

typedef struct {
    const char *edge;
    bool next, again, has_tables, projects, has_tiles, as_tracks;
    size_t back, transmit, member, channel, slice, normal, x_slice, y_slice, z_slice;
    double near, f_number;
    const cJSON *point_m, *layers;
} look;

static const sono_option options[] = {
    {SONO_OPTION(look, edge), .required = true, .help = "the stage whose output is wanted"},
    {SONO_OPTION(look, next), .help = "take a newer frame, if one comes soon"},
    {SONO_OPTION(look, again), .help = "answer at once, with a frame seen before if need be"},
    {SONO_OPTION(look, back), .max = 1e9, .help = "frames before the history's newest"},
    {SONO_OPTION(look, near), .def = NAN, .max = 2e19, .help = "or the nearest to this sequence"},
    {SONO_OPTION(look, transmit), .max = 1e9},
    {SONO_OPTION(look, member), .max = 1e9, .help = "of an ensemble's frames"},
    {SONO_OPTION(look, channel), .max = 1e9},
    {SONO_OPTION(look, slice), .max = 1e9},
    {SONO_OPTION(look, normal), .def = 1, .max = 2},
    {SONO_OPTION(look, point_m), .json_types = "array", .help = "whose delay curve is wanted"},
    {SONO_OPTION(look, f_number), .has_auto = true, .max = 1000},
    {SONO_OPTION(look, layers), .json_types = "array"},
    {SONO_OPTION(look, has_tables)},
    {SONO_OPTION(look, projects)},
    {SONO_OPTION(look, has_tiles)},
    {SONO_OPTION(look, x_slice), .max = 1e9},
    {SONO_OPTION(look, y_slice), .max = 1e9},
    {SONO_OPTION(look, z_slice), .max = 1e9},
    {SONO_OPTION(look, as_tracks)},
    {0},
};

static void drop_oldest(view_history *history)
{
    view_frame **oldest = &history->frames[--history->n_frames];
    history->bytes -= (*oldest)->bytes;
    view_frame_release(oldest);
}

void view_history_clear(view_history *history)
{
    while (history->n_frames)
        drop_oldest(history);
    view_format_release(&history->known);
    view_refracted_delays_clear(&history->refracted_delays);
    view_latest_frames_leave(history->latest_frames, &history->slot);
}

static void keep(view_history *history, view_frame *frame)
{
    while (history->n_frames && (history->n_frames == VIEW_HISTORY_FRAMES ||
                                 history->bytes + frame->bytes > most_history_bytes ||
                                 view_frames_bytes() > most_held_bytes))
        drop_oldest(history);
    for (size_t i = history->n_frames++; i > 0; i--)
        history->frames[i] = history->frames[i - 1];
    history->frames[0] = frame;
    history->bytes += frame->bytes;
}

static size_t choose_frame(const view_history *history, const look *l)
{
    if (isnan(l->near))
        return SONO_MIN(l->back, history->n_frames - 1);
    size_t best = 0;
    for (size_t i = 1; i < history->n_frames; i++)
        if (fabs((double)history->frames[i]->stamp.sequence - l->near) <
            fabs((double)history->frames[best]->stamp.sequence - l->near))
            best = i;
    return best;
}

/* The acquisition and a list of points may be long, and are left out. */
static sono_status describe(cJSON *header, const view_frame *frame, sono_error *err)
{
    sono_format brief = frame->format->format;
    brief.acquisition = NULL;
    sono_json_add_text(header, "stage", frame->format->stage_name);
    sono_json_add_number(header, "sequence", (double)frame->stamp.sequence);
    sono_json_add_number(header, "timestamp_s", frame->stamp.timestamp_s);
    sono_json_add_number(header, "level", frame->level);
    sono_json_add_number(header, "age_s", sono_now_s() - frame->made_s);
    view_add_fields(header, frame);
    return sono_json_put(header, "format", sono_format_describe_briefly(&brief), err);
}

static sono_status show(view_reply *reply, view_history *history, const look *l, sono_error *err)
{
    size_t back = choose_frame(history, l);
    const view_frame *frame = history->frames[back];
    view_choice choice = {.transmit = l->transmit,
                          .member = l->member,
                          .channel = l->channel,
                          .slice = l->slice,
                          .normal = (int)l->normal,
                          .point_m = l->point_m,
                          .f_number = l->f_number,
                          .layers = l->layers,
                          .has_tables = l->has_tables,
                          .refracted_delays = &history->refracted_delays,
                          .projects = l->projects,
                          .has_tiles = l->has_tiles,
                          .slices = {l->x_slice, l->y_slice, l->z_slice},
                          .as_tracks = l->as_tracks};
    sono_json_add_number(reply->header, "back", (double)back);
    sono_json_add_number(reply->header, "n_kept", (double)history->n_frames);
    SONO_TRY(describe(reply->header, frame, err));
    SONO_TRY(view_cut(reply, frame, &choice, frame->format != history->known, err));
    view_format_release(&history->known);
    history->known = view_format_hold(frame->format);
    return SONO_OK;
}

sono_status view_history_look(view_reply *reply, view_history *history, const cJSON *request,
                              sono_error *err)
{
    look l;
    SONO_TRY(sono_options_parse(&l, options, NULL, request, "look.", err));
    if (!history->slot || strcmp(view_slot_edge(history->slot), l.edge) != 0) {
        view_history_clear(history);
        SONO_TRY(view_latest_frames_watch(&history->slot, history->latest_frames, l.edge, err));
    }
    view_frame *frame = NULL;
    if (l.next || !history->n_frames)
        SONO_TRY(view_latest_frames_next(&frame, history->latest_frames, history->slot,
                                         history->frames[0],
                                         l.again && history->n_frames ? 0 : wait_s, err));
    if (frame)
        keep(history, frame);
    sono_json_add_flag(reply->header, "is_new", frame != NULL);
    return frame || (l.again && history->n_frames) ? show(reply, history, &l, err) : SONO_OK;
}
