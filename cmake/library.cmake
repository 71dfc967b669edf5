# The compiled library: every .ipp file, compiled once. Those that depend on the instruction set are
# compiled once for each level; see core/compiler/levels.hpp. Nothing is built unless something
# links it.
#
#   tenon-compiled        libtenon, behind tenon::compiled
#   tenon-compiled-jit    libtenon-jit, behind tenon::jit when tenon::compiled is in use

include(CheckCXXSourceCompiles)
include(cmake/compiled.cmake)

set(TENON_ARCH "" CACHE STRING
    "The one -march to build for, such as native or armv8-a; empty to pick at start-up")
set(TENON_PORTABLE_LEVELS "x86-64-v4;x86-64-v3;x86-64" CACHE STRING
    "The x86-64 levels to pick from at start-up")
option(TENON_PORTABLE "Pick at start-up even if TENON_ARCH is set" OFF)

set(tenon_x86_levels "" x86-64 x86-64-v2 x86-64-v3 x86-64-v4) # by number
set(tenon_levels 0)
set(tenon_common_arch "${TENON_ARCH}")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64)$" AND (TENON_PORTABLE OR NOT TENON_ARCH))
  set(tenon_levels "")
  set(tenon_common_arch x86-64)
  foreach(name IN LISTS TENON_PORTABLE_LEVELS)
    list(FIND tenon_x86_levels "${name}" level)
    if(level LESS 1)
      message(FATAL_ERROR "TENON_PORTABLE_LEVELS has ${name}. It takes x86-64, x86-64-v2, x86-64-v3 "
                          "and x86-64-v4; for any other -march, set TENON_ARCH.")
    endif()
    list(APPEND tenon_levels ${level})
  endforeach()
  list(SORT tenon_levels ORDER DESCENDING)
endif()

