/* A filter with two output ports, whose formats differ and whose frames are joined again. */
#include <string.h>

#include "pipeline/engine.h"
#include "tests/support.h"

enum { N_FRAMES = 20 };

typedef struct {
    double gain;
} settings;

static const sono_option options[] = {
    {SONO_OPTION(settings, gain), .live = true, .def = 1, .max = 100},
    {0},
};

/* The frames that the sink got: how many values each had, and its last one. */
static struct {
    size_t n_frames, n_values;
    float last[N_FRAMES];
} got;

static sono_graph *graph;
static const cJSON *change; /* that is made half-way, or NULL */

static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    (void)state, (void)err;
    if (in)
        return SONO_OK;
    *out = (sono_format){.dtype = SONO_F32};
    sono_format_clear(out);
    sono_stage_describe_source(stage, &(sono_source_traits){.n_frames = N_FRAMES});
    return SONO_OK;
}

static sono_status count(sono_stage *stage, void *state, sono_error *err)
{
    (void)state;
    for (sono_frames *frames; (frames = sono_stage_take(stage));) {
        if (change && sono_stage_n_sent(stage) == N_FRAMES / 2)
            SONO_TRY(sono_graph_set(graph, change, err));
        frames->n_frames = 1;
        frames->stamps[0] = (sono_stamp){.sequence = sono_stage_n_sent(stage)};
        *(float *)frames->data = (float)sono_stage_n_sent(stage);
        SONO_TRY(sono_stage_send(stage, frames->format->n_transmits, err));
    }
    return SONO_OK;
}

static sono_status configure_split(sono_stage *stage, void *state, const sono_format *in,
                                   sono_format *out, sono_error *err)
{
    (void)state, (void)in, (void)out;
    return sono_format_add_axis(sono_stage_output_format(stage, 1),
                                &(sono_frame_axis){.name = "pair", .length = 2}, err);
}

/* Port 0 gives every value. Port 1 gives each odd one, and then its product with the gain. */
static sono_status split(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    float value = *(const float *)work->in.data;
    (void)err;
    for (size_t port = 0; port <= (size_t)value % 2; port++) {
        sono_frames *out = sono_stage_take_output(stage, port);
        float pair[] = {value, value * (float)((settings *)state)->gain};
        memcpy(out->data, pair, sono_format_bytes(out->format));
        sono_stage_emit(stage, out);
    }
    return SONO_OK;
}

static sono_status add(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    (void)stage, (void)state, (void)err;
    for (size_t f = 0; f < work->in.n_frames; f++)
        ((float *)work->out.data)[f] =
            ((float *)work->in.data)[f] + ((float *)work->others->data)[2 * f + 1];
    return SONO_OK;
}

static sono_status keep(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    (void)stage, (void)state, (void)err;
    got.n_values = sono_format_bytes(work->in.format) / sizeof(float);
    for (size_t f = 1; f <= work->in.n_frames; f++)
        got.last[got.n_frames++] = ((float *)work->in.data)[f * got.n_values - 1];
    return SONO_OK;
}

static const sono_stage_class types[] = {
    {.name = "count", .role = SONO_SOURCE, .configure = configure, .produce = count},
    {.name = "split",
     .state_bytes = sizeof(settings),
     .options = options,
     .outputs = {"all", "odd"},
     .configure = configure_split,
     .consume = split},
    {.name = "add", .inputs = {"a", "b"}, .configure = configure, .process = add},
    {.name = "keep", .role = SONO_SINK, .configure = configure, .process = keep},
};

static sono_status run(const char *rest, sono_error *error)
{
    static const sono_stage_class *const classes[] = {types, types + 1, types + 2, types + 3, NULL};
    static const sono_catalog catalog = {.classes = classes};
    char text[512];
    snprintf(text, sizeof text,
             "{\"stages\": [{\"type\": \"count\"}, {\"type\": \"split\", \"gain\": 10}, %s]}",
             rest);
    cJSON *config = NULL;
    MUST(sono_json_parse(&config, text, strlen(text), &err));
    got.n_frames = 0;
    sono_status status = sono_graph_create(
        &graph, config,
        &(sono_graph_options){.catalog = &catalog, .device = "cpu", .controlled = true}, error);
    if (status == SONO_OK)
        status = sono_graph_start(graph, error);
    if (status == SONO_OK)
        status = sono_graph_finish(graph, error);
    sono_graph_destroy(&graph);
    cJSON_Delete(config);
    return status;
}

static void expect(const char *rest, size_t n_values, size_t step, size_t factor)
{
    MUST(run(rest, &err));
    assert_int_equal(got.n_values, n_values);
    assert_int_equal(got.n_frames, N_FRAMES / step);
    for (size_t i = 0; i < got.n_frames; i++)
        assert_int_equal((size_t)got.last[i], factor * (step * i + step - 1));
}

static void a_port_is_taken_by_its_number_or_its_name(void **state)
{
    (void)state;
    expect("{\"type\": \"keep\"}", 1, 1, 1);
    expect("{\"type\": \"keep\", \"input\": \"split:all\"}", 1, 1, 1);
    expect("{\"type\": \"keep\", \"input\": \"split:1\"}", 2, 2, 10);
    expect("{\"type\": \"keep\", \"input\": \"split:odd\"}", 2, 2, 10);
}

static void a_port_joins_the_stream_that_it_came_from(void **state)
{
    (void)state;
    expect("{\"type\": \"add\", \"input\": [\"count\", \"split:odd\"]}, {\"type\": \"keep\"}", 1, 2,
           11);
    expect("{\"type\": \"add\", \"input\": [\"split\", \"split:odd\"]}, {\"type\": \"keep\"}", 1, 2,
           11);
}

static void a_live_change_reaches_a_port(void **state)
{
    static const char text[] = "{\"split.gain\": 3}";
    cJSON *json = NULL;
    (void)state;
    MUST(sono_json_parse(&json, text, strlen(text), &err));
    change = json;
    MUST(run("{\"type\": \"keep\", \"input\": \"split:odd\"}", &err));
    change = NULL;
    cJSON_Delete(json);
    assert_int_equal(got.n_frames, N_FRAMES / 2);
    for (size_t value = 1; value < N_FRAMES; value += 2)
        assert_int_equal((size_t)got.last[value / 2], value * (value < N_FRAMES / 2 ? 10 : 3));
}

static void an_unknown_port_is_refused(void **state)
{
    sono_error error;
    (void)state;
    assert_int_equal(run("{\"type\": \"keep\", \"input\": \"split:2\"}", &error), SONO_ERR_INPUT);
    assert_non_null(strstr(error.message, "\"split\" has no output port \"2\"; it has 2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_port_is_taken_by_its_number_or_its_name),
                                       cmocka_unit_test(a_port_joins_the_stream_that_it_came_from),
                                       cmocka_unit_test(a_live_change_reaches_a_port),
                                       cmocka_unit_test(an_unknown_port_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
