# Tests are found by name, and are called FOLDER/NAME in CTest:
#   FOLDER/NAME_test.c   a cmocka test, linked with the core
#   FOLDER/NAME_job.c    an MPI program, run once for each of its "// run: RANKS [NAME=VALUE...]" lines.
#                        With a line "// silent", any output from Weft fails it
#   FOLDER/test_NAME.py  a unittest module, which finds the build folder in $BUILD
# A folder that needs more has a CMakeLists.txt. Exit status 77 means skipped.
find_library(CMOCKA cmocka)
if(NOT CMOCKA)
  message(STATUS "Left out: the tests, because cmocka is missing")
  return()
endif()
add_custom_target(tests)

function(weft_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)
endfunction()

# Builds tests/FOLDER/NAME.c as the target FOLDER_NAME, into tests/FOLDER/NAME.
function(weft_test_program source)
  string(REGEX REPLACE "\\.c$" "" path ${source})
  string(REPLACE / _ target ${path})
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET path FILENAME name)
  add_executable(${target} EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tests/${source})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/${folder})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${target} PRIVATE ${ARGN} m Threads::Threads)
  add_dependencies(tests ${target})
  set(target ${target} PARENT_SCOPE)
endfunction()

file(GLOB units CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.c)
foreach(source IN LISTS units)
  weft_test_program(${source} weft_core ${CMOCKA})
  string(REGEX REPLACE "_test\\.c$" "" name ${source})
  weft_test(${name} ${target})
endforeach()

file(GLOB jobs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_job.c)
foreach(source IN LISTS jobs)
  if(NOT TARGET mpi_abi)
    break()
  endif()
  weft_test_program(${source} mpi_abi)
  string(REGEX REPLACE "_job\\.c$" "" name ${source})
  file(STRINGS ${source} runs REGEX "^// run: ")
  file(STRINGS ${source} silent REGEX "^// silent$")
  foreach(run IN LISTS runs)
    string(REGEX REPLACE "^// run: " "" run "${run}")
    separate_arguments(variables UNIX_COMMAND "${run}")
    list(POP_FRONT variables ranks)
    string(REPLACE " " "," label "${run}")
    weft_test(${name}:${label} env ${variables} ${CMAKE_CROSSCOMPILING_EMULATOR}
              ${PROJECT_BINARY_DIR}/bin/mpiexec -n ${ranks} ${CMAKE_CROSSCOMPILING_EMULATOR}
              $<TARGET_FILE:${target}>)
    if(silent)
      set_tests_properties(${name}:${label} PROPERTIES FAIL_REGULAR_EXPRESSION "weft:")
    endif()
  endforeach()
endforeach()

file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.py)
if(CMAKE_CROSSCOMPILING) # they start programs with no emulator
  set(scripts)
endif()
foreach(script IN LISTS scripts)
  string(REGEX REPLACE "test_(.*)\\.py$" "\\1" name ${script})
  weft_test(${name} env BUILD=${PROJECT_BINARY_DIR} PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}
            SANITIZE=${WEFT_SANITIZE} ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${script})
endforeach()

file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part IN LISTS parts)
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
