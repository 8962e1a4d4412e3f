/* stress_job [SECONDS [SEED]]: a seeded mix of sizes, datatypes, wildcards, communicators,
 * collectives, windows and threads that checks every byte and the order of messages.
 *
 * Work comes in rounds. Each thread has a communicator of its own, and the threads that share one
 * draw the same numbers from the round's seed, so all know what all others do. A failure names the
 * seed, and "stress_job 0 SEED" starts from that round. With SIGNALS=N in the environment, a
 * timer interrupts each rank every N microseconds, from before MPI_Init to the end. */
// run: 3
// run: 2 ONE_THREAD=yes
// run: 4 WEFT_EAGER_LIMIT=200 WEFT_UNEXPECTED_LIMIT=8K WEFT_SHM_QUEUE_SIZE=8K WEFT_SHM_RINGS=1 WEFT_PROGRESS_THREAD=on
// run: 3 WEFT_TRANSPORTS=tcp
// run: 3 SIGNALS=200 WEFT_SPIN_MICROSECONDS=0
// run: 2 SIGNALS=200 ONE_THREAD=yes WEFT_TRANSPORTS=tcp
#include "message/support.h"

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

enum { MOST_THREADS = 3, STEPS = 8, SHORT_RUN_ROUNDS = 12, MOST_MESSAGES = 48, TAGS = 3 };

struct worker {
    MPI_Comm comm;
    int rank, size;
    uint64_t state;
    pthread_t thread;
};

static uint64_t round_seed;

static void expect(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "stress: wrong %s in the round with seed %llu\n", what,
            (unsigned long long)round_seed);
    _Exit(1);
}

static int draw(struct worker *worker, int limit)
{
    return (int)random_below(&worker->state, limit);
}

/* Each power of two is as likely as the next, and its neighbours likelier than the rest. */
static int draw_size(struct worker *worker, int bits)
{
    int power = 1 << draw(worker, bits);
    return draw(worker, 3) ? draw(worker, 2 * power) : power - 1 + draw(worker, 3);
}

/* Words in blocks with gaps between, and a last block that may be short. */
struct layout {
    int words, block, stride;
};

struct data {
    struct layout layout;
    uint32_t *memory;
    MPI_Datatype type;
    int count;
};

static struct layout draw_layout(struct worker *worker, int words)
{
    int block = 1 + draw_size(worker, 8);
    return (struct layout){words, block, block + (draw(worker, 2) ? 0 : 1 + draw(worker, 5))};
}

static size_t place_of(struct layout layout, int index)
{
    return (size_t)(index / layout.block) * layout.stride + index % layout.block;
}

static uint32_t word_of(uint64_t seed, int index)
{
    return (uint32_t)((seed + (uint64_t)index) * 0x9e3779b97f4a7c15U >> 32);
}

static MPI_Datatype type_of(struct layout layout)
{
    int blocks = layout.words / layout.block;
    MPI_Datatype parts[2] = {MPI_DATATYPE_NULL, MPI_UINT32_T}, type;
    OK(MPI_Type_vector(blocks, layout.block, layout.stride, MPI_UINT32_T, &parts[0]));
    OK(MPI_Type_create_struct(2, (int[]){1, layout.words % layout.block},
                              (MPI_Aint[]){0, (MPI_Aint)4 * blocks * layout.stride}, parts, &type));
    OK(MPI_Type_commit(&type));
    OK(MPI_Type_free(&parts[0]));
    return type;
}

static struct data empty_data(struct layout layout)
{
    bool plain = layout.block == layout.stride;
    return (struct data){layout, untouched_bytes(4 * (place_of(layout, layout.words) + 1)),
                         plain ? MPI_UINT32_T : type_of(layout), plain ? layout.words : 1};
}

static struct data filled_data(struct layout layout, uint64_t seed)
{
    struct data data = empty_data(layout);
    for (int i = 0; i < layout.words; i++)
        data.memory[place_of(layout, i)] = word_of(seed, i);
    return data;
}

/* Checks the words and the gaps between them, and frees the data. */
static void consume(struct data *data, uint64_t seed, const char *what)
{
    struct layout layout = data->layout;
    uint32_t wrong = 0;
    for (int i = 0; i < layout.words; i++)
        data->memory[place_of(layout, i)] ^= word_of(seed, i) ^ UNTOUCHED * 0x01010101U;
    for (size_t i = 0; i <= place_of(layout, layout.words); i++)
        wrong |= data->memory[i] ^ UNTOUCHED * 0x01010101U;
    expect(!wrong, what);
    if (data->type != MPI_UINT32_T)
        OK(MPI_Type_free(&data->type));
    free(data->memory);
}

struct letter {
    int source, destination, tag, mode;
    uint64_t seed;
    struct layout sent_as, received_as;
    struct data out, in;
    bool taken;
};

