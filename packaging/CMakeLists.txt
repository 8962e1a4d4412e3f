# How other projects find Weft: compiler wrappers, pkg-config, a CMake package and a Debian package.

# Programs that use a sanitized library need the sanitizer's runtime.
if(WEFT_SANITIZE)
  set(sanitize " -fsanitize=${WEFT_SANITIZE}")
endif()

# Fills in a template at `path` in the build folder, and installs it at the same path.
function(weft_configure template path)
  configure_file(${template} ${PROJECT_BINARY_DIR}/${path} @ONLY)
  cmake_path(GET path PARENT_PATH folder)
  install(FILES ${PROJECT_BINARY_DIR}/${path} DESTINATION ${folder} ${ARGN})
endfunction()

function(weft_link target path)
  cmake_path(GET path PARENT_PATH folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  if(NOT EXISTS ${PROJECT_BINARY_DIR}/${path}) # mpiCC does, where case is ignored
    file(CREATE_LINK ${target} ${PROJECT_BINARY_DIR}/${path} SYMBOLIC)
  endif()
  install(FILES ${PROJECT_BINARY_DIR}/${path} DESTINATION ${folder})
endfunction()

# A compiler wrapper, its manual page and its other names; with PACKAGE, a pkg-config file too.
# ROLES are the words for its compiler in other MPIs' variables and options, as in OMPI_CC and -cc=.
function(weft_wrapper name language compiler)
  cmake_parse_arguments(PARSE_ARGV 3 given "" "PACKAGE;OPTIONS;LIBRARY" "ROLES;ALIASES")
  set(options ${given_OPTIONS})
  set(package ${given_PACKAGE})
  list(GET given_ROLES 0 role)
  list(JOIN given_ROLES " " roles)
  string(STRIP "${given_LIBRARY} -lmpi_abi${sanitize}" libraries)
  string(TOUPPER ${name} title)
  string(TOLOWER ${role} role_option)
  weft_configure(wrapper.sh.in bin/${name} PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
                 GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  weft_configure(wrapper.1.in share/man/man1/${name}.1)
  if(package)
    weft_configure(weft.pc.in lib/pkgconfig/${package}.pc)
  endif()
  foreach(alias IN LISTS given_ALIASES)
    weft_link(${name} bin/${alias})
  endforeach()
  foreach(abi mpich openmpi)
    weft_link(${name} bin/${name}-${abi})
  endforeach()
endfunction()

weft_wrapper(mpicc C cc ROLES CC PACKAGE weft)
# Meson tries each name that a wrapper may have, and would prefer another MPI's under one of them.
weft_wrapper(mpicxx C++ c++ ROLES CXX ALIASES mpic++ mpiCC)
if(WEFT_GFORTRAN)
  # mpif.h declares no interfaces, so gfortran would refuse buffers of two types in one file.
  weft_wrapper(mpifort Fortran gfortran ROLES FC F90 F77 PACKAGE weft-fortran LIBRARY -lmpifort_abi
               OPTIONS -fallow-argument-mismatch ALIASES mpif90 mpif77)
endif()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(WeftConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/WeftConfigVersion.cmake DESTINATION lib/cmake/Weft)
install(EXPORT Weft FILE WeftConfig.cmake NAMESPACE Weft:: DESTINATION lib/cmake/Weft)

# The package keeps the tree in a folder of its own, and puts only names that no other MPI has on
# the PATH, in Debian's manner: mpicc.weft, mpiexec.weft.
set(CPACK_PACKAGING_INSTALL_PREFIX /opt/weft)
set(commands mpicc mpicxx mpiexec mpirun)
if(WEFT_GFORTRAN)
  list(APPEND commands mpifort mpif90)
endif()
configure_file(links.cmake.in links.cmake @ONLY)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_BINARY_DIR}/links.cmake)
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Weft project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "MPI 5.0 library that also runs MPICH and Open MPI programs")
set(CPACK_PACKAGE_DESCRIPTION "The libraries, launcher, headers and compiler wrappers, in /opt/weft.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc, g++, gfortran, libhwloc15, libdw1")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libucx0, libfabric1, libpmix2")
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/weft)
include(CPack)
