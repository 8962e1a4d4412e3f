/* Splitting by hardware follows the host that hwloc's variable describes. */
// run: 2 SOCKETS=1
// run: 2 SOCKETS=2
#include "message/support.h"

#include <sched.h>

static int ranks_in(const char *part_name)
{
    MPI_Info info;
    MPI_Comm part;
    int size = 0;
    OK(MPI_Info_create(&info));
    OK(MPI_Info_set(info, "mpi_hw_resource_type", part_name));
    OK(MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &part));
    if (part != MPI_COMM_NULL) {
        OK(MPI_Comm_size(part, &size));
        OK(MPI_Comm_free(&part));
    }
    OK(MPI_Info_free(&info));
    return size;
}

int main(void)
{
    int rank = start_mpi(MPI_THREAD_SINGLE);
    /* Each rank stays on the first processor that it may use. */
    cpu_set_t mask;
    int processors[2] = {0};
    sched_getaffinity(0, sizeof mask, &mask);
    while (!CPU_ISSET(processors[rank], &mask))
        processors[rank]++;
    CPU_ZERO(&mask);
    CPU_SET(processors[rank], &mask);
    CHECK_EQUAL(sched_setaffinity(0, sizeof mask, &mask), 0);
    OK(MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, processors, 1, MPI_INT, WORLD));

    const char *sockets = getenv("SOCKETS");
    bool one_socket = sockets && *sockets == '1';
    bool together = processors[0] == processors[1];
    char host[64];
    snprintf(host, sizeof host, "pack:%d core:%d pu:1(indexes=%d,%d)", 2 - one_socket,
             1 + one_socket, processors[0], processors[1] + together);
    setenv("HWLOC_SYNTHETIC", host, 1);
    CHECK_EQUAL(ranks_in("Package"), one_socket || together ? 2 : 1);
    CHECK_EQUAL(ranks_in("core"), together ? 2 : 1);
    CHECK_EQUAL(ranks_in("L3Cache"), 0);
    return MPI_Finalize();
}
