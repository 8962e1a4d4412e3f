/* Rank files. Each rank of one that is accepted gets processors of the host, or a message. */
#include "fuzz.h"
#include "tools/mpiexec/placement/processor_list.h"
#include "tools/mpiexec/placement/rank_file.h"

enum { THREADS = 16 };

static void check_rank(const struct host *host)
{
    struct processor processors[THREADS];
    for (int i = 0; i < THREADS; i++)
        processors[i] = (struct processor){
            i, {[LEVEL_THREAD] = i, [LEVEL_CORE] = i / 2, [LEVEL_SOCKET] = i / 8}};
    struct processors mask = {0};
    REQUIRE(host->slots == 1 && *host->name != '-' && host->list && !strchr(host->list, ' '));
    if (processor_item_parse(host->list, &(struct topology){processors, THREADS}, LEVEL_CORE,
                             &mask)) {
        REQUIRE(*failure_take_explanation());
        return;
    }
    int inside = 0;
    for (int i = 0; i < THREADS; i++)
        inside += processors_have(&mask, i);
    REQUIRE(inside && inside == processors_count(&mask));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    for (int physical = 0; physical < 2; physical++) {
        struct hosts hosts = {0};
        if (rank_file_parse(&hosts, (const char *)bytes, length, "ranks", physical))
            REQUIRE(strncmp(failure_take_explanation(), "ranks", strlen("ranks")) == 0);
        for (int rank = 0; rank < hosts.count; rank++)
            check_rank(&hosts.items[rank]);
        hosts_free(&hosts);
    }
    return 0;
}
