/* Making and freeing boards. Member 0 allocates the memory, but each member is the first to touch
 * its own part, which the kernel therefore puts on that member's NUMA node. */
#include "collective/board.h"

#include "base/allocate.h"
#include "base/settings.h"
#include "collective/plan.h"
#include "memory/shareable.h"
#include "transport/selection.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Chunks take only address space until they are used, but then stay. So that memory has a bound, a
 * process that leads this many boards with chunks makes further ones without. */
enum { CHUNKED_BOARD_LIMIT = 64, MINOR_CHUNKED_BOARD_LIMIT = CHUNKED_BOARD_LIMIT / 2 };

/* It takes the place of one member before the first. */
struct board_header {
    _Alignas(BOARD_LINE_PAIR) atomic_int visitors; /* other members that may still use the board */
    struct pair_line pair_line;
};

/* What member 0 tells the others. */
struct invitation {
    struct shareable_place place;
    bool made, chunked, paged, crowded, reduces_in_line;
};

/* What each member answers to all. */
struct reply {
    struct locality locality;
    bool has_memory;
};

struct held_board {
    struct board board;
    struct board_header *header;
    struct attachment *attachment; /* NULL at member 0, who owns the memory */
    struct link link;
    bool willing;
    struct invitation invitation;
    struct reply *replies; /* until it is confirmed */
};

static struct lock lock;
static struct list closed; /* boards of this process that others have yet to leave */
static int chunked_boards;

static unsigned slot_count(const struct invitation *invitation)
{
    return invitation->crowded ? BOARD_CROWDED_SLOTS : BOARD_SLOTS;
}

static size_t member_stride(const struct invitation *invitation)
{
    return round_up(sizeof(struct board_member) +
                        (slot_count(invitation) + BOARD_SIDE_SLOTS) * sizeof(struct post),
                    invitation->paged ? (size_t)getpagesize() : 1);
}

static size_t chunks_start(const struct invitation *invitation, int size)
{
    return round_up((size_t)(size + 1) * member_stride(invitation),
                    invitation->chunked ? (size_t)getpagesize() : 1);
}

static size_t board_bytes(const struct invitation *invitation, int size)
{
    return chunks_start(invitation, size) +
           (invitation->chunked ? (size_t)size * BOARD_CHUNKS * BOARD_CHUNK_BYTES : 0);
}

/* Acquire: pairs with the release in board_close(). */
static bool is_deserted(const struct held_board *held)
{
    return !atomic_load_explicit(&held->header->visitors, memory_order_acquire);
}

/* Freeing could wipe what another member still reads: that goes with the process. Under the lock.
 */
static void free_closed(struct held_board *held)
{
    if (is_deserted(held))
        shareable_free(held->header);
    chunked_boards -= held->invitation.chunked;
    free(held);
}

/* Looks at a few of the closed boards, in rotation. Under the lock. */
static void free_deserted(int looks)
{
    for (; looks && closed.first; looks--) {
        struct held_board *held = CONTAINER_OF(closed.first, struct held_board, link);
        list_remove(&closed, &held->link);
        if (is_deserted(held))
            free_closed(held);
        else
            list_append(&closed, &held->link);
    }
}

static struct board_header *allocate_board(const struct invitation *invitation, int size)
{
    bool by_pages = invitation->chunked || invitation->paged;
    return shareable_allocate_sparse(board_bytes(invitation, size),
                                     by_pages ? (size_t)getpagesize() : BOARD_LINE_PAIR);
}

static struct board_header *make_memory(struct invitation *invitation, int size, bool minor)
{
    invitation->paged = locality_here().host_has_several_nodes;
    invitation->crowded = job.crowded;
    /* In one line the members work in turn, which pays only if a read takes the line along. */
    invitation->reduces_in_line = !processor.shares_read_lines;
    lock_acquire(&lock);
    free_deserted(2);
    invitation->chunked =
        chunked_boards < (minor ? MINOR_CHUNKED_BOARD_LIMIT : CHUNKED_BOARD_LIMIT);
    struct board_header *header = invitation->chunked ? allocate_board(invitation, size) : NULL;
    invitation->chunked = header;
    chunked_boards += invitation->chunked;
    lock_release(&lock);
    if (!header && !(header = allocate_board(invitation, size)))
        return NULL;
    if (invitation->paged) /* pages that the pool has kept lie where their last user ran */
        madvise(header, board_bytes(invitation, size), MADV_REMOVE);
    *header = (struct board_header){.visitors = size - 1};
    invitation->made = shareable_locate(header, board_bytes(invitation, size), &invitation->place);
    return header;
}

