/* Chooses the sizes of batches, groups and pools, and checks that they fit in memory. */
#include "base/os/machine.h"
#include "pipeline/plan/plan.h"

#define MIB ((size_t)1 << 20)

/* A frame this large takes long enough to arrive that starting on its first transmits pays. */
static const size_t large_frame_bytes = 8 * MIB;

/* Batches grow until the pools take this much. */
static const size_t batch_budget_bytes = 128 * MIB;

/* Frames that start on a GPU wait for no copy, so their batches may grow further. */
static const size_t device_batch_budget_bytes = 4096 * MIB;

/* Kernels hold 16 transmits at a time. Tensor cores hold 32 frames, and other GPU kernels 4. */
enum {
    TRANSMIT_UNIT = 16,
    MOST_GROUPS = 8,
    FRAME_UNIT = 32,
    SMALL_FRAME_UNIT = 4,
    MOST_FRAMES = 128,
    MOST_DEVICE_FRAMES = 256,
    MOST_BORROWED_FRAMES = 1024
};

static size_t choose_group(const sono_node *source)
{
    const sono_format *f = &source->first.out;
    size_t all = f->n_transmits;
    /* With a list of pairs, a frame's rows are not its transmits. */
    if (source->plan.asked.deterministic || !sono_format_is_channels(f) ||
        f->acquisition->has_pairs)
        return all;
    if (source->plan.asked.group_transmits)
        return SONO_MIN(source->plan.asked.group_transmits, all);
    /* Starting an upload for each group would cost what the overlap gains. */
    if (source->plan.uploads)
        return all;
    bool takes_time = sono_target_is_gpu(&source->graph->target) || source->plan.traits.live;
    if (!takes_time || source->plan.traits.on_device || source->config.batch_frames > 1 ||
        sono_format_bytes(f) < large_frame_bytes)
        return all;
    return all > TRANSMIT_UNIT ? sono_round_up(sono_ceil_div(all, MOST_GROUPS), TRANSMIT_UNIT)
                               : sono_ceil_div(all, 4);
}

enum { USUAL_BUFFERS = 4 };

/* About what the pools below a source take for each frame of a batch. */
static size_t pool_bytes_per_frame(const sono_node *source)
{
    size_t bytes = 0;
    SONO_EACH_NODE (s, source->graph)
        if (s->config.source == source && sono_node_runs(s) && s->type->role != SONO_SINK &&
            !s->plan.is_sparse)
            bytes += USUAL_BUFFERS * sono_format_bytes(&s->plan.last_fused->first.out);
    return SONO_MAX(bytes, 1);
}

static size_t unit_within(size_t n_frames)
{
    return n_frames >= FRAME_UNIT         ? FRAME_UNIT
           : n_frames >= SMALL_FRAME_UNIT ? SMALL_FRAME_UNIT
                                          : 1;
}

static size_t round_down_to_unit(size_t n_frames)
{
    return SONO_MAX(n_frames - n_frames % unit_within(n_frames), 1);
}

/* Borrowed frames take no memory at either end. The source's count once, for what a kernel makes
 * of them, and stages that run within the call have short pools or none. */
static size_t count_borrowed_bytes(const sono_node *source)
{
    size_t bytes = pool_bytes_per_frame(source);
    for (const sono_node *s = source; s; s = sono_plan_next_in_call(s)) {
        const sono_format *f = &s->plan.last_fused->first.out;
        const bool is_lent =
            sono_plan_ends_call(s) && sono_frames_bytes(f, 1) == sono_format_bytes(f);
        const size_t n_buffers = s == source                 ? 1
                                 : is_lent                   ? 0
                                 : sono_plan_next_in_call(s) ? 2
                                                             : USUAL_BUFFERS;
        bytes -= (USUAL_BUFFERS - n_buffers) * sono_format_bytes(f);
    }
    return bytes;
}

