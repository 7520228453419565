#include "fuzz/campaign/verbs.h"

#include <iostream>

#include "fuzz/cluster/cluster.h"
#include "fuzz/folder/members.h"
#include "fuzz/page/page.h"

namespace hookproof {

int report_campaign(const Options& options) {
  const Folder folder(options.out);
  const Record record = folder.existing_record();
  if (record.members.empty()) {
    std::cout << write_page(folder, record) << '\n';
    return exit_code::clean;
  }
  Report report{command_name(), record.subject, {{record.tested, ""}}, record.device};
  report.profile = record.profile;
  report.is_sweep = true;
  add_results_of_members(report, folder, record.members, {});
  std::cout << write_page(folder, report) << '\n';
  return exit_code::clean;
}

void register_campaigns(Catalogue& catalogue) {
  using enum OptionGroup;
  const auto fuzz = [&](const Options& options, const CatalogueEntry& subject) {
    return subject.members ? run_campaigns(options, subject, catalogue)
                           : run_campaign(options, subject, [](const Report&) {});
  };
  catalogue.more_verbs = {
      {"fuzz",
       "Run a guided campaign that can be stopped and resumed",
       {search, campaign, known, device, json},
       fuzz,
       {},
       campaign_options},
      {"report", "Write a campaign's report.html", {campaign_folder}, {}, report_campaign},
      {"minimise",
       "Delete what a campaign's corpus can spare",
       {campaign_folder, subject},
       minimise_campaign,
       {},
       campaign_options}};
  catalogue.search_on_cluster = search_on_cluster;
  catalogue.sweep_on_cluster = sweep_on_cluster;
  catalogue.page_for = page_for;
}

}  // namespace hookproof
