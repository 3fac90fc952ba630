/* SeqControl: when each event happens, found by following the events as the sequencer does. */
#include <math.h>
#include <string.h>

#include "formats/readers/verasonics/verasonics.h"

static const char command_name[] = "SeqControl.command", argument_name[] = "SeqControl.argument";

enum { N_COUNTERS = 8, MOST_TURNS = 10000000 };

/* What one command does, or all those of an event together. */
typedef struct {
    bool is_read, awaits_trigger;
    double wait_s; /* until the next acquisition; NAN if nothing sets that */
    double idle_s; /* spent in noop; NAN for a wait of unknown length */
    enum { GOES_ON, JUMPS, SETS_COUNTER, TESTS_COUNTER } flow;
    size_t argument, counter; /* of the flow: an event's index or a count, and a counter's index */
} effect;

typedef struct {
    sono_verasonics *v;
    effect *of_commands, *of_events;
    sono_vs_event clock;
    double wait_s, busy_s;     /* since the last acquisition */
    size_t counts[N_COUNTERS]; /* SONO_VS_NONE until a counter is set */
    size_t last_write;         /* the latest event that replaced rows of the buffer */
    size_t loop_end;           /* Events before this index are being repeated. */
} sequencer;

static bool is_among(const char *command, const char *const *commands)
{
    while (*commands && strcmp(command, *commands) != 0)
        commands++;
    return *commands;
}

/* The condition is "counter1" to "counter8", or absent for the first. */
static size_t read_counter(sono_workspace *w, size_t entry)
{
    char digit = sono_workspace_word(w, "SeqControl.condition", entry).text[strlen("counter")];
    return digit >= '1' && digit < '1' + N_COUNTERS ? (size_t)(digit - '1') : 0;
}

static effect read_command(sono_verasonics *v, size_t entry)
{
    static const char *const triggers[] = {"triggerIn", "pause", "multiSysSync", NULL};
    static const char *const instant[] = {"transferToHost",
                                          "returnToMatlab",
                                          "triggerOut",
                                          "setRcvProfile",
                                          "setTPCProfile",
                                          "markTransferProcessed",
                                          "waitForTransferComplete",
                                          NULL};
    const double noop_unit_s = 200e-9;
    sono_workspace *w = &v->w;
    effect x = {.is_read = true, .wait_s = NAN};
    sono_word command = sono_workspace_word(w, command_name, entry);
    if (strcmp(command.text, "timeToNextAcq") == 0)
        x.wait_s = 1e-6 * sono_workspace_number(w, argument_name, entry, 0, 1e9, "us");
    else if (strcmp(command.text, "jump") == 0)
        x.flow = JUMPS;
    else if (is_among(command.text, triggers))
        x.awaits_trigger = true;
    else if (is_among(command.text, instant))
        return x;
    else if (strcmp(command.text, "noop") == 0 && sono_workspace_has(w, argument_name, entry))
        x.idle_s = noop_unit_s * sono_workspace_number(w, argument_name, entry, 0, 1e12, "");
    else if (strcmp(command.text, "loopCnt") == 0 && sono_workspace_has(w, argument_name, entry))
        x.flow = SETS_COUNTER;
    else if (strcmp(command.text, "loopTst") == 0 && sono_workspace_has(w, argument_name, entry))
        x.flow = TESTS_COUNTER;
    else
        x.idle_s = NAN;
    if (x.flow == SETS_COUNTER)
        x.argument = (size_t)sono_workspace_number(w, argument_name, entry, 0, 1e15, "");
    else if (x.flow != GOES_ON)
        x.argument = sono_workspace_integer(w, argument_name, entry, 1, v->n_events) - 1;
    x.counter = x.flow >= SETS_COUNTER ? read_counter(w, entry) : 0;
    return x;
}