/* The frames in hand go in as few batches as memory allows, and those are of about one size. */
static size_t choose_borrowed_batch(const sono_node *source)
{
    const size_t n_all = source->plan.traits.n_at_once;
    const size_t free_bytes = sono_target_free_bytes(&source->graph->target);
    const sono_node *last = source;
    while (sono_plan_next_in_call(last))
        last = sono_plan_next_in_call(last);
    /* Stages with threads of their own have long pools, and some of those are on the host. */
    size_t most =
        sono_plan_ends_call(last)
            ? SONO_MIN(free_bytes / 6 / count_borrowed_bytes(source), (size_t)MOST_BORROWED_FRAMES)
            : SONO_MIN(SONO_MIN(free_bytes / 8, device_batch_budget_bytes) /
                           count_borrowed_bytes(source),
                       (size_t)MOST_DEVICE_FRAMES);
    if (n_all <= most)
        return n_all;
    most = round_down_to_unit(most);
    return sono_round_up(sono_ceil_div(n_all, sono_ceil_div(n_all, most)), unit_within(most));
}

/* Arrays that cannot be borrowed are copied, in shorter batches. */
static size_t choose_own_frames(const sono_node *source, size_t batch)
{
    const sono_format *in = &source->first.out, *out = sono_graph_format(source->graph, NULL);
    if (source->config.batch_frames || sono_frames_bytes(in, 1) != sono_format_bytes(in))
        return batch;
    const size_t out_bytes = source->graph->pulled->plan.is_sparse ? 0 : sono_format_bytes(out);
    const size_t budget_bytes =
        SONO_MIN(sono_target_free_bytes(&source->graph->target) / 128, 2 * batch_budget_bytes);
    return SONO_MIN(round_down_to_unit(budget_bytes / (sono_format_bytes(in) + out_bytes)), batch);
}

/* The bytes of a frame that come back to the host, where their pools are slow to page-lock. */
static size_t count_downloaded_bytes(const sono_node *source)
{
    size_t bytes = 1;
    SONO_EACH_NODE (s, source->graph)
        if (s->type->placement == SONO_TO_HOST && sono_node_runs(s) && !s->plan.is_sparse)
            bytes += sono_format_bytes(&s->first.out);
    return bytes;
}

/* A trace gives each pixel one term, and a GPU sums some 25 to 100 terms while a byte is uploaded.
 */
static bool has_slow_sums(const sono_node *source)
{
    enum { TERMS_PER_BYTE = 25 };
    const sono_format *in = &source->first.out;
    SONO_EACH_CONFIGURED (s, source->graph)
        if (sono_format_has_grid(&s->first.out) &&
            sono_grid_size(&s->first.out.grid) >
                TERMS_PER_BYTE * in->n_samples * sono_dtype_bytes(in->dtype))
            return true;
    return false;
}

/* Nothing hides the work on the last batch, so a call has several if uploading takes the longest.
 * Otherwise they are as long as the kernels gain from. */
static size_t choose_uploaded_batch(const sono_node *source)
{
    enum { MOST_BATCHES = 16 };
    const size_t n_all = source->plan.traits.n_at_once;
    const size_t in_bytes = sono_format_bytes(&source->first.out),
                 out_bytes = count_downloaded_bytes(source);
    size_t n = SONO_MIN(sono_ceil_div(n_all, 2), (size_t)FRAME_UNIT);
    if (n_all > FRAME_UNIT / 2 && has_slow_sums(source))
        n = n_all < (size_t)8 * FRAME_UNIT ? FRAME_UNIT : 2 * FRAME_UNIT;
    /* The threads are woken for each batch, which takes as long as uploading some megabytes. */
    const size_t n_least = 16 * MIB / (in_bytes + out_bytes);
    n = SONO_MAX(n, SONO_MAX(n_least, SONO_MIN(4 * n_least, n_all / 4)));
    n = SONO_MAX(n, n_all / MOST_BATCHES);
    n = sono_round_up(n, n > FRAME_UNIT ? FRAME_UNIT : SMALL_FRAME_UNIT);

    /* Previews about double the pools at both ends. Reaching the tensor cores is worth more than
     * the budget. */
    const size_t on_device = sono_target_free_bytes(&source->graph->target) / 4 /
                             (pool_bytes_per_frame(source) + USUAL_BUFFERS * in_bytes);
    const size_t on_host = sono_host_free_bytes() / 8 / (USUAL_BUFFERS * out_bytes);
    const size_t in_budget = SONO_MAX(batch_budget_bytes / out_bytes, (size_t)FRAME_UNIT);
    const size_t most =
        SONO_MIN(SONO_MIN(on_device, on_host), SONO_MIN(in_budget, (size_t)MOST_DEVICE_FRAMES));
    return SONO_MIN(n, round_down_to_unit(most));
}

