// Translates the stock-hook lines of stored files into a network's lines, as they are read. Those
// lines, such as `enable groups stream`, came before networks. docs/file-format.md has the table.
//
// Each subject that could run them has a network with a toggle for each of their hooks: `tree` is
// built from the modules that the file declares, and `flux-4` and `wan-4` have four blocks.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "model/text/line.h"
#include "model/text/parse.h"

namespace hookproof {

class StockReader {
 public:
  /// Whether a stock-hook line begins with that word.
  static bool knows(std::string_view keyword);
  /// Whether a stock-hook program could declare a module of that kind, which is no layer.
  static bool is_whole_network(std::string_view kind);

  /// Turns `source`, which has declared its modules and must outlive this, into a network's
  /// program. `whole_kind` is empty if those modules are a tree.
  StockReader(Source& source, std::string_view whole_kind);

  /// Reads the rest of the line, and adds the network's lines that do the same. Throws ParseError.
  void read(const Word& keyword, Line& line, const std::function<ModuleId()>& take_module);

 private:
  void enable(Line& line);
  void disable(Line& line);
  void run(Line& line);
  Statement& add(std::string_view keyword, const std::string& operand = {});
  [[nodiscard]] std::string path_of(ModuleId module) const;

  Program& program_;
  /// The module in which a whole network raises.
  std::string raising_block_;
  /// The toggles that are on, and those of them that are only for the next run.
  std::vector<std::string> on_;
  std::vector<std::string> for_next_run_;
  std::string raises_in_;
  bool is_placed_ = false;
};

/// Whether the program's network is one of those that translated programs use.
bool has_stock_network(const Program& program);

/// Returns the network's triggers that together hold where one on stock-hook lines did. They hold
/// only on those networks. The text may end in `fact:KIND`. Throws std::invalid_argument.
std::vector<std::string> upgrade_trigger(std::string_view text);

}  // namespace hookproof
