/* The output of a job. Each shard writes files of its own beside the output's path, and when all
 * the frames are there they are merged into the files that one unbroken run would have left.
 * Whatever the job replaces stays until then. Errors name the key "path" and the file. */
#ifndef SONO_FORMATS_RECORDER_JOB_OUTPUT_H
#define SONO_FORMATS_RECORDER_JOB_OUTPUT_H

#include "formats/recorder/inventory.h"
#include "formats/recorder/writer.h"

/* Starts zeroed. */
typedef struct {
    sono_output_lock lock;

    /* Of the shards' names. A job that replaces something takes the next one, so that its files are
     * never confused with those that it replaces, even when it is resumed. */
    size_t generation;

    sono_inventory kept;     /* the job's files so far, in the frames' order */
    sono_inventory replaced; /* those to remove once it has all its frames */

    sono_stamp *stamps; /* of the kept file that was last asked about */
    const sono_stored_file *stamps_of;
} sono_job_output;

/* Locks the request's path, and finds what is there. It changes nothing. A second call, to resume,
 * finds what the shards have added. */
sono_status sono_job_output_open(sono_job_output *job, const sono_write_request *request,
                                 bool resumes, sono_error *err);
void sono_job_output_close(sono_job_output *job);

/* Refuses kept files whose frames overlap, or go on to end_sequence. */
sono_status sono_job_output_check(const sono_job_output *job, uint64_t end_sequence,
                                  sono_error *err);

/* The kept file between whose first and last frame this one lies, or NULL. */
const sono_stored_file *sono_job_output_find(const sono_job_output *job, uint64_t sequence);

/* The stamp that such a file has for the frame; NULL if the frame was skipped. */
sono_status sono_job_output_stamp(const sono_stamp **out, sono_job_output *job,
                                  const sono_stored_file *file, uint64_t sequence, sono_error *err);

/* Whether the job has made no frame, and so may not replace what is there. */
bool sono_job_output_keeps_earlier(const sono_job_output *job);

/* For a job that does not keep the earlier output. If it is cut short, the job can be resumed. */
sono_status sono_job_output_merge(sono_job_output *job, const sono_write_request *request,
                                  sono_threads *threads, sono_error *err);

#endif
