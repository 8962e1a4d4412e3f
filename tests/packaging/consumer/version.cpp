#include <cstdio>
#include <mpi.h>

int main()
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    std::printf("%.4s\n", version);
}
