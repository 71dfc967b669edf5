cmake_minimum_required(VERSION 3.21)

file(STRINGS include/tenon/core/config.hpp tenon_version_line REGEX "version = \"")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" tenon_version "${tenon_version_line}")
project(tenon VERSION ${tenon_version} LANGUAGES CXX
        DESCRIPTION "A header-only C++20 tensor compiler")

include(cmake/dependencies.cmake)
# Only tenon::onnx needs protozero, so a project that uses Tenon may do without.
if(tenon_lacks_core OR (tenon_lacks_onnx AND PROJECT_IS_TOP_LEVEL))
  message(FATAL_ERROR "${tenon_lacks_core}${tenon_lacks_onnx}")
endif()
include(cmake/interface.cmake)
include(cmake/jit.cmake)
if(tenon_lacks_jit AND TENON_WITH_JIT AND TENON_LLVM_CONFIG)
  message(FATAL_ERROR "${tenon_lacks_jit}")
elseif(tenon_lacks_onnx OR tenon_lacks_jit)
  message(STATUS "${tenon_lacks_onnx}${tenon_lacks_jit}")
endif()
include(cmake/add_model.cmake)

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/flags.cmake)
endif()
if(TARGET tenon::onnx)
  include(cmake/library.cmake)
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
  # CMake exports a target only together with the targets that it links.
  option(TENON_INSTALL "Install Tenon's headers and package with the project that uses it" ON)
  if(TENON_INSTALL)
    include(cmake/install.cmake)
  endif()
  return()
endif()

option(TENON_BUILD_COMMAND "Build the tenon command" ON)
option(TENON_BUILD_TESTS "Build the tests, examples and benchmarks" ${TENON_BUILD_COMMAND})
option(TENON_BUILD_LIBRARY "Build the compiled library, to install it" ${TENON_BUILD_COMMAND})
option(TENON_BUILD_PYTHON "Build the Python module, as pip does" OFF)

foreach(library tenon-compiled tenon-compiled-jit)
  if(TENON_BUILD_LIBRARY AND TARGET ${library})
    set_target_properties(${library} PROPERTIES EXCLUDE_FROM_ALL OFF)
  endif()
endforeach()

if(TENON_BUILD_COMMAND)
  add_subdirectory(tools/tenon)
endif()

if(TENON_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(TENON_BUILD_TESTS)
  include(cmake/internal.cmake)
  enable_testing()
  add_subdirectory(tests)
  if(TENON_BUILD_COMMAND)
    add_subdirectory(examples)
    add_subdirectory(bench)
  endif()
endif()

include(cmake/install.cmake)
