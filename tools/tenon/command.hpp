// How a subcommand declares its arguments. Only command.cpp includes CLI11, which is slow to build.
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace CLI {
class App;
class Option;
} // namespace CLI

namespace tool {

enum ExitStatus : unsigned char { done = 0, bad_input = 1, wrong_call = 2 };

/// A wrong call, as opposed to a bad model or input.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Argument {
public:
  explicit Argument(CLI::Option* option) : option_(option) {}

  Argument required() const;
  Argument optional() const;
  /// For a list option: takes all the values that follow it.
  Argument several() const;
  Argument one_of(const std::vector<std::string>& choices) const;
  Argument between(double lowest, double highest) const;

private:
  CLI::Option* option_;
};

/// In `add`, `names` is "-o,--output" or a positional argument's name, and `kind` stands for the
/// value in the help text. A list option takes one value each time it is given.
class Command {
public:
  Command(CLI::App* app, ExitStatus* status) : app_(app), status_(status) {}

  Command subcommand(const std::string& name, const std::string& summary) const;

  template <class T>
  Argument add(const std::string& names, const std::string& kind, T& value,
               const std::string& help) const;
  void flag(const std::string& names, bool& value, const std::string& help) const;

  /// Makes the options that `add` fills in, and has `run` called with them after parsing.
  template <class Options> Options& runs(ExitStatus (*run)(const Options&)) const {
    const auto options = std::make_shared<Options>();
    on_run([run, options] { return run(*options); });
    return *options;
  }

private:
  void on_run(const std::function<ExitStatus()>& run) const;

  CLI::App* app_;
  ExitStatus* status_;
};

/// Parses the arguments, runs the chosen subcommand, and reports any error.
ExitStatus dispatch(int argc, char** argv, void (*define)(const Command& tenon));

} // namespace tool
