#include "tools/mpiexec/rank_variables.h"

#include "base/allocate.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void rank_variables_set(const struct position *position)
{
    /* Scripts and libraries look for other launchers' names too: h5py picks its parallel build by
     * them, and wrappers a GPU. */
    const struct {
        const char *name;
        int value;
    } numbers[] = {
        {"WEFT_JOB_RANK", position->rank},
        {"WEFT_JOB_SIZE", position->size},
        {"PMI_RANK", position->rank},
        {"PMI_SIZE", position->size},
        {"OMPI_COMM_WORLD_RANK", position->rank},
        {"OMPI_COMM_WORLD_SIZE", position->size},
        {"MPI_LOCALRANKID", position->local_rank},
        {"MPI_LOCALNRANKS", position->local_size},
        {"OMPI_COMM_WORLD_LOCAL_RANK", position->local_rank},
        {"OMPI_COMM_WORLD_LOCAL_SIZE", position->local_size},
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        char text[16];
        snprintf(text, sizeof text, "%d", numbers[i].value);
        variable_set(numbers[i].name, text);
    }
    /* What stays in a buffer is lost when a rank is ended. The library sees to C's. */
    if (!isatty(STDOUT_FILENO) && !getenv("PYTHONUNBUFFERED"))
        variable_set("PYTHONUNBUFFERED", "1");
    if (!getenv("GFORTRAN_UNBUFFERED_PRECONNECTED"))
        variable_set("GFORTRAN_UNBUFFERED_PRECONNECTED", "y");
}
