/* Seeded random graphs of fan-outs, windows and joins, with any depth and policy, that stall, lose
 * frames, fail and are changed or stopped at any moment. Each must end, with every frame accounted
 * for and every value right. `test_random_graphs FIRST COUNT` runs other seeds. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pipeline/engine.h"
#include "tests/support.h"

enum { MOST_STAGES = 14, MOST_WINDOW = 40, PATIENCE_S = 120 };

static unsigned first_seed = 1, n_seeds = 300;

/* Each frame is one pixel that holds its sequence number, and a window those of its frames. */
typedef struct {
    size_t seed, n_frames, stride, stall_one_in, lose_one_in, fails_at, knob;
    bool live, takes_turns;
    unsigned random;
} node;

static const sono_option options[] = {
    {SONO_OPTION(node, seed), .max = 1e10},
    {SONO_OPTION(node, n_frames), .max = 1e9},
    {SONO_OPTION(node, stride), .max = 1e9},
    {SONO_OPTION(node, stall_one_in), .max = 1e9},
    {SONO_OPTION(node, lose_one_in), .max = 1e9},
    {SONO_OPTION(node, fails_at), .max = 1e9},
    {SONO_OPTION(node, knob), .max = 1e10, .live = true},
    {SONO_OPTION(node, live)},
    {SONO_OPTION(node, takes_turns)},
    {0},
};

static size_t below(unsigned *random, size_t n) { return (size_t)rand_r(random) % n; }

static bool one_in(unsigned *random, size_t n) { return n && below(random, n) == 0; }

static void stall(node *n)
{
    if (one_in(&n->random, n->stall_one_in))
        usleep((unsigned)below(&n->random, 300));
}

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    node *n = state;
    n->random = (unsigned)n->seed;
    if (out)
        *out = (sono_format){.dtype = SONO_F32,
                             .n_transmits = 1,
                             .grid = {.x.count = 1, .y.count = 1, .z.count = 1}};
    if (!in)
        sono_stage_describe_source(
            stage, &(sono_source_traits){.n_frames = n->live ? SIZE_MAX : n->n_frames,
                                         .live = n->live,
                                         .takes_turns = n->takes_turns,
                                         .n_positions = n->takes_turns ? n->n_frames : 0});
    if (!n->stride || !out)
        return SONO_OK;
    sono_format_stack(out, SONO_ENSEMBLE, n->n_frames);
    return sono_stage_gather(stage, n->n_frames, n->stride, err);
}

static sono_status produce_in_turns(sono_stage *stage, node *n, sono_error *err)
{
    for (sono_turn turn; sono_stage_take_turn(&turn, stage);) {
        for (size_t f = 0; f < turn.frames->n_frames; f++) {
            turn.frames->stamps[f] = (sono_stamp){.sequence = turn.position + f};
            ((float *)turn.frames->data)[f] = (float)(turn.position + f);
        }
        stall(n);
        SONO_TRY(sono_stage_send(stage, 1, err));
    }
    return SONO_OK;
}

static sono_status produce(sono_stage *stage, void *state, sono_error *err)
{
    node *n = state;
    uint64_t sequence = 0;
    if (n->takes_turns)
        return produce_in_turns(stage, n, err);
    for (sono_frames *frames;
         sono_stage_n_sent(stage) < n->n_frames && (frames = sono_stage_take(stage));) {
        frames->n_frames = 1 + below(&n->random, frames->n_frames);
        for (size_t f = 0; f < frames->n_frames; f++) {
            sequence += one_in(&n->random, n->lose_one_in);
            sequence *= !one_in(&n->random, 10 * n->lose_one_in);
            frames->stamps[f] = (sono_stamp){.sequence = sequence};
            ((float *)frames->data)[f] = (float)sequence++;
        }
        stall(n);
        SONO_TRY(sono_stage_send(stage, 1, err));
    }
    return SONO_OK;
}

