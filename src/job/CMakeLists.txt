find_path(PMIX_HEADERS pmix.h PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/pmix2/include)
if(PMIX_HEADERS)
  set_source_files_properties(pmix.c TARGET_DIRECTORY weft_core PROPERTIES
                              COMPILE_OPTIONS "-isystem${PMIX_HEADERS};-DWEFT_PMIX")
else()
  message(STATUS "Left out: joining a job through PMIx, because its headers are missing")
endif()
