# One program, bench_NAME, for each NAME.cpp.

find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  message(STATUS "Tenon did not find Google Benchmark, so bench/ is left out. Install "
                 "libbenchmark-dev on Debian or Ubuntu, or benchmark from conda-forge.")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(NOT TARGET tenon::jit)
  list(FILTER sources EXCLUDE REGEX "/jit\\.cpp$")
endif()
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(bench_${name} ${source})
  target_include_directories(bench_${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(bench_${name} PRIVATE tenon-internal benchmark::benchmark_main)
endforeach()

if(TARGET bench_jit)
  target_link_libraries(bench_jit PRIVATE tenon-internal-jit)
  target_compile_definitions(bench_jit PRIVATE "TENON_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
endif()

# The comparisons with Eigen and xtensor take minutes to compile, so they are built only by name.
find_package(Eigen3 QUIET NO_MODULE)
find_path(TENON_XTENSOR_INCLUDE_DIR xtensor/xfixed.hpp)
if(Eigen3_FOUND AND TENON_XTENSOR_INCLUDE_DIR)
  add_executable(bench_eager EXCLUDE_FROM_ALL libraries/eager.cpp)
  target_include_directories(bench_eager SYSTEM PRIVATE "${TENON_XTENSOR_INCLUDE_DIR}")
  target_link_libraries(bench_eager PRIVATE tenon::tenon Eigen3::Eigen)
endif()