static bool holds(const sono_frames *frames, size_t frame, float last)
{
    size_t n = frames->format->n_transmits;
    for (size_t i = 0; i < n; i++)
        if (((const float *)frames->data)[frame * n + i] != last - (float)(n - 1 - i))
            return false;
    return true;
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    node *n = state;
    const sono_frames *in = &work->in;
    stall(n);
    if (n->fails_at && in->stamps[0].sequence >= n->fails_at)
        return sono_fail(err, SONO_ERR_IO, NULL, "as planned");
    if (n->stride) {
        memcpy((float *)work->out.data + work->first_place, in->data, in->n_frames * sizeof(float));
        return SONO_OK;
    }
    for (size_t f = 0; f < in->n_frames; f++) {
        float last = ((const float *)in->data)[(f + 1) * in->format->n_transmits - 1];
        /* The frames of a look back all bear the last one's stamp. */
        bool is_right =
            holds(in, f, last) && (last == (float)in->stamps[f].sequence || n->takes_turns);
        for (size_t i = 1; sono_stage_input(stage, i); i++)
            is_right &= holds(&work->others[i - 1], f, last);
        if (!is_right)
            return sono_refuse(err, NULL, "frame %g is wrong", last);
        if (work->out.data)
            ((float *)work->out.data)[f] = last;
    }
    return SONO_OK;
}

#define NODE .state_bytes = sizeof(node), .options = options, .configure = configure

static const sono_stage_class
    source = {.name = "source", NODE, .role = SONO_SOURCE, .produce = produce},
    filter = {.name = "filter", NODE, .process = process, .most_inputs = 3},
    sink = {.name = "sink", NODE, .role = SONO_SINK, .process = process};
static const sono_stage_class *const classes[] = {&source, &filter, &sink, NULL};
static const sono_catalog catalog = {.classes = classes};

typedef struct {
    unsigned random;
    cJSON *config, *stages;
    char names[MOST_STAGES][4];
    size_t n_stages, n_frames;
    bool is_live, takes_turns, is_calm; /* calm: nothing loses, fails, changes or stops */
    bool is_sink[MOST_STAGES], is_sparse[MOST_STAGES];
    bool gives[MOST_STAGES][256]; /* then, at each sequence number */
} drawing;

static size_t draw_input(drawing *d, cJSON *inputs, size_t self)
{
    size_t i = below(&d->random, self);
    while (d->is_sink[i])
        i--;
    cJSON_AddItemToArray(inputs, cJSON_CreateString(d->names[i]));
    d->is_sparse[self] |= d->is_sparse[i];
    for (size_t f = 0; f < d->n_frames; f++)
        d->gives[self][f] &= d->gives[i][f];
    return i;
}

static void draw_window(drawing *d, cJSON *json, size_t self)
{
    size_t n = 1 + below(&d->random, one_in(&d->random, 3) ? MOST_WINDOW : 5),
           stride = 1 + below(&d->random, n + 2);
    cJSON_AddNumberToObject(json, "n_frames", (double)n);
    cJSON_AddNumberToObject(json, "stride", (double)stride);
    d->is_sparse[self] = true;
    for (size_t f = 0; f < d->n_frames; f++)
        d->gives[self][f] = f + 1 >= n && (f + 1 - n) % stride == 0;
}

static void draw_receiver(drawing *d, cJSON *json, size_t self)
{
    static const char *const overflows[] = {"block", "block",       "block",       "block",
                                            "block", "drop_oldest", "drop_oldest", "fail"};
    unsigned *r = &d->random;
    d->is_sink[self] = one_in(r, 6);
    cJSON_AddStringToObject(json, "type", d->is_sink[self] ? "sink" : "filter");
    cJSON *inputs = cJSON_AddArrayToObject(json, "input"),
          *queue = cJSON_AddObjectToObject(json, "queue");
    size_t n_inputs = d->is_sink[self] || one_in(r, 2) ? 1 : 2 + below(r, 2);
    for (size_t i = 0; i < n_inputs; i++)
        draw_input(d, inputs, self);
    d->is_sparse[self] |= n_inputs > 1;
    if (!d->is_sink[self] && !d->is_sparse[self] && !one_in(r, 3))
        draw_window(d, json, self);
    cJSON_AddNumberToObject(queue, "depth", (double)(1 + below(r, 3)));
    cJSON_AddStringToObject(queue, "overflow",
                            overflows[d->is_calm ? 0 : below(r, SONO_COUNT(overflows))]);
    if (!d->is_calm && one_in(r, 40))
        cJSON_AddNumberToObject(json, "fails_at", (double)below(r, d->n_frames));
}

