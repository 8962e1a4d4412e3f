/* stress_job [SECONDS [SEED]]: a seeded mix of sizes, datatypes, wildcards, communicators,
 * collectives, windows and threads that checks every byte and the order of messages.
 *
 * Work comes in rounds. Each thread has a communicator of its own, and the threads that share one
 * draw the same numbers from the round's seed, so all know what all others do. A failure names the
 * seed, and "stress_job 0 SEED" starts from that round. With SIGNALS=N in the environment, a
 * timer interrupts each rank every N microseconds, from before MPI_Init to the end. With KILLS=N in
 * a job that survives, that many ranks are killed at random moments, and the others go on. */
// run: 3
// run: 2 ONE_THREAD=yes
// run: 4 WEFT_EAGER_LIMIT=200 WEFT_UNEXPECTED_LIMIT=8K WEFT_SHM_QUEUE_SIZE=8K WEFT_SHM_RINGS=1 WEFT_PROGRESS_THREAD=on
// run: 3 WEFT_TRANSPORTS=tcp
// run: 3 SIGNALS=200 WEFT_SPIN_MICROSECONDS=0
// run: 2 SIGNALS=200 ONE_THREAD=yes WEFT_TRANSPORTS=tcp
// run: 7 KILLS=5 WEFT_FAULT_TOLERANCE=on
// run: 6 KILLS=3 WEFT_FAULT_TOLERANCE=on ONE_THREAD=yes WEFT_SHM_RINGS=0 WEFT_EAGER_LIMIT=200
// run: 5 KILLS=3 WEFT_FAULT_TOLERANCE=on WEFT_TRANSPORTS=tcp
#include "message/support.h"

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>

enum { MOST_THREADS = 3, STEPS = 8, SHORT_RUN_ROUNDS = 12, MOST_MESSAGES = 48, TAGS = 3 };

struct worker {
    MPI_Comm comm;
    int rank, size;
    uint64_t state;
    pthread_t thread;
    bool has_failed; /* in this step, for the death of a rank */
};

static uint64_t round_seed;

static int kills;

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "stress: wrong %s in the round with seed %llu\n", what,
            (unsigned long long)round_seed);
    MPI_Abort(WORLD, 1);
}

/* Whatever has succeeded must be right, even just before a failure. */
static void expect(const struct worker *worker, bool holds, const char *what)
{
    require(holds || worker->has_failed, what);
}

/* A step goes on after a failure. The revocation makes the rest of its calls fail at once. */
static bool attempt(struct worker *worker, int error)
{
    if (!error)
        return true;
    int kind = class_of(error);
    require(kills && (kind == MPIX_ERR_PROC_FAILED || kind == MPIX_ERR_REVOKED ||
                      kind == MPI_ERR_IN_STATUS),
            "error");
    worker->has_failed = true;
    OK(MPIX_Comm_revoke(worker->comm));
    return false;
}

#define TRY(call) attempt(worker, call)

