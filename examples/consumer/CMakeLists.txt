# A project that uses Tenon: an installed one, or with -DTENON_GIT_URL=..., one that it fetches.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)

if(TENON_GIT_URL)
  set(TENON_GIT_TAG HEAD CACHE STRING "The revision of Tenon to fetch")
  include(FetchContent)
  FetchContent_Declare(tenon GIT_REPOSITORY "${TENON_GIT_URL}" GIT_TAG "${TENON_GIT_TAG}")
  FetchContent_MakeAvailable(tenon)
else()
  find_package(tenon REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE tenon::tenon)
