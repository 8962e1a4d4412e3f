/* After any history of constructors, every communicator carries only its own messages, and none of
 * Weft's. Tags and counts are small and alike, since those are what a careless hash confuses. */
// run: 2
// run: 4
#include "check.h"
#include "random.h"

#define WORLD MPI_COMM_WORLD

enum { STEPS = 600, RELATED_TAGS = 127, CONSTRUCTORS = 10 };

static int rank, size, made;
static MPI_Comm comms[STEPS + 3 * RELATED_TAGS + 1];
static MPI_Group world, halves[2];

static MPI_Comm from_group(const char *tag)
{
    MPI_Comm comm;
    MPI_Comm_create_from_group(world, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    return comm;
}

static MPI_Comm merged(MPI_Comm across)
{
    MPI_Comm comm;
    MPI_Barrier(across);
    MPI_Intercomm_merge(across, rank >= size / 2, &comm);
    MPI_Comm_free(&across);
    return comm;
}

/* Every result has the ranks of the world, in its order. */
static MPI_Comm construct(int constructor, MPI_Comm parent, int number, const char *tag)
{
    int side = rank >= size / 2;
    MPI_Comm comm, part;
    switch (constructor) {
    case 0:
        MPI_Comm_dup(parent, &comm);
        return comm;
    case 1:
        MPI_Comm_split(parent, number, 0, &comm);
        return comm;
    case 2:
        MPI_Comm_create(parent, world, &comm);
        return comm;
    case 3:
        MPI_Comm_create_group(parent, world, number, &comm);
        return comm;
    case 4:
        return from_group(tag);
    case 5:
        MPI_Cart_create(parent, 1, &size, (int[]){0}, 0, &part);
        MPI_Cart_sub(part, (int[]){1}, &comm);
        MPI_Comm_free(&part);
        return comm;
    case 6:
    case 7:
        if (constructor == 6)
            MPI_Comm_split(parent, side, 0, &part);
        else
            MPI_Comm_create_group(parent, halves[side], number, &part);
        MPI_Intercomm_create(part, 0, parent, side ? 0 : size / 2, number, &comm);
        MPI_Comm_free(&part);
        return merged(comm);
    case 8:
        MPI_Intercomm_create_from_groups(halves[side], 0, halves[!side], 0, tag, MPI_INFO_NULL,
                                         MPI_ERRORS_ARE_FATAL, &comm);
        return merged(comm);
    default:
        MPI_Dist_graph_create(parent, 1, &rank, (int[]){1}, (int[]){0}, MPI_UNWEIGHTED,
                              MPI_INFO_NULL, 0, &comm);
        return comm;
    }
}

/* Receives that accept anything are pending meanwhile. */
static void take_random_step(uint64_t *seed)
{
    MPI_Comm parent = comms[made - 1 - random_below(seed, random_below(seed, 2) ? made : 1)];
    char tag[4] = "";
    for (int i = (int)random_below(seed, 4); i-- > 0;)
        tag[i] = (char)(1 + random_below(seed, 3));
    int stray[64], cancelled = 0;
    MPI_Request wildcard;
    MPI_Status status;
    MPI_Irecv(stray, 64, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, parent, &wildcard);
    int number = (int)random_below(seed, 3);
    comms[made++] = construct((int)random_below(seed, CONSTRUCTORS), parent, number, tag);
    MPI_Cancel(&wildcard);
    MPI_Wait(&wildcard, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
}

/* The nth use of a tag, its first child, and the tag with n as one more character. */
static void use_related_tags(void)
{
    for (int n = 1; n <= RELATED_TAGS; n++) {
        comms[made++] = from_group("solver");
        MPI_Comm_dup(comms[made - 1], &comms[made]);
        made++;
        comms[made++] = from_group((char[]){'s', 'o', 'l', 'v', 'e', 'r', (char)n, 0});
    }
}

static void check_that_each_keeps_its_own(void)
{
    MPI_Barrier(WORLD);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int i = 0; i < made; i++)
        MPI_Bsend(&i, 1, MPI_INT, (rank + 1) % size, 0, comms[i]);
    for (int i = made; i-- > 0;) {
        int received = -1, more = 1;
        MPI_Recv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], MPI_STATUS_IGNORE);
        CHECK_EQUAL(received, i);
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], &more, MPI_STATUS_IGNORE);
        CHECK(!more);
    }
}

int main(void)
{
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD);
    size = size_of(WORLD);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_range_incl(world, 1, (int[][3]){{0, size / 2 - 1, 1}}, &halves[0]);
    MPI_Group_difference(world, halves[0], &halves[1]);
    comms[made++] = WORLD;
    uint64_t seed = (uint64_t)size;
    for (int step = 0; step < STEPS; step++)
        take_random_step(&seed);
    use_related_tags();
    check_that_each_keeps_its_own();
    while (--made)
        MPI_Comm_free(&comms[made]);
    MPI_Group_free(&halves[0]);
    MPI_Group_free(&halves[1]);
    MPI_Group_free(&world);
    return MPI_Finalize();
}
