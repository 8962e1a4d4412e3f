# The stand-in for CUDA's driver: tests/device/stand_in/libcuda.so.1. It is not under test itself,
# and its interpreter is the slow part of those that are, so it has no sanitizer.
file(GLOB sources CONFIGURE_DEPENDS stand_in/*.c)
add_library(cuda_stand_in SHARED EXCLUDE_FROM_ALL ${sources})
set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand_in)
target_include_directories(cuda_stand_in PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
target_compile_options(cuda_stand_in PRIVATE -O2 -fno-sanitize=all)
target_link_options(cuda_stand_in PRIVATE -fno-sanitize=all LINKER:-z,nodelete,-Bsymbolic)
target_link_libraries(cuda_stand_in PRIVATE m Threads::Threads)
add_dependencies(tests cuda_stand_in)
