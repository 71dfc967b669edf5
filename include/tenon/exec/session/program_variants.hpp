// The programs of one graph: one for each way that the shapes of its inputs decide its branches.
#pragma once

#include <tenon/exec/session/program.hpp>
#include <tenon/exec/session/shape_branches.hpp>

namespace tenon::inline TENON_ABI::detail {

class ProgramVariants {
public:
  ProgramVariants(Graph graph, const ProgramOptions& options)
      : options_(options), branches_(graph) {
    if (branches_.empty()) program_ = std::make_unique<Program>(std::move(graph), options);
    else graph_ = std::move(graph);
  }

  /// `inputs` have been checked. Several threads may call this at once.
  Program& for_shapes_of(Span<Array> inputs) {
    if (branches_.empty()) return *program_;
    Ints signature;
    for (const Array& input : inputs) signature.append(input.shape());
    const std::lock_guard lock(mutex_);
    return *cached(recent_, std::move(signature), options_.max_cached_plans,
                   [&] { return blaming_input([&] { return &variant_for(inputs); }); });
  }

private:
  Program& variant_for(Span<Array> inputs) {
    const auto scope = keeping_subnormals();
    const ShapeBranches::Choices choices = branches_.choose(inputs);
    if (choices == Ints::filled(choices.size(), ShapeBranches::undecided)) {
      if (program_ == nullptr) program_ = std::make_unique<Program>(graph_, options_);
      return *program_;
    }
    std::unique_ptr<ProgramVariants>& variant = variants_[{choices.begin(), choices.end()}];
    if (variant == nullptr)
      variant = std::make_unique<ProgramVariants>(
          simplify_bound(branches_.written_out(graph_, choices), options_.rewrites), options_);
    return variant->for_shapes_of(inputs);
  }

  ProgramOptions options_;
  ShapeBranches branches_;
  Graph graph_;
  std::unique_ptr<Program> program_; ///< of the graph as it is
  /// Each may have branches of its own, which those before it hid.
  std::map<std::vector<Index>, std::unique_ptr<ProgramVariants>> variants_;
  SignatureCache<Program*> recent_;
  std::mutex mutex_;
};

} // namespace tenon::inline TENON_ABI::detail
