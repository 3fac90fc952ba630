/* Event: which transmits and receives make a block, and the order of the blocks. */
#include <stdlib.h>

#include "formats/readers/verasonics/verasonics.h"

static size_t read_link(sono_workspace *w, const char *name, size_t event, const char *target)
{
    size_t n = sono_workspace_count(w, target);
    size_t number = sono_workspace_integer_or(w, name, event, 0, n ? n : INT32_MAX, 0);
    return number ? number - 1 : SONO_VS_NONE;
}

/* Without Event, each Receive is taken to have been used once, after the first TX. */
static sono_vs_event read_event(sono_verasonics *v, size_t index)
{
    sono_workspace *w = &v->w;
    sono_vs_event e = {.rcv = index, .slot = SONO_VS_NONE};
    if (v->has_events) {
        e.tx = read_link(w, "Event.tx", index, "TX.Apod");
        e.rcv = read_link(w, "Event.rcv", index, "Receive.framenum");
    }
    if (e.rcv == SONO_VS_NONE ||
        sono_workspace_integer_or(w, "Receive.bufnum", e.rcv, 1, INT32_MAX, 1) - 1 !=
            v->buffer_index)
        return e;
    e.slot = sono_workspace_integer(w, "Receive.framenum", e.rcv, 1, INT32_MAX) - 1;
    if (e.slot >= v->n_slots)
        sono_workspace_refuse(w, "Receive.framenum", e.rcv, "is %zu, but RcvData{%zu} has %zu",
                              e.slot + 1, v->buffer_index + 1, v->n_slots);
    e.first_row = sono_workspace_integer(w, "Receive.startSample", e.rcv, 1, INT32_MAX) - 1;
    e.adds = sono_workspace_integer_or(w, "Receive.mode", e.rcv, 0, 1, 0);
    return e;
}

static int compare(size_t a, size_t b) { return (a > b) - (a < b); }

static int by_place(const void *a, const void *b)
{
    const sono_vs_event *p = *(const sono_vs_event *const *)a;
    const sono_vs_event *q = *(const sono_vs_event *const *)b;
    if (p->slot != q->slot)
        return compare(p->slot, q->slot);
    return p->first_row != q->first_row ? compare(p->first_row, q->first_row) : (p > q) - (p < q);
}

/* Lists the events whose echoes stay in the buffer, by frame and row, and gives their count. */
static size_t list_steps(sono_verasonics *v)
{
    size_t n = 0, n_kept = 0;
    for (size_t i = 0; i < v->n_events; i++)
        if (v->events[i].slot != SONO_VS_NONE)
            v->steps[n++] = &v->events[i];
    qsort((void *)v->steps, n, sizeof(sono_vs_event *), by_place);
    for (size_t i = 0; i < n; i++) {
        sono_vs_event *e = v->steps[i];
        while (!e->adds && n_kept && v->steps[n_kept - 1]->slot == e->slot &&
               v->steps[n_kept - 1]->first_row == e->first_row)
            n_kept--;
        v->steps[n_kept++] = e;
    }
    return n_kept;
}

static const char *const of_receive[] = {"Receive.endSample",
                                         "Receive.startDepth",
                                         "Receive.decimSampleRate",
                                         "Receive.sampleMode",
                                         "Receive.aperture",
                                         "Receive.Apod",
                                         NULL};

static uint64_t digest_receive(sono_workspace *w, size_t rcv)
{
    uint64_t key = 0;
    for (const char *const *name = of_receive; *name; name++) {
        sono_matrix m = sono_workspace_find(w, *name, rcv);
        key = sono_digest(sono_digest_key(key, m.count), m.values, m.count);
    }
    return key;
}

static void match_steps(sono_verasonics *v, const sono_vs_event *step, const sono_vs_event *model,
                        uint64_t model_key)
{
    static const char *const of_tx[] = {"TX.Delay", "TX.Apod", "TX.aperture", "TX.waveform", NULL};
    static const char reason[] = "which has its place in the first frame; frames must be alike";
    /* These two have been read already, and each read of a v7.3 file is slow. */
    if (step->first_row != model->first_row || step->adds != model->adds)
        sono_workspace_match(&v->w, (const char *[]){"Receive.startSample", "Receive.mode", NULL},
                             step->rcv, model->rcv, reason);
    if (digest_receive(&v->w, step->rcv) != model_key)
        sono_workspace_match(&v->w, of_receive, step->rcv, model->rcv, reason);
    if (v->has_waves && step->tx != SONO_VS_NONE && model->tx != SONO_VS_NONE)
        sono_workspace_match(&v->w, of_tx, step->tx, model->tx, reason);
    else if (step->tx != model->tx)
        sono_workspace_match(&v->w, (const char *[]){"Event.tx", NULL}, (size_t)(step - v->events),
                             (size_t)(model - v->events), reason);
}

