/* One batch runs with the plan that `run` would use, or one frame of a live or paced source.
 * With an ensemble, it runs until every stage has given a frame.
 *
 * Each stage states its tolerance: -70 dB for most, that of its precision and method for
 * beamform, -55 dB for displacement and an averaging color_doppler, -50 dB for register, and -40
 * dB for vector_doppler. The truncated solver of clutter_filter gets -45 dB, or up to -6 dB
 * where the weakest components that it removes are like the noise. That filter also rounds at
 * about 130 dB under its input, so its tolerance rises with the power that it removes. Where
 * echoes cancel, a sum's tolerance rises by up to 30 dB. A row of the plan has the loosest
 * tolerance in its chain. */
#include "analysis/verify/verify.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/verify/apart.h"
#include "analysis/verify/compare.h"
#include "analysis/verify/diagnose.h"
#include "analysis/verify/sample_points.h"
#include "base/json_build.h"
#include "kernels/pixels/pixels.h"
#include "stages/beamform/problem.h"

static const char *const verdict_names[] = {"not checked", "blank", "ok", "wrong", "not finite"};

/* The arrays have an entry for each of plan.stages. */
typedef struct {
    sono_inspection plan;
    sono_inspection *apart; /* for the last of some fused stages */
    sono_suspect *suspects;
    sono_suspect *end;
} trial;

static sono_suspect *suspect_of(const trial *t, const sono_inspected *s)
{
    return s ? t->suspects + (s - t->plan.stages) : NULL;
}

static const sono_inspected *source_of(const sono_inspected *s)
{
    return s->input ? source_of(s->input) : s;
}

static bool ends_fusion(const sono_inspected *s)
{
    return s->frames.n_frames && s->input && s->input->runner == s->runner;
}

static bool is_blank(const sono_inspected *s, size_t frame)
{
    sono_frames one = sono_frames_part(&s->frames, frame, 1);
    sono_threads *threads = sono_stage_threads(s->stage);
    return sono_scan(one.data, one.format->dtype, sono_format_size(one.format), threads).silent;
}

/* The first and the last frame of the batch that hold anything: a kernel may mix frames up. */
static void choose_frames(size_t out[2], const sono_inspected *source)
{
    size_t first = 0, last = source->frames.n_frames - 1;
    while (last > 0 && is_blank(source, last))
        last--;
    while (first < last && is_blank(source, first))
        first++;
    out[0] = first;
    out[1] = last;
}

static bool is_all_blank(const sono_inspected *s)
{
    size_t frames[2];
    choose_frames(frames, s);
    return is_blank(s, frames[0]);
}

static sono_status run_apart(trial *t, sono_suspect *last, const sono_graph_options *options,
                             sono_error *err)
{
    size_t frames[2];
    choose_frames(frames, last->planned);
    sono_frames image = sono_frames_part(&last->planned->frames, frames[0], 1);
    sono_sample_points spots;
    sono_status status = sono_sample_points_create(&spots, &image, 2, err);
    size_t pixel = spots.brightest;
    sono_sample_points_destroy(&spots);
    SONO_TRY(status);
    sono_inspection *apart = &t->apart[last - t->suspects];
    SONO_TRY(sono_inspect_apart(apart, last->planned, pixel, options, err));
    for (size_t i = apart->n_stages; --i > 0; last = last->input)
        last->alone = &apart->stages[i];
    return SONO_OK;
}

/* A sparse stage has frames of its own, and the last is compared once. */
static sono_status compare_frame(trial *t, const sono_inspected *source, size_t source_frame,
                                 sono_error *err)
{
    for (sono_suspect *s = t->suspects; s < t->end; s++) {
        bool is_sparse = s->planned->is_sparse;
        if (!s->input || source_of(s->planned) != source || (is_sparse && s->own.n_values))
            continue;
        size_t frame = is_sparse ? s->alone->frames.n_frames - 1 : source_frame;
        SONO_TRY(sono_compare_own(s, frame, err));
        if (s->planned->frames.n_frames)
            SONO_TRY(sono_compare_chained(s, frame, err));
    }
    for (sono_suspect *s = t->suspects; s < t->end; s++)
        sono_suspect_forget(s);
    return SONO_OK;
}

