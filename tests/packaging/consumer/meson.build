project('consumer', 'cpp', 'fortran')
executable('from_cxx', 'version.cpp',
           dependencies: dependency('mpi', language: 'cpp', method: 'config-tool'))
executable('from_fortran', 'version.f90',
           dependencies: dependency('mpi', language: 'fortran', method: 'config-tool'))
