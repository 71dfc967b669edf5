#include "folders.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include <doctest/doctest.h>

#include <support/paths.hpp>
#include <tenon/io/onnx/proto/parse.hpp>
#include <tenon/io/onnx/proto/tensor.hpp>
#include <tenon/jit/jit.hpp>
#include <tenon/onnx.hpp>

using namespace tenon;
using detail::join;
namespace fs = std::filesystem;

namespace {

Vec<Array> read_arrays(const fs::path& data_set, const char* stem) {
  Vec<Array> arrays;
  for (;;) {
    const fs::path file = data_set / join(stem, arrays.size(), ".pb");
    if (!fs::exists(file)) return arrays;
    arrays.push_back(to_array(detail::proto::read_tensor(file)));
  }
}

std::string compare(const Array& actual, const Array& expected) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape())
    return join(detail::describe(actual.dtype(), actual.shape()), " should be ",
                detail::describe(expected.dtype(), expected.shape()));
  double largest = 0;
  for (Index i = 0; i < expected.size(); ++i)
    if (std::isfinite(expected.get<double>(i)))
      largest = std::max(largest, std::fabs(expected.get<double>(i)));
  const double relative = size_of(expected.dtype()) == 2 ? 1e-2 : 1e-3;
  for (Index i = 0; i < expected.size(); ++i) {
    const auto got = actual.get<double>(i);
    const auto wanted = expected.get<double>(i);
    const bool is_close = is_floating(expected.dtype()) && std::isfinite(wanted) &&
                          std::fabs(got - wanted) <= relative * std::fabs(wanted) + 1e-5 * largest;
    if (got != wanted && !is_close && !(std::isnan(got) && std::isnan(wanted)))
      return join("element ", i, " is ", got, " but should be ", wanted);
  }
  return {};
}

} // namespace

std::string find_mismatch(const std::string& folder, Backend backend) {
  SessionOptions options{.backend = backend};
#ifdef TENON_WITH_JIT
  static const Jit jit;
  options.jit = jit;
#endif
  const Session session(onnx::load(folder + "/model.onnx"), options);
  bool has_data = false;
  for (const auto& data_set : fs::directory_iterator(folder)) {
    if (!data_set.path().filename().string().starts_with("test_data_set")) continue;
    has_data = true;
    const Vec<Array> expected = read_arrays(data_set, "output_");
    const Vec<Array> actual = session.run(read_arrays(data_set, "input_"));
    if (actual.size() != expected.size()) return "the number of outputs differs";
    for (Index i = 0; i < actual.size(); ++i)
      if (const std::string fault = compare(actual[i], expected[i]); !fault.empty())
        return join(data_set.path().filename().string(), ", output ", i, ": ", fault);
  }
  return has_data ? "" : "there is no data";
}

TEST_CASE("the recorded cases give their outputs") {
  for (const char* group : {"cases/operators", "cases/rewrites", "cases/dynamic", "cases/quantized",
                            "cases/fused", "cases/bags", "io/onnx/cases"})
    for (const auto& folder : fs::directory_iterator(support::source_path("tests/") + group))
      for (const Backend backend : backends) {
        INFO(folder.path().string());
        CHECK(find_mismatch(folder.path(), backend) == "");
      }
}
