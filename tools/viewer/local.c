/* Only the last frame of a batch is shown, and up to 500 MB/s is copied from each stage. A page
 * asks for the channel data beside an image at up to 5 frames/s. */
#include "tools/viewer/local.h"

#include <stdlib.h>
#include <string.h>

#include "base/json_build.h"
#include "base/os/spawn.h"
#include "model/table.h"
#include "render/layout.h"
#include "render/spectrogram.h"
#include "tools/viewer/plane.h"

typedef struct {
    const char *name;
    _Atomic(const char *) kind; /* NULL until it is known */

    /* These belong to the thread that shows the edge. */
    view_format *format;
    uint64_t generation;
} edge;

struct view_local {
    view_latest_frames latest_frames;
    view_server *server;
    edge *edges;
    size_t n_edges;
    _Atomic(sono_graph *) graph; /* while pages may reach it */
    pthread_rwlock_t in_use;
    view_saver saver; /* It is set before the graph is. */
};

static sono_status copy_frame(view_frame **out, edge *e, const sono_shown *shown, sono_error *err)
{
    const sono_frames *f = shown->frame;
    if (!f)
        return sono_refuse(err, NULL, "%s", shown->error);
    bool is_table = sono_format_is_table(f->format);
    size_t bytes = is_table ? sono_table_n_rows(f->format, f->data) * f->format->row_bytes
                            : sono_format_bytes(f->format);
    if (!e->format || e->generation != shown->generation) {
        view_format_release(&e->format);
        cJSON *description = sono_format_describe(f->format);
        sono_status status = view_format_create(&e->format, e->name, description, bytes, err);
        cJSON_Delete(description);
        if (status != SONO_OK) {
            view_format_release(&e->format);
            return status;
        }
        e->generation = shown->generation;
    }
    view_frame model = {.format = e->format,
                        .stamp.sequence = f->stamps->sequence,
                        .stamp.timestamp_s = f->stamps->timestamp_s,
                        .level = sono_frames_levels(f) ? *sono_frames_levels(f) : NAN,
                        .bytes = bytes,
                        .n_overflowed = is_table ? sono_table_n_overflowed(f->format, f->data) : 0,
                        .data = f->data};
    sono_stamp_copy_fields(&model.stamp, &e->format->format, f->stamps, f->format);
    return view_frame_create(out, &model, err);
}

static void show(void *context, const sono_shown *shown)
{
    view_local *l = context;
    for (edge *e = l->edges; e < l->edges + l->n_edges; e++)
        if (strcmp(e->name, shown->stage_name) == 0) {
            sono_error err;
            view_frame *frame = NULL;
            sono_status status = copy_frame(&frame, e, shown, &err);
            view_latest_frames_put(&l->latest_frames, e->name, frame,
                                   status == SONO_OK ? NULL : err.message);
        }
}

static sono_status not_running(sono_error *err)
{
    return sono_refuse(err, NULL, "the pipeline is not running");
}

static sono_status ask(void *context, const char *name, bool again, sono_error *err)
{
    view_local *l = context;
    pthread_rwlock_rdlock(&l->in_use);
    sono_graph *graph = l->graph;
    sono_status status = graph ? sono_graph_ask(graph, name, again, err) : not_running(err);
    pthread_rwlock_unlock(&l->in_use);
    return status;
}

/* The page chooses by this what to show first, and where. */
static const char *kind_of(const sono_format *f)
{
    if (sono_format_is_channels(f))
        return "channels";
    if (sono_format_is_spectrum(f))
        return "spectrum";
    if (view_format_has_bubbles(f))
        return "bubbles";
    if (!sono_format_has_grid(f))
        return "plain";
    if (sono_format_holds(f, "count") || sono_format_holds(f, "speed"))
        return "map";
    if (sono_format_is_stack(f, SONO_ENSEMBLE))
        return "ensemble";
    return sono_format_has_panels(f) || f->grid.y.count > 1 ? "tiled" : "image";
}

/* A Python function's frames are not known before its first result. */
static const char *find_kind(edge *e, sono_graph *graph)
{
    sono_error unknown;
    sono_format format = {0};
    cJSON *description = NULL;
    if (!e->kind && sono_graph_describe(&description, graph, e->name, &unknown) == SONO_OK &&
        sono_format_parse(&format, description, &unknown) == SONO_OK)
        e->kind = kind_of(&format);
    sono_format_free(&format);
    cJSON_Delete(description);
    return e->kind ? e->kind : "plain";
}

