/* The calls that wait for, test and inspect requests. */
#include "message/failure.h"
#include "message/receive.h"

/* MPI's get_status calls report like its test calls, but leave the requests as they are. */
enum ending { FINISH, INSPECT };

static bool is_active(const struct request *request)
{
    return request &&
           atomic_load_explicit(&request->state, memory_order_relaxed) != REQUEST_INACTIVE;
}

static bool is_pending(const struct request *request)
{
    return is_active(request) && !request_is_complete(request);
}

static int report_empty(struct status *status)
{
    status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    if (status)
        status->error = MPI_SUCCESS;
    return MPI_SUCCESS;
}

/* For a request that is not pending. */
ALWAYS_INLINE int report(struct request **request, struct status *status, enum ending ending)
{
    if (!is_active(*request))
        return report_empty(status);
    return ending == FINISH ? request_finish(request, status)
                            : request_read_status(*request, status);
}

ALWAYS_INLINE struct status *status_at(struct status *statuses, int position)
{
    return statuses ? &statuses[position] : NULL;
}

/* The error fields are written only if some request failed, and then all of them. */
ALWAYS_INLINE int note_error(int so_far, int error, struct status *statuses, int position)
{
    if (LIKELY(!so_far && !error))
        return MPI_SUCCESS;
    for (int earlier = 0; statuses && !so_far && earlier < position; earlier++)
        statuses[earlier].error = MPI_SUCCESS;
    if (statuses)
        statuses[position].error = error;
    return MPI_ERR_IN_STATUS;
}

/* For calls that have found nothing complete: the first stranded request, or `count`. */
ALWAYS_INLINE int find_stranded(int count, struct request **requests)
{
    return UNLIKELY(failures_exist()) ? first_stranded(count, requests) : count;
}

/* For a call on all requests, which has reported the first `from` and met a stranded one. */
static COLD int report_all_so_far(int result, int from, int count, struct request **requests,
                                  struct status *statuses, enum ending ending)
{
    for (int i = from; i < count; i++) {
        int error = MPI_ERR_PENDING;
        if (!is_pending(requests[i]))
            error = report(&requests[i], status_at(statuses, i), ending);
        else if (first_stranded(1, &requests[i]) == 0)
            error = request_report_stranded(requests[i]);
        result = note_error(result, error, statuses, i);
    }
    return result;
}

/* For calls that may find nothing to wait for. */
ALWAYS_INLINE void keep_others_going(void)
{
    if (UNLIKELY(atomic_load_explicit(&endpoint.holds_back, memory_order_relaxed))) {
        atomic_store_explicit(&endpoint.holds_back, false, memory_order_relaxed);
        progress_poll();
    }
    progress_breathe();
}

int request_wait(struct request **request, struct status *status)
{
    keep_others_going();
    if (*request && (*request)->kind == &receive_kind &&
        receives_finish_directly(1, request, status))
        return MPI_SUCCESS;
    int error = is_active(*request) ? request_await(*request) : MPI_SUCCESS;
    return error ? error : report(request, status, FINISH);
}

int request_wait_all(int count, struct request **requests, struct status *statuses)
{
    int result = MPI_SUCCESS;
    keep_others_going();
    for (int i = 0; i < count; i++) {
        if (requests[i] == &request_born_complete && !statuses) {
            requests[i] = NULL;
            continue;
        }
        if (requests[i] && requests[i]->kind == &receive_kind && !result) {
            i += receives_finish_directly(count - i, &requests[i], status_at(statuses, i));
            if (i == count)
                break;
        }
        int error = is_active(requests[i]) ? request_await(requests[i]) : MPI_SUCCESS;
        if (UNLIKELY(error == MPIX_ERR_PROC_FAILED_PENDING))
            return report_all_so_far(result, i, count, requests, statuses, FINISH);
        if (UNLIKELY(error))
            return error;
        result =
            note_error(result, report(&requests[i], status_at(statuses, i), FINISH), statuses, i);
    }
    return result;
}

/* A call looks at each of its requests, but a poll brings only so much. So while messages keep
 * coming it polls on, for about as long as that look takes: else a long array would be gone through
 * again for every few of them. */
enum { REQUESTS_PER_IDLE_POLL = 32 };

static void poll_for_many(int count)
{
    if (!progress_poll_politely())
        return;
    int patience = count / REQUESTS_PER_IDLE_POLL;
    for (int polls_left = patience, idle_left = patience; polls_left && idle_left;) {
        bool worked = progress_poll_politely();
        polls_left -= worked;
        idle_left = worked ? patience : idle_left - 1;
    }
}

static int first_pending(int from, int count, struct request **requests)
{
    while (from < count && !is_pending(requests[from]))
        from++;
    return from;
}

static bool none_pending_after_poll(int count, struct request **requests)
{
    int first = first_pending(0, count, requests);
    if (first == count) {
        progress_breathe();
        return true;
    }
    poll_for_many(count);
    return first_pending(first, count, requests) == count;
}

static int test_one(struct request **request, int *flag, struct status *status, enum ending ending)
{
    *flag = none_pending_after_poll(1, request);
    if (*flag)
        return report(request, status, ending);
    return find_stranded(1, request) == 0 ? request_report_stranded(*request) : MPI_SUCCESS;
}

