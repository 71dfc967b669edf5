# Makes a test of the C++ blocks of a manual page.
#
# A block that starts with `template` or `constexpr` goes at namespace scope. Any other is a list of
# statements, and is run.

function(tenon_write_page_test result page)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${page}")
  file(READ "${page}" rest)
  cmake_path(GET page STEM name)
  set(code "#include <docs/prelude.hpp>\nnamespace {\n")
  string(FIND "${rest}" "```cpp\n" start)
  while(start GREATER_EQUAL 0)
    math(EXPR start "${start} + 7")
    string(SUBSTRING "${rest}" ${start} -1 rest)
    string(FIND "${rest}" "```" length)
    string(SUBSTRING "${rest}" 0 ${length} block)
    if(block MATCHES "^(template|constexpr) ")
      string(APPEND code "${block}")
    else()
      string(APPEND code "TEST_CASE(\"${name}\") { REQUIRE_NOTHROW([] {\n${block}}()); }\n")
    endif()
    string(FIND "${rest}" "```cpp\n" start)
  endwhile()

  set(unit "${PROJECT_BINARY_DIR}/units/docs/${name}.cpp")
  file(CONFIGURE OUTPUT "${unit}" CONTENT "${code}}\n" @ONLY)
  set(${result} "${unit}" PARENT_SCOPE)
endfunction()
