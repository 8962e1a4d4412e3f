#include "memory/passing.h"

#include "base/allocate.h"
#include "base/descriptor.h"
#include "base/list.h"
#include "base/thread.h"
#include "job/job.h"
#include "job/local_datagram.h"
#include "job/local_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* The kernel's fixed numbers for the namespaces that a host starts with. */
#define FIRST_USER_NAMESPACE 0xeffffffdU
#define FIRST_PID_NAMESPACE 0xeffffffcU

/* A request comes with a socket for the answer, and a bequest with its segment's descriptor. */
struct passing_notice {
    uint64_t secret; /* the receiver's */
    uint64_t is_bequest;
    struct segment_name name;
};

struct bequest {
    struct link link;
    struct segment segment;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int own_socket = -1;
static uint32_t own_number;
static uint64_t own_secret;
static struct list bequests;

static pthread_t thread;
static atomic_bool has_thread, stopping;

static void answer(int asker, const struct segment_name *name)
{
    int descriptor = fcntl(name->descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    struct stat file;
    if (descriptor < 0)
        return;
    if (!fstat(descriptor, &file) && (uint32_t)file.st_ino == name->inode &&
        fcntl(descriptor, F_GET_SEALS) >= 0)
        local_socket_send(asker, "", 1, descriptor);
    close(descriptor);
}

/* It is mapped at once, since any number of senders may end before their messages are read. */
static void keep_bequest(int descriptor, const struct segment_name *name)
{
    struct bequest *bequest = allocate(1, sizeof *bequest);
    bequest->segment.name = *name;
    bequest->segment.base = segment_map_whole(descriptor, &bequest->segment.size);
    if (bequest->segment.base)
        list_append(&bequests, &bequest->link);
    else
        free(bequest);
}

/* Under the mutex. Says whether there was a request. */
static bool take_notices(void)
{
    enum { NOTICES_AT_ONCE = 4096 }; /* more than the socket holds: a stranger may send for ever */
    bool was_asked = false;
    struct passing_notice notice;
    int descriptor = -1;
    for (int i = 0; i < NOTICES_AT_ONCE; i++) {
        ssize_t length = local_socket_receive(own_socket, &notice, sizeof notice, &descriptor);
        if (length < 0)
            break;
        if (descriptor < 0)
            continue;
        bool is_proven = length == sizeof notice && notice.secret == own_secret;
        if (is_proven && notice.is_bequest)
            keep_bequest(descriptor, &notice.name);
        else if (is_proven)
            answer(descriptor, &notice.name);
        was_asked |= is_proven && !notice.is_bequest;
        close(descriptor);
    }
    return was_asked;
}

static void *serve(void *unused)
{
    while (poll(&(struct pollfd){own_socket, POLLIN, 0}, 1, -1), !stopping) {
        pthread_mutex_lock(&mutex);
        take_notices();
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

/* Under the mutex. */
static void start_thread(void)
{
    if (!has_thread && own_socket >= 0)
        has_thread = own_thread_start(&thread, "weft-segments", serve, NULL) == 0;
}

static bool is_namespace(const char *path, unsigned number)
{
    struct stat file;
    return stat(path, &file) == 0 && file.st_ino == number;
}

/* A wrong no only makes the first to ask wait until this process is in MPI. */
static bool proc_may_be_denied(void)
{
    char launcher[32];
    snprintf(launcher, sizeof launcher, "/proc/%d/exe", job.launcher_process);
    struct stat file;
    if (prctl(PR_GET_DUMPABLE) != 1)
        return true;
    return !(job.launcher_process && stat(launcher, &file) == 0) &&
           !(is_namespace("/proc/self/ns/user", FIRST_USER_NAMESPACE) &&
             is_namespace("/proc/self/ns/pid", FIRST_PID_NAMESPACE));
}

/* A child's copy of the socket would keep askers waiting after the owner's end. */
static void leave_to_parent(void)
{
    if (own_socket >= 0)
        close(own_socket);
    own_socket = -1;
    has_thread = false;
    pthread_mutex_init(&mutex, NULL);
}

static void open_socket(void)
{
    static bool watches_forks;
    if (!watches_forks)
        watches_forks = pthread_atfork(NULL, NULL, leave_to_parent) == 0;
    random_fill(&own_secret, sizeof own_secret);
    own_socket = local_datagram_bind(&own_number);
    if (own_socket >= 0 && proc_may_be_denied())
        start_thread();
}

bool passing_sign(struct segment_name *name)
{
    pthread_mutex_lock(&mutex);
    if (own_socket < 0)
        open_socket();
    name->socket = own_number;
    name->secret = own_secret;
    pthread_mutex_unlock(&mutex);
    return own_socket >= 0;
}

static bool post(const struct passing_notice *notice, const struct segment_name *to, int flags,
                 int descriptor)
{
    int socket = local_datagram_connect(to->socket, flags);
    if (socket < 0)
        return false;
    bool posted = local_socket_send(socket, notice, sizeof *notice, descriptor) >= 0;
    close_keeping_errno(socket);
    return posted;
}

int passing_ask(const struct segment_name *name)
{
    int ends[2];
    int descriptor = -1;
    pthread_mutex_lock(&mutex);
    start_thread(); /* the owner may be asking this process at the same time */
    pthread_mutex_unlock(&mutex);
    if (descriptor_keep_pair(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), ends))
        return -1;
    bool posted =
        post(&(struct passing_notice){.secret = name->secret, .name = *name}, name, 0, ends[1]);
    close_keeping_errno(ends[1]);
    if (posted && TEMP_FAILURE_RETRY(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1)) > 0) {
        ssize_t length = local_socket_receive(ends[0], &(char){0}, 1, &descriptor);
        if (length >= 0) /* the kernel drops a descriptor that there is no number for */
            errno = length ? EMFILE : ESRCH;
    }
    close_keeping_errno(ends[0]);
    return descriptor;
}

void passing_serve(void)
{
    if (has_thread || own_socket < 0)
        return;
    pthread_mutex_lock(&mutex);
    if (take_notices())
        start_thread();
    pthread_mutex_unlock(&mutex);
}

bool passing_bequeath(const struct segment_name *own, const struct segment_name *heir)
{
    return post(&(struct passing_notice){heir->secret, true, *own}, heir, SOCK_NONBLOCK,
                own->descriptor) ||
           (errno != EAGAIN && errno != ETOOMANYREFS);
}

void *passing_inherit(const struct segment_name *name, size_t *size)
{
    void *base = NULL;
    pthread_mutex_lock(&mutex);
    if (own_socket >= 0 && take_notices())
        start_thread();
    for (struct link *link = bequests.first, *next; link && !base; link = next) {
        struct bequest *bequest = CONTAINER_OF(link, struct bequest, link);
        next = link->next;
        if (bequest->segment.name.secret != name->secret)
            continue;
        base = bequest->segment.base;
        *size = bequest->segment.size;
        list_remove(&bequests, link);
        free(bequest);
    }
    pthread_mutex_unlock(&mutex);
    return base;
}

void passing_close(void)
{
    if (own_socket < 0)
        return;
    if (has_thread) {
        stopping = true;
        shutdown(own_socket, SHUT_RD);
        own_thread_join(thread);
    }
    close(own_socket);
    own_socket = -1;
    has_thread = stopping = false;
    while (bequests.first) {
        struct bequest *bequest = CONTAINER_OF(bequests.first, struct bequest, link);
        list_remove(&bequests, &bequest->link);
        munmap(bequest->segment.base, bequest->segment.size);
        free(bequest);
    }
}
