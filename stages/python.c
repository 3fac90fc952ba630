/* python: a function of the calling Python program. The package does the calling, in _function.py.
 */
#include <stdatomic.h>

#include "base/array.h"
#include "base/device.h"
#include "base/json_build.h"
#include "include/sonopipe_python.h"
#include "model/table.h"
#include "stages/described_output.h"
#include "stages/list.h"

static _Atomic(const sono_python_host *) host;

void sono_python_attach(const sono_python_host *attached) { host = attached; }

typedef struct {
    const char *function;
    int arrays;
    const cJSON *output;
    size_t max_rows;

    char *description;              /* of this instance's input */
    const char *description_in_use; /* after a live change, a later instance's */
    sono_described_output described;
    bool is_deferred;
} python;

static const char *const array_names[] = {"auto", "numpy", "torch", "cupy", "jax", NULL};

static const sono_option options[] = {
    {SONO_OPTION(python, function), .required = true,
     .help = "a Python callable that takes a frame, and returns an array, a table or None"},
    {SONO_OPTION(python, arrays), .choices = array_names,
     .help = "the kind that it takes; all but numpy lie on the graph's GPU, if it has one\n"
             "auto is the kind that process was given, or NumPy from another source. A PyTorch "
             "module gets tensors on the device of its weights, under no_grad. Only JAX gets a "
             "copy."},
    {SONO_OPTION(python, output), .json_types = "object",
     .help = "what its results are, such as their grid or quantity; default what the first "
             "shows\n"
             "Give part of a description (docs/reference/frames.md#arrays), such as "
             "{\"quantity\": \"power\"}, or {\"acquisition\": {}} for traces that were only "
             "shortened. With dtype and shape, or columns, the whole graph is planned at once. "
             "Before an ensemble or a join, the output is taken to be like the input unless this "
             "says otherwise."},
    {SONO_OPTION(python, max_rows), .def = 65536, .min = 1, .max = 1e8,
     .help = "the capacity of a table that it returns"},
    {0},
};

static sono_status ask_host(const char **changes, bool *on_device, sono_stage *stage,
                            const python *p, sono_error *err)
{
    char device[32];
    cJSON *request = cJSON_CreateObject();
    sono_json_add_text(request, "arrays", array_names[p->arrays]);
    sono_json_add(request, "output",
                  p->output ? cJSON_Duplicate(p->output, true) : cJSON_CreateObject());
    sono_json_add_number(request, "max_rows", (double)p->max_rows);
    sono_json_add(request, "input", cJSON_CreateRaw(p->description));
    sono_json_add_flag(request, "can_defer", sono_stage_can_defer_output(stage));
    sono_json_add_text(request, "device",
                       sono_target_name(device, sizeof device, sono_stage_graph_target(stage)));
    char *text =
        sono_json_check_built(request, err) == SONO_OK ? cJSON_PrintUnformatted(request) : NULL;
    sono_status status =
        text ? host->describe(p->function, text, changes, on_device, err) : sono_fail_memory(err);
    cJSON_free(text);
    cJSON_Delete(request);
    return status;
}

/* It runs again when a deferred output is settled. */
static sono_status configure(sono_stage *stage, void *state, const sono_format *in,
                             sono_format *out, sono_error *err)
{
    python *p = state;
    if (!host)
        return sono_refuse(err, "function",
                           "only a Python program can give one; open the graph there, with "
                           "sonopipe.Pipeline");
    if (!p->description) {
        cJSON *description = sono_format_describe(in);
        p->description_in_use = p->description = cJSON_PrintUnformatted(description);
        cJSON_Delete(description);
        if (!p->description)
            return sono_fail_memory(err);
    }
    const char *changes = NULL;
    bool on_device = false;
    SONO_TRY(ask_host(&changes, &on_device, stage, p, err));
    if (!on_device)
        sono_stage_stay_on_host(stage);
    /* Either the function or a stage that is planned later may filter the clutter out. */
    if (sono_format_is_stack(in, SONO_ENSEMBLE))
        sono_stage_request_exact_samples(stage);
    p->is_deferred = !changes;
    if (p->is_deferred)
        sono_stage_defer_output(stage);
    sono_described_output_free(&p->described);
    return changes && strcmp(changes, "{}") != 0
               ? sono_described_output_read(&p->described, out, in, changes, err)
               : SONO_OK;
}

static sono_status retune(sono_stage *stage, void *state, const void *new_state,
                          const sono_format *in, sono_error *err)
{
    (void)stage, (void)in, (void)err;
    ((python *)state)->description_in_use = ((const python *)new_state)->description;
    return SONO_OK;
}

typedef struct {
    sono_python_call public;
    sono_stage *stage;
    const sono_work *work;
} call;

static sono_array array_of(const sono_frames *frames, const sono_work *work)
{
    sono_array array = sono_format_array(frames->format);
    array.data = frames->data;
    array.on_device = sono_target_is_gpu(work->target);
    array.card = work->target->gpu.index;
    array.stream = work->stream;
    return array;
}

