#include "object/attribute.h"

#include "base/allocate.h"
#include "base/hash.h"
#include "base/list.h"
#include "object/errhandler.h"
#include "object/error.h"
#include "object/name.h"

#include <stdlib.h>

struct keyval {
    struct object object;
    enum object_kind serves;
    enum attribute_form form;
    struct callback copy, delete;
    void *extra_state;
    bool freed; /* by the program; attributes still hold it */
};

/* An object's attributes are a list, newest first. One hash table finds those of all objects. */
struct attribute {
    struct link in_bucket;
    struct attribute *next, **place; /* `place` points to this one */
    const struct annotated *owner;
    struct keyval *keyval; /* retained; NULL for a predefined key */
    int key;
    enum attribute_form form;
    intptr_t value;
    int narrow_value; /* what C points to in ATTRIBUTE_INTEGER */
    bool leaving;     /* its delete callback is running, and may call back in */
};

static struct lock attributes_lock;
static struct annotated every_comm;
static struct list *buckets; /* each oldest first */
static size_t bucket_count, attribute_count;

static const char *kind_name(enum object_kind kind)
{
    if (kind == OBJECT_COMM)
        return "communicators";
    return kind == OBJECT_WINDOW ? "windows" : "datatypes";
}

static bool is_predefined_key(enum object_kind kind, int key)
{
    if (kind == OBJECT_COMM)
        return key >= MPI_TAG_UB && key <= MPIX_FT;
    return kind == OBJECT_WINDOW && key >= MPI_WIN_BASE && key <= MPI_WIN_MODEL;
}

static int find_keyval(enum object_kind kind, int key, struct keyval **keyval)
{
    if (is_predefined_key(kind, key))
        return FAIL(MPI_ERR_KEYVAL, "the keyval is a predefined one, which can only be read");
    if (key == MPI_KEYVAL_INVALID)
        return FAIL(MPI_ERR_KEYVAL, "the keyval is MPI_KEYVAL_INVALID; create one first");
    struct object *object = object_from_number((unsigned)key);
    if (!object || object->kind != OBJECT_KEYVAL)
        return FAIL(MPI_ERR_KEYVAL, "the keyval was never created for %s, or has been freed",
                    kind_name(kind));
    *keyval = (struct keyval *)object;
    if ((*keyval)->serves != kind)
        return FAIL(MPI_ERR_KEYVAL, "the keyval was created for %s, not for %s",
                    kind_name((*keyval)->serves), kind_name(kind));
    return MPI_SUCCESS;
}

static void destroy_keyval(struct object *object)
{
    free(object);
}

int keyval_create(enum object_kind kind, enum attribute_form form, struct callback copy,
                  struct callback delete, int *keyval, void *extra_state)
{
    struct keyval *created = allocate(1, sizeof *created);
    *created = (struct keyval){
        .serves = kind, .form = form, .copy = copy, .delete = delete, .extra_state = extra_state};
    object_init(&created->object, OBJECT_KEYVAL, destroy_keyval);
    *keyval = object_number(&created->object);
    return MPI_SUCCESS;
}

int keyval_free(enum object_kind kind, int *keyval)
{
    struct keyval *found = NULL;
    int error = find_keyval(kind, *keyval, &found);
    if (error)
        return error;
    /* Libraries free copies of one keyval from the delete callbacks of several objects. */
    if (!found->freed) {
        found->freed = true;
        object_release(found);
    }
    *keyval = MPI_KEYVAL_INVALID;
    return MPI_SUCCESS;
}

static struct list *bucket_of(const struct annotated *owner, int key)
{
    return &buckets[hash_mix((uintptr_t)owner, (uint64_t)key) & (bucket_count - 1)];
}

static void grow_buckets(void)
{
    struct list *old = buckets;
    size_t old_count = bucket_count;
    bucket_count = old_count ? 2 * old_count : 16;
    buckets = allocate(bucket_count, sizeof *buckets);
    for (size_t i = 0; i < old_count; i++) {
        while (old[i].first) {
            struct attribute *moved = (struct attribute *)old[i].first;
            list_remove(&old[i], &moved->in_bucket);
            list_append(bucket_of(moved->owner, moved->key), &moved->in_bucket);
        }
    }
    free(old);
}

/* The newest. There are two while the delete callback of one has set the key again. */
static struct attribute *find_attribute(const struct annotated *owner, int key)
{
    struct link *link = owner->attributes ? bucket_of(owner, key)->last : NULL;
    for (; link; link = link->previous) {
        struct attribute *attribute = (struct attribute *)link;
        if (attribute->owner == owner && attribute->key == key)
            return attribute;
    }
    return NULL;
}

