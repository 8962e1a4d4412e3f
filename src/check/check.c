/* The start and end of a checked job. */
#include "check/check.h"

#include "check/bounds.h"
#include "check/call.h"
#include "check/debug_info.h"
#include "check/fault.h"
#include "check/handles.h"
#include "check/partitions.h"
#include "check/requests.h"
#include "check/scope.h"
#include "check/statement.h"

#include <limits.h>

enum { FINDINGS_TAG = INT_MAX }; /* above every collective's */

void check_open(void)
{
    comm_inspector = inspect_collective;
    bounds_open();
}

void check_finalize(bool sessions_remain)
{
    if (!sessions_remain) {
        call_check_alone();
        handles_report();
        requests_forget();
        messages_refuse(true); /* their senders may be waiting, and would never come here */
        messages_flush();
        partitions_await_answers();
    }
    check_collective_call("MPI_Finalize", &comm_world, NULL);
    messages_refuse(false);
    if (!sessions_remain)
        partitions_report();
    findings_gather(&scope_of(&comm_world)->team, FINDINGS_TAG);
    findings_print();
}

void check_conclude(void)
{
    handles_report();
    requests_forget();
    findings_print();
}

void check_close(void)
{
    handles_close();
    windows_forget();
    findings_close();
    faults_close();
    sites_close();
    debug_info_close();
}
