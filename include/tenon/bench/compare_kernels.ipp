#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <set>

#include <tenon/bench/benchmark_json.hpp>
#include <tenon/bench/checked_kernel.hpp>
#include <tenon/bench/cold_cache.hpp>
#include <tenon/bench/compare_kernels.hpp>
#include <tenon/bench/inputs.hpp>
#include <tenon/bench/roofline_plot.hpp>
#include <tenon/bench/table.hpp>
#include <tenon/core/thread_pool.hpp>
#include <tenon/exec/session/session.hpp>
#include <tenon/io/output_file.hpp>

namespace tenon::inline TENON_ABI {
namespace detail::workbench {

/// The case with one of its sizes changed, wherever that size stands, in each of a few ways.
inline std::vector<KernelCase> neighbours_of(const KernelCase& shapes) {
  constexpr Index below_a_vector = 3;
  std::set<Index> sizes;
  for (const Ints& shape : shapes) sizes.insert(shape.begin(), shape.end());
  std::vector<KernelCase> neighbours;
  for (const Index size : sizes) {
    if (size <= 1) continue; // it may broadcast
    for (const Index other : std::set{size - 1, size + 1, lesser(size - 1, below_a_vector)})
      for (Ints& shape : neighbours.emplace_back(shapes)) std::ranges::replace(shape, size, other);
  }
  return neighbours;
}

/// Seeded operands of some shapes, and what the baseline makes of them.
class Problem {
public:
  Problem(const std::function<Var(Span<Var>)>& baseline, const KernelCase& shapes,
          const WorkbenchOptions& options, const std::shared_ptr<ThreadPool>& pool) {
    for (const Ints& shape : shapes) name += join(name.empty() ? "" : " ", describe(shape));
    fill(shapes, options, options.magnitude);
    Graph graph;
    graph.output("result", baseline(declare(graph)));
    const Session& session = session_.emplace(graph, SessionOptions{.pool = pool});
    // Wide integers may be indices along a short axis.
    if (!is_accepted([&] { session.run(operands); })) fill(shapes, options, 1);
    Profile profile;
    expected = session.run(operands, {}, &profile)[0];
    for (const ProfileEvent& step : profile) work.flops += step.flops;
    work.bytes = expected.bytes();
    for (const Array& operand : operands) work.bytes += operand.bytes();
  }

  std::string name;
  Vec<Array> operands;
  Array expected;
  Work work;

  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the constructor makes it
  void run_baseline() { session_->run_into(operands, outputs_); }

  /// What the operator's shape rule makes of the operands. It raises an `Error` if it refuses them.
  std::string result_of(const Op& op) const {
    Graph graph;
    const Var result = graph.add(op, declare(graph));
    return describe(result.dtype(), result.shape()) +
           (result->result_count == 1 ? "" : " and more");
  }

  /// For an operator that accepts the operands.
  std::string fault_of(const Op& op, const Workers& workers, double tolerance) const {
    const std::string wanted = describe(expected.dtype(), expected.shape());
    std::string fault = join("its result is ", result_of(op), ", not ", wanted);
    if (result_of(op) == wanted)
      fault = CheckedKernel(op, operands, expected, workers).fault(tolerance);
    return fault.empty() ? fault : join("on ", name, ", ", fault);
  }

private:
  /// Bytes take every value, so that a slip of sign shows.
  void fill(const KernelCase& shapes, const WorkbenchOptions& options, double largest_integer) {
    operands.resize(0);
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const DType dtype = i < options.types.size() ? options.types[i] : DType::f32;
      const double least = dtype == DType::i8 ? -128 : 0;
      double values = size_of(dtype) == 1 ? 256 : std::floor(largest_integer) + 1;
      if (dtype == DType::boolean) values = 2;
      const Array drawn = random_input(DType::f64, shapes[i], operands.size() + 1);
      const Array operand = Array::uninitialized(dtype, shapes[i]);
      Index k = 0;
      for (const double x : drawn.values<double>())
        operand.set(k++, is_floating(dtype) ? options.magnitude * x
                                            : least + std::floor((x + 1) / 2 * values));
      operands.push_back(operand);
    }
  }

  Vec<Var> declare(Graph& graph) const {
    Vec<Var> inputs;
    for (const Array& operand : operands)
      inputs.push_back(
          graph.input(Text("operand_", inputs.size()), operand.dtype(), operand.shape()));
    return inputs;
  }

  std::optional<Session> session_;
  Vec<Array> outputs_;
};

class Workbench {
public:
  Workbench(const std::function<Var(Span<Var>)>& baseline, const std::vector<const Op*>& kernels,
            const WorkbenchOptions& options)
      : baseline_(baseline), kernels_(kernels), options_(options),
        pool_(options.threads == 1 ? nullptr : std::make_shared<ThreadPool>(options.threads)),
        workers_{pool_.get()} {
    if (options.cold) caches_.emplace();
  }

  /// The baseline's row, then each kernel's.
  std::vector<KernelReport::Row> compare(const KernelCase& shapes) {
    Problem problem(baseline_, shapes, options_, pool_);
    std::vector<KernelReport::Row> rows{{.kernel = "baseline",
                                         .shapes = problem.name,
                                         .flops = problem.work.flops,
                                         .bytes = problem.work.bytes}};
    const Vec<IntSpan> spans = spans_of(shapes);
    for (const Op* op : kernels_)
      rows.push_back({.kernel = std::string(op->name),
                      .shapes = problem.name,
                      .fault = problem.fault_of(*op, workers_, options_.tolerance),
                      .flops = op->flops(spans),
                      .bytes = op->bytes(spans) > 0 ? op->bytes(spans) : problem.work.bytes});
    for (const KernelCase& neighbour : neighbours_of(shapes)) check_tails(neighbour, rows);
    time(problem, rows);
    return rows;
  }

private:
  static Vec<IntSpan> spans_of(const KernelCase& shapes) {
    Vec<IntSpan> spans;
    for (const Ints& shape : shapes) spans.push_back(shape);
    return spans;
  }

