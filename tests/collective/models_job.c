/* Every collective, in every form, against a naive model, on each number of ranks up to the job's.
 * The cases are drawn from a seed, the same on all ranks. An argument multiplies their number. With
 * a second, there are only those that cross hosts in segments. */
// run: 9
// run: 9 WEFT_SHARED_COLLECTIVES=off
// run: 2
#include "check.h"
#include "random.h"

#include <stdbool.h>
#include <string.h>

enum { MOST_RANKS = 300, UNTOUCHED = 0x5a, SEGMENTED_WORDS = 1 << 17 };
enum form { BLOCKING, NONBLOCKING, PERSISTENT };

/* A case. In an intercommunicator, `peers` is the remote size; `side` tells the groups apart. */
static MPI_Comm comm;
static int rank, size, peers, side, inter;
static enum form form;
static MPI_Request request = MPI_REQUEST_NULL;
static int count, root, pass;
static bool is_root, has_share, in_place, irregular;
static bool only_segments;
static uint64_t salt;
static MPI_Datatype gapped;
static MPI_Op compose;

#define RUN(blocking, nonblocking, ...)                                        \
    do {                                                                       \
        if (form == BLOCKING)                                                  \
            MPI_##blocking(__VA_ARGS__, comm);                                 \
        else if (form == NONBLOCKING)                                          \
            MPI_##nonblocking(__VA_ARGS__, comm, &request);                    \
        else if (request == MPI_REQUEST_NULL)                                  \
            MPI_##blocking##_init(__VA_ARGS__, comm, MPI_INFO_NULL, &request); \
        finish();                                                              \
    } while (0)

static void finish(void)
{
    if (form == PERSISTENT)
        MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
}

/* Words of 8 bytes, which may have a gap after each, in blocks which may have gaps between them. */
static struct buffer {
    uint64_t *words;
    int64_t length;
    int stride, counts[MOST_RANKS], starts[MOST_RANKS], byte_starts[MOST_RANKS];
    MPI_Datatype type, types[MOST_RANKS];
} out, in;

static uint64_t *expected;

static uint64_t mix(uint64_t a, uint64_t b)
{
    uint64_t state = salt + a * 1000003 + b;
    return random_next(&state);
}

/* Word `index` of what rank `from` of group `group` has for rank `to`. */
static uint64_t word(int group, int from, int to, int64_t index)
{
    return salt * (uint64_t)(pass + 1) + ((uint64_t)(group + 2L * from + 1000L * to) << 40) +
           (uint64_t)index * 0x100000003U;
}

/* Symmetric, as an all-to-all in place needs. */
static int count_between(int first, int second)
{
    uint64_t drawn = mix((uint64_t)first + (uint64_t)second, (uint64_t)first * (uint64_t)second);
    return !irregular ? count : drawn % 4 ? (int)(drawn / 4 % (uint64_t)(count + 1)) : 0;
}

/* Block i has count_between(i, other) words. */
static void lay_out(struct buffer *buffer, int blocks, int other, int stride, bool scrambled)
{
    int end = 0;
    buffer->stride = stride;
    buffer->type = stride == 2 ? gapped : MPI_UINT64_T;
    for (int place = 0; place < blocks; place++) {
        int i = scrambled ? blocks - 1 - place : place;
        buffer->counts[i] = count_between(i, other);
        buffer->starts[i] = end + scrambled;
        buffer->byte_starts[i] = buffer->starts[i] * stride * 8;
        buffer->types[i] = buffer->type;
        end = buffer->starts[i] + buffer->counts[i];
    }
    buffer->length = (int64_t)end * stride + 1;
    if (!pass)
        buffer->words = malloc((size_t)buffer->length * 8);
    memset(buffer->words, UNTOUCHED, (size_t)buffer->length * 8);
    if (buffer == &in) {
        expected = realloc(expected, (size_t)buffer->length * 8);
        memset(expected, UNTOUCHED, (size_t)buffer->length * 8);
    }
}

