// Runs the built `tenon` command as a user would.
#pragma once

#include <cstdlib>
#include <string>
#include <vector>

#include <doctest/doctest.h>
#include <sys/wait.h>

#include "support/paths.hpp"

namespace command {

struct Result {
  int status = -1; ///< the shell's, so above 128 after a signal
  std::string out;
  std::string err;
};

inline std::string shell_quoted(const std::string& word) {
  std::string text = "'";
  for (const char c : word) text += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return text + "'";
}

inline Result run_program(const std::string& program, const std::vector<std::string>& arguments) {
  const support::ScratchFolder folder;
  std::string line = shell_quoted(program);
  for (const std::string& argument : arguments) line += ' ' + shell_quoted(argument);
  line += " >" + shell_quoted(folder.path("out")) + " 2>" + shell_quoted(folder.path("err"));
  const int status = std::system(line.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, support::read_file(folder.path("out")),
          support::read_file(folder.path("err"))};
}

inline Result run_tenon(const std::vector<std::string>& arguments) {
  return run_program(support::build_path("bin/tenon"), arguments);
}

inline std::string case_path(const std::string& relative) {
  return support::source_path("tests/cases/" + relative);
}

inline void check_holds(const std::string& text, const std::string& part) {
  CHECK_MESSAGE(text.find(part) != std::string::npos, "'", part, "' is not in: ", text);
}

/// Returns the standard output.
inline std::string succeeds(const std::vector<std::string>& arguments) {
  const Result result = run_tenon(arguments);
  REQUIRE_MESSAGE(result.status == 0, result.err);
  return result.out;
}

inline void check_fails(const std::vector<std::string>& arguments, int status,
                        const std::string& cause) {
  const Result result = run_tenon(arguments);
  CHECK_MESSAGE(result.status == status, result.err);
  check_holds(result.err, cause);
}

} // namespace command
