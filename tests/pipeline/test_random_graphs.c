/* Seeded random graphs of fan-outs, windows, joins and stages that emit none or several and flush,
 * with any depth and policy, that stall, lose frames, fail and are changed or stopped at any
 * moment. Each must end, with every frame accounted for and every value right. `test_random_graphs
 * FIRST COUNT` runs other seeds. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pipeline/engine.h"
#include "stages/flow/windows.h"
#include "tests/support.h"

enum { MOST_STAGES = 14, MOST_WINDOW = 40, PATIENCE_S = 120, FLUSHED = -1 };

static unsigned first_seed = 1, n_seeds = 300;

/* Each frame is one pixel that holds its sequence number, and a window those of its frames. */
typedef struct {
    sono_windows windows;
    size_t seed, n_frames, stride, stall_one_in, lose_one_in, fails_at, knob;
    size_t period, partner_period; /* between timestamps */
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
    {SONO_OPTION(node, period), .max = 1e9},
    {SONO_OPTION(node, partner_period), .max = 1e9},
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
            turn.frames->stamps[f] =
                (sono_stamp){.sequence = turn.position + f,
                             .timestamp_s = (double)((turn.position + f) * n->period)};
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
            frames->stamps[f] =
                (sono_stamp){.sequence = sequence, .timestamp_s = (double)(sequence * n->period)};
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

static sono_status begin_work(node *n, const sono_work *work, sono_error *err)
{
    stall(n);
    if (n->fails_at && work->in.stamps[0].sequence >= n->fails_at)
        return sono_fail(err, SONO_ERR_IO, NULL, "as planned");
    return SONO_OK;
}

static float last_value(const sono_frames *frames, size_t frame)
{
    return ((const float *)frames->data)[(frame + 1) * frames->format->n_transmits - 1];
}

static sono_status check_frame(sono_stage *stage, const node *n, const sono_work *work, size_t f,
                               sono_error *err)
{
    float last = last_value(&work->in, f);
    /* The frames of a look back all bear the last one's stamp. */
    bool is_right = holds(&work->in, f, last) && (last == (float)work->in.stamps[f].sequence ||
                                                  last == FLUSHED || n->takes_turns);
    for (size_t i = 1; sono_stage_input(stage, i); i++)
        is_right &= holds(&work->others[i - 1], f, last);
    if (!is_right)
        return sono_refuse(err, NULL, "frame %g is wrong", last);
    /* A repeat belongs to no run. */
    const sono_stage_class *type = sono_stage_type(stage);
    if ((type->has_memory || type->consume) && !work->positions[f].run)
        return sono_refuse(err, NULL, "a repeat has reached a stage with memory");
    return SONO_OK;
}

static sono_status process(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    SONO_TRY(begin_work(state, work, err));
    for (size_t f = 0; f < work->in.n_frames; f++) {
        SONO_TRY(check_frame(stage, state, work, f, err));
        if (work->out.data)
            ((float *)work->out.data)[f] = last_value(&work->in, f);
    }
    return SONO_OK;
}

static sono_status gather(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    SONO_TRY(begin_work(state, work, err));
    return sono_windows_consume(stage, state, work, err);
}

/* Mostly none or one, and now and then more than any queue holds. */
static size_t count_emitted(size_t seed, uint64_t serial)
{
    static const size_t counts[] = {0, 0, 0, 1, 1, 1, 1, 2, 2, 0, 1, 7};
    unsigned random = (unsigned)(seed + serial * 2654435761U);
    return counts[below(&random, SONO_COUNT(counts))];
}

static size_t count_flushed(size_t seed) { return seed % 4 * (seed % 4); }

static void emit(sono_stage *stage, float value, size_t n_times)
{
    for (size_t i = 0; i < n_times; i++) {
        sono_frames *out = sono_stage_take_output(stage, 0);
        *(float *)out->data = value;
        sono_stage_emit(stage, out);
    }
}

static sono_status consume(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    node *n = state;
    SONO_TRY(begin_work(n, work, err));
    SONO_TRY(check_frame(stage, n, work, 0, err));
    emit(stage, last_value(&work->in, 0), count_emitted(n->seed, work->positions->serial));
    return SONO_OK;
}

static sono_status flush(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    (void)work, (void)err;
    emit(stage, FLUSHED, count_flushed(((node *)state)->seed));
    return SONO_OK;
}

/* Given its second input's period and length, it holds that input to the newest frame in time. */
static sono_status pair(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    node *n = state;
    (void)stage;
    SONO_TRY(begin_work(n, work, err));
    *(float *)work->out.data = last_value(&work->in, 0);
    if (!n->partner_period)
        return SONO_OK;
    size_t want =
        SONO_MIN((size_t)work->in.stamps->timestamp_s / n->partner_period, n->n_frames - 1);
    if (!holds(work->others, 0, (float)want))
        return sono_refuse(err, NULL, "need frame %zu, got %g", want, last_value(work->others, 0));
    return SONO_OK;
}

#define NODE .state_bytes = sizeof(node), .options = options, .configure = configure

static const sono_stage_class
    source = {.name = "source", NODE, .role = SONO_SOURCE, .produce = produce},
    filter = {.name = "filter", NODE, .process = process, .inputs = {"a", "b", "c"}},
    memory = {.name = "memory",
              NODE,
              .process = process,
              .inputs = {"a", "b", "c"},
              .has_memory = true},
    emitter = {.name = "emitter",
               NODE,
               .consume = consume,
               .flush = flush,
               .inputs = {"a", "b", "c"}},
    pairer = {.name = "pairer", NODE, .process = pair, .inputs = {"a", "b"}},
    window = {.name = "window",
              NODE,
              .counts_use = true,
              .start = sono_windows_start,
              .consume = gather,
              .look_back = sono_windows_look_back,
              .release = sono_windows_release},
    sink = {.name = "sink", NODE, .role = SONO_SINK, .process = process};
static const sono_stage_class *const classes[] = {&source, &filter, &memory, &emitter,
                                                  &pairer, &window, &sink,   NULL};
static const sono_catalog catalog = {.classes = classes};

typedef struct {
    unsigned random;
    cJSON *config, *stages;
    char names[MOST_STAGES][4];
    size_t n_stages, n_frames;
    bool is_live, takes_turns, is_calm; /* calm: nothing loses, fails, changes or stops */
    bool is_sink[MOST_STAGES], is_sparse[MOST_STAGES];
    size_t gives[MOST_STAGES][256]; /* then, at each sequence number, and last at the flush */
    size_t n_emitters, first_output;
} drawing;

static size_t draw_input(drawing *d, cJSON *inputs, size_t self)
{
    size_t i = below(&d->random, self);
    while (d->is_sink[i])
        i--;
    cJSON_AddItemToArray(inputs, cJSON_CreateString(d->names[i]));
    d->is_sparse[self] |= d->is_sparse[i];
    for (size_t f = 0; f <= d->n_frames; f++)
        d->gives[self][f] = SONO_MIN(d->gives[self][f], d->gives[i][f]);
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

static size_t count_given(const drawing *d, size_t stage)
{
    size_t n = 0;
    for (size_t f = 0; f < SONO_COUNT(*d->gives); f++)
        n += d->gives[stage][f];
    return n;
}

static void draw_emitter(drawing *d, const cJSON *json, size_t self)
{
    size_t seed = (size_t)sono_json_get(json, "seed")->valuedouble;
    bool is_fed = count_given(d, self);
    d->is_sparse[self] = true;
    d->n_emitters++;
    for (size_t f = 0; f <= d->n_frames; f++)
        d->gives[self][f] *= count_emitted(seed, f);
    d->gives[self][d->n_frames] += is_fed * count_flushed(seed);
}

static void draw_receiver(drawing *d, cJSON *json, size_t self)
{
    static const char *const overflows[] = {"block", "block",       "block",       "block",
                                            "block", "drop_oldest", "drop_oldest", "fail"};
    unsigned *r = &d->random;
    d->is_sink[self] = one_in(r, 6);
    const char *type = d->is_sink[self] ? "sink" : one_in(r, 4) ? "memory" : "filter";
    cJSON *inputs = cJSON_AddArrayToObject(json, "input"),
          *queue = cJSON_AddObjectToObject(json, "queue");
    size_t n_inputs = d->is_sink[self] || one_in(r, 2) ? 1 : 2 + below(r, 2);
    for (size_t i = 0; i < n_inputs; i++)
        draw_input(d, inputs, self);
    d->is_sparse[self] |= n_inputs > 1;
    if (!d->is_sink[self] && one_in(r, 5)) {
        type = "emitter";
        draw_emitter(d, json, self);
    } else if (!d->is_sink[self] && !d->is_sparse[self] && !one_in(r, 3)) {
        type = "window";
        draw_window(d, json, self);
    }
    cJSON_AddStringToObject(json, "type", type);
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
    for (size_t f = 0; f < d->n_frames; f++)
        d->gives[0][f] = 1;
    for (size_t i = 1; i < d->n_stages; i++)
        memset(d->gives[i], 0xff, (d->n_frames + 1) * sizeof **d->gives);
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
        const char *type = sono_json_get(row, "type")->valuestring;
        bool is_one_for_one = strcmp(type, "emitter") != 0 && strcmp(type, "pairer") != 0;
        if (inputs && sono_json_length(inputs) > 1 && is_one_for_one)
            assert_int_equal(n_used, n_out * sono_json_length(inputs));
        /* The end of the frames that are pulled stops a second source. */
        if (d->is_calm && (inputs || i == 0))
            assert_int_equal(n_out, count_given(d, i));
    }
}

static void pull_all(const drawing *d, sono_graph *graph, size_t stage)
{
    sono_frames frame;
    sono_error err;
    for (size_t f = 0; f <= d->n_frames; f++)
        for (size_t i = 0; i < d->gives[stage][f]; i++) {
            assert_int_equal(sono_graph_pull(graph, &frame, 1, PATIENCE_S, &err), SONO_OK);
            assert_true(f == d->n_frames
                            ? holds(&frame, 0, FLUSHED)
                            : frame.stamps->sequence == f && holds(&frame, 0, (float)f));
        }
    assert_int_equal(sono_graph_pull(graph, &frame, 1, PATIENCE_S, &err), SONO_END);
}

static void ignore(void *context, const sono_shown *shown) { (void)context, (void)shown; }

static void run(drawing *d)
{
    size_t output = SONO_MAX(below(&d->random, d->n_stages), d->first_output);
    sono_graph_options how = {.catalog = &catalog,
                              .device = "cpu",
                              .n_threads = 1,
                              .controlled = true,
                              .pulls = d->is_calm && !d->is_sink[output] && one_in(&d->random, 2),
                              .output = d->names[output],
                              .show = ignore};
    sono_graph *graph;
    sono_error err;
    if (sono_graph_create(&graph, d->config, &how, &err) || sono_graph_start(graph, &err)) {
        if (d->n_emitters < 2 || !strstr(err.message, "cannot be matched"))
            fail_msg("%s", err.message);
        sono_graph_destroy(&graph);
        return;
    }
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

static cJSON *add_stage(drawing *d, const char *type, const char *input)
{
    unsigned *r = &d->random;
    char *name = d->names[d->n_stages];
    snprintf(name, sizeof *d->names, "%c", 'a' + (int)d->n_stages++);
    cJSON *json = cJSON_CreateObject();
    cJSON_AddItemToArray(d->stages, json);
    cJSON_AddStringToObject(json, "name", name);
    cJSON_AddStringToObject(json, "type", type);
    cJSON_AddNumberToObject(json, "seed", rand_r(r));
    cJSON_AddNumberToObject(json, "stall_one_in", one_in(r, 2) ? (double)(2 + below(r, 20)) : 0);
    cJSON_AddBoolToObject(json, "takes_turns", d->takes_turns);
    if (!input) {
        cJSON_AddBoolToObject(json, "live", d->is_live);
        cJSON_AddNumberToObject(json, "batch_frames", (double)(1 + below(r, 9)));
        return json;
    }
    cJSON_AddItemToObject(json, "input", cJSON_Parse(input));
    cJSON_AddNumberToObject(cJSON_AddObjectToObject(json, "queue"), "depth",
                            (double)(1 + below(r, 3)));
    return json;
}

/* Two sources with their own rates and lengths, and a join of the first's windows with the second.
 */
static void draw_two_sources(drawing *d)
{
    *d = (drawing){.random = seed * 2654435761U, .config = cJSON_CreateObject()};
    unsigned *r = &d->random;
    d->stages = cJSON_AddArrayToObject(d->config, "stages");
    d->n_frames = MOST_WINDOW + below(r, 100);
    d->is_calm = one_in(r, 2);
    d->is_live = !d->is_calm && one_in(r, 2);
    d->takes_turns = !d->is_live;
    double n_frames[] = {(double)d->n_frames, (double)(1 + below(r, 200))};
    double periods[] = {(double)(1 + below(r, 9)), (double)(1 + below(r, 9))};
    for (size_t i = 0; i < 2; i++) {
        cJSON *json = add_stage(d, "source", NULL);
        cJSON_AddNumberToObject(json, "n_frames", n_frames[i]);
        cJSON_AddNumberToObject(json, "period", periods[i]);
    }
    for (size_t f = 0; f < d->n_frames; f++)
        d->gives[0][f] = 1;
    draw_window(d, add_stage(d, "window", "[\"a\"]"), 2);
    cJSON *join = add_stage(d, "pairer", "[\"c\", \"b\"]");
    cJSON_AddNumberToObject(join, "n_frames", n_frames[1]);
    cJSON_AddNumberToObject(join, "partner_period", d->is_calm ? periods[1] : 0);
    if (!d->is_calm && one_in(r, 5))
        cJSON_AddNumberToObject(join, "fails_at", (double)below(r, d->n_frames));
    d->first_output = 3;
    memcpy(d->gives[3], d->gives[2], sizeof *d->gives);
}

static void test_joins_by_time(void **state)
{
    static drawing d;
    (void)state;
    for (seed = first_seed; seed < first_seed + n_seeds / 2; seed++) {
        draw_two_sources(&d);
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
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_graphs),
                                       cmocka_unit_test(test_joins_by_time)};
    int n_failed = cmocka_run_group_tests(tests, NULL, NULL);
    if (n_failed)
        print_error("seed %u\n", seed);
    return n_failed;
}
