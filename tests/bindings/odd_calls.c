/* Calls whose outcome the standard leaves open or forbids, one line of output for each. An argument
 * picks one group of them. test_odd_calls.py compares each peer with Weft. For 2 ranks. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define COUNT_OF(array) (int)(sizeof(array) / sizeof *(array))

static int rank;
static int data[64], more[64];

/* Prints the call, and then "refused" or what it left in `value`. */
#define TRY(call, value)                                 \
    do {                                                 \
        int error = (call);                              \
        report(#call, error, error ? 0 : (long)(value)); \
    } while (0)

static void report(const char *call, int error, long value)
{
    if (rank == 0 && error)
        printf("%s: refused\n", call);
    else if (rank == 0)
        printf("%s: %ld\n", call, value);
    fflush(stdout);
}

/* For calls that a peer does not survive, or only seems to. */
#ifdef MPICH
#define TRY_BUT_ON_MPICH(call, value) (void)0
#define TRY_BUT_ON_OPEN_MPI TRY
#else
#define TRY_BUT_ON_MPICH TRY
#define TRY_BUT_ON_OPEN_MPI(call, value) (void)0
#endif

#define NAMED(handle)   \
    {                   \
#handle, handle \
    }

static void operations(void)
{
    struct {
        const char *name;
        MPI_Op handle;
    } ops[] = {NAMED(MPI_SUM),  NAMED(MPI_PROD),   NAMED(MPI_MAX),    NAMED(MPI_MIN),
               NAMED(MPI_BAND), NAMED(MPI_BXOR),   NAMED(MPI_LAND),   NAMED(MPI_LOR),
               NAMED(MPI_LXOR), NAMED(MPI_MAXLOC), NAMED(MPI_REPLACE)};
    struct {
        const char *name;
        MPI_Datatype handle;
    } types[] = {NAMED(MPI_BYTE),   NAMED(MPI_CHAR),    NAMED(MPI_CHARACTER), NAMED(MPI_WCHAR),
                 NAMED(MPI_C_BOOL), NAMED(MPI_LOGICAL), NAMED(MPI_INTEGER),   NAMED(MPI_AINT),
                 NAMED(MPI_FLOAT),  NAMED(MPI_DOUBLE),  NAMED(MPI_REAL),      NAMED(MPI_COMPLEX),
                 NAMED(MPI_2INT),   NAMED(MPI_PACKED),  NAMED(MPI_CXX_BOOL)};
    for (int t = 0; t < COUNT_OF(types); t++)
        for (int o = 0; o < COUNT_OF(ops); o++) {
            const char *name = types[t].name;
            int is_truth = strstr(name, "BOOL") || strstr(name, "LOGICAL");
            int in[4] = {is_truth ? 1 : 0x404000c8}, inout[4] = {is_truth ? 1 : 0x40000003};
#ifdef MPICH /* which crashes */
            if (strstr("MPI_LAND MPI_LOR MPI_LXOR", ops[o].name) &&
                strstr("MPI_FLOAT MPI_DOUBLE MPI_REAL", name))
                continue;
#endif
            char label[64];
            snprintf(label, sizeof label, "%s on %s", ops[o].name, name);
            int error = MPI_Reduce_local(in, inout, 1, types[t].handle, ops[o].handle);
            report(label, error, inout[0]);
        }
}

static unsigned pick(unsigned limit)
{
    static unsigned state = 1;
    state = state * 1103515245 + 12345;
    return (state >> 16) % limit;
}

static MPI_Datatype random_type(int depth, char *recipe)
{
    MPI_Datatype basics[] = {MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE, MPI_DOUBLE_INT}, made;
    if (!depth) {
        unsigned basic = pick(5);
        sprintf(strchr(recipe, 0), "%c", "csidp"[basic]);
        MPI_Type_dup(basics[basic], &made);
        return made;
    }
    int kind = (int)pick(7), count = 2 + (int)pick(2), lengths[] = {1 + (int)pick(3), 1};
    lengths[1] += (int)pick(2);
    MPI_Aint places[2] = {pick(30)};
    places[1] = places[0] + 400 + pick(30);
    const char *names[] = {"contiguous", "vector",  "hvector", "hindexed",
                           "struct",     "resized", "indexed"};
    sprintf(strchr(recipe, 0), "%s(%d %d %d %ld %ld ", names[kind], count, lengths[0], lengths[1],
            (long)places[0], (long)places[1]);
    MPI_Datatype old[] = {random_type(depth - 1, recipe), MPI_DATATYPE_NULL};
    old[1] = random_type(0, recipe);
    strcat(recipe, ")");
    if (kind == 0)
        MPI_Type_contiguous(count, old[0], &made);
    else if (kind == 1)
        MPI_Type_vector(count, lengths[0], 4, old[0], &made);
    else if (kind == 2)
        MPI_Type_create_hvector(count, lengths[0], places[1], old[0], &made);
    else if (kind == 3)
        MPI_Type_create_hindexed(2, lengths, places, old[0], &made);
    else if (kind == 4)
        MPI_Type_create_struct(2, lengths, places, old, &made);
    else if (kind == 5)
        MPI_Type_create_resized(old[0], places[0], places[1], &made);
    else
        MPI_Type_indexed(2, lengths, (int[]){count, 7}, old[0], &made);
    MPI_Type_free(&old[0]);
    MPI_Type_free(&old[1]);
    return made;
}

static void extents(void)
{
    for (int i = 0; i < 600; i++) {
        char recipe[512] = "";
        MPI_Aint lower_bound, extent;
        MPI_Datatype type = random_type(1 + i / 200, recipe);
        MPI_Type_get_extent(type, &lower_bound, &extent);
        if (rank == 0)
            printf("%s: %ld %ld\n", recipe, (long)lower_bound, (long)extent);
        MPI_Type_free(&type);
    }
}

static void messages(void)
{
    MPI_Comm self = MPI_COMM_SELF;
    MPI_Datatype loose;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status = {.MPI_ERROR = 777}, statuses[2] = {{.MPI_ERROR = 777}, {.MPI_ERROR = 777}};
    int n = 0, flag = 0;
    MPI_Type_contiguous(2, MPI_INT, &loose);
    TRY(MPI_Send(NULL, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, self), 0);
    TRY(MPI_Send(NULL, 1, MPI_INT, MPI_PROC_NULL, 0, self), 0);
    TRY(MPI_Recv(NULL, 1, MPI_INT, MPI_PROC_NULL, 0, self, &status), 0);
    TRY(MPI_Send(data, 0, loose, MPI_PROC_NULL, 0, self), 0);
    TRY(MPI_Send(data, 1, loose, MPI_PROC_NULL, 0, self), 0);
    TRY(MPI_Send(data, 1, MPI_INT, MPI_PROC_NULL, MPI_ANY_TAG, self), 0);
    TRY(MPI_Recv(data, 1, MPI_INT, MPI_PROC_NULL, 0, self, &status), status.MPI_TAG == MPI_ANY_TAG);
    TRY_BUT_ON_MPICH(MPI_Sendrecv(data, 1, MPI_INT, 0, 0, data, 1, MPI_INT, 0, 0, self, &status),
                     0);
    TRY(MPI_Sendrecv(data, 3, MPI_INT, 0, 0, more, 3, MPI_INT, 0, 0, self, &status), 0);
    TRY(MPI_Get_count(&status, loose, &n), n);
    TRY(MPI_Get_elements(&status, loose, &n), n);
    TRY(MPI_Pack_size(1, loose, self, &n), n);
    TRY(MPI_Wait(&request, &status), status.MPI_TAG == MPI_ANY_TAG);
    TRY(MPI_Request_free(&request), 0);
    TRY(MPI_Cancel(&request), 0);
    TRY(MPI_Waitall(0, NULL, NULL), 0);
    TRY(MPI_Startall(0, NULL), 0);
    TRY(MPI_Waitany(0, NULL, &n, &status), n);
    TRY(MPI_Testsome(0, NULL, &n, NULL, NULL), n);
    MPI_Request pair[2];
    MPI_Irecv(more, 1, MPI_INT, 0, 0, self, &pair[0]);
    MPI_Isend(data, 1, MPI_INT, 0, 0, self, &pair[1]);
    TRY(MPI_Waitall(2, pair, statuses), statuses[0].MPI_ERROR);
    MPI_Irecv(more, 1, MPI_INT, 0, 0, self, &pair[0]);
    MPI_Send(data, 1, MPI_INT, 0, 0, self);
    statuses[0].MPI_ERROR = 777;
    TRY(MPI_Waitsome(1, pair, &n, data, statuses), statuses[0].MPI_ERROR);
    MPI_Isend(data, 1, MPI_INT, 0, 0, self, &request);
    status.MPI_ERROR = 777;
    TRY(MPI_Recv(more, 1, MPI_INT, 0, 0, self, &status), status.MPI_ERROR);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Irecv(more, 1, MPI_INT, 0, 0, self, &request);
    MPI_Send(data, 1, MPI_INT, 0, 0, self);
    status.MPI_ERROR = 777;
    TRY(MPI_Wait(&request, &status), status.MPI_ERROR);
    MPI_Recv_init(data, 1, MPI_INT, 0, 0, self, &request);
    TRY(MPI_Cancel(&request), 1);
    TRY(MPI_Request_free(&request), 1);
    MPI_Ibarrier(WORLD, &request);
    while (!flag)
        MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
    TRY(MPI_Request_free(&request), request == MPI_REQUEST_NULL);
    void *buffer = data;
    TRY(MPI_Buffer_detach(&buffer, &n), n);
    TRY(MPI_Buffer_attach(NULL, 0), 0);
    TRY(MPI_Buffer_detach(&buffer, &n), n);
    TRY(MPI_Bsend(data, 1, MPI_INT, MPI_PROC_NULL, 0, self), 0);
    MPI_Type_free(&loose);
}

static void collectives(void)
{
    MPI_Comm self = MPI_COMM_SELF;
    int ones[] = {1, 1}, zeros[] = {0, 0}, places[] = {0, 1};
    MPI_Datatype pair, none = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    data[0] = data[1] = 5;
    TRY(MPI_Allreduce(NULL, NULL, 0, MPI_INT, MPI_SUM, WORLD), 0);
    TRY(MPI_Allreduce(data, data, 0, MPI_INT, MPI_SUM, WORLD), 0);
    TRY(MPI_Allreduce(data, data, 1, MPI_INT, MPI_SUM, WORLD), data[0]);
    TRY(MPI_Allreduce(data + 8, data + 8, 2, MPI_INT, MPI_SUM, WORLD), data[8]);
    TRY(MPI_Allreduce(data, more, 1, pair, MPI_SUM, WORLD), more[1]);
    TRY(MPI_Allreduce(data, more, 0, MPI_DOUBLE, MPI_BAND, WORLD), 0);
    TRY_BUT_ON_MPICH(MPI_Allreduce(data, more, 0, none, MPI_SUM, WORLD), 0);
    data[0] = 5;
    TRY(MPI_Reduce(data, data, 1, MPI_INT, MPI_SUM, 0, self), data[0]);
    TRY(MPI_Reduce(data, rank ? data : more, 1, MPI_INT, MPI_SUM, 0, WORLD), more[0]);
    TRY(MPI_Scan(data, data, 1, MPI_INT, MPI_SUM, self), data[0]);
    more[0] = 77;
    TRY(MPI_Exscan(data, more, 1, MPI_INT, MPI_SUM, WORLD), more[0]);
    TRY_BUT_ON_MPICH(MPI_Exscan(data, rank ? more : NULL, 1, MPI_INT, MPI_SUM, WORLD), 0);
    TRY(MPI_Reduce_local(data, data, 1, MPI_INT, MPI_MAX), data[0]);
    TRY_BUT_ON_MPICH(MPI_Bcast(NULL, 0, none, 0, WORLD), 0);
    TRY(MPI_Gather(data, 1, MPI_INT, data, 1, MPI_INT, 0, self), data[0]);
    TRY(MPI_Scatter(data, 1, MPI_INT, data, 1, MPI_INT, 0, self), data[0]);
    TRY(MPI_Allgather(data + rank, 1, MPI_INT, data, 1, MPI_INT, self), 0);
    TRY(MPI_Allgatherv(data, 1, MPI_INT, data, ones, places, MPI_INT, self), 0);
    TRY(MPI_Alltoall(data, 1, MPI_INT, data, 1, MPI_INT, self), 0);
    TRY_BUT_ON_MPICH(MPI_Alltoallv(NULL, zeros, zeros, MPI_INT, NULL, zeros, zeros, MPI_INT, WORLD),
                     0);
    TRY(MPI_Gather(data, 1, MPI_INT, more, 2, MPI_INT, 0, WORLD), more[0]);
    TRY(MPI_Scatter(data, 1, MPI_INT, more, 2, MPI_INT, 0, WORLD), more[0]);
    TRY(MPI_Gather(NULL, 0, MPI_INT, NULL, 0, MPI_INT, 0, WORLD), 0);
    TRY(MPI_Allgather(MPI_IN_PLACE, -1, none, data, 1, MPI_INT, WORLD), 0);
    MPI_Type_free(&pair);
}

static void objects(void)
{
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Group world, group = MPI_GROUP_EMPTY;
    MPI_Datatype type = MPI_INT;
    MPI_Info info = MPI_INFO_NULL;
    MPI_Op op = MPI_SUM;
    char text[MPI_MAX_ERROR_STRING + MPI_MAX_INFO_VAL] = "";
    int n = 0, flag = 0, dimensions[] = {0, 0, 0};
    void *memory = NULL;
    MPI_Comm_group(WORLD, &world);
    TRY(MPI_Comm_free(&comm), 0);
    TRY_BUT_ON_OPEN_MPI(MPI_Group_free(&group), group == MPI_GROUP_NULL);
    TRY(MPI_Group_incl(world, 0, NULL, &group), group == MPI_GROUP_EMPTY);
    TRY(MPI_Group_translate_ranks(world, 0, NULL, world, NULL), 0);
    TRY(MPI_Group_translate_ranks(world, 1, (int[]){MPI_PROC_NULL}, world, &n), n == MPI_PROC_NULL);
    TRY(MPI_Type_commit(&type), 0);
    TRY(MPI_Type_free(&type), 0);
    TRY(MPI_Type_size(MPI_DATATYPE_NULL, &n), n);
    TRY(MPI_Type_create_struct(0, NULL, NULL, NULL, &type), 0);
    TRY(MPI_Type_indexed(0, NULL, NULL, MPI_INT, &type), 0);
    TRY(MPI_Type_create_struct(1, (int[]){0}, (MPI_Aint[]){0}, (MPI_Datatype[]){MPI_DATATYPE_NULL},
                               &type),
        0);
    TRY(MPI_Type_create_subarray(1, (int[]){4}, (int[]){0}, (int[]){0}, MPI_ORDER_C, MPI_INT,
                                 &type),
        0);
    TRY(MPI_Type_create_subarray(1, (int[]){4}, (int[]){0}, (int[]){4}, MPI_ORDER_C, MPI_INT,
                                 &type),
        0);
    TRY(MPI_Type_create_subarray(1, (int[]){0}, (int[]){0}, (int[]){0}, MPI_ORDER_C, MPI_INT,
                                 &type),
        0);
    TRY(MPI_Op_free(&op), 0);
    TRY_BUT_ON_OPEN_MPI(MPI_Errhandler_free(&(MPI_Errhandler){MPI_ERRORS_RETURN}), 0);
    TRY(MPI_Info_free(&info), 0);
    MPI_Info_create(&info);
    TRY(MPI_Info_set(info, "key", ""), 0);
    TRY(MPI_Info_set(info, "", "value"), 0);
    TRY(MPI_Info_delete(info, "absent"), 0);
    MPI_Info_set(info, "key", " value ");
    TRY(MPI_Info_get_valuelen(info, "key", &n, &flag), n);
    TRY(MPI_Info_get(info, "key", 3, text, &flag), strlen(text));
    TRY(MPI_Info_get(info, "key", 0, text, &flag), flag);
    MPI_Info_free(&info);
    TRY(MPI_Comm_split(WORLD, -5, 0, &comm), comm == MPI_COMM_NULL);
    TRY(MPI_Comm_create_group(WORLD, MPI_GROUP_EMPTY, 0, &comm), comm == MPI_COMM_NULL);
    MPI_Comm_dup(WORLD, &comm);
    TRY(MPI_Comm_get_attr(comm, MPI_TAG_UB, &memory, &flag), flag);
    TRY(MPI_Comm_get_name(comm, text, &n), n > 0);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &n, NULL);
    TRY(MPI_Comm_delete_attr(comm, n), 0);
    TRY(MPI_Comm_get_attr(comm, MPI_KEYVAL_INVALID, &memory, &flag), flag);
    TRY(MPI_Dims_create(1, 0, dimensions), 0);
    TRY(MPI_Dims_create(72, 3, dimensions), dimensions[0] * 100 + dimensions[1]);
    TRY(MPI_Cart_create(WORLD, 1, (int[]){2}, (int[]){0}, 0, &comm), 0);
    TRY(MPI_Cart_rank(comm, (int[]){2}, &n), n);
    TRY(MPI_Cart_coords(comm, 1, 3, dimensions), dimensions[0]);
    TRY(MPI_Cart_get(comm, 3, dimensions, data, more), dimensions[0]);
    TRY(MPI_Cart_shift(comm, 0, 0, &n, &flag), n);
    TRY(MPI_Alloc_mem(0, MPI_INFO_NULL, &memory), 0);
    TRY(MPI_Free_mem(memory), 0);
    TRY(MPI_Free_mem(NULL), 0);
    n = 0;
    TRY(MPI_Pack(NULL, 0, MPI_INT, NULL, 0, &n, WORLD), n);
    MPI_Group_free(&world);
}

