/* Finds what is wrong with JSON text, and where. Errors begin with the line and column. */
#ifndef SONO_BASE_JSON_TEXT_H
#define SONO_BASE_JSON_TEXT_H

#include "base/error.h"

/* Fails with "line L, column C: cause". Columns count characters, as an editor does. */
sono_status sono_text_refuse(const char *text, const char *at, const char *cause, sono_error *err);

/* Before parsing: refuses text whose values would not fit in memory. */
sono_status sono_json_check_free_bytes(const char *text, size_t length, sono_error *err);

/* Explains why cJSON stopped parsing at `at`. It always fails. */
sono_status sono_json_explain(const char *text, size_t length, const char *at, sono_error *err);

/* Checks text that cJSON accepted, and refuses what cJSON would misread or be slow with. */
sono_status sono_json_check_text(const char *text, size_t length, sono_error *err);

/* Writes spaces over comments and trailing commas, which leaves JSON with everything else on the
 * line where it was. */
sono_status sono_json_blank_extras(char *text, size_t length, sono_error *err);

#endif
