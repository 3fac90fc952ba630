/* What `info` knows of a file. */
#ifndef SONO_TOOLS_CLI_SUMMARY_H
#define SONO_TOOLS_CLI_SUMMARY_H

#include "base/json.h"
#include "formats/reader.h"

/* As `info --json` prints it. The caller deletes *out, after a failure too. */
sono_status summary_create(cJSON **out, const sono_read_request *request,
                           const sono_contents *contents, sono_error *err);

/* Whether a reader's note gives terms of t0_s, which the summary lists under "time_zero". */
bool summary_is_about_t0(const cJSON *note);

#endif