/* Sets n_steps, and fails unless every frame is like the first. */
static sono_status check_frames(sono_verasonics *v, size_t n_all, sono_error *err)
{
    for (size_t first = 0, n; first < n_all; first += n) {
        sono_vs_event *const *steps = v->steps + first;
        for (n = 1; first + n < n_all && steps[n]->slot == steps[0]->slot;)
            n++;
        if (first && n != v->n_steps)
            return sono_workspace_refuse(&v->w, "Receive.framenum", steps[0]->rcv,
                                         "frame %zu has %zu acquisitions, but frame %zu has %zu",
                                         steps[0]->slot + 1, n, v->steps[0]->slot + 1, v->n_steps);
        v->n_steps = n;
    }
    /* Entries are read in their order, since a v7.3 file then gives them in batches. */
    uint64_t *keys = NULL;
    SONO_TRY(SONO_INPUT_SCRATCH(&keys, v->input, v->n_steps, err));
    for (size_t i = 0; n_all > v->n_steps && i < v->n_steps; i++)
        keys[i] = digest_receive(&v->w, v->steps[i]->rcv);
    for (size_t first = v->n_steps; first < n_all; first += v->n_steps)
        for (size_t i = 0; i < v->n_steps; i++)
            match_steps(v, v->steps[first + i], v->steps[i], keys[i]);
    return v->w.status;
}

/* A script may save only some of the ring's blocks. They are all alike, but the file does not say
 * which they were. */
static sono_status keep_saved_frames(sono_verasonics *v, size_t n_frames, sono_error *err)
{
    if (n_frames < v->n_slots)
        return sono_workspace_refuse(&v->w, "Resource.RcvBuffer.numFrames", v->buffer_index,
                                     "is %zu, but RcvData{%zu} has %zu, and Event writes %zu",
                                     v->n_slots, v->buffer_index + 1, v->n_saved, n_frames);
    if (!(v->slots = calloc(v->n_saved, sizeof *v->slots)))
        return sono_fail_memory(err);
    for (size_t f = 0; f < v->n_saved; f++)
        v->slots[f] = f;
    v->n_blocks = v->n_saved;
    return sono_input_note(v->input, err,
                           "RcvData{%zu} holds %zu of the ring's %zu frames, which play as stored",
                           v->buffer_index + 1, v->n_saved, v->n_slots);
}

static sono_status order_frames(sono_verasonics *v, size_t n_frames, sono_error *err)
{
    size_t last = sono_workspace_integer_or(&v->w, "Resource.RcvBuffer.lastFrame", v->buffer_index,
                                            0, v->n_slots, 0);
    SONO_TRY(v->w.status);
    if (!(v->slots = calloc(n_frames, sizeof *v->slots)))
        return sono_fail_memory(err);
    size_t oldest = 0;
    while (oldest < n_frames && v->steps[oldest * v->n_steps]->slot < last)
        oldest++;
    for (size_t f = 0; f < n_frames; f++)
        v->slots[f] = v->steps[(oldest + f) % n_frames * v->n_steps]->slot;
    v->oldest = oldest;
    v->n_blocks = n_frames;
    if (n_frames < v->n_slots)
        SONO_TRY(sono_input_note(v->input, err, "%zu frames that no Event writes are left out",
                                 v->n_slots - n_frames));
    if (!v->slots[0])
        return SONO_OK;
    return sono_input_note(v->input, err,
                           "frames play from the oldest, RcvData{%zu}(:, :, %zu), round the ring",
                           v->buffer_index + 1, v->slots[0] + 1);
}

sono_status sono_vs_read_sequence(sono_verasonics *v, sono_error *err)
{
    sono_workspace *w = &v->w;
    v->has_events = sono_store_has(w->store, "Event");
    v->has_waves = v->has_probe && sono_store_has(w->store, "TX") &&
                   (v->has_events || sono_workspace_count(w, "TX.Apod") == 1);
    const char *name = v->has_events ? "Event.rcv" : "Receive.framenum";
    v->n_events = sono_workspace_count(w, name);
    if (!v->n_events || (v->has_events && !sono_workspace_count(w, "Event.tx")))
        return sono_workspace_refuse(w, v->n_events ? "Event.tx" : name, 0, "missing");
    SONO_TRY(SONO_INPUT_SCRATCH(&v->events, v->input, v->n_events, err));
    v->steps = (sono_vs_event **)calloc(v->n_events, sizeof(sono_vs_event *));
    SONO_TRY(sono_input_adopt(v->input, (void *)v->steps, err));
    for (size_t i = 0; i < v->n_events; i++)
        v->events[i] = read_event(v, i);
    SONO_TRY(w->status);
    size_t n_all = list_steps(v);
    if (!n_all)
        return sono_refuse(err, name, "nothing receives into RcvData{%zu}", v->buffer_index + 1);
    SONO_TRY(check_frames(v, n_all, err));
    size_t n_frames = n_all / SONO_MAX(v->n_steps, 1);
    return v->n_saved < v->n_slots ? keep_saved_frames(v, n_frames, err)
                                   : order_frames(v, n_frames, err);
}
