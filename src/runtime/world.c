/* The world model: MPI_Init to MPI_Finalize. */
#include "base/report.h"
#include "check/check.h"
#include "comm/recovery.h"
#include "object/attribute.h"
#include "runtime/lifetime.h"
#include "runtime/processes.h"
#include "runtime/runtime.h"
#include "runtime/survival.h"

#include <pthread.h>

static _Atomic enum { NOT_STARTED, RUNNING, FINALIZING, FINALIZED } stage;
static int thread_level;
static pthread_t main_thread;

const char *runtime_why_no_world(void)
{
    if (stage == NOT_STARTED)
        return "MPI_Init has not been called";
    return stage == FINALIZED ? "MPI_Finalize has already been called" : NULL;
}

static int require_world(void)
{
    const char *reason = runtime_why_no_world();
    return reason ? FAIL(MPI_ERR_OTHER, "%s", reason) : MPI_SUCCESS;
}

int runtime_init(int required, int *provided)
{
    if (stage != NOT_STARTED)
        return FAIL(MPI_ERR_OTHER,
                    "MPI has already been %s; a process can do so only once. Ask "
                    "MPI_Initialized first, or use sessions",
                    stage == FINALIZED ? "initialized and finalized" : "initialized");
    if (!thread_level_name(required))
        return FAIL(MPI_ERR_ARG, "required is not one of the levels MPI_THREAD_*");
    int error = lifetime_acquire(required);
    if (error)
        return error;
    job_enter_world();
    comms_open_world();
    thread_level = required;
    main_thread = pthread_self();
    info_set(&info_environment, "thread_level", thread_level_name(required));
    if (provided)
        *provided = required;
    stage = RUNNING;
    error = processes_meet_parent();
    if (error && settings.fault_tolerance) { /* the parents hear of it from their own call */
        report_warning("%s", failure_take_explanation());
        job_withdraw(1);
    }
    return error;
}

/* Libraries clean up in the delete callbacks of MPI_COMM_SELF, with all of MPI still at hand. */
static int delete_attributes(void)
{
    int error = attributes_delete_all(&comm_self);
    return error ? error : attributes_delete_all(&comm_world);
}

/* Whoever revoked the world keeps out of the barrier, which therefore fails for all. */
static int await_all(void)
{
    bool may_use_barrier = !settings.fault_tolerance && !comm_is_revoked(&comm_world);
    int error = may_use_barrier ? collective_barrier(&comm_world.collective) : MPIX_ERR_REVOKED;
    return error == MPIX_ERR_REVOKED ? survival_conclude() : error;
}

int runtime_finalize(void)
{
    if (stage == FINALIZING)
        return FAIL(MPI_ERR_OTHER, "MPI_Finalize is already running");
    int error = require_world();
    if (error)
        return error;
    stage = FINALIZING;
    error = delete_attributes();
    if (error) {
        stage = RUNNING;
        return error;
    }
    send_buffer_close(&comm_self.send_buffer);
    send_buffer_close(&comm_world.send_buffer);
    send_buffer_close(&process_send_buffer);
    if (comm_parent)
        comm_free(&(struct comm *){comm_parent});

    if (settings.check)
        check_finalize(lifetime_has_several_users());

    /* No rank may vanish while another still reads its memory or awaits its answer. */
    error = lifetime_flush();
    error = error ? error : await_all();
    error = error ? error : lifetime_flush();

    comms_close_world();
    bool sessions_remain = lifetime_release();
    job_leave(sessions_remain);
    stage = FINALIZED;
    return error;
}

int runtime_initialized(int *flag)
{
    *flag = stage != NOT_STARTED;
    return MPI_SUCCESS;
}

int runtime_finalized(int *flag)
{
    *flag = stage == FINALIZED;
    return MPI_SUCCESS;
}

int runtime_query_thread(int *provided)
{
    /* Libraries ask this of programs that use only sessions, too. */
    if (stage == NOT_STARTED)
        *provided = lifetime_allows_threads() ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    else
        *provided = thread_level;
    return MPI_SUCCESS;
}

int runtime_is_thread_main(int *flag)
{
    *flag = stage != NOT_STARTED && pthread_equal(main_thread, pthread_self());
    return MPI_SUCCESS;
}

int runtime_abort(struct comm *comm, int status)
{
    report_warning("the program called MPI_Abort with the error code %d", status);
    if (settings.fault_tolerance && comm == &comm_self)
        job_withdraw(status);
    job_abort(status);
}
