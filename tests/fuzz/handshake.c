/* The other end of a tcp handshake with rank 1 of 3, over this process's own loopback listener. It
 * must get a rail if it says the right things and knows the secret, and never otherwise.
 *
 * The input is a byte of flags, a size for pieces, a greeting, a wrong proof, and a verdict. */
#include "fuzz.h"
#include "transport/tcp/route.h"

#include <netinet/tcp.h>
#include <poll.h>

enum { IS_CALLED = 1, KNOWS_SECRET = 2, CALLED_AS_RANK_2 = 4 };

static struct ways listening = {.count = 1};
static int other_end;
static size_t piece;

static void listen_on_loopback(void)
{
    union socket_address place = {
        .v4 = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)}};
    int listener = tcp.listeners[0] = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    REQUIRE(!bind(listener, &place.any, sizeof place.v4) && !listen(listener, 1) &&
            !getsockname(listener, &place.any, &(socklen_t){sizeof place}));
    listening.way[0] = way_from_socket_address(&place.any);
    job = (struct job){.id = 7, .rank = 1, .size = 3, .secret = {42}};
    tcp.epoll = bells_create();
    tcp.bell = tcp.service_thread.bell = bell_create();
}

static void await_input(int descriptor)
{
    REQUIRE(poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, 20000) == 1);
}

/* Does the service thread's work until none is left, and says whether a handshake still goes on. */
static bool advance(int first_wait_milliseconds)
{
    struct pollfd watched[HANDSHAKE_LIMIT + WAY_LIMIT];
    for (int wait = first_wait_milliseconds;; wait = 0) {
        int count = handshakes_list(watched);
        if (!count || poll(watched, count, wait) <= 0)
            return count > tcp.ways.count;
        handshakes_advance(watched, count);
    }
}

static void say(const void *bytes, size_t length)
{
    for (struct reader left = {bytes, length, false}; left.left && advance(0);) {
        struct reader next = take(&left, piece);
        send(other_end, next.next, next.left, MSG_NOSIGNAL);
        advance(20000);
    }
}

static void make_contact(bool is_called, struct peer_name name)
{
    if (is_called) {
        struct dialing *dialing = allocate(1, sizeof *dialing);
        *dialing = (struct dialing){.route = route_to(name, ""), .secret = {42}, .ways = listening};
        list_append(&tcp.new_dialings, &dialing->link);
        handshakes_tend(clock_nanoseconds());
        await_input(tcp.listeners[0]);
        other_end = accept(tcp.listeners[0], NULL, NULL);
    } else {
        union socket_address place;
        other_end = socket(AF_INET, SOCK_STREAM, 0);
        REQUIRE(!connect(other_end, &place.any, way_to_socket_address(listening.way, &place)));
        tcp.ways = listening;
    }
    REQUIRE(advance(20000));
    tcp.ways.count = 0;
    setsockopt(other_end, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* A reset leaves no port in TIME_WAIT. */
    setsockopt(other_end, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
}

/* Ends the connection, and returns how many rails there were. */
static int hang_up(struct peer_name name)
{
    close(other_end);
    REQUIRE(!advance(20000));
    handshakes_close();
    struct route *route = route_of(tcp.routes.first);
    if (route) {
        REQUIRE(!route->contact.next);
        REQUIRE(!tcp.rail_count || names_equal(route->contact.name, name));
        for (const char *letter = route->description; *letter; letter++)
            REQUIRE(*letter >= ' ' && *letter <= '~');
        route_free(route);
    }
    memset(&tcp.routes, 0, sizeof tcp.routes);
    return atomic_exchange(&tcp.rail_count, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    if (!job.size)
        listen_on_loopback();
    struct reader input = {bytes, length, false};
    uint64_t flags = read_number(&input, 1);
    piece = 7 + read_number(&input, 1);
    uint8_t said[GREETING_BYTES] = {0}, heard[GREETING_BYTES] = {0};
    read_bytes(&input, said, smaller(sizeof said, input.left));
    uint64_t proof = read_number(&input, PROOF_BYTES);
    uint8_t verdict = read_number(&input, 1);

    bool is_called = flags & IS_CALLED;
    struct peer_name called = {job.id, flags & CALLED_AS_RANK_2 ? 2 : 0};
    make_contact(is_called, called);
    say(said, sizeof said);
    recv(other_end, heard, sizeof heard, MSG_WAITALL);
    if (flags & KNOWS_SECRET)
        proof = htole64(greeting_proof(job.secret, !is_called, said, heard));
    say(&proof, sizeof proof);
    say(&verdict, 1);

    struct greeting greeting;
    bool is_right = greeting_decode(said, &greeting) && greeting.to.job == 7 &&
                    greeting.to.rank == 1 && flags & KNOWS_SECRET;
    struct peer_name from = greeting.from;
    is_right &= is_called       ? names_equal(from, called)
                : from.job == 7 ? from.rank == 0 || from.rank == 2
                                : from.rank >= 0;
    bool is_judge = from.job < 7 || (from.job == 7 && from.rank == 0);
    REQUIRE(hang_up(from) == (is_right && (!is_judge || verdict < RAIL_LIMIT)));
    return 0;
}
