#include "hookchain/call.h"

#include <ostream>
#include <stdexcept>
#include <string>

#include "hookchain/hook.h"
#include "type_name.h"

namespace hookchain {

void Hook::print(std::ostream& stream) const { stream << detail::type_name(typeid(*this)); }

void* Call::checked(Slot slot, const std::type_info& wanted, std::size_t index) {
  if (slot.address && *slot.type == wanted) return slot.address;
  const std::string what = index == the_output ? "output" : "argument " + std::to_string(index);
  if (!slot.address) throw std::logic_error("hookchain: the call has no " + what);
  throw std::logic_error("hookchain: the call's " + what + " is a " +
                         detail::type_name(*slot.type) + ", not a " + detail::type_name(wanted));
}

// A hook with no around callback costs two virtual calls in a loop. Only around hooks recurse.
void detail::dispatch(std::span<const Link> links, Call& call) {
  std::size_t entered = 0;
  try {
    AroundHook* around = nullptr;
    while (!around && entered < links.size()) {
      links[entered].hook->pre(call);
      around = links[entered++].around;
    }
    if (around) {
      around->around(call, Inner(call, links.subspan(entered)));
      if (!call.output_slot().address) {
        throw std::logic_error("hookchain: the around callback of " + type_name(typeid(*around)) +
                               " neither called inward nor set an output");
      }
    } else {
      call.run_forward();
    }
    while (entered > 0) links[--entered].hook->post(call);
  } catch (...) {
    while (entered > 0) links[--entered].hook->unwind(call);
    throw;
  }
}

}  // namespace hookchain
