/* Runs a config whose source is a file or a scanner, and takes the frames of one stage:
 *
 *     pull_frames CONFIG [STAGE] */
#include <math.h>
#include <sonopipe.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    sono_pipeline *p;
    sono_frame frame;
    sono_error err;
    sono_options options = {.output = argc > 2 ? argv[2] : NULL};
    sono_status status = sono_pipeline_open_file(&p, argv[1], &options, &err);
    while (status == SONO_OK && (status = sono_pipeline_pull(p, &frame, INFINITY, &err)) == SONO_OK)
        printf("frame %llu has %zu axes\n", (unsigned long long)frame.sequence, frame.array.rank);
    if (status == SONO_END)
        status = sono_pipeline_finish(p, &err);
    if (status != SONO_OK)
        fprintf(stderr, "%s\n", err.message);
    sono_pipeline_close(&p);
    return status != SONO_OK;
}
