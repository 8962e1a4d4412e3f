/* Every constructor gives the right members in the right order, under a context of its own. */
// run: 1
// run: 2
// run: 3
// run: 5
// run: 3 WEFT_TRANSPORTS=tcp
#include "check.h"
#include "random.h"

#include <string.h>

enum { MOST = 8 };

static int rank, size;
static MPI_Group world;

/* The world ranks of those whom `comm` addresses must be `expected`. Frees it. */
static void check_members(MPI_Comm comm, const int *expected, int count)
{
    int inter = 0;
    int addressed = size_of(comm);
    MPI_Comm_test_inter(comm, &inter);
    if (inter)
        MPI_Comm_remote_size(comm, &addressed);
    CHECK_EQUAL(addressed, count);
    int found[MOST];
    MPI_Allgather(&rank, 1, MPI_INT, found, 1, MPI_INT, comm);
    MPI_Request requests[MOST];
    for (int i = 0; i < count; i++)
        MPI_Isend(&rank, 1, MPI_INT, i, 0, comm, &requests[i]);
    for (int i = 0; i < count; i++) {
        int sender = -1;
        MPI_Status status;
        MPI_Recv(&sender, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
        CHECK_EQUAL(sender, expected[status.MPI_SOURCE]);
        CHECK_EQUAL(found[i], expected[i]);
    }
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    MPI_Comm_free(&comm);
}

/* World ranks from `first`, `step` apart. Returns how many. */
static int list_ranks(int *ranks, int first, int step)
{
    int count = 0;
    for (int each = first; each >= 0 && each < size; each += step)
        ranks[count++] = each;
    return count;
}

static void check_stride(MPI_Comm comm, int first, int step)
{
    int expected[MOST];
    check_members(comm, expected, list_ranks(expected, first, step));
}

static MPI_Group group_of_stride(int first, int step)
{
    int ranks[MOST];
    MPI_Group group;
    MPI_Group_incl(world, list_ranks(ranks, first, step), ranks, &group);
    return group;
}

static void test_random_split(uint64_t *seed)
{
    int colors[MOST] = {0};
    int keys[MOST] = {0};
    static const int some_keys[] = {INT32_MIN, -1, 0, INT32_MAX};
    for (int i = 0; i < size; i++) {
        colors[i] = random_below(seed, 5) ? (int)random_below(seed, 2) : MPI_UNDEFINED;
        keys[i] = some_keys[random_below(seed, 4)];
    }
    MPI_Comm part;
    MPI_Comm_split(MPI_COMM_WORLD, colors[rank], keys[rank], &part);
    CHECK_EQUAL(part == MPI_COMM_NULL, colors[rank] == MPI_UNDEFINED);
    int expected[MOST];
    int count = 0;
    for (int k = 0; k < 4; k++)
        for (int i = 0; i < size; i++)
            if (colors[i] == colors[rank] && keys[i] == some_keys[k])
                expected[count++] = i;
    if (part != MPI_COMM_NULL)
        check_members(part, expected, count);
}

static void test_split_by_hardware(void)
{
    MPI_Comm part;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &part);
    const char *transports = getenv("WEFT_TRANSPORTS");
    if (transports && !strstr(transports, "shm"))
        check_members(part, &rank, 1);
    else
        check_stride(part, size - 1, -1);

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_hw_resource_type", "hwloc://Machine");
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &part);
    check_stride(part, 0, 1);
    MPI_Info_set(info, "mpi_hw_resource_type", "abacus");
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &part);
    CHECK(part == MPI_COMM_NULL);
    MPI_Info_free(&info);

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_UNGUIDED, 0, MPI_INFO_NULL, &part);
    if (part != MPI_COMM_NULL) {
        CHECK(size_of(part) < size);
        MPI_Comm_free(&part);
    }
}

/* Twice each, because the same arguments must not give the same context. */
static void test_communicators_of_groups(void)
{
    MPI_Group half = group_of_stride(rank % 2, 2);
    MPI_Comm comms[6];
    for (int i = 0; i < 6; i += 3) {
        MPI_Comm_create(MPI_COMM_WORLD, half, &comms[i]);
        MPI_Comm_create_group(MPI_COMM_WORLD, half, 7, &comms[i + 1]);
        MPI_Comm_create_from_group(half, "half", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL,
                                   &comms[i + 2]);
    }
    for (int i = 0; i < 6; i++)
        check_stride(comms[i], rank % 2, 2);
    MPI_Group_free(&half);
}

