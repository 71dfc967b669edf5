# A project that links the compiled library, from sources with different flags.
cmake_minimum_required(VERSION 3.21)
project(with_library LANGUAGES CXX)

if(CHECKOUT)
  add_subdirectory("${CHECKOUT}" tenon)
else()
  find_package(tenon REQUIRED COMPONENTS compiled)
endif()

add_executable(with_library main.cpp network.cpp)
target_link_libraries(with_library PRIVATE tenon::compiled)
set_source_files_properties(network.cpp PROPERTIES COMPILE_OPTIONS "-march=x86-64-v2;-DNDEBUG")

if(TARGET tenon::jit)
  target_link_libraries(with_library PRIVATE tenon::jit)
  target_compile_definitions(with_library PRIVATE WITH_JIT)
endif()