static sono_status examine_source(cJSON *result, trial *t, sono_suspect *s, sono_error *err)
{
    const sono_inspected *source = s->planned;
    size_t frames[2];
    choose_frames(frames, source);
    s->own.verdict = is_all_blank(source) ? SONO_BLANK : SONO_PASSED;
    SONO_TRY(compare_frame(t, source, frames[0], err));
    if (frames[1] != frames[0])
        SONO_TRY(compare_frame(t, source, frames[1], err));
    sono_frames first = sono_frames_part(&source->frames, frames[0], 1);
    return sono_diagnose_samples(sono_json_get(result, "findings"), source->name, &first,
                                 sono_stage_threads(source->stage), err);
}

static sono_status put_number(cJSON *row, const char *key, double value, sono_error *err)
{
    return sono_json_put(row, key, cJSON_CreateNumber(value), err);
}

static sono_status put_text(cJSON *row, const char *key, const char *text, sono_error *err)
{
    return sono_json_put(row, key, cJSON_CreateString(text), err);
}

static sono_status add_row(cJSON **out, cJSON *table, const sono_inspected *s,
                           const sono_comparison *c, sono_error *err)
{
    cJSON *row = *out = cJSON_CreateObject();
    if (!cJSON_AddItemToArray(table, row))
        return sono_fail_memory(err);
    SONO_TRY(put_text(row, "stage", s->name, err));
    SONO_TRY(put_text(row, "type", s->type->name, err));
    SONO_TRY(put_text(row, "kernel", s->kernel, err));
    SONO_TRY(put_text(row, "verdict", verdict_names[c->verdict], err));
    if (c->verdict == SONO_PASSED || c->verdict == SONO_WRONG) {
        SONO_TRY(put_number(row, "error_db", round(10 * c->error_db) / 10, err));
        SONO_TRY(put_number(row, "tolerance_db", c->tolerance_db, err));
    }
    SONO_TRY(put_number(row, "n_values", (double)c->n_values, err));
    return c->from ? put_text(row, "from", c->from->name, err) : SONO_OK;
}

static sono_status list_fused(cJSON *names, const sono_inspected *s, sono_error *err)
{
    if (s->input->runner == s->runner)
        SONO_TRY(list_fused(names, s->input, err));
    sono_json_add_text(names, NULL, s->name);
    return sono_json_check_built(names, err);
}

static sono_status add_rows(cJSON *result, const sono_suspect *s, sono_error *err)
{
    cJSON *row;
    SONO_TRY(add_row(&row, sono_json_get(result, "edges"), s->alone, &s->own, err));
    if (sono_format_size(s->alone->out) < sono_format_size(s->planned->out))
        SONO_TRY(
            put_number(row, "window_pixels", (double)sono_grid_size(&s->alone->out->grid), err));
    if (!s->planned->frames.n_frames)
        return SONO_OK;
    const sono_plan *plan = sono_stage_plan(s->planned->runner->stage);
    SONO_TRY(add_row(&row, sono_json_get(result, "plan"), s->planned, &s->chained, err));
    SONO_TRY(put_number(row, "batch_frames", (double)plan->batch_frames, err));
    SONO_TRY(put_number(row, "group_transmits", (double)plan->group_transmits, err));
    return ends_fusion(s->planned)
               ? list_fused(cJSON_AddArrayToObject(row, "fuses"), s->planned, err)
               : SONO_OK;
}

static sono_status fail(cJSON *result, const char *name, const char *context, const char *cause,
                        sono_error *err)
{
    char message[512];
    snprintf(message, sizeof message, "stage \"%s\": %sits output %s", name, context, cause);
    SONO_TRY(sono_json_put(result, "ok", cJSON_CreateFalse(), err));
    SONO_TRY(put_text(result, "failed_stage", name, err));
    return put_text(result, "message", message, err);
}

/* A stage with no reference may give zeros, but it answers for the blank frames below it. */
static sono_status blame_blank(cJSON *result, const sono_suspect *s, sono_error *err)
{
    while (s->input && is_all_blank(s->input->alone))
        s = s->input;
    return fail(result, s->planned->name, "", "is all zero, so there is nothing to compare", err);
}

