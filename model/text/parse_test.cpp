#include "model/text/parse.h"

#include <gmock/gmock.h>

#include "model/program/limits.h"
#include "model/text/format.h"

namespace hookproof {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

const std::string clean =
    "hookproof 1\n"
    "module root sequential\n"
    "module root.x linear\n"
    "add root.x a pre twice post state\n"
    "remove root a recurse\n"
    "reset root\n"
    "context root p\n"
    "context root none\n"
    "call root\n"
    "list root.x\n";
const std::string prelude = "hookproof 1\nmodule m linear\n";

std::string error_of(std::string_view text) {
  try {
    parse(text);
  } catch (const ParseError& error) {
    return std::to_string(error.position.line) + ":" + std::to_string(error.position.column) +
           ": " + error.what();
  }
  return "accepted";
}

std::string replaced(std::string_view text, char old, std::string_view replacement) {
  std::string result;
  for (const char byte : text) result += byte == old ? replacement : std::string_view(&byte, 1);
  return result;
}

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit & 0xFF);
    bytes += static_cast<char>(big_endian ? unit & 0xFF : unit >> 8);
  }
  return bytes;
}

TEST(Parse, ReadsEveryKindOfLine) {
  const Program expected{
      {{"root", std::nullopt, ModuleKind::sequential}, {"x", 0, ModuleKind::linear}},
      {{1, Add{"a", {true, Around::twice, true, true}}},
       {0, Remove{"a", true}},
       {0, Reset{false}},
       {0, Context{"p"}},
       {0, Context{}},
       {0, Call{}},
       {1, List{}}}};
  EXPECT_EQ(parse(clean).program, expected);
  EXPECT_EQ(format(expected), clean);
}

TEST(Parse, ReadsEditedFilesAsTheCleanOne) {
  for (const std::string& edited :
       {"\xEF\xBB\xBF" + clean, replaced(clean, '\n', "\r\n"), replaced(clean, '\n', "\r"),
        replaced(clean, ' ', "\t"), replaced(clean, ' ', "   "), replaced(clean, '\n', " \n\n\t"),
        replaced(clean, '\n', " # caf\xE9 (not UTF-8)\n"), replaced(clean, '\n', "#tight\n"),
        "# A title\n\n" + clean, clean.substr(0, clean.size() - 1)}) {
    EXPECT_EQ(format(parse(edited).program), clean) << edited;
  }
}

TEST(Parse, KeywordsIgnoreCaseAndNamesKeepIt) {
  const auto text =
      "HookProof 1\nMODULE M Conv2D\nAdd M A PRE Skip\nREMOVE M a Recurse\nContext M NONE";
  EXPECT_EQ(format(parse(text).program),
            "hookproof 1\nmodule M conv2d\nadd M A pre skip\nremove M a recurse\ncontext M none\n");
}

TEST(Parse, NamesMayBeInAnyScriptOrLookLikeKeywords) {
  const std::string text =
      "hookproof 1\nmodule 根 sequential\nmodule 根.слой linear\nadd 根.слой می\u200Cشود pre\n"
      "add 根 pre post\nremove 根 recurse\ncontext 根 🙂\n";
  EXPECT_EQ(format(parse(text).program), text);
}

TEST(Parse, ReadsUtf16WithAByteOrderMark) {
  for (const bool big_endian : {false, true}) {
    const auto bytes = utf16(u"\uFEFFhookproof 1\r\nmodule é根🙂 linear\r\n", big_endian);
    EXPECT_EQ(format(parse(bytes).program), "hookproof 1\nmodule é根🙂 linear\n");
    EXPECT_THAT(error_of(bytes + "x"), StartsWith("3:1: the UTF-16 text is cut short"));
  }
  EXPECT_THAT(error_of(utf16(u"\uFEFFab\xDC00z", false)),
              StartsWith("1:3: the UTF-16 text has an unpaired"));
  EXPECT_THAT(error_of(utf16(u"hookproof 1", false)), HasSubstr("save the file as UTF-8"));
}

TEST(Parse, RecordsWhereEachLineStands) {
  const Source source = parse("hookproof 1\r\n\r\nmodule m linear\r\n# note\r\n  call m\r\n");
  EXPECT_EQ(source.module_positions.at(0).line, 3U);
  EXPECT_EQ(source.operation_positions.at(0).line, 5U);
  EXPECT_EQ(source.operation_positions.at(0).column, 3U);
}

TEST(Parse, GivesThePositionAndCauseOfABadHeader) {
  EXPECT_THAT(error_of(""), StartsWith("1:1: expected 'hookproof 1'"));
  EXPECT_THAT(error_of("module m linear"), StartsWith("1:1: a program starts with"));
  EXPECT_THAT(error_of("hookproof"), StartsWith("1:10: expected the format version"));
  EXPECT_THAT(error_of("hookproof 2"), StartsWith("1:11: unknown format version '2'"));
  EXPECT_THAT(error_of("hookproof 1 x"), StartsWith("1:13: unexpected 'x'"));
}

