/* One call whose buffers come as descriptors. Each sectioned_*() function takes a descriptor and
 * gives the address for the plain entry point, whose other arguments it may redirect. A contiguous
 * array is passed on as it is. */
#pragma once

#include "fortran/descriptor.h"
#include "object/object.h"

enum { MOST_BUFFERS = 2 };

struct sectioned_call {
    int refusal; /* the core's code; the plain entry point is then not called */
    int error;   /* what that answered */
    int retyped_count;
    struct retyped {
        struct datatype *type;
        int handle;
    } retyped[MOST_BUFFERS];
    struct staging *staging;
};

static inline void sectioned_begin(struct sectioned_call *call)
{
    call->refusal = call->retyped_count = 0;
    call->staging = NULL;
}

/* The call uses the memory where it is: all of it, or if there is a `datatype` one element. */
void *sectioned_in_place(struct sectioned_call *call, const void *descriptor, const int *datatype);

/* The count and datatype become 1 and a type with the section's layout, so nothing is copied.
 * `partitions` may be NULL. */
void *sectioned_by_type(struct sectioned_call *call, const void *descriptor, const int *partitions,
                        void **count, bool is_large, void **datatype);

/* For reductions and for buffers with a block for each rank: the call gets a contiguous copy. */
void *sectioned_by_copy(struct sectioned_call *call, const void *descriptor, bool is_output);

/* Copies results back, or has `request` do so if there is one; or raises the refusal on `owner`.
 * Any of the pointers may be NULL. */
void sectioned_end(struct sectioned_call *call, const char *name, const int *owner,
                   enum object_kind kind, const int *request, int *ierror);
