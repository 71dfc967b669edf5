#include "command.hpp"

#include <iostream>
#include <new>

#include <CLI/CLI.hpp>

#include <tenon/core/memory_limit.hpp>

namespace tool {
namespace {

void add_version_flag(CLI::App& app) {
  app.set_version_flag("--version", std::string("tenon ") + tenon::version);
}

void add_memory_option(CLI::App& app) {
  const auto set_limit = [](int megabytes) {
    tenon::set_memory_limit(tenon::Index{megabytes} * 1'000'000);
  };
  app.add_option_function<int>("--max-memory", set_limit,
                               "Refuse to hold more megabytes of tensors than this")
      ->type_name("MB")
      ->check(CLI::PositiveNumber.description(""));
}

ExitStatus report(ExitStatus status, const std::string& message) {
  std::cout.flush();
  std::cerr << "tenon: " << message << '\n';
  if (status == wrong_call) std::cerr << "Run with --help for the arguments.\n";
  return status;
}

} // namespace

Argument Argument::required() const { return Argument(option_->required()); }
Argument Argument::optional() const { return Argument(option_->required(false)); }
Argument Argument::several() const { return Argument(option_->allow_extra_args()); }

Argument Argument::one_of(const std::vector<std::string>& choices) const {
  return Argument(option_->check(CLI::IsMember(choices).description("")));
}

Argument Argument::between(double lowest, double highest) const {
  // CLI::Range lets NaN through.
  return Argument(option_->check([=](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    std::ostringstream fault;
    if (!(value >= lowest && value <= highest))
      fault << text << " is not a number from " << lowest << " to " << highest;
    return fault.str();
  }));
}

Command Command::subcommand(const std::string& name, const std::string& summary) const {
  CLI::App* const app = app_->add_subcommand(name, summary);
  add_version_flag(*app);
  add_memory_option(*app);
  return {app, status_};
}

template <class T>
Argument Command::add(const std::string& names, const std::string& kind, T& value,
                      const std::string& help) const {
  CLI::Option* const option = app_->add_option(names, value, help)->type_name(kind);
  if (names.starts_with('-')) option->allow_extra_args(false);
  return Argument(option);
}

using Word = const std::string&;
template Argument Command::add(Word, Word, int&, Word) const;
template Argument Command::add(Word, Word, double&, Word) const;
template Argument Command::add(Word, Word, std::string&, Word) const;
template Argument Command::add(Word, Word, std::vector<std::string>&, Word) const;

void Command::flag(const std::string& names, bool& value, const std::string& help) const {
  app_->add_flag(names, value, help);
}

void Command::on_run(const std::function<ExitStatus()>& run) const {
  app_->callback([run, status = status_] { *status = run(); });
}

ExitStatus dispatch(int argc, char** argv, void (*define)(const Command& tenon)) {
  ExitStatus status = done;
  CLI::App app("Runs, inspects and transforms ONNX models.", "tenon");
  try {
    add_version_flag(app);
    define({&app, &status});
    app.require_subcommand(0, 1);
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return static_cast<ExitStatus>(app.exit(request));
  } catch (const CLI::ParseError& error) {
    return report(wrong_call, error.what());
  } catch (const UsageError& error) {
    return report(wrong_call, error.what());
  } catch (const std::bad_alloc&) {
    return report(bad_input, "out of memory");
  } catch (const std::exception& error) {
    return report(bad_input, error.what());
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return wrong_call;
  }
  return std::cout.flush() ? status : report(bad_input, "cannot write to standard output");
}

} // namespace tool
