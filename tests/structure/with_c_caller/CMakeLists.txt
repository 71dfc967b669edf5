# A C program that calls a model which was compiled once, into a library of the given TYPE.
cmake_minimum_required(VERSION 3.21)
project(with_c_caller LANGUAGES C CXX)
find_package(tenon REQUIRED)

add_executable(with_c_caller main.c)
tenon_add_model(with_c_caller "${CASES}/dynamic/symbol_may_be_one/model.onnx" NAME least DIM n=1
                LIBRARY ${TYPE})

# A streamed model has more functions, which a shared library must export too.
if(STREAMED)
  add_executable(with_stream stream.c)
  tenon_add_model(with_stream "${STREAMED}" NAME blocks LIBRARY ${TYPE})
endif()
