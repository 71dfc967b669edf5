#include "inputs.hpp"

#include <algorithm>
#include <iostream>
#include <map>
#include <utility>

#include <unistd.h>

#include <tenon/bench/inputs.hpp>
#include <tenon/io/identify.hpp>
#include <tenon/io/npy.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/ir/state.hpp>

#include "npz.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

NamedArray named_array(const proto::Tensor& tensor) { return {tensor.name, to_array(tensor)}; }

/// The one array of a .npy or .pb file, or those of a .npz.
std::vector<NamedArray> read_arrays(const std::string& path, std::string_view wanted) {
  return parse_file(path, [&](std::string_view bytes) -> std::vector<NamedArray> {
    if (looks_like_zip(bytes)) return parse_npz(bytes, wanted);
    if (bytes.starts_with(npy_magic) || path.ends_with(".npy")) return {{"", parse_npy(bytes)}};
    if (!identify(bytes).empty())
      blaming_input([&] { fail_as_foreign(bytes, "a .npy, .npz or TensorProto file"); });
    return {blaming_input([&] { return named_array(proto::parse_tensor(bytes)); })};
  });
}

/// Decides which input each array goes to. It asks the file and not the graph, since an input whose
/// default is replaced changes what is imported.
class InputBinder {
public:
  explicit InputBinder(const proto::Model& file) : file_(file) {
    for (const proto::ValueInfo& input : file.graph.inputs) names_.insert(input.name);
  }

  void add_argument(const std::string& argument) {
    const auto [name, path] = split(argument);
    const std::vector<NamedArray> arrays = read_arrays(path, name);
    if (!name.empty()) {
      require_input(name);
      return bind(name, {path, pick(arrays, name, path)});
    }
    for (const NamedArray& item : arrays) {
      if (arrays.size() > 1 && !item.name.starts_with("arr_"))
        about(path, [&] { require_input(item.name); });
      add(item, path);
    }
  }

  /// A name that is no input's says nothing: the array may be another model's output.
  void add(const NamedArray& item, const std::string& path) {
    if (is_input(item.name)) bind(item.name, {path, item.array});
    else unnamed_.push_back({path, item.array});
  }

  /// Unnamed arrays go, in order, to the required inputs that are still free, and any more to those
  /// with a default. Where one of these comes before a required input, that order could be meant in
  /// two ways, and is refused unless the arrays are known to be `in_file_order`.
  GivenInputs finish(bool in_file_order) {
    std::set<const proto::ValueInfo*> takers; // ordered as the file's inputs are
    for (const proto::ValueInfo* input : required_inputs(file_.graph))
      if (!given_.contains(input->name)) takers.insert(input);
    const proto::ValueInfo* const last_required = takers.empty() ? nullptr : *takers.rbegin();
    for (const proto::ValueInfo* input : inputs_with_defaults(file_)) {
      if (takers.size() >= unnamed_.size() || given_.contains(input->name)) continue;
      if (!in_file_order && last_required != nullptr && input < last_required)
        fail(ErrorKind::bad_input, unnamed_[takers.size()].path,
             ": this is one input too many; to replace a default, ", "name it, as in -i ",
             input->name, "=FILE");
      takers.insert(input);
    }
    auto taker = takers.begin();
    for (const GivenArray& item : unnamed_) {
      if (taker == takers.end())
        fail(ErrorKind::bad_input, item.path, ": this is one input too many; ", input_list());
      bind((*taker++)->name, item);
    }
    return std::move(given_);
  }

private:
  static bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

  bool is_input(std::string_view name) const { return !name.empty() && names_.contains(name); }

  std::string input_list() const {
    std::string names;
    for (const auto& inputs : {required_inputs(file_.graph), inputs_with_defaults(file_)})
      for (const proto::ValueInfo* input : inputs)
        names += join(names.empty() ? "'" : ", '", input->name, "'");
    return names.empty() ? "the model has no inputs" : "the model's inputs are " + names;
  }

  void require_input(std::string_view name) const {
    if (!is_input(name))
      fail(ErrorKind::bad_input, "there is no input '", name, "'; ", input_list());
  }

  /// Names and paths may both hold `=`, so the reading that makes most sense is taken.
  std::pair<std::string, std::string> split(const std::string& argument) const {
    std::pair<std::string, std::string> best{"", argument};
    int best_score = exists(argument) ? 3 : 0;
    for (std::size_t at = argument.find('=', 1); at != std::string::npos;
         at = argument.find('=', at + 1)) {
      const std::string name = argument.substr(0, at);
      const std::string path = argument.substr(at + 1);
      const int score = (is_input(name) ? 2 : 0) + (exists(path) ? 2 : 0);
      if (score <= best_score) continue;
      best = {name, path};
      best_score = score;
    }
    return best;
  }

  static Array pick(const std::vector<NamedArray>& arrays, const std::string& name,
                    const std::string& path) {
    for (const NamedArray& item : arrays)
      if (arrays.size() == 1 || item.name == name) return item.array;
    fail(ErrorKind::bad_input, path, ": the archive has no array '", name, "'");
  }

  void bind(const std::string& name, const GivenArray& item) {
    if (!given_.emplace(name, item).second)
      fail(ErrorKind::bad_input, item.path, ": input '", name, "' is given twice");
  }

