/* SeqControl: the frame rate, found by following the events as the sequencer does. */
#include <math.h>
#include <string.h>

#include "formats/verasonics.h"

typedef struct {
    double wait_s; /* until the next acquisition; NAN if the file does not say */
    size_t next;
} passage;

static bool takes_no_time(const char *command)
{
    static const char *const commands[] = {"transferToHost", "returnToMatlab", "triggerOut",
                                           "setRcvProfile", "setTPCProfile"};
    for (size_t i = 0; i < SONO_COUNT(commands); i++)
        if (strcmp(command, commands[i]) == 0)
            return true;
    return false;
}

static passage pass_event(sono_verasonics *v, size_t index)
{
    static const char name[] = "Event.seqControl", argument[] = "SeqControl.argument";
    sono_workspace *w = &v->w;
    bool acquires = v->events[index].tx != SONO_VS_NONE || v->events[index].rcv != SONO_VS_NONE;
    passage p = {acquires ? NAN : 0, index + 1};
    sono_matrix controls = sono_workspace_find(w, name, index);
    size_t n_commands = sono_workspace_count(w, "SeqControl.command");
    for (size_t i = 0; i < controls.count; i++) {
        if (controls.values[i] == 0)
            continue;
        if (controls.values[i] < 1 || controls.values[i] > (double)n_commands)
            return (passage){NAN, v->n_events};
        size_t control = (size_t)controls.values[i] - 1;
        sono_word command = sono_workspace_word(w, "SeqControl.command", control);
        if (strcmp(command.text, "timeToNextAcq") == 0 && acquires)
            p.wait_s = 1e-6 * sono_workspace_number(w, argument, control, 0, 1e9, "us");
        else if (strcmp(command.text, "jump") == 0)
            p.next = sono_workspace_integer(w, argument, control, 1, v->n_events) - 1;
        else if (!takes_no_time(command.text))
            return (passage){NAN, index + 1};
    }
    return p;
}

/* From one frame to the next, if the first n_periods are alike; otherwise NAN. */
static double find_period_s(sono_verasonics *v, size_t n_periods)
{
    size_t start = 0, n_found = 0;
    while (v->events[start].frame == SONO_VS_NONE)
        start++;
    size_t at = start, frame = v->events[start].frame;
    double period_s = NAN, elapsed_s = 0;
    /* A sequence that loops without coming back to its start would never end. */
    for (size_t n_left = v->n_events; n_left && n_found < n_periods; n_left--) {
        passage p = pass_event(v, at);
        elapsed_s += p.wait_s;
        if ((at = p.next) == v->n_events)
            break;
        size_t written = v->events[at].frame;
        if (at != start && (written == SONO_VS_NONE || written == frame))
            continue;
        if (isnan(elapsed_s) || fabs(elapsed_s - period_s) > 1e-6 * period_s)
            return NAN;
        period_s = elapsed_s;
        elapsed_s = 0;
        frame = written;
        n_found++;
    }
    return n_found + 1 >= v->input->contents.n_frames ? period_s : NAN;
}

sono_status sono_vs_read_frame_rate(sono_verasonics *v, sono_error *err)
{
    size_t n_frames = v->input->contents.n_frames;
    bool wraps =
        v->slots[0] >= v->slots[n_frames - 1] || v->input->request->purpose == SONO_READ_LAYOUT;
    double period_s = find_period_s(v, wraps ? n_frames : n_frames - 1);
    SONO_TRY(v->w.status);
    if (period_s >= v->record_s)
        return sono_input_put_number(v->input, "frame_rate_hz", 1 / period_s, err);
    return sono_input_note(v->input, err, "frame_rate_hz is unknown: SeqControl %s",
                           isnan(period_s) ? "does not fix one time from each frame to the next"
                                           : "asks for frames faster than they can be recorded");
}
