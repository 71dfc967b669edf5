// `InferenceSession`: a `Session` behind the calls that ONNX Runtime's users write.
#include <algorithm>
#include <list>
#include <memory>
#include <set>

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <tenon/core/thread_pool.hpp>
#include <tenon/exec/session/lock_unless.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/ir/state.hpp>

#include "description.hpp"
#include "interrupts.hpp"
#include "parts.hpp"

namespace binding {

using namespace tenon;
using namespace tenon::detail;
using namespace nb::literals;

namespace {

using Names = std::vector<std::string>;

constexpr const char* cpu_provider = "CPUExecutionProvider";

struct Options {
  int intra_op_num_threads = 0;
  std::uint64_t seed = 0;
  Sizes sizes;
};

struct RunOptions {
  std::atomic<bool> terminate = false;
};

void require_cpu(nb::handle providers) {
  if (providers.is_none() || nb::len(providers) == 0) return;
  for (const nb::handle provider : providers) {
    const nb::object name =
        nb::isinstance<nb::tuple>(provider) ? provider[0] : nb::borrow(provider);
    if (name.equal(nb::str(cpu_provider))) return;
  }
  fail(ErrorKind::unsupported, "Tenon runs on the CPU, so the providers must include ",
       cpu_provider);
}

class InferenceSession {
public:
  InferenceSession(nb::handle source, const Options* given, nb::handle providers,
                   nb::handle /*provider_options*/) {
    require_cpu(providers);
    const Options chosen = given == nullptr ? Options() : *given;
    options_.threads = threads_for(chosen.intra_op_num_threads);
    options_.seed = chosen.seed;
    if (nb::isinstance<Graph>(source)) {
      if (!chosen.sizes.empty())
        fail(ErrorKind::bad_input, "a Graph's sizes are fixed by tenon.load, with dims=");
      const auto& graph = nb::cast<const Graph&>(source);
      const nb::gil_scoped_release unlocked;
      description = Description(export_model(graph));
      description.defaults.clear();
      holder_ = usual_ = new_session(graph);
      return;
    }
    proto::Model file = read_model(source);
    description = Description(file);
    model_ = model_options(source, description.fix_sizes(chosen.sizes));
    const nb::gil_scoped_release unlocked;
    detach(file);
    const tool::ModelFile model(model_, file, {});
    if (model.knows_input_shapes()) holder_ = usual_ = new_session(model.graph());
    if (usual_ == nullptr || !description.defaults.empty()) file_ = std::move(file);
  }

  nb::list run(const std::optional<Names>& wanted, nb::handle given, RunOptions* limits) {
    const nb::dict feed = feed_of(given);
    const std::shared_ptr<Session> session = file_ ? session_for(*file_, feed) : usual_;
    const Graph& graph = session->graph();
    Ints chosen;
    if (wanted)
      for (const std::string& name : *wanted) chosen.push_back(output_position(graph, name));
    Loans loans;
    const Vec<Array> inputs = ordered_inputs(graph, feed, loans);
    // State comes last in a session, and is not returned unless it was given.
    const Index held = inputs.size() < graph.inputs().size() ? state_count(graph) : 0;
    const Index returned = graph.outputs().size() - held;
    for (const Index at : chosen)
      if (at >= returned)
        fail(ErrorKind::bad_input, "output '", graph.outputs()[at].name,
             "' is state that the session holds; get_state gives it");
    if (chosen.empty())
      for (const NodeArg& output : description.outputs)
        if (const Index at = output_position(graph, output.name); at < returned)
          chosen.push_back(at);

    RunOptions own;
    std::atomic<bool>& stop = (limits == nullptr ? own : *limits).terminate;
    const Vec<Array> outputs = interruptibly(stop, [&] {
      if (held == 0 || usual_ == nullptr) return session->run(inputs, {.cancel = &stop});
      // There is one state, whichever defaults a run overrides.
      const auto lock = lock_unless(Cancellation(&stop), holding_);
      if (holder_ != session) session->set_state(holder_->state());
      holder_ = session;
      return session->run(inputs, {.cancel = &stop});
    });
    nb::list results;
    for (const Index at : chosen) results.append(to_python(outputs[at]));
    return results;
  }

  /// Calls `use(session)` with the one that has the state, between runs.
  template <class Use> auto with_state(const Use& use) {
    if (usual_ == nullptr)
      fail(ErrorKind::unsupported, "the file states no shapes; give them to tenon.load");
    const nb::gil_scoped_release unlocked;
    const std::lock_guard lock(holding_);
    return use(*holder_);
  }

  Description description;

private:
  static constexpr std::size_t most_variants = 8;

  static Index output_position(const Graph& graph, const std::string& name) {
    for (Index at = 0; at < graph.outputs().size(); ++at)
      if (graph.outputs()[at].name.view() == name) return at;
    fail(ErrorKind::bad_input, "the model has no output '", name, "'");
  }

  /// Variants are imported later, by when the file may have been replaced or removed. A tensor that
  /// cannot be read is left for the import to report, if it is used.
  void detach(proto::Model& file) {
    for_each_tensor(file, [&](proto::Tensor& tensor) {
      if (is_accepted([&] { tensor.elements = to_stored_array(tensor); })) tensor.encoded = {};
      else tensor.encoded = undecoded_.emplace_back(tensor.encoded);
    });
  }

  /// Each draws random numbers of its own.
  std::shared_ptr<Session> new_session(const Graph& graph) {
    auto session = std::make_shared<Session>(graph, options_);
    options_.seed = mix(options_.seed, Hash{1});
    return session;
  }

