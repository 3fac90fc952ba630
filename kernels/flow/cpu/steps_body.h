/* The steps of steps.h for one CPU level. The file that includes this defines UNIT, the name to
 * export. */
#include "kernels/flow/motion_steps.h"
#include "kernels/flow/shift_steps.h"
#include "kernels/flow/spectrum_steps.h"
#include "kernels/flow/spread_steps.h"

#define DEFINE(name, job_type)                                                                     \
    static void name(const void *job, size_t line, size_t first, size_t n)                         \
    {                                                                                              \
        sono_##name##_step(job, line, first, n);                                                   \
    }
SONO_STEPS(DEFINE)

#define LIST(name, job_type) name,
sono_cpu_step *const UNIT[] = {SONO_STEPS(LIST)};
