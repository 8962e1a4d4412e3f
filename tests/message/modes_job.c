/* Every way to send and to receive, at sizes around each threshold. */
// run: 2
// run: 2 WEFT_EAGER_LIMIT=64 WEFT_SHM_QUEUE_SIZE=8K
// run: 2 WEFT_EAGER_LIMIT=100 WEFT_UNEXPECTED_LIMIT=1K WEFT_SHM_RINGS=0 WEFT_SPIN_MICROSECONDS=0
// run: 2 WEFT_EAGER_LIMIT=16M WEFT_SHM_QUEUE_SIZE=8K WEFT_PROGRESS_THREAD=on
// run: 2 WEFT_EAGER_LIMIT=1K WEFT_SINGLE_COPY=on
// run: 2 WEFT_TRANSPORTS=tcp
#include "message/support.h"

static int rank, peer;

enum send_mode { STANDARD, SYNCHRONOUS, BUFFERED, READY, SEND_MODES };
enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };

struct data {
    unsigned char *memory;
    int count;
    MPI_Datatype type;
    int bytes, stride;
};

/* `bytes` bytes that lie `stride` apart. */
static struct data make_data(int bytes, int stride)
{
    struct data data = {untouched_bytes((size_t)bytes * stride), bytes, MPI_BYTE, bytes, stride};
    if (stride > 1) {
        MPI_Type_vector(bytes, 1, stride, MPI_BYTE, &data.type);
        MPI_Type_commit(&data.type);
        data.count = 1;
    }
    return data;
}

static void free_data(struct data *data)
{
    if (data->stride > 1)
        MPI_Type_free(&data->type);
    free(data->memory);
}

static struct data filled_data(int bytes, int stride, int seed)
{
    struct data data = make_data(bytes, stride);
    for (int i = 0; i < bytes; i++)
        data.memory[i * stride] = pattern_byte(seed, i);
    return data;
}

/* The first `bytes` hold the pattern, and nothing else has been touched. */
static void check_data(const struct data *data, int bytes, int seed)
{
    for (int i = 0; i <= data->bytes; i++) {
        CHECK_EQUAL(data->memory[i * data->stride], i < bytes ? pattern_byte(seed, i) : UNTOUCHED);
        if (i < data->bytes && data->stride > 1)
            CHECK_EQUAL(data->memory[i * data->stride + 1], UNTOUCHED);
    }
}

