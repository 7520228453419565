// Calls under the flat order, which torch and accelerate use: all pre callbacks, then the forward,
// then all post callbacks.
#include <algorithm>

#include "model/chain/reference.h"

namespace hookproof {

using Edits = Dialect::Edits;

bool Reference::starts_flat_group(const Node& node, const Frame& frame) {
  const auto is_older = [&](const Node* other) { return other->added < node.added; };
  return node.spec().second && std::ranges::none_of(frame.flat[1], is_older);
}

Value Reference::run_flat(bool second, Node* inner, const Frame& frame, Value value) {
  const bool live = dialect().edits == Edits::live;
  const auto& at_entry = frame.flat[second ? 1 : 0];
  const Temporarily<std::size_t> depth(nested_hooks_, nested_hooks_ + at_entry.size());
  std::set<const Node*> done;
  try {
    for (Node* node : at_entry) {
      if (!node->spec().pre || (live && !node->alive())) continue;
      value = callback(*node, frame.module, Point::pre, value);
    }
    {
      const auto is_nograd = [&](Node* node) {
        return switches_gradients_off(*node, frame.module);
      };
      const Temporarily<bool> mode(grad_, grad_ && std::ranges::none_of(at_entry, is_nograd));
      value = run_from(inner, frame, value);
    }
    for (Node* node : in_phase(frame, second)) {
      if (live && !node->alive()) continue;
      if (node->spec().always) done.insert(node);
      if (node->spec().post) {
        value = callback(*node, frame.module, Point::post, value);
      } else if (node->spec().always) {
        // A flat registry runs such a hook as a post callback, which then has nothing to do.
        observe(*node, frame.module,
                {.kind = ActionKind::post, .cause = node->id, .removed = !node->alive()});
      }
    }
  } catch (const Thrown&) {
    unwind_flat(in_phase(frame, second), done, frame.module);
    throw;
  }
  return value;
}

std::vector<Node*> Reference::flat_order(ModuleId module, bool second) const {
  std::vector<Node*> own = history_.chain(module);
  const auto others = std::stable_partition(own.begin(), own.end(),
                                            [](const Node* node) { return node->spec().prepend; });
  std::reverse(own.begin(), others);
  std::vector<Node*> order = history_.globals();
  order.insert(order.end(), own.begin(), own.end());
  std::erase_if(order, [&](const Node* node) { return node->spec().second != second; });
  return order;
}

std::vector<Node*> Reference::in_phase(const Frame& frame, bool second) {
  const auto& at_entry = frame.flat[second ? 1 : 0];
  if (dialect().edits != Edits::per_phase) return at_entry;
  auto now = flat_order(frame.module, second);
  // A call that began with no callback to run may have gone straight to the forward.
  const auto shows = [](const Node* node) {
    return node->spec().has_callback() || node->spec().always;
  };
  if (std::ranges::none_of(at_entry, shows) && std::ranges::any_of(now, shows)) relax();
  return now;
}

}  // namespace hookproof
