# A project that can do without Tenon. It prints what a search with the arguments in WANTED finds.
cmake_minimum_required(VERSION 3.21)
set(LANGUAGE CXX CACHE STRING "")
project(optional LANGUAGES ${LANGUAGE})

find_package(tenon QUIET ${WANTED})
set(found "")
foreach(name tenon tenon_onnx tenon_jit)
  if(${name}_FOUND)
    string(APPEND found " ${name}")
  endif()
endforeach()
message("found:${found}")
