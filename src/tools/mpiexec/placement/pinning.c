/* Intel MPI's I_MPI_PIN variables. */
#include "tools/mpiexec/placement/request.h"

#include "base/byte_queue.h"
#include "base/report.h"
#include "tools/mpiexec/placement/processor_list.h"
#include "tools/mpiexec/text_file.h"

#include <ctype.h>

static bool read_order(struct rules *rules, const char *word)
{
    static const char *const NAMES[] = {[ORDER_BUNCH] = "bunch|range",
                                        [ORDER_COMPACT] = "compact",
                                        [ORDER_SPREAD] = "spread",
                                        [ORDER_SCATTER] = "scatter"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (word_is(word, NAMES[i])) {
            rules->domain_order = (enum domain_order)i;
            return true;
        }
    }
    return false;
}

static bool read_mask(const char *digits, struct processors *mask)
{
    digits += strncasecmp(digits, "0x", 2) == 0 ? 2 : 0;
    size_t length = strlen(digits);
    if (length > PROCESSOR_LIMIT / 4 || strspn(digits, "0123456789abcdefABCDEF") != length)
        return false;
    for (int bit = 0; bit < 4 * (int)length; bit++)
        if (strtol((char[]){digits[length - 1 - (size_t)bit / 4], 0}, NULL, 16) >> bit % 4 & 1)
            processors_add(mask, bit);
    return processors_count(mask);
}

/* "[f,f0]" */
static bool read_masks(struct rules *rules, char *rest, struct words *texts)
{
    struct byte_queue items = {0};
    char *end = strchr(rest++, ']');
    bool good = end && !end[1];
    for (rest = strsep(&rest, "]"); good && rest;) {
        struct processors mask = {0};
        good = read_mask(strsep(&rest, ","), &mask);
        char *list = processor_list_format(&mask);
        byte_queue_append(&items, " #", 2);
        byte_queue_append(&items, list, strlen(list));
        free(list);
    }
    if (good) {
        words_add(texts, "%.*s", (int)items.length - 1, items.memory + 1);
        rules->method = METHOD_LIST;
        rules->list = words_last(texts);
        rules->list_repeats = true;
    }
    free(items.memory);
    return good;
}

static bool read_domain(struct rules *rules, const char *value, struct words *texts)
{
    static const char *const NAMES[LEVELS] = {
        [LEVEL_CORE] = "core", [LEVEL_L1] = "cache1",       [LEVEL_L2] = "cache2",
        [LEVEL_NUMA] = "numa", [LEVEL_L3] = "cache3|cache", [LEVEL_SOCKET] = "socket|sock",
        [LEVEL_HOST] = "node"};
    words_add(texts, "%s", value);
    char *layout = words_last(texts);
    if (*layout == '[')
        return read_masks(rules, layout, texts);
    const char *size = strsep(&layout, ":");
    if (word_is(layout, "scatter"))
        rules->domain_order = ORDER_SCATTER;
    else if (layout && !word_is(layout, "compact|platform"))
        return false;
    for (enum level level = LEVEL_CORE; level < LEVELS; level++) {
        if (word_is(size, NAMES[level])) {
            rules->unit = level;
            rules->width = 1;
            return true;
        }
    }
    if (word_is(size, "omp"))
        rules->width = rules->threads;
    return word_is(size, "omp|auto") || text_is_number(size, 1, PROCESSOR_LIMIT, &rules->width);
}

/* "0,2,4-7", or "allcores:map=scatter" and its like. */
static bool read_list(struct rules *rules, const char *value, bool has_domain, struct words *texts)
{
    if (isdigit((unsigned char)*value)) {
        const char *list = request_list_each(value, "#", texts);
        if (has_domain) {
            words_add(texts, "#%s", value);
            rules->within = words_last(texts);
        } else {
            rules->method = METHOD_LIST;
            rules->list = list;
            rules->list_repeats = true;
        }
        return list;
    }
    words_add(texts, "%s", value);
    for (char *rest = words_last(texts); rest;) {
        const char *word = strsep(&rest, ":");
        rules->first_threads |= word_is(word, "allcores");
        if (word_is(word, "allsocks|allsockets") && !has_domain)
            read_domain(rules, "socket", texts);
        else if (strncasecmp(word, "map=", strlen("map=")) == 0
                     ? !read_order(rules, word + strlen("map="))
                     : !word_is(word, "all|allcores"))
            return false;
    }
    return true;
}

int request_read_pinning(struct rules *rules, const struct choices *choices, struct words *texts)
{
    const struct chosen *items = choices->items;
    const struct chosen *domain = &items[CHOICE_PIN_DOMAIN];
    const struct chosen *order = &items[CHOICE_PIN_ORDER];
    const struct chosen *cell = &items[CHOICE_PIN_CELL];
    const struct chosen *list = &items[CHOICE_PIN_LIST];
    const struct chosen *excluded = &items[CHOICE_PIN_EXCLUDE];
    bool any = false;
    for (enum choice choice = CHOICE_PIN; choice <= CHOICE_PIN_EXCLUDE; choice++)
        any |= items[choice].value != NULL;
    if (!any)
        return MPI_SUCCESS;
    if (items[CHOICE_PIN].value && !chosen_is_on(&items[CHOICE_PIN])) {
        rules->method = METHOD_NONE;
        return MPI_SUCCESS;
    }
    *rules = (struct rules){.method = METHOD_DOMAINS,
                            .unit = LEVEL_THREAD,
                            .place = rules->per_place ? rules->place : LEVEL_UNSAID,
                            .per_place = rules->per_place,
                            .threads = rules->threads,
                            .first_threads = word_is(cell->value, "core"),
                            .without = excluded->value};
    if (cell->value && !word_is(cell->value, "core|unit"))
        return chosen_refuse(cell, "use core or unit");
    if (order->value && !read_order(rules, order->value))
        return chosen_refuse(order, "use bunch, compact, range, scatter or spread");
    if (domain->value && !read_domain(rules, domain->value, texts))
        return chosen_refuse(domain,
                             "use auto, omp, a count, core, cache1 to cache3, numa, socket, "
                             "node, or masks such as [f,f0]");
    if (list->value && !read_list(rules, list->value, domain->value, texts))
        return chosen_refuse(list, "use a list such as 0,2,4-7, or all, allcores or allsocks with "
                                   ":map=bunch, :map=scatter or :map=spread");
    if (excluded->value && !processor_list_parse(excluded->value, &(struct processors){0}))
        return chosen_refuse(excluded, "use a list such as 0,2,4-7");
    return MPI_SUCCESS;
}
