#include "check/handles.h"

#include "base/allocate.h"
#include "base/search_tree.h"
#include "check/check.h"

#include <string.h>

struct held {
    struct object *object;
    enum object_kind kind;
    /* Some calls hand out an object again. And a thread may be given the memory of an object that
     * another has freed, but has yet to strike off. */
    int handles;
    const struct site *site;
};

static void *held_objects;

static int compare_objects(const void *left, const void *right)
{
    uintptr_t first = (uintptr_t)((const struct held *)left)->object;
    uintptr_t second = (uintptr_t)((const struct held *)right)->object;
    return (first > second) - (first < second);
}

static struct held *find(void *object)
{
    struct held **found = tfind(&(struct held){.object = object}, &held_objects, compare_objects);
    return found ? *found : NULL;
}

void check_handle_made(const char *call, void *object)
{
    if (!settings.check || !object || object_is_predefined(object) ||
        object == &request_born_complete)
        return;
    const struct site *site = site_here(call);
    struct held *held = allocate(1, sizeof *held);
    held->object = object;
    progress_hold();
    held = tree_insert(held, &held_objects, compare_objects);
    held->kind = held->object->kind;
    held->handles++;
    held->site = site;
    progress_release();
}

void *check_handles_before(int64_t count, void *objects)
{
    size_t bytes = (size_t)count * sizeof(void *);
    return settings.check && count ? memcpy(allocate_bytes(bytes), objects, bytes) : NULL;
}

void check_handles_after(int64_t count, const void *objects, void *before)
{
    if (!before)
        return;
    progress_hold();
    for (int64_t i = 0; i < count; i++) {
        void *now = NULL;
        memcpy(&now, (void *const *)objects + i, sizeof now);
        struct held *held = now ? NULL : find(((void **)before)[i]);
        if (held && --held->handles == 0) {
            tdelete(held, &held_objects, compare_objects);
            free(held);
        }
    }
    progress_release();
    free(before);
}

const struct site *handle_maker(void *object)
{
    progress_hold();
    const struct held *held = find(object);
    const struct site *site = held ? held->site : NULL;
    progress_release();
    return site;
}

static enum finding_kind fault_of(const struct held *held)
{
    if (held->kind == OBJECT_REQUEST && ((struct request *)held->object)->state != REQUEST_INACTIVE)
        return FINDING_UNFINISHED;
    if (held->kind == OBJECT_MESSAGE)
        return FINDING_CLAIMED;
    return held->kind == OBJECT_FILE ? FINDING_OPEN_FILE : FINDING_UNFREED;
}

static void report_held(void *item)
{
    struct held *held = item;
    for (int i = 0; i < held->handles; i++)
        finding_add(fault_of(held), held->site, job.rank, "made it");
    if (held->kind == OBJECT_MESSAGE) { /* its sender is waiting */
        struct request *receive = NULL;
        message_start_receive_claimed(NULL, 0, datatype_predefined(NUMBER_MPI_BYTE),
                                      &(struct message *){(struct message *)held->object},
                                      &receive);
        request_free(&receive);
    }
    free(held);
}

void handles_report(void)
{
    progress_hold();
    tdestroy(held_objects, report_held);
    held_objects = NULL;
    progress_release();
}

void handles_close(void)
{
    tdestroy(held_objects, free);
    held_objects = NULL;
}
