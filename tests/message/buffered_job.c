/* With so low an eager limit, a message stays in the attached buffer until it is received. */
// run: 2 WEFT_EAGER_LIMIT=64
#include "message/support.h"

enum { BYTES = 1001, OVERHEAD = 96 /* the least that any ABI promises */ };

static int rank, peer;

static int send_numbered(int number, int bytes, MPI_Comm comm)
{
    void *data = patterned_bytes(bytes, number);
    int error = MPI_Bsend(data, bytes, MPI_BYTE, peer, number, comm);
    memset(data, 0, bytes);
    free(data);
    return error;
}

static void receive_numbered(int number, int bytes, MPI_Comm comm)
{
    void *data = untouched_bytes(bytes);
    OK(MPI_Recv(data, bytes, MPI_BYTE, peer, number, comm, MPI_STATUS_IGNORE));
    CHECK_PATTERN(data, bytes, number);
    free(data);
}

static void detach(void *expected, int expected_size)
{
    void *memory = NULL;
    int size = -1;
    OK(MPI_Buffer_detach(&memory, &size));
    CHECK(memory == expected);
    CHECK_EQUAL(size, expected_size);
}

static void promised_room_suffices_at_any_alignment(void)
{
    enum { COUNT = 5, SIZE = COUNT * (BYTES + OVERHEAD) };
    for (int offset = 0; offset < 8; offset++) {
        unsigned char *memory = untouched_bytes(SIZE + offset);
        OK(MPI_Buffer_attach(memory + offset, SIZE));
        for (int i = 0; i < COUNT; i++)
            OK(send_numbered(i, BYTES, WORLD));
        CHECK_ERROR(send_numbered(COUNT, BYTES, WORLD), MPI_ERR_BUFFER);
        OK(MPI_Barrier(WORLD));
        for (int i = COUNT - 1; i >= 0; i--)
            receive_numbered(i, BYTES, WORLD);
        detach(memory + offset, SIZE);
        CHECK_EQUAL(memory[SIZE + offset], UNTOUCHED);
        free(memory);
    }
}

/* Messages are received in a random order, and each leaves a gap that the next must find. */
static void room_is_reused_in_any_order(void)
{
    enum { COUNT = 8, SIZE = COUNT * (BYTES + 48) + 8 };
    static char memory[SIZE];
    uint64_t state = 3;
    int held[COUNT];
    OK(MPI_Buffer_attach(memory, SIZE));
    for (int i = 0; i < COUNT; i++)
        OK(send_numbered(held[i] = i, BYTES, WORLD));
    for (int number = COUNT; number < 200; number++) {
        int *slot = &held[random_below(&state, COUNT)];
        receive_numbered(*slot, BYTES, WORLD);
        while (send_numbered(*slot = number, BYTES, WORLD) != MPI_SUCCESS)
            continue;
    }
    for (int i = 0; i < COUNT; i++)
        receive_numbered(held[i], BYTES, WORLD);
    detach(memory, SIZE);
}

