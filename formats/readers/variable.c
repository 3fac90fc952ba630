/* Any array of a MAT or HDF5 file, by name. Nothing else is taken from the file. */
#include "formats/input.h"

static bool recognise(sono_input *input) { return input->store && input->request->variable; }

static sono_status open_named(sono_input *s, sono_error *err)
{
    const char *name = s->request->variable;
    char arrays[600];
    if (!sono_store_has(s->store, name))
        return sono_refuse(err, NULL, "has no \"%s\"; %s", name,
                           sono_store_list(arrays, sizeof arrays, s->store));
    SONO_TRY(sono_store_open(&s->array, s->store, name, err));
    if (!sono_lazy_size(s->array, 0))
        return sono_refuse(err, NULL, "%s: is empty", name);
    return SONO_OK;
}

static sono_status open_variable(sono_input *s, sono_error *err)
{
    sono_axis_order order;
    SONO_TRY(sono_input_axes(&order, s, err));
    SONO_TRY(sono_input_blame(s, "variable", open_named(s, err)));
    SONO_TRY(sono_input_note(s, err, "%s is stored as %s, slowest axis first", s->request->variable,
                             sono_lazy_describe(s->array).text));
    return sono_input_blame(s, "axes", sono_input_use_array(s, order, err));
}

const sono_file_format sono_file_variable = {
    .takes = SONO_TAKES_VARIABLE | SONO_TAKES_AXES,
    .recognise = recognise,
    .open = open_variable,
};
