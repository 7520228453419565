// Spells a reproducer as a GoogleTest case for hookchain.
#include <sstream>

#include "model/text/format.h"
#include "properties/export/reproducer.h"
#include "properties/report/spell.h"

namespace hookproof {
namespace {

std::string literal(std::string_view text) {
  std::string quoted = "\"";
  for (const char byte : text) {
    if (byte == '"' || byte == '\\') quoted += '\\';
    quoted += byte;
  }
  return quoted + '"';
}

std::string indented(const std::string& code) {
  std::string text;
  std::istringstream lines(code);
  for (std::string line; std::getline(lines, line);)
    text += (line.empty() ? "" : "  ") + line + '\n';
  return text;
}

std::string leaf_layer(ModuleKind kind) {
  if (kind == ModuleKind::conv2d) return "nn::Conv2d(nn::Conv2dOptions(2, 2, 3).padding(1))";
  return kind == ModuleKind::layernorm ? "nn::LayerNorm(nn::LayerNormOptions({4}))"
                                       : "nn::Linear(4, 4)";
}

constexpr std::string_view prelude = R"(#include <gtest/gtest.h>
#include <torch/torch.h>

#include <set>
#include <sstream>

#include "hookchain/hookchain.h"

namespace {

namespace nn = torch::nn;
using hookchain::Call;
using Log = std::vector<std::string>;

Log events;
struct Planned {};
std::set<long> failing;

// A tensor, and a number that each step changes.
struct X {
  torch::Tensor tensor = torch::ones({2, 2, 4});
  long number = 0;
};
[[maybe_unused]] long mix(long number, long factor) { return (factor * number + factor + 1) % 65521; }
[[maybe_unused]] bool first_time(const std::string& key) {
  static std::set<std::string> seen;
  return seen.insert(key).second;
}

struct Layer : nn::Module {
  Layer(std::string name, long number, nn::Sequential children = {})
      : path(std::move(name)), factor(number), body(register_module("body", children)) {}
  std::shared_ptr<Module> clone(const std::optional<torch::Device>& device) const override {
    return std::make_shared<Layer>(path.ends_with("'") ? path.substr(0, path.size() - 1) : path + "'",
        factor, nn::Sequential(std::static_pointer_cast<nn::SequentialImpl>(body->clone(device))));
  }
  X forward(X x) {
    events.push_back("forward " + path@FORWARD@);
    if (failing.erase(factor) > 0) throw Planned();
    x.number = mix(x.number, factor);
    if (body->is_empty()) return x;
    return body[0]->as<Layer>() ? body->forward<X>(x) : X{body->forward(x.tensor), x.number};
  }
  std::string path;
  long factor;
  nn::Sequential body;
};
using Hooked = hookchain::Hooked<Layer>;

[[maybe_unused]] Hooked child(const Hooked& parent, std::size_t index) {
  return hookchain::hook_child<Layer>(*parent->body, index);
}
[[maybe_unused]] void note(const std::string& what, nn::Module& module, const std::string& hook) {
  events.push_back(what + " " + module.as<Layer>()->path + " " + hook);
}
)";

class Writer {
 public:
  explicit Writer(const Reproducer& reproducer)
      : reproducer_(reproducer), modules_(reproducer.program.modules), tree_(modules_) {}

  std::string finish() && {
    std::string body = "build();\n";
    for (OperationId id = 0; id < reproducer_.checks.size(); ++id) body += step(id);
    std::string text;
    std::istringstream heading(reproducer_.heading);
    for (std::string line; std::getline(heading, line);) text += "// " + line + '\n';
    std::string start(prelude);
    start.replace(start.find("@FORWARD@"), 9,
                  shows(Detail::value)  ? " + \" \" + std::to_string(x.number)"
                  : shows(Detail::grad) ? " + (torch::GradMode::is_enabled() ? \" grad\" : \"\")"
                                        : "");
    return text + start +
           "\n// The program's modules, in the order declared, and those set aside.\n" +
           "std::vector<Hooked> m, spare;\n\n" + builder() + hooks_ +
           "TEST(Hookchain, Reproducer) {\n  const torch::NoGradGuard no_grad;\n" + indented(body) +
           "  m.clear();\n  spare.clear();\n}\n\n}  // namespace\n";
  }

