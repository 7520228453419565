// The messages between the engine and its worker. Both ends are the same build, so plain structs
// travel as their bytes. This is not a stored format.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "properties/engine/run/runner.h"

namespace hookproof::wire {

/// send() returns false, and receive() returns nothing, once the other end has gone.
bool send(int socket, std::string_view message);
std::optional<std::string> receive(int socket);
/// Returns nothing at once if no message has begun to arrive.
std::optional<std::string> receive_if_there(int socket);

std::string encode(const Verdict& verdict);
/// Call inside a catch block.
std::string encode_current_exception();

/// Throws an encoded exception again, as LimitError or EnvironmentError.
Verdict decode(std::string_view message);

}  // namespace hookproof::wire
