/* The parts of the tcp transport, and what they share.
 *
 * A route is everything between this process and one peer. Its rails are connections, one for each
 * interface. Active messages go in order on rail 0; the chunks that answer a get go on whichever
 * has room.
 *
 * The service thread makes connections and is the only one to add rails. Only poll reads them.
 * Anyone may write to them, under the route's mutex, which is never held together with
 * tcp.mutex. */
#pragma once

#include "base/byte_queue.h"
#include "transport/loss.h"
#include "transport/network/ports.h"
#include "transport/network/service_thread.h"
#include "transport/tcp/frame.h"
#include "transport/tcp/tcp.h"

enum { RAIL_LIMIT = 8, TROUBLE_BYTES = 96 };

/* A get that this process is answering. */
struct served_get {
    struct link link;
    uint64_t number, offset, length;
    const uint8_t *bytes;
};

struct rail {
    struct route *route;
    int socket;
    struct way remote;
    int own_port;
    atomic_bool used; /* its loss would lose data */

    /* Writing, under the route's mutex. */
    bool blocked; /* the socket is full, and epoll will tell when it is not */
    bool mute;    /* nothing more can be written */
    uint8_t head[CHUNK_HEAD_BYTES];
    size_t head_left, body_left; /* of the chunk that is going out */
    const uint8_t *body;

    /* Reading, under the polling lock. */
    struct byte_queue input;
    size_t lacking;           /* of the frame that has begun there */
    struct transfer *filling; /* whose chunk is coming in */
    uint8_t *target;
    size_t target_left, chunk_length;
    bool ended; /* and closed; written under the route's mutex too */

    bool unanswered; /* at the service thread's last look, the kernel was asking in vain */
};

enum attempt_state { ATTEMPT_DUE, ATTEMPT_RUNNING, ATTEMPT_FAILED, ATTEMPT_OVER };

/* The search for rails to a peer: the service thread's own, once it has been told of it. */
struct dialing {
    struct link link;
    struct route *route;
    uint8_t secret[JOB_SECRET_BYTES];
    struct ways ways;
    struct attempt {
        enum attempt_state state;
        char trouble[TROUBLE_BYTES];
    } attempts[WAY_LIMIT];
    int64_t deadline, next_call;
    bool was_answered, was_refused;
};

struct route {
    struct contact contact;
    char description[2 * CONTACT_HOST_BYTES];
    struct rail *_Atomic rails[RAIL_LIMIT];
    atomic_bool departed; /* the peer said goodbye */
    atomic_bool has_output;

    pthread_mutex_t mutex;
    struct byte_queue output; /* frames that rail 0 has not taken yet */
    struct list streams;
    int next_rail; /* whose turn it is to take a chunk */
    int64_t written_at;
    unsigned written_in_poll;
    bool is_held;
    struct route *next_held;
    struct list gets; /* that this process awaits */
    uint64_t get_count;
    atomic_int gets_awaited;
    bool said_goodbye;
    char *_Atomic fault; /* what to report at `fault_at`, unless the peer has departed by then */
    int64_t fault_at;
    enum loss loss;
    bool was_reported; /* the service thread's own */
    bool is_dropped;   /* what still arrives is ignored; under the polling lock */
};

struct tcp {
    struct ways ways;
    int listeners[WAY_LIMIT];
    char host[CONTACT_HOST_BYTES];

    int epoll; /* holds every rail, and the bell */
    int bell;  /* the service thread has made room for sends */
    atomic_int rail_count, blocked_count;
    atomic_uint polls;
    _Atomic int64_t chunk_moved_at;
    bool closing;               /* what still arrives is dropped */
    struct route *_Atomic held; /* routes whose output waits for the next poll */

    struct service_thread service_thread;
    atomic_bool service_thread_is_alert; /* it will look at the routes within a tick */

    pthread_mutex_t mutex;
    struct contacts routes;
    struct list new_dialings;
};

INTERNAL struct tcp tcp;

static inline struct route *route_of(struct contact *contact)
{
    return (struct route *)contact;
}

#define FOR_EACH_ROUTE(route)                                          \
    for (struct route * (route) = route_of(tcp.routes.first); (route); \
         (route) = route_of((route)->contact.next))

/* route.c */

/* Makes the route if there is none. */
struct route *route_to(struct peer_name name, const char *description);
void route_add_rail(struct route *route, int number, int socket, int own_port);
/* Stops using a rail whose connection is over. If that is a fault, the service thread will report
 * it. */
void route_lose_rail(struct rail *rail, enum loss loss, const char *why);
/* For poll, at the end of a rail's input. */
void route_close_rail(struct rail *rail);
/* Reports the loss once the launcher has had its chance, unless the peer says goodbye first. */
PRINTF_LIKE(3, 4) void route_fail(struct route *route, enum loss loss, const char *format, ...);
void tcp_drop(struct peer *peer);
void route_free(struct route *route);

/* output.c */

enum outcome tcp_send(struct peer *peer, struct active_message *am);
size_t tcp_room(struct peer *peer);
bool output_flush_held(void);
/* These need the route's mutex. A flush says whether any bytes went. It skips rails that were
 * found full; a resume tries those too. */
void output_words(struct route *route, enum frame_kind kind, const uint64_t *words, size_t count);
void output_leave(struct route *route);
bool output_flush(struct route *route);
bool output_resume(struct route *route);

/* input.c */

/* Reads once and acts on what came. False if nothing did. */
bool input_read(struct rail *rail);

/* get.c */

bool tcp_register(void *base, size_t length, unsigned access, struct region *region);
void tcp_deregister(struct region *region);
enum outcome tcp_get(struct transfer *transfer);
void get_serve(struct route *route, const uint64_t words[static GET_WORDS]);
/* The awaited get with that number, or NULL. */
struct transfer *get_find(struct route *route, uint64_t number);
/* Whether such a chunk lies within the get, and is no more than it still awaits. */
bool get_has_room(struct transfer *transfer, uint64_t offset, size_t length);
/* Counts bytes that have arrived, and finishes the get with the last. */
void get_advance(struct route *route, struct transfer *transfer, size_t length);
void get_finish(struct route *route, struct transfer *transfer, bool succeeded);
/* Fails every get that is awaited. */
void gets_abort(struct route *route);
void gets_close(void);

/* handshake.c, for the service_thread. */

struct pollfd;
enum { HANDSHAKE_LIMIT = 256 };
/* Fills in what to wait for, and returns how many. */
int handshakes_list(struct pollfd *watched);
void handshakes_advance(const struct pollfd *watched, int count);
/* Returns when it next needs to be called. */
int64_t handshakes_tend(int64_t now);
void handshakes_close(void);

/* watch.c */

void *tcp_service_thread(void *argument);
/* Makes sure that the service thread looks at the routes soon. */
void service_thread_alert(void);
