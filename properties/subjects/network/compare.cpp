#include "properties/subjects/network/compare.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <limits>

namespace hookproof {
namespace {

/// From this tolerance on, a chosen class may rightly differ, so integers are not compared.
constexpr double rounding = 1e-3;
/// A gradient that is this much smaller than the largest may be nothing but rounding errors.
constexpr double negligible = 1e-4;

double largest_in(const at::Tensor& tensor) {
  const bool is_empty = !tensor.defined() || tensor.numel() == 0;
  return is_empty ? 0
                  : tensor.to(at::kComplexDouble).abs().nan_to_num(0, 0, 0).max().item<double>();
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
  if (due.dtype() != seen.dtype() && tolerance.rtol + tolerance.atol == 0)
    return c10::str("of type ", seen.dtype(), ", where the twin's is of type ", due.dtype());
  if (due.dtype() == seen.dtype() && due.equal(seen)) return "";
  if (!due.is_floating_point() && !due.is_complex())
    return tolerance.rtol + tolerance.atol < rounding ? "different from the twin's" : "";
  if ((seen.isnan() & ~due.isnan()).any().item<bool>()) return "NaN in places";
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const at::Tensor distance = (due.to(at::kComplexDouble) - seen.to(at::kComplexDouble)).abs();
  // Equal infinities are equal, and so are two NaNs.
  const at::Tensor equal = (due == seen) | (due.isnan() & seen.isnan());
  const auto error =
      distance.masked_fill(equal, 0).nan_to_num(infinity, infinity).max().item<double>();
  const double largest = largest_in(due);
  if (error <= tolerance.atol + tolerance.rtol * (largest >= negligible * scale ? largest : scale))
    return "";
  return c10::str("off by ", static_cast<float>(error), ", where the twin's largest value is ",
                  static_cast<float>(largest));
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

void find_differences(const Results& twin, const Results& own, Tolerance tolerance,
                      Observations& expected, Observations& actual) {
  const Differences differences{expected, actual};
  for (const auto& [kind, named] : twin.texts) {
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
    for (const auto& [name, due] : named) {
      differences.add(kind, name, "the twin's",
                      seen.contains(name) ? error_of(due, seen.at(name), tolerance, 0) : "absent");
    }
    if (kind != "output") continue;
    // An output that is NaN is wrong even if the twin's is too.
    for (const auto& [name, tensor] : seen) {
      if (!named.contains(name)) differences.add(kind, name, "absent", "a tensor");
      if (tensor.defined() && tensor.isnan().any().item<bool>())
        differences.add(kind, name, "the twin's", "NaN in places");
    }
  }
}

}  // namespace hookproof