  const proto::Model& file_;
  std::set<std::string_view> names_;
  GivenInputs given_;
  std::vector<GivenArray> unnamed_;
};

} // namespace

void add_input_option(const Command& command, std::vector<std::string>& arguments) {
  command.add("-i,--input", "[NAME=]FILE", arguments,
              "An input as .npy, .npz or TensorProto .pb; unnamed ones go in the model's order");
}

GivenInputs read_inputs(const proto::Model& file, const std::vector<std::string>& arguments) {
  InputBinder binder(file);
  for (const std::string& argument : arguments) binder.add_argument(argument);
  return binder.finish(false);
}

GivenInputs read_test_inputs(const proto::Model& file, const std::vector<std::string>& paths) {
  InputBinder binder(file);
  for (const std::string& path : paths) {
    const proto::Tensor tensor = proto::read_tensor(path);
    binder.add(about(path, [&] { return named_array(tensor); }), path);
  }
  return binder.finish(true);
}

std::set<std::string> names_of(const GivenInputs& given) {
  std::set<std::string> names;
  for (const auto& entry : given) names.insert(entry.first);
  return names;
}

Vec<Array> fit_inputs(const ModelFile& model, const GivenInputs& given) {
  const Graph& graph = model.interface();
  Vec<Array> inputs = Vec<Array>::filled(graph.inputs().size(), {});
  for (const NodeId id : graph.inputs()) {
    Node wanted = graph[id];
    const auto found = given.find(wanted.name);
    if (found == given.end()) continue;
    const auto& [path, array] = found->second;
    if (!model.knows_input_shapes()) wanted.shape = array.shape();
    inputs[wanted.payload] = fit_input(array, wanted.dtype, wanted.shape, type_text(graph, wanted),
                                       join(path, ": input '", wanted.name, "'"));
  }
  return inputs;
}

void settle_state(const Graph& graph, Vec<Array>& inputs) {
  const Index first = inputs.size() - state_count(graph);
  if (std::ranges::none_of(inputs.span().from(first), &Array::has_value))
    return inputs.resize(first);
  for (Index i = first; i < inputs.size(); ++i)
    if (const Node& state = graph[graph.inputs()[i]]; !inputs[i].has_value() && state.is_static())
      inputs[i] = Array(state.dtype, state.shape);
}

void require_all_inputs(const ModelFile& model, Span<Array> inputs) {
  const Graph& graph = model.interface();
  std::string missing;
  for (Index i = 0; i < inputs.size(); ++i) {
    const Node& input = graph[graph.inputs()[i]];
    if (!inputs[i].has_value())
      missing += join(
          missing.empty() ? "'" : ", '", input.name, "' (",
          model.knows_input_shapes() ? type_text(graph, input).view() : name_of(input.dtype), ")");
  }
  if (!missing.empty())
    fail(ErrorKind::bad_input, "missing input ", missing, "; give each with -i NAME=FILE");
}

void add_random_inputs(const Graph& graph, Vec<Array>& inputs) {
  // By name, as each use of one is a symbol of its own. State that is yet to be sized has zeros.
  std::map<Index, Index> sizes;
  for (Index i = 0; i < inputs.size(); ++i)
    for (Index axis = 0; axis < inputs[i].rank(); ++axis)
      if (const Index extent = graph[graph.inputs()[i]].shape[axis];
          is_symbolic(extent) && inputs[i].shape()[axis] != 0)
        sizes[with_uses(extent, 0)] = inputs[i].shape()[axis];
  sizes.erase(unknown);

  constexpr int most_notes = 3; // a language model has two inputs for each layer
  int guessed = 0;
  for (Index i = 0; i < inputs.size(); ++i) {
    if (inputs[i].has_value()) continue;
    const Node& input = graph[graph.inputs()[i]];
    Ints shape = input.shape;
    bool is_guessed = false;
    for (Index& extent : shape) {
      if (!is_symbolic(extent)) continue;
      const auto given = sizes.find(with_uses(extent, 0));
      is_guessed = is_guessed || given == sizes.end();
      extent = given == sizes.end() ? 1 : given->second;
    }
    if (is_guessed && ++guessed <= most_notes)
      std::cerr << join("tenon: note: input '", input.name, "' ", type_text(graph, input),
                        " is taken as ", describe(shape), "; --dim NAME=N sets a size\n");
    inputs[i] = random_input(input.dtype, shape, i);
  }
  if (guessed > most_notes)
    std::cerr << "tenon: note: and likewise for " << guessed - most_notes << " more\n";
}

ReadyModel ready_to_time(const ModelOptions& options, proto::Model file,
                         const std::vector<std::string>& arguments) {
  const GivenInputs given = read_inputs(file, arguments);
  const ModelFile model(options, std::move(file), names_of(given));
  Vec<Array> inputs = fit_inputs(model, given);
  settle_state(model.interface(), inputs);
  if (model.knows_input_shapes())
    about(options.path, [&] { add_random_inputs(model.interface(), inputs); });
  about(options.path, [&] { require_all_inputs(model, inputs); });
  return {model.graph_for(inputs), inputs};
}

} // namespace tool
