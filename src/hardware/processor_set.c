#include "hardware/processor_set.h"

#include "base/byte_queue.h"
#include "base/digits.h"

#include <stdio.h>

bool range_take(const char **text, int *first, int *last)
{
    if (!text_take_number(text, PROCESSOR_LIMIT - 1, first))
        return false;
    *last = *first;
    if (**text != '-')
        return true;
    ++*text;
    return text_take_number(text, PROCESSOR_LIMIT - 1, last) && *last >= *first;
}

bool processor_list_parse(const char *text, struct processors *mask)
{
    for (int first, last; range_take(&text, &first, &last); text++) {
        while (first <= last)
            processors_add(mask, first++);
        if (*text != ',' && *text != '+')
            return !*text;
    }
    return false;
}

char *processor_list_format(const struct processors *mask)
{
    struct byte_queue list = {0};
    for (int first = 0, left = processors_count(mask); left; first++) {
        if (!processors_have(mask, first))
            continue;
        int last = first;
        while (processors_have(mask, last + 1))
            last++;
        char range[32];
        int length = snprintf(range, sizeof range, last > first ? "%s%d-%d" : "%s%d",
                              list.length ? "," : "", first, last);
        byte_queue_append(&list, range, (size_t)length);
        left -= last - first + 1;
        first = last;
    }
    byte_queue_append(&list, "", 1);
    return list.memory;
}