# Which standard library these flags give, as core/compiler/target.hpp numbers them.
foreach(tenon_standard_library RANGE 3)
  set(CMAKE_REQUIRED_QUIET ON)
  check_cxx_source_compiles("#define TENON_STANDARD_LIBRARY ${tenon_standard_library}
    #include \"${PROJECT_SOURCE_DIR}/include/tenon/core/compiler/target.hpp\"
    int main() {}" tenon_has_it)
  set(found "${tenon_has_it}")
  unset(tenon_has_it CACHE)
  if(found)
    set(TENON_STANDARD_LIBRARY ${tenon_standard_library})
    break()
  endif()
endforeach()

# Most of what a translation unit costs is the operators and rules that it has in common with the
# others, so the files are joined into a few. The first pattern that matches names a file's unit.
option(TENON_JOIN_SOURCES "Build the library from a few large units: far quicker, but not after an edit" ON)
set(tenon_units "io" "kernels/(conv|gemm)" "kernels" "exec|sparsify|bench" "jit/codegen" "")

# What a declared model can call is an object of its own, so that its program links no more.
set(tenon_base "core|ir|ops|exec/(model|held_state|sparse_weights|block_adapter)"
               "io/(file|npy|output_file|safetensors)")
list(JOIN tenon_base "|" tenon_base)

# Writes the translation units, and sorts them into tenon_{library,jit}_{base,common,level}.
file(GLOB_RECURSE implementations CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/include/tenon"
     "${PROJECT_SOURCE_DIR}/include/tenon/*.ipp")
set(written_units "")
foreach(implementation IN LISTS implementations)
  string(REGEX REPLACE "\\.ipp$" "" stem "${implementation}")
  file(STRINGS "${PROJECT_SOURCE_DIR}/include/tenon/${implementation}" is_for_a_level
       REGEX "TENON_ISA|TENON_LEVEL" LIMIT_COUNT 1)
  set(part library)
  if(stem MATCHES "^jit/")
    set(part jit)
  endif()
  set(kind common)
  if(is_for_a_level)
    set(kind level)
  elseif(stem MATCHES "^(${tenon_base})")
    set(kind base)
  endif()
  set(unit "${stem}")
  if(TENON_JOIN_SOURCES AND kind STREQUAL "base")
    set(unit base)
  elseif(TENON_JOIN_SOURCES)
    foreach(pattern IN LISTS tenon_units)
      if(stem MATCHES "^(${pattern})")
        string(MAKE_C_IDENTIFIER "${part}_${kind}_${pattern}" unit)
        break()
      endif()
    endforeach()
  endif()
  if(NOT unit IN_LIST written_units)
    list(APPEND written_units "${unit}")
    list(APPEND tenon_${part}_${kind} "${PROJECT_BINARY_DIR}/units/${unit}.cpp")
    set(text_of_${unit} "")
  endif()
  if(EXISTS "${PROJECT_SOURCE_DIR}/include/tenon/${stem}.hpp")
    string(APPEND text_of_${unit} "#include <tenon/${stem}.hpp>\n")
  endif()
  string(APPEND text_of_${unit} "#include <tenon/${stem}.ipp>\n")
  # LLVM takes far longer over the IR than this does to write it.
  if(stem MATCHES "^jit/codegen")
    set_source_files_properties("${PROJECT_BINARY_DIR}/units/${unit}.cpp" PROPERTIES COMPILE_OPTIONS -Og)
  endif()
endforeach()
foreach(unit IN LISTS written_units)
  file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/units/${unit}.cpp" CONTENT "${text_of_${unit}}")
endforeach()

# Makes the object library NAME, and the sealed object NAME.o.
function(tenon_add_objects name arch)
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${ARGN})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF
                        CXX_VISIBILITY_PRESET default INTERPROCEDURAL_OPTIMIZATION OFF)
  target_link_libraries(${name} PRIVATE tenon::onnx)
  target_compile_definitions(${name} PRIVATE TENON_SEPARATE_COMPILATION)
  target_compile_options(${name} PRIVATE $<$<BOOL:${arch}>:-march=${arch}>
    -fno-semantic-interposition $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
  if(NOT PROJECT_IS_TOP_LEVEL)
    # Fast and right whatever the project's flags, in a Debug build too.
    target_compile_options(${name} PRIVATE -O2 -fno-fast-math -fexceptions -frtti -fno-lto -w)
  endif()
  set(script "${PROJECT_SOURCE_DIR}/cmake/seal.cmake")
  add_custom_command(OUTPUT "${PROJECT_BINARY_DIR}/${name}.o"
    COMMAND "${CMAKE_COMMAND}" "-DLINKER=${CMAKE_LINKER}" "-DNM=${CMAKE_NM}"
            "-DOBJCOPY=${CMAKE_OBJCOPY}" "-DOBJECTS=$<TARGET_OBJECTS:${name}>"
            "-DOUTPUT=${PROJECT_BINARY_DIR}/${name}.o" -P "${script}"
    DEPENDS ${name} $<TARGET_OBJECTS:${name}> "${script}" VERBATIM)
endfunction()

# Makes the library NAME of the objects tenon-PART-common and tenon-PART-LEVEL, and any base.
function(tenon_add_library name part type)
  tenon_add_objects(tenon-${part}-common "${tenon_common_arch}" ${tenon_${part}_common})
  set(pieces common ${tenon_levels})
  if(tenon_${part}_base)
    tenon_add_objects(tenon-${part}-base "${tenon_common_arch}" ${tenon_${part}_base})
    list(APPEND pieces base)
  endif()
  if(tenon_levels)
    list(JOIN tenon_levels "," listed)
    target_compile_definitions(tenon-${part}-common PRIVATE TENON_LEVELS=${listed})
  endif()
  foreach(level IN LISTS tenon_levels)
    set(arch "${TENON_ARCH}")
    if(level)
      list(GET tenon_x86_levels ${level} arch)
    endif()
    tenon_add_objects(tenon-${part}-${level} "${arch}" ${tenon_${part}_level})
    target_compile_definitions(tenon-${part}-${level} PRIVATE TENON_LEVEL=${level}
                               $<$<STREQUAL:${part},library>:TENON_EXTERN_KERNELS>)
  endforeach()
  add_library(${name} ${type} EXCLUDE_FROM_ALL)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  foreach(piece IN LISTS pieces)
    target_sources(${name} PRIVATE "${PROJECT_BINARY_DIR}/tenon-${part}-${piece}.o")
    if(part STREQUAL "jit")
      target_include_directories(tenon-jit-${piece} SYSTEM PRIVATE "${tenon_llvm_headers}")
    endif()
  endforeach()
endfunction()

tenon_add_library(tenon-compiled library "")
set_target_properties(tenon-compiled PROPERTIES OUTPUT_NAME tenon VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_libraries(tenon-compiled PRIVATE Threads::Threads)
tenon_add_compiled_target(tenon-compiled ${TENON_STANDARD_LIBRARY})

if(NOT TARGET tenon::jit)
  return()
endif()

# It is always static, so that only a program that uses it needs LLVM.
get_target_property(tenon_llvm_headers tenon::jit INTERFACE_INCLUDE_DIRECTORIES)
tenon_add_library(tenon-compiled-jit jit STATIC)
set_target_properties(tenon-compiled-jit PROPERTIES OUTPUT_NAME tenon-jit)
target_link_libraries(tenon-compiled-jit INTERFACE tenon-compiled)

# Whether any target of that folder, or of one below it, links tenon::compiled.
function(tenon_find_compiled_user result folder)
  get_property(targets DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(private TARGET ${target} PROPERTY LINK_LIBRARIES)
    get_property(public TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES)
    if("${private};${public}" MATCHES "tenon::compiled")
      set(found TRUE)
    endif()
  endforeach()
  get_property(folders DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
  foreach(below IN LISTS folders)
    tenon_find_compiled_user(found "${below}")
  endforeach()
  set(${result} "${found}" PARENT_SCOPE)
endfunction()

# A project that uses the JIT header-only must not wait for the library, so this waits for the end.
function(tenon_link_compiled_jit_if_used)
  set(found FALSE)
  tenon_find_compiled_user(found "${CMAKE_SOURCE_DIR}")
  if(found)
    tenon_link_compiled_jit(tenon-compiled-jit)
  endif()
endfunction()
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL tenon_link_compiled_jit_if_used)
