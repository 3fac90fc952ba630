/* As much of MATLAB as the producer's commands need, and the calls that Producer.m makes. */
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* These are the numbers of mxClassID. */
enum { LOGICAL = 3, CHAR = 4, DOUBLE = 6, INT16 = 10, UINT64 = 15 };

typedef struct {
    int class_id;
    int64_t size[2];
    const void *data;
} array;

void mexFunction(int n_out, array **out, int n_in, const array **in);

static void (*at_exit)(void);
static uint64_t id;
static array handle = {UINT64, {1, 1}, &id}, logical = {LOGICAL, {1, 1}, NULL};
static bool is_true;

int mexAtExit(void (*run)(void)) { return (at_exit = run) == NULL; }
void *mxMalloc(size_t bytes) { return malloc(bytes); }
array *mxCreateNumericMatrix(void) { return &handle; }
array *mxCreateLogicalScalar(bool value) { return is_true = value, &logical; }

int mxGetClassID(const array *a) { return a->class_id; }
const void *mxGetData(const array *a) { return a->data; }
const int64_t *mxGetDimensions(const array *a) { return a->size; }
int64_t mxGetNumberOfDimensions(void) { return 2; }
size_t mxGetNumberOfElements(const array *a) { return (size_t)(a->size[0] * a->size[1]); }
double mxGetScalar(const array *a) { return *(const double *)a->data; }
bool mxIsChar(const array *a) { return a->class_id == CHAR; }
bool mxIsNumeric(const array *a) { return a->class_id >= DOUBLE; }
bool mxIsUint64(const array *a) { return a->class_id == UINT64; }
bool mxIsEmpty(const array *a) { return !mxGetNumberOfElements(a); }
bool mxIsComplex(void) { return false; }
bool mxIsSparse(void) { return false; }
bool mxIsClass(void) { return false; }

int mxGetString(const array *a, char *text, int64_t size)
{
    return snprintf(text, (size_t)size, "%s", (const char *)a->data) >= size;
}

void mexErrMsgIdAndTxt(const char *identifier, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fprintf(stderr, "%s: ", identifier);
    vfprintf(stderr, format, args);
    va_end(args);
    exit(1);
}

#define ABSENT(name)                                                                               \
    void name(void) { mexErrMsgIdAndTxt("stand-in", "there is no " #name); }

// clang-format off
ABSENT(mexWarnMsgIdAndTxt) ABSENT(mxAddField) ABSENT(mxCalloc) ABSENT(mxCreateDoubleMatrix)
ABSENT(mxCreateDoubleScalar) ABSENT(mxCreateString) ABSENT(mxCreateStructMatrix)
ABSENT(mxCreateUninitNumericArray) ABSENT(mxFree) ABSENT(mxGetClassName) ABSENT(mxGetFieldByNumber)
ABSENT(mxGetFieldNameByNumber) ABSENT(mxGetImagData) ABSENT(mxGetNumberOfFields) ABSENT(mxIsDouble)
ABSENT(mxIsLogicalScalarTrue) ABSENT(mxIsStruct) ABSENT(mxSetFieldByNumber)
static array text(const char *value) { return (array){CHAR, {1, (int64_t)strlen(value)}, value}; }
// clang-format on

static void call(const char *command, const array *first, const array *second, const array *third)
{
    array name = text(command), *out[2];
    mexFunction(1, out, 2 + !!second + !!third, (const array *[]){&name, first, second, third});
}

void matlab_open(const char *endpoint)
{
    array value = text(endpoint);
    call("open_producer", &value, NULL, NULL);
}

int matlab_send(const int16_t *samples, int n, double timestamp_s)
{
    call("send", &handle, &(array){INT16, {n, 1}, samples}, &(array){DOUBLE, {1, 1}, &timestamp_s});
    return is_true;
}

void matlab_finish(void) { call("finish", &handle, NULL, NULL); }
void matlab_clear(void) { at_exit(); }
