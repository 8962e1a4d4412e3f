/* A PMI-1 launcher's answers. The first line is also read as a process mapping and for its fields;
 * the others answer a rank that joins, fetches an address and looks up a name. */
#include "fuzz.h"
#include "job/channel.h"
#include "job/exchange.h"
#include "job/mapping.h"
#include "job/wire.h"

#include <inttypes.h>
#include <sys/socket.h>

enum { RANKS = 4 };

/* A job that ends with a message frees nothing, and here the process goes on. */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void)
{
    return 1;
}

static void try_fields(const char *line)
{
    const char *value = wire_find(line, "value");
    char *copy = wire_copy(line, "value");
    REQUIRE(!value == !copy);
    if (!value)
        return;
    REQUIRE(wire_equals(line, "value", copy) && !strpbrk(copy, " \n"));
    int64_t number = wire_number(line, "value", 0);
    if (number == wire_number(line, "value", 1))
        REQUIRE(*copy && strtoimax(copy, NULL, 10) == number);
    size_t length = 0;
    char *bytes = wire_decode_text(value, &length);
    if (bytes) {
        char *digits = wire_encode(bytes, length);
        REQUIRE(strcmp(digits, copy) == 0);
        REQUIRE(!length || wire_decode(value, bytes, length - 1) < 0);
        free(digits);
    }
    free(bytes);
    free(copy);
}

/* More ranks never move the first ones. */
static void try_mapping(const char *line)
{
    enum { MANY = 50 };
    int *few = mapping_parse(line, RANKS), *many = mapping_parse(line, MANY);
    REQUIRE(!few == !many);
    for (int rank = 0; many && rank < MANY; rank++)
        REQUIRE(many[rank] >= 0 && (rank >= RANKS || many[rank] == few[rank]));
    free(few);
    free(many);
}

static void converse(void)
{
    if (pmi_launcher.join()) {
        REQUIRE(*failure_take_explanation());
        return;
    }
    int neighbors = 0;
    for (int rank = 0; rank < RANKS; rank++) {
        REQUIRE(job_host_of(rank) >= 0 && job_host_of(rank) < job.host_count);
        neighbors += job_host_of(rank) == job_host_of(job.rank);
    }
    REQUIRE(job.size == RANKS && job.host_count <= RANKS && job.local_size == neighbors);
    REQUIRE(strnlen(launcher_parent_port, JOB_PORT_BYTES) < JOB_PORT_BYTES);
    uint8_t address[JOB_ADDRESS_LIMIT];
    char port[JOB_PORT_BYTES];
    REQUIRE(pmi_launcher.fetch(0, address) <= JOB_ADDRESS_LIMIT);
    pmi_lookup_name("service", port);
    REQUIRE(strnlen(port, sizeof port) < sizeof port);
}

static void try_answers(struct reader answers)
{
    int ends[2];
    char number[16];
    REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    REQUIRE(write(ends[1], answers.next, answers.left) == (ssize_t)answers.left);
    shutdown(ends[1], SHUT_WR);
    snprintf(number, sizeof number, "%d", ends[0]);
    setenv("PMI_FD", number, 1);
    setenv("PMI_RANK", "1", 1);
    setenv("PMI_SIZE", "4", 1);
    setenv("PMI_SPAWNED", "1", 1);
    ends_the_job(converse);
    channel_close();
    close(ends[1]);
    free(launcher_hosts);
    launcher_hosts = NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    char *text = text_of(bytes, length);
    try_fields(text);
    try_mapping(text);
    struct reader input = {bytes, length, false};
    take(&input, strcspn(text, "\n") + 1);
    free(text);
    if (input.left)
        try_answers(input);
    return 0;
}
