// Lets the plans of all sessions in a process share what they make of the same weights.
#pragma once

#include <memory>
#include <mutex>

#include <pthread.h>

#include <tenon/exec/session/executable_plan.hpp>

namespace tenon::inline TENON_ABI::detail {

/// For each storage, a hash of which arrays the prologue makes it from, or 0 if from none.
/// `weights` has those by storage. An address is enough to know an array by, as a plan keeps its
/// weights alive, and unchanged, for longer than its constants.
inline Vec<Hash> weights_behind(const Plan& plan, Span<Array> weights) {
  Vec<Hash> hashes;
  for (const Array& weight : weights) {
    const Hash place = mix(reinterpret_cast<std::uintptr_t>(weight.data()), weight.shape());
    hashes.push_back(weight.has_value() ? mix(place, static_cast<Hash>(weight.dtype())) : 0);
  }
  for (const Step& step : plan.prologue) {
    for (const Address& written : step.operands.span().from(step.reads))
      for (const Address& read : step.operands.span().first(step.reads))
        if (written.storage != no_storage && read.storage != no_storage &&
            hashes[read.storage] != 0)
          hashes[written.storage] = mix(hashes[written.storage], hashes[read.storage]);
  }
  return hashes;
}

/// Holds nothing alive. Several threads may use it at once.
class SharedConstants {
public:
  static Hash key(const Storage& storage, Hash weights, const KernelOptions& options) {
    return mix(mix(storage.key, weights), {storage.bytes, options.winograd ? 1 : 0,
                                           options.winograd_tile, options.tile_vectors});
  }

  static std::shared_ptr<HeldConstant> find(Hash key) {
    const std::lock_guard lock(all().mutex_);
    const auto found = all().constants_.find(key);
    return found == all().constants_.end() ? nullptr : found->second.lock();
  }

  static void add(const ConstantCache& constants) {
    const std::lock_guard lock(all().mutex_);
    std::erase_if(all().constants_, [](const auto& entry) { return entry.second.expired(); });
    all().constants_.insert(constants.begin(), constants.end());
  }

private:
  /// It is never destroyed, as a thread may be planning while the process ends. The child of a
  /// `fork` must not find it locked.
  static SharedConstants& all() {
    static SharedConstants* const one = [] {
      const auto unlock = [] { all().mutex_.unlock(); };
      auto* const made = new SharedConstants;
      pthread_atfork([] { all().mutex_.lock(); }, unlock, unlock);
      return made;
    }();
    return *one;
  }

  ConstantCache constants_;
  std::mutex mutex_;
};

} // namespace tenon::inline TENON_ABI::detail
