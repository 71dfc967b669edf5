# Two shared libraries in one program, each with a compiled model of the default name.
cmake_minimum_required(VERSION 3.21)
project(with_namesakes LANGUAGES C CXX)
find_package(tenon REQUIRED)

add_executable(with_namesakes main.c)
foreach(size 1 2)
  add_library(of_${size} SHARED part.c)
  target_compile_definitions(of_${size} PRIVATE PART=second_row_of_${size})
  tenon_add_model(of_${size} "${CASES}/dynamic/symbol_may_be_one/model.onnx" DIM n=${size} LIBRARY)
  target_link_libraries(with_namesakes PRIVATE of_${size})
endforeach()
