file(GLOB sources CONFIGURE_DEPENDS mpiexec/*.c mpiexec/handover/*.c mpiexec/placement/*.c)
add_executable(mpiexec ${sources})
target_link_libraries(mpiexec PRIVATE weft_core)
# Ranks are forked from it, and each would otherwise look the same symbols up again.
target_link_options(mpiexec PRIVATE LINKER:-z,now)
add_custom_command(TARGET mpiexec POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E create_symlink mpiexec $<TARGET_FILE_DIR:mpiexec>/mpirun)

# The profile's page, as the elements of an array.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS mpiexec/profile.html)
file(READ mpiexec/profile.html page HEX)
string(REGEX REPLACE "(..)" "0x\\1," page ${page})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/profile.html.bytes CONTENT "${page}\n")

add_executable(weft-info info.c)
target_link_libraries(weft-info PRIVATE weft_core)

install(TARGETS mpiexec weft-info DESTINATION bin)
install(FILES $<TARGET_FILE_DIR:mpiexec>/mpirun DESTINATION bin)

# It runs inside the loader, before any sanitizer's runtime and with no libc.
add_library(redirect MODULE redirect/redirect.c redirect/plain.c redirect/thread_storage.c)
set_target_properties(redirect PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft)
target_include_directories(redirect PRIVATE ..)
target_compile_options(redirect PRIVATE -ffreestanding -fno-stack-protector -fno-sanitize=all)
target_link_options(redirect PRIVATE -nostdlib -fno-sanitize=all LINKER:-z,defs,-z,norelro,-z,noseparate-code)
add_dependencies(mpiexec redirect)
install(TARGETS redirect DESTINATION lib/weft)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/man/ DESTINATION share/man/man1)

add_subdirectory(stack)