static void windows(void)
{
    MPI_Win window;
    MPI_Win_create(data, sizeof data, sizeof *data, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    TRY(MPI_Put(more, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, window), 0);
    TRY(MPI_Win_sync(window), 0);
    TRY(MPI_Win_lock(MPI_LOCK_SHARED, MPI_PROC_NULL, 0, window), 0);
    TRY(MPI_Win_unlock(MPI_PROC_NULL, window), 0);
    TRY(MPI_Win_fence(0, window), 0);
    TRY(MPI_Put(NULL, 0, MPI_INT, 0, 1000, 0, MPI_INT, window), 0);
    TRY(MPI_Put(more, 1, MPI_INT, rank, 0, 2, MPI_INT, window), 0);
    TRY(MPI_Get(more + 8, 2, MPI_INT, rank, 4, 1, MPI_INT, window), 0);
    TRY_BUT_ON_MPICH(MPI_Accumulate(more, 4, MPI_BYTE, rank, 8, 4, MPI_BYTE, MPI_SUM, window), 0);
    TRY(MPI_Accumulate(more, 1, MPI_INT, rank, 9, 1, MPI_INT, MPI_NO_OP, window), 0);
    TRY(MPI_Win_fence(0, window), 0);
    TRY(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window), 0);
    TRY_BUT_ON_OPEN_MPI(MPI_Compare_and_swap(more, more + 2, more + 4, MPI_DOUBLE, 0, 0, window),
                        0);
    TRY(MPI_Win_unlock(0, window), 0);
    TRY(MPI_Win_free(&window), 0);
    TRY(MPI_Win_create(NULL, 0, 0, MPI_INFO_NULL, WORLD, &window), MPI_Win_free(&window));
}

int main(int count, char **words)
{
    struct {
        const char *name;
        void (*run)(void);
    } cases[] = {NAMED(operations),  NAMED(extents), NAMED(messages),
                 NAMED(collectives), NAMED(objects), NAMED(windows)};
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (int i = 0; i < COUNT_OF(cases); i++)
        if (count < 2 || strcmp(words[1], cases[i].name) == 0)
            cases[i].run();
    return MPI_Finalize();
}
