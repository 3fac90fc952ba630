#include "pipeline/run/overflow.h"

#include <inttypes.h>

#include "model/table.h"

void sono_count_overflow(sono_node *s, const sono_buffer *buffer)
{
    const sono_format *format = buffer->frames.format;
    if (!sono_format_is_table(format) || buffer->output_port->space == SONO_DEVICE)
        return;
    for (size_t f = 0; f < sono_buffer_count(buffer); f++) {
        const sono_frames table = sono_frames_part(&buffer->frames, f, 1);
        uint64_t n = sono_table_n_overflowed(format, table.data);
        if (n && !atomic_fetch_add(&s->run.metrics.tallies[SONO_TALLY_OVERFLOWED], n))
            sono_stage_warn(&s->first,
                            "frame %" PRIu64 " has %" PRIu64 " row%s more than its table's %zu; "
                            "such rows are lost, and the report counts them as overflowed",
                            table.stamps->sequence, n, n == 1 ? "" : "s", format->capacity);
    }
}