static void draw(drawing *d, unsigned seed)
{
    *d = (drawing){.random = seed * 2654435761U, .config = cJSON_CreateObject()};
    unsigned *r = &d->random;
    d->stages = cJSON_AddArrayToObject(d->config, "stages");
    d->n_stages = 3 + below(r, MOST_STAGES - 2);
    d->n_frames = MOST_WINDOW + below(r, 200);
    d->is_calm = one_in(r, 3);
    d->is_live = !d->is_calm && one_in(r, 3);
    d->takes_turns = !d->is_live && one_in(r, 2);
    memset(d->gives, true, sizeof d->gives);
    for (size_t i = 0; i < d->n_stages; i++) {
        cJSON *json = cJSON_CreateObject();
        cJSON_AddItemToArray(d->stages, json);
        snprintf(d->names[i], sizeof d->names[i], "%c", 'a' + (int)i);
        cJSON_AddStringToObject(json, "name", d->names[i]);
        cJSON_AddNumberToObject(json, "seed", rand_r(r));
        cJSON_AddNumberToObject(json, "stall_one_in",
                                one_in(r, 3) ? (double)(2 + below(r, 20)) : 0);
        cJSON_AddBoolToObject(json, "takes_turns", d->takes_turns);
        if (i) {
            draw_receiver(d, json, i);
            continue;
        }
        cJSON_AddStringToObject(json, "type", "source");
        cJSON_AddBoolToObject(json, "live", d->is_live);
        cJSON_AddNumberToObject(json, "n_frames", (double)d->n_frames);
        cJSON_AddNumberToObject(json, "batch_frames",
                                one_in(r, 2) ? 1 : (double)(1 + below(r, 50)));
        cJSON_AddNumberToObject(json, "lose_one_in", d->is_calm ? 0 : 30);
    }
}

/* A run that is ending refuses, which is no fault. */
static void set(sono_graph *graph, const char *stage, const char *key, cJSON *value)
{
    char name[32];
    sono_error err;
    cJSON *changes = cJSON_CreateObject();
    snprintf(name, sizeof name, "%s.%s", stage, key);
    cJSON_AddItemToObject(changes, name, value);
    sono_graph_set(graph, changes, &err);
    cJSON_Delete(changes);
}

static void meddle(drawing *d, sono_graph *graph)
{
    unsigned *r = &d->random;
    sono_error err;
    for (size_t n = below(r, 8); n--;) {
        size_t i = below(r, d->n_stages);
        usleep((unsigned)below(r, 400));
        if (!d->is_sink[i])
            assert_int_equal(sono_graph_ask(graph, d->names[i], one_in(r, 2), &err), SONO_OK);
        if (d->is_calm)
            continue;
        if (d->takes_turns && one_in(r, 2))
            set(graph, "a", "paused", cJSON_CreateBool(!one_in(r, 4)));
        if (d->takes_turns && one_in(r, 3))
            set(graph, "a", "position", cJSON_CreateNumber((double)below(r, d->n_frames)));
        if (i && !d->is_sink[i])
            set(graph, d->names[i], "knob", cJSON_CreateNumber(rand_r(r)));
    }
    if (d->takes_turns)
        set(graph, "a", "paused", cJSON_CreateFalse());
    if (!d->is_calm && one_in(r, 3))
        sono_graph_stop(graph);
}

