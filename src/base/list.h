/* An intrusive doubly linked list. All zeroes is an empty list. */
#pragma once

#include "base/compiler.h"

struct link {
    struct link *next, *previous;
};

struct list {
    struct link *first, *last;
};

/* The body must not remove `cursor`. */
#define LIST_FOR_EACH(cursor, list) \
    for (struct link * (cursor) = (list)->first; (cursor); (cursor) = (cursor)->next)

static inline void list_append(struct list *list, struct link *link)
{
    link->next = NULL;
    link->previous = list->last;
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
}

static inline void list_remove(struct list *list, struct link *link)
{
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
}
