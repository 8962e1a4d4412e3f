/* Fast boxes go to the senders that are busy now, and messages keep their order as they move. */
// run: 5 WEFT_SHM_RINGS=1
// silent
#include "message/support.h"

#include <stdatomic.h>
#include <unistd.h>

enum { BURST = 600, LONGEST = 5000 };

static int rank, size;
static atomic_int *stage; /* rank 0's, seen with no call of MPI */

/* Every other message is long and answered, so that the two hold shuttles when they part. */
static void converse(int sender)
{
    static char bytes[LONGEST];
    static uint64_t serials[8];
    for (int i = 0; i < BURST && (rank == 0 || rank == sender); i++) {
        uint64_t serial = serials[sender]++;
        int length = serial % 2 ? LONGEST : (int)(serial % 300);
        for (int turn = 0; turn <= (int)(serial % 2); turn++) {
            if (rank == (turn ? 0 : sender)) {
                write_pattern(bytes, length, serial + turn);
                OK(MPI_Send(bytes, length, MPI_BYTE, turn ? sender : 0, 0, WORLD));
            } else {
                OK(MPI_Recv(bytes, length, MPI_BYTE, turn ? 0 : sender, 0, WORLD,
                            MPI_STATUS_IGNORE));
                CHECK_PATTERN(bytes, length, serial + turn);
            }
        }
    }
}

static void poll_once(void)
{
    int flag = 0;
    OK(MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &flag, MPI_STATUS_IGNORE));
}

/* The earlier holders are away, so they cannot give theirs up. */
static void a_late_sender_gets_a_spare(void)
{
    for (int sender = 1; sender < size; sender++) {
        while (*stage < sender - 1)
            usleep(1000);
        struct watch claims = watch_counter("fastboxes_claimed");
        for (int burst = 0; burst < 2; burst++)
            converse(sender);
        long long claimed = end_watch(claims);
        CHECK(rank != sender || claimed == 1);
        if (rank == 0)
            *stage = sender;
    }
}

/* Holders that are idle see that there are too many. Then they talk again. */
static void idle_senders_leave_and_come_back(void)
{
    atomic_int *left = &stage[1];
    while (*left < size - 2) {
        struct watch leavings = watch_counter("fastboxes_left");
        for (int i = 0; i < 1000; i++)
            poll_once();
        int count = (int)end_watch(leavings);
        *left += rank ? count : 0;
    }
    for (int sender = 1; sender < size; sender++)
        converse(sender);
}

int main(void)
{
    rank = start_mpi(MPI_THREAD_SINGLE);
    OK(MPI_Comm_size(WORLD, &size));
    MPI_Win window;
    MPI_Aint bytes = rank ? 0 : 2 * sizeof *stage;
    int unit = 0;
    OK(MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, (void *)&stage, &window));
    memset(stage, 0, bytes);
    OK(MPI_Win_shared_query(window, 0, &bytes, &unit, (void *)&stage));
    OK(MPI_Barrier(WORLD));
    a_late_sender_gets_a_spare();
    idle_senders_leave_and_come_back();
    OK(MPI_Win_free(&window));
    return MPI_Finalize();
}
