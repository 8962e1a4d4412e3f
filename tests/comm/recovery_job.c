/* What each kind of call does when a rank dies, or a communicator is revoked. Scene follows scene
 * on the ranks that are left. */
// run: 20 WEFT_FAULT_TOLERANCE=on
// run: 20 WEFT_FAULT_TOLERANCE=on WEFT_TRANSPORTS=tcp
// run: 3 ONLY_REVOKE=yes
#include "message/support.h"

#include <mpi-ext.h>
#include <signal.h>
#include <unistd.h>

enum { LONG = 300 * KIB };

static MPI_Comm comm;
static int rank, size, victim;
static const char *program;

#define CHECK_FAILED(call) CHECK_ERROR(call, MPIX_ERR_PROC_FAILED)
#define CHECK_REVOKED(call) CHECK_ERROR(call, MPIX_ERR_REVOKED)

/* Unlike a barrier, this ends well for all, even if one dies just after it. */
static void meet(void)
{
    int flag = 1;
    MPIX_Comm_agree(comm, &flag);
}

static void die_if_victim(void)
{
    if (rank == victim)
        raise(SIGKILL);
}

static int count_failed(MPI_Comm in)
{
    MPI_Group failed;
    int count = 0;
    OK(MPIX_Comm_get_failed(in, &failed));
    OK(MPI_Group_size(failed, &count));
    OK(MPI_Group_free(&failed));
    return count;
}

static void await_loss(void)
{
    while (!count_failed(comm))
        continue;
}

static void revocation_ends_all_that_waits(void)
{
    char *bytes = untouched_bytes(LONG);
    int flag = 0, sum = 0;
    MPI_Request requests[4];
    for (int i = 0; i < 8; i++) /* after which a job that need not survive uses shared memory */
        OK(MPI_Barrier(comm));
    if (rank) {
        OK(MPI_Irecv(&flag, 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, &requests[0]));
        OK(MPI_Isend(bytes, LONG, MPI_CHAR, 0, 2, comm, &requests[1]));
        OK(MPI_Issend(bytes, 1, MPI_CHAR, 0, 3, comm, &requests[2]));
        OK(MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm, &requests[3]));
    }
    meet();
    if (rank == 0)
        OK(MPIX_Comm_revoke(comm));
    CHECK_REVOKED(rank % 2 ? MPI_Barrier(comm) : MPI_Probe(0, 4, comm, MPI_STATUS_IGNORE));
    for (int i = 0; rank && i < LENGTH(requests); i++)
        CHECK_REVOKED(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    OK(MPIX_Comm_is_revoked(comm, &flag));
    CHECK(flag);
    MPI_Comm copy;
    CHECK_REVOKED(MPI_Comm_dup(comm, &copy));
    CHECK_REVOKED(MPI_Send(bytes, 1, MPI_CHAR, MPI_PROC_NULL, 0, comm));
    OK(MPI_Isend(bytes, 1, MPI_CHAR, 0, 0, comm, requests));
    CHECK_REVOKED(MPI_Wait(requests, MPI_STATUS_IGNORE));
    free(bytes);
}

static void revocation_reaches_a_communicator_yet_to_be_made(void)
{
    MPI_Comm copy;
    if (rank == 0) {
        OK(MPI_Comm_dup(comm, &copy));
        OK(MPIX_Comm_revoke(copy));
    }
    meet();
    if (rank)
        OK(MPI_Comm_dup(comm, &copy));
    CHECK_REVOKED(MPI_Recv(NULL, 0, MPI_INT, 0, 0, copy, MPI_STATUS_IGNORE));
    OK(MPI_Comm_free(&copy));
    OK(MPI_Barrier(comm));
}

