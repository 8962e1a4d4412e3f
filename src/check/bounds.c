#include "check/bounds.h"

#include "base/allocate.h"
#include "check/call.h"
#include "check/fault.h"
#include "check/heap.h"
#include "check/runs.h"
#include "datatype/recipe.h"
#include "device/device.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

/* From libgcc_s, which backtrace() loads anyway. */
static __typeof__(_Unwind_Backtrace) *unwind;
static __typeof__(_Unwind_GetCFA) *stack_pointer_of;
static __typeof__(_Unwind_GetIP) *code_of;

void bounds_open(void)
{
    void *library = dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library) {
        unwind = dlsym(library, "_Unwind_Backtrace");
        stack_pointer_of = dlsym(library, "_Unwind_GetCFA");
        code_of = dlsym(library, "_Unwind_GetIP");
    }
    heap_open();
}

/* The frame that holds an address. */
struct stack_frame {
    uintptr_t address;
    uintptr_t code; /* 0 if the address is below all frames */
    uintptr_t end;  /* 0 if it is above them */
};

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *argument)
{
    struct stack_frame *frame = argument;
    if (stack_pointer_of(context) > frame->address) {
        frame->end = stack_pointer_of(context);
        return _URC_END_OF_STACK;
    }
    frame->code = code_of(context) - 1;
    return _URC_NO_REASON;
}

/* An unlimited stack is said to reach far down, where other memory may come to lie. */
static bool is_on_own_stack(uintptr_t address)
{
    static _Thread_local uintptr_t start, end;
    pthread_attr_t attributes;
    if (!end && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        void *lowest = NULL;
        size_t bytes = 0;
        pthread_attr_getstack(&attributes, &lowest, &bytes);
        pthread_attr_destroy(&attributes);
        end = (uintptr_t)lowest + bytes;
        start = end - (uintptr_t)smaller((int64_t)bytes, INT64_C(1) << 32);
    }
    return address >= start && address < end;
}

static struct stack_frame frame_at(uintptr_t address)
{
    struct stack_frame frame = {.address = address};
    if (unwind && is_on_own_stack(address) &&
        is_on_own_stack((uintptr_t)__builtin_frame_address(0)))
        unwind(visit_frame, &frame);
    return frame;
}

static bool has_returned(struct stack_frame frame)
{
    Dl_info owner, library;
    return frame.end &&
           (!frame.code || (dladdr((void *)frame.code, &owner) && dladdr(&unwind, &library) &&
                            owner.dli_fbase == library.dli_fbase));
}

static bool is_mapped(uintptr_t address, uintptr_t bytes)
{
    uintptr_t offset = address % (uintptr_t)getpagesize();
    return msync((void *)(address - offset), offset + bytes, MS_ASYNC) == 0 || errno != ENOMEM;
}

static bool is_all_mapped(struct buffer data)
{
    struct span span = datatype_span(data.type, data.count);
    if (is_mapped((uintptr_t)data.address + (uintptr_t)span.first, (uintptr_t)span.bytes))
        return true;
    struct run_walk walk = runs_of(data);
    for (struct span run; runs_next(&walk, &run);)
        if (!is_mapped((uintptr_t)run.first, (uintptr_t)run.bytes))
            return false;
    return true;
}

/* Displacements that the program lists may lead from one variable to another. */
static bool lies_in_one_array(const struct datatype *type)
{
    if (!type->recipe || object_is_predefined(&type->annotated.object))
        return true;
    int combiner = type->recipe->combiner;
    return (combiner == MPI_COMBINER_DUP || combiner == MPI_COMBINER_CONTIGUOUS ||
            combiner == MPI_COMBINER_VECTOR || combiner == MPI_COMBINER_SUBARRAY ||
            combiner == MPI_COMBINER_DARRAY) &&
           lies_in_one_array(type->recipe->types[0]);
}

static bool report(struct buffer data, const struct site *site, const char *what, char *cause)
{
    struct contents contents = contents_of(data.type, data.count, buffer_bytes(data));
    char *deed = text_format("names %s, %s", contents_describe(&contents).text, cause);
    fault_report((struct fault){what, .first = {job.rank, site, deed, ""},
                                .remedy = "Check the address, the count and the datatype."});
    free(deed);
    free(cause);
    return false;
}

static bool check_length(struct buffer data, const struct site *site, uintptr_t address,
                         uintptr_t bytes)
{
    struct stack_frame frame = frame_at(address);
    struct heap_block block = frame.end ? (struct heap_block){0} : heap_block_at(address, bytes);
    if (block.is_free)
        return report(data, site, "a buffer has been freed",
                      duplicate_text("in memory that the heap has taken back"));
    struct allocation found = block.allocation;
    if (!found.end)
        found = frame.end && frame.code ? debug_info_local_at(address, frame.code, frame.end)
                                        : debug_info_global_at(address);
    if (!found.end || bytes <= found.end - address)
        return true;
    return report(data, site, "a buffer is too short for its count",
                  text_format("which span %" PRIuPTR " bytes, but %s%s has room for %s%" PRIuPTR,
                              bytes, found.name ? "the variable " : "its block on the heap",
                              found.name ? found.name : "", found.name ? "" : "at most ",
                              found.end - address));
}

bool bounds_check(struct buffer data, const struct site *site)
{
    struct span span = datatype_span(data.type, data.count);
    uintptr_t address = (uintptr_t)data.address + (uintptr_t)span.first;
    if (is_on_device((void *)address)) /* the core checks those, always */
        return true;
    if (lies_in_one_array(data.type) && is_mapped(address, 1) &&
        !check_length(data, site, address, (uintptr_t)span.bytes))
        return false;
    return is_all_mapped(data) ||
           report(data, site, "a buffer lies outside the process's memory",
                  duplicate_text("some of which are at addresses that are not mapped"));
}

bool bounds_check_still_there(struct buffer data, const struct site *site)
{
    struct run_walk walk = runs_of(data);
    struct span first = {0};
    runs_next(&walk, &first);
    const char *cause = NULL;
    if (has_returned(frame_at((uintptr_t)first.first)))
        cause = "finds that the function whose stack held it has returned";
    else if (!is_all_mapped(data) || heap_block_at((uintptr_t)first.first, 1).is_free)
        cause = "finds that it has been freed";
    if (cause)
        fault_report((struct fault){
            "memory is gone while MPI uses it",
            NULL,
            {job.rank, site, "is given the memory", ""},
            {job.rank, call_site(), cause, ""},
            .remedy = "Keep it until the operation is complete, or the window freed."});
    return !cause;
}