static int test_all(int count, struct request **requests, int *flag, struct status *statuses,
                    enum ending ending)
{
    int result = MPI_SUCCESS;
    *flag = none_pending_after_poll(count, requests);
    if (!*flag && find_stranded(count, requests) < count)
        return report_all_so_far(result, 0, count, requests, statuses, ending);
    for (int i = 0; *flag && i < count; i++)
        result =
            note_error(result, report(&requests[i], status_at(statuses, i), ending), statuses, i);
    return result;
}

enum { ALL_PENDING = -1 };

/* The first complete request, ALL_PENDING, or MPI_UNDEFINED if none is active. */
static int first_complete(int count, struct request **requests)
{
    int none = MPI_UNDEFINED;
    for (int i = 0; i < count; i++) {
        if (!is_active(requests[i]))
            continue;
        if (request_is_complete(requests[i]))
            return i;
        none = ALL_PENDING;
    }
    return none;
}

/* The same, but a stranded one will do. */
static int first_to_report(int count, struct request **requests)
{
    int first = first_complete(count, requests);
    int stranded = first == ALL_PENDING ? find_stranded(count, requests) : count;
    return stranded < count ? stranded : first;
}

static int first_complete_after_poll(int count, struct request **requests)
{
    int first = first_complete(count, requests);
    if (first != ALL_PENDING) {
        progress_breathe();
        return first;
    }
    return progress_poll_politely() ? first_to_report(count, requests) : ALL_PENDING;
}

static int await_first(int count, struct request **requests, int *first)
{
    struct need need = {.kind = NEED_ANY_REQUEST, .requests = requests, .request_count = count};
    int error = MPI_SUCCESS;
    do /* another thread may acknowledge the loss */
        error = PROGRESS_UNTIL((*first = first_complete(count, requests)) != ALL_PENDING,
                               &(struct wait){.need = &need});
    while (UNLIKELY(error == MPIX_ERR_PROC_FAILED_PENDING) &&
           (*first = first_stranded(count, requests)) == count);
    return error == MPIX_ERR_PROC_FAILED_PENDING ? MPI_SUCCESS : error;
}

static int report_any(int first, struct request **requests, int *index, struct status *status,
                      enum ending ending)
{
    *index = first < 0 ? MPI_UNDEFINED : first;
    if (first == MPI_UNDEFINED)
        return report_empty(status);
    if (first == ALL_PENDING)
        return MPI_SUCCESS;
    return UNLIKELY(is_pending(requests[first])) ? request_report_stranded(requests[first])
                                                 : report(&requests[first], status, ending);
}

static int test_any(int count, struct request **requests, int *index, int *flag,
                    struct status *status, enum ending ending)
{
    int first = first_complete_after_poll(count, requests);
    int error = report_any(first, requests, index, status, ending);
    *flag = first != ALL_PENDING && error != MPIX_ERR_PROC_FAILED_PENDING;
    return error;
}

static int report_some(int first, int count, struct request **requests, int *finished, int *indices,
                       struct status *statuses, enum ending ending)
{
    int result = MPI_SUCCESS;
    int done = 0;
    for (int i = first; first >= 0 && i < count; i++) {
        bool is_complete = requests[i] && request_is_complete(requests[i]);
        if (!is_complete && i != first)
            continue;
        int error = is_complete ? report(&requests[i], status_at(statuses, done), ending)
                                : request_report_stranded(requests[i]);
        result = note_error(result, error, statuses, done);
        indices[done++] = i;
    }
    *finished = first == MPI_UNDEFINED ? MPI_UNDEFINED : done;
    return result;
}

int request_test(struct request **request, int *flag, struct status *status)
{
    return test_one(request, flag, status, FINISH);
}

int request_get_status(struct request *request, int *flag, struct status *status)
{
    return test_one(&request, flag, status, INSPECT);
}

int request_test_all(int count, struct request **requests, int *flag, struct status *statuses)
{
    return test_all(count, requests, flag, statuses, FINISH);
}

int request_get_status_all(int count, struct request **requests, int *flag, struct status *statuses)
{
    return test_all(count, requests, flag, statuses, INSPECT);
}

int request_wait_any(int count, struct request **requests, int *index, struct status *status)
{
    keep_others_going();
    int first = 0, error = await_first(count, requests, &first);
    return error ? error : report_any(first, requests, index, status, FINISH);
}

int request_test_any(int count, struct request **requests, int *index, int *flag,
                     struct status *status)
{
    return test_any(count, requests, index, flag, status, FINISH);
}

int request_get_status_any(int count, struct request **requests, int *index, int *flag,
                           struct status *status)
{
    return test_any(count, requests, index, flag, status, INSPECT);
}

/* These poll first, so that requests which are always ready do not starve the others. */

int request_wait_some(int count, struct request **requests, int *finished, int *indices,
                      struct status *statuses)
{
    poll_for_many(count);
    int first = 0, error = await_first(count, requests, &first);
    return error ? error : report_some(first, count, requests, finished, indices, statuses, FINISH);
}

int request_test_some(int count, struct request **requests, int *finished, int *indices,
                      struct status *statuses)
{
    poll_for_many(count);
    return report_some(first_to_report(count, requests), count, requests, finished, indices,
                       statuses, FINISH);
}

int request_get_status_some(int count, struct request **requests, int *finished, int *indices,
                            struct status *statuses)
{
    poll_for_many(count);
    return report_some(first_to_report(count, requests), count, requests, finished, indices,
                       statuses, INSPECT);
}
