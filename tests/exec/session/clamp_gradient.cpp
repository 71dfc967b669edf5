// The step that masks a gradient by its activation and sums it for the bias.
#include <algorithm>

#include <support/arrays.hpp>
#include <tenon/grad.hpp>
#include <tenon/runtime.hpp>

using namespace tenon;
using namespace support;

TEST_CASE("a clamp's gradient and its bias's are right at the bounds, at NaN and in ragged rows") {
  constexpr Index rows = 301;
  constexpr Index columns = 19;
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const bool is_relu : {true, false}) {
      Graph g;
      const Var sum = g.input("x", dtype, {rows, columns}) + g.param("b", Array(dtype, {columns}));
      g.output("y", is_relu ? relu(sum) : clip(sum, 0, 0.5));

      const Array x = random_array(dtype, {rows, columns}, 1);
      const Array dy = random_array(dtype, {rows, columns}, 2);
      x.set(0, 0.0);
      x.set(1, 0.5);
      x.set(2, std::nan(""));
      x.set(x.size() - 1, -1.0);
      dy.set(x.size() - 1, std::nan(""));
      const Array dx(dtype, {rows, columns});
      const Array db(dtype, {columns});
      for (Index i = 0; i < x.size(); ++i) {
        const auto value = x.get<double>(i);
        if (is_relu ? value <= 0 : !(value > 0 && value < 0.5)) continue;
        dx.set(i, dy.get<double>(i));
        db.set(i % columns, db.get<double>(i % columns) + dy.get<double>(i));
      }

      Profile profile;
      const Vec<Array> results = Session(vjp(g, {"x", "b"})).run({x, dy}, {}, &profile);
      CHECK(std::ranges::count(profile, "clamp_gradient", &ProfileEvent::kernel) == 1);
      check_close(results[1].view(), dx.view(), 0);
      check_close(results[2].view(), db.view());
    }
  }
}
