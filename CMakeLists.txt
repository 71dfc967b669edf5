cmake_minimum_required(VERSION 3.21)

file(STRINGS include/tenon/core/config.hpp tenon_version_line REGEX "version = \"")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" tenon_version "${tenon_version_line}")
project(tenon VERSION ${tenon_version} LANGUAGES CXX
        DESCRIPTION "A header-only C++20 tensor compiler")

include(cmake/dependencies.cmake)
include(cmake/interface.cmake)
include(cmake/jit.cmake)
include(cmake/add_model.cmake)

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

include(CMakeDependentOption)
option(TENON_BUILD_COMMAND "Build the tenon command" ON)
cmake_dependent_option(TENON_BUILD_TESTS "Build the tests, examples and benchmarks" ON
                       TENON_BUILD_COMMAND OFF)

if(TENON_BUILD_COMMAND)
  include(cmake/flags.cmake)
  include(cmake/library.cmake)
  add_subdirectory(tools/tenon)
endif()

if(TENON_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()

include(cmake/install.cmake)
