/* Prints the plan as text. */
#include <string.h>

#include "pipeline/plan/plan.h"

static const char *const space_names[] = {"host", "pinned", "GPU"};

static void print_notes(FILE *to, const sono_node *s)
{
    for (const char *line = s->first.notes; line && *line; line = strchr(line, '\n') + 1)
        fprintf(to, "    %.*s\n", (int)strcspn(line, "\n"), line);
}

static void print_heading(FILE *to, const sono_node *s)
{
    const sono_graph *graph = s->graph;
    size_t n_parts = 0;
    for (size_t order = 0; order <= graph->n_nodes; order++)
        SONO_EACH_NODE (part, graph)
            if (part->plan.runner == s && part->config.order == order) {
                fprintf(to, "%s%s", n_parts++ ? " + " : "", part->name);
                if (part->config.json)
                    fprintf(to, " (%s)", part->type->name);
            }
    fprintf(to, "%s on the %s\n", n_parts > 1 ? ", fused," : "", s->plan.on_gpu ? "GPU" : "CPU");
}

static void print_queue(FILE *to, const sono_node *s)
{
    static const char *const actions[] = {"blocks", "drops the oldest", "fails"};
    const sono_queue_policy *p = &s->edge.policy;
    fprintf(to, "    from %s; its queue of %zu %s when full", s->plan.input->plan.last_fused->name,
            p->depth, actions[p->overflow]);
    if (p->max_wait_s && p->overflow == SONO_BLOCK)
        fprintf(to, ", for %g s at most", p->max_wait_s);
    fprintf(to, "%s\n", s->edge.gate ? "; only while watched" : "");
}

static void print_output(FILE *to, const sono_node *s)
{
    char text[128];
    const sono_output_port *o = &s->output_port;
    fprintf(to, "    gives %s", sono_format_text(text, sizeof text, o->format));
    if (o->n_groups > 1)
        fprintf(to, " in %zu groups of %zu", o->n_groups, s->first.plan.group_transmits);
    if (o->batch_frames > 1)
        fprintf(to, " in batches of up to %zu", o->batch_frames);
    if (!o->reclaim)
        fprintf(to, "; pool %zu x %.2f MB, %s", o->n_buffers,
                1e-6 * (double)sono_output_port_buffer_bytes(o), space_names[o->space]);
    fprintf(to, "\n");
}

static void print_stage(FILE *to, const sono_node *s)
{
    if (s->config.port_of)
        return;
    print_heading(to, s);
    if (s->config.output_of)
        fprintf(to, "    output port %zu of %s\n", s->config.output, s->config.output_of->name);
    if (sono_node_has_queue(s))
        print_queue(to, s);
    for (size_t i = 0; i < s->config.n_ports; i++)
        print_queue(to, s->config.ports[i]);
    if (s->plan.fills_batches && s->plan.traits.live && s->first.plan.batch_frames > 1)
        fprintf(to, "    waits up to %g s to fill a batch, unless a window of frames ends\n",
                SONO_MOST_HOLD_S);
    double held_mb = 0;
    SONO_EACH_NODE (part, s->graph)
        if (part->plan.runner == s) {
            print_notes(to, part);
            held_mb += 1e-6 * (double)part->first.held_bytes;
        }
    if (held_mb >= 0.01)
        fprintf(to, "    its description of traces and scene takes %.2f MB, host\n", held_mb);
    for (sono_space space = 0; space <= SONO_DEVICE; space++)
        if (s->first.own_bytes[space])
            fprintf(to, "    keeps %.2f MB, %s\n", 1e-6 * (double)s->first.own_bytes[space],
                    space_names[space]);
    if (s->type->role != SONO_SINK)
        print_output(to, s);
}

void sono_graph_print_plan(const sono_graph *graph, FILE *to)
{
    char text[320];
    fprintf(to, "device: %s\n\n", sono_target_text(text, sizeof text, &graph->target));
    sono_node *order[SONO_MAX_NODES];
    size_t n = sono_graph_running_order(order, graph);
    for (size_t i = 0; i < n; i++)
        print_stage(to, order[i]);
    double bytes[SONO_DEVICE + 1] = {0};
    SONO_EACH_NODE (s, graph) {
        if (!s->plan.runner)
            fprintf(to, "%s (%s) has nothing to do\n", s->name, s->type->name);
        bytes[SONO_HOST] += (double)s->first.held_bytes;
        for (sono_space space = 0; space <= SONO_DEVICE; space++)
            bytes[space] += (double)sono_node_bytes(s, space);
    }
    fprintf(to, "\nmemory: %.1f MB host, %.1f MB pinned, %.1f MB GPU\n", 1e-6 * bytes[SONO_HOST],
            1e-6 * bytes[SONO_PINNED], 1e-6 * bytes[SONO_DEVICE]);
}
