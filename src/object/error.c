#include "object/error.h"

#include "base/allocate.h"
#include "object/attribute.h"
#include "object/name.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CLASS(name, meaning) [name] = #name ": " meaning

static const char *const class_texts[] = {
    CLASS(MPI_SUCCESS, "no error"),
    CLASS(MPI_ERR_BUFFER, "invalid buffer"),
    CLASS(MPI_ERR_COUNT, "invalid count"),
    CLASS(MPI_ERR_TYPE, "invalid datatype"),
    CLASS(MPI_ERR_TAG, "invalid tag"),
    CLASS(MPI_ERR_COMM, "invalid communicator"),
    CLASS(MPI_ERR_RANK, "invalid rank"),
    CLASS(MPI_ERR_REQUEST, "invalid request"),
    CLASS(MPI_ERR_ROOT, "invalid root"),
    CLASS(MPI_ERR_GROUP, "invalid group"),
    CLASS(MPI_ERR_OP, "invalid operation"),
    CLASS(MPI_ERR_TOPOLOGY, "invalid topology"),
    CLASS(MPI_ERR_DIMS, "invalid dimensions"),
    CLASS(MPI_ERR_ARG, "invalid argument"),
    CLASS(MPI_ERR_UNKNOWN, "unknown error"),
    CLASS(MPI_ERR_TRUNCATE, "message truncated"),
    CLASS(MPI_ERR_OTHER, "error of no other class"),
    CLASS(MPI_ERR_INTERN, "internal error"),
    CLASS(MPI_ERR_PENDING, "request still pending"),
    CLASS(MPI_ERR_IN_STATUS, "see the error in each status"),
    CLASS(MPI_ERR_ACCESS, "permission denied"),
    CLASS(MPI_ERR_AMODE, "invalid access mode"),
    CLASS(MPI_ERR_ASSERT, "invalid assertion"),
    CLASS(MPI_ERR_BAD_FILE, "invalid file name"),
    CLASS(MPI_ERR_BASE, "invalid base address"),
    CLASS(MPI_ERR_CONVERSION, "data conversion failed"),
    CLASS(MPI_ERR_DISP, "invalid displacement"),
    CLASS(MPI_ERR_DUP_DATAREP, "data representation already defined"),
    CLASS(MPI_ERR_FILE_EXISTS, "file exists"),
    CLASS(MPI_ERR_FILE_IN_USE, "file in use"),
    CLASS(MPI_ERR_FILE, "invalid file handle"),
    CLASS(MPI_ERR_INFO_KEY, "invalid info key"),
    CLASS(MPI_ERR_INFO_NOKEY, "no such info key"),
    CLASS(MPI_ERR_INFO_VALUE, "invalid info value"),
    CLASS(MPI_ERR_INFO, "invalid info"),
    CLASS(MPI_ERR_IO, "input or output failed"),
    CLASS(MPI_ERR_KEYVAL, "invalid keyval"),
    CLASS(MPI_ERR_LOCKTYPE, "invalid lock type"),
    CLASS(MPI_ERR_NAME, "service name not published"),
    CLASS(MPI_ERR_NO_MEM, "out of memory"),
    CLASS(MPI_ERR_NOT_SAME, "arguments differ between ranks"),
    CLASS(MPI_ERR_NO_SPACE, "no space left"),
    CLASS(MPI_ERR_NO_SUCH_FILE, "no such file"),
    CLASS(MPI_ERR_PORT, "invalid port"),
    CLASS(MPI_ERR_QUOTA, "quota exceeded"),
    CLASS(MPI_ERR_READ_ONLY, "read-only file or file system"),
    CLASS(MPI_ERR_RMA_ATTACH, "memory cannot be attached"),
    CLASS(MPI_ERR_RMA_CONFLICT, "conflicting accesses to a window"),
    CLASS(MPI_ERR_RMA_RANGE, "access outside the window"),
    CLASS(MPI_ERR_RMA_SHARED, "memory cannot be shared"),
    CLASS(MPI_ERR_RMA_SYNC, "wrong window synchronization"),
    CLASS(MPI_ERR_SERVICE, "invalid service name"),
    CLASS(MPI_ERR_SIZE, "invalid size"),
    CLASS(MPI_ERR_SPAWN, "processes could not be started"),
    CLASS(MPI_ERR_UNSUPPORTED_DATAREP, "unsupported data representation"),
    CLASS(MPI_ERR_UNSUPPORTED_OPERATION, "unsupported operation"),
    CLASS(MPI_ERR_WIN, "invalid window"),
    CLASS(MPI_ERR_RMA_FLAVOR, "wrong flavor of window"),
    CLASS(MPI_ERR_PROC_ABORTED, "a peer has aborted"),
    CLASS(MPI_ERR_VALUE_TOO_LARGE, "value too large to store"),
    CLASS(MPI_ERR_SESSION, "invalid session"),
    CLASS(MPI_ERR_ERRHANDLER, "invalid error handler"),
    CLASS(MPI_ERR_ABI, "invalid use of the ABI"),
    CLASS(MPIX_ERR_PROC_FAILED, "a rank that the call needs has failed"),
    CLASS(MPIX_ERR_PROC_FAILED_PENDING, "a rank that might have sent this message has failed"),
    CLASS(MPIX_ERR_REVOKED, "the communicator has been revoked"),
};