static void take_own_part(struct held_board *held)
{
    struct board *board = &held->board;
    const struct invitation *invitation = &held->invitation;
    board->member_stride = member_stride(invitation);
    board->members = (char *)held->header + board->member_stride;
    board->own = board_member(board, board->group.rank);
    memset(board->own, 0, board->member_stride);
    if (invitation->chunked)
        board->chunks = (char *)held->header + chunks_start(invitation, board->group.size);
}

static void plan_replies(struct schedule *schedule, const void *context)
{
    struct held_board *held = (struct held_board *)context;
    const struct subgroup *group = &held->board.group;
    const struct invitation *invitation = &held->invitation;
    if (group->rank && invitation->made && held->willing)
        held->header = shareable_attach(&invitation->place, board_bytes(invitation, group->size),
                                        &held->attachment);
    struct reply *own = &held->replies[group->rank];
    if ((own->has_memory = held->header))
        take_own_part(held);
    if (group->size > 2 && !invitation->crowded)
        own->locality = locality_here();
    plan_allgather(schedule, group, buffer_of_bytes(own, sizeof *own),
                   &(struct blocks){buffer_of_bytes(held->replies, sizeof *own), NULL});
}

struct board *board_plan_opening(struct schedule *schedule, const struct subgroup *group,
                                 bool minor)
{
    struct held_board *held = allocate_aligned(sizeof *held);
    held->board.group = *group;
    held->willing = settings.shared_collectives && transports_share_memory();
    held->replies = allocate((size_t)group->size, sizeof *held->replies);
    if (group->rank == 0 && held->willing)
        held->header = make_memory(&held->invitation, group->size, minor);
    struct buffer invitation = buffer_of_bytes(&held->invitation, sizeof held->invitation);
    plan_bcast(schedule, group, invitation, 0);
    schedule_sequel(schedule, plan_replies, held, invitation.type);
    return &held->board;
}

struct board *board_confirm(struct board *board, int opening_error)
{
    struct held_board *held = (struct held_board *)board;
    size_t size = (size_t)board->group.size;
    bool is_usable = !opening_error;
    board->localities = allocate(size, sizeof *board->localities);
    for (size_t member = 0; member < size; member++) {
        is_usable &= held->replies[member].has_memory;
        board->localities[member] = held->replies[member].locality;
    }
    /* One that has no memory will never leave. After an error, others may be using the board. */
    for (size_t member = 1; !board->group.rank && held->header && member < size; member++)
        if (!opening_error && !held->replies[member].has_memory)
            atomic_fetch_sub(&held->header->visitors, 1);
    free(held->replies);
    if (!is_usable) {
        board_close(board);
        return NULL;
    }
    board->known_finished = allocate(size, sizeof *board->known_finished);
    board->leftovers = allocate(size + BOARD_MOST_NEIGHBORS, sizeof *board->leftovers);
    unsigned slots = slot_count(&held->invitation);
    board->ring.mask = slots - 1;
    board->side_ring = (struct slot_ring){slots, BOARD_SIDE_SLOTS - 1, 0};
    board->audiences = allocate(slots + BOARD_SIDE_SLOTS, sizeof *board->audiences);
    board->call = 1 << (BOARD_PIECE_BITS + BOARD_PHASE_BITS);
    board->crowded = held->invitation.crowded;
    if (size == 2)
        pair_open(board, &held->header->pair_line, held->invitation.reduces_in_line);
    return board;
}

void board_close(struct board *board)
{
    struct held_board *held = (struct held_board *)board;
    free(board->localities);
    free(board->known_finished);
    free(board->leftovers);
    free(board->audiences);
    for (int shape = 0; shape < HIERARCHY_SHAPES; shape++)
        hierarchy_destroy(board->hierarchies[shape]);
    if (held->header && board->group.rank == 0) {
        lock_acquire(&lock);
        list_append(&closed, &held->link);
        free_deserted(2);
        lock_release(&lock);
        return;
    }
    if (held->header) {
        atomic_fetch_sub_explicit(&held->header->visitors, 1, memory_order_release);
        shareable_release(held->attachment);
    }
    free(held);
}

void boards_close(void)
{
    lock_acquire(&lock);
    while (closed.first) {
        struct held_board *held = CONTAINER_OF(closed.first, struct held_board, link);
        list_remove(&closed, &held->link);
        free_closed(held);
    }
    lock_release(&lock);
}
