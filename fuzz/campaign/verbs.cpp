#include "fuzz/campaign/verbs.h"

#include "fuzz/cluster/cluster.h"
#include "fuzz/page/page.h"

namespace hookproof {

void register_campaigns(Catalogue& catalogue) {
  using enum OptionGroup;
  catalogue.more_verbs = {
      {"fuzz",
       "Run a guided campaign that can be stopped and resumed",
       {search, campaign, known, device, json},
       run_campaign,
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
