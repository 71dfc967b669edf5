# Makes the target tenon::jit if LLVM is found. Its CMake package locates it, but is not loaded: that
# needs a C compiler and the development files of every library that LLVM uses, and stops the
# configuration without them. The llvm-config beside it gives the paths instead.
# tenon_lacks_jit says why there is no such target, or is empty.

option(TENON_WITH_JIT "Look for LLVM, which tenon::jit needs" ON)
set(tenon_lacks_jit "")
if(TARGET tenon::jit)
  return()
elseif(NOT TENON_WITH_JIT)
  set(tenon_lacks_jit "Tenon has no JIT, as TENON_WITH_JIT is off. ")
  return()
endif()

function(tenon_ask_llvm result config question)
  execute_process(COMMAND "${config}" ${question} OUTPUT_VARIABLE answer
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(${result} "${answer}" PARENT_SCOPE)
endfunction()

# The program may be there without the headers, and belongs to the host when cross-compiling.
function(tenon_try_llvm config)
  tenon_ask_llvm(version "${config}" --version)
  tenon_ask_llvm(headers "${config}" --includedir)
  tenon_ask_llvm(library "${config}" "--link-shared;--libfiles")
  if(version VERSION_GREATER_EQUAL 14 AND EXISTS "${headers}/llvm-c/LLJIT.h" AND EXISTS "${library}")
    add_library(tenon::jit INTERFACE IMPORTED GLOBAL)
    target_include_directories(tenon::jit INTERFACE "${headers}")
    target_link_libraries(tenon::jit INTERFACE tenon::tenon "${library}")
    string(REGEX MATCH "^[0-9]+" major "${version}")
    set_target_properties(tenon::jit PROPERTIES TENON_LLVM_MAJOR ${major})
  endif()
endfunction()

# Takes the first that serves, in CMake's order of prefixes, and within one of those the newest.
function(tenon_search_llvm)
  set(CMAKE_FIND_PACKAGE_SORT_ORDER NATURAL)
  set(CMAKE_FIND_PACKAGE_SORT_DIRECTION DEC)
  # No package has this version, so all are listed and none is loaded. The name is Tenon's own, which
  # leaves a project's LLVM_DIR as it is.
  find_package(tenon_llvm 0.0.0 EXACT QUIET CONFIG NAMES LLVM HINTS ${LLVM_DIR} ${LLVM_ROOT})
  unset(tenon_llvm_DIR CACHE)
  foreach(package IN LISTS tenon_llvm_CONSIDERED_CONFIGS)
    file(REAL_PATH "${package}" package) # PREFIX/lib/cmake/llvm/LLVMConfig.cmake
    cmake_path(SET config NORMALIZE "${package}/../../../../bin/llvm-config")
    if(NOT TARGET tenon::jit)
      tenon_try_llvm("${config}")
    endif()
  endforeach()
endfunction()

set(TENON_LLVM_CONFIG "" CACHE FILEPATH "The llvm-config of the LLVM to use; empty to search")
if(TENON_LLVM_CONFIG)
  tenon_try_llvm("${TENON_LLVM_CONFIG}")
  if(NOT TARGET tenon::jit)
    string(CONCAT tenon_lacks_jit "${TENON_LLVM_CONFIG} does not lead to the headers and the "
                                  "shared library of LLVM 14 or later. ")
  endif()
elseif(NOT CMAKE_CROSSCOMPILING)
  tenon_search_llvm()
endif()

if(NOT TARGET tenon::jit AND NOT tenon_lacks_jit)
  string(CONCAT tenon_lacks_jit "Tenon did not find LLVM, so it has no JIT. Install llvm-19-dev on "
         "Debian or Ubuntu, or llvmdev from conda-forge, or set TENON_LLVM_CONFIG. ")
endif()
