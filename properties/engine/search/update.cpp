#include "properties/engine/search/update.h"

#include "model/text/format.h"
#include "model/text/parse.h"
#include "properties/engine/worker/wire.h"

namespace hookproof {
namespace {

void transfer(wire::Writer& writer, const Program& program) {
  writer.sequence(program.operations.empty() ? "" : format(program));
}

void transfer(wire::Reader& reader, Program& program) {
  std::string text;
  reader.sequence(text);
  if (!text.empty()) program = parse(text).program;
}

template <class Stream, class MaybeConstUpdate>
void transfer_update(Stream& stream, MaybeConstUpdate& update) {
  auto& finding = update.finding;
  const auto values = [&](auto&... each) { (stream.value(each), ...); };
  values(update.kind, update.row, finding.flaky, finding.cut_short, finding.cpu_seconds);
  transfer(stream, finding.program);
  wire::transfer_failure(stream, finding.failure);
  transfer(stream, update.program);
  stream.sequence(update.text);
}

}  // namespace

std::string encode(const Update& update) {
  wire::Writer writer;
  transfer_update(writer, update);
  return std::move(writer.bytes);
}

Update decode_update(std::string_view message) {
  wire::Reader reader(message);
  Update update;
  transfer_update(reader, update);
  return update;
}

}  // namespace hookproof
