#include "tools/cli/progress.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/os/clock.h"
#include "base/os/program/console.h"
#include "tools/cli/commands.h"
#include "tools/cli/setup_progress.h"

typedef struct {
    double sent, expected, done, dropped, skipped, bad_messages, disk_left_s;
} totals;

static double count(const cJSON *row, const char *key) { return fmax(0, json_number(row, key)); }

/* A frame counts as done once the slowest stage has processed it. Taps are left out, since they
 * drop frames by design. */
static totals add_up(const cJSON *report)
{
    totals t = {.done = INFINITY, .disk_left_s = NAN};
    const cJSON *stages = sono_json_get(report, "stages");
    for (const cJSON *row = stages ? stages->child : NULL; row; row = row->next) {
        if (sono_json_get(row, "watches") || sono_json_get(row, "idle"))
            continue;
        if (sono_json_get(row, "source")) {
            t.sent += count(row, "frames_out");
            t.expected += json_number(row, "frames_expected");
        }
        if (!sono_json_get(row, "sparse"))
            t.done = fmin(t.done, count(row, "frames_out"));
        t.dropped += count(row, "dropped");
        t.skipped += count(row, "skipped");
        t.bad_messages += count(row, "bad_messages");
        t.disk_left_s = fmin(t.disk_left_s, json_number(row, "disk_left_s"));
    }
    return t;
}

static void print_duration(FILE *to, double s)
{
    if (s < 120)
        fprintf(to, "%.0f s", s);
    else if (s < 7200)
        fprintf(to, "%.0f min", s / 60);
    else if (s < 172800)
        fprintf(to, "%.1f h", s / 3600);
    else
        fprintf(to, "%.0f days", s / 86400);
}

static void print_line(FILE *to, const totals *t, double rate_hz)
{
    fprintf(to, "%.0f", t->done);
    if (!isnan(t->expected))
        fprintf(to, " of %.0f", t->expected);
    fprintf(to, " frames, %.1f a second, %.0f in, %.0f dropped", rate_hz, t->sent, t->dropped);
    if (t->skipped)
        fprintf(to, ", %.0f never sent", t->skipped);
    if (t->bad_messages)
        fprintf(to, ", %.0f bad messages", t->bad_messages);
    if (!isnan(t->disk_left_s)) {
        fprintf(to, ", disk full in ");
        print_duration(to, t->disk_left_s);
    }
}

void progress_clear(void)
{
    if (sono_console_is_terminal())
        fputs("\r\033[K", stderr);
}

void progress_draw(char *line)
{
    for (char *c = line; *c; c++)
        *c = iscntrl((unsigned char)*c) ? '?' : *c;
    /* A line that wrapped could not be redrawn. */
    int width = sono_console_width();
    fprintf(stderr, "\r\033[K%.*s", width ? width - 1 : INT_MAX, line);
}

static void print_stopping(FILE *to, const sono_graph *graph, bool is_interrupted)
{
    uint64_t n = sono_graph_count_unstored(graph);
    fputs("stopping", to);
    if (n)
        fprintf(to, ": %" PRIu64 " frame%s left to store", n, n == 1 ? "" : "s");
    if (is_interrupted)
        fprintf(to, " (Ctrl-C again quits%s)",
                !n       ? ""
                : n == 1 ? " and loses it"
                         : " and loses them");
}

/* A stalled disk can delay the end of the run for a long time, so the error that stopped the run is
 * printed at once. If standard error is not a terminal, it also gets lines that say what is left to
 * store, at growing intervals. */
static void tell_of_stop(sono_graph *graph, const sono_error *cause, bool is_interrupted)
{
    const double brief_s = 1;
    static double began_s, next_s;
    static bool has_told_cause;
    double now_s = sono_now_s();
    if (!began_s) {
        began_s = now_s;
        next_s = now_s + (is_interrupted && sono_graph_describe_ends(graph).is_live ? 0 : brief_s);
    }
    if (now_s < next_s || !sono_graph_count_unstored(graph))
        return;
    next_s = now_s + fmin(fmax(now_s - began_s, brief_s), 10 * brief_s);
    if (cause->status != SONO_END && !has_told_cause) {
        progress_clear();
        print_message("stopping: ", cause->message);
        has_told_cause = true;
    }
    if (sono_console_is_terminal())
        return;
    flockfile(stderr);
    fputs("sonopipe: ", stderr);
    print_stopping(stderr, graph, is_interrupted);
    fputc('\n', stderr);
    funlockfile(stderr);
}

