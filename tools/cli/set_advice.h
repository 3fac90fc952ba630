/* Where a key lies that --set looked for in the wrong place. */
#ifndef SONO_TOOLS_CLI_SET_ADVICE_H
#define SONO_TOOLS_CLI_SET_ADVICE_H

#include "base/json.h"

/* Fails if the assignment names no stage, or a key that its stage lacks, while some stage of the
 * config has a key of that name. The message gives the whole path to it. */
sono_status set_advice_check(const cJSON *json, const char *assignment, sono_error *err);

#endif
