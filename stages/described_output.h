/* An output that a plugin or a Python function states as changes to its input's description. */
#ifndef SONO_STAGES_DESCRIBED_OUTPUT_H
#define SONO_STAGES_DESCRIBED_OUTPUT_H

#include "base/json.h"
#include "model/format.h"

/* It owns what the output's format points to. */
typedef struct {
    sono_format format;
    sono_acquisition *acquisition;
} sono_described_output;

/* `text` is a JSON object of the members that differ; null takes one out. Free `kept`, after a
 * failure too. */
sono_status sono_described_output_read(sono_described_output *kept, sono_format *out,
                                       const sono_format *in, const char *text, sono_error *err);
void sono_described_output_free(sono_described_output *kept);

#endif
