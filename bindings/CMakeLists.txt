# The generator runs while configuring, so every header exists before anything is compiled.
file(GLOB inputs CONFIGURE_DEPENDS generator/*.py table/*.txt constants.txt *.in mpi-ext.h
     abi/*/*.in fortran/*.in support/callback_types.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${inputs})
execute_process(COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/generator
                        ${PROJECT_BINARY_DIR} COMMAND_ERROR_IS_FATAL ANY)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(STRINGS ${generated}/sources.txt chapters)
file(GLOB support CONFIGURE_DEPENDS support/*.c fortran/*.c)

# The one real library of an ABI, which holds the core: FOLDER/libNAME.so.VERSION.
function(weft_abi_library target abi folder name version)
  file(GLOB own CONFIGURE_DEPENDS abi/${abi}/*.c)
  file(STRINGS ${generated}/${abi}/sources.txt own_generated)
  add_library(${target} SHARED ${chapters} ${support} ${own} ${own_generated})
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
  target_include_directories(${real}_${name} PRIVATE $<TARGET_PROPERTY:${real},INCLUDE_DIRECTORIES>)
  target_compile_options(${real}_${name} PRIVATE -Wno-unused-parameter)
  target_link_options(${real}_${name} PRIVATE LINKER:--no-as-needed,--disable-new-dtags)
  target_link_libraries(${real}_${name} PUBLIC ${real})
  cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_BINARY_DIR})
  install(TARGETS ${real}_${name} ${ARGN} LIBRARY DESTINATION ${folder})
endfunction()
file(CONFIGURE OUTPUT ${generated}/empty.c CONTENT "typedef int empty;\n")

weft_abi_library(mpi_abi standard lib mpi_abi 1 EXPORT Weft)
target_include_directories(mpi_abi INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
                           $<INSTALL_INTERFACE:include>)
weft_soname(mpi_abi mpifort_abi 1 ${generated}/standard/spellings.c EXPORT Weft)
set_target_properties(mpi_abi_mpifort_abi PROPERTIES EXPORT_NAME weft_fortran)

weft_abi_library(mpich_abi mpich lib/weft/mpich mpi 12)
foreach(name mpicxx mpich mpichcxx)
  weft_soname(mpich_abi ${name} 12 ${generated}/empty.c)
endforeach()
foreach(name mpifort mpichfort)
  weft_soname(mpich_abi ${name} 12 ${generated}/mpich/spellings.c)
endforeach()

weft_abi_library(openmpi_abi openmpi lib/weft/openmpi mpi 40)
weft_soname(openmpi_abi mpi_mpifh 40 ${generated}/openmpi/spellings.c)
foreach(name mpi_usempi_ignore_tkr mpi_usempif08 mpi_cxx)
  weft_soname(openmpi_abi ${name} 40 ${generated}/empty.c)
endforeach()

install(DIRECTORY ${PROJECT_BINARY_DIR}/include DESTINATION .)

# Fortran's entry points are in the libraries above. Only its modules need its compiler.
find_program(WEFT_GFORTRAN gfortran DOC "The compiler of the Fortran modules")
if(NOT WEFT_GFORTRAN)
  message(STATUS "Left out: mpifort and the Fortran modules, because gfortran is missing")
  return()
endif()

# Compiles an ABI's modules into `folder`, and their few procedures into ABI_modules.o.
function(weft_modules abi folder)
  set(modules mpi.mod mpi_f08.mod mpi_f08_types.mod mpi_ext.mod mpi_f08_ext.mod)
  list(TRANSFORM modules PREPEND ${PROJECT_BINARY_DIR}/${folder}/)
  add_custom_command(OUTPUT ${abi}_modules.o BYPRODUCTS ${modules}
                     DEPENDS ${generated}/${abi}/modules.f90
                     COMMAND ${WEFT_GFORTRAN} -O2 -fPIC -J ${PROJECT_BINARY_DIR}/${folder} -c
                             ${generated}/${abi}/modules.f90 -o ${abi}_modules.o VERBATIM)
endfunction()

weft_modules(standard include)
target_sources(mpi_abi_mpifort_abi PRIVATE standard_modules.o)

# An archive, because the older ABIs' own modules have procedures of the same names.
foreach(abi mpich openmpi)
  weft_modules(${abi} include/weft/${abi})
  add_library(${abi}_modules STATIC ${abi}_modules.o)
  set_target_properties(${abi}_modules PROPERTIES LINKER_LANGUAGE C OUTPUT_NAME weft_modules
                        ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft/${abi})
  install(TARGETS ${abi}_modules ARCHIVE DESTINATION lib/weft/${abi})
endforeach()
