cmake_minimum_required(VERSION 3.25)
project(Weft VERSION 0.1.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build folder has the layout of an installed tree, so tests run what users run.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

option(WEFT_WERROR "Treat warnings as errors" OFF)
set(WEFT_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla)
if(WEFT_WERROR)
  add_compile_options(-Werror)
endif()
if(WEFT_SANITIZE)
  add_compile_options(-fsanitize=${WEFT_SANITIZE} -fno-sanitize-recover=all -g1)
  set(CMAKE_C_FLAGS_RELEASE "-O1") # builds in half the time
  add_link_options(-fsanitize=${WEFT_SANITIZE})
endif()
# Intel's Skylake to Cascade Lake decode a jump anew each time if it touches a 32-byte boundary.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options($<$<COMPILE_LANG_AND_ID:C,GNU>:-Wa,-mbranches-within-32B-boundaries>
                      $<$<COMPILE_LANG_AND_ID:C,Clang>:-mbranches-within-32B-boundaries>)
endif()
add_compile_definitions(_GNU_SOURCE)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)

add_subdirectory(src)
add_subdirectory(bindings)
add_subdirectory(packaging)
if(EXISTS ${PROJECT_SOURCE_DIR}/src/tools/CMakeLists.txt)
  add_subdirectory(src/tools)
endif()

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
