# Finds what Tenon's headers need. Set a TENON_*_INCLUDE_DIR variable to use another copy.
#
# Nothing here stops the configuration, which is for find_package or Tenon's own build to decide.
# tenon_lacks_core and tenon_lacks_onnx say what is missing and how to get it, or are empty.

# Makes the target tenon::NAME for the library that provides HEADER. If it is missing, how to get it
# is added to the variable that LACKS names; without LACKS, that stops the configuration.
function(tenon_find_headers name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;DEBIAN;CONDA;LACKS" "")
  if(TARGET tenon::${name})
    return()
  endif()
  string(TOUPPER "TENON_${name}_INCLUDE_DIR" directory)
  find_path(${directory} ${arg_HEADER} DOC "The folder that holds ${arg_HEADER}")
  if(${directory} AND EXISTS "${${directory}}/${arg_HEADER}")
    add_library(tenon::${name} INTERFACE IMPORTED GLOBAL)
    target_include_directories(tenon::${name} INTERFACE "${${directory}}")
    return()
  endif()
  string(CONCAT advice "Tenon did not find ${name} (<${arg_HEADER}>). Install ${arg_DEBIAN} on "
                       "Debian or Ubuntu, or ${arg_CONDA} from conda-forge, or set ${directory}. ")
  if(NOT arg_LACKS)
    message(FATAL_ERROR "${advice}")
  endif()
  set(${arg_LACKS} "${${arg_LACKS}}${advice}" PARENT_SCOPE)
endfunction()

set(tenon_lacks_core "")
set(tenon_lacks_onnx "")

# Without a language, looking for threads is an error.
if(CMAKE_CXX_COMPILER_LOADED OR CMAKE_C_COMPILER_LOADED)
  find_package(Threads QUIET)
  if(NOT TARGET Threads::Threads)
    set(tenon_lacks_core "Tenon did not find a library of threads. ")
  endif()
else()
  set(tenon_lacks_core "Tenon needs the CXX language to be enabled first. ")
  return()
endif()

tenon_find_headers(hana HEADER boost/hana.hpp DEBIAN libboost-dev CONDA libboost-headers
                   LACKS tenon_lacks_core)
tenon_find_headers(xsimd HEADER xsimd/xsimd.hpp DEBIAN libxsimd-dev CONDA xsimd
                   LACKS tenon_lacks_core)
tenon_find_headers(protozero HEADER protozero/pbf_reader.hpp DEBIAN libprotozero-dev
                   CONDA protozero LACKS tenon_lacks_onnx)
