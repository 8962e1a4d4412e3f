# standard.h gives the core the standard ABI's values: integers under their own names, addresses
# as `void *`, and each predefined handle as NUMBER_<name>.
file(STRINGS standard.tsv rows)
list(POP_FRONT rows)
set(text "#pragma once\n")
foreach(row IN LISTS rows)
  string(REGEX REPLACE "(.*)\tint\t(.*)" "#define \\1 (\\2)" row "${row}")
  string(REGEX REPLACE "(.*)\tpointer\t(.*)" "#define \\1 ((void *)\\2)" row "${row}")
  string(REGEX REPLACE "(.*)\thandle\t(.*)" "#define NUMBER_\\1 \\2" row "${row}")
  string(APPEND text "${row}\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/standard.h CONTENT "${text}")
