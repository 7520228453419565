#include "properties/engine/worker/program_log.h"

#include <algorithm>
#include <utility>

#include "model/text/parse.h"

namespace hookproof {

void ProgramLog::add(std::string program_text) { add(Part{std::move(program_text), nullptr}); }

void ProgramLog::add(std::shared_ptr<const Sequence> sequence, std::size_t first, std::size_t end) {
  if (first < end) add(Part{"", std::move(sequence), first, end});
}

void ProgramLog::add(Part part) {
  count_ += part.end - part.first;
  parts_.push_back(std::move(part));
  while (count_ > max_programs) {
    Part& oldest = parts_.front();
    const std::size_t forgotten = std::min(count_ - max_programs, oldest.end - oldest.first);
    count_ -= forgotten;
    oldest.first += forgotten;
    if (oldest.first == oldest.end) parts_.pop_front();
  }
}

std::vector<Program> ProgramLog::programs() const {
  std::vector<Program> all;
  Sequence sequence;
  for (const Part& part : parts_) {
    if (!part.sequence) {
      Program program = parse(part.text).program;
      for (Program& earlier : std::exchange(program.earlier, {})) all.push_back(std::move(earlier));
      all.push_back(std::move(program));
      continue;
    }
    if (!sequence) sequence = *part.sequence;
    for (std::size_t index = part.first; index < part.end; ++index) {
      if (auto drawn = sequence(index)) all.push_back(std::move(drawn->program));
    }
  }
  return all;
}

}  // namespace hookproof
