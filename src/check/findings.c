#include "check/findings.h"

#include "base/allocate.h"
#include "check/fault.h"
#include "object/name.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_PRINTED = 20 };

struct finding {
    enum finding_kind kind;
    struct site site;
    int64_t times;
    int first_rank, last_rank, ranks;
    struct phrase detail;
};

static const struct {
    const char *title, *remedy;
} KINDS[] = {
    [FINDING_UNRECEIVED] = {"error: a message was never received",
                            "Receive it before MPI_Finalize, or do not send it."},
    [FINDING_UNPAIRED] = {"error: a partitioned request was never paired",
                          "Each MPI_Psend_init needs an MPI_Precv_init with the same tag."},
    [FINDING_UNFINISHED] = {"error: a request was never completed",
                            "Pass it to MPI_Wait, or to MPI_Test until that succeeds."},
    [FINDING_CLAIMED] = {"error: a probed message was never received", "Pass it to MPI_Mrecv."},
    [FINDING_OPEN_FILE] = {"error: a file was never closed", "Pass it to MPI_File_close."},
    [FINDING_UNTYPED] = {"note: MPI_BYTE is matched with another type",
                         "This works here, but is not portable. Use one type on both sides."},
    [FINDING_UNFREED] = {"note: a handle was never freed",
                         "This is legal, but wastes memory if it happens in a loop."},
};

static struct finding *findings;
static int finding_count;

struct phrase comm_describe(struct comm *comm)
{
    struct phrase phrase;
    name_get(NULL, comm, phrase.text, sizeof phrase.text, NULL);
    return *phrase.text ? phrase : (struct phrase){"an unnamed communicator"};
}

static void merge(const struct finding *fresh)
{
    for (struct finding *old = findings; old != findings + finding_count; old++) {
        if (old->kind != fresh->kind || !site_equals(&old->site, &fresh->site))
            continue;
        old->times += fresh->times;
        old->ranks += fresh->first_rank > old->last_rank ? fresh->ranks : 0;
        old->last_rank = (int)larger(old->last_rank, fresh->last_rank);
        return;
    }
    findings = reallocate(findings, (size_t)finding_count + 1, sizeof *findings);
    findings[finding_count++] = *fresh;
}

void finding_add(enum finding_kind kind, const struct site *site, int rank, const char *detail)
{
    if (site->is_ignored)
        return;
    struct finding finding = {kind, *site, 1, rank, rank, 1, {""}};
    text_copy(finding.detail.text, sizeof finding.detail.text, NULL, detail);
    progress_hold();
    merge(&finding);
    progress_release();
}

void finding_add_untyped(const struct site *site, int rank, const struct contents *sent,
                         const struct contents *received)
{
    char *detail = text_format("receives %s as %s", contents_describe(sent).text,
                               contents_describe(received).text);
    finding_add(FINDING_UNTYPED, site, rank, detail);
    free(detail);
}

static void forget_findings(void)
{
    free(findings);
    findings = NULL;
    finding_count = 0;
}

void findings_gather(struct team *team, int tag)
{
    struct datatype *byte = datatype_predefined(NUMBER_MPI_BYTE);
    if (team->rank) {
        message_send(findings, finding_count * (int64_t)sizeof *findings, byte, 0, tag, team);
        forget_findings();
        return;
    }
    for (int rank = 1; rank < team->map.size; rank++) {
        struct status status;
        if (message_probe(rank, tag, team, &status))
            continue;
        struct finding *theirs = allocate(1, (size_t)status.bytes + 1);
        if (message_receive(theirs, status.bytes, byte, rank, tag, team, NULL))
            status.bytes = 0;
        for (size_t i = 0; i < (size_t)status.bytes / sizeof *theirs; i++)
            merge(&theirs[i]);
        free(theirs);
    }
}

static void print_finding(const struct finding *finding)
{
    char repeats[80] = "";
    if (finding->times > 1)
        snprintf(repeats, sizeof repeats, " (%" PRId64 " times, on %d rank%s)", finding->times,
                 finding->ranks, finding->ranks > 1 ? "s" : "");
    fprintf(stderr, "weft: check: %s%s\n  rank %d: %s %s\n  %s\n", KINDS[finding->kind].title,
            repeats, finding->first_rank, site_describe(&finding->site).text, finding->detail.text,
            KINDS[finding->kind].remedy);
}

void findings_print(void)
{
    int printed = 0;
    for (enum finding_kind kind = 0; kind < COUNT_OF(KINDS); kind++) {
        for (int i = 0; i < finding_count; i++)
            if (findings[i].kind == kind && printed++ < MOST_PRINTED)
                print_finding(&findings[i]);
        if (printed && kind < FINDING_FIRST_NOTE)
            fail_at_exit();
    }
    if (printed > MOST_PRINTED)
        fprintf(stderr, "weft: check: %d more findings are not shown\n", printed - MOST_PRINTED);
    forget_findings();
}

void findings_close(void)
{
    forget_findings();
}