/* Each rank chooses its own layouts. */
static void lay_out_freely(struct buffer *buffer, int blocks, int other)
{
    uint64_t drawn = mix((uint64_t)rank, buffer == &in);
    lay_out(buffer, blocks, other, drawn % 3 ? 1 : 2, irregular && drawn / 3 % 2);
}

static void lay_out_one(struct buffer *buffer, int words)
{
    int saved_count = count;
    bool saved_irregular = irregular;
    count = words;
    irregular = false;
    lay_out_freely(buffer, 1, 0);
    count = saved_count;
    irregular = saved_irregular;
}

static void fill(uint64_t *words, const struct buffer *layout, int block, int group, int from,
                 int to)
{
    for (int64_t i = 0; i < layout->counts[block]; i++)
        words[(layout->starts[block] + i) * layout->stride] = word(group, from, to, i);
}

static void put(struct buffer *buffer, int block, int to)
{
    fill(buffer->words, buffer, block, side, rank, to);
}

static void expect(int block, int from, int to)
{
    fill(expected, &in, block, side ^ inter, from, to);
}

static const void *sent(void)
{
    return in_place ? MPI_IN_PLACE : out.words;
}

static void bcast(void)
{
    lay_out_one(&in, count);
    if (is_root) {
        put(&in, 0, 0);
        fill(expected, &in, 0, side, rank, 0);
    } else if (has_share) {
        expect(0, root, 0);
    }
    RUN(Bcast, Ibcast, in.words, count, in.type, root);
}

static void gather(void)
{
    in_place &= is_root;
    lay_out_one(&out, count_between(rank, 0));
    lay_out_freely(&in, is_root ? peers : 0, 0);
    put(in_place ? &in : &out, in_place ? rank : 0, 0);
    for (int i = 0; is_root && i < peers; i++)
        expect(i, i, 0);
    MPI_Datatype type = is_root ? in.type : MPI_DATATYPE_NULL;
    if (irregular)
        RUN(Gatherv, Igatherv, sent(), out.counts[0], out.type, in.words,
            is_root ? in.counts : NULL, is_root ? in.starts : NULL, type, root);
    else
        RUN(Gather, Igather, sent(), count, out.type, in.words, is_root ? count : -1, type, root);
}

static void scatter(void)
{
    in_place &= is_root;
    lay_out_freely(&out, is_root ? peers : 0, 0);
    lay_out_one(&in, count_between(rank, 0));
    for (int i = 0; is_root && i < peers; i++)
        put(&out, i, i);
    if (has_share && !in_place)
        expect(0, root, rank);
    void *received = in_place ? MPI_IN_PLACE : in.words;
    MPI_Datatype type = is_root ? out.type : MPI_DATATYPE_NULL;
    if (irregular)
        RUN(Scatterv, Iscatterv, out.words, is_root ? out.counts : NULL,
            is_root ? out.starts : NULL, type, received, in.counts[0], in.type, root);
    else
        RUN(Scatter, Iscatter, out.words, is_root ? count : -1, type, received, count, in.type,
            root);
}

static void allgather(void)
{
    lay_out_one(&out, count_between(rank, 0));
    lay_out_freely(&in, peers, 0);
    put(in_place ? &in : &out, in_place ? rank : 0, 0);
    for (int i = 0; i < peers; i++)
        expect(i, i, 0);
    if (irregular)
        RUN(Allgatherv, Iallgatherv, sent(), out.counts[0], out.type, in.words, in.counts,
            in.starts, in.type);
    else
        RUN(Allgather, Iallgather, sent(), count, out.type, in.words, count, in.type);
}

static void alltoall(void)
{
    lay_out_freely(&out, peers, rank);
    lay_out_freely(&in, peers, rank);
    for (int i = 0; i < peers; i++) {
        put(in_place ? &in : &out, i, i);
        expect(i, i, rank);
    }
    if (!irregular)
        RUN(Alltoall, Ialltoall, sent(), count, out.type, in.words, count, in.type);
    else if (salt % 2)
        RUN(Alltoallv, Ialltoallv, sent(), out.counts, out.starts, out.type, in.words, in.counts,
            in.starts, in.type);
    else
        RUN(Alltoallw, Ialltoallw, sent(), out.counts, out.byte_starts, out.types, in.words,
            in.counts, in.byte_starts, in.types);
}

