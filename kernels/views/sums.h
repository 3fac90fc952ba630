/* Delay and sum of several views of one frame. Each view is the problem of kernels/das/das.h, with
 * the transmit legs of one path and the receive legs of another. Reference: sono_das_ref. */
#ifndef SONO_KERNELS_VIEWS_SUMS_H
#define SONO_KERNELS_VIEWS_SUMS_H

#include "kernels/das/method.h"
#include "model/refraction/views.h"

SONO_BEGIN_C

/* Everything that it points to outlives the sums. The problems differ only in their legs. */
typedef struct {
    sono_view_list views;
    const sono_das_problem *paths[SONO_N_PATHS]; /* NULL for one that no view uses */
    bool moves[SONO_N_PATHS]; /* The tables of its legs change with each frame. */

    /* The most that the receive legs of two elements a metre apart can differ. */
    double slowness_s_per_m;
    double part_slowness_s_per_m; /* the greatest of any path at a pixel in the part */
} sono_view_job;

/* A pair and its reverse have the same delay only if the view's two paths are one. */
static inline sono_das_problem sono_view_problem(const sono_view_job *job, size_t v)
{
    const sono_view view = job->views.list[v];
    sono_das_problem problem = *job->paths[view.send];
    problem.receive_legs = job->paths[view.hear]->receive_legs;
    problem.reciprocal &= view.send == view.hear;
    return problem;
}

typedef struct {
    sono_das_problem problem;
    const sono_das_variant *variant;
    void *plan;
} sono_view_plan;

/* On a GPU, one kernel takes all the views and keeps one table for each path. It does the plain sum
 * with linear interpolation. Otherwise each view goes to a kernel of kernels/das/. */
typedef struct {
    sono_view_job job;
    const sono_target *target;
    const char *kernel; /* its name, or that of the first view's */
    size_t bytes;       /* that start takes in the target's space */

    bool is_joint;
    struct sono_joint_plan *joint;

    sono_view_plan plans[SONO_MAX_VIEWS];
    size_t plan_of[SONO_MAX_VIEWS]; /* Views may take turns with one plan that has no tables. */
    sono_finisher finishers[SONO_MAX_VIEWS];
    sono_das_problem problems[SONO_MAX_VIEWS];
} sono_view_sums;

/* Chooses the kernels, and allocates nothing. */
void sono_view_sums_plan(sono_view_sums *out, const sono_view_job *job, const sono_target *target,
                         size_t free_bytes);

/* The paths' legs must have been placed on the target, but for those that move and whose elements'
 * rows go straight to sono_view_sums_legs. Destroy it after a failure too. */
sono_status sono_view_sums_start(sono_view_sums *sums, sono_error *err);
void sono_view_sums_destroy(sono_view_sums *sums);

/* Where the joint kernel wants a moving path's rays, as [element][pixel]. Otherwise NULL. */
void *sono_view_sums_legs(const sono_view_sums *sums, sono_path path);

/* A frame takes both calls in turn. The first needs only the traces, so it can be queued before the
 * legs are known. `out` is complex64 [view][pixel], or [transmit][pixel] for one view whose
 * problem is per_transmit. */
sono_status sono_view_sums_load(sono_view_sums *sums, const void *iq, sono_stream stream,
                                sono_error *err);
sono_status sono_view_sums_run(sono_view_sums *sums, float *out, const void *iq, sono_stream stream,
                               sono_error *err);

/* The joint kernel. Its bytes are 0 if it cannot do the job. */
size_t sono_joint_bytes(const sono_view_job *job);
sono_status sono_joint_create(struct sono_joint_plan **out, const sono_view_job *job,
                              const sono_target *target, sono_error *err);
void sono_joint_destroy(struct sono_joint_plan *plan);
void *sono_joint_legs(const struct sono_joint_plan *plan, sono_path path);
sono_status sono_joint_load(const struct sono_joint_plan *plan, const void *iq, sono_stream stream,
                            sono_error *err);
sono_status sono_joint_run(const struct sono_joint_plan *plan, float *out, sono_stream stream,
                           sono_error *err);

SONO_END_C

#endif
