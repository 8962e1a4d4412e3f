/* The short way to a target of this host whose memory is not mapped.
 *
 * An operation on one run of predefined elements is a stream of active messages, each of which the
 * target applies straight from the transport's buffer. It counts finished operations in the
 * origin's slot, so a flush sends nothing. Anything else goes as an order (remote.h). */
#pragma once

#include "window/remote.h"

/* False, having done nothing, if the action must go as an order. It has been simplified. */
bool stream_issue(struct remote *remote, const struct action *action, struct request **request);

/* Waits until the streams so far need their buffers no more, or are done at the target. */
int streams_await(struct remote *remote, bool at_target);

/* For active messages of the kinds from STREAM_PUT on. */
am_handler stream_handle_am;
