#include "job/stall.h"

#include "base/allocate.h"
#include "job/wire.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *key;
    size_t offset;
} TEXTS[] = {
    {"call", offsetof(struct account, call)},
    {"place", offsetof(struct account, place)},
    {"object", offsetof(struct account, object)},
    {"circumstances", offsetof(struct account, circumstances)},
    {"near_miss", offsetof(struct account, near_miss)},
    {"remark", offsetof(struct account, remark)},
    {"doubt", offsetof(struct account, doubt)},
};

static char **text_of(const struct account *account, size_t index)
{
    return (char **)((const char *)account + TEXTS[index].offset);
}

char *account_sentence(const struct account *account, const char *place, const char *peer)
{
    char *sentence =
        text_format("%s%s%s %s%s%s%s", account->call, *place ? " at " : "", place, account->object,
                    account->peer_rank < 0 ? "" : peer, account->circumstances, account->near_miss);
    /* Names and paths are the user's, and must not steer a terminal. */
    for (char *letter = sentence; *letter; letter++)
        if ((unsigned char)*letter < ' ' || *letter == '\x7f')
            *letter = '?';
    return sentence;
}

void account_free(struct account *account)
{
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++)
        free(*text_of(account, i));
}

char *stall_write_account(int thread, const struct account *account, const char *other_jobs)
{
    char *line =
        text_format("cmd=account thread=%d job=%" PRId64 " rank=%d role=%d other_jobs=%s", thread,
                    (int64_t)account->peer_job, account->peer_rank, (int)account->role, other_jobs);
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++) {
        char *earlier = line;
        char *digits = wire_encode(*text_of(account, i), strlen(*text_of(account, i)));
        line = text_format("%s %s=%s", earlier, TEXTS[i].key, digits);
        free(digits);
        free(earlier);
    }
    return line;
}

void stall_read_account(const char *line, struct account *account)
{
    account->peer_job = (uint64_t)wire_number(line, "job", 0);
    account->peer_rank = (int)wire_number(line, "rank", -1);
    account->role = (enum role)wire_number(line, "role", ROLE_PLACE);
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++) {
        char *text = wire_decode_text(wire_find(line, TEXTS[i].key), NULL);
        *text_of(account, i) = text ? text : duplicate_text("");
    }
}

char *stall_write_stillness(const struct stillness *stillness)
{
    return text_format("cmd=still thread=%d since=%" PRId64 " until=%" PRId64
                       " threads=%d idle=%d spinning=%d",
                       stillness->thread, stillness->since, stillness->until, stillness->threads,
                       stillness->is_idle, stillness->is_spinning);
}

struct stillness stall_read_stillness(const char *line)
{
    return (struct stillness){.since = wire_number(line, "since", 0),
                              .until = wire_number(line, "until", 0),
                              .thread = (int)wire_number(line, "thread", 0),
                              .threads = (int)wire_number(line, "threads", 0),
                              .is_idle = wire_number(line, "idle", 0),
                              .is_spinning = wire_number(line, "spinning", 0)};
}
