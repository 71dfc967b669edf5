// Classification losses.
#pragma once

#include <tenon/io/onnx/import/site.hpp>

namespace tenon::inline TENON_ABI::detail::importer {

inline Var negative_log_likelihood(Site& site, Var log_probabilities) {
  const Var given = with_rank(site.input(1), log_probabilities.rank() - 1, "the target");
  const Var target = reshape(cast(given, DType::i64), shape_with(log_probabilities, 1, {}));
  const Var counts = site.is_set("ignore_index")
                         ? target != site.integer("ignore_index")
                         : expand(site.graph.scalar(DType::boolean, true), shape_of(target));
  const Var label = where(counts, target, 0);
  const Var chosen = squeeze(gather_elements(log_probabilities, unsqueeze(label, {1}), 1), {1});
  const Var weight =
      where(counts,
            site.has(2) ? gather(with_rank(site.wide_input(2), 1, "the weight"), label)
                        : site.graph.scalar(chosen.dtype(), 1),
            0);
  const Var losses = where(counts, -chosen, 0) * weight;
  const std::string_view reduction = site.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const Var total = sum(losses);
  return reduction == "sum" ? total : total / sum(weight);
}

/// In 16 bits, neither the sum of the losses nor their count would fit.
inline Var class_scores(Site& site) {
  return with_rank(site.wide_input(), 2, max_rank, "the input");
}

/// The scores of an ignored sample may be NaN or all minus infinity, and must reach no gradient.
inline Var without_ignored(Site& site, Var scores) {
  if (!site.is_set("ignore_index")) return scores;
  const Var target = cast(with_rank(site.input(1), scores.rank() - 1, "the target"), DType::i64);
  return where(unsqueeze(target != site.integer("ignore_index"), {1}), scores, 0);
}

inline constexpr Entry loss_entries[] = {
    {"NegativeLogLikelihoodLoss", 12, "ignore_index reduction",
     [](Site& site) -> Results {
       return site.narrowed(negative_log_likelihood(site, class_scores(site)));
     }},
    {"SoftmaxCrossEntropyLoss", 12, "ignore_index reduction",
     [](Site& site) -> Results {
       const Var scores = class_scores(site);
       const Var counted = log_softmax(without_ignored(site, scores), 1);
       return {site.narrowed(negative_log_likelihood(site, counted)),
               site.narrowed(log_softmax(scores, 1))};
     }},
};

} // namespace tenon::inline TENON_ABI::detail::importer