#define TOOL_CLASS(name, meaning) [(name)-MPI_T_ERR_CANNOT_INIT] = #name ": " meaning

static const char *const tool_class_texts[] = {
    TOOL_CLASS(MPI_T_ERR_CANNOT_INIT, "the tool interface cannot start"),
    TOOL_CLASS(MPI_T_ERR_NOT_ACCESSIBLE, "not accessible now"),
    TOOL_CLASS(MPI_T_ERR_NOT_INITIALIZED, "MPI_T_init_thread has not been called"),
    TOOL_CLASS(MPI_T_ERR_NOT_SUPPORTED, "not supported"),
    TOOL_CLASS(MPI_T_ERR_MEMORY, "out of memory"),
    TOOL_CLASS(MPI_T_ERR_INVALID, "invalid argument"),
    TOOL_CLASS(MPI_T_ERR_INVALID_INDEX, "invalid index"),
    TOOL_CLASS(MPI_T_ERR_INVALID_ITEM, "invalid item"),
    TOOL_CLASS(MPI_T_ERR_INVALID_SESSION, "invalid tool session"),
    TOOL_CLASS(MPI_T_ERR_INVALID_HANDLE, "invalid handle"),
    TOOL_CLASS(MPI_T_ERR_INVALID_NAME, "no such name"),
    TOOL_CLASS(MPI_T_ERR_OUT_OF_HANDLES, "no handles left"),
    TOOL_CLASS(MPI_T_ERR_OUT_OF_SESSIONS, "no tool sessions left"),
    TOOL_CLASS(MPI_T_ERR_CVAR_SET_NOT_NOW, "the variable cannot be set now"),
    TOOL_CLASS(MPI_T_ERR_CVAR_SET_NEVER, "the variable cannot be set any more"),
    TOOL_CLASS(MPI_T_ERR_PVAR_NO_WRITE, "the variable cannot be written"),
    TOOL_CLASS(MPI_T_ERR_PVAR_NO_STARTSTOP, "the variable cannot be started or stopped"),
    TOOL_CLASS(MPI_T_ERR_PVAR_NO_ATOMIC, "the variable cannot be read and reset at once"),
};

enum { FIRST_ADDED = MPI_ERR_LASTCODE + 1 };

/* A class or code of the program's. A class is its own class, and a removed entry's is 0. */
struct added {
    int error_class;
    int codes; /* of a class */
    char *text;
};

static struct lock added_lock;
static struct added *added;
static int added_count, added_capacity;

static _Thread_local int latest_code; /* whose text is in failure_texts() */

static const char *standard_text(int code)
{
    if (code >= 0 && code < (int)COUNT_OF(class_texts))
        return class_texts[code];
    if (code >= MPI_T_ERR_CANNOT_INIT &&
        code - MPI_T_ERR_CANNOT_INIT < (int)COUNT_OF(tool_class_texts))
        return tool_class_texts[code - MPI_T_ERR_CANNOT_INIT];
    return code == MPI_ERR_LASTCODE ? "MPI_ERR_LASTCODE: the last predefined code" : NULL;
}

static struct added *find_added(int code)
{
    if (code < FIRST_ADDED || code - FIRST_ADDED >= added_count)
        return NULL;
    return added[code - FIRST_ADDED].error_class ? &added[code - FIRST_ADDED] : NULL;
}

/* -1 if the code is unknown. */
static int class_of(int code)
{
    if (standard_text(code))
        return code;
    lock_acquire(&added_lock);
    const struct added *entry = find_added(code);
    int error_class = entry ? entry->error_class : -1;
    lock_release(&added_lock);
    return error_class;
}

bool error_is_known(int code)
{
    return class_of(code) >= 0;
}

static int unknown_code(void)
{
    return FAIL(MPI_ERR_ARG, "the error code is neither the library's nor one that was added");
}

int error_get_class(int code, int *error_class)
{
    int found = class_of(code);
    if (found < 0)
        return unknown_code();
    *error_class = found;
    return MPI_SUCCESS;
}

static bool copy_plain_text(int code, char *text, int capacity, int *length)
{
    lock_acquire(&added_lock);
    const struct added *entry = find_added(code);
    const char *found = standard_text(code);
    if (entry)
        found = entry->text ? entry->text : "";
    text_copy(text, capacity, length, found ? found : "");
    lock_release(&added_lock);
    return found != NULL;
}

