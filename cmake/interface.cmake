# The targets that users link: tenon::tenon and tenon::onnx.

add_library(tenon INTERFACE)
add_library(tenon::tenon ALIAS tenon)
target_compile_features(tenon INTERFACE cxx_std_20)
target_include_directories(tenon INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(tenon INTERFACE tenon::hana tenon::xsimd Threads::Threads)

# A declared model is rewritten and planned by constant evaluation, far past the default limits.
target_compile_options(tenon INTERFACE
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fconstexpr-ops-limit=68719476736>
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fconstexpr-loop-limit=2147483647>
  $<$<COMPILE_LANG_AND_ID:CXX,Clang,AppleClang>:-fconstexpr-steps=2147483647>
  $<$<COMPILE_LANG_AND_ID:CXX,Clang,AppleClang>:-fbracket-depth=8192>)

# GCC first collects its garbage at 256 MB, which any program with Tenon passes. It finds little
# then, and forgets the results of constant evaluation. This puts it off until 1 GB.
target_compile_options(tenon INTERFACE
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=524288>)

include(cmake/onnx.cmake)
