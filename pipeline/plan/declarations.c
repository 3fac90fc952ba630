/* What a stage declares or refuses while the graph is planned. */
#include "pipeline/plan/plan.h"

void sono_stage_set_bad_input(const sono_stage *stage, size_t input, const char *cause,
                              sono_error *err)
{
    const sono_stage *end = input ? stage->ports[input - 1] : stage;
    char text[SONO_FORMAT_TEXT];
    sono_error_set(err, SONO_ERR_INPUT, "input", "\"%s\" gives %s, %s, but %s",
                   sono_stage_input_name(end), sono_format_noun(&end->in),
                   sono_format_text(text, sizeof text, &end->in), cause);
}

const sono_format *sono_stage_input(const sono_stage *stage, size_t input)
{
    return input > stage->node->config.n_ports ? NULL
           : input                             ? &stage->ports[input - 1]->in
                                               : &stage->in;
}

sono_format *sono_stage_output_format(sono_stage *stage, size_t port)
{
    return port ? &stage->outputs[port - 1] : &stage->out;
}

bool sono_stage_asked_for_input(const sono_stage *stage, size_t input)
{
    return input && stage->node->config.ports[input - 1]->config.is_unnamed;
}

sono_status sono_stage_gather(sono_stage *stage, size_t n_frames, size_t stride, sono_error *err)
{
    const sono_node *source = stage->node->config.source;
    if (!sono_instance_is_first(stage))
        return SONO_OK;
    if (sono_node_find_above(stage->node->config.fed_by, sono_node_regroups))
        return sono_stage_refuse_input(stage,
                                       "its frames are not consecutive, since a stage above "
                                       "gathers frames, joins them or emits as it chooses",
                                       err);
    size_t n_held = source->plan.traits.n_positions ? source->plan.traits.n_positions
                                                    : source->plan.traits.n_frames;
    size_t limit = source->plan.max_frames;
    if (n_held < n_frames)
        return sono_refuse(err, stage->node->type->size_key,
                           "\"%s\" has only %zu frame%s, too few for one %s of %zu", source->name,
                           n_held, n_held == 1 ? "" : "s", stage->node->type->name, n_frames);
    if (limit && limit < n_frames)
        return sono_refuse(
            err, stage->node->type->size_key,
            "the run is limited to %zu of the source's frames, too few for one %s of %zu", limit,
            stage->node->type->name, n_frames);
    stage->node->plan.window = (sono_window_shape){.n_frames = n_frames, .stride = stride};
    return SONO_OK;
}

void sono_stage_declare_lead_in(sono_stage *stage, size_t n_frames)
{
    if (!sono_instance_is_first(stage))
        return;
    stage->node->plan.has_lead_in = true;
    stage->node->plan.lead_in_frames = n_frames;
}

void sono_stage_declare_source_lead_in(sono_stage *stage, size_t n_frames)
{
    sono_stage_declare_lead_in(stage, 0);
    if (sono_instance_is_first(stage))
        stage->node->plan.source_lead_in_frames = n_frames;
}

sono_status sono_instance_inherit_fields(sono_instance *instance, sono_error *err)
{
    SONO_TRY(sono_format_inherit_fields(&instance->out, &instance->in, err));
    const sono_format *other;
    for (size_t input = 1; (other = sono_stage_input(instance, input)); input++)
        for (const sono_field_spec *f = other->fields; f < other->fields + other->n_fields; f++)
            if (!f->is_with_data)
                SONO_TRY(sono_format_add_field(&instance->out, f, err));
    return SONO_OK;
}

void sono_stage_bypass(sono_stage *stage)
{
    if (sono_instance_is_first(stage))
        stage->node->plan.bypassed = true;
}

/* A deferred output's first instance is configured a second time, when its node runs already. */
static bool shapes_plan(const sono_stage *stage)
{
    return sono_instance_is_first(stage) && stage->node->plan.phase == SONO_BEING_PLANNED;
}

void sono_stage_stay_on_host(sono_stage *stage)
{
    if (shapes_plan(stage))
        stage->node->plan.stays_on_host = true;
}

/* A window sets up its source's clock, and a join needs the first frames of its other inputs. So
 * neither can be planned once frames flow. */
static bool can_wait_for(const sono_node *s, const sono_node *upper)
{
    for (size_t i = 0; i < s->config.n_ports; i++)
        if (!sono_node_follows(s->config.ports[i]->config.fed_by, upper))
            return false;
    return sono_node_follows(s->config.fed_by, upper) && !s->type->counts_use;
}

bool sono_stage_can_defer_output(const sono_stage *stage)
{
    const sono_node *upper = stage->node;
    if (!shapes_plan(stage))
        return upper->plan.defers_output;
    SONO_EACH_CONFIGURED (s, upper->graph)
        if (s != upper && sono_node_follows(s, upper) && !can_wait_for(s, upper))
            return false;
    return upper->graph->options.pulls;
}

void sono_node_postpone(sono_node *s)
{
    s->plan.phase = SONO_WAITING;
    s->plan.runner = NULL;
    s->plan.is_sparse = true;
}

void sono_stage_defer_output(sono_stage *stage)
{
    sono_node *upper = stage->node;
    if (!shapes_plan(stage))
        return;
    upper->plan.defers_output = true;
    SONO_EACH_NEW_NODE (s, upper->graph)
        if (s != upper && sono_node_follows(s->config.port_of ? s->config.port_of : s, upper))
            sono_node_postpone(s);
}

void sono_stage_request_groups(sono_stage *stage, size_t n_transmits)
{
    if (sono_instance_is_first(stage))
        stage->node->config.source->plan.asked.group_transmits = n_transmits;
}

void sono_stage_request_deterministic(sono_stage *stage)
{
    if (sono_instance_is_first(stage))
        stage->node->config.source->plan.asked.deterministic = true;
}

void sono_stage_request_exact_samples(sono_stage *stage)
{
    if (sono_instance_is_first(stage))
        stage->node->config.source->plan.asked.exact_samples = true;
}

void sono_stage_hold_groups(sono_stage *stage) { stage->holds_groups = true; }

void sono_stage_request_single_frames(sono_stage *stage)
{
    if (sono_instance_is_first(stage) && stage->node->edge.policy.overflow == SONO_BLOCK &&
        !stage->node->plan.is_sparse)
        stage->node->config.source->plan.asked.single_frames = true;
}

void sono_stage_describe_source(sono_stage *stage, const sono_source_traits *traits)
{
    stage->node->plan.traits = *traits;
}

void sono_stage_declare_held(sono_stage *stage, size_t bytes) { stage->held_bytes += bytes; }

void sono_stage_declare_memory(sono_stage *stage, sono_space space, size_t bytes)
{
    stage->own_bytes[space] += bytes;
}
