#include "transport/loss.h"

#include "base/allocate.h"
#include "base/report.h"
#include "base/settings.h"
#include "progress/progress.h"
#include "transport/selection.h"

#include <pthread.h>
#include <stdlib.h>

struct losses losses;

static pthread_mutex_t reports_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct list reports;
static atomic_bool has_reports;

void loss_report_add(struct news news, char *text)
{
    struct loss_report *report = allocate(1, sizeof *report);
    report->news = news;
    report->text = text;
    pthread_mutex_lock(&reports_mutex);
    list_append(&reports, &report->link);
    has_reports = true;
    pthread_mutex_unlock(&reports_mutex);
    progress_wake();
}

bool loss_reports_wait(void)
{
    return has_reports;
}

struct loss_report *loss_report_take(void)
{
    if (!has_reports)
        return NULL;
    pthread_mutex_lock(&reports_mutex);
    struct link *first = reports.first;
    list_remove(&reports, first);
    has_reports = reports.first;
    pthread_mutex_unlock(&reports_mutex);
    return CONTAINER_OF(first, struct loss_report, link);
}

void peer_lost(struct peer_name name, enum loss loss, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format_list(format, arguments);
    va_end(arguments);
    if (!settings.fault_tolerance)
        report_lost_peer("%s", text);
    static const enum news_kind kinds[] = {[LOSS_BY_DEATH] = NEWS_DEATH,
                                           [LOSS_BY_ERROR] = NEWS_BROKEN_LINK,
                                           [LOSS_BY_SILENCE] = NEWS_CUT};
    loss_report_add((struct news){kinds[loss], name.rank, {name.job}}, text);
}

void peer_ended(struct peer_name name)
{
    if (settings.fault_tolerance)
        loss_report_add((struct news){NEWS_END, name.rank, {name.job}}, NULL);
}

void peer_give_up(struct peer *peer)
{
    for (struct transport **open = open_transports; *open; open++)
        if ((*open)->drop)
            (*open)->drop(peer);
    losses.indices = reallocate(losses.indices, (size_t)losses.count + 1, sizeof *losses.indices);
    losses.indices[losses.count++] = peer->index;
    lock_acquire(&peer->lock);
    peer->loss_number = losses.count;
    peer->credit = INT64_MIN / 2; /* so no send takes a way that has no request to fail */
    lock_release(&peer->lock);
}

void losses_close(void)
{
    for (struct loss_report *report = NULL; (report = loss_report_take()); free(report))
        free(report->text);
    free(losses.indices);
    losses = (struct losses){0};
}

static enum outcome send_nowhere(struct peer *peer, struct active_message *am)
{
    (void)peer, (void)am;
    return OUTCOME_DONE;
}

struct transport void_transport = {.name = "none", .send = send_nowhere};
