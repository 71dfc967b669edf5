# How Tenon's own programs are compiled. None of this reaches a project that uses Tenon.

set(TENON_SANITIZE "" CACHE STRING "What to pass as -fsanitize, such as address,undefined")
option(TENON_WARNINGS_AS_ERRORS "Stop at any compiler warning" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20 CACHE STRING "The C++ standard")
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

# The kernels are unrolled and vectorised by hand, so -O3 would only cost compile time.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# For builds that only run tests: quicker to compile, and with every pass verified.
set(CMAKE_CXX_FLAGS_CHECKED -O1)

add_compile_options(-Wall -Wextra $<$<BOOL:${TENON_WARNINGS_AS_ERRORS}>:-Werror>)

if(TENON_SANITIZE)
  add_compile_options(-fsanitize=${TENON_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${TENON_SANITIZE})
endif()

if(TENON_SANITIZE MATCHES fuzzer)
  # Tracing comparisons would take a third of the time.
  add_compile_options(-fno-sanitize-coverage=trace-cmp)
endif()

find_program(TENON_CCACHE ccache)
if(TENON_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With a base directory, several checkouts share their cached objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" "${TENON_CCACHE}")
endif()
