# Only libdw's headers are needed here: the library is loaded when a checked job first uses it.
find_path(LIBDW_HEADERS elfutils/libdwfl.h)
if(LIBDW_HEADERS)
  set_source_files_properties(debug_info.c TARGET_DIRECTORY weft_core PROPERTIES
                              COMPILE_DEFINITIONS WEFT_HAS_LIBDW=1)
  target_include_directories(weft_core SYSTEM PRIVATE ${LIBDW_HEADERS})
else()
  message(STATUS "Left out: the sizes of variables in mpiexec --check, because libdw is missing")
endif()
