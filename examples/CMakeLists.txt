# One program for each NAME/main.cpp.

file(GLOB mains CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */main.cpp)
foreach(main IN LISTS mains)
  cmake_path(GET main PARENT_PATH name)
  add_executable(${name} ${main})
  target_link_libraries(${name} PRIVATE tenon-compiled)
endforeach()
