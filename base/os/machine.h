/* What this machine has to give. */
#ifndef SONO_BASE_OS_MACHINE_H
#define SONO_BASE_OS_MACHINE_H

#include "base/common.h"

/* Host memory that the process can take without swapping, within its address space limit and its
 * container's. */
size_t sono_host_free_bytes(void);

/* The GPUs that the process can see. It starts none of them. */
size_t sono_gpu_count(void);

#endif