static bool makes_images_of_channels(const sono_node *source)
{
    SONO_EACH_NODE (s, source->graph)
        if (s->config.source == source && sono_node_runs(s) && s->type->role != SONO_SINK &&
            !sono_format_is_channels(&s->plan.last_fused->first.out))
            return sono_format_is_channels(&source->first.out);
    return false;
}

/* A CPU beamforms a batch of 16 frames twice as fast as single ones, which is worth more than the
 * budget. Its vectors hold up to 8. The ranks of a job share the free memory. */
static size_t lengthen_for_cpu(const sono_node *source, size_t n_frames)
{
    enum { AMPLE_FRAMES = 16, VECTOR_FRAMES = 8 };
    const size_t share = sono_host_free_bytes() / (source->graph->options.shard ? 256 : 16);
    const size_t most = SONO_MIN(share, 1024 * MIB) / pool_bytes_per_frame(source);
    n_frames = SONO_MAX(n_frames, SONO_MIN(most, (size_t)AMPLE_FRAMES));
    return n_frames > VECTOR_FRAMES ? n_frames - n_frames % VECTOR_FRAMES : n_frames;
}

static size_t choose_batch(const sono_node *source)
{
    const sono_target *target = &source->graph->target;
    if (source->plan.asked.deterministic)
        return 1;
    if (source->config.batch_frames)
        return source->config.batch_frames;
    /* A live source's batches absorb its bursts. */
    if (source->plan.traits.rate_hz ||
        (source->plan.asked.single_frames && !source->plan.traits.live))
        return 1;
    if (source->plan.borrows)
        return choose_borrowed_batch(source);
    if (source->plan.uploads)
        return choose_uploaded_batch(source);
    size_t n = batch_budget_bytes / pool_bytes_per_frame(source);
    /* Reaching the tensor cores is worth more than the budget. */
    if (sono_target_is_gpu(target) && sono_format_bytes(&source->first.out) < large_frame_bytes) {
        size_t free_bytes = SONO_MIN(sono_target_free_bytes(target), sono_host_free_bytes()) / 4;
        n = SONO_MAX(n, SONO_MIN((size_t)FRAME_UNIT, free_bytes / pool_bytes_per_frame(source)));
    }
    if (!sono_target_is_gpu(target) && !source->plan.traits.live &&
        makes_images_of_channels(source))
        n = lengthen_for_cpu(source, n);
    n = SONO_MIN(n, (size_t)MOST_FRAMES);
    if (source->plan.traits.on_device) {
        size_t budget_bytes =
            SONO_MIN(sono_target_free_bytes(target) / 8, device_batch_budget_bytes);
        n = SONO_MAX(
            n, SONO_MIN(budget_bytes / pool_bytes_per_frame(source), (size_t)MOST_DEVICE_FRAMES));
    }
    if (sono_target_is_gpu(target) && n > SMALL_FRAME_UNIT)
        n -= n % SMALL_FRAME_UNIT;
    return n >= FRAME_UNIT ? n - n % FRAME_UNIT : SONO_MAX(n, 1);
}

/* Before the stages below it spend time and memory on each of its traces. */
sono_status sono_plan_check_frame(const sono_node *source, sono_error *err)
{
    size_t bytes = sono_format_bytes(&source->first.out), free_bytes = sono_host_free_bytes();
    if (bytes <= free_bytes)
        return SONO_OK;
    return sono_refuse(err, source->type->size_key,
                       "one frame needs %.2f GB of host memory, and %.2f GB is free; queue depths "
                       "and batch_frames multiply what a frame takes",
                       1e-9 * (double)bytes, 1e-9 * (double)free_bytes);
}