  /// Sizes that the baseline or a kernel's shape rule refuses are no fault.
  void check_tails(const KernelCase& shapes, std::vector<KernelReport::Row>& rows) const {
    std::optional<Problem> problem;
    if (!is_accepted([&] { problem.emplace(baseline_, shapes, options_, pool_); }) || !problem)
      return;
    for (std::size_t i = 0; i < kernels_.size(); ++i)
      if (rows[i + 1].fault.empty() && is_accepted([&] { problem->result_of(*kernels_[i]); }))
        rows[i + 1].fault = problem->fault_of(*kernels_[i], workers_, options_.tolerance);
  }

  void time(Problem& problem, std::vector<KernelReport::Row>& rows) const {
    Vec<KernelReport::Row*> timed{rows.data()};
    std::vector<std::unique_ptr<CheckedKernel>> calls(1);
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      if (!rows[i + 1].fault.empty()) continue;
      timed.push_back(&rows[i + 1]);
      calls.push_back(std::make_unique<CheckedKernel>(*kernels_[i], problem.operands,
                                                      problem.expected, workers_));
    }
    const auto run = [&](Index variant) {
      if (variant == 0) problem.run_baseline();
      else calls[static_cast<std::size_t>(variant)]->run();
    };
    std::vector<std::vector<double>> times(calls.size());
    if (caches_)
      take_turns(timed.size(), options_.seconds, fewest_pairs, [&](Index variant) {
        times[static_cast<std::size_t>(variant)].push_back(caches_->time([&] { run(variant); }));
      });
    else times = time_in_turns(timed.size(), options_.seconds, run);
    for (Index variant = 0; variant < timed.size(); ++variant) {
      KernelReport::Row& row = *timed[variant];
      row.samples = times[static_cast<std::size_t>(variant)];
      row.seconds = median_of(row.samples);
      row.ratio = paired_ratio(times[0], row.samples);
      row.events = count_events([&] { run(variant); }, row.seconds, caches_ ? &*caches_ : nullptr);
    }
  }

  const std::function<Var(Span<Var>)>& baseline_;
  const std::vector<const Op*>& kernels_;
  const WorkbenchOptions& options_;
  /// The baseline's too, as idle threads of its own would spin through the kernels' turns.
  std::shared_ptr<ThreadPool> pool_;
  Workers workers_;
  std::optional<CacheEvictor> caches_;
};

} // namespace detail::workbench

TENON_DECL KernelReport compare_kernels(const std::function<Var(Span<Var>)>& baseline,
                                        const std::vector<const Op*>& kernels,
                                        const std::vector<KernelCase>& cases,
                                        const WorkbenchOptions& options) {
  for (const Op* op : kernels)
    if (op == nullptr || op->kind != Op::Kind::primitive || op->reference == nullptr)
      detail::fail(ErrorKind::bad_input,
                   "compare_kernels: each operator needs a loop, in `reference`");
  detail::workbench::Workbench workbench(baseline, kernels, options);
  KernelReport report{{}, options.threads};
  for (const KernelCase& shapes : cases)
    for (KernelReport::Row& row : workbench.compare(shapes)) report.rows.push_back(std::move(row));
  return report;
}

TENON_DECL std::string KernelReport::text() const {
  using namespace detail;
  std::vector<TableRow> table{
      {"shapes", "kernel", "us", "GFLOP/s", "GB/s", "%roof", "against the baseline", ""}};
  std::string faults;
  for (const Row& row : rows) {
    TableRow& line = table.emplace_back(TableRow{row.shapes, row.kernel});
    if (!row.fault.empty()) {
      line.insert(line.end(), {"", "", "", "", "WRONG"});
      faults += join(row.kernel, " is wrong: ", row.fault, '\n');
      continue;
    }
    const auto rate = [&](Index amount) {
      return amount == 0 ? "" : number_text(static_cast<double>(amount) / row.seconds / 1e9, 4);
    };
    const double least_seconds = roofline_seconds({row.flops, row.bytes}, threads);
    line.insert(line.end(),
                {number_text(row.seconds * 1e6, 5), rate(row.flops), rate(row.bytes),
                 join(std::llround(100 * least_seconds / row.seconds)),
                 row.kernel == "baseline" ? "" : ratio_text(row.ratio), events_text(row.events)});
  }
  return table_text(table, "llrrrrll") + faults;
}

TENON_DECL void KernelReport::save_json(const std::string& path) const {
  std::vector<detail::BenchmarkRuns> benchmarks;
  for (const Row& row : rows)
    benchmarks.push_back({row.kernel + '/' + row.shapes, row.samples, row.fault, row.events});
  detail::write_file(path, detail::benchmark_json(benchmarks));
}

TENON_DECL void KernelReport::save_roofline(const std::string& path) const {
  std::vector<detail::RooflinePoint> points;
  for (const Row& row : rows)
    points.push_back({row.kernel, row.shapes, {row.flops, row.bytes}, row.seconds});
  detail::write_file(path, detail::RooflinePlot(points, detail::measured_roofs(threads)).svg());
}

} // namespace tenon::inline TENON_ABI
