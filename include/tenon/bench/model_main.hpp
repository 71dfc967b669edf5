// The program that `tenon emit --with-main` makes of a declared model.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>

#include <tenon/bench/inputs.hpp>
#include <tenon/bench/latency.hpp>
#include <tenon/core/weights.hpp>
#include <tenon/expr/view.hpp>
#include <tenon/io/file.hpp>
#include <tenon/io/npy.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

struct MainOptions {
  Vec<const char*> inputs;
  const char* folder = nullptr;
  bool is_bench = false;
  double seconds = 1;
};

/// Negative unless `text` is a number.
inline double parse_seconds(const char* text) {
  char* end = nullptr;
  const double seconds = std::strtod(text, &end);
  return end != text && *end == '\0' ? seconds : -1;
}

/// False for a wrong call.
inline bool parse_main_options(Span<char*> arguments, MainOptions& options) {
  for (Index i = 1; i < arguments.size(); ++i) {
    const std::string_view option = arguments[i];
    if (option == "--bench") options.is_bench = true;
    else if (option == "--json") continue;
    else if (++i == arguments.size()) return false;
    else if (option == "-i") options.inputs.push_back(arguments[i]);
    else if (option == "-o") options.folder = arguments[i];
    else if (option == "--seconds") options.seconds = parse_seconds(arguments[i]);
    else return false;
  }
  return options.seconds >= 0;
}

inline Array main_input(const MainOptions& options, Index number, DType dtype, IntSpan shape) {
  if (number < options.inputs.size()) {
    const std::string path = options.inputs[number];
    return fit_input(load_npy(path), dtype, shape, describe(dtype, shape),
                     join(path, ": input ", number));
  }
  if (!options.is_bench)
    fail(ErrorKind::bad_input, "missing input ", number, " (", describe(dtype, shape),
         "); give each with -i FILE.npy");
  return random_input(dtype, shape, number);
}

inline void report_outputs(const MainOptions& options, Span<Array> outputs) {
  if (options.folder != nullptr)
    write_outputs(options.folder, "npy", outputs.size(),
                  [&](OutputFile& file, Index i) { write_npy(file, outputs[i].view()); });
  for (Index i = 0; i < outputs.size(); ++i) {
    const std::string name = join("output_", i);
    if (!options.is_bench)
      std::printf("%s: %s\n", name.c_str(),
                  describe(outputs[i].dtype(), outputs[i].shape()).c_str());
  }
}

/// A stream takes signals of any length, a block at a time.
template <class Stream>
[[gnu::cold]] void run_signals(const MainOptions& options, Weights (*weights)()) {
  Stream stream(weights());
  const auto ports = Stream::block_types();
  Vec<Array> signals;
  for (Index i = 0; i < Stream::input_count; ++i)
    signals.push_back(fit_signal(load_npy(options.inputs[i]), ports[i].dtype, ports[i].shape,
                                 stream.layout().input_axes[i],
                                 join(options.inputs[i], ": input ", i)));
  report_outputs(options, run_in_blocks(stream.layout(), ports, signals, stream));
}

template <class Tensor> auto view_as(const Array& array) {
  using T = typename Tensor::value_type;
  return View<T, typename Tensor::shape_type>(static_cast<T*>(array.data()));
}

template <class Model, Index... In, Index... Out>
void run_main(const MainOptions& options, Weights (*weights)(),
              std::integer_sequence<Index, In...> /*inputs*/,
              std::integer_sequence<Index, Out...> /*outputs*/) {
  if (options.inputs.size() > Model::input_count)
    fail(ErrorKind::bad_input, options.inputs.size(), " inputs were given, but the model takes ",
         Model::input_count);
  const Vec<Array> inputs{main_input(options, In,
                                     dtype_of<typename Model::template Input<In>::value_type>,
                                     Model::template Input<In>::shape)...};
  const Vec<Array> outputs{Array(dtype_of<typename Model::template Output<Out>::value_type>,
                                 Model::template Output<Out>::shape)...};

  const Stopwatch loading;
  Model model(weights());
  const double load_ms = loading.seconds() * 1e3;
  const auto run = [&]() __attribute__((noinline)) {
    model(view_as<typename Model::template Input<In>>(inputs[In])...,
          view_as<typename Model::template Output<Out>>(outputs[Out])...);
  };
  run();
  report_outputs(options, outputs);
  if (!options.is_bench) return;
  const Latency latency = measure_latency(run, options.seconds);
  std::printf(R"({"median_us":%g,"p99_us":%g,"min_us":%g,"max_us":%g,"load_ms":%g,)"
              R"("runs":%lld,"threads":1})"
              "\n",
              latency.median_us, latency.p99_us, latency.min_us, latency.max_us, load_ms,
              static_cast<long long>(latency.runs));
}

} // namespace detail

/// Runs or times `Model` as the command line asks, with the weights that `weights` returns. Returns
/// the exit status, which means what the `tenon` command's does.
///
///     return tenon::model_main<net::Model>(argc, argv, net::load_weights);
template <class Model> int model_main(int argc, char** argv, Weights (*weights)()) {
  detail::MainOptions options;
  if (!parse_main_options({argv, argc}, options)) {
    (void)std::fprintf(stderr, "usage: %s [-i FILE.npy]... [-o DIR] [--bench [--seconds S]]\n",
                       argv[0]);
    return 2;
  }
  const auto run = [&] {
    if constexpr (requires { Model::block_types(); })
      if (!options.is_bench && options.inputs.size() == Model::input_count)
        return detail::run_signals<Model>(options, weights);
    detail::run_main<Model>(options, weights,
                            std::make_integer_sequence<Index, Model::input_count>{},
                            std::make_integer_sequence<Index, Model::output_count>{});
  };
#ifdef __cpp_exceptions
  try {
    run();
  } catch (const Error& error) {
    (void)std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
    return 1;
  }
#else
  run();
#endif
  return 0;
}

} // namespace tenon::inline TENON_ABI
