/* Random views and accesses of every form, against an array of bytes. Every rank draws the same
 * numbers, and so knows what all the others do. */
// run: 1
// run: 2
// run: 5
#include "random.h"
#include "scratch.h"

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>

enum {
    FILES = 40,
    VIEWS = 3,
    ACCESSES = 6,
    MOST_RANKS = 8,
    LONGEST_TILE = 300,
    MOST_ITEMS = 400,
    MOST_OFFSET = 100,
    FILE_LIMIT = 1 << 21,
    UNTOUCHED = 0xee,
};

enum form { ALONE, ALONE_STARTED, TOGETHER, TOGETHER_STARTED, SPLIT, FORMS };

static int rank, size;
static uint64_t seed = 1;

static struct {
    unsigned char bytes[FILE_LIMIT];
    int64_t size;
} model;

static struct {
    MPI_Datatype etype;
    int unit, tile, displacement;
    bool swapped;
    int counts[MOST_RANKS], slots[MOST_RANKS][LONGEST_TILE];
    int64_t pointers[MOST_RANKS];
} view;

static int below(int limit)
{
    return (int)random_below(&seed, limit);
}

/* The offset in the file of a rank's etype. */
static int64_t offset_of(int owner, int64_t item)
{
    int64_t slot =
        item / view.counts[owner] * view.tile + view.slots[owner][item % view.counts[owner]];
    return view.displacement + slot * view.unit;
}

static unsigned char *model_byte(int owner, int64_t item, int byte)
{
    return &model.bytes[offset_of(owner, item) + (view.swapped ? view.unit - 1 - byte : byte)];
}

/* Deals the slots of a tile to the ranks: in turn or at random, and perhaps to none or to two. */
static void deal_slots(void)
{
    int longest = 1 + below(20), owners = size + below(2), shared = below(3) == 0;
    bool regular = below(2);
    view.tile = 1 + below(LONGEST_TILE);
    memset(view.counts, 0, sizeof view.counts);
    for (int slot = 0, turn = 0; slot < view.tile; turn++) {
        int owner = regular ? turn % owners : below(owners),
            second = shared ? below(owners) : owner;
        for (int left = regular ? longest : 1 + below(longest); left-- && slot < view.tile; slot++)
            for (int other = 0; other < size; other++)
                if (other == owner || other == second)
                    view.slots[other][view.counts[other]++] = slot;
    }
}

static MPI_Info random_hints(void)
{
    static const char *const sizes[] = {"100", "1000", "4096", "1048576"},
                             *nodes[] = {"1", "2", "9"};
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", sizes[below(4)]);
    MPI_Info_set(info, "cb_nodes", nodes[below(3)]);
    MPI_Info_set(info, "collective_buffering", below(8) ? "true" : "false");
    return info;
}

static void set_random_view(MPI_File file)
{
    view.unit = 1 << below(3);
    view.etype = view.unit == 1 ? MPI_BYTE : view.unit == 2 ? MPI_SHORT : MPI_INT;
    view.swapped = below(4) == 0;
    view.displacement = below(3000);
    memset(view.pointers, 0, sizeof view.pointers);
    deal_slots();
    MPI_Datatype slots, filetype;
    MPI_Type_create_indexed_block(view.counts[rank], 1, view.slots[rank], view.etype, &slots);
    MPI_Type_create_resized(slots, 0, (MPI_Aint)view.tile * view.unit, &filetype);
    MPI_Type_commit(&filetype);
    MPI_Info hints = random_hints();
    MPI_File_set_view(file, view.displacement, view.etype, filetype,
                      view.swapped ? "external32" : "native", hints);
    MPI_Info_free(&hints);
    MPI_Type_free(&slots);
    MPI_Type_free(&filetype);
}

struct call {
    enum form form;
    bool explicit;
    MPI_Offset offset;
    void *buffer;
    int count;
    MPI_Datatype type;
};

#define CALL(function, function_at, ...)                                                  \
    (call.explicit ? function_at(file, call.offset, call.buffer, call.count, __VA_ARGS__) \
                   : function(file, call.buffer, call.count, __VA_ARGS__))

static void write_in_form(MPI_File file, struct call call, MPI_Status *status, MPI_Request *request)
{
    if (call.form == ALONE)
        CALL(MPI_File_write, MPI_File_write_at, call.type, status);
    else if (call.form == ALONE_STARTED)
        CALL(MPI_File_iwrite, MPI_File_iwrite_at, call.type, request);
    else if (call.form == TOGETHER)
        CALL(MPI_File_write_all, MPI_File_write_at_all, call.type, status);
    else if (call.form == TOGETHER_STARTED)
        CALL(MPI_File_iwrite_all, MPI_File_iwrite_at_all, call.type, request);
    else if (!CALL(MPI_File_write_all_begin, MPI_File_write_at_all_begin, call.type))
        (call.explicit ? MPI_File_write_at_all_end : MPI_File_write_all_end)(file, call.buffer,
                                                                             status);
}

static void read_in_form(MPI_File file, struct call call, MPI_Status *status, MPI_Request *request)
{
    if (call.form == ALONE)
        CALL(MPI_File_read, MPI_File_read_at, call.type, status);
    else if (call.form == ALONE_STARTED)
        CALL(MPI_File_iread, MPI_File_iread_at, call.type, request);
    else if (call.form == TOGETHER)
        CALL(MPI_File_read_all, MPI_File_read_at_all, call.type, status);
    else if (call.form == TOGETHER_STARTED)
        CALL(MPI_File_iread_all, MPI_File_iread_at_all, call.type, request);
    else if (!CALL(MPI_File_read_all_begin, MPI_File_read_at_all_begin, call.type))
        (call.explicit ? MPI_File_read_at_all_end : MPI_File_read_all_end)(file, call.buffer,
                                                                           status);
}

