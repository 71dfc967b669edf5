# Separate compilation: every .ipp file is compiled once, for the command and the tests to link.
#
# tenon-objects-FOLDER holds the files of one folder, and tenon-compiled those of all.

add_library(tenon-separate INTERFACE)
target_compile_definitions(tenon-separate INTERFACE TENON_SEPARATE_COMPILATION)
target_link_libraries(tenon-separate INTERFACE tenon::onnx)

# Writes the translation unit for one .ipp file, given as a path under include/tenon.
function(tenon_write_unit result implementation)
  string(REGEX REPLACE "\\.ipp$" "" stem "${implementation}")
  set(text "#include <tenon/${stem}.ipp>\n")
  if(EXISTS "${PROJECT_SOURCE_DIR}/include/tenon/${stem}.hpp")
    string(PREPEND text "#include <tenon/${stem}.hpp>\n")
  endif()
  set(unit "${PROJECT_BINARY_DIR}/units/${stem}.cpp")
  file(CONFIGURE OUTPUT "${unit}" CONTENT "${text}")
  set(${result} "${unit}" PARENT_SCOPE)
endfunction()

# A static library needs at least one source.
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/units/empty.cpp" CONTENT "")
add_library(tenon-compiled STATIC "${PROJECT_BINARY_DIR}/units/empty.cpp")
target_link_libraries(tenon-compiled PUBLIC tenon-separate)

file(GLOB_RECURSE implementations CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/include/tenon"
     "${PROJECT_SOURCE_DIR}/include/tenon/*.ipp")
foreach(implementation IN LISTS implementations)
  string(REGEX MATCH "^[^/.]+" folder "${implementation}")
  if(NOT TARGET tenon-objects-${folder})
    add_library(tenon-objects-${folder} OBJECT)
    target_link_libraries(tenon-objects-${folder} PUBLIC tenon-separate)
    target_link_libraries(tenon-compiled PRIVATE tenon-objects-${folder})
  endif()
  tenon_write_unit(unit "${implementation}")
  target_sources(tenon-objects-${folder} PRIVATE "${unit}")
endforeach()
