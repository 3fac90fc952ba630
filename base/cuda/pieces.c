#include "base/cuda/pieces.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/cuda/driver.h"

#define USUAL_LIMIT_S 2.0
#define CYCLES_PER_LIMIT_S 1e8 /* a tenth of the limit, at 1 GHz */

static const char variable[] = "SONOPIPE_WATCHDOG_S";
static double given_limit_s = -1; /* NaN if the variable's text is not a time */

static void read_variable(void)
{
    const char *text = getenv(variable);
    if (!text || !*text)
        return;
    char *end;
    const double value = strtod(text, &end);
    given_limit_s = value >= 0 && !*end ? value : NAN;
}

sono_status sono_piece_size(size_t *out, size_t n_items, double item_cycles, sono_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_variable);
    if (isnan(given_limit_s))
        return sono_refuse(err, variable, "need a number of seconds, or 0 for no watchdog");
    const double limit_s = given_limit_s < 0 ? USUAL_LIMIT_S : given_limit_s;
    const double cycles = (double)n_items * item_cycles, allowed = limit_s * CYCLES_PER_LIMIT_S;
    *out = SIZE_MAX;
    if (limit_s == 0 || cycles <= allowed / 4) /* even on one multiprocessor */
        return SONO_OK;
    int device, has_watchdog, n_multiprocessors;
    SONO_CUDA(cudaGetDevice(&device));
    SONO_CUDA(cudaDeviceGetAttribute(&has_watchdog, cudaDevAttrKernelExecTimeout, device));
    if (!has_watchdog && given_limit_s < 0)
        return SONO_OK;
    SONO_CUDA(cudaDeviceGetAttribute(&n_multiprocessors, cudaDevAttrMultiProcessorCount, device));
    const double n_pieces = fmin(ceil(cycles / (allowed * n_multiprocessors)), (double)n_items);
    *out = sono_ceil_div(n_items, (size_t)fmax(n_pieces, 1));
    return SONO_OK;
}

/* Asking whether a stream is idle has that effect. It would spoil the capture of a CUDA graph. */
sono_status sono_piece_submit(sono_stream stream, sono_error *err)
{
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    SONO_CUDA(cudaStreamIsCapturing(stream, &capture));
    if (capture != cudaStreamCaptureStatusNone)
        return SONO_OK;
    const CUresult state = sono_driver.cuStreamQuery(stream);
    return sono_gpu_check(state == CUDA_ERROR_NOT_READY ? 0 : (int)state, "cuStreamQuery", err);
}
