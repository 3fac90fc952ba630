/* A frame's fields and a table's columns, between MATLAB's arrays and sono_named_array. */
#include <string.h>

#include "gateway.h"

static const struct {
    const char *dtype;
    mxClassID class_id;
    size_t bytes;
} types[] = {
    {"int8", mxINT8_CLASS, 1},      {"uint8", mxUINT8_CLASS, 1},   {"int16", mxINT16_CLASS, 2},
    {"uint16", mxUINT16_CLASS, 2},  {"int32", mxINT32_CLASS, 4},   {"uint32", mxUINT32_CLASS, 4},
    {"int64", mxINT64_CLASS, 8},    {"uint64", mxUINT64_CLASS, 8}, {"float32", mxSINGLE_CLASS, 4},
    {"float64", mxDOUBLE_CLASS, 8},
};

enum { N_TYPES = sizeof types / sizeof *types };

/* Adds to a struct a matrix whose rows lie row_bytes apart at `from`; 0 means packed. */
static void add_matrix(mxArray *to, const sono_named_array *numbers, const char *from,
                       size_t n_rows, size_t n_columns, size_t row_bytes)
{
    size_t t = 0;
    while (t + 1 < N_TYPES && strcmp(types[t].dtype, numbers->dtype) != 0)
        t++;
    size_t bytes = types[t].bytes, stride = row_bytes ? row_bytes : n_columns * bytes;
    mxArray *matrix =
        mxCreateNumericMatrix((mwSize)n_rows, (mwSize)n_columns, types[t].class_id, mxREAL);
    char *values = mxGetData(matrix);
    for (size_t c = 0; c < n_columns; c++)
        for (size_t r = 0; r < n_rows; r++, values += bytes)
            memcpy(values, from + r * stride + c * bytes, bytes);
    mxSetFieldByNumber(to, 0, mxAddField(to, numbers->name), matrix);
}

mxArray *sono_mex_create_fields(const sono_frame_info *info)
{
    mxArray *fields = mxCreateStructMatrix(1, 1, 0, NULL);
    for (const sono_named_array *f = info->fields; f < info->fields + info->n_fields; f++)
        add_matrix(fields, f, f->data, f->rank > 0 ? f->shape[0] : 1, f->rank > 1 ? f->shape[1] : 1,
                   0);
    return fields;
}

sono_status sono_mex_create_table(mxArray **out, const sono_frame *frame,
                                  const sono_frame_info *info, sono_error *err)
{
    /* The rows may be on a GPU. The library gives their memory as words of 8 bytes. */
    sono_array theirs = frame->array;
    theirs.shape[0] = info->n_rows * info->row_bytes / 8 + 1;
    sono_array ours = {.data = mxMalloc(8 * theirs.shape[0]),
                       .dtype = theirs.dtype,
                       .rank = 1,
                       .shape = {theirs.shape[0]}};
    SONO_MEX_TRY(sono_array_copy(&ours, &theirs, err));
    *out = mxCreateStructMatrix(1, 1, 0, NULL);
    for (const sono_named_array *c = info->columns; c < info->columns + info->n_columns; c++)
        add_matrix(*out, c, (char *)ours.data + ((const char *)c->data - (char *)theirs.data),
                   info->n_rows, 1, info->row_bytes);
    mxFree(ours.data);
    return SONO_OK;
}

static sono_status read_field(sono_named_array *out, const mxArray *value, sono_error *err)
{
    size_t t = 0, rank = value ? (size_t)mxGetNumberOfDimensions(value) : 0;
    while (value && t < N_TYPES && types[t].class_id != mxGetClassID(value))
        t++;
    if (!value || t == N_TYPES || mxIsComplex(value) || mxIsSparse(value) || mxIsEmpty(value) ||
        rank > 3)
        return sono_mex_refuse(err, "%s: need real numbers, as [row, column, frame]", out->name);
    out->dtype = types[t].dtype;
    out->data = mxGetData(value);
    for (size_t i = rank; i-- > 0;)
        if (mxGetDimensions(value)[i] > 1)
            out->shape[out->rank++] = (size_t)mxGetDimensions(value)[i];
    return SONO_OK;
}

sono_status sono_mex_set_fields(sono_pipeline *p, const mxArray *fields, const sono_array *frames,
                                sono_error *err)
{
    if (!mxIsStruct(fields) || mxGetNumberOfElements(fields) != 1)
        return sono_mex_refuse(err, "fields: need one struct");
    int n = mxGetNumberOfFields(fields);
    if (!n)
        return SONO_OK;
    sono_named_array *all = mxCalloc((size_t)n, sizeof *all);
    for (int i = 0; i < n; i++) {
        all[i].name = mxGetFieldNameByNumber(fields, i);
        SONO_MEX_TRY(read_field(&all[i], mxGetFieldByNumber(fields, 0, i), err));
    }
    return sono_pipeline_set_fields(p, all, (size_t)n, frames, err);
}
