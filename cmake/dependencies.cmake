# Finds what Tenon's headers need. Set a TENON_*_INCLUDE_DIR variable to use another copy.
#
# Nothing here stops the configuration, which is for find_package or Tenon's own build to decide.
# tenon_lacks_core and tenon_lacks_onnx say what is missing and how to get it, or are empty.

# Makes the target tenon::NAME for the library that provides HEADER. If it is missing, how to get it
# is added to the variable that LACKS names; without LACKS, that stops the configuration.
#
# PACKAGE gives the library's own CMake package, its target and the least version. Cross-compiling,
# or with a copy that was only unpacked, there may be none, and the header is looked for.
function(tenon_find_headers name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;DEBIAN;CONDA;LACKS" "PACKAGE")
  if(TARGET tenon::${name})
    return()
  endif()
  string(TOUPPER "TENON_${name}_INCLUDE_DIR" directory)
  set(is_too_old FALSE)
  set(advice "Tenon did not find ${name} (<${arg_HEADER}>).")
  if(arg_PACKAGE AND NOT ${directory})
    list(POP_FRONT arg_PACKAGE package target least)
    if(NOT TARGET ${target})
      # Without the version, as some packages take a later major one for incompatible.
      find_package(${package} QUIET CONFIG)
    endif()
    if(${package}_FOUND AND ${package}_VERSION VERSION_LESS least)
      set(advice "Tenon needs ${name} ${least} or later, not ${${package}_VERSION}.")
      set(is_too_old TRUE)
    elseif(TARGET ${target})
      get_target_property(folders ${target} INTERFACE_INCLUDE_DIRECTORIES)
      list(TRANSFORM folders REPLACE "^\\$<BUILD_INTERFACE:(.*)>$" "\\1")
      find_path(${directory} ${arg_HEADER} PATHS ${folders} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
    endif()
  endif()
  if(NOT is_too_old)
    find_path(${directory} ${arg_HEADER} DOC "The folder that holds ${arg_HEADER}")
  endif()
  if(${directory} AND EXISTS "${${directory}}/${arg_HEADER}")
    add_library(tenon::${name} INTERFACE IMPORTED GLOBAL)
    target_include_directories(tenon::${name} INTERFACE "${${directory}}")
    return()
  endif()
  string(APPEND advice " Install ${arg_DEBIAN} on Debian or Ubuntu, or ${arg_CONDA} from "
                       "conda-forge, or set ${directory}. ")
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
                   PACKAGE Boost Boost::headers 1.74 LACKS tenon_lacks_core)
tenon_find_headers(xsimd HEADER xsimd/xsimd.hpp DEBIAN libxsimd-dev CONDA xsimd
                   PACKAGE xsimd xsimd 8.1 LACKS tenon_lacks_core)
tenon_find_headers(protozero HEADER protozero/pbf_reader.hpp DEBIAN libprotozero-dev
                   CONDA protozero LACKS tenon_lacks_onnx)
