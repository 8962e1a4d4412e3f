# Reports point to its lines, which a tail call would hide.
target_compile_options(tools_stuck_job PRIVATE -g -O0)
# Its faults are to reach Weft's handlers, and not a sanitizer's checks.
target_compile_options(tools_crash_job PRIVATE -g -O0 -fno-sanitize=all -fno-stack-protector)
