#include "object/object.h"

#include "base/allocate.h"
#include "base/report.h"

#include <stdlib.h>

enum { PAGE_NUMBERS = COUNT_OF(first_numbered) };

struct object *first_numbered[1 << NUMBER_PAGE_BITS];
struct object **numbered_pages[NUMBER_LIMIT >> NUMBER_PAGE_BITS] = {0};

static struct lock numbers_lock;
static int next_fresh = PREDEFINED_NUMBERS;
static struct {
    int *numbers;
    size_t count, capacity;
} returned;

static struct object **slot_of(int number)
{
    if (number < PAGE_NUMBERS)
        return &first_numbered[number];
    struct object ***page = &numbered_pages[number / PAGE_NUMBERS];
    if (!*page)
        *page = allocate(PAGE_NUMBERS, sizeof(struct object *));
    return &(*page)[number % PAGE_NUMBERS];
}

void object_predefine(struct object *object, enum object_kind kind, int number)
{
    *object = (struct object){.kind = kind, .number = number, .references = 1};
    first_numbered[number] = object;
}

int object_assign_number(struct object *object)
{
    lock_acquire(&numbers_lock);
    int number = atomic_load_explicit(&object->number, memory_order_relaxed);
    if (!number) {
        number = returned.count ? returned.numbers[--returned.count] : next_fresh++;
        if (number >= NUMBER_LIMIT)
            report_fatal("more than %d handles are in use; free those that are no longer needed",
                         NUMBER_LIMIT - PREDEFINED_NUMBERS);
        *slot_of(number) = object;
        atomic_store_explicit(&object->number, number, memory_order_relaxed);
    }
    lock_release(&numbers_lock);
    return number;
}

static void return_number(int number)
{
    lock_acquire(&numbers_lock);
    *slot_of(number) = NULL;
    if (returned.count == returned.capacity) {
        returned.capacity = 2 * returned.capacity + 16;
        returned.numbers = reallocate(returned.numbers, returned.capacity, sizeof(int));
    }
    returned.numbers[returned.count++] = number;
    lock_release(&numbers_lock);
}

void object_destroy(struct object *object)
{
    int number = atomic_load_explicit(&object->number, memory_order_relaxed);
    if (number)
        return_number(number);
    object->kind = OBJECT_FREED;
    object->destroy(object);
}

void object_numbers_clear(void)
{
    for (int page = 1; page <= (next_fresh - 1) / PAGE_NUMBERS; page++) {
        free(numbered_pages[page]);
        numbered_pages[page] = NULL;
    }
    free(returned.numbers);
    returned.numbers = NULL;
    returned.count = returned.capacity = 0;
}
