# One program for each folder of sources: test_io_onnx for io/onnx. They mirror include/tenon.

tenon_find_headers(doctest HEADER doctest/doctest.h DEBIAN doctest-dev CONDA doctest
                   PACKAGE doctest doctest::doctest 2.4.9)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(tenon-test-support STATIC ${support_sources})
target_include_directories(tenon-test-support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(tenon-test-support PUBLIC tenon-separate tenon::doctest)
target_compile_definitions(tenon-test-support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_compile_options(tenon-test-support PRIVATE -O0)
set_source_files_properties(support/paths.cpp PROPERTIES COMPILE_DEFINITIONS
  "TENON_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";TENON_BUILD_DIR=\"${PROJECT_BINARY_DIR}\"")

# Tests elsewhere only drive the compiled library, and build far sooner unoptimised.
set(optimised_folders core simd kernels exec/model)

function(tenon_add_test_folder folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  string(REPLACE / _ name "${folder}")
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE tenon-test-support tenon-internal)
  if(folder IN_LIST optimised_folders)
    target_compile_options(test_${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  else()
    target_compile_options(test_${name} PRIVATE -O0)
  endif()
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

file(GLOB_RECURSE folders CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp)
list(TRANSFORM folders REPLACE "/[^/]*$" "")
list(REMOVE_DUPLICATES folders)
list(FILTER folders EXCLUDE REGEX "^(support|compile_fail|structure)|/(data|libfuzzer|mpi)$")
if(NOT TARGET tenon::jit)
  list(REMOVE_ITEM folders jit)
endif()
if(NOT TENON_BUILD_COMMAND)
  list(REMOVE_ITEM folders command fuzz)
endif()
foreach(folder IN LISTS folders)
  tenon_add_test_folder(${folder})
endforeach()

foreach(program test_jit test_io_onnx test_command)
  if(TARGET ${program})
    target_link_libraries(${program} PRIVATE tenon-internal-jit)
  endif()
endforeach()

# ARM's dot products are an extension, which the other tests are built without.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64 AND CMAKE_CROSSCOMPILING_EMULATOR)
  add_executable(test_dot_products kernels/integer.cpp kernels/narrow_gemm.cpp support/main.cpp)
  target_include_directories(test_dot_products PRIVATE .)
  target_link_libraries(test_dot_products PRIVATE tenon::tenon tenon::doctest)
  target_compile_options(test_dot_products PRIVATE -march=armv8.2-a+dotprod)
  add_test(NAME dot_products COMMAND test_dot_products)
endif()

# A cross build, which has no libzip for the command, ends here.
if(NOT TENON_BUILD_COMMAND)
  return()
endif()

set(npz_reader "${PROJECT_SOURCE_DIR}/tools/tenon/npz.cpp")
target_sources(test_fuzz PRIVATE "${npz_reader}")
target_link_libraries(test_fuzz PRIVATE tenon::zip)
if(TENON_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer fuzz/libfuzzer/entry.cpp fuzz/targets.cpp "${npz_reader}")
  target_link_libraries(fuzzer PRIVATE tenon-internal tenon::zip -fsanitize=fuzzer)
endif()

# The command's tests also run a program that it has emitted.
set(emitted "${CMAKE_CURRENT_BINARY_DIR}/emitted")
set(emitted_model "${CMAKE_CURRENT_SOURCE_DIR}/cases/emit/many_operators/model.onnx")
add_custom_command(OUTPUT "${emitted}/main.cpp" "${emitted}/model.hpp"
  COMMAND tenon-cli emit "${emitted_model}" -o "${emitted}" --with-main
  DEPENDS tenon-cli "${emitted_model}" VERBATIM)
add_executable(emitted_program "${emitted}/main.cpp")
target_link_libraries(emitted_program PRIVATE tenon::tenon)
target_compile_options(emitted_program PRIVATE -O0)
add_dependencies(test_command tenon-cli emitted_program)

# They also hold an emitted model, and link a shared library with another of the same name.
add_library(other_policy SHARED command/data/other_policy.cpp)
target_compile_options(other_policy PRIVATE -O0)
tenon_add_model(other_policy train/data/retrained.onnx NAME policy)
tenon_add_model(test_command train/data/policy.onnx NAME policy)
target_link_libraries(test_command PRIVATE other_policy)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_CXX_FOUND)
  add_executable(test_mpi train/mpi/two_ranks.cpp)
  target_link_libraries(test_mpi PRIVATE tenon-internal MPI::MPI_CXX)
  target_compile_options(test_mpi PRIVATE -O0)
  add_test(NAME mpi COMMAND "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:test_mpi>)
  # For Open MPI: shared memory only, on any number of cores, and as root in a container.
  set_tests_properties(mpi PROPERTIES TIMEOUT 120 ENVIRONMENT
    "OMPI_MCA_pml=ob1;OMPI_MCA_btl=self,vader;OMPI_MCA_rmaps_base_oversubscribe=1;OMPI_ALLOW_RUN_AS_ROOT=1;OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1")
else()
  add_test(NAME mpi COMMAND "${CMAKE_COMMAND}" -E echo "MPI is missing: install libopenmpi-dev and openmpi-bin")
  set_tests_properties(mpi PROPERTIES SKIP_REGULAR_EXPRESSION "MPI is missing")
endif()

file(GLOB cases CONFIGURE_DEPENDS cases/*/*/model.onnx)
list(TRANSFORM cases REPLACE "/model.onnx$" "")
set(backends kernels reference)
if(TARGET tenon::jit)
  list(APPEND backends auto jit)
endif()
foreach(backend IN LISTS backends)
  add_test(NAME cases.${backend} COMMAND tenon-cli check --floor 1e-5 --backend ${backend} ${cases})
endforeach()

# The tests below run the compiler themselves, as a user without CMake would.
set(compiler "${CMAKE_CXX_COMPILER}" -std=c++20 "-I${PROJECT_SOURCE_DIR}/include")
if(tenon_test_arch)
  list(APPEND compiler -march=${tenon_test_arch})
endif()
foreach(folder "${TENON_HANA_INCLUDE_DIR}" "${TENON_XSIMD_INCLUDE_DIR}"
               "${TENON_PROTOZERO_INCLUDE_DIR}")
  if(NOT folder IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    list(APPEND compiler "-isystem${folder}")
  endif()
endforeach()
if(TARGET tenon::jit)
  get_target_property(llvm_headers tenon::jit INTERFACE_INCLUDE_DIRECTORIES)
  list(APPEND compiler "-idirafter${llvm_headers}")
endif()
set(structure "${CMAKE_CURRENT_SOURCE_DIR}/structure")

add_test(NAME layering COMMAND "${structure}/layering.sh" "${PROJECT_SOURCE_DIR}/include")
add_test(NAME simd_layer COMMAND "${structure}/simd_layer.sh" "${PROJECT_SOURCE_DIR}/include" ${compiler})
add_test(NAME headers COMMAND "${structure}/headers.sh" "${PROJECT_SOURCE_DIR}/include" ${compiler})
set_tests_properties(headers PROPERTIES COST 100)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_test(NAME kept_stores COMMAND "${structure}/kept_stores.sh" ${compiler})
  add_test(NAME warm_callers COMMAND "${structure}/warm_callers.sh" ${compiler})
endif()

file(GLOB wrong_programs CONFIGURE_DEPENDS compile_fail/*.cpp)
foreach(program IN LISTS wrong_programs)
  cmake_path(GET program STEM name)
  add_test(NAME compile_fail.${name}
           COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/compile_fail/check.sh" "${program}" ${compiler})
endforeach()

include("${PROJECT_SOURCE_DIR}/cmake/documented_code.cmake")
add_executable(test_docs)
target_link_libraries(test_docs PRIVATE tenon-test-support tenon-internal)
target_compile_options(test_docs PRIVATE -O0)
tenon_add_model(test_docs "${PROJECT_SOURCE_DIR}/examples/fashion_mnist/model.onnx")
add_test(NAME docs COMMAND test_docs)

file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/docs/*.md")
# tests/python/test_manual.py follows the tutorial and the guides.
list(FILTER pages EXCLUDE REGEX "/(jit|benchmarks|tutorial|guides)\\.md$")
foreach(page "${PROJECT_SOURCE_DIR}/README.md" ${pages})
  tenon_write_page_test(unit "${page}")
  target_sources(test_docs PRIVATE ${unit})
endforeach()

# The pages on the JIT and on benchmarks need libraries that are optional.
if(TARGET tenon::jit)
  tenon_write_page_test(unit "${PROJECT_SOURCE_DIR}/docs/jit.md")
  target_sources(test_jit PRIVATE "${unit}")
  set_source_files_properties("${unit}" PROPERTIES COMPILE_OPTIONS "-include;tenon/jit.hpp")
endif()
find_package(benchmark QUIET)
if(benchmark_FOUND)
  tenon_write_page_test(unit "${PROJECT_SOURCE_DIR}/docs/benchmarks.md")
  add_executable(test_documented_benchmarks "${unit}")
  target_link_libraries(test_documented_benchmarks PRIVATE tenon-internal benchmark::benchmark_main)
  target_compile_options(test_documented_benchmarks PRIVATE -O0)
  add_test(NAME docs.benchmarks COMMAND test_documented_benchmarks --benchmark_min_time=0.001)
  set_tests_properties(docs.benchmarks PROPERTIES FAIL_REGULAR_EXPRESSION "ERROR OCCURRED")
endif()

add_test(NAME example.pagerank
         COMMAND pagerank "${CMAKE_CURRENT_SOURCE_DIR}/cases/dynamic/pagerank_loop/model.onnx")

add_executable(test_flags structure/flags/main.cpp)
set_target_properties(test_flags PROPERTIES CXX_STANDARD 23)
target_link_libraries(test_flags PRIVATE tenon::tenon)
target_compile_options(test_flags PRIVATE -ffast-math -fno-exceptions -fno-rtti
                       $<$<CXX_COMPILER_ID:Clang>:-Wno-nan-infinity-disabled>)
add_test(NAME flags COMMAND test_flags)
add_test(NAME example.own_kernel COMMAND own_kernel)
set_tests_properties(example.own_kernel PROPERTIES
  PASS_REGULAR_EXPRESSION "hasty is wrong.*runs gemm vectorised.*gradients are right"
  FAIL_REGULAR_EXPRESSION "(plain|vectorised) is wrong")
add_test(NAME example.decoder_block COMMAND decoder_block)
add_test(NAME example.kalman_filter COMMAND kalman_filter)
add_test(NAME example.own_rule COMMAND own_rule)
set_tests_properties(example.own_rule PROPERTIES PASS_REGULAR_EXPRESSION "picks \\[1\\].*fired 1 time")

if(tenon_test_level)
  get_property(tests DIRECTORY PROPERTY TESTS)
  set_property(TEST ${tests} APPEND PROPERTY ENVIRONMENT TENON_ARCH=${tenon_test_arch})
endif()
