#include "kernels/flow/overlay.h"

double sono_overlay_ref(const sono_overlay_job *job, const double *peak, size_t pixel)
{
    double db = !job->power ? 0
                : peak      ? 10 * log10(fabs((double)job->power[pixel]) / *peak)
                            : job->power[pixel];
    if (!(db > -job->threshold_db))
        return NAN;
    if (!job->velocity)
        return db;
    return fabs((double)job->velocity[pixel]) > job->min_speed ? job->velocity[pixel] : NAN;
}
