// Reads and replaces the entries of a class's virtual table, in the Itanium C++ ABI of GCC and
// Clang.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace hookchain::detail {

using TableEntry = std::uintptr_t;

/// How that ABI stores a pointer to a method: its address or its offset in the virtual table, and
/// then what to add to `this`. The lowest bit of one of the two marks a virtual method.
struct MethodPointer {
  TableEntry target;
  std::ptrdiff_t adjustment = 0;
};

/// Returns the entry that a call of the virtual `method` on `object` goes through.
template <class Class, class Method>
TableEntry* entry_of(const Class& object, Method Class::* method) {
  TableEntry* table = *reinterpret_cast<TableEntry* const*>(&object);
  const std::size_t index = std::bit_cast<MethodPointer>(method).target / sizeof(TableEntry);
  return &table[index];
}

/// Returns a pointer that calls the function of an entry directly.
template <class Method>
Method method_at(TableEntry entry) {
  return std::bit_cast<Method>(MethodPointer{entry});
}

/// Makes the entry's page writable for a moment. Throws std::system_error. Not thread-safe, though
/// other threads may call through the entry meanwhile.
void overwrite(TableEntry* entry, TableEntry function);

}  // namespace hookchain::detail
