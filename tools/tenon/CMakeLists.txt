file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

tenon_find_headers(cli11 HEADER CLI/CLI.hpp DEBIAN libcli11-dev CONDA cli11
                   PACKAGE CLI11 CLI11::CLI11 2.1)
tenon_find_headers(json HEADER nlohmann/json.hpp DEBIAN nlohmann-json3-dev CONDA nlohmann_json
                   PACKAGE nlohmann_json nlohmann_json::nlohmann_json 3.10)

# Not by libzip's own CMake package, which on Debian stops the configuration unless the package of
# its tools is installed too.
tenon_find_headers(zip HEADER zip.h DEBIAN libzip-dev CONDA libzip)
find_library(TENON_ZIP_LIBRARY zip HINTS "${TENON_ZIP_INCLUDE_DIR}/../lib" DOC "libzip")
if(NOT TENON_ZIP_LIBRARY)
  message(FATAL_ERROR "Tenon did not find libzip. Install libzip-dev on Debian or Ubuntu, or libzip "
                      "from conda-forge, or set TENON_ZIP_LIBRARY.")
endif()
target_link_libraries(tenon::zip INTERFACE "${TENON_ZIP_LIBRARY}")

add_executable(tenon-cli ${sources})
set_target_properties(tenon-cli PROPERTIES OUTPUT_NAME tenon UNITY_BUILD ${TENON_JOIN_SOURCES}
                      UNITY_BUILD_BATCH_SIZE 10)
target_link_libraries(tenon-cli PRIVATE tenon::compiled tenon::cli11 tenon::json tenon::zip)
if(TARGET tenon::jit)
  target_link_libraries(tenon-cli PRIVATE tenon::jit)
  target_compile_definitions(tenon-cli PRIVATE TENON_WITH_JIT)
endif()
if(BUILD_SHARED_LIBS)
  include(GNUInstallDirs)
  file(RELATIVE_PATH library "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_target_properties(tenon-cli PROPERTIES INSTALL_RPATH "$ORIGIN/${library}")
endif()

# These only parse arguments and print; optimising CLI11 and JSON would triple their compile time.
set_source_files_properties(command.cpp profile.cpp subcommands/bench.cpp subcommands/versus.cpp
                            PROPERTIES COMPILE_OPTIONS -Og)
