#include "hookproof/adapter.h"

#include <unistd.h>

#include <algorithm>

#include "properties/engine/subject/recorder.h"

namespace hookproof {
namespace {

StateSeen use(State state) {
  return state.uses ? StateSeen{digest(state.context), ++*state.uses} : StateSeen{};
}

/// Records a pre or around callback, and returns the value that it passes inward.
Value go_inward(const detail::ProbeData& probe, ModuleId module, Point point, Value value,
                State state) {
  const bool sees_keyword = probe.spec.sees_keyword();
  probe.recorder->callback(
      {event_at(point), module, probe.id, sees_keyword ? value : positional_of(value), use(state)},
      point);
  return pass_inward(value, point == Point::pre ? Site::pre : Site::around, probe.id, sees_keyword);
}

}  // namespace

ModuleId Layer::id() const { return without_side(data_->module); }
std::string_view Layer::kind() const { return kind_name(data_->kind); }
const std::vector<ModuleId>& Layer::children() const { return data_->children; }
const std::vector<ModuleId>& Layer::ties() const { return data_->ties; }
bool Layer::side() const { return side_of(data_->module) != 0; }

Value Layer::forward(Value value, bool grad_enabled) const {
  data_->recorder->forward({EventKind::forward, data_->module, no_hook, value, {}, grad_enabled});
  return transform(positional_of(value), Site::forward, id());
}

HookId Probe::id() const { return data_->id; }

bool Probe::has(Feature flag) const {
  if (flag == Feature::around) return data_->spec.around != Around::none;
  return std::ranges::any_of(
      flags, [&](const Flag& known) { return known.feature == flag && data_->spec.*known.member; });
}

void Probe::attach(const Layer& layer) const {
  data_->recorder->callback({EventKind::attach, layer.data_->module, id()}, Point::attach);
}

void Probe::detach(const Layer& layer) const {
  data_->recorder->callback({EventKind::detach, layer.data_->module, id()}, Point::detach);
}

void Probe::reset(const Layer& layer) const {
  data_->recorder->record({EventKind::reset, layer.data_->module, id()});
}

void Probe::unwind(const Layer& layer) const {
  if (!data_->spec.always) return;
  data_->recorder->callback({EventKind::unwind, layer.data_->module, id()}, Point::unwind);
}

Value Probe::pre(const Layer& layer, Value argument, State state) const {
  if (!data_->spec.pre) return argument;
  return go_inward(*data_, layer.data_->module, Point::pre, argument, state);
}

Value Probe::post(const Layer& layer, Value output, State state) const {
  if (data_->spec.always && data_->recorder->status.unwinding) {
    unwind(layer);
    return output;
  }
  if (!data_->spec.post) return output;
  data_->recorder->callback({EventKind::post, layer.data_->module, id(), output, use(state)},
                            Point::post);
  return transform(output, Site::post, id());
}

Value Probe::around(const Layer& layer, Value argument, const std::function<Value(Value)>& inward,
                    State state) const {
  if (data_->spec.around == Around::none) return inward(argument);
  argument = go_inward(*data_, layer.data_->module, Point::around, argument, state);
  if (data_->spec.around == Around::skip) data_->recorder->status.skipped = true;
  Value result = positional_of(argument);
  for (int i = 0; i < data_->spec.inward_calls(); ++i) {
    result = resume(result, inward(argument), id());
  }
  return result;
}

void Subject::missing(const char* method) {
  throw EnvironmentError(std::string("the adapter declares a feature that needs the method ") +
                         method);
}

void Library::start(const std::string& device) {
  if (device != "cpu") throw EnvironmentError("this subject cannot use the device " + device);
}

pid_t Library::fork() { return ::fork(); }

}  // namespace hookproof
