#include "fortran/sectioned_call.h"

#include "base/settings.h"
#include "datatype/constructors.h"
#include "fortran/fortran.h"
#include "fortran/section.h"

#include <inttypes.h>
#include <string.h>

/* The contiguous copies of a call's sections. A request that outlives the call takes `kind` for its
 * own, to copy in when it starts and out when it is found complete. */
struct staging {
    struct request_kind kind;
    const struct request_kind *inner;
    struct staging *next;
    bool has_results;
    int count;
    struct stage {
        struct section section;
        struct datatype *layout;
        bool is_output;
        char *copy;
        char *before; /* what `copy` held at the start of a request */
    } stages[MOST_BUFFERS];
};

/* --check looks at a request's buffers after freeing it, so they last until the next are made. */
static _Thread_local struct staging *retired;

static void staging_free(struct staging *staging)
{
    for (int i = 0; i < staging->count; i++) {
        if (staging->stages[i].layout)
            datatype_free(&staging->stages[i].layout);
        free(staging->stages[i].copy);
    }
    free(staging);
}

static struct staging *staging_new(void)
{
    for (struct staging *old; (old = retired); staging_free(old))
        retired = old->next;
    return allocate(1, sizeof(struct staging));
}

void *sectioned_in_place(struct sectioned_call *call, const void *descriptor, const int *datatype)
{
    struct section section;
    section_read(&section, descriptor);
    struct datatype *type = datatype ? integer_look_up(*datatype, OBJECT_DATATYPE) : NULL;
    if (section.rank && (!datatype || (type && type->true_extent > section.run)))
        call->refusal = FAIL(MPI_ERR_BUFFER, "the array section is not contiguous, and this call "
                                             "uses the memory where it is; pass a whole array");
    return section.base;
}

void *sectioned_by_type(struct sectioned_call *call, const void *descriptor, const int *partitions,
                        void **count, bool is_large, void **datatype)
{
    static const int one = 1;
    static const int64_t large_one = 1;
    struct section section;
    section_read(&section, descriptor);
    if (LIKELY(!section.rank) || call->refusal)
        return section.base;
    int64_t elements = is_large ? *(int64_t *)*count : *(int *)*count;
    struct datatype *type = integer_look_up(*(int *)*datatype, OBJECT_DATATYPE);
    if (elements <= 0 || !type || !type->committed || !type->size)
        return section.base; /* no data moves, or the plain entry point refuses it */
    struct retyped *made = &call->retyped[call->retyped_count];
    call->refusal =
        partitions ? section_partition_datatype(&section, *partitions, elements, type, &made->type)
                   : section_datatype(&section, elements, type, &made->type);
    if (call->refusal)
        return NULL;
    call->retyped_count++;
    made->handle = integer_of(made->type, OBJECT_DATATYPE);
    *datatype = &made->handle;
    *count = is_large ? (void *)&large_one : (void *)&one;
    return section.base;
}

/* The section may be on a device. */
static void move_section(const struct stage *stage, enum direction direction, char *packed)
{
    driver_is_present();
    struct buffer data = buffer_anywhere((struct buffer){stage->section.base, 1, stage->layout});
    if (direction == PACK)
        datatype_pack(data.type, data.address, 0, packed, stage->section.bytes);
    else
        datatype_unpack(data.type, data.address, 0, packed, stage->section.bytes);
    object_release(data.type);
}

static void copy_in(struct stage *stage)
{
    move_section(stage, PACK, stage->copy);
}

void *sectioned_by_copy(struct sectioned_call *call, const void *descriptor, bool is_output)
{
    struct section section;
    section_read(&section, descriptor);
    if (LIKELY(!section.rank) || call->refusal)
        return section.base;
    if (!call->staging)
        call->staging = staging_new();
    struct stage *stage = &call->staging->stages[call->staging->count++];
    *stage = (struct stage){.section = section, .is_output = is_output};
    /* The second half is `before`, whose pages a blocking call never touches. */
    stage->copy = malloc((size_t)section.bytes * (is_output ? 2 : 1));
    struct datatype *byte = datatype_predefined(NUMBER_MPI_BYTE);
    if (!byte)
        return section.base; /* the plain entry point says that MPI has not been started */
    call->refusal = stage->copy ? section_datatype(&section, section.bytes, byte, &stage->layout)
                                : FAIL(MPI_ERR_NO_MEM,
                                       "there is no memory to copy an array section of %" PRId64
                                       " bytes; pass a contiguous array",
                                       section.bytes);
    if (!call->refusal)
        copy_in(stage);
    return stage->copy;
}

