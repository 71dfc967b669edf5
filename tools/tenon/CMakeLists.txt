file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(NOT EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/main.cpp")
  return()
endif()

tenon_find_headers(cli11 HEADER CLI/CLI.hpp DEBIAN libcli11-dev CONDA cli11)
tenon_find_headers(json HEADER nlohmann/json.hpp DEBIAN nlohmann-json3-dev CONDA nlohmann_json)

add_executable(tenon-cli ${sources})
set_target_properties(tenon-cli PROPERTIES OUTPUT_NAME tenon)
target_link_libraries(tenon-cli PRIVATE tenon-compiled tenon::cli11 tenon::json)