static void revocation_ends_the_making_of_windows_and_files(void)
{
    MPI_Win window;
    MPI_File file;
    meet();
    if (rank == 0)
        OK(MPIX_Comm_revoke(comm));
    else if (rank % 2)
        CHECK_REVOKED(MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, comm, &window));
    else
        CHECK_REVOKED(MPI_File_open(comm, "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
}

static void agreements_may_overlap(void)
{
    int flags[] = {~(1 << rank), ~0, rank ? 6 : 3};
    MPI_Request requests[LENGTH(flags)];
    for (int i = 0; i < LENGTH(flags); i++)
        OK(MPIX_Comm_iagree(comm, &flags[i], &requests[i]));
    OK(MPI_Waitall(LENGTH(flags), requests, MPI_STATUSES_IGNORE));
    CHECK_EQUAL(flags[0], -(1 << size));
    CHECK_EQUAL(flags[1], ~0);
    CHECK_EQUAL(flags[2], 2);
}

static void messages_of_every_protocol_fail(void)
{
    char *bytes = untouched_bytes(LONG);
    int last_word = 0;
    MPI_Request requests[3];
    if (rank != victim) {
        OK(MPI_Isend(bytes, LONG, MPI_CHAR, victim, 0, comm, &requests[0]));
        OK(MPI_Issend(bytes, 1, MPI_CHAR, victim, 0, comm, &requests[1]));
        OK(MPI_Irecv(&last_word, 1, MPI_INT, victim, 0, comm, &requests[2]));
    } else {
        OK(MPI_Send(&rank, 1, MPI_INT, 0, 1, comm));
        OK(MPI_Isend(bytes, LONG, MPI_CHAR, 0, 2, comm, requests));
        OK(MPI_Ssend(NULL, 0, MPI_INT, 0, 3, comm));
    }
    if (rank == 0)
        OK(MPI_Recv(NULL, 0, MPI_INT, victim, 3, comm, MPI_STATUS_IGNORE));
    meet();
    die_if_victim();
    for (int i = 0; i < LENGTH(requests); i++)
        CHECK_FAILED(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    CHECK_FAILED(MPI_Send(bytes, 1, MPI_CHAR, victim, 0, comm));
    CHECK_FAILED(MPI_Probe(victim, 0, comm, MPI_STATUS_IGNORE));
    CHECK_FAILED(MPI_Iprobe(victim, 0, comm, &last_word, MPI_STATUS_IGNORE));
    if (rank == 0) { /* what came whole is still delivered */
        OK(MPI_Recv(&last_word, 1, MPI_INT, victim, 1, comm, MPI_STATUS_IGNORE));
        CHECK_EQUAL(last_word, victim);
        CHECK_FAILED(MPI_Recv(bytes, LONG, MPI_CHAR, victim, 2, comm, MPI_STATUS_IGNORE));
    }
    OK(MPI_Sendrecv_replace(bytes, LONG, MPI_CHAR, (rank + 1) % victim, 4,
                            (rank + victim - 1) % victim, 4, comm, MPI_STATUS_IGNORE));
    free(bytes);
}

static void a_wildcard_waits_for_acknowledgement(void)
{
    int value = 0, flag = 1, index = -1, count = 0;
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Status statuses[2];
    OK(MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &requests[1]));
    die_if_victim();
    CHECK_ERROR(MPI_Wait(&requests[1], statuses), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_ERROR(MPI_Test(&requests[1], &flag, statuses), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK(!flag);
    CHECK_ERROR(MPI_Waitany(2, requests, &index, statuses), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_EQUAL(index, 1);
    CHECK_ERROR(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    CHECK(!statuses[0].MPI_ERROR && statuses[1].MPI_ERROR == MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_ERROR(MPI_Waitsome(2, requests, &count, &index, statuses), MPI_ERR_IN_STATUS);
    CHECK(count == 1 && index == 1 && statuses[0].MPI_ERROR == MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_FAILED(MPI_Recv(&count, 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, statuses));
    CHECK_FAILED(MPI_Probe(MPI_ANY_SOURCE, 1, comm, statuses));
    meet();
    OK(MPIX_Comm_ack_failed(comm, 0, &count));
    CHECK_EQUAL(count, 0);
    OK(MPIX_Comm_ack_failed(comm, size, &count));
    CHECK_EQUAL(count, 1);
    OK(MPI_Send(&size, 1, MPI_INT, (rank + 1) % victim, 0, comm));
    OK(MPI_Wait(&requests[1], statuses));
    CHECK_EQUAL(value, size);
}

static void an_agreement_fails_until_all_acknowledge(void)
{
    int flag = ~(1 << rank), lost = -1;
    MPI_Group acknowledged, all;
    die_if_victim();
    CHECK_FAILED(MPIX_Comm_agree(comm, &flag));
    CHECK_EQUAL(flag, -(1 << victim));
    if (rank != 1)
        OK(MPIX_Comm_failure_ack(comm));
    CHECK_FAILED(MPIX_Comm_agree(comm, &flag));
    OK(MPIX_Comm_failure_ack(comm));
    OK(MPIX_Comm_agree(comm, &flag));
    OK(MPIX_Comm_failure_get_acked(comm, &acknowledged));
    OK(MPI_Comm_group(comm, &all));
    OK(MPI_Group_translate_ranks(acknowledged, 1, (int[]){0}, all, &lost));
    CHECK_EQUAL(lost, victim);
    OK(MPI_Group_free(&acknowledged));
    OK(MPI_Group_free(&all));
}

static void an_agreement_outlives_its_root(void)
{
    int flag = 5;
    MPI_Request request;
    if (rank != 1)
        OK(MPIX_Comm_iagree(comm, &flag, &request));
    victim = 0;
    die_if_victim();
    if (rank == 1) {
        await_loss();
        flag = 4;
        OK(MPIX_Comm_iagree(comm, &flag, &request));
    }
    CHECK_FAILED(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQUAL(flag, 4);
}

static void collectives_fail(void)
{
    int sum = 0;
    MPI_Request persistent, request;
    MPI_Comm part;
    OK(MPI_Allreduce_init(&rank, &sum, 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &persistent));
    die_if_victim();
    OK(MPI_Ibarrier(comm, &request));
    CHECK_FAILED(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm));
    CHECK_FAILED(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_Start(&persistent));
    CHECK_FAILED(MPI_Wait(&persistent, MPI_STATUS_IGNORE));
    OK(MPI_Request_free(&persistent));
    CHECK_FAILED(MPI_Bcast(&sum, 1, MPI_INT, 0, comm));
    CHECK_FAILED(MPI_Comm_split(comm, 0, 0, &part));
    CHECK(part == MPI_COMM_NULL);
}

static void partitions_fail(void)
{
    int words[2] = {0};
    MPI_Request request;
    die_if_victim();
    OK(MPI_Precv_init(words, 2, 1, MPI_INT, victim, 0, comm, MPI_INFO_NULL, &request));
    OK(MPI_Start(&request));
    CHECK_FAILED(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_Request_free(&request));
    OK(MPI_Psend_init(words, 2, 1, MPI_INT, victim, 0, comm, MPI_INFO_NULL, &request));
    OK(MPI_Start(&request));
    OK(MPI_Pready_range(0, 1, request));
    CHECK_FAILED(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_Request_free(&request));
}

static MPI_Win new_window(void)
{
    MPI_Win window;
    void *memory;
    OK(MPI_Win_allocate(LONG, 1, MPI_INFO_NULL, comm, &memory, &window));
    OK(MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN));
    return window;
}

static void a_lock_fails_with_its_holder(void)
{
    MPI_Win window = new_window();
    if (rank == victim)
        OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window));
    meet();
    die_if_victim();
    CHECK_FAILED(rank % 2 ? MPI_Win_lock_all(0, window)
                          : MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window));
    CHECK_FAILED(MPI_Win_fence(0, window));
    CHECK_FAILED(MPI_Win_unlock_all(window));
    CHECK_FAILED(MPI_Win_complete(window));
    OK(MPI_Win_free(&window));
    CHECK(window == MPI_WIN_NULL);
}

static void epochs_fail(void)
{
    MPI_Win exposed = new_window(), read = new_window();
    MPI_Group all;
    char *bytes = untouched_bytes(LONG);
    int error = MPI_SUCCESS;
    OK(MPI_Comm_group(comm, &all));
    OK(MPI_Win_post(all, 0, exposed));
    OK(MPI_Win_lock_all(0, read));
    meet();
    die_if_victim();
    for (int i = 0; !error; i++) {
        MPI_Request request;
        int count = i % 2 ? LONG : 8;
        error = MPI_Rget(bytes, count, MPI_CHAR, victim, 0, count, MPI_CHAR, read, &request);
        error = error ? error : MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    CHECK_FAILED(error);
    CHECK_FAILED(MPI_Win_wait(exposed));
    CHECK_FAILED(MPI_Win_start(all, 0, exposed));
    OK(MPI_Win_free(&exposed));
    OK(MPI_Win_free(&read));
    OK(MPI_Group_free(&all));
    free(bytes);
}

static void a_file_keeps_its_independent_calls(void)
{
    char path[] = "/tmp/weft-recovery-XXXXXX";
    MPI_File file;
    int value = 0;
    if (rank == 0)
        close(mkstemp(path));
    OK(MPI_Bcast(path, sizeof path, MPI_CHAR, 0, comm));
    OK(MPI_File_open(comm, path, MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    meet();
    if (rank == 0)
        unlink(path);
    die_if_victim();
    MPI_Offset own = rank * (MPI_Offset)sizeof rank;
    CHECK_FAILED(MPI_File_write_at_all(file, own, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_FAILED(MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_FAILED(MPI_File_sync(file));
    OK(MPI_File_write_at(file, own, &size, 1, MPI_INT, MPI_STATUS_IGNORE));
    OK(MPI_File_read_at(file, own, &value, 1, MPI_INT, MPI_STATUS_IGNORE));
    CHECK_EQUAL(value, size);
    OK(MPI_File_close(&file));
}

static void an_intercommunicator_shrinks(void)
{
    MPI_Comm side, inter, shrunk;
    int is_upper = rank >= 2, flag = is_upper ? 6 : 3, remote_size = 0;
    MPI_Request request;
    OK(MPI_Comm_split(comm, is_upper, 0, &side));
    OK(MPI_Intercomm_create(side, 0, comm, is_upper ? 0 : 2, 0, &inter));
    meet();
    die_if_victim();
    CHECK_FAILED(MPI_Barrier(inter));
    CHECK_FAILED(MPIX_Comm_agree(inter, &flag));
    CHECK_EQUAL(flag, is_upper ? 3 : 6);
    OK(MPIX_Comm_ishrink(inter, &shrunk, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_Comm_remote_size(shrunk, &remote_size));
    CHECK_EQUAL(remote_size, is_upper ? 2 : size - 3);
    OK(MPI_Barrier(shrunk));
    OK(MPI_Comm_free(&shrunk));
    OK(MPI_Comm_disconnect(&inter));
    OK(MPI_Comm_free(&side));
}

static void an_abort_of_itself_is_a_loss(void)
{
    if (rank == victim)
        MPI_Abort(MPI_COMM_SELF, 3);
    CHECK_FAILED(MPI_Barrier(comm));
}

/* The first of two newcomers dies in turn. */
static void join_newcomers(MPI_Comm inter, int is_newcomer)
{
    MPI_Comm merged, shrunk;
    int count = 0;
    OK(MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN));
    OK(MPI_Intercomm_merge(inter, is_newcomer, &merged));
    OK(MPIX_Comm_agree(merged, &count));
    if (is_newcomer && rank_in(WORLD) == 0)
        raise(SIGKILL);
    CHECK_FAILED(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, merged, MPI_STATUS_IGNORE));
    OK(MPIX_Comm_shrink(merged, &shrunk));
    OK(MPI_Allreduce(&(int){1}, &count, 1, MPI_INT, MPI_SUM, shrunk));
    CHECK_EQUAL(count, size_of(merged) - 1);
    OK(MPI_Comm_free(&shrunk));
    OK(MPI_Comm_free(&merged));
    OK(MPI_Comm_disconnect(&inter));
}

static void survivors_spawn_replacements(void)
{
    MPI_Comm survivors, inter;
    die_if_victim();
    OK(MPIX_Comm_shrink(comm, &survivors));
    OK(MPI_Comm_spawn(program, MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, survivors, &inter,
                      MPI_ERRCODES_IGNORE));
    join_newcomers(inter, 0);
    OK(MPI_Comm_free(&survivors));
}

static void a_spawn_fails_if_a_child_dies_first(void)
{
    MPI_Comm inter;
    for (int first = 0; first < 2; first++) {
        const char *commands[] = {first ? "/bin/sh" : program, first ? program : "/bin/sh"};
        char *suicide[] = {"-c", "kill -9 $$", NULL}, *none[] = {NULL};
        char **arguments[] = {first ? suicide : none, first ? none : suicide};
        CHECK_ERROR(MPI_Comm_spawn_multiple(2, (char **)commands, arguments, (int[]){1, 1},
                                            (MPI_Info[]){MPI_INFO_NULL, MPI_INFO_NULL}, 0, comm,
                                            &inter, MPI_ERRCODES_IGNORE),
                    MPI_ERR_SPAWN);
    }
}

#define SCENE(function, deaths)     \
    {                               \
#function, function, deaths \
    }

static const struct {
    const char *name;
    void (*play)(void);
    int deaths;
} scenes[] = {
    SCENE(revocation_ends_all_that_waits, 0),
    SCENE(revocation_reaches_a_communicator_yet_to_be_made, 0),
    SCENE(revocation_ends_the_making_of_windows_and_files, 0),
    SCENE(agreements_may_overlap, 0),
    SCENE(messages_of_every_protocol_fail, 1),
    SCENE(a_wildcard_waits_for_acknowledgement, 1),
    SCENE(an_agreement_fails_until_all_acknowledge, 1),
    SCENE(an_agreement_outlives_its_root, 1),
    SCENE(collectives_fail, 1),
    SCENE(partitions_fail, 1),
    SCENE(a_lock_fails_with_its_holder, 1),
    SCENE(epochs_fail, 1),
    SCENE(a_file_keeps_its_independent_calls, 1),
    SCENE(an_intercommunicator_shrinks, 1),
    SCENE(an_abort_of_itself_is_a_loss, 1),
    SCENE(survivors_spawn_replacements, 1),
    SCENE(a_spawn_fails_if_a_child_dies_first, 0),
};

static void play_scenes(void)
{
    int *survives = NULL, flag = 0;
    OK(MPI_Comm_get_attr(WORLD, MPIX_FT, &survives, &flag));
    CHECK(flag && *survives == !getenv("ONLY_REVOKE"));
    OK(MPI_Comm_dup(WORLD, &comm));
    for (int i = 0; i < LENGTH(scenes) && (*survives || !scenes[i].deaths); i++) {
        MPI_Comm survivors;
        rank = rank_in(comm);
        size = size_of(comm);
        victim = size - 1;
        scenes[i].play();
        OK(MPIX_Comm_shrink(comm, &survivors));
        /* A rank that fails a check is lost too. */
        if (size_of(survivors) != size - scenes[i].deaths) {
            fprintf(stderr, "%s has left %d of %d\n", scenes[i].name, size_of(survivors), size);
            MPI_Abort(WORLD, 1);
        }
        OK(MPI_Comm_free(&comm));
        comm = survivors;
    }
    OK(MPI_Comm_free(&comm));
    OK(MPIX_Comm_revoke(WORLD)); /* which MPI_Finalize must bear */
}

int main(int argc, char **argv)
{
    MPI_Comm parent;
    program = argv[0];
    MPI_Init(&argc, &argv);
    OK(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN));
    OK(MPI_Comm_get_parent(&parent));
    if (parent == MPI_COMM_NULL)
        play_scenes();
    else
        join_newcomers(parent, 1);
    return MPI_Finalize();
}
