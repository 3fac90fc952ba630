/* A graph whose two ends are in the hands of the calling program. */
#include "base/clock.h"
#include "pipeline/graph.h"

const sono_stage_class sono_stage_pull = {.name = "to the caller", .role = SONO_SINK};

static void give_back(sono_stage *pulled)
{
    if (pulled->parcel)
        sono_parcel_release(pulled->parcel);
    pulled->parcel = NULL;
}

static bool take_next(sono_stage *pulled)
{
    give_back(pulled);
    pulled->parcel = sono_edge_pop(&pulled->edge);
    return pulled->parcel;
}

void sono_caller_let_go(sono_graph *graph)
{
    if (!graph->pushed)
        return;
    sono_outlet_end(&graph->pushed->outlet);
    while (take_next(graph->pulled))
        continue;
}

static sono_status first_error(sono_graph *graph, sono_error *err)
{
    pthread_mutex_lock(&graph->lock);
    *err = graph->error;
    pthread_mutex_unlock(&graph->lock);
    return err->status != SONO_OK ? err->status : sono_refuse(err, NULL, "the graph has stopped");
}

static sono_status pull(sono_graph *graph, sono_error *err)
{
    sono_stage *s = graph->pulled;
    size_t n_groups = s->input->outlet.n_groups;
    if (!take_next(s) || !sono_edge_wait(&s->edge, s->parcel, n_groups))
        return first_error(graph, err);
    if (s->parcel->ready && sono_event_finish(s->parcel->ready[n_groups - 1], err) != SONO_OK) {
        sono_graph_fail(graph, err);
        return first_error(graph, err);
    }
    sono_metrics_add_latency(&s->metrics, sono_now_s() - s->parcel->whole_s, 1);
    return SONO_OK;
}

sono_status sono_graph_process(sono_graph *graph, sono_array *out, const sono_array *in,
                               sono_error *err)
{
    sono_stage *source = graph->pushed;
    if (!source)
        return sono_refuse(err, "stages", "none of them takes frames from the caller");
    if (!graph->has_caller) {
        graph->has_caller = true;
        if (!graph->plan_tried)
            source->type->preview(source->state, in);
        if (sono_graph_start(graph, err) != SONO_OK)
            sono_graph_fail(graph, err);
    }
    if (!graph->running || graph->stopping)
        return first_error(graph, err);
    give_back(graph->pulled);
    sono_status status = source->type->accept(source, source->state, in, err);
    sono_stage_abandon(source);
    if (status == SONO_ERR_OVERFLOW)
        sono_graph_fail(graph, err);
    SONO_TRY(sono_stage_blame(source, status, err));
    SONO_TRY(pull(graph, err));
    const sono_frames *frames = &graph->pulled->parcel->frames;
    *out = (sono_array){frames->data, frames->format->dtype, sono_format_layout(frames->format)};
    return SONO_OK;
}
