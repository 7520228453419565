#include "virtual_table.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <span>
#include <system_error>

namespace hookchain::detail {
namespace {

struct Page {
  std::uintptr_t address;
  std::uintptr_t size;
  /// A table that is in no loaded file was made at run time.
  int protection = PROT_READ | PROT_WRITE;
};

/// The loader gives each segment its flags, and then makes the relocated data read-only.
int find_protection(dl_phdr_info* file, std::size_t /*size*/, void* wanted) {
  Page& page = *static_cast<Page*>(wanted);
  bool is_found = false;
  for (const auto& segment : std::span(file->dlpi_phdr, file->dlpi_phnum)) {
    const std::uintptr_t begin = file->dlpi_addr + segment.p_vaddr;
    const std::uintptr_t end = begin + segment.p_memsz;
    if (begin >= page.address + page.size || end <= page.address) continue;
    if (segment.p_type == PT_GNU_RELRO && end >= page.address + page.size) {
      page.protection = PROT_READ;
      return 1;
    }
    if (segment.p_type != PT_LOAD) continue;
    is_found = true;
    page.protection = PROT_READ | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                      ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
  }
  return is_found ? 1 : 0;
}

}  // namespace

void overwrite(TableEntry* entry, TableEntry function) {
  const auto size = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(entry) % size;
  char* start = reinterpret_cast<char*>(entry) - offset;
  Page page{reinterpret_cast<std::uintptr_t>(start), size};
  dl_iterate_phdr(find_protection, &page);
  if (mprotect(start, size, page.protection | PROT_WRITE) != 0) {
    throw std::system_error(
        errno, std::generic_category(),
        "hookchain: this hook must change a virtual table, and mprotect failed");
  }
  std::atomic_ref(*entry).store(function, std::memory_order_release);
  mprotect(start, size, page.protection);
}

}  // namespace hookchain::detail
