/* Strings, attribute values and bad handles from Fortran. */
#include "fortran/fortran.h"

#include <string.h>

int refuse_integer(const char *name, int64_t index, int integer, enum object_kind kind)
{
    abi_handle handle = handle_from_integer(integer, kind);
    return handle || integer == null_integer(kind)
               ? refuse_handle(name, index, handle, kind)
               : refuse_unknown(name, index, (unsigned)integer, kind);
}

static size_t trimmed_length(const char *text, size_t length)
{
    while (length && text[length - 1] == ' ')
        length--;
    return length;
}

/* `to` has room for `length` characters and a terminator. */
static char *copy_trimmed(char *to, const char *text, size_t length, bool keep_indent)
{
    length = trimmed_length(text, length);
    for (; !keep_indent && length && *text == ' '; length--)
        text++;
    memcpy(to, text, length);
    to[length] = '\0';
    return to;
}

char *text_from_fortran(const char *text, size_t length, bool keep_indent)
{
    return copy_trimmed(allocate_bytes(length + 1), text, length, keep_indent);
}

static size_t room_size(size_t length)
{
    return length + MPI_MAX_LIBRARY_VERSION_STRING; /* the largest of the limits */
}

char *text_room(size_t length)
{
    return memset(allocate_bytes(room_size(length)), ' ', room_size(length));
}

void text_to_fortran(char *text, size_t length, const char *room)
{
    size_t written = strnlen(room, room_size(length));
    if (written == room_size(length))
        return;
    memset(text, ' ', length);
    memcpy(text, room, written < length ? written : length);
}

static bool is_spawning_root(int integer, int root)
{
    const struct comm *comm = integer_look_up(integer, OBJECT_COMM);
    return comm && comm->team.rank == root;
}

/* How many strings, `stride` bytes apart, come before a blank one. */
static size_t count_to_blank(const char *texts, size_t length, size_t stride)
{
    size_t count = 0;
    while (trimmed_length(texts + count * stride, length))
        count++;
    return count;
}

static size_t list_bytes(size_t count, size_t length)
{
    return (count + 1) * sizeof(char *) + round_up(count * (length + 1), sizeof(char *));
}

/* Lays out pointers, NULL, and then the strings, in list_bytes() at `memory`. */
static char **fill_list(void *memory, const char *texts, size_t length, size_t count, size_t stride)
{
    char **list = memory;
    char *copies = (char *)&list[count + 1];
    for (size_t i = 0; i < count; i++)
        list[i] = copy_trimmed(copies + i * (length + 1), texts + i * stride, length, false);
    list[count] = NULL;
    return list;
}

char **strings_from_fortran(const char *texts, size_t length, int count, int comm, int root)
{
    const char *original = sentinel_original((void *)texts);
    if (IS_SENTINEL(original, ARGV_NULL) || count < 0 || !is_spawning_root(comm, root))
        return NULL;
    size_t found = count ? (size_t)count : count_to_blank(texts, length, length);
    return fill_list(allocate_bytes(list_bytes(found, length)), texts, length, found, length);
}

/* The array is texts(count, *), so the arguments of one command are `count` strings apart. */
char ***string_lists_from_fortran(const char *texts, size_t length, int count, int comm, int root)
{
    const char *original = sentinel_original((void *)texts);
    if (IS_SENTINEL(original, ARGVS_NULL) || count <= 0 || !is_spawning_root(comm, root))
        return NULL;
    size_t commands = (size_t)count, stride = commands * length, bytes = commands * sizeof(char **);
    for (size_t i = 0; i < commands; i++)
        bytes += list_bytes(count_to_blank(texts + i * length, length, stride), length);
    char ***lists = allocate_bytes(bytes);
    char *next = (char *)&lists[commands];
    for (size_t i = 0; i < commands; i++) {
        size_t found = count_to_blank(texts + i * length, length, stride);
        lists[i] = fill_list(next, texts + i * length, length, found, stride);
        next += list_bytes(found, length);
    }
    return lists;
}

static int read_as(enum attribute_form form, void *object, int keyval, intptr_t *value, int *flag)
{
#ifdef MPICH_ABI
    /* Each predefined key is one more in Fortran than in C. */
    if (keyval > ABI_MPI_TAG_UB && keyval_in(keyval - 1) != keyval - 1)
        keyval = keyval_in(keyval - 1);
#endif
    int error = attribute_get_as(form, object, keyval, value, flag);
    if (!error && *flag)
        *value = attribute_value_out(keyval, *value);
    return error;
}

int attribute_read_address(void *object, int keyval, int64_t *value, int *flag)
{
    return read_as(ATTRIBUTE_ADDRESS, object, keyval, value, flag);
}

int attribute_read_integer(void *object, int keyval, int *value, int *flag)
{
    intptr_t wide;
    int error = read_as(ATTRIBUTE_INTEGER, object, keyval, &wide, flag);
    if (!error && *flag)
        *value = (int)wide;
    return error;
}