int error_get_string(int code, char *text, int capacity, int *length)
{
    if (code != MPI_SUCCESS && code == latest_code && standard_text(code)) {
        text_copy(text, capacity, length, failure_texts()->raised);
        return MPI_SUCCESS;
    }
    return copy_plain_text(code, text, capacity, length) ? MPI_SUCCESS : unknown_code();
}

const char *error_record(int code, const char *call)
{
    const char *explanation = failure_take_explanation();
    char meaning[MPI_MAX_ERROR_STRING / 2];
    copy_plain_text(code, meaning, sizeof meaning, NULL);
    if (!*meaning)
        snprintf(meaning, sizeof meaning, "an error code of the program's");
    latest_code = code;
    if (*explanation)
        snprintf(failure_texts()->raised, MPI_MAX_ERROR_STRING, "%s: %s (%s)", call, explanation,
                 meaning);
    else
        snprintf(failure_texts()->raised, MPI_MAX_ERROR_STRING, "%s: %s", call, meaning);
    return failure_texts()->raised;
}

void errors_publish_last_code(void)
{
    attribute_preset(NULL, MPI_LASTUSEDCODE, ATTRIBUTE_INTEGER, MPI_ERR_LASTCODE + added_count);
}

/* With MPI_SUCCESS for the class, adds a class. */
static int add_entry(int error_class)
{
    lock_acquire(&added_lock);
    if (added_count == added_capacity) {
        added_capacity = 2 * added_capacity + 8;
        added = reallocate(added, (size_t)added_capacity, sizeof *added);
    }
    int code = FIRST_ADDED + added_count;
    added[added_count++] = (struct added){.error_class = error_class ? error_class : code};
    struct added *parent = find_added(error_class);
    if (parent)
        parent->codes++;
    errors_publish_last_code();
    lock_release(&added_lock);
    return code;
}

int error_add_class(int *error_class)
{
    *error_class = add_entry(MPI_SUCCESS);
    return MPI_SUCCESS;
}

int error_add_code(int error_class, int *code)
{
    if (error_class <= MPI_SUCCESS || class_of(error_class) != error_class)
        return FAIL(MPI_ERR_ARG, "errorclass is not an error class; get one from "
                                 "MPI_Add_error_class, or use a predefined one");
    *code = add_entry(error_class);
    return MPI_SUCCESS;
}

static int not_added(void)
{
    return FAIL(MPI_ERR_ARG, "the error class or code was not added by the program, or has been "
                             "removed; predefined ones cannot be changed");
}

/* NULL removes the text. */
static int replace_text(int code, const char *text)
{
    int error = MPI_SUCCESS;
    lock_acquire(&added_lock);
    struct added *entry = find_added(code);
    if (!entry) {
        error = not_added();
    } else if (!text && !entry->text) {
        error = FAIL(MPI_ERR_ARG, "the error code has no string to remove");
    } else {
        free(entry->text);
        entry->text = text ? duplicate_text(text) : NULL;
    }
    lock_release(&added_lock);
    return error;
}

int error_add_string(int code, const char *text)
{
    if (!text)
        return FAIL(MPI_ERR_ARG, "string is a null pointer");
    if (strnlen(text, MPI_MAX_ERROR_STRING + 1) > MPI_MAX_ERROR_STRING)
        return FAIL(MPI_ERR_ARG, "string is longer than MPI_MAX_ERROR_STRING; shorten it");
    return replace_text(code, text);
}

int error_remove_string(int code)
{
    return replace_text(code, NULL);
}

static int remove_entry_locked(int code, bool as_class)
{
    struct added *entry = find_added(code);
    if (!entry)
        return not_added();
    if ((entry->error_class == code) != as_class)
        return FAIL(MPI_ERR_ARG, "the argument is an error %s",
                    as_class ? "code; use MPI_Remove_error_code"
                             : "class; use MPI_Remove_error_class");
    if (entry->text)
        return FAIL(MPI_ERR_ARG, "it still has a string; call MPI_Remove_error_string first");
    if (entry->codes)
        return FAIL(MPI_ERR_ARG, "the class still has %d codes; remove them first", entry->codes);
    struct added *parent = as_class ? NULL : find_added(entry->error_class);
    if (parent)
        parent->codes--;
    entry->error_class = 0;
    while (added_count && !added[added_count - 1].error_class)
        added_count--;
    errors_publish_last_code();
    return MPI_SUCCESS;
}

static int remove_entry(int code, bool as_class)
{
    lock_acquire(&added_lock);
    int error = remove_entry_locked(code, as_class);
    lock_release(&added_lock);
    return error;
}

int error_remove_class(int error_class)
{
    return remove_entry(error_class, true);
}

int error_remove_code(int code)
{
    return remove_entry(code, false);
}

void errors_close(void)
{
    for (int i = 0; i < added_count; i++)
        free(added[i].text);
    free(added);
    added = NULL;
    added_count = added_capacity = 0;
    failure_texts_close();
}
