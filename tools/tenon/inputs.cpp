#include "inputs.hpp"

#include <iostream>
#include <map>
#include <utility>

#include <unistd.h>

#include <tenon/bench/inputs.hpp>
#include <tenon/io/identify.hpp>
#include <tenon/io/npy.hpp>
#include <tenon/io/onnx/parse.hpp>
#include <tenon/io/onnx/tensor.hpp>

#include "npz.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

/// The one, unnamed array of a .npy or .pb file, or those of a .npz.
std::vector<NamedArray> read_arrays(const std::string& path, std::string_view wanted) {
  return parse_file(path, [&](std::string_view bytes) -> std::vector<NamedArray> {
    if (looks_like_zip(bytes)) return parse_npz(bytes, wanted);
    if (bytes.starts_with(npy_magic) || path.ends_with(".npy")) return {{"", parse_npy(bytes)}};
    if (!identify(bytes).empty()) fail_as_foreign(bytes, "a .npy, .npz or TensorProto file");
    return {{"", to_array(proto::parse_tensor(bytes))}};
  });
}

class InputBinder {
public:
  explicit InputBinder(const ModelFile& model)
      : graph_(model.interface()), checks_shapes_(model.knows_input_shapes()) {
    inputs_.resize(graph_.inputs().size());
  }

  void add(const std::string& argument) {
    const auto [name, path] = split(argument);
    std::vector<NamedArray> arrays = read_arrays(path, name);
    if (!name.empty()) return bind(position_of(name), pick(arrays, name, path), path);
    for (NamedArray& item : arrays) {
      const bool is_named = !item.name.empty() && !item.name.starts_with("arr_");
      if (is_input(item.name) || (is_named && arrays.size() > 1))
        bind(with_context([&file = path] { return file; }, [&] { return position_of(item.name); }),
             item.array, path);
      else unnamed_.push_back({path, std::move(item.array)});
    }
  }

  /// Unnamed arrays go, in order, to the inputs that are still free.
  Vec<Array> finish() {
    Index position = 0;
    for (const auto& [path, array] : unnamed_) {
      while (position < inputs_.size() && inputs_[position].has_value()) ++position;
      if (position == inputs_.size()) fail(path, ": this is one input too many; ", input_list());
      bind(position, array, path);
    }
    return inputs_;
  }

private:
  static bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

  bool is_input(std::string_view name) const {
    const NodeId id = graph_.find(name);
    return id != no_node && graph_[id].is(ops::input);
  }

  std::string input_list() const {
    std::string names;
    for (const NodeId id : graph_.inputs())
      names += join(names.empty() ? "'" : ", '", graph_[id].name, "'");
    return names.empty() ? "the model has no inputs" : "the model's inputs are " + names;
  }

  Index position_of(std::string_view name) const {
    if (!is_input(name)) fail("there is no input '", name, "'; ", input_list());
    return graph_[graph_.find(name)].payload;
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
    fail(path, ": the archive has no array '", name, "'");
  }

  void bind(Index position, const Array& array, const std::string& path) {
    const Node& input = graph_[graph_.inputs()[position]];
    const std::string subject = join(path, ": input '", input.name, "'");
    if (inputs_[position].has_value()) fail(subject, " is given twice");
    Node wanted = input;
    if (!checks_shapes_) wanted.shape = array.shape();
    inputs_[position] =
        fit_input(array, wanted.dtype, wanted.shape, type_text(graph_, wanted), subject);
  }

  const Graph& graph_;
  bool checks_shapes_;
  Vec<Array> inputs_;
  std::vector<NamedArray> unnamed_; ///< under the paths of their files
};

} // namespace

void add_input_option(const Command& command, std::vector<std::string>& arguments) {
  command.add("-i,--input", "[NAME=]FILE", arguments,
              "An input as .npy, .npz or TensorProto .pb; unnamed ones go in the model's order");
}

Vec<Array> read_inputs(const ModelFile& model, const std::vector<std::string>& arguments) {
  InputBinder binder(model);
  for (const std::string& argument : arguments) binder.add(argument);
  return binder.finish();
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
  if (!missing.empty()) fail("missing input ", missing, "; give each with -i NAME=FILE");
}

void add_random_inputs(const Graph& graph, Vec<Array>& inputs) {
  std::map<Index, Index> sizes;
  for (Index i = 0; i < inputs.size(); ++i)
    for (Index axis = 0; axis < inputs[i].rank(); ++axis)
      sizes[graph[graph.inputs()[i]].shape[axis]] = inputs[i].shape()[axis];
  sizes.erase(unknown);

  for (Index i = 0; i < inputs.size(); ++i) {
    if (inputs[i].has_value()) continue;
    const Node& input = graph[graph.inputs()[i]];
    Ints shape = input.shape;
    bool is_guessed = false;
    for (Index& extent : shape) {
      if (!is_symbolic(extent)) continue;
      is_guessed = is_guessed || !sizes.contains(extent);
      extent = sizes.contains(extent) ? sizes[extent] : 1;
    }
    if (is_guessed)
      std::cerr << join("tenon: note: input '", input.name, "' ", type_text(graph, input),
                        " is taken as ", describe(shape), "; --dim NAME=N sets a size\n");
    inputs[i] = random_input(input.dtype, shape, i);
  }
}

} // namespace tool
