#include "inputs.hpp"

#include <cmath>
#include <iostream>
#include <map>
#include <random>
#include <utility>

#include <unistd.h>

#include <tenon/io/identify.hpp>
#include <tenon/io/npy.hpp>
#include <tenon/io/onnx/parse.hpp>
#include <tenon/io/onnx/tensor.hpp>

#include "format.hpp"
#include "npz.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

/// The one, unnamed array of a .npy or .pb file, or all those of a .npz.
std::vector<NamedArray> read_arrays(const std::string& path) {
  return parse_file(path, [&](std::string_view bytes) -> std::vector<NamedArray> {
    if (looks_like_zip(bytes)) return parse_npz(bytes);
    if (bytes.starts_with(npy_magic) || path.ends_with(".npy")) return {{"", parse_npy(bytes)}};
    return {{"", to_array(proto::parse_tensor(bytes))}};
  });
}

/// NumPy's default types, and float32 for 16-bit floats, which NumPy users seldom store.
bool is_converted(DType from, DType to) {
  return from == DType::f64 || from == DType::i64 ||
         (from == DType::f32 && is_floating(to) && size_of(to) == 2);
}

/// A real number may round, but an integer must stay exact, and nothing may overflow.
bool survives(const ArrayView& from, const ArrayView& to, Index i) {
  const auto before = from.get<double>(i);
  const auto after = to.get<double>(i);
  if (is_floating(from.dtype) && is_floating(to.dtype))
    return std::isinf(before) == std::isinf(after);
  return before == after && (is_floating(from.dtype) || from.get<Index>(i) == to.get<Index>(i));
}

Array converted(const Array& given, DType dtype) {
  Array result = Array::uninitialized(dtype, given.shape());
  const ArrayView from = given.view();
  const ArrayView to = result.view();
  for (Index i = 0, count = given.size(); i < count; ++i) {
    if (is_floating(from.dtype)) to.set(i, from.get<double>(i));
    else to.set(i, from.get<Index>(i));
    if (!survives(from, to, i))
      fail("the value ", element_text(given, i), " at position ", i, " does not fit in ",
           name_of(dtype));
  }
  return result;
}

std::string layout_hint(IntSpan given, IntSpan wanted) {
  if (given.size() == 4 && may_equal(permuted(given, {0, 3, 1, 2}), wanted))
    return " (the file looks like NHWC, and the model like NCHW)";
  if (given.size() == 4 && may_equal(permuted(given, {0, 2, 3, 1}), wanted))
    return " (the file looks like NCHW, and the model like NHWC)";
  return may_equal(concatenated({1}, given), wanted) ? " (the batch axis is missing)" : "";
}

class InputBinder {
public:
  explicit InputBinder(const ModelFile& model)
      : graph_(model.interface()), checks_shapes_(model.knows_input_shapes()) {
    inputs_.resize(graph_.inputs().size());
  }

  void add(const std::string& argument) {
    const auto [name, path] = split(argument);
    std::vector<NamedArray> arrays = read_arrays(path);
    if (!name.empty()) return bind(position_of(name), pick(arrays, name, path), path);
    for (NamedArray& item : arrays) {
      const bool is_named = !item.name.empty() && !item.name.starts_with("arr_");
      if (is_named && (arrays.size() > 1 || is_input(item.name)))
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
    const bool fits = !checks_shapes_ || may_equal(array.shape(), input.shape);
    if (!fits || (array.dtype() != input.dtype && !is_converted(array.dtype(), input.dtype)))
      fail(subject, " is ", describe(array.dtype(), array.shape()), ", but the model needs ",
           type_text(graph_, input), fits ? "" : layout_hint(array.shape(), input.shape));
    inputs_[position] = array;
    if (array.dtype() == input.dtype) return;
    inputs_[position] = with_context([&] { return std::string_view(subject); },
                                     [&] { return converted(array, input.dtype); });
    std::cerr << "tenon: note: " << subject << " was converted from " << name_of(array.dtype())
              << " to " << name_of(input.dtype) << '\n';
  }

  const Graph& graph_;
  bool checks_shapes_;
  Vec<Array> inputs_;
  std::vector<NamedArray> unnamed_; ///< under the paths of their files
};

/// Wide integers are mostly indices, masks and counts, so they are kept to 0 and 1.
void fill_randomly(const ArrayView& array, std::minstd_rand& random) {
  std::uniform_real_distribution<double> real(-1, 1);
  std::uniform_int_distribution<Index> integer(
      0, is_integer(array.dtype) && size_of(array.dtype) == 1 ? 127 : 1);
  for (Index i = 0, count = array.size(); i < count; ++i) {
    if (is_floating(array.dtype)) array.set(i, real(random));
    else array.set(i, integer(random));
  }
}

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

  std::minstd_rand random;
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
    inputs[i] = Array::uninitialized(input.dtype, shape);
    fill_randomly(inputs[i].view(), random);
  }
}

} // namespace tool
