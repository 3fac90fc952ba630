/* replay's keys, for those who look at a file without playing it. */
#ifndef SONO_STAGES_IO_REPLAY_H
#define SONO_STAGES_IO_REPLAY_H

#include "formats/reader.h"

/* `keys` has no name or type, and outlives the request. */
sono_status sono_replay_parse(sono_read_request *out, const struct cJSON *keys, sono_error *err);

#endif
