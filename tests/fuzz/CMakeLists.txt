# In a build for libFuzzer each is a fuzzer. In any other it is a test that replays its seeds.
add_custom_target(fuzzers)
foreach(name address config frames handshake hosts pmi ranks settings)
  weft_test_program(fuzz/${name}.c weft_core)
  add_dependencies(fuzzers ${target})
  if(WEFT_SANITIZE MATCHES fuzzer)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(${target} PRIVATE replay.c)
    file(GLOB seeds CONFIGURE_DEPENDS seeds/${name}/*)
    weft_test(fuzz/${name} ${target} ${seeds})
  endif()
endforeach()
set(mpiexec ${PROJECT_SOURCE_DIR}/src/tools/mpiexec)
target_sources(fuzz_hosts PRIVATE ${mpiexec}/hosts.c ${mpiexec}/text_file.c)
target_sources(fuzz_ranks PRIVATE ${mpiexec}/hosts.c ${mpiexec}/text_file.c ${mpiexec}/words.c
               ${mpiexec}/placement/rank_file.c ${mpiexec}/placement/processor_list.c
               ${mpiexec}/placement/topology.c)
target_sources(fuzz_config PRIVATE ${mpiexec}/config_file.c ${mpiexec}/text_file.c ${mpiexec}/words.c)
