#include "device/relocation.h"

#include "device/gpu.h"
#include "random.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MOST_BYTES = 64 << 20, MOST_SHADOWS = 2000, BUCKETS = 1021, STRETCH = 256, ALIGNMENT = 64 };

struct shadow {
    struct shadow *next;
    enum place place;
    char *host, *there, *allocation;
    char *known; /* what both held when they last agreed */
    size_t bytes;
    void *owner;
    int rank;
    bool is_lasting;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct shadow *owned[BUCKETS], *windows, *abandoned;
static uint64_t seed;
static long relocated, dropped;

/* With RELOCATE=mixed each buffer is in any kind of memory, and rank 1 has no driver at all. */
static bool is_mixed, is_idle;

static void start(void)
{
    const char *how = getenv("RELOCATE");
    seed = strtoul(getenv("WEFT_JOB_RANK") ?: "0", NULL, 10);
    is_mixed = how && strcmp(how, "mixed") == 0;
    if ((is_idle = is_mixed && seed == 1))
        return;
    gpu_load();
    gpu_use((int)seed / 2);
}

/* The program's threads have no context, and so MPI must find its own. */
static bool enter(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    if (is_idle)
        return false;
    pthread_mutex_lock(&mutex);
    CUDA(cuCtxSetCurrent(gpu_context));
    return true;
}

static void leave(void)
{
    CUDA(cuCtxSetCurrent(NULL));
    pthread_mutex_unlock(&mutex);
}

__attribute__((destructor)) static void report(void)
{
    if (relocated)
        fprintf(stderr, "relocated %ld buffers\n", relocated);
}

static void widen(struct wanted *wanted, MPI_Aint at, MPI_Count count, MPI_Datatype type)
{
    MPI_Aint lower, extent, first, length;
    if (count <= 0 || count > MOST_BYTES || !type || type == MPI_DATATYPE_NULL)
        return;
    PMPI_Type_get_extent(type, &lower, &extent);
    PMPI_Type_get_true_extent(type, &first, &length);
    MPI_Aint last = (MPI_Aint)(count - 1) * extent;
    MPI_Aint low = at + first + (last < 0 ? last : 0), high = low + length + labs(last);
    bool is_first = wanted->first == wanted->end;
    wanted->first = is_first || low < wanted->first ? low : wanted->first;
    wanted->end = is_first || high > wanted->end ? high : wanted->end;
}

static struct wanted *add_wanted(struct relocation *call, const void *pointer)
{
    call->wanted[call->count] = (struct wanted){(void **)pointer, 0, 0};
    return &call->wanted[call->count++];
}

void want(struct relocation *call, const void *pointer, MPI_Count count, MPI_Datatype type)
{
    widen(add_wanted(call, pointer), 0, count, type);
}

static MPI_Count at(struct column column, int i)
{
    return !column.values                ? 0
           : column.width == sizeof(int) ? ((const int *)column.values)[i]
                                         : ((const MPI_Count *)column.values)[i];
}

void want_blocks(struct relocation *call, const void *pointer, int blocks, struct column counts,
                 struct column displacements, MPI_Datatype type, const MPI_Datatype *types)
{
    if (*(void *const *)pointer == MPI_IN_PLACE || !blocks || (!types && type == MPI_DATATYPE_NULL))
        return;
    struct wanted *wanted = add_wanted(call, pointer);
    MPI_Aint lower, unit = 1;
    if (!types)
        PMPI_Type_get_extent(type, &lower, &unit);
    for (int i = 0; i < blocks; i++)
        widen(wanted, (MPI_Aint)at(displacements, i) * unit, at(counts, i),
              types ? types[i] : type);
}

MPI_Count sum_of(struct column counts, int count)
{
    return count > 0 ? at(counts, count - 1) + sum_of(counts, count - 1) : 0;
}

static bool is_inter(MPI_Comm comm)
{
    int flag = 0;
    return comm != MPI_COMM_NULL && !PMPI_Comm_test_inter(comm, &flag) && flag;
}

int members_of(MPI_Comm comm)
{
    int size = 0;
    return comm != MPI_COMM_NULL && !PMPI_Comm_size(comm, &size) ? size : 0;
}

int peers_of(MPI_Comm comm)
{
    int size = 0;
    return is_inter(comm) && !PMPI_Comm_remote_size(comm, &size) ? size : members_of(comm);
}

bool is_root_of(MPI_Comm comm, int root)
{
    int rank = MPI_ROOT;
    if (comm != MPI_COMM_NULL && !is_inter(comm))
        PMPI_Comm_rank(comm, &rank);
    return root == rank;
}

int neighbors_of(MPI_Comm comm, bool sending)
{
    int kind = MPI_UNDEFINED, in = 0, out = 0, other = 0;
    PMPI_Topo_test(comm, &kind);
    if (kind == MPI_DIST_GRAPH && !PMPI_Dist_graph_neighbors_count(comm, &in, &out, &other))
        return sending ? out : in;
    if (kind == MPI_GRAPH && !PMPI_Comm_rank(comm, &other))
        PMPI_Graph_neighbors_count(comm, other, &in);
    return kind == MPI_CART && !PMPI_Cartdim_get(comm, &in) ? 2 * in : in;
}

static void pull(struct shadow *shadow)
{
    char *now = gpu_copy(malloc(shadow->bytes), shadow->there, shadow->bytes);
    for (size_t start = 0; start < shadow->bytes; start += STRETCH) {
        size_t end = start + STRETCH < shadow->bytes ? start + STRETCH : shadow->bytes;
        if (memcmp(now + start, shadow->known + start, end - start) == 0)
            continue;
        for (size_t i = start; i < end; i++)
            if (now[i] != shadow->known[i])
                shadow->host[i] = now[i];
    }
    free(shadow->known);
    shadow->known = now;
}

static void push(struct shadow *shadow)
{
    if (memcmp(shadow->host, shadow->known, shadow->bytes) == 0)
        return;
    for (size_t i = 0; i < shadow->bytes; i++) {
        size_t start = i;
        for (; i < shadow->bytes && shadow->host[i] != shadow->known[i]; i++)
            shadow->known[i] = shadow->host[i];
        if (i > start)
            gpu_copy(shadow->there + start, shadow->known + start, i - start);
    }
}

static void drop(struct shadow *shadow)
{
    gpu_free(shadow->place, shadow->allocation);
    free(shadow->known);
    free(shadow);
    dropped++;
}

/* NULL for what is not all readable, as in a test of errors. */
static struct shadow *new_shadow(char *host, size_t bytes)
{
    struct shadow shadow = {.host = host, .bytes = bytes, .known = malloc(bytes)};
    if (syscall(SYS_process_vm_readv, getpid(), &(struct iovec){shadow.known, bytes}, 1,
                &(struct iovec){host, bytes}, 1, 0) != (long)bytes) {
        free(shadow.known);
        return NULL;
    }
    shadow.place = is_mixed ? (enum place)random_below(&seed, PLACES) : DEVICE;
    size_t skew = (uintptr_t)host % ALIGNMENT;
    shadow.allocation = gpu_allocate(shadow.place, skew + bytes);
    shadow.there = gpu_copy(shadow.allocation + skew, shadow.known, bytes);
    relocated++;
    return memcpy(malloc(sizeof shadow), &shadow, sizeof shadow);
}

static bool is_wanted(const struct wanted *wanted)
{
    return wanted->end > wanted->first && *wanted->pointer && *wanted->pointer != MPI_IN_PLACE;
}

/* Buffers that overlap go on doing so. */
static void relocate(struct relocation *call, int first)
{
    char *low = NULL, *high = NULL;
    unsigned joined = 0;
    for (int i = first; i < call->count; i++) {
        const struct wanted *wanted = &call->wanted[i];
        char *start = (char *)*wanted->pointer + wanted->first;
        char *end = (char *)*wanted->pointer + wanted->end;
        if (!is_wanted(wanted) || (joined && (end <= low || start >= high)))
            continue;
        low = !joined || start < low ? start : low;
        high = !joined || end > high ? end : high;
        joined |= 1U << i;
    }
    struct shadow *shadow = high - low <= MOST_BYTES && relocated - dropped < MOST_SHADOWS
                                ? new_shadow(low, (size_t)(high - low))
                                : NULL;
    for (int i = first; i < call->count; i++) {
        if (joined >> i & 1 && shadow)
            *call->wanted[i].pointer = shadow->there + ((char *)*call->wanted[i].pointer - low);
        if (joined >> i & 1)
            call->wanted[i].end = call->wanted[i].first;
    }
    if (shadow) {
        shadow->next = call->shadows;
        call->shadows = shadow;
    }
}

void relocation_begin(struct relocation *call)
{
    if (!enter())
        return;
    for (struct shadow *window = windows; window; window = window->next)
        push(window);
    for (int i = 0; i < call->count; i++)
        if (is_wanted(&call->wanted[i]))
            relocate(call, i);
    leave();
}

static void prepend(struct shadow **list, struct shadow *shadow)
{
    shadow->next = *list;
    *list = shadow;
}

static struct shadow **bucket_of(const void *owner)
{
    return &owned[(uintptr_t)owner % BUCKETS];
}

static struct shadow *take(struct shadow **list, const void *owner, int rank)
{
    struct shadow *taken = NULL;
    for (struct shadow *shadow; (shadow = *list);) {
        if (shadow->owner == owner && (rank == ALL_RANKS || rank == shadow->rank)) {
            *list = shadow->next;
            prepend(&taken, shadow);
        } else {
            list = &shadow->next;
        }
    }
    return taken;
}

static void finish_all(struct shadow *list)
{
    for (struct shadow *shadow; (shadow = list); drop(shadow)) {
        list = shadow->next;
        pull(shadow);
    }
}

int relocation_end(struct relocation *call, int error, void *owner, int rank, bool lasting)
{
    if (!enter())
        return error;
    for (struct shadow *shadow; owner && (shadow = call->shadows);) {
        call->shadows = shadow->next;
        shadow->owner = owner;
        shadow->rank = rank;
        shadow->is_lasting = lasting;
        prepend(lasting && rank == ALL_RANKS ? &windows : bucket_of(owner), shadow);
    }
    finish_all(call->shadows);
    for (struct shadow *window = windows; window; window = window->next)
        pull(window);
    leave();
    return error;
}

/* They are held aside, since another thread may get a finished request's handle at once. */
struct shadow **requests_begin(int count, const MPI_Request *requests, bool starts)
{
    if (count <= 0 || !requests || !enter())
        return NULL;
    struct shadow **held = calloc((size_t)count, sizeof(struct shadow *));
    for (int i = 0; i < count; i++) {
        held[i] = take(bucket_of(requests[i]), requests[i], ALL_RANKS);
        for (struct shadow *shadow = held[i]; starts && shadow; shadow = shadow->next)
            push(shadow);
    }
    leave();
    return held;
}

int requests_end(int error, struct shadow **held, int count, const MPI_Request *requests,
                 bool may_be_pending)
{
    if (!held || !enter())
        return error;
    for (int i = 0; i < count; i++)
        for (struct shadow *shadow; (shadow = held[i]);) {
            held[i] = shadow->next;
            bool is_gone = requests[i] == MPI_REQUEST_NULL;
            if (is_gone || shadow->is_lasting || may_be_pending)
                pull(shadow);
            if (is_gone && !may_be_pending)
                drop(shadow);
            else
                prepend(is_gone ? &abandoned : bucket_of(shadow->owner), shadow);
        }
    leave();
    free(held);
    return error;
}

int window_end(int error, MPI_Win window, int rank, bool is_freed)
{
    if (error || !enter())
        return error;
    finish_all(take(bucket_of(window), window, rank));
    if (is_freed)
        finish_all(take(&windows, window, ALL_RANKS));
    leave();
    return relocation_end(&(struct relocation){0}, error, NULL, 0, false);
}