/* While a request is pending the program may use the elements that it does not fill, so only the
 * bytes that it changed go back. */
static void copy_changes_out(const struct stage *stage)
{
    const struct section *section = &stage->section;
    for (int64_t start = 0; start < section->bytes; start += section->run) {
        char *run = section->base + section_displacement(section, start);
        for (int64_t i = 0; i < section->run; i++)
            if (stage->copy[start + i] != stage->before[start + i])
                run[i] = stage->copy[start + i];
    }
}

static void merge_changes_on_device(const struct stage *stage)
{
    char *now = allocate_bytes((size_t)stage->section.bytes);
    move_section(stage, PACK, now);
    for (int64_t i = 0; i < stage->section.bytes; i++)
        if (stage->copy[i] != stage->before[i])
            now[i] = stage->copy[i];
    move_section(stage, UNPACK, now);
    free(now);
}

static void copy_out(struct staging *staging)
{
    for (struct stage *stage = staging->stages; stage < staging->stages + staging->count; stage++)
        if (stage->before && is_on_device(stage->section.base))
            merge_changes_on_device(stage);
        else if (stage->before)
            copy_changes_out(stage);
        else if (stage->is_output)
            move_section(stage, UNPACK, stage->copy);
}

static struct staging *staging_of(const struct request *request)
{
    return CONTAINER_OF(request->kind, struct staging, kind);
}

static int start_staged(struct request *request)
{
    struct staging *staging = staging_of(request);
    for (struct stage *stage = staging->stages; stage < staging->stages + staging->count; stage++) {
        copy_in(stage);
        if (stage->before)
            memcpy(stage->before, stage->copy, (size_t)stage->section.bytes);
    }
    staging->has_results = true;
    return staging->inner->start(request);
}

static int query_staged(struct request *request)
{
    struct staging *staging = staging_of(request);
    int error = staging->inner->query ? staging->inner->query(request) : request->status.error;
    if (staging->has_results)
        copy_out(staging);
    staging->has_results = false;
    return error;
}

static int free_staged(struct request *request)
{
    struct staging *staging = staging_of(request);
    request->kind = staging->inner;
    if (settings.check) {
        staging->next = retired;
        retired = staging;
    } else {
        staging_free(staging);
    }
    return request->kind->free(request);
}

static void hand_over(struct staging *staging, struct request *request)
{
    staging->inner = request->kind;
    staging->kind = *request->kind;
    staging->kind.free = free_staged;
    staging->kind.query = query_staged;
    staging->kind.start = staging->inner->start ? start_staged : NULL;
    staging->has_results = !staging->inner->start;
    /* The copy may hold results by now, but the section is as the call found it. */
    for (struct stage *stage = staging->stages; stage < staging->stages + staging->count; stage++)
        if (stage->is_output) {
            stage->before = stage->copy + stage->section.bytes;
            move_section(stage, PACK, stage->before);
        }
    progress_hold();
    request->kind = &staging->kind;
    progress_release();
}

static void end_staging(struct sectioned_call *call, const int *handle)
{
    bool succeeded = !call->refusal && !call->error;
    struct request *request = succeeded && handle ? integer_look_up(*handle, OBJECT_REQUEST) : NULL;
    if (request && request != &request_born_complete) {
        hand_over(call->staging, request);
        return;
    }
    if (succeeded)
        copy_out(call->staging);
    staging_free(call->staging);
}

void sectioned_end(struct sectioned_call *call, const char *name, const int *owner,
                   enum object_kind kind, const int *request, int *ierror)
{
    for (int i = 0; i < call->retyped_count; i++)
        datatype_free(&call->retyped[i].type);
    if (UNLIKELY(call->staging))
        end_staging(call, request);
    if (UNLIKELY(call->refusal))
        call->error = raise_on(owner ? integer_look_up(*owner, kind) : NULL, call->refusal, name);
    if (ierror)
        *ierror = call->error;
}