static void send_by(enum send_mode mode, enum form form, const struct data *data, int tag)
{
    typedef int blocking(const void *, int, MPI_Datatype, int, int, MPI_Comm);
    typedef int starting(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
    blocking *const sends[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    starting *const starts[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    starting *const inits[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init};
    MPI_Request request = MPI_REQUEST_NULL;
    if (form == BLOCKING)
        OK(sends[mode](data->memory, data->count, data->type, peer, tag, WORLD));
    else
        OK((form == PERSISTENT ? inits : starts)[mode](data->memory, data->count, data->type, peer,
                                                       tag, WORLD, &request));
    if (form == PERSISTENT)
        OK(MPI_Start(&request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQUAL(request != MPI_REQUEST_NULL, form == PERSISTENT);
    if (form == PERSISTENT)
        OK(MPI_Request_free(&request));
}

enum receive_way { POSTED, POSTED_PERSISTENT, PLAIN, PROBED, CLAIMED, CLAIMED_STARTED, WAYS };

/* A posted receive is in place before the barrier; the others find the message after it. */
static int receive_by(enum receive_way way, struct data *data, int source, int tag,
                      MPI_Status *status)
{
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Message message = MPI_MESSAGE_NULL;
    if (way == POSTED)
        OK(MPI_Irecv(data->memory, data->count, data->type, source, tag, WORLD, &request));
    if (way == POSTED_PERSISTENT) {
        OK(MPI_Recv_init(data->memory, data->count, data->type, source, tag, WORLD, &request));
        OK(MPI_Start(&request));
    }
    OK(MPI_Barrier(WORLD));
    if (way == PROBED)
        OK(MPI_Probe(source, tag, WORLD, status));
    if (way == PLAIN || way == PROBED)
        return MPI_Recv(data->memory, data->count, data->type, source, tag, WORLD, status);
    if (way == CLAIMED) {
        OK(MPI_Mprobe(source, tag, WORLD, &message, MPI_STATUS_IGNORE));
        return MPI_Mrecv(data->memory, data->count, data->type, &message, status);
    }
    if (way == CLAIMED_STARTED) {
        for (int found = 0; !found;)
            OK(MPI_Improbe(source, tag, WORLD, &found, &message, MPI_STATUS_IGNORE));
        OK(MPI_Imrecv(data->memory, data->count, data->type, &message, &request));
        CHECK(message == MPI_MESSAGE_NULL);
    }
    int error = MPI_Wait(&request, status);
    if (way == POSTED_PERSISTENT)
        OK(MPI_Request_free(&request));
    return error;
}

/* One message, in ways that both ranks draw alike, into a buffer of `room` bytes. */
static void transfer(uint64_t *state, int bytes, int room)
{
    enum send_mode mode = random_below(state, SEND_MODES);
    enum form form = random_below(state, FORMS);
    enum receive_way way = random_below(state, mode == READY ? PLAIN : WAYS);
    int strides[2] = {random_below(state, 4) ? 1 : 2, random_below(state, 4) ? 1 : 3};
    int sender = (int)random_below(state, 2), tag = (int)random_below(state, 32768);
    int wildcards = (int)random_below(state, 4);
    struct data data;
    if (rank == sender) {
        data = filled_data(bytes, strides[0], tag);
        OK(MPI_Barrier(WORLD));
        send_by(mode, form, &data, tag);
    } else {
        MPI_Status status;
        data = make_data(room, strides[1]);
        int error = receive_by(way, &data, wildcards & 1 ? MPI_ANY_SOURCE : peer,
                               wildcards & 2 ? MPI_ANY_TAG : tag, &status);
        CHECK_ERROR(error, room < bytes ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        CHECK_STATUS(status, peer, tag, room < bytes ? room : bytes);
        check_data(&data, room < bytes ? room : bytes, tag);
    }
    free_data(&data);
    OK(MPI_Barrier(WORLD));
}

/* Thresholds are powers of two, less a header, or three times one. */
static void sizes_around_every_threshold(void)
{
    static const int offsets[] = {-65, -64, -49, -48, -33, -32, -17, -16, -15, -8, -1, 0, 1};
    uint64_t state = 1;
    for (int bytes = 0; bytes <= 300; bytes++)
        transfer(&state, bytes, bytes + bytes % 3);
    for (int power = 512; power <= 256 * KIB; power *= 2) {
        for (int i = 0; i < LENGTH(offsets); i++)
            transfer(&state, power + offsets[i], power + offsets[i] + i % 2);
        transfer(&state, power * 3, power * 4);
    }
    transfer(&state, 2 * MIB + 1, 2 * MIB + 1);
}

static void truncation_keeps_what_fits(void)
{
    static const int sizes[] = {1, 9, 100, 5000, 70000, 300000};
    uint64_t state = 2;
    for (int i = 0; i < LENGTH(sizes); i++) {
        int rooms[] = {0, 1, sizes[i] / 2, sizes[i] - 1};
        for (int k = 0; k < 3 * LENGTH(rooms); k++)
            transfer(&state, sizes[i], rooms[k % LENGTH(rooms)]);
    }
}

static void synchronous_send_waits_for_its_receive(void)
{
    for (int bytes = 0; bytes <= 8; bytes += 8) {
        MPI_Request request;
        MPI_Status status;
        int64_t out = rank, in = -1;
        OK(MPI_Issend(&out, bytes, MPI_BYTE, peer, 1, WORLD, &request));
        OK(MPI_Probe(peer, 1, WORLD, &status));
        CHECK_STATUS(status, peer, 1, bytes);
        OK(MPI_Barrier(WORLD));
        CHECK(stays_pending(request));
        OK(MPI_Barrier(WORLD));
        OK(MPI_Recv(&in, bytes, MPI_BYTE, peer, 1, WORLD, MPI_STATUS_IGNORE));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        CHECK_EQUAL(in, bytes ? peer : -1);
    }
}

static void exchange_with(int partner, int bytes, int stride, int variant)
{
    struct data out = filled_data(bytes, stride, rank), in = make_data(bytes, 1);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    if (variant == 0)
        OK(MPI_Sendrecv(out.memory, out.count, out.type, partner, rank, in.memory, in.count,
                        in.type, partner, MPI_ANY_TAG, WORLD, &status));
    if (variant == 1)
        OK(MPI_Isendrecv(out.memory, out.count, out.type, partner, rank, in.memory, in.count,
                         in.type, partner, partner, WORLD, &request));
    if (variant == 2)
        OK(MPI_Sendrecv_replace(out.memory, out.count, out.type, partner, rank, MPI_ANY_SOURCE,
                                partner, WORLD, &status));
    if (variant == 3)
        OK(MPI_Isendrecv_replace(out.memory, out.count, out.type, partner, rank, partner, partner,
                                 WORLD, &request));
    if (variant % 2)
        OK(MPI_Wait(&request, &status));
    CHECK_STATUS(status, partner, partner, bytes);
    check_data(variant < 2 ? &in : &out, bytes, partner);
    free_data(&out);
    free_data(&in);
}

static void exchanges_with_the_peer_and_with_self(void)
{
    static const int sizes[] = {0, 8, 3000, 50000, 200000, 300000};
    for (int i = 0; i < LENGTH(sizes); i++)
        for (int k = 0; k < 16; k++)
            exchange_with(k & 4 ? rank : peer, sizes[i], k & 8 ? 2 : 1, k & 3);
}

static void null_process(void)
{
    MPI_Status status;
    MPI_Request request;
    MPI_Message message;
    int value = 7, flag = 0;
    OK(MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD));
    OK(MPI_Ssend(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD));
    OK(MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 3, WORLD, &status));
    CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    OK(MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 3, WORLD, &request));
    OK(MPI_Wait(&request, &status));
    CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    OK(MPI_Iprobe(MPI_PROC_NULL, 3, WORLD, &flag, &status));
    CHECK(flag);
    CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    OK(MPI_Mprobe(MPI_PROC_NULL, 3, WORLD, &message, &status));
    CHECK(message == MPI_MESSAGE_NO_PROC);
    OK(MPI_Mrecv(&value, 1, MPI_INT, &message, &status));
    CHECK(message == MPI_MESSAGE_NULL);
    CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    CHECK_EQUAL(value, 7);
}

static void claimed_message_is_hidden_from_other_receives(void)
{
    int values[2] = {10, 20}, got = 0;
    MPI_Request sends[2];
    MPI_Message message;
    for (int i = 0; i < 2; i++)
        OK(MPI_Isend(&values[i], 1, MPI_INT, peer, 5, WORLD, &sends[i]));
    OK(MPI_Mprobe(peer, 5, WORLD, &message, MPI_STATUS_IGNORE));
    OK(MPI_Recv(&got, 1, MPI_INT, peer, 5, WORLD, MPI_STATUS_IGNORE));
    CHECK_EQUAL(got, 20);
    OK(MPI_Mrecv(&got, 1, MPI_INT, &message, MPI_STATUS_IGNORE));
    CHECK_EQUAL(got, 10);
    OK(MPI_Waitall(2, sends, MPI_STATUSES_IGNORE));
}

static void operations_outlive_their_handles(void)
{
    enum { BYTES = 300000 };
    struct data out = filled_data(BYTES, 2, rank), in = make_data(BYTES, 3);
    MPI_Comm copy;
    MPI_Request send, receive;
    OK(MPI_Comm_dup(WORLD, &copy));
    OK(MPI_Isend(out.memory, 1, out.type, peer, 0, copy, &send));
    OK(MPI_Irecv(in.memory, 1, in.type, peer, 0, copy, &receive));
    OK(MPI_Request_free(&send));
    OK(MPI_Type_free(&out.type));
    OK(MPI_Type_free(&in.type));
    OK(MPI_Comm_free(&copy));
    OK(MPI_Wait(&receive, MPI_STATUS_IGNORE));
    check_data(&in, BYTES, peer);
    OK(MPI_Barrier(WORLD));
    free(out.memory);
    free(in.memory);
}

static void largest_tag_and_bad_arguments(void)
{
    int *limit = NULL, found = 0, value = 0;
    MPI_Status status;
    OK(MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &limit, &found));
    OK(MPI_Sendrecv_replace(&value, 1, MPI_INT, peer, *limit, peer, MPI_ANY_TAG, WORLD, &status));
    CHECK_STATUS(status, peer, *limit, sizeof value);
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, 2, 0, WORLD), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, peer, MPI_ANY_TAG, WORLD), MPI_ERR_TAG);
    CHECK_ERROR(MPI_Send(&value, -1, MPI_INT, peer, 0, WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Send(NULL, 1, MPI_INT, peer, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Recv(&value, 1, MPI_DATATYPE_NULL, peer, 0, WORLD, &status), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Probe(2, 0, WORLD, &status), MPI_ERR_RANK);
}

int main(void)
{
    static void (*const cases[])(void) = {
        sizes_around_every_threshold,
        truncation_keeps_what_fits,
        synchronous_send_waits_for_its_receive,
        exchanges_with_the_peer_and_with_self,
        null_process,
        claimed_message_is_hidden_from_other_receives,
        operations_outlive_their_handles,
        largest_tag_and_bad_arguments,
    };
    rank = start_mpi(MPI_THREAD_SINGLE);
    peer = 1 - rank;
    OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    run_cases(cases, LENGTH(cases));
    return MPI_Finalize();
}
