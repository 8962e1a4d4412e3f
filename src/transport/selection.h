/* Which transports are open, and which of them reaches a peer. */
#pragma once

#include "transport/address.h"
#include "transport/transport.h"

/* The open transports, most exclusive first; NULL after the last. */
INTERNAL struct transport *open_transports[POLLER_LIMIT + 1];

/* Opens the transports that WEFT_TRANSPORTS and the job's shape call for, and publishes this
 * process's address. Needs job_join(). Later calls do nothing. */
int transports_open(void);

/* Takes leave of the peers and sets endpoint.is_resting, for a process that may now end without
 * closing the transports. */
void transports_rest(void);

/* Has one more thing polled, after the transports. Call it under the polling lock. */
void transports_add_poller(const struct poller *poller);

/* Call each transport's function of that name. */
void transports_depend_on(struct peer *peer, bool depends);
void transports_tidy(bool thoroughly);

/* False if an active message that a transport has accepted may still be on its way. */
bool transports_have_delivered(void);

/* Sends what is queued, then closes them for good. */
void transports_close(void);

/* Opens a network transport in a job that had no need of one, before it meets a job on another
 * host. Addresses that peer_address() gives from then on include it. */
int transports_open_network(void);

/* This process's address, as it stands. */
void transports_address(struct address *address);

/* Connects to a peer, whose lock the caller holds, by the most exclusive transport that reaches it.
 * Ends the job if none does. */
struct transport *transports_connect(struct peer *peer);

/* Whether ranks of this host may share memory: false if the user named only networks. */
bool transports_share_memory(void);

struct transport_survey {
    const struct transport *transport;
    const char *reason; /* why it declined, or NULL while it is open */
    bool is_allowed;    /* by WEFT_TRANSPORTS */
    bool is_chosen;     /* for peers on hosts like this one */
};

/* For weft-info: opens and closes each transport, the preferred first. Fails on a bad setting. */
int transports_survey(void (*tell)(const struct transport_survey *survey));
