/* A pipe of one packet costs two context switches for each write. So when one stream alone is
 * busy, its pipe is widened for a few milliseconds. The order of writes still holds, because all
 * the other pipes are plugged for that time: each is given a packet that is left unread. */
#pragma once

#include "tools/mpiexec/output.h"

/* Call for each packet from a narrow pipe. It may begin a burst. */
void burst_count(struct stream *stream);

/* The stream that has a burst, or NULL; and when that is to end, or NEVER. */
struct stream *burst_stream(void);
int64_t burst_end_time(void);

/* Ends the burst, unless its pipe still holds several packets. */
void burst_try_to_end(void);

/* How many of the bytes that were read are the rank's. */
size_t burst_strip_plug(const char *bytes, size_t count);