/* Whether all have succeeded so far. */
static bool all_succeed(struct worker *worker)
{
    int flag = !worker->has_failed;
    if (kills && (MPIX_Comm_agree(worker->comm, &flag) || !flag))
        worker->has_failed = true;
    return !worker->has_failed;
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

/* Checks the words and the gaps between them if the data `is_whole`, and frees it. */
static void consume(struct data *data, bool is_whole, uint64_t seed, const char *what)
{
    struct layout layout = data->layout;
    uint32_t wrong = 0;
    for (int i = 0; i < layout.words; i++)
        data->memory[place_of(layout, i)] ^= word_of(seed, i) ^ UNTOUCHED * 0x01010101U;
    for (size_t i = 0; i <= place_of(layout, layout.words); i++)
        wrong |= data->memory[i] ^ UNTOUCHED * 0x01010101U;
    require(!wrong || !is_whole, what);
    if (data->type != MPI_UINT32_T)
        OK(MPI_Type_free(&data->type));
    free(data->memory);
}

struct letter {
    int source, destination, tag, mode;
    uint64_t seed;
    struct layout sent_as, received_as;
    struct data out, in;
    bool taken, has_come;
    MPI_Request *request;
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
    TRY(starts[letter->mode](out->memory, out->count, out->type, letter->destination, letter->tag,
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
        TRY(MPI_Mprobe(MPI_ANY_SOURCE, tag, worker->comm, &message, &status));
    if (way == 1)
        TRY(MPI_Probe(MPI_ANY_SOURCE, tag, worker->comm, &status));
    if (worker->has_failed)
        return;
    struct letter *letter = next_letter(worker, mail, way < 2 ? status.MPI_SOURCE : source, tag);
    require(letter, "sender");
    letter->taken = true;
    struct data *in = &letter->in;
    *in = empty_data(letter->received_as);
    MPI_Request *request = &mail->requests[mail->started];
    if (way == 0)
        TRY(MPI_Imrecv(in->memory, in->count, in->type, &message, request));
    else if (way == 2)
        TRY(MPI_Irecv(in->memory, in->count, in->type, letter->source, tag, worker->comm, request));
    else
        letter->has_come = TRY(
            MPI_Recv(in->memory, in->count, in->type, letter->source, tag, worker->comm, &status));
    letter->request = way % 2 == 0 ? request : NULL;
    mail->started += way % 2 == 0;
    expect(worker,
           way == 2 || (status.MPI_SOURCE == letter->source && status.MPI_TAG == letter->tag &&
                        bytes_in(&status) == 4 * letter->sent_as.words),
           "status or order");
}

static void finish_requests(struct worker *worker, struct mail *mail, int way)
{
    for (struct letter *letter = mail->letters; letter < mail->letters + mail->count; letter++)
        if (letter->request)
            letter->has_come = !kills || TRY(MPI_Wait(letter->request, MPI_STATUS_IGNORE));
    int indices[2 * MOST_MESSAGES], result = 0;
    while (way == 1 && result != MPI_UNDEFINED)
        TRY(MPI_Waitany(mail->started, mail->requests, &result, MPI_STATUS_IGNORE));
    while (way == 2 && result != MPI_UNDEFINED)
        TRY(MPI_Testsome(mail->started, mail->requests, &result, indices, MPI_STATUSES_IGNORE));
    TRY(MPI_Waitall(mail->started, mail->requests, MPI_STATUSES_IGNORE));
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
    while (expected && !worker->has_failed) {
        struct letter *wanted = &mail.letters[random_below(&own, mail.count)];
        if (wanted->destination == worker->rank && !wanted->taken) {
            take_letter(worker, &mail, wanted, &own);
            expected--;
        }
    }
    finish_requests(worker, &mail, (int)random_below(&own, 3));
    for (struct letter *letter = mail.letters; letter < mail.letters + mail.count; letter++) {
        if (letter->source == worker->rank)
            consume(&letter->out, true, letter->seed, "bytes in a send buffer");
        if (letter->taken)
            consume(&letter->in, letter->has_come, letter->seed, "bytes or order of messages");
    }
    TRY(MPI_Barrier(worker->comm)); /* or a wildcard could find the next step's letters */
}

/* A nonblocking collective has letters pass while it is under way. */
static bool finish_collective(struct worker *worker, MPI_Request *request)
{
    exchange_letters(worker);
    return TRY(MPI_Wait(request, MPI_STATUS_IGNORE));
}

static void broadcast(struct worker *worker)
{
    int words = draw_size(worker, 17), root = draw(worker, worker->size);
    struct layout at_root = draw_layout(worker, words), elsewhere = draw_layout(worker, words);
    uint64_t seed = random_next(&worker->state);
    struct data data = worker->rank == root ? filled_data(at_root, seed) : empty_data(elsewhere);
    MPI_Request request;
    bool is_whole = false;
    if (draw(worker, 2)) {
        is_whole = TRY(MPI_Bcast(data.memory, data.count, data.type, root, worker->comm));
    } else {
        TRY(MPI_Ibcast(data.memory, data.count, data.type, root, worker->comm, &request));
        is_whole = finish_collective(worker, &request);
    }
    consume(&data, is_whole, seed, "bytes in a broadcast");
}

static void reduce(struct worker *worker)
{
    int words = draw_size(worker, 17), way = draw(worker, 4), root = draw(worker, worker->size);
    uint64_t seed = random_next(&worker->state);
    struct data terms = filled_data((struct layout){words, 1, 1}, seed + (uint64_t)worker->rank);
    uint32_t *sums = untouched_bytes(4 * (size_t)words);
    MPI_Request request;
    if (way == 0)
        TRY(MPI_Allreduce(terms.memory, sums, words, MPI_UINT32_T, MPI_SUM, worker->comm));
    if (way == 1)
        TRY(MPI_Reduce(terms.memory, sums, words, MPI_UINT32_T, MPI_SUM, root, worker->comm));
    if (way == 2)
        TRY(MPI_Scan(terms.memory, sums, words, MPI_UINT32_T, MPI_SUM, worker->comm));
    if (way == 3) {
        TRY(MPI_Iallreduce(terms.memory, sums, words, MPI_UINT32_T, MPI_SUM, worker->comm,
                           &request));
        finish_collective(worker, &request);
    }
    for (int i = 0; i < words && (way != 1 || worker->rank == root); i++) {
        for (int source = 0; source < (way == 2 ? worker->rank + 1 : worker->size); source++)
            sums[i] -= word_of(seed + (uint64_t)source, i);
        expect(worker, sums[i] == 0, "sums");
    }
    consume(&terms, true, seed + (uint64_t)worker->rank, "bytes in a reduction's terms");
    free(sums);
}

static void all_to_all(struct worker *worker)
{
    int words = draw_size(worker, 15), total = words * worker->size, gathering = draw(worker, 2);
    uint64_t seed = random_next(&worker->state), own = seed + (uint64_t)worker->rank * total;
    struct data out = filled_data((struct layout){total, 1, 1}, own);
    uint32_t *in = untouched_bytes(4 * (size_t)total);
    TRY((gathering ? MPI_Allgather : MPI_Alltoall)(out.memory, words, MPI_UINT32_T, in, words,
                                                   MPI_UINT32_T, worker->comm));
    for (int i = 0; i < total; i++)
        expect(worker,
               in[i] == word_of(seed + (uint64_t)(i / words) * total,
                                (gathering ? 0 : worker->rank * words) + i % words),
               "bytes in an all-to-all");
    consume(&out, true, own, "bytes in an all-to-all's send buffer");
    free(in);
}

/* This thread's accesses to a window and a serving thread's are ordered by way of the origin, which
 * ThreadSanitizer cannot see. Making a communicator takes the lock that such a thread holds. */
static void show_order_to_sanitizer(MPI_Comm comm)
{
    MPI_Comm copy;
    if (MPI_Comm_dup(comm, &copy) == MPI_SUCCESS)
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
    TRY(allocated ? MPI_Win_allocate(bytes, 4, MPI_INFO_NULL, worker->comm, &memory, &window)
                  : MPI_Win_create(memory, bytes, 4, MPI_INFO_NULL, worker->comm, &window));
    if (!worker->has_failed) {
        OK(MPI_Win_set_errhandler(window, kills ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL));
        memory[0] = 0;
        show_order_to_sanitizer(worker->comm);
        TRY(locking ? MPI_Barrier(worker->comm) : MPI_Win_fence(0, window));
        TRY(locking ? MPI_Win_lock_all(0, window) : MPI_SUCCESS);
        TRY(MPI_Put(out.memory, out.count, out.type, right, 1, words, MPI_UINT32_T, window));
        TRY(MPI_Fetch_and_op(&one, &before, MPI_UINT32_T, 0, 0, MPI_SUM, window));
        TRY(locking ? MPI_Win_flush(right, window) : MPI_Win_fence(0, window));
        TRY(MPI_Get(in.memory, in.count, in.type, right, 1, words, MPI_UINT32_T, window));
        TRY(locking ? MPI_Win_unlock_all(window) : MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
        TRY(MPI_Allreduce(MPI_IN_PLACE, &before, 1, MPI_UINT32_T, MPI_SUM, worker->comm));
        show_order_to_sanitizer(worker->comm);
        expect(worker, (int)before == worker->size * (worker->size - 1) / 2,
               "values from fetch-and-add");
        expect(worker, (int)memory[0] == (worker->rank == 0 ? worker->size : 0),
               "count in a window");
        for (int i = 0; i < words; i++)
            expect(worker,
                   memory[1 + i] ==
                       word_of(seed + (uint64_t)(left < 0 ? worker->size - 1 : left), i),
                   "bytes in a window");
        OK(MPI_Win_free(&window));
    }
    consume(&out, true, own, "bytes in a put's buffer");
    consume(&in, !worker->has_failed, own, "bytes from a get");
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
    TRY(MPI_Comm_split(worker->comm, color, key, &part.comm));
    if (all_succeed(worker)) {
        part.rank = rank_in(part.comm);
        part.size = size_of(part.comm);
        take_step(&part);
        take_step(&part);
        worker->has_failed = part.has_failed;
    }
    if (part.comm != MPI_COMM_NULL)
        OK(MPI_Comm_free(&part.comm));
}

static void take_step(struct worker *worker)
{
    static void (*const steps[])(struct worker *) = {
        exchange_letters, exchange_letters, exchange_letters, broadcast,
        reduce,           all_to_all,       use_window,       work_in_part,
    };
    if (worker->has_failed)
        return;
    steps[draw(worker, LENGTH(steps))](worker);
    all_succeed(worker);
}

static void *work(void *worker)
{
    for (int step = 0; step < STEPS; step++)
        take_step(worker);
    return NULL;
}

static void run_round(MPI_Comm all, int most_threads)
{
    struct worker workers[MOST_THREADS];
    uint64_t state = round_seed;
    int threads = 1 + (int)random_below(&state, most_threads);
    for (int i = 0; i < threads; i++) {
        workers[i] = (struct worker){
            .rank = rank_in(all), .size = size_of(all), .state = random_next(&state)};
        OK(MPI_Comm_dup(all, &workers[i].comm));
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

/* Victims come in a random order, and now and then two in one round. */
static void die_if_due(uint64_t seed, int round)
{
    int size = size_of(WORLD), place = rank_in(WORLD);
    for (int last = size - 1; last > 0; last--) {
        int other = (int)random_below(&seed, last + 1);
        place = place == last ? other : place == other ? last : place;
    }
    seed += (uint64_t)place;
    if (place >= kills || round != (int)random_below(&seed, 2 * (int64_t)kills))
        return;
    struct itimerspec delay = {.it_value.tv_nsec =
                                   1 + random_below(&seed, 100000L << random_below(&seed, 10))};
    timer_t timer;
    CHECK_EQUAL(
        timer_create(CLOCK_MONOTONIC,
                     &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL},
                     &timer),
        0);
    CHECK_EQUAL(timer_settime(timer, 0, &delay, NULL), 0);
}

/* Goes on until all victims are dead, and for one whole round more. */
static bool recover(MPI_Comm *all)
{
    MPI_Comm survivors;
    bool was_last = size_of(*all) <= size_of(WORLD) - kills;
    OK(MPIX_Comm_shrink(*all, &survivors));
    OK(MPI_Comm_free(all));
    *all = survivors;
    require(size_of(*all) >= size_of(WORLD) - kills, "survivors");
    return !was_last;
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
    const char *victims = getenv("KILLS");
    kills = victims ? (int)strtol(victims, NULL, 10) : 0;
    MPI_Comm all;
    OK(MPI_Comm_dup(WORLD, &all));
    OK(MPI_Comm_set_errhandler(all, kills ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL));
    double start = MPI_Wtime();
    for (int more = 1; more; rounds++) {
        round_seed = first_seed + (uint64_t)rounds;
        die_if_due(first_seed, rounds);
        run_round(all, most_threads);
        if (kills) {
            more = recover(&all);
            continue;
        }
        more = rounds + 1 < SHORT_RUN_ROUNDS || MPI_Wtime() - start < seconds;
        OK(MPI_Bcast(&more, 1, MPI_INT, 0, WORLD));
    }
    if (rank_in(all) == 0)
        printf("%d rounds from seed %llu were right\n", rounds, (unsigned long long)first_seed);
    OK(MPI_Comm_free(&all));
    return MPI_Finalize();
}
