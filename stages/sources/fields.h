/* How sources fill the fields in their frames' stamps. */
#ifndef SONO_STAGES_SOURCES_FIELDS_H
#define SONO_STAGES_SOURCES_FIELDS_H

#include "model/keys.h"
#include "pipeline/stage.h"

/* A row for the table of a source whose state has `const cJSON *fields`. */
#define SONO_FIELDS_OPTION(owner)                                                                  \
    SONO_OPTION(owner, fields), .json_types = "array", .members = sono_field_options,              \
                                .help = "what comes with each frame, as in [{\"name\": \"pose\"}]"

/* Marks every field as unknown: NaN, or 0 if it holds integers. */
void sono_fields_clear(sono_stamp *stamp, const sono_format *format);

/* Stores {"pose": [16 numbers, flat or nested], ...}, and sets bit i of *given for the format's
 * field i. It fails for a member that is wrong or undeclared, and stores the others even then. */
sono_status sono_fields_read(sono_stamp *stamp, unsigned *given, const sono_format *format,
                             const cJSON *values, sono_error *err);

/* Which of the acquisition's optical_wavelengths_m a source's frames were lit with. */
typedef struct {
    size_t n_in_a_row; /* frames with the same one; 0 if their order is not known */
    size_t chosen;     /* the only one that is read, plus 1; otherwise 0 */
    bool is_derived;   /* set by sono_wavelength_declare if the source is to fill the field */
} sono_wavelength_order;

/* Declares optical_wavelength_m, if the acquisition and the order settle it and nothing else gives
 * it. */
sono_status sono_wavelength_declare(sono_format *format, sono_wavelength_order *order,
                                    sono_error *err);

/* For the frame at this position in a file or an array. */
void sono_wavelength_fill(sono_stamp *stamp, const sono_format *format,
                          const sono_wavelength_order *order, size_t position);

#endif