 private:
  [[nodiscard]] bool shows(Detail detail) const { return reproducer_.detail == detail; }
  static std::string at(ModuleId module) { return "m[" + std::to_string(module) + "]"; }
  static std::string tree(ModuleId module) { return "hookchain::Tree(" + at(module) + ".ptr())"; }

  [[nodiscard]] std::string builder() const {
    std::string make;
    std::string link;
    for (ModuleId id = 0; id < modules_.size(); ++id) {
      const bool real = shows(Detail::tensor) && !modules_[id].shares &&
                        modules_[id].kind != ModuleKind::sequential;
      make += "m.emplace_back(" + literal(format_path(modules_, id)) + ", " +
              std::to_string(factor(Site::forward, id)) +
              (real ? ", nn::Sequential(" + leaf_layer(modules_[id].kind) + ")" : "") + ");\n";
      for (std::size_t i = 0; i < tree_.children(id).size(); ++i) {
        link += at(id) + "->body->push_back(" + at(tree_.children(id)[i]) + ".ptr());\n" +
                "child(" + at(id) + ", " + std::to_string(i) + ");\n";
      }
    }
    return "void build() {\n" + indented("torch::manual_seed(0);\n" + make + link) + "}\n\n";
  }

  /// LibTorch's clone makes two modules of a shared one, so each further place is set again.
  [[nodiscard]] std::string cloner() const {
    std::string code = "spare = m;\n";
    for (ModuleId root = 0; root < modules_.size(); ++root) {
      if (modules_[root].parent) continue;
      code += at(root) + " = std::static_pointer_cast<Layer>(" + at(root) + "->clone({}));\n";
    }
    const auto place = [&](bool shared) {
      std::vector<std::size_t> next(modules_.size());
      for (ModuleId id = 0; id < modules_.size(); ++id) {
        const auto& [name, parent, kind, shares, tie] = modules_[id];
        if (!parent) continue;
        const std::string index = std::to_string(next[*parent]++);
        if (shared != shares.has_value()) continue;
        if (shares) {
          const std::string body = at(*parent) + "->body->";
          const std::string module = at(*shares) + ".ptr()";
          code.append(body).append("begin()[" + index + "] = ").append(module + ";\n");
          code.append(body)
              .append("replace_module(" + literal(index) + ", ")
              .append(module + ");\n");
        }
        code += at(id) + " = child(" + at(*parent) + ", " + index + ");\n";
      }
    };
    place(false);
    place(true);
    return code;
  }

  std::string callback_body(const Operation& add, OperationId id, Point point) {
    const HookSpec& spec = add.as<Add>()->spec;
    const bool has_call = point != Point::attach && point != Point::detach;
    const bool has_state =
        shows(Detail::state) && spec.state && has_call && point != Point::unwind;
    std::string code = "note(" + literal(point_name(point)) + ", " +
                       (has_call ? "call.module()" : "module") + ", " + literal(*add.hook_name()) +
                       (has_state ? " + seen()" : "") + ");\n";
    const auto once = [](OperationId key, std::string_view what) {
      return "if (first_time(" + literal(std::to_string(key) + " " + std::string(what)) + ")) ";
    };
    if (spec.throws_at(point)) code += once(id, point_name(point)) + "throw Planned();\n";
    for (std::size_t i = 0; i < add.nested.size(); ++i) {
      const OperationId inner = nested_id(id, i);
      if (add.nested[i].point != point || reproducer_.left_out.contains(inner)) continue;
      code +=
          once(inner, "runs") + "{\n" + indented(guarded(add.nested[i].operation, inner)) + "}\n";
    }
    return code;
  }

