# What test_faults.py makes calls fail with. They are no part of Weft, so no sanitizer watches them.
weft_test_program(faults/inject.c)
add_library(faults_allocator MODULE EXCLUDE_FROM_ALL allocator.c)
set_target_properties(faults_allocator PROPERTIES PREFIX "" OUTPUT_NAME allocator
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(faults_inject faults_allocator)
foreach(target faults_inject faults_allocator)
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all)
endforeach()
