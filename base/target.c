#include "base/target.h"

#include <stdio.h>
#include <string.h>

#include "base/device.h"
#include "base/os/machine.h"

const char *const sono_unit_names[] = {"portable", "avx2", "avx512", "cuda", NULL};

sono_unit sono_cpu_unit(void)
{
#if SONO_X86
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi2"))
        return SONO_UNIT_PORTABLE;
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return avx512 ? SONO_UNIT_AVX512 : SONO_UNIT_AVX2;
#else
    return SONO_UNIT_PORTABLE;
#endif
}

/* What a search for a GPU has found this machine to lack, for the CPU's description. */
static _Atomic(const char *) lacking = "";

/* On a machine with no GPU, users expect the CPU. If there is a GPU that cannot be used, they are
 * warned. */
static void choose_best(sono_target *t)
{
    enum { LEAST_CAPABILITY = 75 };
    static const char start[] = "device \"auto\" took the CPU";
    sono_error why;
    int version;
    bool is_selected = sono_gpu_select(&t->gpu, 0, &why) == SONO_OK;
    if (is_selected && t->gpu.capability >= LEAST_CAPABILITY) {
        t->unit = SONO_UNIT_CUDA;
    } else if (is_selected) {
        snprintf(t->warning, sizeof t->warning,
                 "%s: the %.100s has compute capability %.1f, and sonopipe needs %.1f", start,
                 t->gpu.name, t->gpu.capability / 10.0, LEAST_CAPABILITY / 10.0);
    } else if (sono_device_has_driver(&version)) {
        int at = snprintf(t->warning, sizeof t->warning, "%s: %.200s", start, why.message);
        if (version)
            snprintf(t->warning + at, sizeof t->warning - (size_t)at,
                     "; this machine's NVIDIA driver is for CUDA %d.%d", version / 1000,
                     version % 1000 / 10);
    } else if (SONO_HAVE_CUDA) {
        lacking = version ? "; no NVIDIA GPU" : "; no NVIDIA driver";
    }
}

static sono_status choose_unit(sono_target *t, const char *device, sono_error *err)
{
    t->unit = sono_cpu_unit();
    if (strcmp(device, "cpu") == 0)
        return SONO_OK;
    if (strcmp(device, "auto") == 0) {
        choose_best(t);
        return SONO_OK;
    }
    for (sono_unit unit = 0; unit < SONO_UNIT_CUDA && strncmp(device, "cpu:", 4) == 0; unit++)
        if (strcmp(device + 4, sono_unit_names[unit]) == 0) {
            if (unit > t->unit)
                return sono_refuse(err, NULL, "this processor has no %s", device + 4);
            t->unit = unit;
            return SONO_OK;
        }
    int index = 0;
    const char *rest = strncmp(device, "cuda", 4) == 0 ? device + 4 : device;
    if (rest[0] == ':' && rest[1])
        for (rest++; *rest >= '0' && *rest <= '9' && index < 1000; rest++)
            index = 10 * index + (*rest - '0');
    if (*rest || strncmp(device, "cuda", 4) != 0)
        return sono_refuse(err, NULL,
                           "need auto, cpu, cpu:avx512, cpu:avx2, cpu:portable, cuda or cuda:N");
    t->unit = SONO_UNIT_CUDA;
    return sono_gpu_select(&t->gpu, index, err);
}

sono_status sono_target_create(sono_target *out, const char *device, size_t n_threads,
                               sono_error *err)
{
    *out = (sono_target){0};
    if (choose_unit(out, device, err) != SONO_OK) {
        sono_error_prefix(err, "device \"%s\"", device);
        return err->status = SONO_ERR_INPUT;
    }
    return sono_threads_create(&out->threads, n_threads, err);
}

void sono_target_destroy(sono_target *target)
{
    sono_threads_destroy(&target->threads);
    if (sono_target_is_gpu(target))
        sono_gpu_trim_pool(target->gpu.index);
}

char *sono_target_name(char *text, size_t size, const sono_target *target)
{
    if (sono_target_is_gpu(target))
        snprintf(text, size, "cuda:%d", target->gpu.index);
    else
        snprintf(text, size, "cpu");
    return text;
}

char *sono_target_text(char *text, size_t size, const sono_target *target)
{
    size_t n = sono_threads_count(target->threads);
    if (sono_target_is_gpu(target))
        snprintf(text, size, "cuda:%d (%s)", target->gpu.index, target->gpu.name);
    else
        snprintf(text, size, "cpu (%s, %zu thread%s%s)", sono_unit_names[target->unit], n,
                 n == 1 ? "" : "s", lacking);
    return text;
}

size_t sono_target_free_bytes(const sono_target *target)
{
    return sono_target_is_gpu(target) ? target->gpu.free_bytes : sono_host_free_bytes();
}

sono_status sono_target_clear(const sono_target *target, void *memory, size_t bytes,
                              sono_stream stream, sono_error *err)
{
    if (sono_target_is_gpu(target))
        return sono_gpu_clear(memory, bytes, stream, err);
    memset(memory, 0, bytes);
    return SONO_OK;
}

sono_status sono_target_copy(const sono_target *target, void *to, const void *from, size_t bytes,
                             sono_stream stream, sono_error *err)
{
    if (sono_target_is_gpu(target))
        return sono_gpu_copy(to, from, bytes, stream, err);
    sono_threads_copy(target->threads, to, from, bytes);
    return SONO_OK;
}