void progress_show(sono_graph *graph, bool is_interrupted)
{
    const double interval_s = 0.25, smoothing = 0.3;
    static double shown_s, shown_done, rate_hz;
    sono_error cause;
    bool is_stopping = sono_graph_status(graph, &cause) != SONO_OK;
    if (is_stopping)
        tell_of_stop(graph, &cause, is_interrupted);
    if (sono_now_s() < shown_s + interval_s || !sono_console_is_terminal())
        return;
    cJSON *report = sono_graph_report(graph);
    totals t = add_up(report);
    cJSON_Delete(report);
    double recent_hz = shown_s ? (t.done - shown_done) / (sono_now_s() - shown_s) : 0;
    rate_hz = rate_hz ? rate_hz + smoothing * (recent_hz - rate_hz) : recent_hz;
    shown_s = sono_now_s();
    shown_done = t.done;

    char line[256] = {0};
    FILE *to = fmemopen(line, sizeof line - 1, "w");
    if (!to)
        return;
    if (is_stopping) {
        print_stopping(to, graph, is_interrupted);
        fputs("; ", to);
    }
    print_line(to, &t, rate_hz);
    fclose(to);
    progress_draw(line);
}

static void print_losses(const cJSON *row)
{
    const char *name = json_text(row, "name");
    if (count(row, "dropped") && !sono_json_get(row, "watches"))
        fprintf(stderr, "sonopipe: frames lost: stage \"%s\" dropped %.0f of %.0f\n", name,
                count(row, "dropped"), count(row, "frames_in"));
    if (count(row, "ensembles_dropped"))
        fprintf(stderr,
                "sonopipe: ensembles lost: stage \"%s\" dropped %.0f that spanned lost frames or a "
                "live change\n",
                name, count(row, "ensembles_dropped"));
    if (count(row, "skipped"))
        fprintf(stderr,
                "sonopipe: frames lost: stage \"%s\": the producer skipped %.0f sequence numbers\n",
                name, count(row, "skipped"));
    if (count(row, "bad_messages"))
        fprintf(stderr, "sonopipe: stage \"%s\" refused %.0f bad messages\n", name,
                count(row, "bad_messages"));
    if (count(row, "refused_producers"))
        fprintf(stderr, "sonopipe: stage \"%s\" refused %.0f producer%s\n", name,
                count(row, "refused_producers"), count(row, "refused_producers") == 1 ? "" : "s");
}

bool progress_summarise_report(const cJSON *report, bool went_well)
{
    char ranks[32] = "";
    int n_ranks = cJSON_GetArraySize(sono_json_get(report, "ranks"));
    if (n_ranks > 1)
        snprintf(ranks, sizeof ranks, "%d ranks, the first on ", n_ranks);
    totals t = add_up(report);
    const cJSON *stages = sono_json_get(report, "stages");
    for (const cJSON *row = stages ? stages->child : NULL; row; row = row->next)
        print_losses(row);
    for (const cJSON *row = stages && went_well ? stages->child : NULL; row; row = row->next)
        if (sono_json_get(row, "last_only") && !sono_json_get(row, "summed") &&
            count(row, "frames_out") > 1)
            fprintf(stderr,
                    "the picture of stage \"%s\" shows the last of %.0f frames; {sequence} in its "
                    "name keeps each, and .mp4 makes a movie\n",
                    json_text(row, "name"), count(row, "frames_out"));
    if (report && went_well)
        fprintf(stderr, "%.0f frame%s in %.3g s on %s%s, after %.3g s of set-up\n", t.sent,
                t.sent == 1 ? "" : "s", json_number(report, "wall_s"), ranks,
                json_text(report, "device"), setup_progress_total_s());
    return t.sent > 0;
}

bool progress_summarise(sono_graph *graph, bool went_well)
{
    cJSON *report = sono_graph_report(graph);
    bool any_frames = progress_summarise_report(report, went_well);
    cJSON_Delete(report);
    return any_frames;
}