static void store(struct attribute *attribute, enum attribute_form form, intptr_t value)
{
    attribute->form = form;
    attribute->value = value;
    attribute->narrow_value = (int)value;
}

static intptr_t load(const struct attribute *attribute, enum attribute_form form)
{
    if (form == ATTRIBUTE_INTEGER)
        return attribute->narrow_value;
    if (form == ATTRIBUTE_ADDRESS || attribute->form == ATTRIBUTE_POINTER)
        return attribute->value;
    return attribute->form == ATTRIBUTE_ADDRESS ? (intptr_t)&attribute->value
                                                : (intptr_t)&attribute->narrow_value;
}

static void add_attribute(struct annotated *annotated, struct keyval *keyval, int key,
                          enum attribute_form form, intptr_t value)
{
    struct attribute *attribute = allocate(1, sizeof *attribute);
    attribute->keyval = keyval;
    attribute->owner = annotated;
    attribute->key = key;
    store(attribute, form, value);
    if (keyval)
        object_retain(keyval);
    lock_acquire(&attributes_lock);
    if (attribute_count++ == bucket_count)
        grow_buckets();
    list_append(bucket_of(annotated, key), &attribute->in_bucket);
    attribute->next = annotated->attributes;
    if (attribute->next)
        attribute->next->place = &attribute->next;
    attribute->place = &annotated->attributes;
    annotated->attributes = attribute;
    lock_release(&attributes_lock);
}

static void drop_attribute(struct annotated *annotated, struct attribute *attribute)
{
    lock_acquire(&attributes_lock);
    *attribute->place = attribute->next;
    if (attribute->next)
        attribute->next->place = attribute->place;
    list_remove(bucket_of(annotated, attribute->key), &attribute->in_bucket);
    if (--attribute_count == 0) {
        free(buckets);
        buckets = NULL;
        bucket_count = 0;
    }
    lock_release(&attributes_lock);
    object_release(attribute->keyval);
    free(attribute);
}

static int callback_failure(int code, const char *role)
{
    return FAIL(error_is_known(code) ? code : MPI_ERR_OTHER,
                "an attribute's %s callback returned an error", role);
}

/* Marks the newest of the program's attributes that has `key`, or any if it is MPI_KEYVAL_INVALID,
 * so that no other thread or nested callback deletes it too. */
static struct attribute *claim_attribute(struct annotated *annotated, int key)
{
    lock_acquire(&attributes_lock);
    bool any = key == MPI_KEYVAL_INVALID;
    struct attribute *attribute = any ? annotated->attributes : find_attribute(annotated, key);
    while (attribute && (attribute->leaving || !attribute->keyval))
        attribute = any ? attribute->next : NULL;
    if (attribute)
        attribute->leaving = true;
    lock_release(&attributes_lock);
    return attribute;
}

static int delete_claimed(struct annotated *annotated, struct attribute *attribute)
{
    const struct keyval *keyval = attribute->keyval;
    int code = MPI_SUCCESS;
    if (keyval->delete.function)
        code = ((attribute_delete_trampoline *)keyval->delete.trampoline)(
            keyval->delete.function, &annotated->object, attribute->key,
            load(attribute, keyval->form), keyval->extra_state);
    if (code == MPI_SUCCESS) {
        drop_attribute(annotated, attribute);
        return MPI_SUCCESS;
    }
    lock_acquire(&attributes_lock);
    attribute->leaving = false;
    lock_release(&attributes_lock);
    return callback_failure(code, "delete");
}

int attribute_delete(void *object, int keyval)
{
    struct annotated *annotated = object;
    struct keyval *found = NULL;
    int error = find_keyval(annotated->object.kind, keyval, &found);
    struct attribute *attribute = error ? NULL : claim_attribute(annotated, keyval);
    return attribute ? delete_claimed(annotated, attribute) : error;
}

int attributes_delete_all(void *object)
{
    struct annotated *annotated = object;
    int error = MPI_SUCCESS;
    struct attribute *attribute = NULL;
    while (!error && annotated->attributes &&
           (attribute = claim_attribute(annotated, MPI_KEYVAL_INVALID)))
        error = delete_claimed(annotated, attribute);
    return error;
}

int attribute_set_as(enum attribute_form form, void *object, int keyval, intptr_t value)
{
    struct annotated *annotated = object;
    struct keyval *found = NULL;
    int error = find_keyval(annotated->object.kind, keyval, &found);
    if (error)
        return error;
    object_retain(found); /* the old value's callback may free it */
    error = attribute_delete(object, keyval);
    if (!error)
        add_attribute(annotated, found, keyval, form, value);
    object_release(found);
    return error;
}

