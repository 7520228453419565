// A module takes one argument, a pair of a tensor and a number, and perhaps the keyword `key`.
#include <pybind11/stl.h>

#include <span>

#include "model/program/rules.h"
#include "model/program/value.h"
#include "properties/python/binding/bindings.h"

namespace py = pybind11;

namespace hookproof {
namespace {

/// Returns the C++ object inside an instance of exactly that bound class, without the lookups of
/// py::cast(). It leaves anything else to py::cast().
template <class T>
const T& unwrapped(py::handle object) {
  static const py::handle type = py::type::handle_of<T>();
  if (!py::type::handle_of(object).is(type)) return object.cast<const T&>();
  return *reinterpret_cast<py::detail::instance*>(object.ptr())
              ->get_value_and_holder()
              .value_ptr<T>();
}

const Layer& layer_of(py::handle module) {
  static const py::handle name = interned("_hookproof");
  const py::object layer = py::getattr(module, name, py::none());
  if (layer.is_none()) {
    throw py::type_error("a probe needs the module that the registry handed to the callback, not " +
                         py::repr(py::type::handle_of(module)).cast<std::string>());
  }
  return unwrapped<Layer>(layer);  // The module keeps it alive.
}

struct TensorAndValue {
  py::object tensor;
  Value number = 0;

  explicit TensorAndValue(py::handle pair) {
    if (!PyTuple_Check(pair.ptr()) || PyTuple_GET_SIZE(pair.ptr()) != 2) {
      throw py::type_error("a callback was handed something other than the module's value: " +
                           py::repr(py::type::handle_of(pair)).cast<std::string>());
    }
    tensor = py::reinterpret_borrow<py::object>(PyTuple_GET_ITEM(pair.ptr(), 0));
    number = py::handle(PyTuple_GET_ITEM(pair.ptr(), 1)).cast<Value>();
  }
};

/// A call's arguments. If the probe has `kwargs`, the keyword `key` is packed into the number.
class Arguments {
 public:
  Arguments(const Probe& probe, const py::object& args, py::dict kwargs)
      : carried_(only(args)), kwargs_(std::move(kwargs)) {
    if (!kwargs_.empty() && probe.has(Feature::kwargs) && kwargs_.contains("key")) {
      carried_.number = with_keyword(carried_.number, kwargs_["key"].cast<Value>());
    }
  }

  [[nodiscard]] const TensorAndValue& carried() const { return carried_; }
  [[nodiscard]] py::tuple args(Value value) const {
    return py::make_tuple(py::make_tuple(carried_.tensor, positional_of(value)));
  }
  [[nodiscard]] py::dict kwargs(Value value) const {
    if (keyword_of(value) == 0) return kwargs_;
    py::dict changed = kwargs_.attr("copy")();
    changed["key"] = keyword_of(value);
    return changed;
  }

 private:
  static py::object only(const py::tuple& args) {
    if (args.size() == 1) return args[0];
    throw py::type_error("a callback was handed " + std::to_string(args.size()) +
                         " arguments instead of the module's one");
  }

