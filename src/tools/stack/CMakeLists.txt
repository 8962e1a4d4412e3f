# What a debugger reads of mpiexec: the types of MPIR, and its symbols even if the rest are stripped.
set_source_files_properties(../mpiexec/mpir.c TARGET_DIRECTORY mpiexec PROPERTIES COMPILE_OPTIONS -g)
target_link_options(mpiexec PRIVATE LINKER:--export-dynamic-symbol=MPIR_*)

# libdw is linked into a program of its own, which runs only when there is a stack to show.
find_path(LIBDW_HEADERS elfutils/libdwfl.h)
find_library(LIBDW dw)
if(NOT LIBDW_HEADERS OR NOT LIBDW)
  message(STATUS "Left out: functions and lines in stacks, because libdw is missing")
  return()
endif()
add_executable(weft-stack main.c names.c attach.c)
set_target_properties(weft-stack PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft
                      INSTALL_RPATH_USE_LINK_PATH ON)
target_include_directories(weft-stack SYSTEM PRIVATE ${LIBDW_HEADERS})
target_link_libraries(weft-stack PRIVATE weft_core ${LIBDW})
add_dependencies(mpiexec weft-stack)
install(TARGETS weft-stack DESTINATION lib/weft)