int attribute_get_as(enum attribute_form form, void *object, int keyval, intptr_t *value, int *flag)
{
    const struct annotated *annotated = object;
    if (!is_predefined_key(annotated->object.kind, keyval)) {
        struct keyval *found = NULL;
        int error = find_keyval(annotated->object.kind, keyval, &found);
        if (error)
            return error;
    } else if (annotated->object.kind == OBJECT_COMM) {
        annotated = &every_comm;
    }
    lock_acquire(&attributes_lock);
    const struct attribute *attribute = find_attribute(annotated, keyval);
    *flag = attribute != NULL;
    if (attribute)
        *value = load(attribute, form);
    lock_release(&attributes_lock);
    return MPI_SUCCESS;
}

int attribute_set(void *object, int keyval, void *value)
{
    return attribute_set_as(ATTRIBUTE_POINTER, object, keyval, (intptr_t)value);
}

int attribute_get(void *object, int keyval, void *value, int *flag)
{
    intptr_t found = 0;
    int error = attribute_get_as(ATTRIBUTE_POINTER, object, keyval, &found, flag);
    if (!error && *flag)
        *(void **)value = (void *)found;
    return error;
}

void attribute_preset(void *object, int keyval, enum attribute_form form, intptr_t value)
{
    struct annotated *annotated = object ? object : &every_comm;
    lock_acquire(&attributes_lock);
    struct attribute *attribute = find_attribute(annotated, keyval);
    if (attribute)
        store(attribute, form, value);
    lock_release(&attributes_lock);
    if (!attribute)
        add_attribute(annotated, NULL, keyval, form, value);
}

/* The keys of the program's attributes, oldest first. Callbacks may change the list itself. */
static int *list_keys(const struct annotated *annotated, int *count)
{
    lock_acquire(&attributes_lock);
    *count = 0;
    for (const struct attribute *each = annotated->attributes; each; each = each->next)
        *count += each->keyval != NULL;
    int *keys = allocate((size_t)*count, sizeof *keys);
    int position = *count;
    for (const struct attribute *each = annotated->attributes; each; each = each->next)
        if (each->keyval)
            keys[--position] = each->key;
    lock_release(&attributes_lock);
    return keys;
}

static int copy_attribute(struct annotated *from, struct annotated *to, int key)
{
    lock_acquire(&attributes_lock);
    const struct attribute *attribute = find_attribute(from, key);
    struct keyval *keyval = attribute ? attribute->keyval : NULL;
    if (!keyval || !keyval->copy.function) {
        lock_release(&attributes_lock);
        return MPI_SUCCESS;
    }
    bool verbatim = keyval->copy.function == ATTRIBUTE_DUPLICATE;
    enum attribute_form form = verbatim ? attribute->form : keyval->form;
    intptr_t value = verbatim ? attribute->value : load(attribute, form);
    object_retain(keyval);
    lock_release(&attributes_lock);

    int code = MPI_SUCCESS;
    int wanted = verbatim;
    if (!verbatim)
        code = ((attribute_copy_trampoline *)keyval->copy.trampoline)(
            keyval->copy.function, &from->object, key, keyval->extra_state, value, &value, &wanted);
    if (code == MPI_SUCCESS && wanted)
        add_attribute(to, keyval, key, form, value);
    object_release(keyval);
    return code;
}

int attributes_copy(void *from, void *to)
{
    struct annotated *source = from;
    if (!source->attributes)
        return MPI_SUCCESS;
    int count = 0;
    int *keys = list_keys(source, &count);
    int code = MPI_SUCCESS;
    for (int i = 0; i < count && code == MPI_SUCCESS; i++)
        code = copy_attribute(source, to, keys[i]);
    free(keys);
    if (code == MPI_SUCCESS)
        return MPI_SUCCESS;
    attributes_delete_all(to);
    return callback_failure(code, "copy");
}

void annotated_clear(void *object)
{
    struct annotated *annotated = object;
    while (annotated->attributes)
        drop_attribute(annotated, annotated->attributes);
    name_clear(annotated);
    object_release(annotated->errhandler);
    annotated->errhandler = NULL;
}

void attributes_close(void)
{
    for (int number = 0; number < PREDEFINED_NUMBERS; number++) {
        struct object *object = first_numbered[number];
        if (object && object->kind == OBJECT_DATATYPE)
            annotated_clear(object);
    }
    annotated_clear(&every_comm);
    annotated_clear(&null_file);
}
