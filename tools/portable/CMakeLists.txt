# Builds the command once for each instruction set, and puts them all in one program.

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  message(FATAL_ERROR "TENON_PORTABLE is for x86-64 Linux. On ARM, -DTENON_ARCH=armv8-a runs everywhere.")
endif()

set(TENON_PORTABLE_LEVELS "x86-64-v4;x86-64-v3;x86-64" CACHE STRING
    "The x86-64 levels in the portable command, the best first")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Each build gets the options that this one was given.
set(settings "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}" "-DCMAKE_BUILD_TYPE=${CMAKE_BUILD_TYPE}"
             "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}")
get_cmake_property(options CACHE_VARIABLES)
list(FILTER options INCLUDE REGEX "^TENON_(WITH_|WARNINGS_|.*_INCLUDE_DIR$)")
foreach(option IN LISTS options)
  list(APPEND settings "-D${option}=${${option}}")
endforeach()

include(ExternalProject)
add_executable(tenon-cli launcher.cpp)
foreach(level IN LISTS TENON_PORTABLE_LEVELS)
  set(folder "${PROJECT_BINARY_DIR}/${level}")
  ExternalProject_Add(tenon-${level}
    SOURCE_DIR "${PROJECT_SOURCE_DIR}" BINARY_DIR "${folder}"
    CMAKE_ARGS ${settings} -DTENON_ARCH=${level} -DTENON_BUILD_TESTS=OFF
    BUILD_ALWAYS ON BUILD_BYPRODUCTS "${folder}/bin/tenon" USES_TERMINAL_BUILD ON
    INSTALL_COMMAND "")
  add_dependencies(tenon-cli tenon-${level})
  set_property(SOURCE launcher.cpp APPEND PROPERTY OBJECT_DEPENDS "${folder}/bin/tenon")
  string(MAKE_C_IDENTIFIER "tenon_${level}" symbol)
  string(APPEND builds "BUILD(${symbol}, \"${level}\", \"${folder}/bin/tenon\")\n")
endforeach()

file(CONFIGURE OUTPUT builds.inc CONTENT "${builds}")
target_include_directories(tenon-cli PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_features(tenon-cli PRIVATE cxx_std_20)
set_target_properties(tenon-cli PROPERTIES
  OUTPUT_NAME tenon RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
