# A project that has ONNX models turned into C++ as it builds.
cmake_minimum_required(VERSION 3.21)
project(with_model LANGUAGES CXX)
find_package(tenon REQUIRED)

add_executable(with_model main.cpp)
tenon_add_model(with_model "${CASES}/rewrites/batchnorm_after_scaled_gemm/model.onnx")
tenon_add_model(least "${CASES}/dynamic/symbol_may_be_one/model.onnx" NAME least DIM n=1)
target_link_libraries(with_model PRIVATE least)
