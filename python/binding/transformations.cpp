// The functions from one model to another, and `emit`. Each takes a `Graph` or a file.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <tenon/grad.hpp>
#include <tenon/io/emit.hpp>
#include <tenon/quantize/quantize.hpp>
#include <tenon/rewrite/carry.hpp>
#include <tenon/rewrite/passes.hpp>
#include <tenon/rewrite/stream/streamed.hpp>
#include <tenon/sparsify/sparsify.hpp>
#include <tenon/tune.hpp>

#include "interrupts.hpp"
#include "parts.hpp"

namespace binding {

using namespace tenon;
using namespace tenon::detail;
using namespace nb::literals;

namespace {

using Names = std::vector<std::string>;

/// Calls `work(graph)` without the interpreter's lock.
template <class Work> auto unlocked(nb::handle model, const Work& work) {
  const Graph graph = graph_of(model);
  const nb::gil_scoped_release released;
  return work(graph);
}

std::vector<std::string_view> views_of(const Names& names) { return {names.begin(), names.end()}; }

Graph optimize_model(nb::handle model, const Names& passes, bool keeps_rounding,
                     bool changes_special_values) {
  return unlocked(model, [&](const Graph& graph) {
    return run_passes(graph, views_of(passes),
                      {.may_change_rounding = !keeps_rounding,
                       .may_change_special_values = changes_special_values});
  });
}

Graph differentiate_model(nb::handle model, const Names& names, bool has_cotangent) {
  return unlocked(model, [&](const Graph& graph) {
    return has_cotangent ? vjp(graph, views_of(names)) : grad(graph, views_of(names));
  });
}

Graph sparsify_model(nb::handle model, std::optional<std::pair<Index, Index>> block, double prune,
                     bool forces, const Names& keep) {
  SparsifyOptions options{.prune = prune, .force = forces, .keep = keep};
  if (block) options.block = BlockShape{block->first, block->second};
  return unlocked(model, [&](const Graph& graph) { return sparsify(graph, options); });
}

std::vector<Sample> samples_of(const Graph& graph, const nb::iterable& feeds) {
  std::vector<Sample> samples;
  for (const nb::handle feed : feeds) {
    // A generator may fill one array again and again.
    Loans loans;
    Vec<Array> inputs = ordered_inputs(graph, feed_of(feed), loans);
    for (Array& input : inputs)
      if (input.is_borrowed()) input = input.clone();
    samples.push_back({inputs});
  }
  // A generator that was used up would otherwise leave the activations as they are.
  if (samples.empty()) fail(ErrorKind::bad_input, "`calibration` has no samples");
  return samples;
}

Graph quantize_model(nb::handle model, const std::string& weights,
                     const std::optional<nb::iterable>& calibration, int block, const Names& keep) {
  const Graph graph = graph_of(model);
  QuantizeOptions options{.weights = weight_format_named(weights), .block = block, .keep = keep};
  options.progress = [](std::string_view, Index, Index) { check_signals(); };
  if (calibration) options.calibration = samples_of(graph, *calibration);
  const nb::gil_scoped_release released;
  return quantize(graph, options);
}

Graph stream_model(nb::handle model, const nb::dict& axes, Index block) {
  StreamOptions options{.block = block};
  for (const auto [name, axis] : axes)
    options.axes.push_back({Text(nb::cast<std::string>(name)), nb::cast<Index>(axis)});
  return unlocked(model, [&](const Graph& graph) { return streaming::stream(graph, options); });
}

Graph carry_outputs(nb::handle model, const std::string& outputs, const std::string& inputs) {
  return carry(graph_of(model), outputs, inputs);
}

Graph tune_model(nb::handle model, nb::handle given, double seconds, int threads) {
  const Graph graph = graph_of(model);
  Loans loans;
  const Vec<Array> inputs = ordered_inputs(graph, feed_of(given), loans);
  const TuneOptions options{.seconds = seconds,
                            .session = {.threads = threads_for(threads)},
                            .progress = [](double) { check_signals(); }};
  const nb::gil_scoped_release released;
  return tune(graph, inputs, options);
}

void emit_model(nb::handle model, nb::handle folder, const std::string& name, bool has_main,
                bool has_library) {
  const std::string path = path_of(folder);
  unlocked(model, [&](const Graph& graph) {
    emit_cpp(path, graph, {.name = name, .with_main = has_main, .with_library = has_library});
  });
}

} // namespace

void define_transformations(nb::module_& module) {
  module.def("optimize", optimize_model, "model"_a, nb::kw_only(), "passes"_a = Names{"default"},
             "keep_rounding"_a = false, "change_special_values"_a = false,
             "Applies those passes in order.");
  module.def("grad", differentiate_model, "model"_a, "wrt"_a, nb::kw_only(), "cotangent"_a = false,
             "Adds an output NAME.grad for each name: the gradient of the first output's sum.");
  module.def("sparsify", sparsify_model, "model"_a, nb::kw_only(), "block"_a = nb::none(),
             "prune"_a = 0.0, "force"_a = false, "keep"_a = Names(),
             "Stores weights sparse where that pays, after zeroing the fraction `prune` of each.");
  module.def(
      "quantize", quantize_model, "model"_a, "weights"_a = "int8", nb::kw_only(),
      "calibration"_a = nb::none(), "block"_a = QuantizeOptions().block, "keep"_a = Names(),
      "Stores weights in fewer bits; with typical inputs as `calibration`, activations too.");
  module.def("stream", stream_model, "model"_a, "axes"_a, nb::kw_only(),
             "block"_a = StreamOptions().block,
             "Makes it take `block` steps at a time of each input in `axes`, along that axis.");
  module.def("carry", carry_outputs, "model"_a, "outputs"_a, "inputs"_a,
             "Makes those outputs the next values of those inputs. One * may stand in both names.");
  module.def("tune", tune_model, "model"_a, "inputs"_a, nb::kw_only(),
             "seconds"_a = TuneOptions().seconds, "threads"_a = 0,
             "Times each layer's kernels. By default it uses as many threads as a session does.");
  module.def("emit", emit_model, "model"_a, "folder"_a, nb::kw_only(),
             "name"_a = EmitOptions().name, "with_main"_a = false, "library"_a = false,
             "Writes the model as the C++ header NAME.hpp, whose shapes the compiler checks.");
}

} // namespace binding