/* Returns the bytes that the status reports. */
static int perform(MPI_File file, struct call call, bool writing, int spacing)
{
    MPI_Status status;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Type_create_resized(view.etype, 0, spacing, &call.type);
    MPI_Type_commit(&call.type);
    (writing ? write_in_form : read_in_form)(file, call, &status, &request);
    MPI_Type_free(&call.type);
    while (request != MPI_REQUEST_NULL)
        MPI_Waitany(1, &request, &(int){0}, &status);
    int bytes;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    return bytes;
}

/* The value depends only on the place, so ranks that write the same bytes agree. */
static void write_model(int owner, int64_t first, int count, unsigned salt)
{
    for (int64_t item = first; item < first + count; item++) {
        int64_t offset = offset_of(owner, item);
        for (int64_t at = offset; at < offset + view.unit; at++)
            model.bytes[at] = (unsigned char)(salt + (uint64_t)(at * 7 + at / 251));
        model.size = offset + view.unit > model.size ? offset + view.unit : model.size;
    }
}

/* Lays out what the model holds for this rank, up to the end of the file. Returns the bytes. */
static int read_model(unsigned char *buffer, int64_t first, int count, int spacing)
{
    int bytes = 0;
    for (int item = 0; item < count; item++) {
        int64_t available = model.size - offset_of(rank, first + item);
        for (int byte = 0; byte < view.unit; byte++)
            if (view.swapped ? available >= view.unit : byte < available) {
                buffer[item * spacing + byte] = *model_byte(rank, first + item, byte);
                bytes++;
            }
    }
    return bytes;
}

static void random_access(MPI_File file)
{
    static unsigned char actual[MOST_ITEMS * 12], expected[sizeof actual];
    struct call call = {.form = below(FORMS), .explicit = below(2), .buffer = actual};
    bool writing = below(2);
    unsigned salt = (unsigned)below(256);
    int spacing = 0;
    for (int owner = 0; owner < size; owner++) {
        int count = view.counts[owner] && below(6) ? below(MOST_ITEMS) : 0, gaps = below(3);
        int64_t first = call.explicit ? below(MOST_OFFSET) : view.pointers[owner];
        if (count && offset_of(owner, first + count) > FILE_LIMIT / 8)
            count = 0;
        view.pointers[owner] += call.explicit ? 0 : count;
        if (writing)
            write_model(owner, first, count, salt);
        if (owner == rank) {
            call.offset = first;
            call.count = count;
            spacing = view.unit * (1 + gaps);
        }
    }
    memset(actual, UNTOUCHED, sizeof actual);
    memset(expected, UNTOUCHED, sizeof expected);
    int bytes = read_model(expected, call.offset, call.count, spacing);
    if (writing)
        memcpy(actual, expected, sizeof actual);
    CHECK_EQUAL(perform(file, call, writing, spacing), bytes);
    CHECK(memcmp(actual, expected, sizeof actual) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void check_positions(MPI_File file)
{
    MPI_Offset offset;
    MPI_File_get_size(file, &offset);
    CHECK_EQUAL(offset, model.size);
    MPI_File_get_position(file, &offset);
    CHECK_EQUAL(offset, view.pointers[rank]);
    if (!view.counts[rank])
        return;
    MPI_File_get_byte_offset(file, view.pointers[rank], &offset);
    CHECK_EQUAL(offset, offset_of(rank, view.pointers[rank]));
    int64_t end = 0;
    while (offset_of(rank, end) < model.size)
        end++;
    MPI_File_seek(file, 0, MPI_SEEK_END);
    MPI_File_get_position(file, &offset);
    CHECK_EQUAL(offset, end);
    MPI_File_seek(file, view.pointers[rank] - end, MPI_SEEK_CUR);
}

static void check_contents(void)
{
    static unsigned char contents[FILE_LIMIT];
    int descriptor = open("model", O_RDONLY);
    CHECK_EQUAL(read(descriptor, contents, sizeof contents), model.size);
    CHECK(memcmp(contents, model.bytes, (size_t)model.size) == 0);
    close(descriptor);
}

static void random_resize(MPI_File file)
{
    int64_t bytes = below((int)model.size + 1000);
    bool truncating = below(2);
    (truncating ? MPI_File_set_size : MPI_File_preallocate)(file, bytes);
    if (truncating && bytes < model.size)
        memset(model.bytes + bytes, 0, (size_t)(model.size - bytes));
    model.size = truncating || bytes > model.size ? bytes : model.size;
}

int main(void)
{
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    scratch_enter();
    for (int i = 0; i < FILES; i++) {
        MPI_File file = scratch_file("model");
        memset(model.bytes, 0, (size_t)model.size);
        model.size = 0;
        MPI_File_set_atomicity(file, below(8) == 0);
        for (int j = 0; j < VIEWS; j++) {
            set_random_view(file);
            for (int k = 0; k < ACCESSES; k++) {
                random_access(file);
                check_positions(file);
                check_contents();
                MPI_Barrier(MPI_COMM_WORLD);
            }
            random_resize(file);
        }
        MPI_File_close(&file);
    }
    scratch_leave();
    return MPI_Finalize();
}
