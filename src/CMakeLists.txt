# The core: every folder but tools/. A subfolder with a CMakeLists.txt of its own builds itself.
file(GLOB sources CONFIGURE_DEPENDS */*.c transport/shm/*.c transport/tcp/*.c)
list(FILTER sources EXCLUDE REGEX "/src/tools/")
add_library(weft_core STATIC ${sources})
target_include_directories(weft_core PUBLIC . ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(weft_core PUBLIC WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_core PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
# The unwinder of base/stack.c, which a signal's handler could not load.
target_link_options(weft_core INTERFACE -static-libgcc)

find_path(HWLOC_HEADERS hwloc.h)
if(HWLOC_HEADERS)
  target_include_directories(weft_core SYSTEM PRIVATE ${HWLOC_HEADERS})
  set_source_files_properties(hardware/topology.c PROPERTIES COMPILE_DEFINITIONS WEFT_HWLOC)
else()
  message(STATUS "Left out: hosts described by hwloc's variables, because hwloc is missing")
endif()

file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt */*/CMakeLists.txt)
list(FILTER parts EXCLUDE REGEX "/src/tools/")
foreach(part IN LISTS parts)
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
