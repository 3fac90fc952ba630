/* Finding and launching kernels. Each .cu file registers its device code, a fatbin, when the
 * program starts. It also registers each kernel's name under the address of the host function that
 * stands for it. A fatbin is given to the driver when one of its kernels is first needed. */
#include <pthread.h>

#include "base/common.h"
#include "base/cuda/driver.h"

/* Registration cannot report a failure, so it allocates nothing. Kernels past these limits fail to
 * launch. We have about 50 files and 300 kernels. */
enum { MOST_FILES = 256, N_SLOTS = 4096 };

typedef struct {
    const void *fatbin;
    CUlibrary library; /* It serves every device and context. */
} device_code;

typedef struct {
    const void *host_function; /* NULL in an empty slot */
    const char *name;
    device_code *code;
    _Atomic(CUkernel) loaded;
} kernel;

static device_code files[MOST_FILES];
static kernel slots[N_SLOTS];
static size_t n_files, n_kernels;

/* Gives the function's slot in the hash table, or the empty one where it belongs. */
static kernel *slot_of(const void *host_function)
{
    size_t at = (uintptr_t)host_function / 16 % N_SLOTS;
    while (slots[at].host_function && slots[at].host_function != host_function)
        at = (at + 1) % N_SLOTS;
    return &slots[at];
}

static cudaError_t load(kernel *k)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    CUlibraryOption stays = CU_LIBRARY_BINARY_IS_PRESERVED;
    void *yes = (void *)1;
    CUkernel found = NULL;
    cudaError_t error = cudaSuccess;
    pthread_mutex_lock(&lock);
    CUlibrary library = k->code->library;
    if (!library)
        error = SONO_DRIVER(cuLibraryLoadData, &library, k->code->fatbin, NULL, NULL, 0, &stays,
                            &yes, 1);
    if (!error) {
        k->code->library = library;
        error = SONO_DRIVER(cuLibraryGetKernel, &found, library, k->name);
    }
    if (!error)
        k->loaded = found;
    pthread_mutex_unlock(&lock);
    return error;
}

static cudaError_t find_kernel(CUkernel *out, const void *host_function)
{
    kernel *k = slot_of(host_function);
    if (!k->host_function)
        return sono_driver_note(CUDA_ERROR_NOT_FOUND);
    const cudaError_t error = k->loaded ? cudaSuccess : load(k);
    *out = k->loaded;
    return error;
}

/* Gives the kernel as it is in the calling thread's context. */
static cudaError_t find_function(CUfunction *out, const void *host_function)
{
    CUkernel found = NULL;
    return find_kernel(&found, host_function) ?: SONO_DRIVER(cuKernelGetFunction, out, found);
}

cudaError_t cudaFuncSetAttribute(const void *func, enum cudaFuncAttribute attr, int value)
{
    CUfunction function = NULL;
    return find_function(&function, func)
               ?: SONO_DRIVER(cuFuncSetAttribute, function, (CUfunction_attribute)attr, value);
}

/* It fills the fields that are named here, and clears the others. */
cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func)
{
    const struct {
        int *field;
        CUfunction_attribute which;
    } asked[] = {{&attr->maxThreadsPerBlock, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
                 {&attr->numRegs, CU_FUNC_ATTRIBUTE_NUM_REGS},
                 {&attr->ptxVersion, CU_FUNC_ATTRIBUTE_PTX_VERSION},
                 {&attr->binaryVersion, CU_FUNC_ATTRIBUTE_BINARY_VERSION}};
    CUfunction function = NULL;
    cudaError_t error = find_function(&function, func);
    *attr = (struct cudaFuncAttributes){0};
    for (size_t i = 0; i < SONO_COUNT(asked) && !error; i++)
        error = SONO_DRIVER(cuFuncGetAttribute, asked[i].field, asked[i].which, function);
    return error;
}

_Static_assert(sizeof(cudaLaunchAttribute) == sizeof(CUlaunchAttribute), "they are passed as is");

/* Every launch comes here. */
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *func, void **args)
{
    const CUlaunchConfig launch = {.gridDimX = config->gridDim.x,
                                   .gridDimY = config->gridDim.y,
                                   .gridDimZ = config->gridDim.z,
                                   .blockDimX = config->blockDim.x,
                                   .blockDimY = config->blockDim.y,
                                   .blockDimZ = config->blockDim.z,
                                   .sharedMemBytes = (unsigned)config->dynamicSmemBytes,
                                   .hStream = config->stream,
                                   .attrs = (CUlaunchAttribute *)config->attrs,
                                   .numAttrs = config->numAttrs};
    CUkernel found = NULL;
    return find_kernel(&found, func)
               ?: SONO_DRIVER(cuLaunchKernelEx, &launch, (CUfunction)found, args, NULL);
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
                             size_t sharedMem, cudaStream_t stream)
{
    const cudaLaunchConfig_t config = {gridDim, blockDim, sharedMem, stream, NULL, 0};
    return cudaLaunchKernelExC(&config, func, args);
}

/* Compilers write the calls of the functions below, and have chosen their names. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

typedef struct {
    int magic, version;
    const void *fatbin, *unused;
} fatbin_wrapper;

device_code *__cudaRegisterFatBinary(const fatbin_wrapper *wrapper)
{
    if (n_files == MOST_FILES)
        return NULL;
    files[n_files].fatbin = wrapper->fatbin;
    return &files[n_files++];
}

/* Six more arguments follow, which say nothing. */
void __cudaRegisterFunction(device_code *code, const void *host_function, const char *device_name,
                            const char *name)
{
    kernel *k = slot_of(host_function);
    (void)device_name;
    if (!code || k->host_function || n_kernels == N_SLOTS / 2)
        return;
    k->host_function = host_function;
    k->name = name;
    k->code = code;
    n_kernels++;
}

void __cudaRegisterFatBinaryEnd(device_code *code) { (void)code; }

/* This is for managed variables, of which we have none. Unoptimised code still refers to it. */
char __cudaInitModule(device_code *code)
{
    (void)code;
    return 0;
}

/* This comes as the process exits, when other threads may still launch kernels. */
void __cudaUnregisterFatBinary(device_code *code) { (void)code; }

/* What stood between <<< and >>>, until the kernel's host function takes it. So the arguments of a
 * launch may not launch a kernel themselves. */
static _Thread_local cudaLaunchConfig_t pushed;

unsigned __cudaPushCallConfiguration(dim3 blocks, dim3 threads, size_t shared_bytes,
                                     cudaStream_t stream)
{
    pushed = (cudaLaunchConfig_t){blocks, threads, shared_bytes, stream, NULL, 0};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *blocks, dim3 *threads, size_t *shared_bytes,
                                       cudaStream_t *stream)
{
    *blocks = pushed.gridDim;
    *threads = pushed.blockDim;
    *shared_bytes = pushed.dynamicSmemBytes;
    *stream = pushed.stream;
    return cudaSuccess;
}

/* CUDA 13 launches by a handle, which it asks for only once. Ours is the host function, so that a
 * load that failed is tried again. */
cudaError_t __cudaGetKernel(const void **handle, const void *host_function)
{
    *handle = host_function;
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void *handle, dim3 blocks, dim3 threads, void **arguments,
                               size_t shared_bytes, cudaStream_t stream)
{
    return cudaLaunchKernel(handle, blocks, threads, arguments, shared_bytes, stream);
}

// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
