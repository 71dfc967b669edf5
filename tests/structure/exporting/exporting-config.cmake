include(CMakeFindDependencyMacro)
find_dependency(tenon COMPONENTS onnx)
include("${CMAKE_CURRENT_LIST_DIR}/targets.cmake")
