/* Messages whose buffer has a twin, and so may be on a device. */
#pragma once

#include "message/arrival.h"
#include "message/send.h"

/* For protocol_choose(), once it has chosen as for any scattered buffer. */
void device_send_begin(struct send *send);

/* Points a fragment at pinned memory that has its bytes, if it is worth that. */
void device_send_stage(struct send *send, struct fragment *fragment);
void device_send_end(struct send *send);

/* Answers an RTS that has `on_device`. False if the receiver should send a CTS instead. */
bool device_fetch_begin(struct arrival *arrival);

/* receive_write(), but the bytes are in place only after device_arrival_end(). */
void device_arrival_write(struct arrival *arrival, int64_t offset, const void *packed,
                          int64_t bytes);
void device_arrival_end(struct arrival *arrival);

am_handler handle_device;
