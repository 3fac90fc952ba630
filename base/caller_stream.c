#include "base/caller_stream.h"

#if SONO_HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

sono_status sono_stream_check_live(sono_stream stream, sono_error *err)
{
#if SONO_HAVE_CUDA
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    SONO_CUDA(cudaStreamIsCapturing(stream, &capture));
    if (capture != cudaStreamCaptureStatusNone)
        return sono_refuse(err, "stream",
                           "is being captured, and this call cannot be part of a CUDA graph");
#endif
    (void)stream, (void)err;
    return SONO_OK;
}

sono_status sono_queue_on_host(void (*function)(void *context), void *context,
                               const sono_target *target, sono_stream stream, sono_error *err)
{
#if SONO_HAVE_CUDA
    if (sono_target_is_gpu(target))
        return sono_gpu_check(cudaLaunchHostFunc(stream, function, context), "cudaLaunchHostFunc",
                              err);
#endif
    (void)target, (void)stream, (void)err;
    function(context);
    return SONO_OK;
}
