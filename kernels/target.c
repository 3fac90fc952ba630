#include "kernels/target.h"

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
