#include "hookchain/tree.h"

#include <sstream>
#include <stdexcept>
#include <utility>

#include "directory.h"
#include "walk.h"

namespace hookchain {

Tree::Tree(std::shared_ptr<torch::nn::Module> root) : root_(std::move(root)) {
  if (!root_) throw std::invalid_argument("hookchain: the root of a Tree is null");
}

std::size_t Tree::remove(std::string_view name) const {
  std::vector<std::shared_ptr<const detail::Entry>> removed;
  for (const auto& registry : detail::registries_under(*root_)) {
    if (auto entry = registry->unlink(name)) removed.push_back(std::move(entry));
  }
  for (auto& entry : removed) entry.reset();
  return removed.size();
}

void Tree::reset() const {
  for (const auto& registry : detail::registries_under(*root_)) registry->reset();
}

void Tree::set_context(const std::optional<Context>& context) const {
  for (const auto& registry : detail::registries_under(*root_)) registry->set_context(context);
}

std::ostream& operator<<(std::ostream& stream, const Tree& tree) {
  stream << "hookchain::Tree(";
  bool any = false;
  for (const auto& [path, module, parent] : detail::named_modules(*tree.root_)) {
    const auto registry = detail::registries().find(module);
    if (!registry || registry->empty()) continue;
    std::ostringstream text;
    text << *registry;
    std::istringstream lines(text.str());
    stream << "\n  " << (path.empty() ? "(root)" : path) << ": ";
    for (std::string line, indent; std::getline(lines, line); indent = "\n  ")
      stream << indent << line;
    any = true;
  }
  return stream << (any ? "\n)" : ")");
}

}  // namespace hookchain
