#include "properties/export/export_template.h"

#include <gtest/gtest.h>

namespace hookproof {
namespace {

const std::string text = R"(This line is a comment.
@@ comment = # $text
@@ script
$heading
$imports
$body
@@ import os = import os
@@ define helper
def helper():
    return os.sep
@@ define unused = unused = 1
@@ remove
if True:
    $body
    $[recurse !global:all_of]($name)
)";

TEST(ExportTemplate, AConditionChoosesTextAndAValueKeepsItsLinesIndentation) {
  const ExportTemplate subject(text);
  const Values values{{"body", "a\nb"}, {"name", "n"}, {"recurse", "yes"}, {"global", ""}};
  EXPECT_EQ(subject.fill("remove", values), "if True:\n    a\n    b\n    all_of(n)");
  EXPECT_EQ(subject.fill("remove", with(values, {{"global", "yes"}, {"body", ""}})),
            "if True:\n    (n)");
}

TEST(ExportTemplate, AUsersTextIsNotExpanded) {
  EXPECT_EQ(ExportTemplate(text).fill("comment", {{"text", "$body $[a:b]"}}), "# $body $[a:b]");
}

TEST(ExportTemplate, AForgottenSectionOrValueIsAnError) {
  const ExportTemplate subject(text);
  EXPECT_THROW(std::ignore = subject.fill("reload", {}), std::logic_error);
  EXPECT_THROW(std::ignore = subject.fill("comment", {}), std::logic_error);
  EXPECT_THROW(std::ignore = subject.fill("remove", {{"body", ""}, {"name", ""}}),
               std::logic_error);
}

TEST(ExportTemplate, AScriptGetsOnlyTheDefinitionsAndImportsThatItUses) {
  EXPECT_EQ(ExportTemplate(text).script("Seen.", "helper()"),
            "# Seen.\nimport os\ndef helper():\n    return os.sep\n\n\nhelper()\n");
}

}  // namespace
}  // namespace hookproof