void sono_plan_buffers(sono_node *source)
{
    sono_graph *graph = source->graph;
    size_t limit = source->plan.max_frames ? source->plan.max_frames : SIZE_MAX;
    const sono_shard *shard = graph->options.shard;
    if (shard) {
        source->source_run.playback.position = shard->first;
        limit = shard->end - shard->first;
    }
    size_t n_frames = SONO_MIN(source->plan.traits.n_frames, limit);
    size_t group = choose_group(source),
           n_groups = sono_ceil_div(source->first.out.n_transmits, group);
    source->plan.borrows = sono_plan_may_borrow(source, n_groups);
    size_t batch = n_groups > 1 ? 1 : choose_batch(source);
    batch = SONO_MIN(batch, SONO_MAX(n_frames, 1));
    if (source->plan.held_by_caller && !source->config.batch_frames)
        batch = SONO_MIN(batch, SONO_MAX(source->plan.traits.n_at_once, 1));
    /* A source that may seek or stay at its end can send more frames than its file has, so only the
     * run's limit holds. */
    if (source->plan.traits.takes_turns &&
        (graph->options.holds || (graph->options.controlled && source->plan.traits.n_positions)))
        n_frames = limit;
    source->first.plan = (sono_plan){.target = &graph->host_target,
                                     .batch_frames = batch,
                                     .group_transmits = group,
                                     .n_frames = n_frames,
                                     .deterministic = source->plan.asked.deterministic,
                                     .exact_samples = source->plan.asked.exact_samples};
    source->output_port = (sono_output_port){
        .format = &source->first.out,
        .space = source->plan.traits.on_device || source->plan.uploads ? SONO_DEVICE : SONO_HOST,
        .written_by_gpu = source->plan.uploads,
        .batch_frames = batch,
        .own_frames = source->plan.borrows ? choose_own_frames(source, batch) : 0,
        .n_groups = n_groups,
        .reclaim = source->plan.traits.lends ? source->type->reclaim : NULL,
        .is_scarce = source->plan.traits.is_scarce,
        .state = source->first.state};
}

static void size_pool(sono_node *s)
{
    const sono_node *source = s->config.source;
    size_t n = sono_output_port_buffers_needed(&s->output_port),
           batch = (s->plan.is_sparse ? s : source)->first.plan.batch_frames;
    bool feeds_join_by_time = false;
    for (const sono_edge *e = s->output_port.edges; e; e = e->next)
        feeds_join_by_time |= e->waker != NULL;
    /* A short file needs no more buffers than it has batches. */
    if (!feeds_join_by_time && !source->plan.traits.live && !source->plan.traits.rate_hz &&
        s->first.plan.n_frames < n * batch)
        n = SONO_MAX(1, sono_ceil_div(s->first.plan.n_frames, batch)) +
            sono_output_port_buffers_on_demand(&s->output_port) + (s->plan.window.n_frames > 0);
    n += sono_window_buffers_kept(s);
    if (sono_node_is_on_demand(s))
        n = 1;
    s->output_port.n_buffers = s->type->role == SONO_SINK || s->plan.defers_output ? 0 : n;
    s->first.plan.out_space = s->output_port.space;
    s->first.plan.n_buffers = s->output_port.n_buffers;
}

/* Saturates, so that an absurd graph is refused and not wrapped round into a small one. */
size_t sono_node_bytes(const sono_node *stage, sono_space space)
{
    const sono_output_port *o = &stage->output_port;
    if (sono_node_is_on_demand(stage))
        return 0;
    if (!o->n_buffers || o->space != space)
        return stage->first.own_bytes[space];
    if ((double)o->n_buffers * (double)o->batch_frames * (double)sono_format_bytes(o->format) >
        0x1p60)
        return (size_t)1 << 60;
    return stage->first.own_bytes[space] + o->n_buffers * sono_output_port_buffer_bytes(o);
}

static size_t bytes_in(const sono_node *s, bool on_device)
{
    return on_device ? sono_node_bytes(s, SONO_DEVICE)
                     : sono_node_bytes(s, SONO_HOST) + sono_node_bytes(s, SONO_PINNED);
}

static double total_bytes(const sono_graph *graph, bool on_device)
{
    double total = 0;
    SONO_EACH_NEW_NODE (s, graph)
        total += (double)bytes_in(s, on_device);
    return total;
}

/* Blames the stage that chose the size of the largest frames. */
static sono_status refuse_size(const sono_graph *graph, bool on_device, size_t free_bytes,
                               sono_error *err)
{
    const sono_node *s = graph->nodes[0];
    SONO_EACH_NODE (other, graph)
        if (bytes_in(other, on_device) > bytes_in(s, on_device))
            s = other;
    bool images = !sono_format_is_channels(&s->first.out);
    size_t n_axes = s->first.out.n_axes;
    while (s->plan.input && !(n_axes && n_axes == s->first.out.n_axes && s->plan.window.n_frames) &&
           (!images || !sono_format_is_channels(&s->first.in)))
        s = s->plan.input;
    sono_error_set(err, SONO_ERR_INPUT, s->type->size_key,
                   "the graph needs %.2f GB of %s memory, and %.2f GB is free",
                   1e-9 * total_bytes(graph, on_device), on_device ? "GPU" : "host",
                   1e-9 * (double)free_bytes);
    return sono_node_blame(s, SONO_ERR_INPUT, err);
}

