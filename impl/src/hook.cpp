#include "hookchain/hook.h"

#include <ostream>

#include "type_name.h"

namespace hookchain {

void Hook::print(std::ostream& stream) const { stream << detail::type_name(typeid(*this)); }

}  // namespace hookchain
