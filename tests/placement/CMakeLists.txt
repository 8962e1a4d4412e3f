# Other launchers load it too, so it has no sanitizer.
add_library(placement_affinity MODULE EXCLUDE_FROM_ALL pretend_affinity.c)
set_target_properties(placement_affinity PROPERTIES PREFIX "" OUTPUT_NAME pretend_affinity
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(placement_affinity PRIVATE -fno-sanitize=all)
target_link_options(placement_affinity PRIVATE -fno-sanitize=all)
add_dependencies(tests placement_affinity)
