# Makes the target tenon::compiled, of a library that is installed or that is built here.

function(tenon_add_compiled_target library standard_library)
  add_library(tenon::compiled INTERFACE IMPORTED GLOBAL)
  target_link_libraries(tenon::compiled INTERFACE "${library}" tenon::tenon)
  if(TARGET tenon::onnx)
    target_link_libraries(tenon::compiled INTERFACE tenon::onnx)
  endif()
  target_compile_definitions(tenon::compiled INTERFACE TENON_SEPARATE_COMPILATION
                             TENON_STANDARD_LIBRARY=${standard_library})
endfunction()

# Lets tenon::jit serve beside tenon::compiled. The archive is idle in a header-only program.
function(tenon_link_compiled_jit archive)
  get_target_property(others tenon::jit INTERFACE_LINK_LIBRARIES)
  set_target_properties(tenon::jit PROPERTIES INTERFACE_LINK_LIBRARIES "${archive};${others}")
endfunction()