static void misuse_is_refused(void)
{
    char memory[200];
    MPI_Request request;
    CHECK_ERROR(send_numbered(0, 1, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Ibsend(memory, 1, MPI_BYTE, peer, 0, WORLD, &request), MPI_ERR_BUFFER);
    OK(MPI_Bsend(memory, 1, MPI_BYTE, MPI_PROC_NULL, 0, WORLD));
    OK(MPI_Bsend_init(memory, 1, MPI_BYTE, peer, 0, WORLD, &request));
    CHECK_ERROR(MPI_Start(&request), MPI_ERR_BUFFER);
    OK(MPI_Request_free(&request));
    CHECK_ERROR(MPI_Buffer_attach(NULL, 100), MPI_ERR_BUFFER);
    OK(MPI_Buffer_flush());
    OK(MPI_Buffer_attach(memory, sizeof memory));
    CHECK_ERROR(MPI_Buffer_attach(memory, sizeof memory), MPI_ERR_BUFFER);
    detach(memory, sizeof memory);
    detach(NULL, 0);
}

static void flush_waits_only_for_earlier_messages(void)
{
    MPI_Request flush;
    OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    OK(send_numbered(0, MIB, WORLD));
    OK(send_numbered(1, BYTES, WORLD));
    OK(MPI_Buffer_iflush(&flush));
    OK(send_numbered(2, BYTES, WORLD));
    OK(send_numbered(3, BYTES, WORLD));
    receive_numbered(1, BYTES, WORLD);
    receive_numbered(2, BYTES, WORLD);
    OK(MPI_Barrier(WORLD));
    CHECK(stays_pending(flush));
    OK(MPI_Barrier(WORLD));
    receive_numbered(0, MIB, WORLD);
    OK(MPI_Wait(&flush, MPI_STATUS_IGNORE));
    OK(MPI_Barrier(WORLD));
    receive_numbered(3, BYTES, WORLD);
    OK(MPI_Buffer_flush());
    detach(MPI_BUFFER_AUTOMATIC, 0);
}

static MPI_Comm comm_of_session(MPI_Session session)
{
    MPI_Group group;
    MPI_Comm whole, copy;
    OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
    OK(MPI_Comm_create_from_group(group, "buffers", MPI_INFO_NULL, MPI_ERRORS_RETURN, &whole));
    OK(MPI_Comm_dup(whole, &copy));
    OK(MPI_Comm_free(&whole));
    OK(MPI_Group_free(&group));
    return copy;
}

/* Each buffer holds one message, and a full one is not passed over for the next. */
static void nearest_buffer_is_used(void)
{
    static char memory[3][BYTES + OVERHEAD];
    MPI_Session session;
    MPI_Request flushes[2];
    void *detached = NULL;
    int size = 0;
    OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    MPI_Comm comm = comm_of_session(session);
    OK(MPI_Buffer_attach(memory[0], sizeof *memory));
    OK(send_numbered(0, BYTES, comm));
    OK(MPI_Session_attach_buffer(session, memory[1], sizeof *memory));
    CHECK_ERROR(send_numbered(1, BYTES, WORLD), MPI_ERR_BUFFER);
    OK(send_numbered(1, BYTES, comm));
    OK(MPI_Comm_attach_buffer(comm, memory[2], sizeof *memory));
    OK(send_numbered(2, BYTES, comm));
    CHECK_ERROR(send_numbered(3, BYTES, comm), MPI_ERR_BUFFER);
    OK(MPI_Session_iflush_buffer(session, &flushes[0]));
    OK(MPI_Comm_iflush_buffer(comm, &flushes[1]));
    CHECK(stays_pending(flushes[0]) && stays_pending(flushes[1]));
    OK(MPI_Barrier(WORLD));
    for (int i = 0; i < 3; i++)
        receive_numbered(i, BYTES, comm);
    OK(MPI_Comm_flush_buffer(comm));
    OK(MPI_Session_flush_buffer(session));
    OK(MPI_Waitall(2, flushes, MPI_STATUSES_IGNORE));
    OK(MPI_Session_detach_buffer(session, &detached, &size));
    CHECK(detached == memory[1] && size == sizeof *memory);
    OK(MPI_Comm_detach_buffer(comm, &detached, &size));
    CHECK(detached == memory[2] && size == sizeof *memory);
    detach(memory[0], sizeof *memory);
    OK(MPI_Comm_free(&comm));
    OK(MPI_Session_finalize(&session));
}

static void freeing_a_communicator_empties_its_buffer(void)
{
    static char memory[BYTES + OVERHEAD];
    MPI_Comm comm;
    OK(MPI_Comm_dup(WORLD, &comm));
    OK(MPI_Comm_attach_buffer(comm, memory, sizeof memory));
    if (rank == 0)
        OK(send_numbered(0, BYTES, comm));
    else
        receive_numbered(0, BYTES, comm);
    OK(MPI_Comm_free(&comm));
    memset(memory, 0, sizeof memory);
}

int main(void)
{
    static void (*const cases[])(void) = {
        promised_room_suffices_at_any_alignment,
        room_is_reused_in_any_order,
        misuse_is_refused,
        flush_waits_only_for_earlier_messages,
        nearest_buffer_is_used,
        freeing_a_communicator_empties_its_buffer,
    };
    rank = start_mpi(MPI_THREAD_SINGLE);
    peer = 1 - rank;
    run_cases(cases, LENGTH(cases));

    /* MPI_Finalize delivers what is still buffered. */
    OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    if (rank == 0)
        OK(send_numbered(0, MIB, WORLD));
    else
        receive_numbered(0, MIB, WORLD);
    return MPI_Finalize();
}
