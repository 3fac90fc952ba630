/* replay's keys, for those who look at a file without playing it. */
#ifndef SONO_STAGES_SOURCES_REPLAY_REPLAY_H
#define SONO_STAGES_SOURCES_REPLAY_REPLAY_H

#include "formats/reader.h"

/* For a stage whose state has `const cJSON *subsequence, *subsequences`. */
#define SONO_SUBSEQUENCE_OPTION(owner)                                                             \
    SONO_OPTION(owner, subsequence),                                                               \
        .json_types = "number",                                                                    \
        .help = "which part of a scanner's sequence to give, such as B-mode or Doppler; default 0"
#define SONO_SUBSEQUENCES_OPTION(owner)                                                            \
    SONO_OPTION(owner, subsequences),                                                              \
        .json_types = "array",                                                                     \
        .help =                                                                                    \
            "the parts of a scanner's sequence, as [{first, n_transmits, n_repeats}]; default "    \
            "as found in the file"

/* `keys` has no name or type, and outlives the request. */
sono_status sono_replay_parse(sono_read_request *out, const struct cJSON *keys, sono_error *err);

#endif