static sono_status describe(void *context, cJSON *into, sono_error *err)
{
    view_local *l = context;
    pthread_rwlock_rdlock(&l->in_use);
    sono_graph *graph = l->graph;
    cJSON *list = graph ? sono_json_add_list(into, "edges") : NULL;
    for (edge *e = l->edges; list && e < l->edges + l->n_edges; e++) {
        cJSON *item = sono_json_add_object(list, NULL);
        sono_json_add_text(item, "name", e->name);
        sono_json_add_text(item, "kind", find_kind(e, graph));
    }
    if (graph)
        sono_json_add_flag(into, "can_save", l->saver.write);
    pthread_rwlock_unlock(&l->in_use);
    return graph ? sono_json_put(into, "has_control", cJSON_CreateTrue(), err) : not_running(err);
}

static sono_status save(void *context, cJSON *into, sono_error *err)
{
    view_local *l = context;
    char path[PATH_MAX];
    pthread_rwlock_rdlock(&l->in_use);
    sono_graph *graph = l->graph;
    sono_status status = !graph ? not_running(err)
                         : l->saver.write
                             ? l->saver.write(l->saver.context, path, graph, err)
                             : sono_refuse(err, NULL, "only the command can save settings");
    pthread_rwlock_unlock(&l->in_use);
    SONO_TRY(status);
    return sono_json_put(into, "path", cJSON_CreateString(path), err);
}

typedef struct {
    sono_graph *graph;
    const cJSON *request;
    cJSON *reply;
} errand;

static void *run_errand(void *context)
{
    errand *e = context;
    e->reply = sono_graph_answer(e->graph, e->request);
    return NULL;
}

/* A change plans stages anew, which takes more stack than CivetWeb gives its threads. */
static sono_status answer(void *context, cJSON **reply, const cJSON *request, sono_error *err)
{
    view_local *l = context;
    pthread_rwlock_rdlock(&l->in_use);
    errand e = {.graph = l->graph, .request = request};
    pthread_t thread;
    sono_status status = e.graph ? sono_spawn(&thread, run_errand, &e, err) : not_running(err);
    if (status == SONO_OK)
        pthread_join(thread, NULL);
    pthread_rwlock_unlock(&l->in_use);
    SONO_TRY(status);
    *reply = e.reply;
    return e.reply ? SONO_OK : sono_fail_memory(err);
}

sono_status view_local_create(view_local **out, sono_graph_options *options, const arguments *args,
                              sono_error *err)
{
    *out = NULL;
    if (!args->view && (args->listen || args->token))
        return sono_refuse(err, args->listen ? "--listen" : "--token", "needs --view");
    if (!args->view)
        return SONO_OK;
    view_local *l = *out = calloc(1, sizeof *l);
    if (!l)
        return sono_fail_memory(err);
    pthread_rwlock_init(&l->in_use, NULL);
    view_latest_frames_init(&l->latest_frames, (view_feed){l, ask, describe, answer, save});
    options->show = show;
    options->context = l;
    options->holds = true;
    return view_server_create(&l->server, &l->latest_frames, args, err);
}

sono_status view_local_list_edges(view_local *local, const sono_graph *graph, sono_error *err)
{
    if (!local)
        return SONO_OK;
    size_t n = 1; /* A graph has a source. */
    while (sono_graph_output_name(graph, n))
        n++;
    local->edges = calloc(n, sizeof *local->edges);
    if (!local->edges)
        return sono_fail_memory(err);
    for (; local->n_edges < n; local->n_edges++)
        local->edges[local->n_edges].name = sono_graph_output_name(graph, local->n_edges);
    return SONO_OK;
}

void view_local_attach(view_local *local, sono_graph *graph) { local->graph = graph; }

void view_local_address(char text[VIEW_ADDRESS_BYTES], const view_local *local)
{
    view_server_address(text, local->server);
}

void view_local_open(view_local *local, sono_graph *graph, view_saver saver)
{
    if (!local)
        return;
    local->saver = saver;
    view_local_attach(local, graph);
    view_server_print_address(local->server);
}

void view_local_close(view_local *local)
{
    if (!local)
        return;
    local->graph = NULL;
    pthread_rwlock_wrlock(&local->in_use);
    pthread_rwlock_unlock(&local->in_use);
}

void view_local_destroy(view_local **local)
{
    view_local *l = *local;
    if (!l)
        return;
    view_server_destroy(&l->server);
    for (size_t i = 0; i < l->n_edges; i++)
        view_format_release(&l->edges[i].format);
    free(l->edges);
    view_latest_frames_destroy(&l->latest_frames);
    pthread_rwlock_destroy(&l->in_use);
    free(l);
    *local = NULL;
}