/* A word is the map x -> a x + b on 32 bits. Composing them is associative, and does not commute.
 */
static uint64_t composed(uint64_t left, uint64_t right)
{
    uint32_t a = (uint32_t)left | 1, b = (uint32_t)(left >> 32);
    uint32_t c = (uint32_t)right | 1, d = (uint32_t)(right >> 32);
    return (uint64_t)(b * c + d) << 32 | (uint64_t)(a * c);
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI gives the signature
static void compose_words(void *left, void *right, int *length, MPI_Datatype *type)
{
    int64_t stride = *type == gapped ? 2 : 1;
    for (int64_t i = 0; i < *length * stride; i += stride)
        ((uint64_t *)right)[i] = composed(((uint64_t *)left)[i], ((uint64_t *)right)[i]);
}

/* Lays out a vector of `words`, and expects words [first, first + length) of the combination of
 * the first `ranks` ranks' vectors. All ranks use the same type, as the standard demands. */
static MPI_Op prepare_reduction(int words, int first, int length, int ranks)
{
    int variant = (int)(salt % 4), saved_count = count;
    count = words;
    irregular = false;
    lay_out(&out, 1, 0, variant ? 1 : 2, false);
    lay_out(&in, 1, 0, out.stride, false);
    count = saved_count;
    put(in_place ? &in : &out, 0, 0);
    memcpy(expected, in.words, (size_t)in.length * 8);
    for (int64_t i = 0; ranks && i < length; i++) {
        uint64_t result = word(side ^ inter, 0, 0, first + i);
        for (int from = 1; from < ranks; from++) {
            uint64_t next = word(side ^ inter, from, 0, first + i);
            result = variant < 2 ? composed(result, next) : result + next;
        }
        expected[i * in.stride] = result;
    }
    return variant < 2 ? compose : MPI_SUM;
}

static void reduce(void)
{
    in_place &= is_root;
    MPI_Op op = prepare_reduction(count, 0, count, is_root ? peers : 0);
    RUN(Reduce, Ireduce, sent(), is_root ? in.words : NULL, count, in.type, op, root);
}

static void allreduce(void)
{
    MPI_Op op = prepare_reduction(count, 0, count, peers);
    RUN(Allreduce, Iallreduce, sent(), in.words, count, in.type, op);
}

static void reduce_scatter(void)
{
    /* Both groups of an intercommunicator must have the same total. */
    int block = inter ? count / size / peers * peers + peers : count, first = 0, total = 0;
    int counts[MOST_RANKS];
    bool varies = irregular;
    for (int i = 0; i < size; total += counts[i++]) {
        counts[i] = inter ? block : count_between(i, 0);
        if (inter && varies && size > 1 && i < 2)
            counts[i] = i * 2 * block;
        first += i < rank ? counts[i] : 0;
    }
    MPI_Op op = prepare_reduction(total, first, counts[rank], peers);
    irregular = varies;
    if (varies)
        RUN(Reduce_scatter, Ireduce_scatter, sent(), in.words, counts, in.type, op);
    else
        RUN(Reduce_scatter_block, Ireduce_scatter_block, sent(), in.words, block, in.type, op);
}

static void scan(void)
{
    bool exclusive = salt / 4 % 2;
    MPI_Op op = prepare_reduction(count, 0, count, rank + !exclusive);
    if (exclusive)
        RUN(Exscan, Iexscan, sent(), in.words, count, in.type, op);
    else
        RUN(Scan, Iscan, sent(), in.words, count, in.type, op);
}

static const struct {
    const char *name;
    void (*run)(void);
    bool has_blocks; /* one for each rank */
} collectives[] = {
    {"bcast", bcast, false},         {"gather", gather, true},
    {"scatter", scatter, true},      {"allgather", allgather, true},
    {"alltoall", alltoall, true},    {"reduce", reduce, false},
    {"allreduce", allreduce, false}, {"reduce_scatter", reduce_scatter, true},
    {"scan", scan, false},
};

static void draw_root(uint64_t *seed)
{
    uint64_t drawn = random_next(seed);
    bool root_is_here = !inter || (int)(drawn % 2) == side;
    root = (int)(drawn / 2 % (uint64_t)(root_is_here ? size : peers));
    is_root = root_is_here && root == rank;
    has_share = !inter || !root_is_here;
    if (inter && root_is_here)
        root = is_root ? MPI_ROOT : MPI_PROC_NULL;
}

/* Sizes are spread evenly over their logarithms, within one of three ranges. */
static void run_case(size_t which, int range, uint64_t *seed)
{
    static const int bits[] = {0, 6, 14, 19};
    int limit = 1 << (bits[range] + random_below(seed, bits[range + 1] - bits[range]));
    count = limit + (int)random_below(seed, limit) - (range == 0);
    if (only_segments)
        count = SEGMENTED_WORDS + (int)random_below(seed, SEGMENTED_WORDS);
    if (range && collectives[which].has_blocks)
        count /= size + (inter ? peers : 0);
    int drawn = (int)random_below(seed, 4);
    form = drawn < 3 && !only_segments ? (enum form)drawn : BLOCKING;
    in_place = random_below(seed, 3) == 0 && !inter;
    irregular = random_below(seed, 3) == 0 && collectives[which].has_blocks;
    salt = random_next(seed);
    draw_root(seed);
    /* A persistent request has a board from its fourth start on. */
    for (pass = 0; pass < (form != PERSISTENT ? 1 : range < 2 ? 5 : 2); pass++) {
        collectives[which].run();
        for (int64_t i = 0; i < in.length; i++) {
            if (in.words[i] == expected[i])
                continue;
            fprintf(stderr,
                    "%s of %d, form %d, in place %d, irregular %d, root %d, rank %d of %d "
                    "with %d peers: word %lld is wrong\n",
                    collectives[which].name, count, form, in_place, irregular, root, rank, size,
                    peers, (long long)i);
            CHECK_EQUAL(in.words[i], expected[i]);
        }
    }
    if (form == PERSISTENT)
        MPI_Request_free(&request);
    free(in.words);
    free(out.words);
    in.words = out.words = NULL;
}

static void run_cases(int rounds, uint64_t seed)
{
    MPI_Comm_test_inter(comm, &inter);
    rank = rank_in(comm);
    peers = size = size_of(comm);
    if (inter)
        MPI_Comm_remote_size(comm, &peers);
    size_t kinds = sizeof collectives / sizeof *collectives - (size_t)inter;
    for (int round = 0; round < rounds; round++)
        for (size_t which = 0; which < kinds; which++)
            if (!only_segments ||
                (!inter && !collectives[which].has_blocks && collectives[which].run != scan))
                run_case(which, round % 6 == 5 ? 2 : round % 2, &seed);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Type_create_resized(MPI_UINT64_T, 0, 16, &gapped);
    MPI_Type_commit(&gapped);
    MPI_Op_create(compose_words, 0, &compose);
    int world_rank = rank_in(MPI_COMM_WORLD), world_size = size_of(MPI_COMM_WORLD);
    int rounds = (argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1) * (world_size > 2 ? 12 : 120);
    only_segments = argc > 2;
    rounds /= only_segments ? 4 : 1;
    CHECK(world_size <= MOST_RANKS);

    /* The job splits in two at each place, with the second part in reverse order. */
    for (int split = 0; split <= world_size / 2; split += 1 + world_size / 10) {
        MPI_Comm part;
        side = world_rank >= split;
        MPI_Comm_split(MPI_COMM_WORLD, side, side ? -world_rank : world_rank, &part);
        if (split) {
            MPI_Intercomm_create(part, 0, MPI_COMM_WORLD, side ? 0 : world_size - 1, 0, &comm);
            run_cases(rounds / 2, (uint64_t)split);
        }
        comm = part;
        run_cases(rounds, (uint64_t)size_of(part));
    }
    free(expected);
    MPI_Op_free(&compose);
    MPI_Type_free(&gapped);
    return MPI_Finalize();
}
