/* A libucp.so.0 that is the real one, but acts as if its NIC could reach the stand-in's device
 * memory. Like such a NIC it needs that memory registered as CUDA's, and does not wait for any
 * stream. */
#include "transport/ucx/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_KNOWN = 1024 };

static struct libucp real;
static void *library;

/* From a device's addresses to where the bytes are, by memory handle or unpacked key. */
static struct {
    const void *handle;
    int64_t shift;
} known[MOST_KNOWN];

static int64_t *shift_of(const void *handle)
{
    int i = 0;
    while (known[i].handle && known[i].handle != handle)
        if (++i == MOST_KNOWN)
            abort();
    known[i].handle = handle;
    return &known[i].shift;
}

static void get_version(unsigned *major, unsigned *minor, unsigned *release)
{
    *major = 1, *minor = 19, *release = 0;
}

static ucs_status_t context_query(ucp_context_h context, ucp_context_attr_t *facts)
{
    ucs_status_t status = real.context_query(context, facts);
    facts->memory_types |= UCS_BIT(UCS_MEMORY_TYPE_CUDA);
    return status;
}

static ucs_status_t mem_map(ucp_context_h context, const ucp_mem_map_params_t *given,
                            ucp_mem_h *memory)
{
    ucp_mem_map_params_t how = *given;
    if (how.memory_type == UCS_MEMORY_TYPE_CUDA) {
        void *(*contents)(void *, size_t) =
            dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), "stand_in_device_contents");
        if (getenv("NIC_REFUSES") || !(how.address = contents(how.address, how.length)))
            return UCS_ERR_IO_ERROR;
        how.memory_type = UCS_MEMORY_TYPE_HOST;
    }
    ucs_status_t status = real.mem_map(context, &how, memory);
    if (!status)
        *shift_of(*memory) = (intptr_t)how.address - (intptr_t)given->address;
    return status;
}

static ucs_status_t rkey_pack(ucp_context_h context, ucp_mem_h memory, void **packed,
                              size_t *length)
{
    void *theirs = NULL;
    ucs_status_t status = real.rkey_pack(context, memory, &theirs, length);
    if (status)
        return status;
    int64_t *ours = *packed = malloc(sizeof *ours + *length);
    *ours = *shift_of(memory);
    memcpy(ours + 1, theirs, *length);
    *length += sizeof *ours;
    real.rkey_buffer_release(theirs);
    return UCS_OK;
}

static ucs_status_t ep_rkey_unpack(ucp_ep_h endpoint, const void *packed, ucp_rkey_h *key)
{
    ucs_status_t status =
        real.ep_rkey_unpack(endpoint, (const char *)packed + sizeof(int64_t), key);
    if (!status)
        memcpy(shift_of(*key), packed, sizeof(int64_t));
    return status;
}

static ucs_status_ptr_t get_nbx(ucp_ep_h endpoint, void *local, size_t length, uint64_t address,
                                ucp_rkey_h key, const ucp_request_param_t *given)
{
    ucp_request_param_t how = *given;
    if (how.memory_type == UCS_MEMORY_TYPE_CUDA)
        local = (char *)local + *shift_of(how.memh);
    how.memory_type = UCS_MEMORY_TYPE_HOST;
    return real.get_nbx(endpoint, local, length, address + *shift_of(key), key, &how);
}

__attribute__((constructor)) static void load(void)
{
    library = dlopen(REAL_UCP, RTLD_NOW);
#define LOOK_UP(name) real.name = dlsym(library, "ucp_" #name);
    UCP_FUNCTIONS(LOOK_UP)
}

static const struct libucp replaced = {.get_version = get_version,
                                       .context_query = context_query,
                                       .mem_map = mem_map,
                                       .rkey_pack = rkey_pack,
                                       .rkey_buffer_release = free,
                                       .ep_rkey_unpack = ep_rkey_unpack,
                                       .get_nbx = get_nbx};

/* dlsym() runs the resolver. */
#define FORWARD(name)                                                      \
    static __attribute__((used)) __typeof__(ucp_##name) *find_##name(void) \
    {                                                                      \
        return replaced.name ? replaced.name : real.name;                  \
    }                                                                      \
    __attribute__((visibility("default"), ifunc("find_" #name))) __typeof__(ucp_##name) ucp_##name;
UCP_FUNCTIONS(FORWARD)

/* This one is in a library that the real one depends on. */
__attribute__((visibility("default"))) const char *ucs_status_string(ucs_status_t status)
{
    return ((__typeof__(real.status_string))dlsym(library, "ucs_status_string"))(status);
}