static void test_intercommunicators(void)
{
    int side = rank % 2;
    MPI_Comm half;
    MPI_Comm inter;
    MPI_Comm other;
    MPI_Comm_split(MPI_COMM_WORLD, side, rank, &half);
    int last_of_other_side = size - 1 - (size - 1 + !side) % 2;
    MPI_Intercomm_create(half, size_of(half) - 1, MPI_COMM_WORLD, last_of_other_side, 3, &inter);

    MPI_Comm_dup(inter, &other);
    int likeness = 0;
    MPI_Comm_compare(inter, other, &likeness);
    CHECK_EQUAL(likeness, MPI_CONGRUENT);
    check_stride(other, !side, 2);
    MPI_Comm_split(inter, 0, -rank, &other);
    check_stride(other, last_of_other_side, -2);

    MPI_Group leader = group_of_stride(side, MOST);
    MPI_Comm_create(inter, leader, &other);
    CHECK_EQUAL(other == MPI_COMM_NULL, rank > 1);
    if (rank <= 1)
        check_stride(other, !side, MOST);
    MPI_Group_free(&leader);

    int expected[MOST];
    list_ranks(expected + list_ranks(expected, 1, 2), 0, 2);
    /* Often enough for the larger side alone to move its own collectives to shared memory. */
    for (int round = 0; round < 8; round++) {
        MPI_Intercomm_merge(inter, !side, &other);
        check_members(other, expected, size);
    }

    MPI_Group ours = group_of_stride(side, 2);
    MPI_Group theirs = group_of_stride(!side, 2);
    MPI_Intercomm_create_from_groups(ours, 0, theirs, 0, "sides", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &other);
    check_stride(other, !side, 2);
    MPI_Group_free(&ours);
    MPI_Group_free(&theirs);
    MPI_Comm_free(&half);
    MPI_Comm_disconnect(&inter);
}

/* The last messages are received first, and some arrive before their communicator exists. */
static void test_many_live_communicators(void)
{
    enum { MANY = 100000, USED_EVERY = 1000 };
    MPI_Comm *comms = malloc(MANY * sizeof(MPI_Comm));
    for (int i = 0; i < MANY; i++) {
        MPI_Comm_dup(i % 2 ? comms[i - 1] : MPI_COMM_WORLD, &comms[i]);
        if (i % USED_EVERY == 0)
            MPI_Send(&i, 1, MPI_INT, (rank + 1) % size, 0, comms[i]);
    }
    for (int i = MANY - 1; i >= 0; i--) {
        if (i % USED_EVERY == 0) {
            int sent = -1;
            MPI_Recv(&sent, 1, MPI_INT, MPI_ANY_SOURCE, 0, comms[i], MPI_STATUS_IGNORE);
            MPI_Allreduce(MPI_IN_PLACE, &sent, 1, MPI_INT, MPI_SUM, comms[i]);
            CHECK_EQUAL(sent, i * size);
        }
        MPI_Comm_free(&comms[i]);
    }
    free(comms);
}

static void check_hint(MPI_Comm comm, const char *key, const char *expected)
{
    MPI_Info info;
    char value[16] = "absent";
    int flag = 0;
    MPI_Comm_get_info(comm, &info);
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &flag);
    CHECK(strcmp(value, expected) == 0);
    MPI_Info_free(&info);
}

static void test_hints(void)
{
    MPI_Info info;
    MPI_Comm hinted;
    MPI_Comm copy;
    MPI_Request request;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "True");
    MPI_Info_set(info, "unheard_of", "true");
    MPI_Comm_idup_with_info(MPI_COMM_WORLD, info, &hinted, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_dup(hinted, &copy);
    check_hint(hinted, "mpi_assert_no_any_tag", "true");
    check_hint(hinted, "unheard_of", "absent");
    check_hint(copy, "mpi_assert_no_any_tag", "false");
    MPI_Info_free(&info);
    MPI_Comm_free(&hinted);
    check_stride(copy, 0, 1);
}

static void test_refusals(void)
{
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Comm_free(&comm), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Comm_split(MPI_COMM_WORLD, -5, 0, &comm), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Intercomm_merge(MPI_COMM_WORLD, 0, &comm), MPI_ERR_COMM);
    /* Only the leader can see this one, and the others must not wait for it for ever. */
    CHECK_ERROR(MPI_Intercomm_create(MPI_COMM_WORLD, 0, MPI_COMM_WORLD, size, 0, &comm),
                MPI_ERR_RANK);
    if (size > 1)
        CHECK_ERROR(MPI_Comm_create(MPI_COMM_SELF, world, &comm), MPI_ERR_GROUP);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    uint64_t seed = 1;
    for (int round = 0; round < 30; round++)
        test_random_split(&seed);
    test_split_by_hardware();
    test_communicators_of_groups();
    if (size > 1)
        test_intercommunicators();
    if (size == 2)
        test_many_live_communicators();
    test_hints();
    test_refusals();
    MPI_Group_free(&world);
    return MPI_Finalize();
}
