/* sonopipe_mex(COMMAND, ...), which the package +sonopipe calls: commands, handles and errors. */
#include "gateway.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A handle is a number, never a pointer, so a stale one finds nothing. */
typedef struct entry {
    uint64_t handle;
    const sono_mex_kind *kind;
    void *object;
    struct entry *next;
} entry;

static entry *entries;

static void close_entry(entry **link)
{
    entry *e = *link;
    *link = e->next;
    e->kind->close(e->object);
    free(e);
}

static void close_all(void)
{
    while (entries)
        close_entry(&entries);
}

/* From the clocks, because a count would start again after `clear mex`. MATLAB's MinGW has no
 * timespec_get. */
static uint64_t new_handle(void)
{
    static uint64_t last;
    uint64_t now = ((uint64_t)time(NULL) << 30) + ((uint64_t)clock() << 10);
    return last = now > last ? now : last + 1;
}

/* The link to it, or the list's last link, which is NULL. */
static entry **find_entry(const mxArray *value)
{
    bool is_handle = mxIsUint64(value) && !mxIsComplex(value) && mxGetNumberOfElements(value) == 1;
    uint64_t handle = is_handle ? *(const uint64_t *)mxGetData(value) : 0;
    entry **link = &entries;
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    return link;
}

static sono_status run(const sono_mex_command *command, sono_mex_call *call, int n_in,
                       sono_error *err)
{
    if (n_in != command->n_in)
        return sono_mex_refuse(err, "%s: need %d arguments, got %d", command->name, command->n_in,
                               n_in);
    return command->run(call, err);
}

static sono_status open_entry(entry **out, const sono_mex_kind *kind, sono_mex_call *call, int n_in,
                              sono_error *err)
{
    call->out[0] = mxCreateNumericMatrix(1, 1, mxUINT64_CLASS, mxREAL);
    SONO_MEX_TRY(run(&kind->open, call, n_in, err));
    entry *e = malloc(sizeof *e);
    if (!e) {
        kind->close(call->object);
        return sono_mex_fail(err, SONO_ERR_MEMORY, "out of memory");
    }
    *e = (entry){new_handle(), kind, call->object, entries};
    *out = entries = e;
    *(uint64_t *)mxGetData(call->out[0]) = e->handle;
    mexAtExit(close_all);
    return SONO_OK;
}

static sono_status load_plugin(sono_mex_call *call, sono_error *err)
{
    const char *path;
    SONO_MEX_TRY(sono_mex_text(&path, call->in[0], err));
    return sono_plugin_load(path ? path : "", err);
}

/* image, description, options */
static sono_status measure(sono_mex_call *call, sono_error *err)
{
    sono_array image;
    const char *description, *options;
    char *json;
    SONO_MEX_TRY(sono_mex_view(&image, call->in[0], err));
    SONO_MEX_TRY(sono_mex_text(&description, call->in[1], err));
    SONO_MEX_TRY(sono_mex_text(&options, call->in[2], err));
    SONO_MEX_TRY(sono_measure(&json, &image, description, options, err));
    call->out[0] = mxCreateString(json);
    sono_text_free(json);
    return SONO_OK;
}

/* Sets *used to the entry that the command worked on. SONO_END stands for a stale handle. */
static sono_status dispatch(entry **used, sono_mex_call *call, int n_in, sono_error *err)
{
    static const sono_mex_kind *const kinds[] = {&sono_mex_pipeline, &sono_mex_producer,
                                                 &sono_mex_operator, NULL};
    static const sono_mex_command functions[] = {
        {"load_plugin", 1, load_plugin}, {"measure", 3, measure}, {0}};
    const char *name = NULL;
    if (n_in-- > 1)
        SONO_MEX_TRY(sono_mex_text(&name, *call->in++, err));
    if (!name)
        return sono_mex_refuse(err, "call sonopipe.beamform or sonopipe.Pipeline instead");
    for (const sono_mex_command *command = functions; command->name; command++)
        if (strcmp(name, command->name) == 0)
            return run(command, call, n_in, err);
    for (const sono_mex_kind *const *kind = kinds; *kind; kind++)
        if (strcmp(name, (*kind)->open.name) == 0)
            return open_entry(used, *kind, call, n_in, err);

    entry **link = find_entry(*call->in++);
    if (strcmp(name, "close") == 0) {
        if (*link)
            close_entry(link);
        return SONO_OK;
    }
    if (!*link)
        return sono_mex_fail(err, SONO_END,
                             "it has been closed, by close or by clearing the MEX "
                             "file; make a new one");
    *used = *link;
    call->object = (*link)->object;
    for (const sono_mex_command *command = (*link)->kind->commands; command->name; command++)
        if (strcmp(name, command->name) == 0)
            return run(command, call, n_in - 1, err);
    return sono_mex_refuse(err, "a %s has no command \"%s\"", (*link)->kind->name, name);
}

static const char *identifier(sono_status status)
{
    switch (status) {
    case SONO_ERR_IO: return "sonopipe:io";
    case SONO_ERR_MEMORY: return "sonopipe:memory";
    case SONO_ERR_DEVICE: return "sonopipe:device";
    case SONO_ERR_OVERFLOW: return "sonopipe:overflow";
    case SONO_ERR_TIMEOUT:
    case SONO_NOT_YET: return "sonopipe:timeout";
    case SONO_END: return "sonopipe:closed";
    default: return "sonopipe:input";
    }
}

void mexFunction(int nlhs, mxArray *plhs[], int nrhs, const mxArray *prhs[])
{
    sono_mex_call call = {.in = prhs};
    sono_error err;
    entry *used = NULL;
    sono_status status = dispatch(&used, &call, nrhs, &err);
    if (used && used->kind->next_warning)
        for (const char *text; (text = used->kind->next_warning(used->object));)
            mexWarnMsgIdAndTxt("sonopipe:warning", "%s", text);
    if (status != SONO_OK)
        mexErrMsgIdAndTxt(identifier(status), "%s", err.message);

    /* The host frees the arrays that are not handed over. */
    plhs[0] = call.out[0];
    if (nlhs > 1)
        plhs[1] = call.out[1];
}
