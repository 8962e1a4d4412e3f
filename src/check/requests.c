/* The buffers of requests, which are in use until the program has seen the request complete. */
#include "check/requests.h"

#include "base/allocate.h"
#include "base/search_tree.h"
#include "check/buffers.h"

struct lent_buffers {
    const struct request *request;
    struct use *uses;
};

static void *loans;

static int compare_loans(const void *left, const void *right)
{
    uintptr_t first = (uintptr_t)((const struct lent_buffers *)left)->request;
    uintptr_t second = (uintptr_t)((const struct lent_buffers *)right)->request;
    return (first > second) - (first < second);
}

static struct lent_buffers *loan_of(const struct request *request)
{
    progress_hold();
    struct lent_buffers **found =
        tfind(&(struct lent_buffers){.request = request}, &loans, compare_loans);
    struct lent_buffers *loan = found ? *found : NULL;
    progress_release();
    return loan;
}

static void unlist(struct lent_buffers *loan)
{
    progress_hold();
    if (loan_of(loan->request) == loan)
        tdelete(loan, &loans, compare_loans);
    progress_release();
}

static void free_loan(void *loan)
{
    uses_free(((struct lent_buffers *)loan)->uses);
    free(loan);
}

void check_request_made(const struct request *request)
{
    if (!settings.check || !request)
        return;
    /* Another thread may have freed a request at this address, and have yet to strike it off. */
    progress_hold();
    tdelete(&(struct lent_buffers){.request = request}, &loans, compare_loans);
    progress_release();
    struct use *uses = request == &request_born_complete ? NULL : buffers_take(NULL, false);
    if (!uses)
        return;
    struct lent_buffers *loan = allocate(1, sizeof *loan);
    *loan = (struct lent_buffers){request, uses};
    progress_hold();
    tree_insert(loan, &loans, compare_loans);
    progress_release();
}

void check_requests_start(int64_t count, struct request *const *requests)
{
    for (int64_t i = 0; settings.check && i < count; i++) {
        const struct lent_buffers *loan = loan_of(requests[i]);
        if (loan)
            uses_begin(loan->uses);
    }
}

void *check_requests_before(int64_t count, struct request *const *requests)
{
    if (!settings.check || !count)
        return NULL;
    struct lent_buffers **found = allocate((size_t)count, sizeof(struct lent_buffers *));
    for (int64_t i = 0; i < count; i++)
        found[i] = requests[i] ? loan_of(requests[i]) : NULL;
    return found;
}

void check_requests_after(int64_t count, struct request *const *requests, void *before,
                          enum request_call call)
{
    for (int64_t i = 0; before && i < count; i++) {
        struct lent_buffers *loan = ((struct lent_buffers **)before)[i];
        if (!loan)
            continue;
        const struct request *request = requests[i];
        if (call == REQUESTS_ARE_VIEWED
                ? request_is_complete(request)
                : call == REQUESTS_ARE_FINISHED && (!request || request->state == REQUEST_INACTIVE))
            uses_end(loan->uses);
        if (!request) {
            unlist(loan);
            free_loan(loan);
        }
    }
    free(before);
}

void requests_forget(void)
{
    progress_hold();
    tdestroy(loans, free_loan);
    loans = NULL;
    progress_release();
}
