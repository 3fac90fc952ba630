/* Every stage's newest frame, for a program that asks. The branch that leads to an offer holds on
 * to the newest parcel, and takes neither time nor memory until it is first asked. */
#include <string.h>

#include "pipeline/graph.h"

static void answer(sono_stage *offer, const sono_frames *frame, uint64_t edition, const char *error)
{
    const sono_graph_options *options = &offer->graph->options;
    sono_edge_end_demand(offer->demand_edge);
    options->show(options->context, &(sono_shown){offer->fed_by->name, frame, error, edition});
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    (void)state, (void)err;
    answer(stage, &work->in, stage->tuned_to, NULL);
    return SONO_OK;
}

const sono_stage_class sono_stage_offer = {
    .name = "on offer", .role = SONO_SINK, .watches = true, .process = process};

sono_status sono_graph_ask(sono_graph *graph, const char *stage_name, bool again, sono_error *err)
{
    if (!graph->takes_requests)
        return sono_refuse(err, NULL, "the graph is not running");
    const char *names[SONO_MAX_STAGES + 1] = {0};
    size_t n = 0;
    SONO_EACH_STAGE (s, graph) {
        if (s->type != &sono_stage_offer)
            continue;
        names[n++] = s->fed_by->name;
        if (strcmp(s->fed_by->name, stage_name) == 0) {
            sono_edge_demand(s->demand_edge, again);
            return SONO_OK;
        }
    }
    char cause[128];
    snprintf(cause, sizeof cause, "no stage that gives frames is named \"%.64s\"", stage_name);
    sono_set_unknown_name(err, NULL, cause, stage_name, names);
    return SONO_ERR_INPUT;
}

static sono_status wake(sono_stage *s, sono_stage *version, sono_error *err)
{
    if (s->type->role != SONO_SINK && !s->has_parcels) {
        SONO_TRY(sono_check_room(s, s->outlet.space, sono_outlet_parcel_bytes(&s->outlet), err));
        SONO_TRY(sono_outlet_fill(&s->outlet, err));
        s->has_parcels = true;
    }
    return version->started ? SONO_OK : sono_stage_start_late(version, err);
}

/* What failed half-way cannot be started again, so the branch keeps its first error. */
bool sono_offer_wake(sono_stage *s, sono_stage *version)
{
    if (s->wake_error.status == SONO_OK && wake(s, version, &s->wake_error) == SONO_OK)
        return true;
    answer(s->watcher, NULL, 0, s->wake_error.message);
    return false;
}
