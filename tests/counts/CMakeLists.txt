# `make counts` builds the core with ThreadSanitizer's hooks on loads and stores, but links hooks.c
# in place of that sanitizer's library.
add_executable(counts EXCLUDE_FROM_ALL counts.c hooks.c lines.c)
set_target_properties(counts PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(counts PRIVATE -fno-sanitize=thread)
target_link_libraries(counts PRIVATE weft_core)
target_link_options(counts PRIVATE -fno-sanitize=thread
  LINKER:--wrap=memcpy,--wrap=memmove,--wrap=memset,--wrap=mmap,--wrap=mmap64,--wrap=munmap
  LINKER:--wrap=progress_wait,--wrap=breath_take,--wrap=cores_allowed)