  TensorAndValue carried_;
  py::dict kwargs_;
};

/// A context's name and the dict that the registry keeps for it, or None.
using PyState = std::optional<std::pair<std::string_view, py::dict>>;

/// The use counter is stored in the dict, so the registry resets, copies and saves it like any
/// other state. It is a bytearray so that the probe can increment it before any reaction runs.
State state_of(const PyState& state) {
  if (!state) return {};
  static const py::handle key = interned("uses");
  const auto& [context, slots] = *state;
  constexpr std::array<char, sizeof(std::uint32_t)> zero{};
  PyObject* counter = PyDict_GetItem(slots.ptr(), key.ptr());
  if (!counter) {
    const py::bytearray made(zero.data(), zero.size());
    slots[key] = made;
    counter = made.ptr();
  }
  if (!PyByteArray_Check(counter)) throw py::type_error("a probe's state has been overwritten");
  return {context, reinterpret_cast<std::uint32_t*>(PyByteArray_AsString(counter))};
}

py::tuple pre(const Probe& probe, py::handle module, const py::object& args, const py::dict& kwargs,
              const PyState& state) {
  if (!probe.has(Feature::pre)) return py::make_tuple(args, kwargs);
  const Arguments given(probe, args, kwargs);
  const Value value = probe.pre(layer_of(module), given.carried().number, state_of(state));
  return py::make_tuple(given.args(value), given.kwargs(value));
}

py::object post(const Probe& probe, py::handle module, const py::object& output,
                const PyState& state) {
  // A registry that runs the post hook after an exception passes None as the output.
  if (output.is_none() && probe.has(Feature::always)) {
    probe.unwind(layer_of(module));
    return output;
  }
  if (!probe.has(Feature::post) && !probe.has(Feature::always)) return output;
  const TensorAndValue carried(output);
  return py::make_tuple(carried.tensor,
                        probe.post(layer_of(module), carried.number, state_of(state)));
}

py::tuple around(const Probe& probe, py::handle module, const py::object& inward,
                 const py::object& args, const py::dict& kwargs, const PyState& state) {
  const Arguments given(probe, args, kwargs);
  py::object tensor = given.carried().tensor;
  const auto call_inward = [&](Value value) {
    // Use the C API, because pybind11's unpacking would copy the arguments and the keywords.
    const auto output = py::reinterpret_steal<py::object>(
        PyObject_Call(inward.ptr(), given.args(value).ptr(), given.kwargs(value).ptr()));
    if (!output) throw py::error_already_set();
    const TensorAndValue result(output);
    tensor = result.tensor;
    return result.number;
  };
  const Value value =
      probe.around(layer_of(module), given.carried().number, call_inward, state_of(state));
  return py::make_tuple(tensor, value);
}

template <void (Probe::*method)(const Layer&) const>
void notify(const Probe& probe, py::handle module) {
  (probe.*method)(layer_of(module));
}

bool has(const Probe& probe, std::string_view flag) { return probe.has(feature_named(flag)); }

Value forward(const Layer& layer, Value number, Value key, bool grad) {
  return layer.forward(with_keyword(number, key), grad);
}

/// Converts the arguments for `method`, and its result. Returns null if their number is wrong.
template <class Result, class Self, class... Args>
py::object call_directly(Result (*method)(const Self&, Args...), py::handle self,
                         std::span<PyObject* const> args) {
  if (args.size() != sizeof...(Args)) return {};
  const auto call = [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    return method(unwrapped<Self>(self), py::handle(args[Index]).cast<std::decay_t<Args>>()...);
  };
  if constexpr (std::is_void_v<Result>) {
    call(std::index_sequence_for<Args...>());
    return py::none();
  } else {
    return py::detail::object_or_cast(call(std::index_sequence_for<Args...>()));
  }
}

/// Binds a method that runs for each callback, where pybind11's dispatch would take longer than the
/// method does. Only a call with keywords, or with another number of arguments, goes through that.
template <auto method>
void def_quick(auto& cls, const char* name, const auto&... names_of_arguments) {
  cls.def(name, method, names_of_arguments...);
  static const py::handle original = py::object(cls.attr(name)).release();
  const auto call = [](PyObject* self, PyObject* const* args, Py_ssize_t given,
                       PyObject* keywords) -> PyObject* {
    try {
      const auto count = static_cast<std::size_t>(given);
      py::object result = keywords ? py::object() : call_directly(method, self, {args, count});
      if (result) return result.release().ptr();
      const auto bound = py::reinterpret_steal<py::object>(PyMethod_New(original.ptr(), self));
      return PyObject_Vectorcall(bound.ptr(), args, count, keywords);
    } catch (...) {
      py::detail::try_translate_exceptions();
      return nullptr;
    }
  };
  // Compilers allow a cast between unlike function types only by way of this one.
  const auto erased = reinterpret_cast<void (*)()>(+call);
  static PyMethodDef definition{name, reinterpret_cast<PyCFunction>(erased),
                                METH_FASTCALL | METH_KEYWORDS, nullptr};
  cls.attr(name) = py::reinterpret_steal<py::object>(
      PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(cls.ptr()), &definition));
}

/// Implements __copy__ and __deepcopy__. A copied module or hook shares its Layer or Probe.
py::object itself(const py::object& self, const py::args& /*memo*/) { return self; }

}  // namespace

const Probe* probe_in(py::handle object) {
  static const py::handle type = py::type::handle_of<Probe>();
  return py::isinstance(object, type) ? &unwrapped<Probe>(object) : nullptr;
}

void bind_probe(py::module_& module) {
  py::class_<Layer> layer(module, "Layer");
  layer.def_property_readonly("id", &Layer::id)
      .def_property_readonly("kind", &Layer::kind)
      .def_property_readonly("children", &Layer::children)
      .def_property_readonly("ties", &Layer::ties)
      .def_property_readonly("side", &Layer::side)
      .def("__deepcopy__", itself);
  def_quick<forward>(layer, "forward");

  using py::literals::operator""_a;
  const auto state = "state"_a = py::none();
  py::class_<Probe> probe(module, "Probe",
                          "The insides of a hook. The adapters' guide has its methods.");
  probe.def("__copy__", itself).def("__deepcopy__", itself);
  def_quick<has>(probe, "has");
  def_quick<notify<&Probe::attach>>(probe, "attach");
  def_quick<notify<&Probe::detach>>(probe, "detach");
  def_quick<notify<&Probe::reset>>(probe, "reset");
  def_quick<notify<&Probe::unwind>>(probe, "unwind");
  def_quick<pre>(probe, "pre", "module"_a, "args"_a, "kwargs"_a, state);
  def_quick<post>(probe, "post", "module"_a, "output"_a, state);
  def_quick<around>(probe, "around", "module"_a, "inward"_a, "args"_a, "kwargs"_a, state);
}

}  // namespace hookproof
