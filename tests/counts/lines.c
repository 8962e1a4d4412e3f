#include "lines.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE = 64, PAGE = 4096, PAGE_LINES = PAGE / LINE, PAGES = 1 << 16, MOST_MAPPINGS = 2048 };
enum { MOST_TOUCHED = 512, INODE_SHIFT = 28 };

struct line_state {
    _Atomic uint16_t caches; /* a bit for each that has it */
    _Atomic uint8_t writer;  /* 1 + the last, or 0 */
    _Atomic uint8_t era;
    _Atomic uint32_t writers[RANKS / 32]; /* in that era */
};

struct page_state {
    _Atomic uint64_t key; /* its file, its place there, and in the low byte its owner */
    struct line_state lines[PAGE_LINES];
};

struct shared_mapping {
    uintptr_t start, end;
    uint64_t first_page;
};

struct line_counts line_counts;
_Thread_local bool lines_are_followed;
bool mappings_have_changed;

static struct page_state *pages;
static int rank, era, mapping_count;
static struct touches touches;
static struct shared_mapping mappings[MOST_MAPPINGS];
static const struct line_state *touched[MOST_TOUCHED];

size_t lines_shadow_bytes(void)
{
    return PAGES * sizeof *pages;
}

void lines_open(void *shadow, int own_rank)
{
    pages = shadow;
    rank = own_rank;
    lines_are_followed = mappings_have_changed = true;
}

void lines_begin_era(void)
{
    era++;
}

struct touches lines_take_touches(void)
{
    struct touches taken = touches;
    touches = (struct touches){0};
    return taken;
}

/* Each line is "START-END PERMISSIONS OFFSET DEVICE INODE NAME". */
static void read_mappings(void)
{
    FILE *file = fopen("/proc/self/maps", "r");
    mapping_count = 0;
    for (char text[PAGE], *rest; mapping_count < MOST_MAPPINGS && fgets(text, sizeof text, file);) {
        uintptr_t start = strtoul(text, &rest, 16), end = strtoul(rest + 1, &rest, 16);
        bool is_shared = rest[4] == 's';
        uint64_t offset = strtoul(rest + 5, &rest, 16);
        uint64_t inode = strtoul(strchr(rest + 1, ' '), NULL, 10);
        if (is_shared)
            mappings[mapping_count++] =
                (struct shared_mapping){start, end, (inode << INODE_SHIFT) + offset / PAGE};
    }
    fclose(file);
    mappings_have_changed = false;
}

static const struct shared_mapping *mapping_of(uintptr_t address)
{
    if (mappings_have_changed)
        read_mappings();
    int low = 0;
    for (int high = mapping_count; high - low > 1;)
        *(mappings[(low + high) / 2].start <= address ? &low : &high) = (low + high) / 2;
    return address >= mappings[low].start && address < mappings[low].end ? &mappings[low] : NULL;
}

static struct page_state *page_named(uint64_t number)
{
    uint64_t key = number << 8 | (uint64_t)rank, first = number * 0x9e3779b97f4a7c15U >> 32;
    for (uint64_t probe = 0; probe < PAGES; probe++) {
        struct page_state *page = &pages[(first + probe) % PAGES];
        uint64_t found = page->key;
        if ((!found && atomic_compare_exchange_strong(&page->key, &found, key)) ||
            found >> 8 == key >> 8)
            return page;
    }
    fprintf(stderr, "the job has touched over %d shared pages; raise PAGES\n", PAGES);
    abort();
}

static int part_of(int member, int parts)
{
    return member * parts / RANKS;
}

static void note_touch(const struct line_state *line, bool is_of_another)
{
    for (int i = touches.shared; i--;)
        if (touched[i] == line)
            return;
    touched[touches.shared++] = line;
    touches.of_others += is_of_another;
}

static void note_writer(struct line_state *line)
{
    if (atomic_exchange(&line->era, era) != era)
        for (int i = 0; i < RANKS / 32; i++)
            line->writers[i] = 0;
    line->writers[rank / 32] |= 1U << rank % 32;
    int writers = 0;
    for (int i = 0; i < RANKS / 32; i++)
        writers += __builtin_popcount(line->writers[i]);
    if (writers > line_counts.most_writers)
        line_counts.most_writers = writers;
}

static void access_line(struct page_state *page, struct line_state *line, bool writes)
{
    int owner = (uint8_t)page->key, writer = line->writer - 1, node = part_of(rank, NUMA_NODES);
    uint16_t cache = (uint16_t)(1 << part_of(rank, CACHES));
    if (touches.shared < MOST_TOUCHED)
        note_touch(line, owner != rank || (writer >= 0 && writer != rank));
    if (writer >= 0 && !(line->caches & cache)) {
        line_counts.lines_into_node[node] += part_of(writer, NUMA_NODES) != node;
        line_counts.lines_into_socket[part_of(rank, SOCKETS)] +=
            part_of(writer, SOCKETS) != part_of(rank, SOCKETS);
        line->caches |= cache;
    }
    if (!writes)
        return;
    line_counts.foreign_writes += part_of(owner, NUMA_NODES) != node;
    line->caches = cache;
    line->writer = (uint8_t)(rank + 1);
    note_writer(line);
}

void lines_access(const volatile void *address, size_t length, bool writes)
{
    if (!lines_are_followed || !length)
        return;
    lines_are_followed = false;
    const struct shared_mapping *mapping = mapping_of((uintptr_t)address);
    uintptr_t first = mapping ? (uintptr_t)address - mapping->start : 0;
    for (uintptr_t line = first / LINE; mapping && line <= (first + length - 1) / LINE; line++) {
        struct page_state *page = page_named(mapping->first_page + line / PAGE_LINES);
        access_line(page, &page->lines[line % PAGE_LINES], writes);
    }
    lines_are_followed = true;
}
