/* Buffered sends, and the buffers that a user attaches to a process, session or communicator. */
#pragma once

#include "base/list.h"
#include "message/message.h"

/* All zeroes has nothing attached. Only `outer` is the holder's to set. */
struct send_buffer {
    /* Serves while nothing is attached here: a communicator's session's. The process's is last. */
    struct send_buffer *outer;
    struct attachment *attachment;
};

INTERNAL struct send_buffer process_send_buffer;

/* `memory` may be MPI_BUFFER_AUTOMATIC. */
int send_buffer_attach(struct send_buffer *buffer, void *memory, int64_t size);

/* Waits until its messages have left. Gives NULL and 0 if nothing is attached. */
int send_buffer_detach(struct send_buffer *buffer, void **memory, int64_t *size);

/* Detaches, for MPI_Comm_free, MPI_Session_finalize and MPI_Finalize. It waits, so it must not be
 * called from a destroy function. */
void send_buffer_close(struct send_buffer *buffer);

int send_buffer_flush(struct send_buffer *buffer);

/* `owner` is the communicator or session, or NULL. */
int send_buffer_start_flush(struct send_buffer *buffer, void *owner, struct request **request);

/* Fails as a buffered send of that many bytes would. */
int send_buffer_admits(struct send_buffer *through, int64_t bytes);

/* `through` is the buffer of the communicator that holds `team`. */
int buffered_send(const void *data, int64_t count, struct datatype *type, int rank, int tag,
                  struct team *team, struct send_buffer *through);
int buffered_start_send(const void *data, int64_t count, struct datatype *type, int rank, int tag,
                        struct team *team, struct send_buffer *through, struct request **request);
int buffered_send_init(const void *data, int64_t count, struct datatype *type, int rank, int tag,
                       struct team *team, struct send_buffer *through, struct request **request);
