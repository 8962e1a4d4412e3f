# The generator runs while configuring, so every header exists before anything is compiled.
file(GLOB inputs CONFIGURE_DEPENDS generator/*.py table/*.txt constants.txt *.in fortran/*.in
     support/callback_types.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${inputs})
execute_process(COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/generator
                        ${PROJECT_BINARY_DIR} COMMAND_ERROR_IS_FATAL ANY)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(STRINGS ${generated}/chapters.txt chapters)
file(GLOB support CONFIGURE_DEPENDS support/*.c fortran/*.c)

# The one real library of an ABI, which holds the core: FOLDER/libNAME.so.VERSION.
function(weft_abi_library target abi folder name version)
  file(GLOB own CONFIGURE_DEPENDS abi/${abi}/*.c)
  add_library(${target} SHARED ${chapters} ${support} ${own} ${generated}/${abi}/predefined.c
              ${generated}/${abi}/module_procedures.c)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  target_include_directories(${target} PRIVATE . abi/${abi} ${generated}/${abi})
  target_compile_options(${target} PRIVATE -fno-stack-protector -fno-semantic-interposition
                         -Wno-unused-parameter -Wno-missing-prototypes)
  target_link_libraries(${target} PRIVATE weft_core)
  # Never unloaded: thread-exit handlers and a progress thread may outlive a dlclose().
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL,-z,nodelete)
  if(NOT WEFT_SANITIZE) # clang leaves its runtime to the program
    target_link_options(${target} PRIVATE LINKER:-z,defs)
  endif()
  install(TARGETS ${target} ${ARGN} LIBRARY DESTINATION ${folder})
endfunction()

# Another soname of an ABI, which depends on the real library.
function(weft_soname real name version source)
  get_target_property(folder ${real} LIBRARY_OUTPUT_DIRECTORY)
  add_library(${real}_${name} SHARED ${source})
  set_target_properties(${real}_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY ${folder} INSTALL_RPATH "$ORIGIN"
                        BUILD_WITH_INSTALL_RPATH ON)
  target_link_options(${real}_${name} PRIVATE LINKER:--no-as-needed,--disable-new-dtags)
  target_link_libraries(${real}_${name} PRIVATE ${real})
  cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_BINARY_DIR})
  install(TARGETS ${real}_${name} LIBRARY DESTINATION ${folder} NAMELINK_SKIP)
endfunction()
file(CONFIGURE OUTPUT ${generated}/empty.c CONTENT "typedef int empty;\n")

weft_abi_library(mpi_abi standard lib mpi_abi 1 EXPORT Weft)
target_include_directories(mpi_abi INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
                           $<INSTALL_INTERFACE:include>)
install(FILES ${PROJECT_BINARY_DIR}/include/mpi.h DESTINATION include)

weft_abi_library(mpich_abi mpich lib/weft/mpich mpi 12)
foreach(name mpicxx mpich mpichcxx)
  weft_soname(mpich_abi ${name} 12 ${generated}/empty.c)
endforeach()
foreach(name mpifort mpichfort)
  weft_soname(mpich_abi ${name} 12 fortran/mpich/announce.c)
endforeach()

weft_abi_library(openmpi_abi openmpi lib/weft/openmpi mpi 40)
foreach(name mpi_mpifh mpi_usempi_ignore_tkr mpi_usempif08 mpi_cxx)
  weft_soname(openmpi_abi ${name} 40 ${generated}/empty.c)
endforeach()

# Fortran's entry points are in the libraries above. Only its modules need its compiler.
install(FILES ${PROJECT_BINARY_DIR}/include/mpif.h DESTINATION include)
find_program(WEFT_GFORTRAN gfortran DOC "The compiler of the Fortran modules")
if(NOT WEFT_GFORTRAN)
  message(STATUS "Left out: mpifort and the Fortran modules, because gfortran is missing")
  return()
endif()
set(modules mpi.mod mpi_f08.mod mpi_f08_types.mod)
list(TRANSFORM modules PREPEND ${PROJECT_BINARY_DIR}/include/)
add_custom_command(OUTPUT modules.o BYPRODUCTS ${modules} DEPENDS ${generated}/modules.f90
                   COMMAND ${WEFT_GFORTRAN} -O2 -fPIC -J ${PROJECT_BINARY_DIR}/include -c
                           ${generated}/modules.f90 -o modules.o VERBATIM)
add_library(weft_fortran STATIC modules.o)
set_target_properties(weft_fortran PROPERTIES LINKER_LANGUAGE C
                      ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_link_libraries(weft_fortran INTERFACE mpi_abi)
install(TARGETS weft_fortran EXPORT Weft ARCHIVE DESTINATION lib)
install(FILES ${modules} DESTINATION include)
