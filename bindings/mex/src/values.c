/* MATLAB's values as the library sees them, with no copy. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "gateway.h"

static const struct {
    mxClassID class_id;
    bool is_complex;
    size_t part_bytes;
} types[] = {
    [SONO_I16] = {mxINT16_CLASS, false, 2},  [SONO_CI16] = {mxINT16_CLASS, true, 2},
    [SONO_I32] = {mxINT32_CLASS, false, 4},  [SONO_CI32] = {mxINT32_CLASS, true, 4},
    [SONO_F32] = {mxSINGLE_CLASS, false, 4}, [SONO_C64] = {mxSINGLE_CLASS, true, 4},
    [SONO_F64] = {mxDOUBLE_CLASS, false, 8}, [SONO_C128] = {mxDOUBLE_CLASS, true, 8},
};

static const char classes[] = "int16, int32, single or double";

void sono_mex_set_error(sono_error *err, sono_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = status;
}

sono_status sono_mex_text(const char **out, const mxArray *value, sono_error *err)
{
    *out = NULL;
    if (mxIsEmpty(value))
        return SONO_OK;
    if (!mxIsChar(value))
        return sono_mex_refuse(err, "need text, got %s", mxGetClassName(value));
#ifdef HAVE_OCTAVE
    /* Octave would not free what its mxArrayToString gives. */
    size_t bytes = mxGetNumberOfElements(value) + 1;
    char *text = mxMalloc(bytes);
    *out = text && mxGetString(value, text, (mwSize)bytes) == 0 ? text : NULL;
#else
    *out = mxArrayToUTF8String(value);
#endif
    return *out ? SONO_OK : sono_mex_fail(err, SONO_ERR_MEMORY, "out of memory");
}

sono_status sono_mex_number(double *out, const mxArray *value, sono_error *err)
{
    if (!mxIsNumeric(value) || mxIsComplex(value) || mxGetNumberOfElements(value) != 1)
        return sono_mex_refuse(err, "need one real number, got %zu of %s",
                               (size_t)mxGetNumberOfElements(value), mxGetClassName(value));
    *out = mxGetScalar(value);
    return SONO_OK;
}

sono_status sono_mex_count(size_t *out, const mxArray *value, const char *key, sono_error *err)
{
    double n;
    if (sono_mex_number(&n, value, err) != SONO_OK || !(n >= 0 && n <= 0x1p53) || n != floor(n))
        return sono_mex_refuse(err, "%s: need one whole number, 0 or more", key);
    *out = (size_t)n;
    return SONO_OK;
}

mxClassID sono_mex_class(sono_dtype dtype) { return types[dtype].class_id; }

mxComplexity sono_mex_complexity(sono_dtype dtype)
{
    return types[dtype].is_complex ? mxCOMPLEX : mxREAL;
}

size_t sono_mex_value_bytes(sono_dtype dtype)
{
    return types[dtype].part_bytes * (1 + types[dtype].is_complex);
}

static bool find_dtype(sono_dtype *out, mxClassID class_id, bool is_complex)
{
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (types[i].class_id == class_id && types[i].is_complex == is_complex) {
            *out = (sono_dtype)i;
            return true;
        }
    return false;
}

sono_status sono_mex_layout(sono_array *out, mxClassID class_id, bool is_complex, size_t rank,
                            const mwSize *size, sono_error *err)
{
    *out = (sono_array){.rank = rank};
    if (!find_dtype(&out->dtype, class_id, is_complex))
        return sono_mex_refuse(err, "need samples of %s, got another class", classes);
    if (rank > SONO_MAX_AXES)
        return sono_mex_refuse(err, "need [sample, channel, transmit, frame], got %zu dimensions",
                               rank);
    for (size_t i = 0; i < rank; i++)
        out->shape[i] = (size_t)size[rank - 1 - i];
    return SONO_OK;
}

static void point_at(sono_array *array, const mxArray *value)
{
#if !MX_HAS_INTERLEAVED_COMPLEX
    /* First, because Octave parts the two halves only when it is asked for this one. */
    if (mxIsComplex(value))
        array->imaginary = mxGetImagData(value);
#endif
    array->data = mxGetData(value);
}

sono_status sono_mex_view(sono_array *out, const mxArray *value, sono_error *err)
{
    sono_dtype dtype;
    if (!mxIsNumeric(value) || mxIsSparse(value) || !find_dtype(&dtype, mxGetClassID(value), false))
        return sono_mex_refuse(err, "need samples of %s, got %s%s", classes,
                               mxIsSparse(value) ? "sparse " : "", mxGetClassName(value));
    SONO_MEX_TRY(sono_mex_layout(out, mxGetClassID(value), mxIsComplex(value),
                                 (size_t)mxGetNumberOfDimensions(value), mxGetDimensions(value),
                                 err));
    if (!mxIsEmpty(value))
        point_at(out, value);
    return SONO_OK;
}

/* The array's axis for each of MATLAB's dimensions. */
static bool read_order(size_t *axes, size_t rank, const mxArray *order)
{
    size_t n = mxGetNumberOfElements(order), n_before = rank - n;
    if (!mxIsDouble(order) || mxIsComplex(order) || mxIsSparse(order) || !n || n_before > 1)
        return false;
    const double *given = mxGetData(order);
    unsigned seen = 0;
    for (size_t i = 0; i < n; i++) {
        if (!(given[i] >= 1 && given[i] <= (double)n))
            return false;
        seen |= 1U << ((size_t)given[i] - 1);
        axes[i] = n_before + (size_t)given[i] - 1;
    }
    return seen + 1 == 1U << n;
}

sono_status sono_mex_create(mxArray **out, sono_array *array, const mxArray *order, sono_error *err)
{
    size_t axes[SONO_MAX_AXES] = {0}, stride = types[array->dtype].part_bytes;
    if (!read_order(axes, array->rank, order))
        return sono_mex_refuse(err, "the order does not fit an array of %zu axes", array->rank);
#ifdef HAVE_OCTAVE
    if (array->dtype == SONO_CI16 || array->dtype == SONO_CI32)
        return sono_mex_refuse(err, "these frames are complex integers, which Octave lacks");
#endif
#if MX_HAS_INTERLEAVED_COMPLEX
    stride = sono_mex_value_bytes(array->dtype);
#endif
    mwSize size[SONO_MAX_AXES] = {1, 1};
    for (size_t i = 0; i < array->rank; i++) {
        size[i] = (mwSize)array->shape[axes[i]];
        array->strides[axes[i]] = (ptrdiff_t)stride;
        stride *= array->shape[axes[i]];
    }
    *out =
        mxCreateUninitNumericArray(array->rank < 2 ? 2 : array->rank, size,
                                   sono_mex_class(array->dtype), sono_mex_complexity(array->dtype));
    array->has_strides = true;
    array->on_device = false;
    array->imaginary = NULL;
    point_at(array, *out);
    return array->data || !stride
               ? SONO_OK
               : sono_mex_fail(err, SONO_ERR_MEMORY, "no memory for %zu bytes", stride);
}
