#include "check/files.h"

#include "base/allocate.h"
#include "check/call.h"
#include "check/check.h"
#include "check/fault.h"
#include "check/findings.h"
#include "check/scope.h"
#include "file/representation.h"

#include <inttypes.h>
#include <stdlib.h>

void check_file_made(struct file *file)
{
    if (settings.check)
        scope_stand_for(file_comm(file), "file", call_site());
}

void check_file_view(struct file *file, struct datatype *etype, const char *name)
{
    const struct representation *representation = NULL;
    if (!settings.check)
        return;
    /* An extent in another representation would take calls of the program's functions. */
    if (representation_find(name, &representation) == MPI_SUCCESS && representation->native)
        check_common_argument(file_comm(file), "has datarep \"%s\" and an etype of extent %" PRId64,
                              representation->name, etype->extent);
    else
        check_common_argument(file_comm(file), "has datarep \"%.48s\"",
                              representation ? representation->name : name);
}

void check_file_seek(struct file *file, int64_t offset, int whence)
{
    check_common_argument(file_comm(file), "has offset %" PRId64 " from %s", offset,
                          whence == MPI_SEEK_SET   ? "MPI_SEEK_SET"
                          : whence == MPI_SEEK_CUR ? "MPI_SEEK_CUR"
                                                   : "MPI_SEEK_END");
}

void check_file_data(struct file *file, int64_t count, struct datatype *type)
{
    struct datatype *etype = file_etype(file);
    int64_t bytes = 0;
    if (!settings.check || !etype->size || __builtin_mul_overflow(count, type->size, &bytes) ||
        bytes % etype->size)
        return;
    struct contents stored = contents_of(etype, bytes / etype->size, bytes);
    struct contents given = contents_of(type, count, bytes);
    enum likeness likeness = stored.is_untyped ? CONTENTS_MATCH : contents_compare(&stored, &given);
    if (likeness == CONTENTS_UNTYPED)
        finding_add_untyped(call_site(), job.rank, &stored, &given);
    if (likeness != CONTENTS_DIFFER_IN_TYPE)
        return;
    char *deed = text_format("names %s, where the view has %s", contents_describe(&given).text,
                             contents_describe(&stored).text);
    fault_report((struct fault){
        "data and view disagree on the type",
        file_comm(file),
        {job.rank, call_site(), deed, ""},
        .remedy = "Use a datatype that is made of the view's etype, or an etype of MPI_BYTE."});
    free(deed);
}
