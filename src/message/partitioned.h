/* Partitioned communication: one persistent message whose parts leave as they become ready. */
#pragma once

#include "message/message.h"

/* How many partitioned requests a communicator has made for each peer, tag and direction, which is
 * all that it takes to pair them with the other side's. All zeroes is empty. */
struct pairings {
    void *tree;
};

/* Call it from the communicator's destroy function. */
void pairings_clear(struct pairings *pairings);

int partitioned_send_init(const void *buffer, int partitions, int64_t count, struct datatype *type,
                          int rank, int tag, struct team *team, struct pairings *pairings,
                          struct request **request);
int partitioned_receive_init(void *buffer, int partitions, int64_t count, struct datatype *type,
                             int rank, int tag, struct team *team, struct pairings *pairings,
                             struct request **request);

int partitioned_ready(int partition, struct request *request);
int partitioned_ready_range(int first, int last, struct request *request);
int partitioned_ready_list(int length, const int *partitions, struct request *request);
/* `request` may be NULL. */
int partitioned_arrived(struct request *request, int partition, int *flag);