static effect read_event(sequencer *s, size_t index)
{
    sono_workspace *w = &s->v->w;
    effect all = {.is_read = true, .wait_s = NAN};
    sono_matrix numbers = sono_workspace_find(w, "Event.seqControl", index);
    for (size_t i = 0; i < numbers.count; i++) {
        double number = numbers.values[i];
        if (number == 0)
            continue;
        if (number < 1 || number > (double)sono_workspace_count(w, command_name))
            return (effect){.is_read = true, .wait_s = NAN, .idle_s = NAN};
        effect *one = &s->of_commands[(size_t)number - 1];
        *one = one->is_read ? *one : read_command(s->v, (size_t)number - 1);
        all.awaits_trigger |= one->awaits_trigger;
        all.wait_s = isnan(one->wait_s) ? all.wait_s : one->wait_s;
        all.idle_s += one->idle_s;
        if (one->flow != GOES_ON) {
            all.flow = one->flow;
            all.argument = one->argument;
            all.counter = one->counter;
        }
    }
    return all;
}

/* A wait is the scanner's only if what has to be done within it leaves time over. */
static void end_wait(sequencer *s)
{
    bool is_known = s->wait_s >= s->busy_s;
    s->clock.time_s = is_known ? s->clock.time_s + s->wait_s : 0;
    s->clock.n_unknown_waits += !is_known;
}

/* A loop is followed if it only adds to rows or passes time. One that replaces rows may have been
 * stopped in any of its rounds, so it counts as a wait of unknown length. */
static size_t test_counter(sequencer *s, effect x, size_t at)
{
    size_t *count = &s->counts[x.counter];
    if (*count && *count != SONO_VS_NONE && x.argument > s->last_write && x.argument <= at) {
        --*count;
        s->loop_end = SONO_MAX(s->loop_end, at + 1);
        return x.argument;
    }
    s->busy_s = *count ? NAN : s->busy_s;
    s->loop_end = s->loop_end == at + 1 ? 0 : s->loop_end;
    return at + 1;
}

/* Gives the index of the next event. An event waits for its trigger before it acquires. */
static size_t pass_event(sequencer *s, size_t at)
{
    sono_vs_event *e = &s->v->events[at];
    effect x = s->of_events[at] = s->of_events[at].is_read ? s->of_events[at] : read_event(s, at);
    if (x.awaits_trigger && s->clock.turn > 1)
        s->busy_s = NAN;
    if (e->tx != SONO_VS_NONE || e->rcv != SONO_VS_NONE) {
        end_wait(s);
        s->wait_s = x.wait_s;
        s->busy_s = e->record_s;
    } else if (!isnan(x.wait_s)) {
        s->wait_s = NAN;
    }
    s->busy_s += x.idle_s;
    if (!e->turn) {
        e->turn = s->clock.turn;
        e->n_unknown_waits = s->clock.n_unknown_waits;
        e->time_s = s->clock.time_s;
    }
    s->last_write = e->slot != SONO_VS_NONE && !e->adds ? at : s->last_write;
    if (x.flow == SETS_COUNTER)
        s->counts[x.counter] = x.argument;
    return x.flow == TESTS_COUNTER ? test_counter(s, x, at) : x.flow == JUMPS ? x.argument : at + 1;
}

sono_status sono_vs_follow_events(sono_verasonics *v, sono_error *err)
{
    sequencer s = {.v = v, .clock.turn = 1};
    SONO_TRY(SONO_INPUT_SCRATCH(&s.of_events, v->input, v->n_events, err));
    SONO_TRY(SONO_INPUT_SCRATCH(&s.of_commands, v->input,
                                sono_workspace_count(&v->w, command_name) + 1, err));
    for (size_t i = 0; i < N_COUNTERS; i++)
        s.counts[i] = SONO_VS_NONE;
    size_t start = 0;
    while (v->events[start].record_s == 0)
        start++;
    size_t at = start;
    for (; v->has_events && at < v->n_events &&
           (!v->events[at].turn || (at < s.loop_end && s.clock.turn < MOST_TURNS));
         s.clock.turn++)
        at = pass_event(&s, at);
    /* A list that just ends was started again if the ring has been written round. */
    bool comes_round = at == start || (at == v->n_events && v->oldest % v->n_blocks);
    if (!comes_round || s.of_events[start].awaits_trigger)
        s.wait_s = NAN;
    end_wait(&s);
    v->lap = s.clock;
    return v->w.status;
}
