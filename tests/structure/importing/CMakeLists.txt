# A project that gets Tenon only through the library in ../exporting.
cmake_minimum_required(VERSION 3.21)
project(importing LANGUAGES CXX)
find_package(exporting REQUIRED)

file(CONFIGURE OUTPUT user.cpp CONTENT "#include <tenon/io/onnx/proto/fields.hpp>\n")
add_library(user OBJECT "${PROJECT_BINARY_DIR}/user.cpp")
target_link_libraries(user PRIVATE exporting)