struct mail {
    struct letter letters[MOST_MESSAGES];
    MPI_Request requests[2 * MOST_MESSAGES];
    int count, started;
};

static void post_letter(struct worker *worker, struct mail *mail, struct letter *letter)
{
    typedef int starting(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
    starting *const starts[] = {MPI_Isend, MPI_Isend, MPI_Issend, MPI_Ibsend};
    struct data *out = &letter->out;
    *out = filled_data(letter->sent_as, letter->seed);
    OK(starts[letter->mode](out->memory, out->count, out->type, letter->destination, letter->tag,
                            worker->comm, &mail->requests[mail->started++]));
}

/* The earliest that is still to come: messages must not overtake. */
static struct letter *next_letter(struct worker *worker, struct mail *mail, int source, int tag)
{
    for (struct letter *letter = mail->letters; letter < mail->letters + mail->count; letter++)
        if (!letter->taken && letter->destination == worker->rank && letter->source == source &&
            (tag == MPI_ANY_TAG || letter->tag == tag))
            return letter;
    return NULL;
}

/* Receives `wanted`, or whichever letter a wildcard finds in its place. */
static void take_letter(struct worker *worker, struct mail *mail, const struct letter *wanted,
                        uint64_t *own)
{
    int way = (int)random_below(own, 4), source = wanted->source;
    int tag = random_below(own, 3) ? wanted->tag : MPI_ANY_TAG;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    if (way == 0)
        OK(MPI_Mprobe(MPI_ANY_SOURCE, tag, worker->comm, &message, &status));
    if (way == 1)
        OK(MPI_Probe(MPI_ANY_SOURCE, tag, worker->comm, &status));
    struct letter *letter = next_letter(worker, mail, way < 2 ? status.MPI_SOURCE : source, tag);
    expect(letter, "sender");
    letter->taken = true;
    struct data *in = &letter->in;
    *in = empty_data(letter->received_as);
    MPI_Request *request = &mail->requests[mail->started];
    if (way == 0)
        OK(MPI_Imrecv(in->memory, in->count, in->type, &message, request));
    else if (way == 2)
        OK(MPI_Irecv(in->memory, in->count, in->type, letter->source, tag, worker->comm, request));
    else
        OK(MPI_Recv(in->memory, in->count, in->type, letter->source, tag, worker->comm, &status));
    mail->started += way % 2 == 0;
    expect(way == 2 || (status.MPI_SOURCE == letter->source && status.MPI_TAG == letter->tag &&
                        bytes_in(&status) == 4 * letter->sent_as.words),
           "status or order");
}

static void finish_requests(struct mail *mail, int way)
{
    int indices[2 * MOST_MESSAGES], result = 0;
    while (way == 1 && result != MPI_UNDEFINED)
        OK(MPI_Waitany(mail->started, mail->requests, &result, MPI_STATUS_IGNORE));
    while (way == 2 && result != MPI_UNDEFINED)
        OK(MPI_Testsome(mail->started, mail->requests, &result, indices, MPI_STATUSES_IGNORE));
    OK(MPI_Waitall(mail->started, mail->requests, MPI_STATUSES_IGNORE));
}

static void exchange_letters(struct worker *worker)
{
    struct mail mail = {.count = 1 + draw(worker, MOST_MESSAGES)};
    uint64_t own = worker->state + (uint64_t)worker->rank;
    int bits = draw(worker, 6) ? 12 : 18, expected = 0;
    for (struct letter *letter = mail.letters; letter < mail.letters + mail.count; letter++) {
        int words = draw_size(worker, bits);
        letter->source = draw(worker, worker->size);
        letter->destination = draw(worker, worker->size);
        letter->tag = draw(worker, TAGS);
        letter->mode = draw(worker, 4);
        letter->seed = random_next(&worker->state);
        letter->sent_as = draw_layout(worker, words);
        letter->received_as = draw_layout(worker, words);
        expected += letter->destination == worker->rank;
        if (letter->source == worker->rank)
            post_letter(worker, &mail, letter);
    }
    while (expected) {
        struct letter *wanted = &mail.letters[random_below(&own, mail.count)];
        if (wanted->destination == worker->rank && !wanted->taken) {
            take_letter(worker, &mail, wanted, &own);
            expected--;
        }
    }
    finish_requests(&mail, (int)random_below(&own, 3));
    for (struct letter *letter = mail.letters; letter < mail.letters + mail.count; letter++) {
        if (letter->source == worker->rank)
            consume(&letter->out, letter->seed, "bytes in a send buffer");
        if (letter->destination == worker->rank)
            consume(&letter->in, letter->seed, "bytes or order of messages");
    }
    OK(MPI_Barrier(worker->comm)); /* or a wildcard could find the next step's letters */
}

/* A nonblocking collective has letters pass while it is under way. */
static void finish_collective(struct worker *worker, MPI_Request *request)
{
    exchange_letters(worker);
    OK(MPI_Wait(request, MPI_STATUS_IGNORE));
}

static void broadcast(struct worker *worker)
{
    int words = draw_size(worker, 17), root = draw(worker, worker->size);
    struct layout at_root = draw_layout(worker, words), elsewhere = draw_layout(worker, words);
    uint64_t seed = random_next(&worker->state);
    struct data data = worker->rank == root ? filled_data(at_root, seed) : empty_data(elsewhere);
    MPI_Request request;
    if (draw(worker, 2)) {
        OK(MPI_Bcast(data.memory, data.count, data.type, root, worker->comm));
    } else {
        OK(MPI_Ibcast(data.memory, data.count, data.type, root, worker->comm, &request));
        finish_collective(worker, &request);
    }
    consume(&data, seed, "bytes in a broadcast");
}

static void reduce(struct worker *worker)
{
    int words = draw_size(worker, 17), way = draw(worker, 4), root = draw(worker, worker->size);
    uint64_t seed = random_next(&worker->state);
    struct data terms = filled_data((struct layout){words, 1, 1}, seed + (uint64_t)worker->rank);
    uint32_t *sums = untouched_bytes(4 * (size_t)words);
    MPI_Request request;
    if (way == 0)
        OK(MPI_Allreduce(terms.memory, sums, words, MPI_UINT32_T, MPI_SUM, worker->comm));
    if (way == 1)
        OK(MPI_Reduce(terms.memory, sums, words, MPI_UINT32_T, MPI_SUM, root, worker->comm));
    if (way == 2)
        OK(MPI_Scan(terms.memory, sums, words, MPI_UINT32_T, MPI_SUM, worker->comm));
    if (way == 3) {
        OK(MPI_Iallreduce(terms.memory, sums, words, MPI_UINT32_T, MPI_SUM, worker->comm,
                          &request));
        finish_collective(worker, &request);
    }
    for (int i = 0; i < words && (way != 1 || worker->rank == root); i++) {
        for (int source = 0; source < (way == 2 ? worker->rank + 1 : worker->size); source++)
            sums[i] -= word_of(seed + (uint64_t)source, i);
        expect(sums[i] == 0, "sums");
    }
    consume(&terms, seed + (uint64_t)worker->rank, "bytes in a reduction's terms");
    free(sums);
}

static void all_to_all(struct worker *worker)
{
    int words = draw_size(worker, 15), total = words * worker->size, gathering = draw(worker, 2);
    uint64_t seed = random_next(&worker->state), own = seed + (uint64_t)worker->rank * total;
    struct data out = filled_data((struct layout){total, 1, 1}, own);
    uint32_t *in = untouched_bytes(4 * (size_t)total);
    OK((gathering ? MPI_Allgather : MPI_Alltoall)(out.memory, words, MPI_UINT32_T, in, words,
                                                  MPI_UINT32_T, worker->comm));
    for (int i = 0; i < total; i++)
        expect(in[i] == word_of(seed + (uint64_t)(i / words) * total,
                                (gathering ? 0 : worker->rank * words) + i % words),
               "bytes in an all-to-all");
    consume(&out, own, "bytes in an all-to-all's send buffer");
    free(in);
}

/* This thread's accesses to a window and a serving thread's are ordered by way of the origin, which
 * ThreadSanitizer cannot see. Making a communicator takes the lock that such a thread holds. */
static void show_order_to_sanitizer(MPI_Comm comm)
{
    MPI_Comm copy;
    OK(MPI_Comm_dup(comm, &copy));
    OK(MPI_Comm_free(&copy));
}

/* Each rank puts into its right neighbour and gets it back, and all count in rank 0's first word.
 */
static void use_window(struct worker *worker)
{
    int words = draw_size(worker, 15), right = (worker->rank + 1) % worker->size;
    int allocated = draw(worker, 2), locking = draw(worker, 2), left = worker->rank - 1;
    uint64_t seed = random_next(&worker->state), own = seed + (uint64_t)worker->rank;
    struct data out = filled_data(draw_layout(worker, words), own);
    struct data in = empty_data(draw_layout(worker, words));
    MPI_Aint bytes = 4 * ((MPI_Aint)words + 1);
    uint32_t *memory = allocated ? NULL : untouched_bytes(bytes), one = 1, before = 0;
    MPI_Win window;
    OK(allocated ? MPI_Win_allocate(bytes, 4, MPI_INFO_NULL, worker->comm, &memory, &window)
                 : MPI_Win_create(memory, bytes, 4, MPI_INFO_NULL, worker->comm, &window));
    memory[0] = 0;
    show_order_to_sanitizer(worker->comm);
    OK(locking ? MPI_Barrier(worker->comm) : MPI_Win_fence(0, window));
    OK(locking ? MPI_Win_lock_all(0, window) : MPI_SUCCESS);
    OK(MPI_Put(out.memory, out.count, out.type, right, 1, words, MPI_UINT32_T, window));
    OK(MPI_Fetch_and_op(&one, &before, MPI_UINT32_T, 0, 0, MPI_SUM, window));
    OK(locking ? MPI_Win_flush(right, window) : MPI_Win_fence(0, window));
    OK(MPI_Get(in.memory, in.count, in.type, right, 1, words, MPI_UINT32_T, window));
    OK(locking ? MPI_Win_unlock_all(window) : MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
    OK(MPI_Allreduce(MPI_IN_PLACE, &before, 1, MPI_UINT32_T, MPI_SUM, worker->comm));
    show_order_to_sanitizer(worker->comm);
    expect((int)before == worker->size * (worker->size - 1) / 2, "values from fetch-and-add");
    expect((int)memory[0] == (worker->rank == 0 ? worker->size : 0), "count in a window");
    for (int i = 0; i < words; i++)
        expect(memory[1 + i] == word_of(seed + (uint64_t)(left < 0 ? worker->size - 1 : left), i),
               "bytes in a window");
    OK(MPI_Win_free(&window));
    consume(&out, own, "bytes in a put's buffer");
    consume(&in, own, "bytes from a get");
    if (!allocated)
        free(memory);
}

static void take_step(struct worker *worker);

/* Works for a while in a random part of the communicator, in a random order of ranks. */
static void work_in_part(struct worker *worker)
{
    int colors = 1 + draw(worker, 2);
    uint64_t seed = random_next(&worker->state), own = seed + (uint64_t)worker->rank;
    int color = (int)random_below(&own, colors), key = (int)random_below(&own, 100);
    struct worker part = {.state = seed + (uint64_t)color};
    OK(MPI_Comm_split(worker->comm, color, key, &part.comm));
    part.rank = rank_in(part.comm);
    part.size = size_of(part.comm);
    take_step(&part);
    take_step(&part);
    OK(MPI_Comm_free(&part.comm));
}

static void take_step(struct worker *worker)
{
    static void (*const steps[])(struct worker *) = {
        exchange_letters, exchange_letters, exchange_letters, broadcast,
        reduce,           all_to_all,       use_window,       work_in_part,
    };
    steps[draw(worker, LENGTH(steps))](worker);
}

static void *work(void *worker)
{
    for (int step = 0; step < STEPS; step++)
        take_step(worker);
    return NULL;
}

static void run_round(int most_threads)
{
    struct worker workers[MOST_THREADS];
    uint64_t state = round_seed;
    int threads = 1 + (int)random_below(&state, most_threads);
    for (int i = 0; i < threads; i++) {
        workers[i] = (struct worker){
            .rank = rank_in(WORLD), .size = size_of(WORLD), .state = random_next(&state)};
        OK(MPI_Comm_dup(WORLD, &workers[i].comm));
    }
    for (int i = 1; i < threads; i++)
        CHECK_EQUAL(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    work(&workers[0]);
    for (int i = 1; i < threads; i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < threads; i++)
        OK(MPI_Comm_free(&workers[i].comm));
}

static void ignore(int signal_number)
{
    (void)signal_number;
}

/* With no SA_RESTART, every system call that can fail with EINTR does. */
static void start_storm(long microseconds)
{
    struct timeval period = {.tv_usec = microseconds};
    CHECK_EQUAL(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL), 0);
    CHECK_EQUAL(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL), 0);
}

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? strtod(argv[1], NULL) : 0;
    uint64_t first_seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
    const char *signals = getenv("SIGNALS");
    if (signals)
        start_storm(strtol(signals, NULL, 10));
    /* A lone thread keeps the locks' bias and the direct paths, which is worth a run of its own. */
    int most_threads = getenv("ONE_THREAD") ? 1 : MOST_THREADS, provided = 0, rounds = 0;
    MPI_Init_thread(NULL, NULL, most_threads > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                    &provided);
    OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    double start = MPI_Wtime();
    for (int more = 1; more; rounds++) {
        round_seed = first_seed + (uint64_t)rounds;
        run_round(most_threads);
        more = rounds + 1 < SHORT_RUN_ROUNDS || MPI_Wtime() - start < seconds;
        OK(MPI_Bcast(&more, 1, MPI_INT, 0, WORLD));
    }
    if (rank_in(WORLD) == 0)
        printf("%d rounds from seed %llu were right\n", rounds, (unsigned long long)first_seed);
    return MPI_Finalize();
}
