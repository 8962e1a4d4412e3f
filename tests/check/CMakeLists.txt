# Findings point to their lines, which a tail call would hide.
target_compile_options(check_wrong_job PRIVATE -g -O0)
target_compile_options(check_twins_job PRIVATE -g -O0)

add_library(sloppy SHARED EXCLUDE_FROM_ALL sloppy.c)
target_compile_options(sloppy PRIVATE -g -O0)
target_link_libraries(sloppy PRIVATE mpi_abi)
target_link_libraries(check_twins_job PRIVATE sloppy)