  std::string define_hook(const Operation& add, OperationId id) {
    const HookSpec& spec = add.as<Add>()->spec;
    const auto change = [&](const char* value, Site site) {
      const std::string number = std::string("call.") + value + "<X>().number";
      return number + " = mix(" + number + ", " + std::to_string(factor(site, id)) + ");\n";
    };
    std::string members;
    const auto method = [&](Point point, const char* rest, const std::string& ending) {
      if (!spec.has(point)) return;
      members += "void " + std::string(point_name(point)) + rest + " override {\n" +
                 indented(callback_body(add, id, point) + ending) + "}\n";
    };
    std::string wrap = change("arg", Site::around) + "X result = call.arg<X>();\n";
    for (int i = 0; i < spec.inward_calls(); ++i) {
      wrap += "inner();\nresult = {call.output<X>().tensor, (mix(result.number, " +
              std::to_string(factor(Site::resume, id)) + ") + call.output<X>().number) % 65521};\n";
    }
    const std::string plain = spec.inward_calls() == 0   ? "call.set_output(call.arg<X>());\n"
                              : spec.inward_calls() == 1 ? "inner();\n"
                                                          : "inner();\ninner();\n";
    const bool values = shows(Detail::value);
    method(Point::attach, "(nn::Module& module)", "");
    method(Point::pre, "(Call& call)", values ? change("arg", Site::pre) : "");
    method(Point::around, "(Call& call, [[maybe_unused]] const hookchain::Inner& inner)",
           values ? wrap + "call.set_output(result);\n" : plain);
    method(Point::post, "(Call& call)", values ? change("output", Site::post) : "");
    method(Point::unwind, "(Call& call) noexcept", "");
    method(Point::detach, "(nn::Module& module) noexcept", "");
    if (spec.state) {
      members += "void reset(nn::Module& module) override { note(\"reset\", module, " +
                 literal(*add.hook_name()) + "); }\n" +
                 "std::shared_ptr<hookchain::State<int>> uses = make_state<int>();\n";
    }
    if (spec.state && shows(Detail::state)) {
      members +=
          "std::string seen() {\n  if (!uses->context()) return \"\";\n  return \" \" + "
          "uses->context()->name + \"#\" + std::to_string(++*uses->get());\n}\n";
    }
    const std::string type = "Hook" + std::to_string(++hook_count_);
    const bool watched = reproducer_.leaked_hook == id;
    hooks_ += "struct " + type +
              " : hookchain::" + (spec.has(Point::around) ? "AroundHook" : "Hook") + " {\n" +
              indented(members + (watched ? "std::shared_ptr<int> mine = token;\n" : "")) +
              "};\n\n";
    if (watched) hooks_.insert(0, "const auto token = std::make_shared<int>();\n\n");
    return at(add.module) + ".hooks().add(" + literal(*add.hook_name()) + ", std::make_shared<" +
           type + ">())";
  }

  std::string call(const Operation& operation, OperationId id) {
    std::string code;
    for (std::size_t i = 0; i < operation.nested.size(); ++i) {
      const Operation& opener = operation.nested[i].operation;
      const std::string scope = "scope" + std::to_string(i);
      code += opener.as<Add>()
                  ? "const hookchain::ScopedHook " + scope + " = " +
                        define_hook(opener, nested_id(id, i)) + ";\n"
                  : "const hookchain::ContextScope " + scope + "(" + tree(opener.module) + ", {" +
                        literal(*opener.context_name()) + "});\n";
    }
    const std::string run =
        at(operation.module) + "(X{.number = " + std::to_string(call_input(id, false)) + "})";
    if (shows(Detail::value)) {
      code += "events.push_back(\"output \" + std::to_string(" + run + ".number));\n";
    } else {
      code += (shows(Detail::tensor) && id + 1 == reproducer_.checks.size() ? "output = " : "") +
              run + ";\n";
    }
    return operation.nested.empty() ? code : "{\n" + indented(code) + "}\n";
  }

