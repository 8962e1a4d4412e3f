# A user's project, which finds Weft as it would any MPI, and also by name.
cmake_minimum_required(VERSION 3.25)
project(Consumer C CXX Fortran)

find_package(MPI 5.0 REQUIRED)
if(NOT MPI_Fortran_HAVE_F77_HEADER OR NOT MPI_Fortran_HAVE_F90_MODULE OR
   NOT MPI_Fortran_HAVE_F08_MODULE)
  message(FATAL_ERROR "FindMPI missed a Fortran interface")
endif()
add_executable(heat ${EXAMPLE})
target_link_libraries(heat MPI::MPI_C m)
add_executable(from_cxx version.cpp)
target_link_libraries(from_cxx MPI::MPI_CXX)
add_executable(from_fortran version.f90)
target_link_libraries(from_fortran MPI::MPI_Fortran)
add_custom_target(run ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:heat> VERBATIM)

find_package(Weft REQUIRED)
add_executable(by_name version.cpp)
target_link_libraries(by_name Weft::mpi_abi)
add_executable(fortran_by_name version.f90)
target_link_libraries(fortran_by_name Weft::weft_fortran)
