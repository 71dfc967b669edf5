# Finds header-only dependencies. Set a TENON_*_INCLUDE_DIR variable to use another copy.

# Makes the target tenon::NAME for the library that provides HEADER. If it is missing, the message
# says how to get it; that stops the configuration unless OPTIONAL is given.
function(tenon_find_headers name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "OPTIONAL" "HEADER;DEBIAN;CONDA" "")
  string(TOUPPER "TENON_${name}_INCLUDE_DIR" directory)
  find_path(${directory} ${arg_HEADER} DOC "The folder that holds ${arg_HEADER}")
  if(NOT ${directory})
    set(severity FATAL_ERROR)
    if(arg_OPTIONAL)
      set(severity STATUS)
    endif()
    message(${severity} "Tenon did not find ${name} (<${arg_HEADER}>). Install ${arg_DEBIAN} on "
                        "Debian or Ubuntu, or ${arg_CONDA} from conda-forge, or set ${directory}.")
  elseif(NOT TARGET tenon::${name})
    add_library(tenon::${name} INTERFACE IMPORTED GLOBAL)
    target_include_directories(tenon::${name} INTERFACE "${${directory}}")
  endif()
endfunction()

find_package(Threads REQUIRED)
tenon_find_headers(hana HEADER boost/hana.hpp DEBIAN libboost-dev CONDA libboost-headers)
tenon_find_headers(xsimd HEADER xsimd/xsimd.hpp DEBIAN libxsimd-dev CONDA xsimd)

# Only tenon::onnx needs protozero, so a project that uses Tenon may do without.
if(PROJECT_IS_TOP_LEVEL AND PROJECT_NAME STREQUAL "tenon")
  set(tenon_protozero_need "")
else()
  set(tenon_protozero_need OPTIONAL)
endif()
tenon_find_headers(protozero ${tenon_protozero_need} HEADER protozero/pbf_reader.hpp
                   DEBIAN libprotozero-dev CONDA protozero)
