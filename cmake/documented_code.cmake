# Makes a test of the C++ blocks of a manual page.
#
# A block's leading #include lines go to the top. Then a block that starts with `template`,
# `struct`, `constexpr` or `const bool` (a benchmark) goes at namespace scope. Any other is a list of
# statements, and is run in the `ReadersFolder` of tests/docs/prelude.hpp. If it has a comment
# `// prints TEXT, ...`, where TEXT ends in a bracket, that must be all that it prints.

# Sets `result` to the translation unit, or to nothing if the page has no C++.
function(tenon_write_page_test result page)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${page}")
  file(READ "${page}" rest)
  cmake_path(GET page STEM name)
  string(FIND "${rest}" "```cpp\n" start)
  if(start EQUAL -1)
    set(${result} "" PARENT_SCOPE)
    return()
  endif()

  set(includes "")
  set(code "")
  while(start GREATER_EQUAL 0)
    math(EXPR start "${start} + 7")
    string(SUBSTRING "${rest}" ${start} -1 rest)
    string(FIND "${rest}" "```" length)
    string(SUBSTRING "${rest}" 0 ${length} block)
    if(block MATCHES "^((#include[^\n]*\n+)+)(.*)")
      string(APPEND includes "${CMAKE_MATCH_1}")
      set(block "${CMAKE_MATCH_3}")
    endif()
    if(block MATCHES "^(template|struct|constexpr|const bool) ")
      string(APPEND code "${block}")
    elseif(block MATCHES "// prints ([^\n]*\\]),")
      string(APPEND code "TEST_CASE_FIXTURE(ReadersFolder, \"${name}\") {\n"
             "  const std::string printed = printed_by([] {\n${block}});\n"
             "  CHECK(printed == \"${CMAKE_MATCH_1}\\n\");\n}\n")
    else()
      string(APPEND code
        "TEST_CASE_FIXTURE(ReadersFolder, \"${name}\") { REQUIRE_NOTHROW([] {\n${block}}()); }\n")
    endif()
    string(FIND "${rest}" "```cpp\n" start)
  endwhile()

  if(code MATCHES "TEST_CASE")
    string(APPEND includes "#include <docs/prelude.hpp>\n")
  endif()
  set(unit "${PROJECT_BINARY_DIR}/units/docs/${name}.cpp")
  file(CONFIGURE OUTPUT "${unit}"
       CONTENT "${includes}using namespace tenon;\nnamespace {\n${code}}\n" @ONLY)
  set(${result} "${unit}" PARENT_SCOPE)
endfunction()
