// `tenon check`: runs folders in the ONNX test layout, and compares with their expected outputs.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <map>
#include <optional>
#include <set>

#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>

#include "../cases.hpp"
#include "../format.hpp"
#include "../inputs.hpp"
#include "../model.hpp"
#include "../subcommands.hpp"

namespace tool {

using namespace tenon;
using namespace tenon::detail;

namespace {

struct CheckOptions {
  std::vector<std::string> cases;
  std::vector<std::string> dimensions;
  EngineOptions engine;
  double relative = -1; ///< negative for the element type's default
  double floor = 1e-4;
};

double largest_finite(const Array& array) {
  double largest = 0;
  for (Index i = 0, count = array.size(); i < count; ++i)
    if (const double size = std::abs(array.get<double>(i)); std::isfinite(size))
      largest = std::max(largest, size);
  return largest;
}

bool is_close(double actual, double expected, double relative, double absolute) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (std::isinf(expected)) return actual == expected;
  return std::abs(actual - expected) <= relative * std::abs(expected) + absolute;
}

std::string position_text(IntSpan shape, Index flat) {
  Ints position = shape;
  for (Index axis = shape.size() - 1; axis >= 0; flat /= shape[axis--])
    position[axis] = flat % shape[axis];
  return describe(position);
}

void compare(const Array& actual, const Array& expected, const CheckOptions& options) {
  const DType dtype = expected.dtype();
  if (actual.dtype() != dtype || actual.shape() != expected.shape())
    fail(ErrorKind::bad_input, "got ", describe(actual.dtype(), actual.shape()), ", expected ",
         describe(dtype, expected.shape()));
  const double usual = size_of(dtype) == 2 ? 1e-2 : 1e-3;
  const double relative = options.relative < 0 ? usual : options.relative;
  const double absolute = options.floor * largest_finite(expected);

  Index wrong = 0;
  Index first = 0;
  for (Index i = 0, count = expected.size(); i < count; ++i) {
    const bool matches = is_floating(dtype) ? is_close(actual.get<double>(i),
                                                       expected.get<double>(i), relative, absolute)
                                            : actual.get<Index>(i) == expected.get<Index>(i);
    if (!matches && wrong++ == 0) first = i;
  }
  if (wrong != 0)
    fail(ErrorKind::bad_input, wrong, " of ", expected.size(), " elements differ; at ",
         position_text(expected.shape(), first), " got ", element_text(actual, first, 9),
         ", expected ", element_text(expected, first, 9));
}

/// In the graph's order: by name if the files are named for its outputs, and otherwise by number.
Vec<Array> read_expected(const std::string& folder, const Graph& graph) {
  Vec<Array> by_number;
  std::map<std::string, Array, std::less<>> named;
  for (const std::string& path : numbered_files(folder, "output")) {
    const proto::Tensor tensor = proto::read_tensor(path);
    by_number.push_back(about(path, [&] { return to_array(tensor); }));
    named[tensor.name] = by_number.back();
  }
  if (by_number.size() != graph.outputs().size())
    fail(ErrorKind::bad_input, folder, ": there are ", by_number.size(),
         " expected outputs, but the model has ", graph.outputs().size());
  Vec<Array> by_name;
  for (const Graph::Output& output : graph.outputs())
    if (const auto found = named.extract(join(output.name))) by_name.push_back(found.mapped());
  return by_name.size() == by_number.size() ? by_name : by_number;
}

/// As they are: a test's inputs are not converted.
Vec<Array> in_order(const Graph& graph, const GivenInputs& given) {
  Vec<Array> inputs;
  for (const NodeId id : graph.inputs()) {
    const auto found = given.find(graph[id].name);
    if (found == given.end())
      fail(ErrorKind::bad_input, "there is no file for input '", graph[id].name, "'");
    inputs.push_back(found->second.array);
  }
  return inputs;
}

void check_case(const std::string& folder, const CheckOptions& options) {
  const std::string path = std::filesystem::path(folder) / "model.onnx";
  const proto::Model file = proto::read_model(path);
  std::optional<ModelFile> model;
  std::optional<Session> session;
  std::set<std::string> names;
  for (const std::string& data : data_sets(folder)) {
    const GivenInputs given = read_test_inputs(file, numbered_files(data, "input"));
    // One data set may replace a default that another leaves.
    if (!model || names != names_of(given)) {
      names = names_of(given);
      session.reset();
      model.emplace(ModelOptions{path, options.dimensions}, file, names);
    }
    const Vec<Array> inputs = about(data, [&] { return in_order(model->interface(), given); });
    if (!session || model->depends_on_shapes()) {
      const Graph graph = model->graph_for(inputs);
      session = about(path, [&] { return make_session(graph, options.engine); });
    }
    const Graph& graph = session->graph();
    const Vec<Array> expected = read_expected(data, graph);
    const Vec<Array> actual = about(data, [&] { return session->run(inputs); });
    for (Index i = 0; i < expected.size(); ++i)
      about(join(data, ": output ", i, " '", graph.outputs()[i].name, "'"),
            [&] { compare(actual[i], expected[i], options); });
  }
}

ExitStatus check_cases(const CheckOptions& options) {
  std::size_t passed = 0;
  for (const std::string& folder : options.cases) {
    try {
      check_case(folder, options);
      ++passed;
      std::cout << "PASS " << folder << '\n' << std::flush;
    } catch (const UsageError&) {
      throw;
    } catch (const std::exception& error) {
      std::cout << "FAIL " << folder << '\n' << std::flush;
      std::cerr << "tenon: " << error.what() << '\n';
    }
  }
  std::cout << passed << " of " << options.cases.size() << " passed\n";
  return passed == options.cases.size() ? done : bad_input;
}

} // namespace

void define_check(const Command& tenon) {
  const Command command =
      tenon.subcommand("check", "Runs folders in the ONNX test layout and compares the outputs");
  CheckOptions& options = command.runs(check_cases);
  command.add("CASE_DIR", "", options.cases, "Holds model.onnx and test_data_set_N/").required();
  command
      .add("--rtol", "R", options.relative,
           "The relative tolerance (default 1e-3; 1e-2 for 16-bit floats)")
      .between(0, 1);
  command
      .add("--floor", "F", options.floor,
           "Also allows this share of the largest expected value (default 1e-4)")
      .between(0, 1);
  add_dimension_option(command, options.dimensions);
  add_options(command, options.engine);
}

} // namespace tool
