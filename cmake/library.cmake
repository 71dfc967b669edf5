# Separate compilation: every .ipp file is compiled once, for the command and the tests to link.
#
# tenon-objects-FOLDER holds the files of one folder, and tenon-compiled those of all but jit/,
# which needs LLVM. tenon-compiled-jit adds that, and TENON_WITH_JIT, where there is one.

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
set(jit_implementations ${implementations})
list(FILTER jit_implementations INCLUDE REGEX "^jit/")
list(FILTER implementations EXCLUDE REGEX "^jit/")
foreach(implementation IN LISTS implementations)
  string(REGEX MATCH "^[^/.]+" folder "${implementation}")
  if(NOT TARGET tenon-objects-${folder})
    add_library(tenon-objects-${folder} OBJECT)
    target_link_libraries(tenon-objects-${folder} PUBLIC tenon-separate)
    # Rules out, for every loop, the fault that core/keep_stores.hpp describes.
    target_compile_options(tenon-objects-${folder} PRIVATE
                           $<$<CXX_COMPILER_ID:GNU>:-fno-delete-null-pointer-checks>)
    target_link_libraries(tenon-compiled PRIVATE tenon-objects-${folder})
  endif()
  tenon_write_unit(unit "${implementation}")
  target_sources(tenon-objects-${folder} PRIVATE "${unit}")
endforeach()

add_library(tenon-compiled-jit STATIC "${PROJECT_BINARY_DIR}/units/empty.cpp")
target_link_libraries(tenon-compiled-jit PUBLIC tenon-compiled)
if(TARGET tenon::jit)
  target_link_libraries(tenon-compiled-jit PUBLIC tenon::jit)
  target_compile_definitions(tenon-compiled-jit INTERFACE TENON_WITH_JIT)
  foreach(implementation IN LISTS jit_implementations)
    tenon_write_unit(unit "${implementation}")
    target_sources(tenon-compiled-jit PRIVATE "${unit}")
  endforeach()
  # LLVM takes far longer over the IR than this does to write it.
  set_source_files_properties("${PROJECT_BINARY_DIR}/units/jit/routines.cpp"
                              PROPERTIES COMPILE_OPTIONS -Og)
endif()
