file(GLOB sources CONFIGURE_DEPENDS *.cpp)

tenon_find_headers(cli11 HEADER CLI/CLI.hpp DEBIAN libcli11-dev CONDA cli11
                   PACKAGE CLI11 CLI11::CLI11 2.1)
tenon_find_headers(json HEADER nlohmann/json.hpp DEBIAN nlohmann-json3-dev CONDA nlohmann_json
                   PACKAGE nlohmann_json nlohmann_json::nlohmann_json 3.10)

find_package(ZLIB QUIET)
if(NOT ZLIB_FOUND)
  message(FATAL_ERROR "Tenon did not find zlib. Install zlib1g-dev on Debian or Ubuntu, or zlib "
                      "from conda-forge.")
endif()
set_target_properties(ZLIB::ZLIB PROPERTIES IMPORTED_GLOBAL TRUE)

add_executable(tenon-cli ${sources})
set_target_properties(tenon-cli PROPERTIES OUTPUT_NAME tenon)
target_link_libraries(tenon-cli PRIVATE tenon::compiled tenon::cli11 tenon::json ZLIB::ZLIB)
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
set_source_files_properties(command.cpp bench.cpp PROPERTIES COMPILE_OPTIONS -Og)