  std::string spell(const Operation& operation, OperationId id) {
    const ModuleId module = operation.module;
    const std::string hooks = at(module) + ".hooks()";
    return std::visit<std::string>(
        Overloaded{
            [&](const Add&) { return define_hook(operation, id) + ";\n"; },
            [&](const Remove& r) {
              return (r.recurse ? tree(module) : hooks) + ".remove(" + literal(r.name) + ");\n";
            },
            [&](const Reset& r) { return (r.recurse ? tree(module) : hooks) + ".reset();\n"; },
            [&](const Context& c) {
              return tree(module) + ".set_context(" +
                     (c.name ? "hookchain::Context{" + literal(*c.name) + "}" : "std::nullopt") +
                     ");\n";
            },
            [&](const Call&) { return call(operation, id); },
            [&](const List&) {
              return "for (const auto& name : " + hooks + ".names()) note(\"listed\", *" +
                     at(module) + ", name);\n";
            },
            [&](const Fail&) { return "failing.insert(" + at(module) + "->factor);\n"; },
            [&](const Reload&) {
              return "{\n  std::stringstream file;\n  torch::save(" + at(module) +
                     ", file);\n  torch::load(" + at(module) + ", file);\n}\n";
            },
            [&](const Grad& g) {
              return std::string("torch::GradMode::set_enabled(") + (g.on ? "true" : "false") +
                     ");\n";
            },
            [&](const Clone&) { return "spare.clear();\n" + cloner(); },
            [&](const Swap&) { return "if (!spare.empty()) std::swap(m, spare);\n"; },
            [&](const Drop&) { return "m = std::exchange(spare, {});\nif (m.empty()) build();\n"; },
            // Collect, since no statement comes here.
            [](const auto&) { return ""; }},
        operation.action);
  }

  std::string guarded(const Operation& operation, OperationId id) {
    const Outcome outcome = reproducer_.outcome_of(id);
    std::string code = spell(operation, id);
    if (outcome == Outcome::done) return code;
    return "try {\n" + indented(code) +
           (outcome == Outcome::refused
                ? "} catch (const hookchain::DuplicateName&) {\n  "
                  "events.push_back(\"refused\");\n}\n"
                : "} catch (const Planned&) {\n  events.push_back(\"caught\");\n}\n");
  }

  std::string step(OperationId id) {
    if (reproducer_.left_out.contains(id)) return "";
    const Operation* operation = reproducer_.program.find(id);
    std::string code = operation ? guarded(*operation, id) : "m.clear();\nspare.clear();\n";
    if (operation && operation->as<Drop>() && shows(Detail::leak) && !reproducer_.leaked_hook) {
      code.insert(0, "for (const auto& module : m) dropped.push_back(module.ptr());\n");
      if (!std::exchange(has_dropped_, true))
        hooks_ += "std::vector<std::weak_ptr<Layer>> dropped;\n\n";
    }
    const auto& expected = reproducer_.checks[id].expected;
    if (!expected) return code;
    if (shows(Detail::leak)) {
      return reproducer_.leaked_hook ? "EXPECT_EQ(token.use_count(), 1);\n"
             : has_dropped_ ? "for (const auto& module : dropped) EXPECT_TRUE(module.expired());\n"
                            : "";
    }
    if (shows(Detail::tensor) && operation) return against_twin(*operation, code);
    std::string lines;
    for (const std::string& line : *expected) lines += (lines.empty() ? "" : ", ") + literal(line);
    const bool destroys = !operation || operation->as<Drop>() || operation->as<Clone>();
    return "events.clear();\n" + code +
           (destroys ? "EXPECT_EQ((std::multiset<std::string>{" + lines +
                           "}), std::multiset(events.begin(), events.end()));\n"
                     : "EXPECT_EQ((Log{" + lines + "}), events);\n");
  }

  static std::string against_twin(const Operation& operation, const std::string& code) {
    const std::string module = at(operation.module);
    return "X output;\n" + code + (operation.as<Call>() ? "" : "output = " + module + "(X{});\n") +
           "m.clear();\nbuild();\nEXPECT_TRUE(output.tensor.equal(" + module + "(X{}).tensor));\n";
  }

  const Reproducer& reproducer_;
  const std::vector<Module>& modules_;
  ModuleTree tree_;
  std::string hooks_;
  std::size_t hook_count_ = 0;
  bool has_dropped_ = false;
};

}  // namespace

std::string to_gtest(const Reproducer& reproducer) { return Writer(reproducer).finish(); }

}  // namespace hookproof
