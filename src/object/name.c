#include "object/name.h"

#include "base/allocate.h"
#include "base/report.h"

#include <stdlib.h>
#include <string.h>

static struct lock names_lock;

/* A predefined object owns its name only once the program has changed it. */
static bool renamed[PREDEFINED_NUMBERS];

void text_copy(char *text, int capacity, int *length, const char *source)
{
    size_t copied = capacity > 0 ? strnlen(source, (size_t)capacity - 1) : 0;
    if (capacity > 0) {
        memcpy(text, source, copied);
        text[copied] = '\0';
    }
    if (length)
        *length = (int)copied;
}

static void replace_name(struct annotated *annotated, char *name)
{
    bool predefined = object_is_predefined(&annotated->object);
    if (!predefined || renamed[annotated->object.number])
        free(annotated->name);
    if (predefined)
        renamed[annotated->object.number] = name != NULL;
    annotated->name = name;
}

int name_set(void *object, const char *name)
{
    if (!name)
        return FAIL(MPI_ERR_ARG, "the name is a null pointer");
    char kept[MPI_MAX_OBJECT_NAME];
    int length = 0;
    text_copy(kept, sizeof kept, &length, name);
    while (length > 0 && kept[length - 1] == ' ')
        kept[--length] = '\0';
    lock_acquire(&names_lock);
    replace_name(object, duplicate_text(kept));
    lock_release(&names_lock);
    return MPI_SUCCESS;
}

int name_get(const char *null_name, void *object, char *text, int capacity, int *length)
{
    const struct annotated *annotated = object;
    lock_acquire(&names_lock);
    const char *name = annotated ? annotated->name : null_name;
    text_copy(text, capacity, length, name ? name : "");
    lock_release(&names_lock);
    return MPI_SUCCESS;
}

void name_preset(void *object, const char *name)
{
    struct annotated *annotated = object;
    annotated->name = (char *)name;
}

void name_clear(void *object)
{
    struct annotated *annotated = object;
    if (annotated->name)
        replace_name(annotated, NULL);
}