  /// The graph differs with the defaults that are overridden, and with the inputs' shapes if the
  /// file states none. The interpreter's lock guards the list of variants.
  std::shared_ptr<Session> session_for(const proto::Model& file, const nb::dict& feed) {
    std::set<std::string> given;
    for (const NodeArg& input : description.defaults)
      if (feed.contains(nb::cast(input.name))) given.insert(input.name);
    if (given.empty() && usual_ != nullptr) return usual_;
    std::vector<Index> shapes;
    Loans loans;
    if (usual_ == nullptr)
      for (const auto* listed : {&description.inputs, &description.defaults})
        for (const NodeArg& input : *listed)
          if (const nb::object name = nb::cast(input.name); feed.contains(name)) {
            const Array array = loans.borrow(feed[name], input.name);
            shapes.push_back(array.rank());
            shapes.insert(shapes.end(), array.shape().begin(), array.shape().end());
          }
    if (const auto found = variants_.find({given, shapes}); found != variants_.end())
      return found->second;

    const tool::ModelFile model(model_, file, given);
    const Graph graph = usual_ != nullptr
                            ? model.graph()
                            : model.graph_for(ordered_inputs(model.interface(), feed, loans));
    if (variants_.size() == most_variants) variants_.clear();
    return variants_[{given, shapes}] = new_session(graph);
  }

  SessionOptions options_;
  std::shared_ptr<Session> usual_;  ///< null if the file states no shapes
  std::shared_ptr<Session> holder_; ///< of the state
  std::timed_mutex holding_; ///< guards `holder_`; never waited for with the interpreter's lock
  // These are kept only where there may be variants.
  tool::ModelOptions model_;
  std::list<std::string> undecoded_; ///< the tensors of `file_` that have no elements
  std::optional<proto::Model> file_;
  std::map<std::pair<std::set<std::string>, std::vector<Index>>, std::shared_ptr<Session>>
      variants_;
};

void define_descriptions(nb::module_& module) {
  nb::class_<NodeArg>(module, "NodeArg", "An input or an output.")
      .def_ro("name", &NodeArg::name)
      .def_ro("type", &NodeArg::type)
      .def_ro("shape", &NodeArg::shape)
      .def("__repr__", [](const NodeArg& value) {
        return nb::str("NodeArg(name={!r}, type={!r}, shape={})")
            .format(value.name, value.type, value.shape);
      });
  nb::class_<ModelMetadata>(module, "ModelMetadata", "What a model's file says of it.")
      .def_ro("producer_name", &ModelMetadata::producer_name)
      .def_ro("graph_name", &ModelMetadata::graph_name)
      .def_ro("graph_description", &ModelMetadata::graph_description)
      .def_ro("domain", &ModelMetadata::domain)
      .def_ro("description", &ModelMetadata::description)
      .def_ro("version", &ModelMetadata::version)
      .def_ro("custom_metadata_map", &ModelMetadata::custom_metadata_map);
}

void define_options(nb::module_& module) {
  nb::class_<Options>(module, "SessionOptions")
      .def(nb::init<>())
      .def_rw("intra_op_num_threads", &Options::intra_op_num_threads)
      .def_rw("seed", &Options::seed)
      .def(
          "add_free_dimension_override_by_name",
          [](Options& options, const std::string& name, Index size) { options.sizes[name] = size; },
          "name"_a, "size"_a);
  nb::class_<RunOptions>(module, "RunOptions")
      .def(nb::init<>())
      .def_prop_rw(
          "terminate", [](const RunOptions& options) { return options.terminate.load(); },
          [](RunOptions& options, bool stops) { options.terminate = stops; });
}

} // namespace

int threads_for(int wanted) {
  if (wanted != 0) return wanted;
  const auto usable = nb::len(nb::module_::import_("os").attr("sched_getaffinity")(0));
  return lesser(static_cast<int>(usable), ThreadPool::max_threads);
}

void define_session(nb::module_& module) {
  define_descriptions(module);
  define_options(module);
  module.def("get_available_providers", [] { return Names{cpu_provider}; });

  using Self = InferenceSession;
  nb::class_<Self>(module, "InferenceSession", "Runs a Graph, or an ONNX model's file or bytes.")
      .def(nb::init<nb::handle, const Options*, nb::handle, nb::handle>(), "path_or_bytes"_a,
           "sess_options"_a = nb::none(), "providers"_a = nb::none(),
           "provider_options"_a = nb::none())
      .def("run", &Self::run, "output_names"_a.none(), "input_feed"_a, "run_options"_a = nb::none(),
           "The outputs of those names, or all for None. Several threads may call this at once.")
      .def("get_inputs", [](const Self& self) { return self.description.inputs; })
      .def("get_outputs", [](const Self& self) { return self.description.outputs; })
      .def("get_overridable_initializers",
           [](const Self& self) { return self.description.defaults; })
      .def("get_modelmeta", [](const Self& self) { return self.description.metadata; })
      .def("get_providers", [](const Self& /*self*/) { return Names{cpu_provider}; })
      .def(
          "set_providers",
          [](const Self& /*self*/, nb::handle providers, nb::handle /*options*/) {
            require_cpu(providers);
          },
          "providers"_a = nb::none(), "provider_options"_a = nb::none())
      .def("get_state",
           [](Self& self) {
             return to_python(self.with_state([](Session& holder) { return holder.state(); }));
           })
      .def(
          "set_state",
          [](Self& self, nb::handle values) {
            const Weights state = to_weights(values);
            self.with_state([&](Session& holder) { holder.set_state(state); });
          },
          "values"_a)
      .def("reset_state",
           [](Self& self) { self.with_state([](Session& holder) { holder.reset_state(); }); });
}

} // namespace binding
