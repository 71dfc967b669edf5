# tenon-internal and tenon-internal-jit: the library as the tests, examples and benchmarks link it.
# One level is left unsealed, so that they can reach into it and share its kernels. They are built
# for that level, tenon_test_arch, and the tests make the library pick it.

list(GET tenon_levels 0 tenon_test_level)
if(3 IN_LIST tenon_levels)
  set(tenon_test_level 3)
endif()
set(tenon_test_arch "${TENON_ARCH}")
if(tenon_test_level)
  list(GET tenon_x86_levels ${tenon_test_level} tenon_test_arch)
endif()

add_library(tenon-separate INTERFACE)
target_compile_definitions(tenon-separate INTERFACE TENON_SEPARATE_COMPILATION TENON_EXTERN_KERNELS)
target_link_libraries(tenon-separate INTERFACE tenon::onnx)

function(tenon_add_internal_library name part sealed)
  add_library(${name} STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:tenon-${part}-common>
              $<TARGET_OBJECTS:tenon-${part}-${tenon_test_level}>)
  foreach(level IN LISTS tenon_levels)
    if(NOT level EQUAL tenon_test_level)
      target_sources(${name} PRIVATE "${PROJECT_BINARY_DIR}/tenon-${part}-${level}.o")
      add_dependencies(${name} ${sealed}) # which seals it
    endif()
  endforeach()
endfunction()

tenon_add_internal_library(tenon-internal library tenon-compiled)
target_sources(tenon-internal PRIVATE $<TARGET_OBJECTS:tenon-library-base>)
target_link_libraries(tenon-internal PUBLIC tenon-separate)

if(TARGET tenon::jit)
  tenon_add_internal_library(tenon-internal-jit jit tenon-compiled-jit)
  get_target_property(llvm tenon::jit INTERFACE_LINK_LIBRARIES)
  target_link_libraries(tenon-internal-jit PUBLIC tenon-internal ${llvm})
  target_include_directories(tenon-internal-jit SYSTEM PUBLIC "${tenon_llvm_headers}")
  target_compile_definitions(tenon-internal-jit INTERFACE TENON_WITH_JIT)
else()
  add_library(tenon-internal-jit ALIAS tenon-internal)
endif()

if(tenon_test_arch)
  add_compile_options(-march=${tenon_test_arch})
endif()