static sono_status blame(cJSON *result, const sono_suspect *s, bool in_plan, sono_error *err)
{
    const sono_comparison *c = in_plan ? &s->chained : &s->own;
    if (c->verdict == SONO_BLANK)
        return blame_blank(result, s, err);
    char excess[128];
    snprintf(excess, sizeof excess, "has an error of %.1f dB, and the tolerance is %.0f dB",
             c->error_db, c->tolerance_db);
    return fail(result, (in_plan ? s->planned->runner : s->planned)->name,
                !in_plan                  ? ""
                : ends_fusion(s->planned) ? "when it is fused, "
                                          : "counted from the source, ",
                c->verdict == SONO_WRONG ? excess : "is not finite", err);
}

static bool is_fault(sono_verdict v) { return v != SONO_UNCHECKED && v != SONO_PASSED; }

static sono_status conclude(cJSON *result, const trial *t, sono_error *err)
{
    size_t n = 0, n_passed = 0;
    for (const sono_suspect *s = t->suspects; s < t->end; s++) {
        if (is_fault(s->own.verdict) || is_fault(s->chained.verdict))
            return blame(result, s, !is_fault(s->own.verdict), err);
        n += s->input != NULL;
        n_passed += s->input && s->own.verdict == SONO_PASSED;
    }
    char message[160];
    snprintf(message, sizeof message, "edges within tolerance: %zu of %zu%s", n_passed, n,
             n_passed < n
                 ? "; the rest have no reference, or leave only rounding, and were not checked"
                 : "");
    return put_text(result, "message", message, err);
}

static sono_status examine(cJSON *result, trial *t, const sono_graph_options *options,
                           sono_error *err)
{
    char device[320];
    SONO_TRY(
        put_text(result, "device", sono_target_text(device, sizeof device, t->plan.target), err));
    for (sono_suspect *s = t->suspects; s < t->end; s++) {
        s->planned = s->alone = t->plan.stages + (s - t->suspects);
        s->input = suspect_of(t, s->planned->input);
        if (ends_fusion(s->planned))
            SONO_TRY(run_apart(t, s, options, err));
    }
    for (sono_suspect *s = t->suspects; s < t->end; s++) {
        const sono_inspected *p = s->planned;
        SONO_TRY(s->input ? add_rows(result, s, err) : examine_source(result, t, s, err));
        const sono_das_problem *problem = sono_beamform_problem(p->type, p->state);
        if (problem)
            SONO_TRY(sono_diagnose_delays(result, p->name, problem,
                                          sono_affordable_pixels(p->input->out), err));
    }
    return conclude(result, t, err);
}

static sono_status open_trial(trial *t, cJSON **result, sono_error *err)
{
    static const char empty[] = "{\"ok\": true, \"failed_stage\": null, \"message\": \"\","
                                " \"device\": \"\", \"edges\": [], \"plan\": [], \"delays\": [],"
                                " \"findings\": []}";
    t->apart = calloc(t->plan.n_stages, sizeof *t->apart);
    t->suspects = t->apart ? calloc(t->plan.n_stages, sizeof *t->suspects) : NULL;
    if (!t->suspects)
        return sono_fail_memory(err);
    t->end = t->suspects + t->plan.n_stages;
    return sono_json_parse(result, empty, strlen(empty), err);
}

static void close_trial(trial *t)
{
    for (size_t i = 0; t->suspects && i < t->plan.n_stages; i++) {
        sono_suspect_forget(&t->suspects[i]);
        sono_inspection_destroy(&t->apart[i]);
    }
    free(t->suspects);
    free(t->apart);
    sono_inspection_destroy(&t->plan);
}

sono_status sono_graph_verify(cJSON **out, const cJSON *config, const sono_graph_options *options,
                              const sono_array *frame, sono_error *err)
{
    trial t = {0};
    *out = NULL;
    sono_status status = sono_inspection_create(&t.plan, config, options, frame, err);
    if (status == SONO_OK)
        status = open_trial(&t, out, err);
    if (status == SONO_OK)
        status = examine(*out, &t, options, err);
    close_trial(&t);
    if (status != SONO_OK) {
        cJSON_Delete(*out);
        *out = NULL;
    }
    return status;
}
