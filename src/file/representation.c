#include "file/representation.h"

#include "base/allocate.h"
#include "base/report.h"
#include "datatype/packing.h"
#include "datatype/queries.h"
#include "datatype/rescale.h"
#include "device/twin.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const struct representation built_in[] = {
    {.name = "native", .native = true},
    {.name = "internal", .native = true},
    {.name = "external32"},
};

static struct lock registered_lock;
static struct representation *registered;

static const struct representation *look_up(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        if (strcasecmp(name, built_in[i].name) == 0)
            return &built_in[i];
    const struct representation *found = registered;
    while (found && strcmp(name, found->name) != 0)
        found = found->next;
    return found;
}

int representation_register(const char *name, struct callback read, struct callback write,
                            struct callback extent, void *state, bool large)
{
    if (!*name || strlen(name) >= MPI_MAX_DATAREP_STRING)
        return FAIL(MPI_ERR_ARG, "datarep has %zu characters; it must have from 1 to %d",
                    strlen(name), MPI_MAX_DATAREP_STRING - 1);
    lock_acquire(&registered_lock);
    bool taken = look_up(name);
    if (!taken) {
        struct representation *added = allocate_bytes(sizeof *added);
        *added = (struct representation){
            duplicate_text(name), false, large, read, write, extent, state, registered};
        registered = added;
    }
    lock_release(&registered_lock);
    if (taken)
        return FAIL(MPI_ERR_DUP_DATAREP, "\"%s\" is a representation already; pick another name",
                    name);
    return MPI_SUCCESS;
}

int representation_find(const char *name, const struct representation **found)
{
    lock_acquire(&registered_lock);
    *found = look_up(name);
    lock_release(&registered_lock);
    if (*found)
        return MPI_SUCCESS;
    return FAIL(MPI_ERR_UNSUPPORTED_DATAREP,
                "datarep is \"%s\"; it must be \"native\", \"internal\", \"external32\" or a name "
                "given to MPI_Register_datarep",
                name);
}

void representations_close(void)
{
    while (registered) {
        struct representation *freed = registered;
        registered = freed->next;
        free((char *)freed->name);
        free(freed);
    }
}

static int size_in_file(struct datatype *basic, int64_t *size, const void *context)
{
    const struct representation *representation = context;
    struct callback extent = representation->extent;
    *size = basic->external_size;
    if (!extent.function)
        return MPI_SUCCESS;
    int error = ((representation_extent_trampoline *)extent.trampoline)(
        extent.function, basic, size, representation->state);
    if (error || *size <= 0)
        return FAIL(MPI_ERR_CONVERSION,
                    "the extent function of \"%s\" returned %d and %" PRId64
                    " bytes for %s; it must succeed with a positive extent",
                    representation->name, error, *size, datatype_label(basic));
    return MPI_SUCCESS;
}

int representation_scale(const struct representation *representation, struct datatype *type,
                         struct datatype **scaled)
{
    if (!representation->native)
        return datatype_rescale(type->original ?: type, size_in_file, representation, scaled);
    object_retain(*scaled = type);
    return MPI_SUCCESS;
}

static int call_user(const struct representation *representation, struct callback conversion,
                     void *buffer, struct datatype *type, const struct datatype *scaled,
                     int64_t elements, char *stored)
{
    int64_t most = representation->large ? elements : INT_MAX;
    for (int64_t done = 0; done < elements; done += most) {
        int error = ((representation_conversion_trampoline *)conversion.trampoline)(
            conversion.function, buffer, type, smaller(most, elements - done),
            stored + datatype_bytes_of(scaled, done), done, representation->state);
        if (error)
            return FAIL(MPI_ERR_CONVERSION, "a conversion function of \"%s\" returned error %d",
                        representation->name, error);
    }
    return MPI_SUCCESS;
}

/* Conversions run on the host, and a user's function expects the user's own type. */
static int convert_mirror(const struct representation *representation, bool writing, void *buffer,
                          struct datatype *type, const struct datatype *scaled, int64_t elements,
                          char *stored)
{
    int64_t bytes = datatype_bytes_of(type, elements);
    struct buffer data = {buffer, (bytes + type->size - 1) / type->size, type};
    struct mirror mirror;
    int error = mirror_open(&mirror, data, writing, false);
    if (!error)
        error = representation_convert(representation, writing, mirror.buffer.address,
                                       type->original, scaled, elements, stored);
    mirror_close(&mirror, data, writing || error ? 0 : bytes);
    return error;
}

int representation_convert(const struct representation *representation, bool writing, void *buffer,
                           struct datatype *type, const struct datatype *scaled, int64_t elements,
                           char *stored)
{
    if (type->original)
        return convert_mirror(representation, writing, buffer, type, scaled, elements, stored);
    struct callback conversion = writing ? representation->write : representation->read;
    if (conversion.function)
        return call_user(representation, conversion, buffer, type, scaled, elements, stored);
    int64_t bytes = datatype_bytes_of(type, elements);
    bool external32 = !representation->extent.function;
    if (!external32 && bytes != datatype_bytes_of(scaled, elements))
        return FAIL(MPI_ERR_CONVERSION,
                    "\"%s\" changes the size of the data, so it needs a conversion function in "
                    "place of MPI_CONVERSION_FN_NULL",
                    representation->name);
    if (external32 && writing)
        external32_pack(type, buffer, bytes, stored);
    else if (external32)
        external32_unpack(type, buffer, bytes, stored);
    else if (writing)
        datatype_pack(type, buffer, 0, stored, bytes);
    else
        datatype_unpack(type, buffer, 0, stored, bytes);
    return MPI_SUCCESS;
}
