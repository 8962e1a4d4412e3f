# Findings point to its lines, which a tail call would hide.
target_compile_options(check_wrong_job PRIVATE -g -O0)
