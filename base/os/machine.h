/* This machine's memory, devices, cores and name. */
#ifndef SONO_BASE_OS_MACHINE_H
#define SONO_BASE_OS_MACHINE_H

#include "base/common.h"

/* Host memory that the process can take without swapping, within its address space limit and its
 * container's. */
size_t sono_host_free_bytes(void);

/* The GPUs that the process can see. It starts none of them. */
size_t sono_gpu_count(void);

enum { SONO_MAX_CORES = 1024 };

/* A set of cores. */
typedef struct {
    uint64_t bits[SONO_MAX_CORES / 64];
} sono_cores;

static inline bool sono_cores_has(const sono_cores *cores, size_t core)
{
    return cores->bits[core / 64] >> core % 64 & 1;
}

size_t sono_cores_count(const sono_cores *cores);

/* The cores that the calling thread, or the process that started ours, may run on. The set is empty
 * if they are unknown. */
sono_cores sono_cores_own(void);
sono_cores sono_cores_of_parent(void);

/* Binds the calling thread, and those that it starts later. Returns false if that is refused. */
bool sono_cores_bind(const sono_cores *cores);

/* The name is cut to fit, and always ends in a zero. */
void sono_machine_name(char *name, size_t size);

/* Up to 256 bytes that nobody can predict. Returns 0 or an errno value. */
int sono_random_bytes(void *out, size_t bytes);

#endif
