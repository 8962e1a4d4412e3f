# An empty library, by which presence.c marks the end of the loader's list.
file(CONFIGURE OUTPUT bookmark.c CONTENT "typedef int empty;\n")
add_library(bookmark MODULE ${CMAKE_CURRENT_BINARY_DIR}/bookmark.c)
set_target_properties(bookmark PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft)
target_compile_options(bookmark PRIVATE -fno-sanitize=all)
target_link_options(bookmark PRIVATE -nostdlib -fno-sanitize=all LINKER:-z,norelro,-z,noseparate-code)
add_dependencies(weft_core bookmark)
install(TARGETS bookmark DESTINATION lib/weft)