TEST(Parse, GivesThePositionAndCauseOfABadLine) {
  for (const auto& [line, error] : std::vector<std::pair<std::string, std::string>>{
           {"cal m", "3:1: unknown keyword 'cal'"},
           {"call", "3:5: expected a module path"},
           {"call n", "3:6: module 'n' has not been declared"},
           {"call m m", "3:8: unexpected 'm'"},
           {"add m", "3:6: expected a hook name"},
           {"add m 名前 bad", "3:10: unknown flag 'bad'"},
           {"add m a pre PRE", "3:13: the flag 'PRE' is repeated"},
           {"add m a skip twice", "3:14: a hook takes one of"},
           {"add m a(", "3:8: unexpected '('"},
           {"remove m a all", "3:12: expected 'recurse'"},
           {"context m", "3:10: expected a context name"},
           {"module m linear", "3:8: module 'm' is declared twice"},
           {"module m.x linear", "3:8: 'm' is not a sequential"},
           {"module n.x linear", "3:8: module 'n' has not been declared"},
           {"module n. linear", "3:8: the path 'n.' has an empty part"},
           {"module n relu", "3:10: unknown module kind 'relu'"},
           {"call m\nmodule n linear", "4:1: modules are declared before"},
           {"call\u00A0m", "3:5: invisible character U+00A0"},
           {"add m a\x1B[0m", "3:8: invisible character U+001B"},
           {"add m caf\xE9", "3:10: byte 0xE9 is not valid UTF-8"},
           {"add m \xC0\xAF", "3:7: byte 0xC0 is not valid UTF-8"},
           {"add m \xED\xA0\x80", "3:7: byte 0xED is not valid UTF-8"},
           {"tie m m", "3:1: a tie joins two different modules"},
           {"share n m", "3:7: a shared module's further place must be inside"},
           {"module s sequential\nshare s.x s", "4:1: sharing puts a module inside itself"},
           {"module s sequential\nshare s.x m\nmodule s.x.y linear", "5:8: 's.x' is shared"},
           {"add m a throw=unwind", "3:9: unknown point 'unwind'"},
           {"add m a throw=pre THROW=PRE", "3:19: the flag 'THROW=PRE' is repeated"},
           {"add m a global prepend", "3:16: a global hook takes neither"},
           {"add m a pre:(call m", "3:20: expected ')'"},
           {"add m a pre:(call m))", "3:21: unexpected ')'"},
           {"add m a pre:()", "3:14: expected an operation"},
           {"add m a pre: call m", "3:14: expected '('"},
           {"add m a in:(call m)", "3:9: unknown point 'in'"},
           {"add m a pre:(drop)", "3:14: unknown keyword 'drop'"},
           {"call m in:(list m)", "3:8: a scope is an add, or a context"},
           {"call m in:(context m none)", "3:8: a scope is an add, or a context"},
           {"grad maybe", "3:6: expected on or off"},
           {"clone m", "3:7: unexpected 'm'"}}) {
    EXPECT_THAT(error_of(prelude + line), StartsWith(error));
  }
}

TEST(Parse, AcceptsEachLimitAndRefusesOneMore) {
  const std::string name = prelude + "add m " + std::string(limits::name_bytes, 'n');
  EXPECT_EQ(error_of(name), "accepted");
  EXPECT_EQ(error_of(name + "n"), "3:7: over the limit of 255 bytes in a name");

  const std::string calls =
      prelude + replaced(std::string(limits::operations, 'x'), 'x', "call m\n");
  EXPECT_EQ(error_of(calls), "accepted");
  EXPECT_EQ(error_of(calls + "call m"), "200003:1: over the limit of 200000 operations");

  std::string deep = "hookproof 1\n";
  std::string path = "m";
  for (std::size_t i = 0; i < limits::module_depth; ++i, path += ".m") {
    deep += "module " + path + " sequential\n";
  }
  EXPECT_EQ(error_of(deep), "accepted");
  EXPECT_EQ(error_of(deep + "module " + path + " linear"),
            "66:8: over the limit of 64 levels of modules");

  std::string wide = "hookproof 1\n";
  for (std::size_t i = 0; i < limits::modules; ++i)
    wide += "module m" + std::to_string(i) + " linear\n";
  EXPECT_EQ(error_of(wide), "accepted");
  EXPECT_EQ(error_of(wide + "module m linear"), "20002:1: over the limit of 20000 modules");

  const std::string padded = prelude + std::string(limits::file_bytes - prelude.size(), '#');
  EXPECT_EQ(error_of(padded), "accepted");
  EXPECT_THAT(error_of(padded + "#"), HasSubstr("larger than the limit of 16 MiB"));
}

TEST(Parse, ReadsNestedOperationsWhateverTheirSpacingAndCase) {
  const std::string head = "hookproof 1\nmodule m sequential\nmodule m.x linear\nshare m.y m.x\n";
  EXPECT_EQ(
      format(parse(head + "ADD m.y a Throw=Post PRE: ( add m b around:(CALL m.y))# note").program),
      head + "add m.x a pre post throw=post pre:(add m b around around:(call m.x))\n");
}

TEST(Parse, LimitsNestedOperations) {
  const auto deep = [](std::size_t levels) {
    return prelude + replaced(std::string(levels, 'x'), 'x', "add m a pre:(") + "call m" +
           std::string(levels, ')');
  };
  EXPECT_EQ(error_of(deep(limits::nesting_levels)), "accepted");
  EXPECT_THAT(error_of(deep(limits::nesting_levels + 1)), HasSubstr("levels of nested"));
  const std::string wide =
      prelude + "add m a" +
      replaced(std::string(limits::nested_operations, 'x'), 'x', " pre:(list m)");
  EXPECT_EQ(error_of(wide), "accepted");
  EXPECT_THAT(error_of(wide + " pre:(list m)"), HasSubstr("operations nested in one"));
}

TEST(Format, ACommentCannotBecomeAnOperation) {
  const Program program = parse(clean).program;
  EXPECT_EQ(parse(format(program, "one\ncall root\rcall root")).program, program);
}

}  // namespace
}  // namespace hookproof
