#include "tools/mpiexec/plan.h"

#include <stdio.h>

void print_help(void)
{
    fputs("Usage: mpiexec [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM ...]\n"
          "       mpiexec --report      show what the ranks of your running jobs wait for\n"
          "Runs an MPI program on Weft, whether it was built for Weft, MPICH, Intel MPI or\n"
          "Open MPI. Options take one dash or two.\n"
          "\n"
          "For the program that follows:\n"
          "  -n, -np N            start N ranks (default: one for each core)\n"
          "  -env NAME VALUE      set a variable\n"
          "  -wdir FOLDER         run in this folder\n"
          "  -path FOLDERS        look for the program here first\n"
          "  -initial-errhandler mpi_errors_are_fatal|mpi_errors_abort|mpi_errors_return\n"
          "\n"
          "For the whole job:\n"
          "  -x NAME[=VALUE], -genv NAME VALUE\n"
          "                       set a variable; ranks inherit all others anyway\n"
          "  --bind-to WHAT       none, hwthread, core, l3cache, numa or socket (default: auto,\n"
          "                       which binds only a job that fills the cores it may use)\n"
          "  --report-bindings    print each rank's processors\n"
          "  --tag-output         start each line with its rank\n"
          "  --stdin RANK|none    who reads standard input (default: 0)\n"
          "  --timeout SECONDS    end the job after this long, with status 124\n"
          "  --kill-after SECONDS how long ranks may outlive SIGTERM or SIGINT (default: 3)\n"
          "  --check              look for mistakes in the program's use of MPI\n"
          "  --counters           at the end, print which of Weft's paths ran\n"
          "  --profile FILE.html  write a page of time in each call, waiting and traffic\n"
          "  -usize N             the value of MPI_UNIVERSE_SIZE\n"
          "\n"
          "On several hosts, through srun, Hydra or Open MPI's launcher:\n"
          "  --host A[:SLOTS],B   run on these hosts\n"
          "  --hostfile FILE      or on these: one \"NAME:SLOTS\" or \"NAME slots=N\" a line\n"
          "  -ppn N               ranks on each host\n"
          "\n"
          "Flags that Weft has no need of, such as --oversubscribe and --mca NAME VALUE, are\n"
          "accepted. The exit status is that of the first rank to fail. weft-info lists the\n"
          "WEFT_ settings, and `man mpiexec` tells the rest.\n",
          stdout);
}
