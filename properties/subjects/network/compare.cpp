#include "properties/subjects/network/compare.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <limits>

namespace hookproof {
namespace {

/// From this tolerance on, a chosen class may rightly differ, so a few integers may.
constexpr double rounding = 1e-3;
/// A gradient that is this much smaller than the largest may be nothing but rounding errors.
constexpr double negligible = 1e-4;
/// About how large a few steps are, beside the largest weight.
constexpr double share_of_a_step = 1.0 / 16;

double largest_in(const at::Tensor& tensor) {
  const bool is_empty = !tensor.defined() || tensor.numel() == 0;
  return is_empty ? 0
                  : tensor.to(at::kComplexDouble).abs().nan_to_num(0, 0, 0).max().item<double>();
}

/// Returns the largest size among the values, without those of a mask. They are nearly equal, are
/// at least a thousand, and are a hundred times as large as any other value.
double scale_of(const at::Tensor& sizes) {
  const auto largest = sizes.max().item<double>();
  if (largest < 1e3) return largest;
  const at::Tensor rest = sizes.masked_fill(sizes >= 0.9 * largest, 0);
  const auto next = rest.max().item<double>();
  return next > 0 && largest > 100 * next ? scale_of(rest) : largest;
}

/// Says how `seen` differs, or returns "". `scale` is the largest value of tensors of its kind.
std::string error_of(const at::Tensor& due, const at::Tensor& seen, Tolerance tolerance,
                     double scale) {
  if (due.defined() != seen.defined()) {
    if (largest_in(due) + largest_in(seen) == 0) return "";
    return due.defined() ? "missing" : "there, though the twin has none";
  }
  if (!due.defined()) return "";
  if (due.sizes() != seen.sizes())
    return c10::str("of shape ", seen.sizes(), ", where the twin's is of shape ", due.sizes());
  if (due.dtype() != seen.dtype() && !tolerance.allows_other_types)
    return c10::str("of type ", seen.dtype(), ", where the twin's is of type ", due.dtype());
  if (due.dtype() == seen.dtype() && due.equal(seen)) return "";
  if (!due.is_floating_point() && !due.is_complex()) {
    const std::int64_t allowed = tolerance.rtol + tolerance.atol < rounding ? 0 : due.numel() / 2;
    return (due != seen).sum().item<std::int64_t>() > allowed ? "different from the twin's" : "";
  }
  if ((seen.isnan() & ~due.isnan()).any().item<bool>()) return "NaN in places";
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const at::Tensor distance = (due.to(at::kComplexDouble) - seen.to(at::kComplexDouble)).abs();
  // Equal infinities are equal, and so are two NaNs.
  const at::Tensor equal = (due == seen) | (due.isnan() & seen.isnan());
  const at::Tensor errors = distance.masked_fill(equal, 0).nan_to_num(infinity, infinity);
  const at::Tensor sizes = due.to(at::kComplexDouble).abs().nan_to_num(0, 0, 0);
  const double largest = scale_of(sizes);
  // The rounding errors of large gradients reach the small ones.
  const at::Tensor bounds = sizes.clamp_min(
      largest >= negligible * scale ? std::max(largest, tolerance.rtol * scale) : scale);
  const at::Tensor is_allowed = errors <= tolerance.atol + tolerance.rtol * bounds;
  const auto error = errors.masked_fill(is_allowed, 0).max().item<double>();
  if (error == 0) return "";
  return c10::str("off by ", static_cast<float>(error), ", where the twin's largest value is ",
                  static_cast<float>(largest));
}

Tolerance for_weights(Tolerance tolerance, const std::map<std::string, at::Tensor>& weights) {
  if (!tolerance.has_stepped || tolerance.rtol == 0) return tolerance;
  double largest = 0;
  for (const auto& [name, weight] : weights) largest = std::max(largest, largest_in(weight));
  tolerance.atol += tolerance.rtol * largest * share_of_a_step;
  return tolerance;
}

struct Differences {
  /// Does nothing if `seen` is empty or is what was due, or if the kind already has a difference.
  void add(const std::string& kind, const std::string& name, const std::string& due,
           const std::string& seen) const {
    if (seen.empty() || due == seen || std::ranges::count(actual, kind, &Observation::kind)) return;
    const std::string about = (kind == "trainable" ? "flag of " : "of ") + name;
    expected.push_back({kind, about, due});
    actual.push_back({kind, about, seen});
  }

  Observations& expected;
  Observations& actual;
};

/// A toggle may replace parameters, so only the gradients that both sides have are compared.
void compare_gradients(const Results& twin, const Results& own, Tolerance tolerance,
                       const Differences& differences) {
  const auto& seen = own.tensors.at("gradient");
  double scale = 0;
  for (const auto& [name, due] : twin.tensors.at("gradient")) {
    if (tolerance.rtol > 0) scale = std::max(scale, largest_in(due));
  }
  for (const auto& [name, due] : twin.tensors.at("gradient")) {
    const std::string error =
        seen.contains(name) ? error_of(due, seen.at(name), tolerance, scale) : "";
    const bool trains = twin.trainable.contains(name);
    if (error.empty() || trains == own.trainable.contains(name)) {
      differences.add("gradient", name, "the twin's", error);
    } else {
      differences.add("trainable", name, trains ? "on" : "off", trains ? "off" : "on");
    }
  }
}

}  // namespace

at::Tensor kept(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.detach().to(at::kCPU, tensor.scalar_type(), false, true)
                          : tensor;
}

std::size_t Results::bytes() const {
  constexpr std::size_t for_a_name = 256;
  std::size_t sum = 0;
  for (const auto& [kind, named] : texts) sum += named.size() * for_a_name;
  for (const auto& [kind, named] : tensors) {
    for (const auto& [name, tensor] : named)
      sum += for_a_name + (tensor.defined() ? tensor.nbytes() : 0);
  }
  return sum;
}

/// An output that is NaN is wrong even if the twin's is too.
template <class Named>
static void find_stray_outputs(const Named& twin, const Named& own,
                               const Differences& differences) {
  for (const auto& [name, tensor] : own) {
    if (!twin.contains(name)) differences.add("output", name, "absent", "a tensor");
    if (tensor.defined() && tensor.isnan().any().template item<bool>())
      differences.add("output", name, "the twin's", "NaN in places");
  }
}

void find_differences(const Results& twin, const Results& own, Tolerance tolerance,
                      Observations& expected, Observations& actual) {
  const Differences differences{expected, actual};
  for (const auto& [kind, named] : twin.texts) {
    if (!own.texts.contains(kind)) continue;  // A `repeat` keeps only its outputs.
    const auto& seen = own.texts.at(kind);
    for (const auto& [name, due] : named)
      differences.add(kind, name, due, seen.contains(name) ? seen.at(name) : "absent");
  }
  for (const auto& [kind, named] : twin.tensors) {
    if (kind == "gradient") {
      compare_gradients(twin, own, tolerance, differences);
      continue;
    }
    const auto& seen = own.tensors.at(kind);
    const Tolerance allowed = kind == "output" ? tolerance : for_weights(tolerance, named);
    for (const auto& [name, due] : named) {
      if (kind == "update" && !seen.contains(name)) continue;
      differences.add(kind, name, "the twin's",
                      seen.contains(name) ? error_of(due, seen.at(name), allowed, 0) : "absent");
    }
    if (kind == "output") find_stray_outputs(named, seen, differences);
  }
}

}  // namespace hookproof