/* Copies between the host and the stage's memory, or within that, and waits until it is done. */
static sono_status copy_bytes(void *to, const void *from, size_t bytes, const sono_work *work,
                              sono_error *err)
{
    if (bytes && sono_target_is_gpu(work->target))
        return sono_gpu_copy_now(to, from, bytes, err);
    if (bytes)
        memcpy(to, from, bytes);
    return SONO_OK;
}

static sono_status write_rows(const sono_frames *out, const void *rows, size_t n_rows,
                              size_t row_bytes, const sono_work *work, sono_error *err)
{
    const sono_format *f = out->format;
    if (!sono_format_is_table(f) || row_bytes != f->row_bytes)
        return sono_refuse(err, "function", "its table does not have the columns of its output");
    size_t n = SONO_MIN(n_rows, f->capacity);
    sono_table_count count = {n, n_rows - n};
    SONO_TRY(copy_bytes(out->data, rows, n * row_bytes, work, err));
    return copy_bytes(sono_table_count_of(f, out->data), &count, sizeof count, work, err);
}

static sono_status write_array(const sono_frames *out, const sono_array *array, const call *c,
                               sono_error *err)
{
    const sono_work *work = c->work;
    sono_array to = array_of(out, work);
    if (sono_array_bytes(array) != sono_array_bytes(&to) || sono_format_is_table(out->format))
        return sono_refuse(err, "function", "its result does not have the size of its output");
    /* A single number has no axis, and complex integers come with one more. */
    sono_array like = sono_array_packed(array, to.data);
    like.on_device = to.on_device, like.card = to.card, like.stream = to.stream;
    SONO_TRY(sono_array_transfer(&like, array, sono_stage_threads(c->stage), err));
    const float unit_level = 1, *level = sono_frames_levels(&work->in);
    return sono_frames_levels(out)
               ? copy_bytes(sono_frames_levels(out), level ? level : &unit_level, sizeof(float),
                            work, err)
               : SONO_OK;
}

static sono_status settle(sono_python_call *public, sono_error *err)
{
    return sono_stage_settle_output(((call *)public)->stage, err);
}

static sono_status emit(sono_python_call *public, const sono_array *array, const void *rows,
                        size_t n_rows, size_t row_bytes, sono_error *err)
{
    const call *c = (call *)public;
    sono_frames *out = sono_stage_take_output(c->stage, 0);
    sono_stage_emit(c->stage, out);
    return array ? write_array(out, array, c, err)
                 : write_rows(out, rows, n_rows, row_bytes, c->work, err);
}

static const void *field(sono_python_call *public, const char *name)
{
    const sono_frames *in = &((call *)public)->work->in;
    const sono_field_spec *spec = sono_format_field(in->format, name);
    return spec && !spec->is_with_data ? sono_frames_field(in, name, 0) : NULL;
}

static void destroy_memory(const sono_python_memory *memory)
{
    sono_device_visit visit = {0};
    if (memory->space != SONO_HOST)
        visit = sono_device_enter(memory->card);
    sono_memory_destroy(memory->data, (sono_space)memory->space);
    sono_device_leave(visit);
}

static void keep(sono_python_call *public, sono_python_memory *out)
{
    sono_stage *stage = ((call *)public)->stage;
    sono_space space;
    void *data = sono_stage_keep_input(stage, &space);
    *out = (sono_python_memory){data, (int)space, sono_stage_graph_target(stage)->gpu.index,
                                destroy_memory};
}

static sono_status consume(sono_stage *stage, void *state, sono_work *work, sono_error *err)
{
    const python *p = state;
    const sono_format *in = work->in.format;
    call c = {.public = {.in = array_of(&work->in, work),
                         .description = p->description_in_use,
                         .generation = work->generation,
                         .sequence = work->in.stamps->sequence,
                         .timestamp_s = work->in.stamps->timestamp_s,
                         .is_deferred = p->is_deferred,
                         .settle = settle,
                         .emit = emit,
                         .field = field,
                         .keep = sono_stage_can_keep_input(stage) ? keep : NULL},
              .stage = stage,
              .work = work};
    /* The function works on its library's own stream, as the rest of the program does. */
    if (c.public.in.on_device)
        SONO_TRY(sono_stream_finish(work->stream, err));
    if (sono_format_is_table(in))
        c.public.n_rows = sono_table_n_rows(in, work->in.data);
    return host->call(p->function, &c.public, err);
}

static void release(void *state)
{
    python *p = state;
    cJSON_free(p->description);
    sono_described_output_free(&p->described);
}

const sono_stage_class sono_stage_python = {
    .name = "python",
    .help = "A function of the Python program that opens the graph\n"
            "The first result fixes the output's shape. Later stages start only then, so until "
            "then their errors do not appear, and describe and set refuse them.\n\n"
            "A result keeps the input's grid or acquisition if its shape matches, and is "
            "otherwise a plain array. A real result keeps a real input's quantity if its signs "
            "fit, and is otherwise a `value`. From complex input it is a `magnitude`, a "
            "`signal` if it has both signs, or a `value` if it is only negative.",
    .state_bytes = sizeof(python),
    .options = options,
    .placement = SONO_ON_TARGET,
    .emits_at_most_one = true,
    .may_keep_input = true,
    .configure = configure,
    .retune = retune,
    .consume = consume,
    .release = release,
};
