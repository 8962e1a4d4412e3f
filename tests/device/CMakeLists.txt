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

weft_test_program(device/print_kernels.c weft_core)

file(GLOB table ${PROJECT_SOURCE_DIR}/bindings/table/*.txt)
add_custom_command(OUTPUT entry_points.c DEPENDS relocation.py ${table}
                   COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/relocation.py entry_points.c)
set_source_files_properties(entry_points.c PROPERTIES COMPILE_OPTIONS -O0)
add_library(device_relocation MODULE EXCLUDE_FROM_ALL relocation.c entry_points.c)
set_target_properties(device_relocation PROPERTIES PREFIX "" OUTPUT_NAME relocation
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(device_relocation PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
target_compile_options(device_relocation PRIVATE -fno-sanitize=all)
target_link_options(device_relocation PRIVATE -fno-sanitize=all)
target_link_libraries(device_relocation PRIVATE mpi_abi)
add_dependencies(tests device_relocation)

file(GLOB jobs RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_job.c)
foreach(job IN LISTS jobs)
  cmake_path(GET job STEM name)
  target_include_directories(device_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
endforeach()

# The benchmark of `make gpu`, which finds the stand-in as the tests do.
add_executable(device_bench EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/gpu/buffers.c)
set_target_properties(device_bench PROPERTIES OUTPUT_NAME bench
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(device_bench PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(device_bench PRIVATE mpi_abi)

find_library(UCP_LIBRARY ucp)
if(UCX_INCLUDE_DIR AND UCP_LIBRARY)
  add_library(device_gpudirect SHARED EXCLUDE_FROM_ALL gpudirect.c)
  set_target_properties(device_gpudirect PROPERTIES OUTPUT_NAME ucp SOVERSION 0
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/gpudirect)
  target_include_directories(device_gpudirect PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(device_gpudirect PRIVATE REAL_UCP="${UCP_LIBRARY}")
  target_compile_options(device_gpudirect PRIVATE -fno-sanitize=all)
  target_link_options(device_gpudirect PRIVATE -fno-sanitize=all)
  add_dependencies(tests device_gpudirect)
endif()