static sono_status check_fit(const sono_graph *graph, const size_t free_bytes[2], sono_error *err)
{
    for (int on_device = 0; on_device < 2; on_device++)
        if (total_bytes(graph, on_device) > (double)free_bytes[on_device])
            return refuse_size(graph, on_device, free_bytes[on_device], err);
    return SONO_OK;
}

sono_status sono_plan_memory(sono_graph *graph, sono_node *settled, sono_error *err)
{
    size_t free_bytes[2] = {sono_host_free_bytes(), graph->target.gpu.free_bytes};
    if (settled) {
        if (sono_target_is_gpu(&graph->target))
            SONO_TRY(sono_gpu_free_bytes(&free_bytes[1], err));
        size_pool(settled);
        sono_space space = settled->output_port.space;
        SONO_TRY(sono_check_free_bytes(settled, space, sono_node_bytes(settled, space), err));
    }
    SONO_EACH_NEW_NODE (s, graph)
        if (sono_node_runs(s))
            size_pool(s);
    SONO_TRY(check_fit(graph, free_bytes, err));
    SONO_EACH_NEW_NODE (s, graph) {
        if (!sono_node_runs(s) || !s->type->prepare)
            continue;
        /* A stage may take half of the free bytes, so that some are left for later stages and other
         * programs. */
        s->first.plan.free_bytes =
            (free_bytes[s->plan.on_gpu] - (size_t)total_bytes(graph, s->plan.on_gpu)) / 2;
        if (sono_node_is_on_demand(s))
            continue;
        sono_node_announce(s, "preparing");
        SONO_TRY(sono_node_blame(s, s->type->prepare(&s->first, s->first.state, err), err));
        SONO_TRY(check_fit(graph, free_bytes, err));
    }
    graph->memory_share += fmax(total_bytes(graph, false) / fmax((double)free_bytes[0], 1),
                                total_bytes(graph, true) / fmax((double)free_bytes[1], 1));
    return SONO_OK;
}

double sono_graph_memory_share(const sono_graph *graph) { return graph->memory_share; }

static sono_status find_free_bytes(size_t *out, const sono_graph *graph, sono_space space,
                                   sono_error *err)
{
    if (space != SONO_DEVICE) {
        *out = sono_host_free_bytes();
        return SONO_OK;
    }
    SONO_TRY(sono_gpu_select(NULL, graph->target.gpu.index, err));
    return sono_gpu_free_bytes(out, err);
}

sono_status sono_check_free_bytes(const sono_node *stage, sono_space space, size_t bytes,
                                  sono_error *err)
{
    size_t free_bytes = 0;
    if (bytes)
        SONO_TRY(find_free_bytes(&free_bytes, stage->graph, space, err));
    if (bytes <= free_bytes)
        return SONO_OK;
    return sono_fail(
        err, SONO_ERR_MEMORY, NULL, "it needs %.2f GB more of %s memory, and %.2f GB is free",
        1e-9 * (double)bytes, space == SONO_DEVICE ? "GPU" : "host", 1e-9 * (double)free_bytes);
}

sono_status sono_instance_start_late(sono_stage *s, sono_error *err)
{
    if (!sono_instance_is_first(s) && s->node->type->prepare) {
        size_t free_bytes;
        SONO_TRY(
            find_free_bytes(&free_bytes, s->node->graph, sono_target_space(s->plan.target), err));
        s->plan.free_bytes = SONO_MIN(s->plan.free_bytes, free_bytes / 2);
    }
    if (s->node->type->prepare)
        SONO_TRY(s->node->type->prepare(s, s->state, err));
    for (sono_space space = 0; space <= SONO_DEVICE; space++)
        SONO_TRY(sono_check_free_bytes(s->node, space, s->own_bytes[space], err));
    if (s->node->type->start)
        SONO_TRY(s->node->type->start(s, s->state, err));
    s->started = true;
    return SONO_OK;
}