static size_t number(const cJSON *row, const char *key)
{
    const cJSON *value = sono_json_get(row, key);
    return value ? (size_t)value->valuedouble : 0;
}

static size_t count_given(const drawing *d, size_t stage)
{
    size_t n = 0;
    for (size_t f = 0; f < d->n_frames; f++)
        n += d->gives[stage][f];
    return n;
}

static void check_counts(const drawing *d, const cJSON *rows)
{
    for (size_t i = 0; i < d->n_stages; i++) {
        const cJSON *row = cJSON_GetArrayItem(rows, (int)i);
        const cJSON *inputs = sono_json_get(cJSON_GetArrayItem(d->stages, (int)i), "input");
        size_t n_sent = 0, n_out = number(row, "frames_out"), n_used = number(row, "used");
        for (const cJSON *name = inputs ? inputs->child : NULL; name; name = name->next)
            n_sent += number(cJSON_GetArrayItem(rows, name->valuestring[0] - 'a'), "frames_out");
        size_t n_passed = sono_json_get(row, "used") ? n_used + number(row, "unused") : n_out;
        assert_int_equal(number(row, "frames_in"), inputs ? n_sent : n_out);
        assert_int_equal(number(row, "frames_in"), n_passed + number(row, "dropped"));
        if (inputs && sono_json_length(inputs) > 1)
            assert_int_equal(n_used, n_out * sono_json_length(inputs));
        if (d->is_calm)
            assert_int_equal(n_out, count_given(d, i));
    }
}

static void pull_all(const drawing *d, sono_graph *graph, size_t stage)
{
    sono_frames frame;
    sono_error err;
    for (size_t f = 0; f < d->n_frames; f++) {
        if (!d->gives[stage][f])
            continue;
        assert_int_equal(sono_graph_pull(graph, &frame, 1, PATIENCE_S, &err), SONO_OK);
        assert_true(frame.stamps->sequence == f && holds(&frame, 0, (float)f));
    }
    assert_int_equal(sono_graph_pull(graph, &frame, 1, PATIENCE_S, &err), SONO_END);
}

static void ignore(void *context, const sono_shown *shown) { (void)context, (void)shown; }

static void run(drawing *d)
{
    size_t output = below(&d->random, d->n_stages);
    sono_graph_options how = {.catalog = &catalog,
                              .device = "cpu",
                              .n_threads = 1,
                              .controlled = true,
                              .pulls = d->is_calm && !d->is_sink[output] && one_in(&d->random, 2),
                              .output = d->names[output],
                              .show = ignore};
    sono_graph *graph;
    sono_error err;
    if (sono_graph_create(&graph, d->config, &how, &err) || sono_graph_start(graph, &err))
        fail_msg("%s", err.message);
    meddle(d, graph);
    if (how.pulls)
        pull_all(d, graph, output);
    else
        assert_true(sono_graph_wait(graph, PATIENCE_S));
    sono_status status = sono_graph_finish(graph, &err);
    if (status != SONO_OK && (d->is_calm || (status != SONO_ERR_IO && status != SONO_ERR_OVERFLOW)))
        fail_msg("%s", err.message);
    cJSON *report = sono_graph_report(graph);
    check_counts(d, sono_json_get(report, "stages"));
    cJSON_Delete(report);
    sono_graph_destroy(&graph);
}

static unsigned seed;

static void test_graphs(void **state)
{
    static drawing d;
    (void)state;
    for (seed = first_seed; seed < first_seed + n_seeds; seed++) {
        draw(&d, seed);
        run(&d);
        cJSON_Delete(d.config);
    }
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        first_seed = (unsigned)strtoul(argv[1], NULL, 10);
        n_seeds = (unsigned)strtoul(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_graphs)};
    int n_failed = cmocka_run_group_tests(tests, NULL, NULL);
    if (n_failed)
        print_error("seed %u\n", seed);
    return n_failed;
}
