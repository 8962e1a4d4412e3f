# Reports point to its lines, which a tail call would hide.
target_compile_options(tools_stuck_job PRIVATE -g -O0)
