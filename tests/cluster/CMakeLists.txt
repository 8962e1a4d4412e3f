weft_test_program(cluster/traffic.c mpi_abi)

find_library(LIBFABRIC fabric)
if(LIBFABRIC AND LIBFABRIC_INCLUDE_DIR)
  add_library(fabric_stand_in MODULE EXCLUDE_FROM_ALL fabric_stand_in.c)
  set_target_properties(fabric_stand_in PROPERTIES OUTPUT_NAME fabric SUFFIX .so.1
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand-in)
  target_compile_definitions(fabric_stand_in PRIVATE REAL_LIBFABRIC="${LIBFABRIC}")
  target_compile_options(fabric_stand_in PRIVATE -fvisibility=default)
  target_include_directories(fabric_stand_in SYSTEM PRIVATE ${LIBFABRIC_INCLUDE_DIR})
  add_dependencies(tests fabric_stand_in)
endif()

get_target_property(has_portals4 weft_core HAS_PORTALS4)
if(has_portals4)
  add_library(reference_mends MODULE EXCLUDE_FROM_ALL reference_mends.c)
  set_target_properties(reference_mends PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  weft_test_program(cluster/dropped_event.c weft_core)
  add_custom_target(portals4_tests)
  add_dependencies(portals4_tests reference_mends ${target} cluster_traffic transport_contract
                   message_stress_job)
endif()
