# tenon_add_model(TARGET MODEL.onnx [NAME name] [DIM name=size...] [WEIGHTS_FOLDER folder]
#                 [LIBRARY [STATIC | SHARED]])
#
# Runs `tenon emit` at build time, so that TARGET can include "NAME.hpp", which declares
# NAME::Model and NAME::load_weights. NAME is `model` unless given. If there is no such target, it
# is made, as an interface library to link. Large weights are read at run time from
# NAME.safetensors: in the build folder, unless WEIGHTS_FOLDER says where it will be installed.
#
# With LIBRARY the model is compiled once, into a library that TARGET links, and TARGET includes the
# C header "NAME.h". If there is no such target, the library takes its name.

# Sets `command` to the tenon command, and `needs` to what must be built for it.
function(tenon_find_command command needs)
  set(source "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/..")
  set(built "${CMAKE_BINARY_DIR}/tenon-command")
  if(TENON_COMMAND)
    set(${command} "${TENON_COMMAND}" PARENT_SCOPE)
    set(${needs} "${TENON_COMMAND}" PARENT_SCOPE)
  elseif(TARGET tenon-cli)
    set(${command} tenon-cli PARENT_SCOPE)
    set(${needs} tenon-cli PARENT_SCOPE)
  elseif(EXISTS "${source}/tools/tenon")
    # A build of its own suits the host when cross-compiling, and shares no flags with the project.
    if(NOT TARGET tenon-command)
      include(ExternalProject)
      ExternalProject_Add(tenon-command SOURCE_DIR "${source}" BINARY_DIR "${built}"
        CMAKE_ARGS -DTENON_ARCH=native -DTENON_BUILD_TESTS=OFF -DTENON_WARNINGS_AS_ERRORS=OFF
        BUILD_BYPRODUCTS "${built}/bin/tenon" INSTALL_COMMAND "")
    endif()
    set(${command} "${built}/bin/tenon" PARENT_SCOPE)
    set(${needs} tenon-command PARENT_SCOPE)
  else()
    message(FATAL_ERROR "tenon_add_model needs the tenon command, which is not installed with "
                        "these headers. Set TENON_COMMAND to its path.")
  endif()
endfunction()

# Compiles the emitted model of that name, which is in `folder`, as a library of that type.
function(tenon_add_model_library library type folder name)
  add_library(${library} ${type} "${folder}/${name}.cpp")
  target_include_directories(${library} INTERFACE "$<BUILD_INTERFACE:${folder}>")
  # Its users need none of what Tenon's headers do.
  target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:tenon::tenon>)
  set_target_properties(${library} PROPERTIES POSITION_INDEPENDENT_CODE ON
                        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_compile_options(${library} PRIVATE -O2 -fexceptions
                         $<$<BOOL:${TENON_ARCH}>:-march=${TENON_ARCH}>)
  get_target_property(type ${library} TYPE)
  if(type STREQUAL "SHARED_LIBRARY")
    file(CONFIGURE OUTPUT "${folder}/${name}.map" CONTENT "{ global: @name@_*; local: *; };\n")
    target_link_options(${library} PRIVATE -static-libstdc++ -static-libgcc
                        "LINKER:--version-script=${folder}/${name}.map")
  endif()
endfunction()

# A function keeps the policies that it is defined under. This one lets Ninja read the depfile.
cmake_policy(PUSH)
cmake_policy(SET CMP0116 NEW)

function(tenon_add_model target model)
  cmake_parse_arguments(PARSE_ARGV 2 arg "LIBRARY;STATIC;SHARED" "NAME;WEIGHTS_FOLDER" "DIM")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tenon_add_model does not take: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}-models")
  if(NOT arg_NAME)
    set(arg_NAME model)
  endif()
  if(NOT arg_WEIGHTS_FOLDER)
    set(arg_WEIGHTS_FOLDER "${folder}")
  endif()
  cmake_path(ABSOLUTE_PATH model)
  list(TRANSFORM arg_DIM PREPEND "--dim=")

  tenon_find_command(command needs)
  set(outputs "${folder}/${arg_NAME}.hpp")
  if(arg_LIBRARY)
    list(APPEND outputs "${folder}/${arg_NAME}.h" "${folder}/${arg_NAME}.cpp")
    list(APPEND arg_DIM --library)
  elseif(arg_STATIC OR arg_SHARED)
    message(FATAL_ERROR "tenon_add_model takes STATIC or SHARED only after LIBRARY.")
  endif()
  add_custom_command(OUTPUT ${outputs}
    COMMAND "${command}" emit "${model}" -o "${folder}" --name "${arg_NAME}"
            --weights-folder "${arg_WEIGHTS_FOLDER}" ${arg_DIM}
            --depfile "${folder}/${arg_NAME}.d"
    DEPENDS "${model}" "${needs}" DEPFILE "${folder}/${arg_NAME}.d" VERBATIM)

  if(arg_LIBRARY)
    set(type "")
    if(arg_SHARED)
      set(type SHARED)
    elseif(arg_STATIC)
      set(type STATIC)
    endif()
    if(NOT TARGET ${target})
      tenon_add_model_library(${target} "${type}" "${folder}" ${arg_NAME})
      return()
    endif()
    tenon_add_model_library(${target}-${arg_NAME} "${type}" "${folder}" ${arg_NAME})
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${target}-${arg_NAME})
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES ${target}-${arg_NAME})
    return()
  endif()

  add_custom_target(${target}-${arg_NAME}-header DEPENDS "${folder}/${arg_NAME}.hpp")

  if(NOT TARGET ${target})
    add_library(${target} INTERFACE)
  endif()
  add_dependencies(${target} ${target}-${arg_NAME}-header)
  # By property, which works whichever form of target_link_libraries the target has seen.
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES tenon::tenon)
  target_include_directories(${target} INTERFACE "$<BUILD_INTERFACE:${folder}>")
  get_target_property(type ${target} TYPE)
  if(NOT type STREQUAL "INTERFACE_LIBRARY")
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES tenon::tenon)
    target_include_directories(${target} PRIVATE "${folder}")
  endif()
endfunction()

cmake_policy(POP)
